"""Gangs start all or nothing, in order."""

import pytest

from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue import QUEUES
from pyroclast.api.waits import Cause
from tests.e2e.harness.builders import vgpu
from tests.scheduler.world import World, conf


def test_two_gangs_that_each_need_most_of_the_cluster_run_one_after_the_other():
    world = World()
    world.nodes(2, cards=2)
    world.job("a", 3, limits=vgpu())
    world.job("b", 3, limits=vgpu())
    assert world.run(5).running() == {"a": 3}
    assert world.wait("b").cause is Cause.CLUSTER_FULL
    world.finish("a")
    assert world.run().running() == {"b": 3}


def test_pods_beyond_the_minimum_take_what_is_left():
    world = World()
    world.node(cpu=3)
    world.job("elastic", 5, minimum=2, cpu=1)
    assert sorted(world.run().bound()) == ["elastic-0", "elastic-1", "elastic-2"]


def test_each_role_gets_its_minimum_before_any_gets_more():
    world = World()
    world.node(cpu=3)
    tasks = {"worker": (4, {"cpu": 1}), "zmaster": (2, {"cpu": 1})}
    world.job("j", tasks=tasks, minimum=3, group={"minTaskMember": {"worker": 1, "zmaster": 2}})
    assert sorted(world.run().bound()) == ["j-worker-0", "j-zmaster-0", "j-zmaster-1"]


def test_any_few_pods_will_do_when_the_first_do_not_fit():
    world = World()
    world.node(cpu=4)
    tasks = {"big": (1, {"cpu": 8}), "small": (2, {"cpu": 1})}
    world.job("j", tasks=tasks, minimum=2, group={"minResources": {}})
    assert sorted(world.run().bound()) == ["j-small-0", "j-small-1"]


def test_a_mixed_gang_is_rearranged_when_its_first_pod_takes_the_only_large_node():
    world = World()
    world.node("large", cpu=8)
    world.node("small", cpu=2)
    world.job("j", tasks={"head": (1, {"cpu": 1}), "worker": (1, {"cpu": 8})})
    assert world.run().bound() == {"j-head-0": "small", "j-worker-0": "large"}


def test_pods_of_several_gpus_are_interleaved_when_packing_them_would_not_fit():
    world = World()
    world.node(cards=3)
    world.job("j", 3, limits=vgpu(8000, cards=2))
    assert world.run().running() == {"j": 3}


@pytest.mark.parametrize("backlog", [1, 12])
def test_higher_priority_goes_first_however_long_the_others_have_had_pods(backlog):
    world = World()
    world.node(cpu=backlog)
    world.job("blocker", cpu=backlog)
    for index in range(backlog):
        world.job(f"low-{index}", cpu=1)
    world.run(1)
    for index in range(backlog):
        world.job(f"high-{index}", cpu=1, priority=10)
    world.run(2).finish("blocker")
    assert set(world.run(1).running()) == {f"high-{index}" for index in range(backlog)}


def test_a_queue_can_be_made_again_under_its_name():
    world = World()
    world.node()
    world.queue("q")
    world.job("first", queue="q")
    world.engine.step(world.now)
    world.remove(POD_GROUPS, "first")
    world.remove(QUEUES, "q")
    world.run().queue("other")
    world.run().queue("q")
    world.job("second", queue="q")
    world.job("third", queue="other")
    assert world.run().running() == {"second": 1, "third": 1}


def test_without_the_gang_plugin_pods_start_singly():
    world = World(conf(without=["gang"]))
    world.node(cpu=2)
    world.job("j", 3, cpu=1, group={"minResources": {}})
    assert world.run().running() == {"j": 2}


def test_subgroups_start_complete():
    world = World()
    world.node(cpu=5)
    policy = {"name": "p", "matchLabelKeys": ["part"], "subGroupSize": 2, "minSubGroups": 1}
    tasks = {part: (2, {"cpu": 1, "labels": {"part": part}}) for part in "abc"}
    world.job("j", tasks=tasks, minimum=2, group={"subGroupPolicy": [policy]})
    assert sorted(world.run().bound()) == ["j-a-0", "j-a-1", "j-b-0", "j-b-1"]


def test_a_group_with_too_few_pods_binds_none_and_says_so():
    world = World()
    world.node()
    world.group("g", 3)
    world.pod("one", group="g")
    assert world.run(20).bound() == {}
    assert world.wait("g").summary == "It has only 1 of the 3 pods that must start together."


def test_a_pod_waits_for_the_group_that_it_names():
    world = World()
    world.node()
    world.pod("early", group="g")
    assert world.run(5).wait("g").cause is Cause.MISSING_GROUP
    world.group("g")
    assert world.run().bound() == {"early": "node-0"}
