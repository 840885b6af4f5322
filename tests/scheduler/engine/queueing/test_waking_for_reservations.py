"""Reservations are made, used, lent, taken over and given up at the moment that they can be."""

import pytest

from pyroclast.api import names
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from scheduler.engine.quota.quota import KEPT_FOR
from tests.scheduler.engine.queueing.scenes import (
    SERVICE,
    cordon,
    edit_group,
    happens,
    is_admitted,
    on,
    reserved,
    running,
    starts,
    submit_pods,
    waits,
)
from tests.scheduler.plugins.placement.parts import resident
from tests.scheduler.world import World, conf

STARVED = 31
SHORT = {"cpu": 1, "activeDeadlineSeconds": 50}


def starving(*plugins, estimate=None, queue="default", **settings):
    """Of a node's 3 CPUs `old` runs on two, and the third is reserved for `large`."""
    world = World(conf(*plugins, **settings))
    world.node(cpu=3)
    world.queue(queue)
    world.job("old", 2, cpu=1, estimate=estimate, queue=queue)
    world.run().job("large", cpu=3, queue=queue)
    assert reserved(world.run(STARVED)) == {"large"}
    return world


def test_a_group_has_waited_long_enough_for_a_reservation():
    world = World()
    world.node(cpu=2)
    world.job("old", cpu=1)
    world.run().job("large", cpu=2)
    assert happens(world, lambda: reserved(world), after=30) == {"large"}


def test_a_starving_group_gets_its_reservation_once_there_is_a_plan():
    world = World()
    world.node(cpu=3)
    service = resident(world, "service", "node-0", **SERVICE)
    world.job("old", cpu=1)
    world.run().job("large", cpu=3)
    world.run(STARVED).end(service)
    assert happens(world, lambda: reserved(world), after=14) == {"large"}


def test_the_starving_group_ahead_has_no_plan():
    world = World()
    world.node(cpu=3)
    resident(world, "service", "node-0", **SERVICE)
    running(world, "old", "node-0")
    world.job("largest", cpu=3)
    world.job("large", cpu=2)
    assert happens(world, lambda: reserved(world), after=30.5) == {"large"}


def test_its_reason_says_whether_it_has_a_reservation():
    world = World()
    world.node(cpu=3)
    running(world, "old", "node-0")
    world.job("large", cpu=3)
    assert world.run(STARVED).wait("large").held
    world.job("urgent", cpu=3, priority=9)
    assert not world.run(STARVED + 1).wait("large").held


def test_the_last_awaited_pod_ends():
    world = starving()
    world.finish("old")
    assert starts(world, "large")


@pytest.mark.parametrize("rival", [False, True], ids=["alone", "before a rival's pods come"])
def test_a_node_is_added_for_the_part_that_is_not_reserved_yet(rival):
    world = World()
    world.node(cpu=2)
    world.queue("senior", priority=1)
    world.job("old", cpu=1)
    world.run().job("large", 2, cpu=1)
    assert reserved(world.run(STARVED)) == {"large"}
    if rival:
        world.group("rival", queue="senior", minResources={"cpu": 1})
    world.run().node("new", cpu=1)
    assert starts(world, "large")


def test_a_node_is_added_for_an_owner_that_a_guarantee_holds_back():
    world = World()
    world.node(cpu=4)
    world.queue("idle", guarantee={"resource": {"cpu": 1}})
    running(world, "old", "node-0", "node-0")
    submit_pods(world, "large", {"cpu": 2})
    waits(world, "large", Cause.PROMISED, seconds=STARVED)
    assert reserved(world) == {"large"}
    world.node("new", cpu=1)
    assert starts(world, "large")


def test_the_owner_is_withdrawn():
    world = starving()
    submit_pods(world, "j", {"cpu": 1})
    waits(world, "j", Cause.ROOM_HELD)
    world.remove(POD_GROUPS, "large")
    assert starts(world, "j")


def test_the_owner_of_reserved_quota_is_withdrawn():
    world = World()
    world.node()
    world.queue("default", capability={"cpu": 2})
    world.job("old", cpu=1)
    world.run().job("large", cpu=2)
    world.run(STARVED).job("j", cpu=1)
    waits(world, "j", Cause.QUEUE_LIMIT)
    world.remove(POD_GROUPS, "large")
    assert starts(world, "j")


def test_the_owner_shrinks_and_gives_up_part_of_its_reservation():
    world = World()
    world.nodes(2, cpu=2)
    running(world, "old", "node-0", "node-1")
    world.job("large", 2, cpu=2)
    submit_pods(world.run(STARVED), "j", {"cpu": 1})
    waits(world, "j", Cause.ROOM_HELD)
    edit_group(world, "large", min_member=1, min_resources={})
    assert starts(world, "j")


def test_the_other_node_of_the_reservation_goes():
    world = World()
    world.nodes(2, cpu=2)
    running(world, "old", "node-0", "node-1")
    world.job("large", 2, cpu=2)
    submit_pods(world.run(STARVED), "j", {"cpu": 1, **on("node-0")})
    waits(world, "j", Cause.ROOM_HELD)
    cordon(world, "node-1")
    assert starts(world, "j")


@pytest.mark.parametrize(("estimate", "expiry"), [(None, 130), (200, 201)])
def test_the_reservation_expires(estimate, expiry):
    world = starving(claimPatience="100s", estimate=estimate)
    submit_pods(world, "j", {"cpu": 1})
    assert starts(world, "j", after=expiry - STARVED)


def test_the_reservation_expires_later_because_it_has_made_progress():
    world = starving(claimPatience="100s")
    submit_pods(world, "j", {"cpu": 1})
    world.run(50).end(world.get("old-0"))
    assert starts(world, "j", after=100)


def test_a_group_whose_reservation_expired_gets_another():
    world = starving(claimPatience="100s").run(100)
    assert happens(world, lambda: reserved(world), after=29)


def test_the_one_reservation_passes_to_the_next_queue():
    world = starving(mostClaims=1)
    world.node("other", cpu=2)
    running(world, "busy", "other")
    world.queue("q")
    world.job("next", cpu=2, queue="q", **on("other"))
    world.run(STARVED).remove(POD_GROUPS, "large")
    assert reserved(world.run()) == {"next"}


def test_an_awaited_pod_declares_its_end_so_that_backfill_fits():
    world = starving()
    submit_pods(world, "j", SHORT)
    waits(world, "j", Cause.ROOM_HELD)
    world.group("old", 2, annotations={names.RUNNING_ESTIMATE: "1h"})
    assert starts(world, "j")


@pytest.mark.parametrize("pods", [1, 3], ids=["backfill", "backfill beside its own reservation"])
def test_the_only_awaited_pod_without_a_run_time_ends(pods):
    world = World(conf("capacity", without=["proportion"]))
    world.node(cpu=3)
    for name in "ab":
        world.queue(name, deserved={"cpu": 9})
    world.job("timed", cpu=1, estimate=1000, queue="a")
    running(world, "endless", "node-0", queue="a")
    world.job("large", cpu=3, queue="a")
    world.run(STARVED).node("small", cpu=pods if pods > 1 else 0)
    running(world, "busy", *["small"] * (pods - 1))
    submit_pods(world, "j", *[SHORT] * pods, queue="b")
    waits(world, "j", seconds=STARVED)
    world.finish("endless")
    assert starts(world, "j")


@pytest.mark.parametrize("limit", ["the cluster", "its queue"])
def test_backfill_admits_a_group(limit):
    world = World(conf(firstInLine=1))
    world.node(cpu=3 if limit == "the cluster" else 32)
    world.queue("default", capability={"cpu": 3} if limit == "its queue" else {})
    world.job("timed", cpu=1, estimate=1000)
    running(world, "endless", "node-0")
    world.job("large", cpu=3)
    world.run(STARVED).job("j", cpu=1, estimate=50)
    waits(world, "j")
    world.finish("endless")
    assert is_admitted(world, "j")


def test_a_higher_priority_takes_over_what_an_awaited_pod_frees():
    world = starving()
    world.job("j", cpu=2, priority=9)
    waits(world, "j")
    world.end(world.get("old-0"))
    assert starts(world, "j")


def test_a_queue_below_its_share_takes_over_what_an_awaited_pod_frees():
    world = starving("capacity", without=["proportion"], queue="a")
    world.queue("a", deserved={"cpu": 1})
    world.queue("b", deserved={"cpu": 1})
    submit_pods(world, "j", {"cpu": 2}, queue="b")
    waits(world, "j")
    world.end(world.get("old-0"))
    assert starts(world, "j")


def test_its_queue_comes_to_outrank_the_owners():
    world = starving("capacity", without=["proportion"], queue="a")
    world.queue("a", deserved={"cpu": 9})
    world.queue("parent")
    world.queue("b", parent="parent", deserved={"cpu": 9}, priority=1)
    world.queue("a", deserved={"cpu": 9}, priority=1)
    submit_pods(world, "j", {"cpu": 1}, queue="b")
    waits(world, "j", Cause.ROOM_HELD)
    world.queue("a", deserved={"cpu": 9})
    assert starts(world, "j")


@pytest.mark.parametrize("placed", [False, True], ids=["is admitted", "starts elsewhere"])
def test_the_owners_queue_reaches_its_share_because_another_of_its_groups(placed):
    world = starving("capacity", without=["proportion"], queue="a")
    world.node("other", cpu=1)
    world.queue("a", deserved={"cpu": 3})
    world.queue("b", deserved={"cpu": 3})
    submit_pods(world, "j", {"cpu": 1, **on("node-0")}, queue="b")
    waits(world, "j", Cause.ROOM_HELD)
    if placed:
        submit_pods(world, "more", {"cpu": 1}, queue="a")
    else:
        world.group("more", queue="a", minResources={"cpu": 1})
    assert starts(world, "j")


def test_a_reservation_for_missing_pods_has_held_another_queue_for_long_enough():
    world = World(conf("capacity", without=["proportion"]))
    world.node(cpu=4)
    for name in "ab":
        world.queue(name, deserved={"cpu": 4})
    running(world, "old", "node-0", queue="b")
    submit_pods(world, "driver", {"cpu": 1}, queue="a", minResources={"cpu": 4})
    submit_pods(world.run(STARVED), "j", {"cpu": 1}, queue="b")
    assert starts(world, "j", after=KEPT_FOR - 1)
