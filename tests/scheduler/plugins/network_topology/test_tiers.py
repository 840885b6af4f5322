"""A group runs in the lowest HyperNode that can take it, and stays there."""

import pytest

from pyroclast.api.core import NODES
from pyroclast.api.hypernode import HYPER_NODES
from pyroclast.api.waits import Cause
from tests.e2e.harness.builders import vgpu
from tests.scheduler.plugins.network_topology.fabric import (
    PLUGIN,
    SOFT,
    close_job,
    exact,
    fabric,
    hard,
    hypernode,
    labelled,
    leaves_of,
    occupy,
    pattern,
)
from tests.scheduler.world import World, conf

FOUR_LEAVES = {"a0": 2, "a1": 2, "b0": 2, "b1": 3}


@pytest.mark.parametrize(
    ("replicas", "topology", "leaves"),
    [
        (3, hard(1), {"b1"}),
        (3, hard("leaf"), {"b1"}),
        (3, hard(2), {"b1"}),
        (3, SOFT, {"b1"}),
        (3, SOFT | hard("unheard-of"), {"b1"}),
        (4, hard("spine"), {"a0", "a1"}),
        (5, SOFT | hard(1), {"b0", "b1"}),
        (9, SOFT, set(FOUR_LEAVES)),
        (9, hard(3), set(FOUR_LEAVES)),
    ],
)
def test_the_lowest_tier_that_works_is_used(replicas, topology, leaves):
    world = fabric(FOUR_LEAVES)
    close_job(world, "j", replicas, topology)
    assert world.run().running() == {"j": replicas}
    assert leaves_of(world, "j") == leaves


def test_a_gang_that_must_span_leaves_takes_the_fewest():
    world = fabric({"a0": 1, "a1": 1, "a2": 3, "a3": 1, "a4": 2})
    close_job(world, "j", 5, hard(2))
    assert leaves_of(world.run(), "j") == {"a2", "a4"}


def test_the_fullest_leaf_is_used_so_that_the_idle_one_stays_whole():
    world = fabric({"a0": 4, "a1": 4})
    occupy(world, "a1-0")
    close_job(world, "small", 2, hard(1))
    close_job(world, "large", 4, hard(1))
    assert world.run().running() == {"on-a1-0": 1, "small": 2, "large": 4}


def test_slices_of_gpus_are_counted():
    world = fabric({"a0": 1, "a1": 2}, cards=1)
    close_job(world, "j", 4, hard(1), limits=vgpu(8000))
    assert leaves_of(world.run(), "j") == {"a1"}


def test_a_leaf_that_the_pods_may_not_use_is_passed_over():
    world = fabric({"a0": 2, "a1": 3})
    close_job(world, "j", 2, hard(1), nodeSelector={"leaf": "a1"})
    assert leaves_of(world.run(), "j") == {"a1"}


def test_an_elastic_gang_starts_where_all_of_it_fits():
    world = fabric({"a0": 2, "a1": 4, "a2": 3})
    close_job(world, "j", 4, hard(1), minimum=2)
    assert world.run().running() == {"j": 4}


def test_late_pods_wait_for_the_leaf_of_the_first():
    world = fabric({"a0": 2, "a1": 3})
    close_job(world, "j", 5, hard(1), minimum=1)
    assert world.run(5).running() == {"j": 3}
    assert leaves_of(world, "j") == {"a1"}
    assert "a1, where its other pods are, can take 0" in world.wait("j").summary


@pytest.mark.parametrize("restarted", [False, True])
def test_a_replacement_stays_with_its_gang(restarted):
    world = fabric({"a0": 2, "a1": 3})
    close_job(world, "j", 2, hard(1))
    lost = world.run().bound()["j-0"]
    world.node(lost, cpu=1, taints=["broken=yes:NoSchedule"])
    world.delete("j-0")
    if restarted:
        world.restart()
    assert world.run(10).running() == {"j": 1}
    world.node("a0-new", cpu=1)
    assert world.run(1).bound()["j-0"] == "a0-new"


def test_a_gang_that_has_lost_every_pod_may_move():
    world = fabric({"a0": 2, "a1": 3})
    close_job(world, "j", 2, hard(1))
    for pod, node in world.run().bound().items():
        world.node(node, cpu=1, taints=["broken=yes:NoSchedule"])
        world.delete(pod)
    assert leaves_of(world.run(5), "j") == {"a1"}


@pytest.mark.parametrize(
    ("replicas", "topology", "cause", "words"),
    [
        (2, hard("rack"), Cause.UNSUPPORTED, "names the tier rack"),
        (2, {"mode": "hard"}, Cause.UNSUPPORTED, "neither highestTierAllowed nor"),
        (2, hard(0), Cause.NEVER_FITS, "no such HyperNode has any nodes"),
        (4, hard(1), Cause.NEVER_FITS, "none could fit these 4 even if it were empty"),
        (3, hard(1), Cause.FRAGMENTED, "a0, which has the most free, can take 2 now"),
        (9, SOFT, Cause.CLUSTER_FULL, "8 are free"),
    ],
)
def test_a_gang_that_waits_says_why_and_holds_nobody_up(replicas, topology, cause, words):
    world = fabric(FOUR_LEAVES)
    occupy(world, "b1-0")
    close_job(world, "j", replicas, topology)
    assert world.run(5).wait("j").cause is cause
    assert words in world.wait("j").summary
    world.job("other", cpu=1)
    assert world.run().running() == {"on-b1-0": 1, "other": 1}


def test_a_gang_starts_once_its_tier_exists():
    world = fabric({"a0": 2})
    close_job(world, "j", 2, hard("rack"))
    assert world.run(5).running() == {}
    world.put(HYPER_NODES, hypernode("r", 1, labelled({"leaf": "a0"}), tier_name="rack"))
    assert world.run().running() == {"j": 2}


def test_membership_follows_labels_and_nodes_that_come_and_go():
    world = World(conf())
    world.put(HYPER_NODES, hypernode("r", 1, labelled({"rack": "r"})))
    world.node("first", cpu=1, labels={"rack": "r"})
    world.node("second", cpu=1)
    close_job(world, "j", 2, hard(1))
    assert world.run(5).running() == {}
    world.remove(NODES, "first")
    world.node("outsider", cpu=1)
    world.node("second", cpu=1, labels={"rack": "r"})
    assert world.run(5).running() == {}
    world.node("first", cpu=1, labels={"rack": "r"})
    assert set(world.run().bound().values()) == {"first", "second"}


def test_without_hypernodes_the_cluster_is_tier_one():
    world = World(conf())
    close_job(world, "j", 2, hard(1))
    assert world.run(5).wait("j").cause is Cause.NEVER_FITS
    world.nodes(2, cpu=1)
    assert world.run().running() == {"j": 2}


def test_loops_and_bad_patterns_widen_no_tier_and_stop_nobody():
    world = fabric({"a0": 2, "a1": 2})
    world.put(HYPER_NODES, hypernode("a0", 1, pattern("^a0-"), exact("a", "HyperNode")))
    world.put(HYPER_NODES, hypernode("bad", 1, pattern("(")))
    close_job(world, "wide", 3, hard(1))
    close_job(world, "j", 2, hard(1))
    assert world.run(5).running() == {"j": 2}
    assert world.wait("wide").cause is Cause.NEVER_FITS


@pytest.mark.parametrize(("packs", "leaf"), [(True, "a1"), (False, "a0")])
def test_ordinary_pods_go_to_busy_leaves_if_asked(packs, leaf):
    arguments = {"weight": 10, "hypernode.binpack.normal-pod.enable": packs}
    world = fabric({"a0": 2, "a1": 2}, conf({"name": PLUGIN, "arguments": arguments}))
    occupy(world, "a1-0")
    world.job("j", cpu=1)
    assert leaves_of(world.run(), "j") == {leaf}


def test_eviction_clears_the_cheapest_leaf_and_no_other():
    world = fabric({"a0": 2, "a1": 2, "a2": 2}, conf(actions="preempt"))
    occupy(world, "a0-0", priority=5)
    occupy(world, "a1-0", "a1-1", priority=3)
    occupy(world, "a2-0", "a2-1", priority=1)
    close_job(world, "j", 2, hard(1), priority=9)
    assert leaves_of(world.run(60), "j") == {"a2"}
    assert world.evicted() == ["on-a2-0-0", "on-a2-1-0"]


def test_nothing_is_evicted_when_no_one_leaf_can_be_cleared():
    world = fabric({"a0": 2, "a1": 2}, conf(actions="preempt"))
    occupy(world, "a0-0", "a1-0", priority=9)
    occupy(world, "a0-1", "a1-1")
    close_job(world, "j", 2, hard(1), priority=5)
    assert world.run(60).evicted() == []


def test_a_reservation_keeps_one_leaf_for_a_gang_that_has_waited():
    world = fabric({"a0": 2, "a1": 2})
    occupy(world, "a0-0", "a1-0")
    close_job(world, "j", 2, hard(1))
    assert world.run(60).wait("j").held
    world.job("late", cpu=1)
    world.job("later", cpu=1)
    (held,) = {"a0", "a1"} - leaves_of(world.run(5), "late")
    assert "later" not in world.running()
    world.finish(f"on-{held}-0")
    assert leaves_of(world.run(), "j") == {held}
