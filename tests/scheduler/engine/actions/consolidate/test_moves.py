"""A move from its eviction to its replacement's bind, whatever happens in between."""

import pytest
from msgspec.structs import replace

from pyroclast.api.core import NODES, NodeSpec
from pyroclast.api.podgroup import POD_GROUPS
from scheduler.engine.decisions import Move
from tests.e2e.harness.builders import vgpu
from tests.scheduler.engine.actions.consolidate.services import (
    SOON,
    WHOLE_GPU,
    ServiceWorld,
    two_half_full_nodes,
)
from tests.scheduler.world import conf


def moving(on_gpus=False, **service):
    """A move has just been decided. The old pod goes after 10 s, and the new one comes after 20."""
    if on_gpus:
        world = ServiceWorld()
        world.node(cards=2)
        world.service("web", ("node-0", 0), limits=vgpu(8192), **service)
        world.service("fixed", ("node-0", 1), kind="DaemonSet", limits=vgpu(8192))
    else:
        world = two_half_full_nodes(**service)
    world.terminate_for, world.replace_after = 10, 20
    world.job("train", **({"limits": WHOLE_GPU} if on_gpus else {"cpu": 4}))
    return world.until_a_move()


def add_rivals(world, on_gpus=False):
    """Small urgent jobs, which would take any place that was left free for a moment."""
    for index in range(3):
        size = {"limits": vgpu(1024)} if on_gpus else {"cpu": 1}
        world.job(f"rival-{index}", priority=9, **size)


def assert_done(world, on_gpus=False):
    places = [[("node-0", 1)], [("node-0", 0)]] if on_gpus else [["node-1"], ["node-0"]]
    assert [world.places("web"), world.places("train")] == places
    assert set(world.moved()) == {"web-0"}
    assert not world.records["consolidations"]
    for index in range(3):
        if f"default/rival-{index}" in world.objects[POD_GROUPS]:
            world.remove(POD_GROUPS, f"rival-{index}")
    world.run(1).assert_nothing_is_reserved()


@pytest.mark.parametrize("on_gpus", [False, True])
@pytest.mark.parametrize("new_groups", [False, True])
@pytest.mark.parametrize("restart_after", [None, 0, 5, 15, 25])
def test_the_replacement_and_the_job_get_their_places(on_gpus, new_groups, restart_after):
    world = moving(on_gpus)
    world.new_groups = new_groups
    add_rivals(world, on_gpus)
    if restart_after is not None:
        world.run(restart_after).restart()
    assert_done(world.run(SOON), on_gpus)


def test_a_move_is_finished_after_the_action_is_turned_off():
    world = moving()
    add_rivals(world)
    world.restart(conf())
    assert_done(world.run(SOON))


def test_the_place_is_stored_in_the_step_that_orders_the_eviction():
    world, stored = two_half_full_nodes(), []
    world.after_step = lambda: world.decided(Move) and stored.append(world.records["moves"])
    world.job("train", cpu=4)
    world.until_a_move()
    assert [move["node"] for move in stored[0].values()] == ["node-1"]


def stored_but_not_evicted():
    world = two_half_full_nodes()
    world.unwritable.add("web-0")
    world.job("train", cpu=4)
    return world.until_a_move()


def test_a_restart_makes_the_eviction_that_was_stored_but_not_made():
    world = stored_but_not_evicted()
    world.unwritable.clear()
    add_rivals(world)
    world.restart()
    assert_done(world.run(5))
    assert len(world.records["past-moves"]) == 1


@pytest.mark.parametrize("change", ["job deleted", "new place taken"])
def test_a_restart_spares_the_pod_if_the_plan_no_longer_holds(change):
    world = stored_but_not_evicted()
    world.unwritable.clear()
    world._events.clear()
    if change == "job deleted":
        world.remove(POD_GROUPS, "train")
    else:
        world.pod("intruder", cpu=1, nodeName="node-1", restartPolicy="Always")
    world.restart()
    assert world.run(SOON).bound("web") == {"web-0": "node-0"}
    world.assert_nothing_is_reserved()


def test_a_restart_sees_a_replacement_whose_bind_was_not_noted():
    world = moving()
    before = dict(world.records)
    world.run(SOON).records = before
    world.restart()
    assert_done(world.run())


def test_a_refused_eviction_leaves_nothing_reserved_and_is_not_repeated_at_once():
    world = stored_but_not_evicted().run(600)
    assert world.moved() == ["web-0"]
    (past,) = world.records["past-moves"].values()
    assert past["outcome"] == "was not deleted, and stays where it is"
    world.assert_nothing_is_reserved()


def test_the_place_is_kept_through_a_failed_bind():
    world = moving()
    world.failing_binds["web-new-0"] = 3
    add_rivals(world)
    assert_done(world.run(SOON))


def test_the_place_is_given_up_if_no_replacement_comes():
    world = two_half_full_nodes()
    world.replace_after = None
    world.job("train", cpu=4)
    world.until_a_move().job("next", cpu=2)
    assert "next" not in world.run(200).running()
    world.restart()
    assert "next" in world.run(200).running()
    world.assert_nothing_is_reserved()


@pytest.mark.parametrize("replace_after", [0, 20])
def test_a_full_queue_keeps_the_quota_of_both(replace_after):
    world = two_half_full_nodes()
    world.queue("default", capability={"cpu": 6})
    world.terminate_for, world.replace_after = 10, replace_after
    world.job("train", cpu=4)
    world.until_a_move().node("node-2", cpu=3)
    add_rivals(world)
    world.run(5).queue("default", capability={"cpu": 6}, weight=2)
    assert_done(world.run(SOON))


@pytest.mark.parametrize("change", ["deleted", "cordoned", "tainted"])
def test_a_replacement_whose_node_is_lost_goes_elsewhere(change):
    world = moving()
    world.node("node-2", cpu=2)
    if change == "deleted":
        world.remove(NODES, "node-1")
    elif change == "cordoned":
        world.put(NODES, replace(world.objects[NODES]["node-1"], spec=NodeSpec(unschedulable=True)))
    else:
        world.node("node-1", cpu=4, taints=["repairs=yes:NoSchedule"])
    assert world.run(SOON).places("web") == ["node-2"]
    assert world.places("train") == ["node-0"]
    world.assert_nothing_is_reserved()


def test_a_place_outlasts_a_change_to_its_nodes_gpus():
    world = moving(on_gpus=True)
    world.node(cards=3, unhealthy=[2])
    add_rivals(world, on_gpus=True)
    assert_done(world.run(SOON), on_gpus=True)


def test_only_the_pod_of_the_same_name_replaces_a_stateful_sets_pod():
    world = moving(kind="StatefulSet")
    world.scale_up("web")
    assert world.run(SOON).bound("web") == {"web-0": "node-1"}
