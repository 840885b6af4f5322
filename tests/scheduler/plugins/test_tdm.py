"""The plugin tdm: who may use a revocable zone and when, and how a closed one empties."""

import os
import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from pyroclast.api import names
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.waits import Cause
from scheduler.config.assembly import assemble
from scheduler.engine.decisions import Evict, Notice
from scheduler.plugins.tdm.windows import Window
from scheduler.runtime.time_zone import local_time_zone
from tests.scheduler.engine.queueing.oracle import CheckedWorld
from tests.scheduler.world import START, World, conf

ZONE = "volcano.sh/revocable-zone"
REVOCABLE, PREEMPTABLE = {ZONE: "*"}, {names.PREEMPTABLE: "true"}
PROTECTED = {names.PREEMPTABLE: "false"}
MIN_AVAILABLE, MAX_UNAVAILABLE = "volcano.sh/jdb-min-available", "volcano.sh/jdb-max-unavailable"
PARIS = ZoneInfo("Europe/Paris")
HOUR = 3600


def tdm(actions="shuffle", **windows):
    arguments = {f"tdm.revocable-zone.{zone}": text for zone, text in windows.items()}
    return conf({"name": "tdm", "arguments": arguments}, actions=actions, movesPerHour=0)


def until(world, time):
    """Run to that time of day in UTC. A world begins at 08:00."""
    hours, minutes, seconds = map(int, f"{time}:0".split(":")[:3])
    return world.run((hours * HOUR + minutes * 60 + seconds - world.now) % (24 * HOUR))


def lent_at_night(cpu=8, kind=World, **options):
    world = kind(tdm(night="22:00-06:00", **options))
    world.node("lent", cpu=cpu, labels={ZONE: "night"})
    return world


@pytest.mark.parametrize(
    ("annotations", "node"),
    [
        (REVOCABLE, "lent"),
        (PREEMPTABLE, "lent"),
        (PREEMPTABLE | {ZONE: "night"}, "ordinary"),
        ({}, "ordinary"),
    ],
)
def test_an_open_zone_is_preferred_by_marked_pods_and_closed_to_others(annotations, node):
    world = lent_at_night()
    world.node("ordinary", cpu=8)
    until(world, "01:00").job("job", cpu=1, annotations=annotations)
    assert world.run(1).bound() == {"job-0": node}


def test_a_waiting_job_says_when_the_first_zone_opens_and_starts_then():
    world = lent_at_night(late="23:00-23:30")
    world.node("later", labels={ZONE: "late"})
    world.job("job", cpu=1, annotations=REVOCABLE)
    wait = world.run(5).wait("job")
    assert (wait.cause, wait.ends_by_itself) == (Cause.ZONE_CLOSED, True)
    assert wait.summary.endswith(
        "node lent, which is in revocable zone night, closed until 2027-01-15T22:00:00Z."
    )
    attempts = world.engine.attempts
    assert (until(world, "21:59:59").running(), world.engine.attempts) == ({}, attempts)
    assert world.run(1).running() == {"job": 1}


def test_jobs_that_can_never_use_the_zone_do_not_hold_back_equal_ones_that_can():
    world = until(lent_at_night(), "23:00")
    for index in range(6):
        world.job(f"plain-{index}", cpu=1)
    world.run(5).job("marked", cpu=1, group={"annotations": REVOCABLE}, annotations=REVOCABLE)
    plain = world.objects[POD_GROUPS]["default/plain-0"]
    hashed = {names.TEMPLATE_HASH: plain.metadata.annotations[names.TEMPLATE_HASH]}
    world.group("marked", annotations=hashed | REVOCABLE, minResources=plain.spec.min_resources)
    assert world.run(5).running() == {"marked": 1}


def test_a_zone_without_a_window_takes_no_pod_and_loses_none():
    world = until(lent_at_night(), "23:00")
    world.job("old", cpu=1, annotations=REVOCABLE)
    world.run(1).restart(tdm(nigth="22:00-06:00"))
    world.job("new", cpu=1, annotations=REVOCABLE)
    assert until(world, "07:00").running() == {"old": 1}
    assert world.wait("new").nodes == (("in a revocable zone that has no window", 1),)


def at_six(pods=4, minimum=1, budget=None, annotations=REVOCABLE, **template):
    """The job runs in the zone, which has just closed. Its evicted pods find another node."""
    world = until(lent_at_night(), "05:00")
    group = {"annotations": budget or {}}
    world.job("job", pods, minimum=minimum, cpu=1, annotations=annotations, group=group, **template)
    until(world, "06:00").node("ordinary", cpu=8)
    return world


def in_zone(world):
    return list(world.bound().values()).count("lent")


def test_from_a_minute_after_closing_each_group_loses_one_pod_a_period():
    world = at_six()
    world.group("other")
    world.pod("other", group="other", nodeName="lent", annotations=REVOCABLE)
    times = "06:00:59", "06:01", "06:01:59", "06:02", "06:04"
    assert [in_zone(until(world, time)) for time in times] == [5, 3, 3, 2, 0]
    assert {each.cause for each in world.decided(Evict)} == {"revocable zone night is closed"}
    assert world.run(5).running() == {"job": 4}


def test_a_restart_adds_no_eviction():
    world = until(at_six(), "06:01:10")
    for _ in range(4):
        world.restart()
        world.run(10)
    assert (in_zone(world), in_zone(world.run(60))) == (3, 2)


@pytest.mark.parametrize(
    ("budget", "left"),
    [
        ({MAX_UNAVAILABLE: "2"}, 2),
        ({MAX_UNAVAILABLE: "51%"}, 1),
        ({MIN_AVAILABLE: "1"}, 1),
        ({MIN_AVAILABLE: "26%"}, 2),
        ({MIN_AVAILABLE: "5"}, 4),
        ({MIN_AVAILABLE: "many"}, 3),
    ],
    ids=str,
)
def test_a_disruption_budget_sets_how_many_go(budget, left):
    assert in_zone(until(at_six(budget=budget), "06:01")) == left


def test_pods_that_have_not_started_again_count_against_the_budget():
    world = at_six(budget={MAX_UNAVAILABLE: "2"})
    world.silent_nodes.add("ordinary")
    assert in_zone(until(world, "06:05")) == 2


def test_a_gang_goes_whole():
    world = until(at_six(minimum=4), "06:01")
    assert (in_zone(world), world.run(5).running()) == (0, {"job": 4})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"minimum": 4, "budget": {MAX_UNAVAILABLE: "1"}}, "can go only with its gang"),
        ({"annotations": REVOCABLE | PROTECTED}, "is marked as not preemptable"),
        ({"priorityClassName": "system-node-critical"}, "protected by the plugin conformance"),
        ({"annotations": REVOCABLE | {names.COOLDOWN_TIME: "2h"}}, "protected by the plugin cdp"),
    ],
)
def test_a_pod_that_must_stay_is_told_why_once(options, words):
    world = until(at_six(**options), "06:10")
    (notice,) = world.decided(Notice)
    assert (in_zone(world), words in notice.message) == (4, True)


def test_a_window_that_ends_at_a_minute_to_midnight_never_evicts():
    world = World(tdm(always="00:00-23:59"))
    world.node(labels={ZONE: "always"})
    world.job("job", annotations=REVOCABLE)
    assert (until(world, "00:05").running(), world.evicted()) == ({"job": 1}, [])


def test_groups_that_are_not_preemptable_go_first():
    world = World(tdm())
    world.job("older", cpu=1, group={"annotations": PREEMPTABLE})
    world.job("newer", cpu=1)
    world.run().node(cpu=1)
    assert world.run().running() == {"newer": 1}


@pytest.mark.parametrize(
    ("preemptor", "budget", "evicted"),
    [
        (PROTECTED, {}, 2),
        (PROTECTED, {MAX_UNAVAILABLE: "1"}, 0),
        (PROTECTED | REVOCABLE, {}, 0),
        (PREEMPTABLE, {}, 0),
        ({}, {}, 0),
    ],
)
def test_only_pods_that_are_neither_preemptable_nor_revocable_preempt(preemptor, budget, evicted):
    world = World(tdm("preempt"))
    world.node(cpu=3)
    world.job("low", 3, minimum=1, cpu=1, group={"annotations": budget})
    world.run(1).job("high", cpu=2, priority=9, annotations=preemptor)
    assert len(world.run(5).evicted()) == evicted


def test_no_pod_in_a_zone_is_preempted_even_for_quota():
    world = until(lent_at_night(actions="preempt"), "23:00")
    world.queue("default", capability={"cpu": 1})
    world.job("low", cpu=1, annotations=REVOCABLE)
    world.run(1).node("ordinary")
    world.job("high", cpu=1, priority=9, annotations=PROTECTED)
    assert world.run(5).evicted() == []


def test_in_a_full_cluster_an_idle_closed_zone_has_no_backlog_tried():
    world = lent_at_night()
    world.node("ordinary", cpu=4)
    for index in range(40):
        world.group(f"job-{index}")
        world.pod(f"job-{index}", group=f"job-{index}", cpu=1, annotations=REVOCABLE)
    assert "It would fit now with node lent" in world.run(100).fresh_wait("job-4").summary
    attempts = world.engine.attempts
    world.end(world.get("job-0"))
    assert world.run(1).engine.attempts - attempts < 4

    attempts = until(world, "21:59:59").engine.attempts
    assert len(world.run(1).bound()) == 12
    assert world.engine.attempts - attempts < 12


@pytest.mark.parametrize("seed", range(int(os.environ.get("PYROCLAST_PROPERTY_SEEDS", "1"))))
def test_no_opening_or_closing_leaves_waiting_what_could_start(seed):
    rng = random.Random(seed)
    world = CheckedWorld(tdm("shuffle, preempt", a="08:02-08:05", b="08:04-08:01"))
    for zone in ("a", "b", "", ""):
        world.node(f"node-{len(world.engine.cluster.nodes.rows)}", cpu=4, labels={ZONE: zone})
    for index in range(16):
        marks, size = rng.choice((REVOCABLE, PREEMPTABLE, PROTECTED, {})), rng.choice((1, 2, 4))
        options = {"priority": rng.choice((0, 5)), "runs_for": rng.uniform(30, 150)}
        world.job(f"job-{index}", size, cpu=2, annotations=marks, **options)
        world.run(rng.uniform(0, 20))
    world.run(1500)
    assert all(job.finished for job in world.jobs.values())


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("window", "after", "changes"),
    [
        pytest.param("22:00-06:00", "03-27T12:00", ["03-27T21:00", "03-28T04:00"], id="7 hours"),
        pytest.param("22:00-06:00", "10-30T12:00", ["10-30T20:00", "10-31T05:00"], id="9 hours"),
        pytest.param("2:30-4:00", "03-27T12:00", ["03-28T01:00", "03-28T02:00"], id="no 02:30"),
        pytest.param("02:10-02:20", "03-27T12:00", ["03-29T00:10"], id="skipped"),
        pytest.param("02:10-02:20", "10-31T00:15", ["10-31T00:20", "10-31T01:10"], id="twice"),
    ],
)
def test_a_window_follows_the_local_clock_when_that_is_changed(window, after, changes):
    at = utc(f"2027-{after}")
    for change in changes:
        at = Window.parse(window).next_change(at, PARIS)
        assert at == utc(f"2027-{change}")


def test_the_engine_goes_by_the_time_zone_that_it_is_given(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Kolkata")

    class InIndia(World):
        def new_engine(self):
            return assemble(self._configuration, time_zone=local_time_zone()).engine

    world = lent_at_night(kind=InIndia)
    job = world.job("job", annotations=REVOCABLE)
    until(world, "17:00")
    assert job.started - START == 8.5 * HOUR
