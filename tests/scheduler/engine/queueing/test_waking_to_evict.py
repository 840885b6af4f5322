"""A waiting group evicts at the moment that it may, and starts when its victims are gone."""

import pytest

from pyroclast.api import names
from pyroclast.api.core import PRIORITY_CLASSES
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from scheduler.plugins.pdb import BUDGETS
from tests.e2e.harness import builders
from tests.scheduler.engine.queueing.scenes import (
    SETTLED,
    cordon,
    edit_group,
    evicts,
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

SERVICE = {"restartPolicy": "Always"}
PROTECTED = {"annotations": {names.PREEMPTABLE: "false"}}


def priority_class(world, name, value):
    world.put(PRIORITY_CLASSES, {"metadata": {"name": name}, "value": value})


def preempting(cpu=1):
    world = plain(actions="preempt")
    world.node(cpu=cpu)
    world.queue("elsewhere")
    for name, value in (("high", 9), ("also-high", 9), ("low", 1)):
        priority_class(world, name, value)
    return world


def high(world, cpu=1, **options):
    submit_pods(world, "j", {"cpu": cpu, **options}, priorityClassName="high")
    waits(world, "j")


@pytest.mark.parametrize(
    ("victim", "change"),
    [
        ({"priorityClassName": "also-high"}, lambda w: priority_class(w, "also-high", 1)),
        ({"priorityClassName": "high"}, lambda w: edit_group(w, "old", priority_class_name="low")),
        ({"queue": "elsewhere"}, lambda w: edit_group(w, "old", queue="default")),
        (PROTECTED, lambda w: w.group("old")),
        (PROTECTED, lambda w: w.remove(POD_GROUPS, "old")),
        ({"pod": PROTECTED}, lambda w: w.pod("old-0", group="old", nodeName="node-0", cpu=1)),
    ],
    ids=[
        "its PriorityClass is lowered",
        "it gets another PriorityClass",
        "it moves into the queue",
        "its PodGroup becomes preemptable",
        "its protected PodGroup is deleted",
        "its pod becomes preemptable",
    ],
)
def test_a_running_group_becomes_a_victim(victim, change):
    world = preempting()
    running(world, "old", "node-0", **victim)
    high(world)
    change(world)
    assert evicts(world) == ["old-0"]
    assert starts(world, "j", after=world.terminate_for)


@pytest.mark.parametrize("ours", [False, True], ids=["found bound", "placed by us"])
def test_an_equal_group_grows_beyond_its_minimum(ours):
    world = preempting()
    world.node("other", cpu=1)
    running(world, "old", "node-0", priorityClassName="high")
    high(world, **on("node-0"))
    world.put(PODS, builders.pod("old-1", group="old", cpu=1, nodeName="" if ours else "other"))
    assert evicts(world) == ["old-0"]


def test_a_gang_of_hundreds_becomes_a_victim():
    world = preempting()
    world.node(cpu=300, pods=400)
    running(world, "old", *["node-0"] * 300, **PROTECTED)
    high(world)
    world.group("old")
    assert len(evicts(world)) == 1


def test_a_job_becomes_a_victim_whose_later_stage_holds_the_rest_of_the_quota():
    world = preempting(cpu=8)
    world.queue("default", capability={"cpu": 2})
    stages = with_launcher(cpu=1)["annotations"]
    running(world, "old", "node-0", annotations=stages | PROTECTED["annotations"])
    high(world, cpu=2)
    world.group("old", annotations=stages)
    assert evicts(world)


def test_the_group_to_which_the_free_cpus_are_promised_becomes_a_victim():
    world = preempting(cpu=4)
    running(world, "old", "node-0", minResources={"cpu": 4}, **PROTECTED)
    high(world)
    world.group("old", minResources={"cpu": 4})
    assert evicts(world)


def test_a_cool_down_ends():
    world = preempting()
    running(world, "old", "node-0", pod={"annotations": {names.COOLDOWN_TIME: "50s"}})
    high(world)
    assert evicts(world, after=50 - SETTLED)


def test_a_disruption_budget_allows_it():
    def allow(disruptions):
        body = {"spec": {"selector": {}}, "status": {"disruptionsAllowed": disruptions}}
        world.put(BUDGETS, {"metadata": {"name": "b"}, **body})

    world = preempting()
    running(world, "old", "node-0")
    allow(0)
    high(world)
    allow(1)
    assert evicts(world)


def test_a_victim_that_could_not_be_evicted_is_tried_again():
    world = preempting()
    running(world, "old", "node-0")
    world.unwritable = {"old-0"}
    high(world)
    world.decisions.clear()
    assert evicts(world, after=10 + 60 - SETTLED)


def test_another_victim_is_chosen_when_an_eviction_fails():
    world = preempting(cpu=2)
    running(world, "dearer", "node-0", priorityClassName="low")
    running(world, "cheaper", "node-0")
    world.unwritable = {"cheaper-0"}
    submit_pods(world, "j", {"cpu": 1}, priorityClassName="high")
    assert happens(world, lambda: "dearer-0" in world.evicted(), after=10)


def test_the_back_off_after_many_failed_searches_for_victims_ends():
    world = preempting()
    running(world, "old", "node-0", pod=PROTECTED)
    for index in range(20):
        submit_pods(world, f"large-{index}", {"cpu": 2}, priorityClassName="high")
    submit_pods(world, "j", {"cpu": 1}, priorityClassName="high")
    world.run().pod("old-0", group="old", nodeName="node-0", cpu=1)
    assert evicts(world, after=2)


def test_a_pod_ends_beside_the_victim():
    world = preempting(cpu=2)
    other = resident(world, "other", "node-0", cpu=1)
    running(world, "old", "node-0")
    high(world, cpu=2)
    world.end(other)
    assert evicts(world)


def test_a_pod_begins_to_terminate_beside_the_victim():
    world = preempting(cpu=2)
    resident(world, "other", "node-0", cpu=1)
    running(world, "old", "node-0")
    high(world, cpu=2)
    world.delete("other")
    assert evicts(world)


def test_a_pod_begins_to_terminate_that_holds_the_rest_of_its_quota():
    world = preempting(cpu=8)
    world.queue("default", capability={"cpu": 2})
    running(world, "protected", "node-0", **PROTECTED)
    running(world, "old", "node-0")
    high(world, cpu=2)
    world.delete("protected-0")
    assert evicts(world) == ["old-0"]


def test_it_needs_only_the_first_of_its_victims_once_other_quota_is_free():
    world = preempting(cpu=8)
    world.queue("default", capability={"cpu": 3})
    world.terminate_for = 100
    running(world, "protected", "node-0", **PROTECTED)
    running(world, "old", "node-0", "node-0", minimum=2)
    high(world, cpu=2)
    world.remove(PODS, "old-0")
    waits(world, "j", Cause.EVICTING)
    world.finish("protected")
    assert starts(world, "j")


def test_the_victims_node_is_uncordoned():
    world = preempting()
    running(world, "old", "node-0")
    cordon(world, "node-0")
    high(world)
    cordon(world, "node-0", unschedulable=False)
    assert evicts(world)


@pytest.mark.parametrize("pods", [False, True], ids=["to be admitted", "with pods"])
def test_a_victim_for_its_quota_appears(pods):
    world = preempting(cpu=8)
    world.queue("default", capability={"cpu": 1})
    running(world, "old", "node-0", **PROTECTED)
    if pods:
        submit_pods(world, "j", {"cpu": 1}, priorityClassName="high")
    else:
        world.job("j", cpu=1, priority=9)
    waits(world, "j", Cause.QUEUE_LIMIT)
    world.group("old")
    assert evicts(world)


@pytest.mark.parametrize("change", ["freed", "uncordoned", "budget"])
def test_what_else_kept_it_from_evicting_for_its_quota_ends(change):
    world = preempting()
    world.node("other", cpu=8)
    world.queue("default", capability={"cpu": 1})
    running(world, "old", "other")
    other = resident(world, "other", "node-0", cpu=int(change == "freed"))
    cordon(world, "node-0", unschedulable=change == "uncordoned")
    if change == "budget":
        world.put(BUDGETS, {"metadata": {"name": "b"}, "spec": {"selector": {}}})
    high(world, **on("node-0"))
    match change:
        case "freed":
            world.end(other)
        case "uncordoned":
            cordon(world, "node-0", unschedulable=False)
        case "budget":
            world.remove(BUDGETS, "b")
    assert evicts(world)


def test_other_nodes_come_free_while_its_victims_terminate():
    world = preempting()
    world.terminate_for = 100
    running(world, "old", "node-0")
    high(world)
    assert world.evicted() == ["old-0"]
    world.node("new", cpu=1)
    assert starts(world, "j")


def test_it_needs_only_the_first_of_its_victims_once_another_node_is_free():
    world = preempting(cpu=2)
    world.node("other", cpu=1)
    other = resident(world, "other", "other", cpu=1)
    world.terminate_for = 100
    running(world, "old", "node-0", "node-0", minimum=2)
    submit_pods(world, "j", {"cpu": 1}, {"cpu": 1}, priorityClassName="high")
    world.run(SETTLED).remove(PODS, "old-0")
    waits(world, "j", Cause.EVICTING)
    world.end(other)
    assert starts(world, "j")


def test_its_victims_node_was_taken_in_the_meantime():
    world = preempting()
    world.node("second", cpu=1)
    world.terminate_for = 30
    running(world, "cheaper", "node-0")
    running(world, "dearer", "second", priorityClassName="low")
    high(world)
    resident(world, "other", "node-0", cpu=1)
    assert happens(world, lambda: "dearer-0" in world.evicted(), after=30 - SETTLED)


def test_its_victim_outstays_its_grace_period():
    world = plain(actions="preempt", claimPatience="100s")
    world.nodes(2, cpu=1)
    running(world, "old", "node-0", "node-1")
    world._gone = lambda pod: None
    world.job("j", cpu=1, priority=9)
    assert len(world.run().evicted()) == 1
    assert happens(world, lambda: len(world.evicted()) == 2, after=100)


def test_a_victim_appears_for_the_replacement_of_a_lost_pod():
    world = preempting()
    world.node("own", cpu=1)
    running(world, "old", "node-0", pod=SERVICE, **PROTECTED)
    running(world, "j", "own", minimum=2, priorityClassName="high")
    world.pod("j-1", group="j", cpu=1)
    world.run(SETTLED).group("old")
    assert evicts(world)


def test_an_eviction_goes_on_after_a_restart():
    world = preempting()
    world.terminate_for = 30
    running(world, "old", "node-0")
    high(world)
    world.restart()
    assert reserved(world.run()) == {"j"}
    assert starts(world, "j", after=30 - SETTLED)


def reclaiming(*plugins, **settings):
    world = plain(*plugins, actions="reclaim", **settings)
    world.node(cpu=4)
    world.queue("a")
    world.queue("b")
    return world


def test_the_borrowers_queue_becomes_reclaimable():
    world = reclaiming()
    world.queue("b", reclaimable=False)
    running(world, "old", *["node-0"] * 4, queue="b")
    submit_pods(world, "j", {"cpu": 1}, queue="a")
    waits(world, "j")
    world.queue("b")
    assert evicts(world)


def test_its_share_grows_because_a_rival_withdraws():
    world = reclaiming()
    world.queue("c")
    running(world, "old", *["node-0"] * 4, queue="b")
    submit_pods(world, "rival", {"cpu": 2}, queue="c")
    submit_pods(world, "j", {"cpu": 2}, queue="a")
    waits(world, "j")
    world.remove(POD_GROUPS, "rival")
    assert len(evicts(world)) == 2


def test_its_share_grows_enough_for_the_replacement_of_a_lost_pod():
    world = reclaiming()
    world.queue("c", weight=2)
    running(world, "old", *["node-0"] * 3, queue="b", pod=SERVICE)
    submit_pods(world, "rival", {"cpu": 4}, queue="c")
    running(world, "j", "node-0", minimum=2, queue="a")
    world.pod("j-1", group="j", cpu=1)
    world.run(SETTLED).remove(POD_GROUPS, "rival")
    assert evicts(world)


def test_another_schedulers_pod_pushes_the_holder_over_its_share():
    world = reclaiming()
    world.node("other", cpu=1)
    running(world, "old", *["node-0"] * 4, queue="b")
    submit_pods(world, "j", {"cpu": 1, **on("node-0")}, queue="a")
    waits(world, "j")
    resident(world, "other", "other", cpu=1)
    assert evicts(world)


def test_its_queue_falls_far_enough_below_its_share():
    world = reclaiming("capacity", without=["proportion"])
    world.node("other", cpu=1)
    world.queue("a", deserved={"cpu": 1})
    world.queue("b", deserved={"cpu": 1})
    running(world, "old", *["node-0"] * 4, queue="b")
    running(world, "own", "other", queue="a")
    submit_pods(world, "j", {"cpu": 1, **on("node-0")}, queue="a")
    waits(world, "j")
    world.finish("own")
    assert evicts(world)


def test_it_may_reclaim_its_parents_quota_and_so_is_admitted():
    world = plain(actions="reclaim")
    world.node(cpu=8)
    world.queue("parent", capability={"cpu": 2})
    world.queue("a", parent="parent")
    world.queue("b", parent="parent")
    running(world, "old", "node-0", "node-0", queue="b", **PROTECTED)
    world.job("j", cpu=1, queue="a")
    waits(world, "j", Cause.QUEUE_LIMIT)
    world.group("old", queue="b")
    assert evicts(world)
