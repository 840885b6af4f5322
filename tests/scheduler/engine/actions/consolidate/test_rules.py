"""Which pods may move, and how often."""

import pytest

from pyroclast.api import names
from pyroclast.api.core import PRIORITY_CLASSES
from scheduler.engine.decisions import Move
from scheduler.plugins.pdb import BUDGETS
from tests.scheduler.engine.actions.consolidate.services import (
    MOVABLE,
    SOON,
    ServiceWorld,
    consolidating,
    two_half_full_nodes,
)

NOT_PREEMPTABLE = {names.PREEMPTABLE: "false"}
HIGH = {"priorityClassName": "high"}


def with_a_waiting_job(**service):
    world = two_half_full_nodes(**service)
    world.put(PRIORITY_CLASSES, {"metadata": {"name": "high"}, "value": 9})
    world.job("train", cpu=4)
    return world


@pytest.mark.parametrize(
    ("service", "why"),
    [
        ({"kind": "DaemonSet", "annotations": MOVABLE}, "has no controller that would replace"),
        ({"kind": "Job"}, "is batch work without"),
        ({"kind": "Job", "annotations": {names.MOVABLE: "yes please"}}, "is marked"),
        ({"annotations": {names.MOVABLE: "false"}}, "is marked"),
        ({"annotations": NOT_PREEMPTABLE | MOVABLE}, "not preemptable"),
        ({"labels": NOT_PREEMPTABLE}, "not preemptable"),
        ({"group": {"annotations": NOT_PREEMPTABLE}}, "not preemptable"),
        ({"annotations": {names.COOLDOWN_TIME: "2h"}}, "plugin cdp"),
        ({"priorityClassName": "system-node-critical"}, "plugin conformance"),
        ({"schedulerName": "default-scheduler"}, "another scheduler"),
        ({"group": HIGH}, "has a higher priority"),
        ({"group": {"queue": "missing"}}, "a queue that would not start it again"),
    ],
)
def test_a_pod_that_may_not_move_stays_and_the_answer_says_why(service, why):
    world = with_a_waiting_job(**service)
    assert why in world.run(600).defrag("train").answer
    assert world.evicted() == []


@pytest.mark.parametrize(
    "service",
    [
        {"kind": "StatefulSet"},
        {"kind": "Job", "annotations": MOVABLE},
        {"kind": "Job", "group": {"annotations": MOVABLE}},
        {"group": HIGH, "annotations": MOVABLE},
    ],
)
def test_a_service_moves_and_so_does_whatever_opts_in(service):
    world = with_a_waiting_job(**service).run(SOON)
    assert (world.places("web"), world.places("train")) == (["node-1"], ["node-0"])


def test_a_pod_without_a_controller_stays_even_if_it_opts_in():
    world = ServiceWorld()
    world.nodes(2, cpu=4)
    for node in ("node-0", "node-1"):
        world.group(node)
        world.pod(node, group=node, cpu=1, nodeName=node, annotations=MOVABLE)
    world.job("train", cpu=4)
    assert "has no controller" in world.run(600).defrag("train").answer


def test_nothing_moves_unasked_for_a_job_that_may_not_preempt():
    world = two_half_full_nodes()
    world.job("train", cpu=4, preemptionPolicy="Never")
    assert world.run(600).moved() == []


def test_a_pod_moves_once_its_own_cooldown_is_over():
    world = with_a_waiting_job(annotations={names.COOLDOWN_TIME: "5m"})
    assert world.run(290).moved() == []
    assert world.run(SOON).moved() == ["web-0"]


def allow_disruptions(world, allowed, healthy):
    status = {"disruptionsAllowed": allowed, "currentHealthy": healthy}
    spec = {"selector": {"matchLabels": {"app": "web"}}}
    world.put(BUDGETS, {"metadata": {"name": "web"}, "spec": spec, "status": status})


@pytest.mark.parametrize("places", [("node-0", "node-0"), ("node-0", "node-1")])
def test_a_disruption_budget_counts_all_the_moves_of_a_plan(places):
    world = ServiceWorld()
    world.nodes(len(set(places)), cpu=4)
    world.node("spare", cpu=3)
    world.service("web", *places, cpu=1)
    allow_disruptions(world, 1, 2)
    world.job("train", len(set(places)), cpu=4)
    assert "plugin pdb" in world.run(600).defrag("train").answer
    allow_disruptions(world, 2, 2)
    assert world.run(SOON).moved() == ["web-0", "web-1"]


def gang_on_two_nodes(minimum, spare, **group):
    """One pod of a Job is on node-0 and one on node-1, where a fixed pod is too."""
    world = ServiceWorld()
    world.nodes(2, cpu=3)
    world.pod("fixed", cpu=1, nodeName="node-1", restartPolicy="Always")
    world.job("gang", 2, minimum=minimum, cpu=2, group={"annotations": MOVABLE | group})
    for index in range(spare):
        world.run(1).node(f"spare-{index}", cpu=2)
    world.job("train", cpu=3)
    return world.run(600)


@pytest.mark.parametrize(
    ("minimum", "spare", "group", "moves"),
    [
        pytest.param(1, 1, {}, 1, id="an extra pod moves alone"),
        pytest.param(2, 1, {}, 0, id="a gang is not split"),
        pytest.param(2, 2, {}, 2, id="a gang moves whole"),
        pytest.param(1, 1, {names.ELASTIC: "false"}, 0, id="a Job that restarts is not split"),
    ],
)
def test_gangs(minimum, spare, group, moves):
    world = gang_on_two_nodes(minimum, spare, **group)
    assert len(world.moved()) == moves
    assert world.running() == {"gang": 2, **({"train": 1} if moves else {})}


def four_jobs_that_each_need_a_move(**settings):
    world = ServiceWorld(consolidating(**settings))
    world.nodes(4, cpu=5, labels={"pool": "training"})
    world.node("spare", cpu=64)
    world.service("web", *(f"node-{index}" for index in range(4)), cpu=1)
    for index in range(4):
        world.job(f"train-{index}", cpu=5, nodeSelector={"pool": "training"})
    return world


@pytest.mark.parametrize("interruption", ["none", "restart", "reload"])
def test_the_hourly_budget_is_kept(interruption):
    world = four_jobs_that_each_need_a_move(movesPerHour=2)
    assert len(world.run(600).moved()) == 2
    if interruption != "none":
        other = consolidating(movesPerHour=2, firstInLine=9)
        world.restart(other if interruption == "reload" else None)
    assert "has only 0 left" in world.run(2900).defrag("train-3").answer
    assert len(world.moved()) == 2
    assert len(world.run(300).moved()) == 4


def test_a_plan_beyond_the_budget_is_not_begun():
    world = ServiceWorld(consolidating(movesPerHour=1))
    world.nodes(2, cpu=4)
    world.service("web", "node-0", "node-0", "node-1", "node-1", cpu=1)
    world.job("train", cpu=4)
    assert "has only 1 left" in world.run(600).defrag("train").answer
    assert world.moved() == []


def test_a_replacement_does_not_move_again_until_its_cooldown_is_over():
    world = ServiceWorld()
    for name in "ab":
        world.node(name, cpu=4, labels={"name": name})
    world.service("web", "a", cpu=1)
    world.job("on-a", cpu=4, nodeSelector={"name": "a"}, runs_for=10)
    world.run(SOON).restart()
    world.job("on-b", cpu=4, nodeSelector={"name": "b"})
    assert world.run(1700).places("web") == ["b"]
    assert world.run(700).places("web") == ["a"]


def test_pods_are_not_moved_for_ever_for_a_job_that_never_starts():
    """Each time, another scheduler takes what the move frees."""
    world = ServiceWorld()
    world.nodes(12, cpu=5)
    world.service("web", *(f"node-{index}" for index in range(12)), cpu=1)
    world.job("train", cpu=5)
    world.terminate_for = 120
    for _ in range(240):
        for move in world.run(60).decided(Move):
            node = move.pod.spec.node_name
            if not world.get(f"on-{node}"):
                world.pod(f"on-{node}", cpu=1, nodeName=node, restartPolicy="Always")
                world.restart()
    assert len(world.moved()) == 3
    assert world.running() == {"web": 12}
