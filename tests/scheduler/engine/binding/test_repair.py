"""Gangs below `minMember` come first, and only one that was never ready is released."""

import pytest

from pyroclast.api.core import NODES
from pyroclast.api.waits import Cause
from scheduler.engine.decisions import Bind, ClearAnnotations, Release
from tests.e2e.harness.builders import vgpu
from tests.scheduler.world import World


def test_a_lost_members_resources_are_reserved_for_its_replacement():
    world = World()
    world.node(cards=4)
    world.job("gang", 4, limits=vgpu())
    world.run().job("single", limits=vgpu())
    world.run(1).delete("gang-2")
    assert world.run(5).running() == {"gang": 4}


def test_resources_are_not_reserved_for_long_when_no_replacement_comes():
    world = World()
    world.node(cpu=2)
    world.job("gang", 2, cpu=1)
    world.run().job("single", cpu=1)
    world.end(world.get("gang-1"), "Failed")
    assert world.run(14).running() == {"gang": 1}
    assert world.run(6).running() == {"gang": 1, "single": 1}
    assert world.wait("gang").cause is Cause.MISSING_PODS


def test_a_replacement_outranks_older_work_for_resources_that_come_later():
    world = World()
    world.job("older", cpu=1, nodeSelector={"spare": "yes"})
    world.nodes(2, cpu=1)
    world.job("gang", 2, cpu=1)
    world.run(1).remove(NODES, "node-1")
    world.delete("gang-1")
    world.run(100).node("spare", cpu=1, labels={"spare": "yes"})
    assert world.run().bound() == {"gang-0": "node-0", "gang-1": "spare"}
    assert not world.decided(Release)


@pytest.mark.parametrize("oldest_first", ["abxy", "xaby", "xyab"])
def test_gangs_below_min_member_do_not_wait_for_each_other(oldest_first):
    world = World()
    world.node(cpu=4)
    for name in oldest_first:
        world.group(name, 3 if name in "ab" else 1)
        world.pod(f"{name}-0", group=name, cpu=1, nodeName="node-0")
        world.run(1)
    for name in ("a-1", "a-2", "b-1", "b-2"):
        world.pod(name, group=name[0], cpu=1)
    world.run(1).finish("x")
    world.run(1).finish("y")
    assert sorted(world.run(1).running().values()) == [1, 3]


def test_a_refused_bind_is_tried_again_and_the_resources_stay_reserved_meanwhile():
    world = World()
    world.node(cpu=2)
    world.failing_binds["gang-1"] = 3
    world.job("gang", 2, cpu=1)
    world.job("single", cpu=1)
    assert world.run(2).wait("gang").cause is Cause.BIND_FAILED
    assert world.run(10).running() == {"gang": 2}


def test_a_gang_that_never_becomes_ready_is_released_and_others_run():
    world = World()
    world.node(cards=4)
    world.refusals["gang-3"] = 10_000
    world.job("gang", 4, limits=vgpu())
    world.job("single", limits=vgpu())
    assert "single" not in world.run(110).running()
    assert not world.decided(Release)
    assert world.run(20).running() == {"single": 1}


def test_an_unfinished_start_is_remembered_across_a_restart():
    world = World()
    world.node(cpu=2)
    world.failing_binds["gang-1"] = 10_000
    world.job("gang", 2, cpu=1)
    world.run(5).restart()
    assert [each.pod.metadata.name for each in world.run(125).decided(Release)] == ["gang-0"]


def test_a_gang_that_was_once_ready_is_never_released():
    world = World()
    world.nodes(2, cpu=1)
    world.job("gang", 2, cpu=1)
    world.run(1).remove(NODES, "node-1")
    world.delete("gang-1")
    world.run(5).restart()
    assert (world.run(7200).running(), world.decided(Release)) == ({"gang": 1}, [])


def test_bare_pods_and_inherited_gangs_are_never_released():
    world = World()
    world.node(cpu=3)
    world.group("inherited", 2)
    world.pod("inherited-0", group="inherited", cpu=1, nodeName="node-0")
    world.group("bare", 2)
    world.failing_binds["bare-1"] = 10_000
    for index in range(2):
        world.pod(f"bare-{index}", group="bare", cpu=1)
    assert world.run(3600).running() == {"inherited": 1, "bare": 1}


def test_a_node_that_refused_a_pod_is_not_its_replacements_first_choice():
    world = World()
    world.nodes(2, cards=1)
    world.refusals["j-0"] = 1
    world.job("j", limits=vgpu(1000))
    assert [bind.node for bind in world.run(5).decided(Bind)] == ["node-0", "node-1"]


def test_a_silent_node_holds_up_only_its_own_pod():
    world = World()
    world.nodes(2, cards=1)
    world.silent_nodes.add("node-0")
    for index in range(4):
        world.job(f"j{index}", limits=vgpu(4000))
    assert list(world.run(11).bound().values()) == ["node-0", "node-1", "node-1", "node-1"]
    assert not world.decided(ClearAnnotations)
    world.run(60)
    assert [each.pod.metadata.name for each in world.decided(ClearAnnotations)] == ["j0-0"]
    assert set(world.bound().values()) == {"node-1"}


def test_a_slow_bind_is_not_held_against_the_node(monkeypatch):
    world = World()
    world.node(cards=1)
    bind = world._bind
    monkeypatch.setattr(world, "_bind", lambda each: world.later(90, lambda: bind(each)))
    world.silent_nodes.add("node-0")
    world.job("one", limits=vgpu())
    world.run(92).silent_nodes.clear()
    assert world.run(5).get("one-0").status.phase == "Running"
    assert not world.decided(Release)


def test_another_schedulers_gpu_annotations_are_cleared_only_on_our_own_nodes():
    world = World(node_selector={"pool": {"ours"}})
    for pool in ("ours", "theirs"):
        world.node(pool, cards=1, labels={"pool": pool})
        tentative = {
            "volcano.sh/vgpu-node": pool,
            "volcano.sh/devices-to-allocate": f"GPU-{pool}-0,NVIDIA,1000,0:",
        }
        world.pod(pool, schedulerName="other", limits=vgpu(1000), annotations=tentative)
    assert [each.pod.metadata.name for each in world.run(5).decided(ClearAnnotations)] == ["ours"]
