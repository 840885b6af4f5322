"""Resources kept idle for somebody: guarantees, and `minResources` above a group's pods."""

import pytest

from pyroclast.api.waits import Cause
from scheduler.plugins.pdb import BUDGETS
from tests.scheduler.world import World, conf

GUARANTEED = {"guarantee": {"resource": {"cpu": 2}}}


def family(cpu, **child):
    world = World(conf(actions="reclaim"))
    world.node(cpu=cpu)
    world.queue("parent", capability={"cpu": 9})
    for name in "abc":
        world.queue(name, parent="parent", **GUARANTEED, **child)
    return world


@pytest.mark.parametrize("cpu", [9, 32], ids=["the cluster", "a parent's capability"])
@pytest.mark.parametrize(
    ("queue", "job"),
    [
        ({"reclaimable": False}, {}),
        ({}, {"annotations": {"volcano.sh/preemptable": "false"}}),
        ({}, {"group": {"annotations": {"volcano.sh/preemptable": "false"}}}),
        ({}, {"priorityClassName": "system-node-critical"}),
    ],
    ids=["unreclaimable queue", "marked pods", "marked group", "critical pods"],
)
def test_a_guarantee_is_not_borrowed_by_work_that_cannot_be_evicted(cpu, queue, job):
    world = family(cpu, **queue)
    for name in "ab":
        world.job(name, 4, minimum=1, cpu=1, queue=name, **job)
        world.run(1)
    world.job("c", 2, cpu=1, queue="c", **job)
    assert (world.run(5).running(), world.evicted()) == ({"a": 4, "b": 3, "c": 2}, [])


def test_a_guarantee_is_borrowed_by_evictable_work_and_taken_back():
    world = family(32)
    world.queue("c", parent="parent", reclaimable=False, **GUARANTEED)
    world.job("a", 9, minimum=1, cpu=1, queue="a")
    assert world.run(1).running() == {"a": 9}
    world.job("c", 2, cpu=1, queue="c")
    assert (world.run(5).running(), len(world.evicted())) == ({"a": 7, "c": 2}, 2)


def test_protected_work_may_use_idle_resources_while_borrowers_can_make_way_for_the_guarantee():
    world = World(conf(actions="reclaim"))
    world.node(cpu=8)
    world.queue("owner", **GUARANTEED)
    world.queue("protected", reclaimable=False)
    world.job("borrower", 6, minimum=1, cpu=1)
    world.run(1).job("protected", 2, cpu=1, queue="protected")
    assert (world.run(5).running(), world.evicted()) == ({"borrower": 6, "protected": 2}, [])
    world.job("owner", 2, cpu=1, queue="owner")
    assert world.run(5).running() == {"borrower": 4, "protected": 2, "owner": 2}


def beside_a_protected_borrower(*plugins, **borrower):
    """The last job may start only once the borrower could make way for the guarantee."""
    world = World(conf(*plugins, actions="reclaim"))
    world.node(cpu=8)
    world.queue("owner", **GUARANTEED)
    world.queue("protected", reclaimable=False)
    world.job("borrower", 6, minimum=1, cpu=1, **borrower)
    return world


def test_a_guarantee_is_no_longer_kept_idle_once_a_borrowers_cool_down_ends():
    world = beside_a_protected_borrower(annotations={"volcano.sh/cooldown-time": "100s"})
    world.run(1).job("protected", 2, cpu=1, queue="protected")
    assert world.run(98).running() == {"borrower": 6}
    assert world.run(2).running() == {"borrower": 6, "protected": 2}


def test_a_guarantee_is_no_longer_kept_idle_once_a_disruption_budget_allows_evictions():
    world = beside_a_protected_borrower("pdb")
    budget = {"metadata": {"name": "b"}, "spec": {"selector": {}}}
    world.put(BUDGETS, budget)
    world.run(1).job("protected", 2, cpu=1, queue="protected")
    assert world.run(100).running() == {"borrower": 6}
    world.put(BUDGETS, budget | {"status": {"disruptionsAllowed": 2}})
    assert world.run(1).running() == {"borrower": 6, "protected": 2}


def driver(world, name, cpus, queue="default"):
    world.group(name, 1, queue=queue, minResources={"cpu": cpus})
    world.pod(f"{name}-driver", group=name, cpu=1)


def two_queues(*, capped):
    world = World()
    world.node(cpu=32 if capped else 16)
    world.queue("parent", capability={"cpu": 16} if capped else {})
    for name in "ab":
        world.queue(name, parent="parent")
    return world


@pytest.mark.parametrize("capped", [False, True], ids=["the cluster", "a parent's capability"])
@pytest.mark.parametrize("cpus", [2, 12])
def test_missing_pods_hold_another_queue_below_its_share_for_two_minutes(capped, cpus):
    world = two_queues(capped=capped)
    driver(world, "greedy", 16, "a")
    world.run(10).job("first", cpus, cpu=1, queue="b", runs_for=30)
    assert world.run(100).running() == {"greedy": 1}
    world.restart()
    assert world.run(11).running() == {"greedy": 1, "first": cpus}
    world.run(60).job("second", cpus, cpu=1, queue="b")
    assert world.run().running() == {"greedy": 1, "second": cpus}


def test_a_succession_of_such_groups_holds_it_no_longer():
    world = two_queues(capped=False)
    world.queue("a", parent="parent", priority=9)
    for start in range(0, 300, 60):
        spec = {"minResources": {"cpu": 16}}
        world.later(start, lambda n=start, spec=spec: world.job(
            f"greedy-{n}", cpu=1, queue="a", runs_for=61, group=spec
        ))  # fmt: skip
    world.run(10).job("other", 2, cpu=1, queue="b")
    assert world.run(121).running()["other"] == 2


def test_a_queue_that_has_its_share_leaves_those_resources_alone():
    world = two_queues(capped=False)
    driver(world, "greedy", 16, "a")
    world.run().job("other", 15, minimum=1, cpu=1, queue="b")
    assert world.run(600).running() == {"greedy": 1, "other": 8}


def test_pods_that_come_late_do_not_take_a_parent_past_its_capability():
    world = two_queues(capped=True)
    driver(world, "greedy", 16, "a")
    world.run().job("other", 2, cpu=1, queue="b")
    world.run(130)
    for index in range(15):
        world.pod(f"executor-{index}", group="greedy", cpu=1)
    assert world.run(2).running() == {"greedy": 14, "other": 2}
    assert world.wait("greedy").cause is Cause.QUEUE_LIMIT


def test_drivers_of_one_queue_never_crowd_out_their_executors():
    world = World()
    world.node(cpu=8)
    for index in range(8):
        driver(world, f"app-{index}", 4)
    assert len(world.run(3600).running()) == 2


@pytest.mark.parametrize(
    ("actions", "running"), [("enqueue, allocate", {}), ("allocate", {"app": 1})]
)
def test_min_resources_bind_only_with_the_action_enqueue(actions, running):
    world = World(conf().replace("enqueue, allocate", actions))
    world.node(cpu=8)
    driver(world, "app", 17)
    assert world.run(1).running() == running
    if running:
        for index in range(16):
            world.pod(f"executor-{index}", group="app", cpu=1)
        assert (world.run(2).running(), world.wait("app").cause.needs_nodes) == ({"app": 8}, True)


def test_a_guarantee_comes_back_from_a_gang_that_straddles_its_own():
    world = family(32)
    world.job("a", 9, cpu=1, queue="a")
    world.run(1).job("c", 2, cpu=1, queue="c")
    assert (world.run(600).running(), len(world.evicted())) == ({"c": 2}, 9)


def test_a_guarantee_comes_back_from_a_queue_within_its_stated_share():
    world = World(conf("capacity", actions="reclaim", without=["proportion"]))
    world.node(cpu=8)
    world.queue("a", deserved={"cpu": 8})
    world.queue("c", deserved={"cpu": 2}, **GUARANTEED)
    world.job("a", 8, minimum=1, cpu=1, queue="a")
    world.run(1).job("c", 3, minimum=2, cpu=1, queue="c")
    assert (world.run(600).running(), len(world.evicted())) == ({"a": 6, "c": 2}, 2)


@pytest.mark.parametrize("actions", ["", "reclaim"])
def test_an_idle_guarantee_does_not_count_against_a_strict_share(actions):
    world = World(conf(actions=actions, strictShares=True))
    world.node(cpu=24)
    world.queue("parent")
    world.queue("a", parent="parent", **GUARANTEED)
    world.queue("b", parent="parent", reclaimable=False)
    world.job("alone", 2, cpu=4, queue="b")
    assert world.run(1).running() == {"alone": 2}


def test_a_group_that_has_yet_to_start_holds_another_queue_no_longer():
    world = two_queues(capped=False)
    world.job("old", cpu=1, queue="b")
    driver(world.run(1), "greedy", 16, "a")
    world.run(40).job("small", 2, cpu=1, queue="b")
    assert world.run(120).running() == {"old": 1, "small": 2}
