"""A group is admitted, or has its turn, at the moment that those ahead of it allow."""

import pytest

from pyroclast.api.core import RESOURCE_QUOTAS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from scheduler.engine.actions.oversized import FIRST_PODS
from tests.scheduler.engine.queueing.scenes import (
    SETTLED,
    edit_group,
    happens,
    is_admitted,
    on,
    plain,
    running,
    starts,
    submit_pods,
    waits,
)
from tests.scheduler.plugins.placement.parts import resident

POD_ARRIVAL = 10


def podless(world, name, cpu=1, **spec):
    """A PodGroup whose controller never creates its pods."""
    world.group(name, minResources={"cpu": cpu, "requests.cpu": cpu}, **spec)


def budget(world, used):
    status = {"hard": {"requests.cpu": 2}, "used": {"requests.cpu": used}}
    world.put(RESOURCE_QUOTAS, {"metadata": {"name": "budget"}, "status": status})


def test_its_resource_quota_is_freed():
    world = plain()
    world.node()
    budget(world, used=2)
    podless(world, "j")
    waits(world, "j", Cause.NAMESPACE_QUOTA)
    budget(world, used=1)
    assert is_admitted(world, "j")


def test_a_group_whose_pods_never_came_stops_counting_against_the_resource_quota():
    world = plain()
    world.node()
    budget(world, used=0)
    podless(world, "first", cpu=2)
    podless(world, "j")
    assert is_admitted(world, "j", after=POD_ARRIVAL + 1)


def test_a_group_whose_pods_never_came_stops_counting_against_their_parent_queue():
    world = plain()
    world.node()
    world.queue("parent", capability={"cpu": 2})
    for name in "ab":
        world.queue(name, parent="parent")
    podless(world, "first", cpu=2, queue="a")
    podless(world.run(), "j", queue="b")
    assert is_admitted(world, "j", after=POD_ARRIVAL)


def test_a_group_counts_for_longer_while_its_pods_keep_coming():
    world = plain()
    world.node()
    world.queue("default", capability={"cpu": 3})
    world.group("first", 3, minResources={"cpu": 3})
    podless(world, "j")
    world.run(5).pod("first-0", group="first", cpu=1)
    assert is_admitted(world, "j", after=POD_ARRIVAL)


def behind_a_stuck_group(*plugins, **settings):
    """The one place near the front is taken, so `j` is admitted only if 2 CPUs are free."""
    world = plain(*plugins, firstInLine=1, **settings)
    world.node(cpu=4)
    resident(world, "small", "node-0", cpu=1)
    world.queue("elsewhere")
    running(world, "old", "node-0", queue="elsewhere", minResources={"cpu": 2})
    world.job("stuck", cpu=4)
    podless(world.run(), "j", cpu=2)
    waits(world, "j", Cause.IN_LINE)
    return world


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.end(world.get("small")),
        lambda world: edit_group(world, "old", min_resources={}),
        lambda world: world.node("more", cpu=1),
        lambda world: world.remove(POD_GROUPS, "stuck"),
    ],
    ids=["a pod ends", "a promise ends", "a node is added", "it comes near the front"],
)
def test_the_cluster_is_no_longer_too_full_for_it(change):
    world = behind_a_stuck_group()
    change(world)
    assert is_admitted(world, "j")


def test_it_comes_near_the_front_ahead_of_a_group_that_is_admitted_already():
    world = behind_a_stuck_group()
    submit_pods(world, "later", {"cpu": 2})
    assert world.run(SETTLED).admitted("later")
    world.remove(POD_GROUPS, "stuck")
    assert is_admitted(world, "j")


def test_the_group_ahead_turns_out_never_to_fit():
    world = behind_a_stuck_group()
    world.node(cpu=3)
    assert world.run(2).wait("stuck").cause is Cause.NEVER_FITS
    assert world.admitted("j")


def test_equal_groups_are_admitted_one_after_the_other():
    world = plain()
    world.node()
    world.queue("default", state="Closed")
    for name in "abc":
        podless(world, name)
    world.run(SETTLED).queue("default")
    assert [world.run().admitted(name) for name in "abc"] == [True] * 3


def test_the_first_of_equal_groups_is_withdrawn():
    world = plain()
    world.node()
    world.queue("default", capability={"cpu": 1})
    running(world, "old", "node-0")
    for name in ("first", "j"):
        podless(world, name)
    world.run(SETTLED).remove(POD_GROUPS, "first")
    world.run(SETTLED).finish("old")
    assert is_admitted(world, "j")


def test_the_first_of_equal_groups_gets_a_later_deadline():
    world = plain({"name": "sla", "arguments": {"sla-waiting-time": "1h"}})
    world.node()
    world.queue("default", capability={"cpu": 1})
    running(world, "old", "node-0")
    for name in ("first", "j"):
        podless(world, name)
    podless(world.run(SETTLED), "first", annotations={"sla-waiting-time": "9h"})
    world.run(SETTLED).finish("old")
    assert is_admitted(world, "j")


@pytest.mark.parametrize("selector", [{}, on("nowhere")], ids=["waits", "can never fit"])
def test_the_equal_group_that_did_not_fit_is_withdrawn(selector):
    world = plain(firstInLine=1)
    world.nodes(2, cpu=2)
    running(world, "old", "node-0", "node-1")
    world.job("first", cpu=2, **selector)
    world.run(SETTLED).job("j", cpu=2, **selector)
    waits(world, "j")
    world.remove(POD_GROUPS, "first")
    assert is_admitted(world, "j")


def test_it_shares_the_fate_of_the_equal_group_that_did_not_fit():
    world = plain(firstInLine=1)
    world.node(cpu=2)
    running(world, "old", "node-0")
    world.job("first", cpu=2)
    world.run(SETTLED).job("j", cpu=2)
    waits(world, "j", Cause.IN_LINE)
    for cpu, cause in ((1, Cause.NEVER_FITS), (2, Cause.IN_LINE)):
        world.node(cpu=cpu)
        waits(world, "j", cause, seconds=3)


def test_an_equal_group_gives_up_waiting_for_its_pods():
    world = plain(firstInLine=1)
    world.node()
    podless(world, "first")
    world.run(SETTLED)
    for name in ("second", "j"):
        podless(world, name)
    assert is_admitted(world, "j", after=POD_ARRIVAL)


def test_the_group_ahead_in_a_fifo_queue_is_admitted():
    world = plain()
    world.node()
    world.queue("default", dequeueStrategy="fifo")
    budget(world, used=2)
    podless(world, "first")
    world.group("j", minResources={"cpu": 2})
    waits(world, "j", Cause.IN_LINE)
    budget(world, used=0)
    assert is_admitted(world, "j")


def test_the_group_ahead_in_a_fifo_queue_starts():
    world = plain()
    world.node("own")
    world.queue("default", dequeueStrategy="fifo")
    submit_pods(world, "first", on("new"))
    submit_pods(world, "j", on("own"))
    waits(world, "j", Cause.IN_LINE)
    world.node("new")
    assert starts(world, "j")


def yielding():
    """`j` gives way to a group of a queue with a higher priority, whose pods are expected."""
    world = plain()
    world.node("own", cpu=2)
    world.node("other", cpu=1)
    resident(world, "small", "other", cpu=1)
    world.queue("senior", priority=1)
    podless(world, "expected", cpu=2, queue="senior")
    submit_pods(world.run(), "j", {"cpu": 1, **on("own")})
    waits(world, "j", Cause.IN_LINE, seconds=2)
    return world


def test_the_pods_to_which_it_gave_way_do_not_come():
    assert starts(yielding(), "j", after=POD_ARRIVAL - 2)


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.end(world.get("small")),
        lambda world: world.node("more", cpu=1),
        lambda world: world.queue("senior", priority=0, weight=9),
    ],
    ids=["a pod ends", "a node is added", "the other queue loses its priority"],
)
def test_it_need_no_longer_give_way(change):
    world = yielding()
    change(world)
    assert starts(world, "j")


def test_it_need_no_longer_give_way_once_it_is_within_its_share():
    world = plain()
    world.node("own", cpu=2)
    world.node("other", cpu=2)
    for name, weight in {"default": 100, "expected": 300, "rival": 100, "holder": 1}.items():
        world.queue(name, weight=weight)
    running(world, "holder", "other", "other", queue="holder")
    submit_pods(world, "rival", {"cpu": 2}, {"cpu": 2}, queue="rival")
    podless(world.run(SETTLED), "expected", cpu=2, queue="expected")
    submit_pods(world.run(), "j", {"cpu": 1})
    waits(world, "j", Cause.IN_LINE, seconds=2)
    world.remove(POD_GROUPS, "rival")
    assert starts(world, "j")


def test_a_node_is_added_for_a_gang_that_was_too_large_to_get_all_its_pods():
    world = plain()
    world.node(cpu=1, pods=500)
    world.job("j", FIRST_PODS + 1, cpu="10m")
    waits(world, "j", Cause.NEVER_FITS, seconds=5)
    assert len(world.pods("j")) == FIRST_PODS
    world.node("more", cpu=1)
    assert starts(world, "j")


def test_the_pod_limit_doubles_while_all_those_pods_would_fit():
    world = plain()
    world.node(cpu="1280m", pods=500)
    world.job("j", FIRST_PODS + 1, cpu="10m")
    assert happens(world, lambda: len(world.pods("j")) > FIRST_PODS, after=30)
