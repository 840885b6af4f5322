"""Queues keep to their node groups, and to their limits there."""

import json
from collections import Counter

import pytest

from pyroclast.api.queue import NODE_GROUP_LIMITS
from pyroclast.api.waits import Cause
from scheduler.plugins.nodegroup import NODE_GROUP
from tests.e2e.harness.builders import vgpu
from tests.scheduler.plugins.backlog import backlog, cpu
from tests.scheduler.world import World, conf


def cluster(size=1, actions="", *, inherit=False, **arguments):
    """One node for each of the groups x, y and z, named after it, and one in no group."""
    plugin = {"name": "nodegroup", "enableHierarchy": inherit, "arguments": arguments}
    world = World(conf(plugin, actions=actions))
    world.node("plain", cpu=size)
    for name in "xyz":
        world.node(name, cpu=size, labels={NODE_GROUP: name})
    return world


def affinity(required="", preferred="", barred="", avoided=""):
    def rule(always, if_possible):
        return {
            "requiredDuringSchedulingIgnoredDuringExecution": list(always),
            "preferredDuringSchedulingIgnoredDuringExecution": list(if_possible),
        }

    return {
        "nodeGroupAffinity": rule(required, preferred),
        "nodeGroupAntiAffinity": rule(barred, avoided),
    }


def limits(**groups):
    return {NODE_GROUP_LIMITS: json.dumps(groups)}


def nodes_in_order_of_use(world):
    backlog(world, a=4)
    return [node for _, node in sorted(world.run(5).bound().items())]


@pytest.mark.parametrize(
    ("rule", "arguments", "used"),
    [
        (affinity("y"), {}, ["y"]),
        (affinity("z", "y", avoided="x"), {}, ["z", "y", "x"]),
        (affinity("xy", "y"), {}, ["y", "x"]),
        (affinity("xy", barred="x", avoided="x"), {}, ["y"]),
        (affinity(preferred="zxy"), {"enablePreferredOrder": True}, ["z", "x", "y"]),
        (affinity("y"), {"strict": False}, ["y"]),
        (None, {}, []),
        (None, {"strict": False}, ["plain"]),
        (affinity(), {"strict": False}, ["plain"]),
    ],
)
def test_a_queue_uses_the_groups_that_it_lists_best_first(rule, arguments, used):
    world = cluster(**arguments)
    world.queue("a", affinity=rule)
    assert nodes_in_order_of_use(world) == used


@pytest.mark.parametrize(("inherit", "used"), [(True, ["y"]), (False, [])])
def test_a_queue_can_inherit_the_nearest_affinity(inherit, used):
    world = cluster(inherit=inherit)
    world.queue("division", affinity=affinity("x"))
    world.queue("team", parent="division", affinity=affinity("y"))
    world.queue("a", parent="team")
    assert nodes_in_order_of_use(world) == used


def test_a_queue_without_nodes_says_why_and_follows_changes():
    world = cluster()
    world.queue("a", affinity=affinity("w"))
    world.queue("b", affinity=affinity("z"))
    backlog(world, a=2, b=1)
    assert world.run(5).bound() == {"b-0-0": "z"}
    assert world.wait("a-0").nodes == (("outside its queue's node groups", 4),)
    world.node("plain", cpu=1, labels={NODE_GROUP: "w"})
    assert world.run().bound("a-0") == {"a-0-0": "plain"}
    world.queue("a", affinity=affinity("wx"))
    assert world.run().bound("a-1") == {"a-1-0": "x"}


@pytest.mark.parametrize("owner", ["a", "team"])
def test_work_spills_into_the_next_group_at_a_limit_and_then_waits(owner):
    world = cluster(8)
    caps = {owner: limits(x=cpu(2), y=cpu(1))}
    world.queue("team", annotations=caps.get("team"))
    world.queue("a", parent="team", affinity=affinity("x", "y"), annotations=caps.get("a"))
    backlog(world, a=4)
    assert Counter(world.run(5).bound().values()) == {"x": 2, "y": 1}
    assert f"group x, queue {owner} is limited to 2 CPUs" in world.wait("a-3").message()
    world.restart()
    assert not world.run(5).bound("a-3")
    world.finish("a-0")
    assert world.run().bound("a-3") == {"a-3-0": "x"}


def test_a_limit_counts_the_gpu_memory_that_is_really_given():
    world = cluster()
    world.node("large", cards=2, card_memory=32000, labels={NODE_GROUP: "x"})
    world.node("small", cards=1, card_memory=8000)
    caps = limits(x={"volcano.sh/vgpu-memory": 40000})
    world.queue("a", affinity=affinity("x"), annotations=caps)
    backlog(world, {"limits": vgpu()}, a=2)
    assert world.run(5).running() == {"a-0": 1}
    assert world.wait("a-1").cause is Cause.QUEUE_LIMIT


def test_usage_follows_a_node_into_another_group_and_a_pod_into_its_queue():
    world = cluster(8)
    world.queue("a", affinity=affinity("x"), annotations=limits(x=cpu(2)))
    world.pod("early", group="late", cpu=2, nodeName="x")
    world.run(1).group("late", queue="a")
    backlog(world, a=1)
    assert not world.run(5).bound("a-0")
    world.node("x", cpu=8, labels={NODE_GROUP: "retired"})
    world.node("y", cpu=8, labels={NODE_GROUP: "x"})
    assert world.run().bound("a-0") == {"a-0-0": "y"}


def test_a_higher_priority_evicts_to_get_under_the_limit():
    world = cluster(8, "preempt")
    world.queue("a", affinity=affinity("x"), annotations=limits(x=cpu(2)))
    backlog(world, a=2)
    world.run().job("high", cpu=1, queue="a", priority=5)
    assert world.run(60).bound("high") == {"high-0": "x"}
    assert len(world.evicted()) == 1


@pytest.mark.parametrize("text", ["{", "[]", '{"x": {"cpu": "many"}}'])
def test_unreadable_limits_stop_only_their_queue(text):
    world = cluster(2)
    world.queue("a", affinity=affinity("x"), annotations={NODE_GROUP_LIMITS: text})
    world.queue("b", affinity=affinity("x"))
    backlog(world, a=1, b=1)
    assert world.run(5).running() == {"b-0": 1}
    assert NODE_GROUP_LIMITS in world.wait("a-0").summary
