"""A gang gets places for its lost pods and its later stages at the moment that it can."""

import pytest

from pyroclast.api.core import NODES
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from scheduler.engine.quota.quota import KEPT_FOR
from tests.scheduler.engine.queueing.scenes import (
    SERVICE,
    SETTLED,
    happens,
    on,
    plain,
    reserved,
    running,
    starts,
    submit_pods,
    waits,
    with_launcher,
)
from tests.scheduler.plugins.placement.parts import resident


def damaged(**settings):
    """A gang on two nodes of one CPU, which no Job repairs, and a rival that waits."""
    world = plain(**settings)
    world.nodes(2, cpu=1)
    running(world, "gang", "node-0", "node-1", minimum=2)
    submit_pods(world, "j", {"cpu": 1})
    return world.run(SETTLED)


def test_a_lost_pods_place_is_kept_until_the_repair_hold_ends():
    world = damaged()
    world.remove(PODS, "gang-1")
    assert starts(world, "j", after=15)


def test_a_pod_that_is_released_has_its_place_kept():
    world = damaged()
    world.delete("gang-1")
    assert reserved(world.run()) == {"gang"}


@pytest.mark.parametrize("replaced", [False, True], ids=["before its replacement", "after it"])
@pytest.mark.parametrize("change", ["added", "freed"])
def test_a_gang_that_lost_a_node_reserves_another_that_will_come_free(change, replaced):
    world = damaged()
    world.remove(POD_GROUPS, "j")
    running(world, "busy", "new")
    if change == "freed":
        resident(world, "service", "new", **SERVICE)
        resident(world, "large", "new", **SERVICE)
        world.node("new", cpu=2)
    world.remove(NODES, "node-1")
    world.remove(PODS, "gang-1")
    if replaced:
        world.pod("gang-2", group="gang", cpu=1)
    assert not reserved(world.run(5))
    if change == "freed":
        world.remove(PODS, "large")
    else:
        world.node("new", cpu=1)
    assert reserved(world.run()) == {"gang"}


def test_a_node_is_added_for_a_replacement_that_waits_for_quota():
    world = plain("capacity", without=["proportion"])
    world.node()
    world.queue("default", capability={"cpu": 2})
    running(world, "busy", "node-0")
    running(world, "gang", "node-0", minimum=2)
    world.pod("gang-1", group="gang", cpu=1, **on("new"))
    assert not reserved(world.run(SETTLED))
    world.node("new")
    assert reserved(world.run()) == {"gang"}


def test_a_gang_whose_repair_reservation_expired_gets_another():
    world = plain(claimPatience="100s")
    world.nodes(2, cpu=1)
    running(world, "busy", "node-1")
    running(world, "gang", "node-0", minimum=2)
    world.pod("gang-1", group="gang", cpu=1)
    assert reserved(world.run()) == {"gang"}
    assert happens(world.run(101), lambda: reserved(world), after=29)


@pytest.mark.parametrize("change", ["added", "freed"])
def test_a_later_stage_that_lost_its_node_reserves_another(change):
    world = plain()
    world.node("workers", cpu=2)
    world.node("head", cpu=1)
    world.job("mpi", cpu=2, group=with_launcher(cpu=1))
    if change == "freed":
        resident(world, "other", "new", cpu=1)
        world.node("new", cpu=1)
    world.run(SETTLED).remove(NODES, "head")
    assert not reserved(world.run(SETTLED))
    if change == "freed":
        world.end(world.get("other"))
    else:
        world.node("new", cpu=1)
    assert reserved(world.run()) == {"mpi"}


def test_a_later_stage_moves_when_its_node_goes():
    world = plain()
    world.node("workers", cpu=2)
    world.node("head", cpu=1)
    world.job("mpi", cpu=2, group=with_launcher(cpu=1))
    world.run(SETTLED).node("spare", cpu=1)
    world.run().remove(NODES, "head")
    assert reserved(world.run()) == {"mpi"}


def test_a_node_is_freed_for_the_later_stage_that_must_fit_as_well():
    world = plain()
    world.node("workers")
    world.node("head", cpu=1)
    running(world, "old", "head")
    world.job("mpi", cpu=1, group=with_launcher(cpu=1, **on("head")), **on("workers"))
    waits(world, "mpi")
    world.finish("old")
    assert starts(world, "mpi")


def test_the_stages_turn_out_never_to_fit_together():
    world = plain()
    world.node(cpu=3)
    running(world, "old", "node-0")
    world.job("mpi", cpu=1, group=with_launcher(cpu=2))
    waits(world, "mpi")
    world.node(cpu=2)
    assert starts(world, "mpi", after=60 - SETTLED)


def test_a_later_stage_has_held_another_queue_for_long_enough():
    world = plain()
    world.node(cpu=2)
    world.queue("b")
    world.job("mpi", cpu=1, group=with_launcher(cpu=1))
    submit_pods(world.run(SETTLED), "j", {"cpu": 1}, queue="b")
    assert starts(world, "j", after=KEPT_FOR - SETTLED)
