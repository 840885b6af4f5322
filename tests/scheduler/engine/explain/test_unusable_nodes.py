"""Reasons where the nodes that would do are out of service, or do not exist."""

import pytest

from pyroclast.api.core import Taint
from pyroclast.api.references import Ref
from pyroclast.api.remedies import Action
from tests.e2e.harness.builders import vgpu
from tests.scheduler.engine.explain.full_clusters import CORDON, NOT_READY, SPECIAL
from tests.scheduler.engine.explain.scenes import H100, actions, taint
from tests.scheduler.engine.explain.test_reasons import stored
from tests.scheduler.world import World


@pytest.mark.parametrize(
    "template",
    [
        {"cpu": 16},
        {"limits": vgpu(8000), "annotations": {"nvidia.com/use-gputype": "H100"}},
        {"limits": vgpu(30000)},
        {"limits": {"example.com/fpga": 1}},
    ],
    ids=["cpu", "model", "slice", "count"],
)
@pytest.mark.parametrize(
    ("mark", "state", "advice"),
    [
        (CORDON, "cordoned", "uncordon nodes big-0 and big-1"),
        (NOT_READY, "not ready", "make nodes big-0 and big-1 ready again"),
        (SPECIAL, "tainted", "tolerate or remove taint special=yes of nodes big-0 and big-1"),
    ],
)
def test_the_only_nodes_that_would_do_are_named(template, mark, state, advice):
    world = World()
    world.node("small", cpu=4, cards=1)
    world.node("of-no-use", cpu=4)
    taint(world, "of-no-use", mark)
    for name in ("big-0", "big-1"):
        world.node(name, cards=1, resources={"example.com/fpga": 1}, **H100)
        taint(world, name, mark)
    world.job("j", **template)

    wait = world.run().wait("j")

    assert wait.summary == f"It cannot fit without nodes big-0 and big-1, which are {state}."
    assert wait.advice.startswith(advice)
    assert wait.remedies[0].objects[-2:] == (Ref("Node", "big-0"), Ref("Node", "big-1"))


@pytest.mark.parametrize("pods", [8, 200], ids=["with its pods", "before its pods exist"])
def test_a_gang_that_needs_cordoned_nodes_too_names_a_few(pods):
    world = World()
    world.nodes(8, cpu=pods // 8)
    for index in range(1, 8):
        taint(world, f"node-{index}", CORDON)
    world.job("j", pods, cpu=1)
    assert "node-4, node-5 and others, which are cordoned" in world.run().wait("j").summary


def test_in_a_full_cluster_an_idle_cordoned_node_is_a_second_remedy():
    world = World()
    world.nodes(2, cpu=1)
    taint(world, "node-1", CORDON)
    world.job("first", cpu=1)
    world.run().job("j", cpu=1)
    assert world.run().wait("j").advice == (
        "wait for running work to end, uncordon node node-1, or add nodes that suit it."
    )


def test_the_stored_reason_changes_when_a_node_that_would_do_turns_up_cordoned():
    world = World()
    world.node(cpu=1)
    world.job("j", cpu=2)
    world.run().node("new", cpu=2, taints=[f"{CORDON.key}:NoSchedule"])
    assert "node new, which is cordoned" in stored(world.run(5), "j").message


def test_a_taint_for_pressure_is_named():
    world = World()
    world.node()
    taint(world, "node-0", Taint("node.kubernetes.io/disk-pressure", effect="NoSchedule"))
    world.job("j")
    assert "taint node.kubernetes.io/disk-pressure" in world.run().wait("j").advice


def test_a_resource_that_no_node_has_is_named():
    world = World()
    world.node(cards=1)
    world.job("j", limits=vgpu() | {"volcano.sh/vgpu-mem": 4000})
    wait = world.run().wait("j")
    assert wait.summary.startswith("It needs 4000 volcano.sh/vgpu-mem, and no node has any")
    assert actions(wait) == [Action.DROP_RESOURCE, Action.ADD_NODES]


def test_a_cordoned_node_that_would_not_suit_anyway_is_not_counted_as_cordoned():
    world = World()
    world.node("wanted", cpu=1, labels={"pool": "a"})
    world.node("other")
    taint(world, "other", CORDON)
    for name in ("first", "second"):
        world.job(name, cpu=1, nodeSelector={"pool": "a"})
    assert world.run().wait("second").nodes == (("not matching its node selector or affinity", 1),)
