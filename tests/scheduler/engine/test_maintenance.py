"""Maintenance windows and quarantined nodes."""

import pytest

from pyroclast.api import names
from pyroclast.api.cordons import QUARANTINED
from pyroclast.api.maintenance import MAINTENANCE
from pyroclast.api.meta import parse, rfc3339
from pyroclast.api.pod import PodTemplate
from pyroclast.api.remedies import Action
from pyroclast.api.stages import LATER_STAGES, Stage, encode_stages
from pyroclast.api.waits import Cause
from scheduler.engine.decisions import Notice
from tests.e2e.harness.builders import template
from tests.scheduler.engine.queueing.oracle import CheckedWorld
from tests.scheduler.world import START, World, conf


def actions(wait):
    return [each.action for each in wait.remedies]


def expected_start(world, name):
    starts = world.engine.parts.answers._starts
    list(starts.update())
    return starts.of(world.engine.cluster.groups[f"default/{name}"]) - START


@pytest.mark.parametrize("restarts", [False, True])
def test_only_work_that_ends_in_time_starts_and_the_node_returns_by_itself(restarts):
    world = CheckedWorld()
    world.node(cpu=8)
    world.job("running", cpu=1)
    world.run().maintain("node-0", (1000, 2000))
    world.job("short", cpu=1, estimate=900, runs_for=900)
    world.job("deadline", cpu=1, activeDeadlineSeconds=500, runs_for=500)
    world.job("long", cpu=1, estimate=1100)
    world.job("undeclared", cpu=1)
    assert world.run(5).running().keys() == {"running", "short", "deadline"}
    wait = world.wait("long")
    assert wait.cause is Cause.MAINTENANCE
    assert wait.summary == (
        f"It cannot fit without node node-0, which has maintenance from {rfc3339(START + 1000)} "
        f"until {rfc3339(START + 2000)}. Its run time of 19 min would not end before that."
    )
    assert actions(wait)[:3] == [
        Action.WAIT_UNTIL,
        Action.END_BEFORE_MAINTENANCE,
        Action.CANCEL_MAINTENANCE,
    ]
    assert "It declares no run time" in world.wait("undeclared").summary

    world.run(1000).job("tiny", cpu=1, estimate=1)
    if restarts:
        world.restart()
    assert world.run(990).running().keys() == {"running"}
    assert f"is under maintenance until {rfc3339(START + 2000)}" in world.wait("tiny").summary
    world.run(10)
    assert {world.jobs[name].started - START for name in ("long", "undeclared", "tiny")} == {2000}
    assert not world.engine.cluster.downtime.by_row


def test_cancelling_starts_the_waiting_work_and_a_gap_between_windows_is_used():
    world = CheckedWorld()
    world.node()
    world.maintain("node-0", (0, 100), (300, 400))
    world.job("fits-between", cpu=1, estimate=150)
    world.job("too-long", cpu=1, estimate=250)
    assert f"until {rfc3339(START + 400)}" in world.run(5).wait("too-long").summary
    assert expected_start(world, "too-long") == 400
    assert world.run(100).running().keys() == {"fits-between"}
    world.maintain("node-0")
    assert "too-long" in world.run().running()


def test_a_short_job_does_not_stand_behind_equal_ones_that_are_too_long():
    world = CheckedWorld()
    world.node(cpu=1)
    world.job("first", cpu=1, runs_for=200, estimate=200)
    world.run().maintain("node-0", (1000, 2000))
    for index, seconds in enumerate([900] * 6 + [700]):
        world.job(f"j{index}", cpu=1, estimate=seconds)
    assert world.run(210).running() == {"j6": 1}


def test_a_draining_node_costs_the_backlog_no_attempts():
    world = World()
    world.node("busy", cpu=4)
    world.node("draining", cpu=4)
    world.maintain("draining", (5000, 6000))
    for index in range(60):
        world.job(f"j{index}", cpu=f"{3000 + index}m", runs_for=10)
    before = world.run(35).engine.attempts
    world.run(100)
    started = sum(
        job.started is not None and job.started > START + 35 for job in world.jobs.values()
    )
    assert started == 10
    assert world.engine.attempts - before <= 5 * started


def test_a_job_that_would_fit_on_a_draining_node_is_told_so():
    world = CheckedWorld()
    world.nodes(2, cpu=1)
    world.maintain("node-1", (1000, 2000))
    world.job("running", cpu=1)
    world.run().job("next", cpu=1)
    wait = world.run(5).wait("next")
    assert wait.cause is Cause.CLUSTER_FULL
    assert "It would fit now with node node-1, which has maintenance from" in wait.summary
    assert Action.CANCEL_MAINTENANCE in actions(wait)


@pytest.mark.parametrize("announced", ["before", "after"])
def test_a_reservation_avoids_a_node_that_would_come_free_too_late(announced):
    world = CheckedWorld()
    for name, seconds in (("node-0", 600), ("node-1", 800)):
        world.node(name, cpu=1)
        world.job(f"on-{name}", cpu=1, estimate=seconds, runs_for=seconds)
        world.run()
    world.job("gang", cpu=1, estimate=500)
    world.run(40 if announced == "after" else 0)
    world.maintain("node-0", (1000, 2000))
    (reservation,) = world.run(60).engine.reservations.every()
    assert [world.engine.cluster.nodes.names[p.row] for p in reservation.plan.placements] == [
        "node-1"
    ]
    assert world.run(800).jobs["gang"].started == START + 800


def test_nothing_is_evicted_from_a_node_that_the_evictor_cannot_use():
    world = CheckedWorld(conf(actions="preempt"))
    world.node(cpu=1)
    world.job("low", cpu=1)
    world.run().maintain("node-0", (1000, 2000))
    world.job("long", cpu=1, priority=9, estimate=1500)
    assert world.run(60).evicted() == []
    world.job("short", cpu=1, priority=9, estimate=100)
    assert world.run(10).running() == {"short": 1}


def test_expected_starts_allow_for_maintenance():
    world = World(conf(mostClaims=0))
    world.node(cpu=1)
    world.maintain("node-0", (1000, 2000))
    for name in ("a", "b", "c", "d"):
        world.job(name, cpu=1, estimate=400, runs_for=400)
    world.run(5)
    assert [expected_start(world, name) for name in "bcd"] == [400, 2000, 2400]
    world.run(3000)
    assert [world.jobs[name].started - START for name in "bcd"] == [400, 2000, 2400]


def test_a_bad_line_is_reported_and_the_others_hold():
    world = World()
    world.node(annotations={MAINTENANCE: f"tomorrow\n{rfc3339(START)}/1h"})
    world.job("job", cpu=1)
    assert world.run(5).wait("job").cause is Cause.MAINTENANCE
    (notice,) = world.decided(Notice)
    assert notice.reason == "BadMaintenanceAnnotation"
    assert "'tomorrow' has no effect" in notice.message


def test_a_quarantined_node_keeps_its_work_and_takes_no_more_until_it_is_released():
    world = CheckedWorld()
    world.node()
    world.job("running", cpu=1)
    world.run().annotate_node("node-0", {QUARANTINED: "3 Jobs failed"})
    world.job("next", cpu=1, estimate=10)
    assert world.run(5).running() == {"running": 1}
    wait = world.wait("next")
    assert wait.summary == "It cannot fit without node node-0, which is quarantined."
    assert actions(wait)[0] is Action.RELEASE_NODES
    world.annotate_node("node-0", {QUARANTINED: ""})
    assert "next" in world.run().running()


def test_a_later_stage_needs_only_what_is_left_of_its_jobs_run_time():
    world = CheckedWorld()
    world.node(cpu=2)
    world.maintain("node-0", (1000, 2000))
    stages = {LATER_STAGES: encode_stages([Stage("last", 1, parse(template(cpu=1), PodTemplate))])}
    world.job("job", cpu=1, estimate=900, group={"annotations": stages})
    world.run(600).pod("job-last-0", group="job", cpu=1, annotations={names.TASK_SPEC: "last"})
    assert world.run().running() == {"job": 2}


@pytest.mark.parametrize(("estimate", "moved"), [(500, 1), (1500, 0)])
def test_a_pod_is_moved_only_to_a_node_on_which_it_would_end_in_time(estimate, moved):
    world = World(conf(actions="consolidate"))
    for name in ("node-0", "node-1"):
        world.node(name, cpu=4)
        world.job(f"filler-{name}", cpu=2)
        movable = {names.MOVABLE: str(name == "node-0").lower()}
        world.job(f"on-{name}", cpu=2, estimate=estimate, annotations=movable)
        world.run()
    for name in ("node-0", "node-1"):
        world.finish(f"filler-{name}")
    world.maintain("node-1", (1000, 2000))
    world.job("large", cpu=4)
    world.run(120)
    assert len(world.evicted()) == moved
    assert ("large" in world.running()) == moved
