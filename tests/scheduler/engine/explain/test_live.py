"""Answers to users' questions: places in line and expected starts, against what then happens."""

import contextlib
import json
import random

import pytest

from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.questions import Question, Silence, fingerprint
from pyroclast.api.stages import FIRST_STAGE
from pyroclast.api.waits import Cause
from scheduler.engine.explain.live import Asked
from scheduler.engine.explain.starts import expected
from tests.e2e.harness.builders import template, vgpu
from tests.scheduler.world import World, conf

HOUR = 3600


def ask(world, *names, **more):
    uids = {name: world.objects[POD_GROUPS][f"default/{name}"].metadata.uid for name in names}
    answers = []
    world.engine.ask(Asked(Question("default", uids, **more), answers.append))
    world.run()
    [answer] = answers
    return answer


def timed(world, name, seconds=HOUR, *arguments, **options):
    world.job(name, *arguments, runs_for=seconds, estimate=seconds, **options)
    world.run()
    return name


def expected_starts(world, names):
    return {name: ask(world, name).groups[name].place.start for name in names}


def assert_forecast_comes_true(world, names):
    starts = expected_starts(world, names)
    world.run(100 * HOUR)
    assert starts == {name: pytest.approx(world.jobs[name].started, abs=60) for name in names}


def test_every_job_of_a_long_line_has_its_place_and_start():
    world = World()
    world.nodes(3, cpu=8)
    names = [timed(world, f"job-{at}", cpu=6) for at in range(30)][3:]
    places = [ask(world, name).groups[name].place for name in names]
    assert [(each.position, each.length) for each in places] == [(n, 27) for n in range(1, 28)]
    assert_forecast_comes_true(world, names)


def test_gangs_and_small_jobs_start_when_expected():
    world = World()
    world.nodes(2, cpu=4)
    timed(world, "short", HOUR, cpu=4)
    timed(world, "long", 3 * HOUR, cpu=4)
    names = [timed(world, "gang", HOUR, 2, cpu=4), timed(world, "after", 5 * HOUR, cpu=1)]
    world.run(60)
    assert_forecast_comes_true(world, names)


@pytest.mark.parametrize(
    "queue",
    [{"capability": {"cpu": 4}}, {"annotations": {"pyroclast.io/max-running-jobs": "2"}}],
    ids=["capability", "running jobs"],
)
def test_a_limit_of_an_ancestor_queue_paces_the_line(queue):
    world = World(conf("capacity", without=["proportion"]))
    world.node(cpu=32)
    world.queue("parent", **queue)
    world.queue("team", parent="parent")
    names = [timed(world, f"job-{at}", cpu=2, queue="team") for at in range(8)][2:]
    assert_forecast_comes_true(world, names)


def test_free_nodes_that_do_not_suit_a_job_do_not_count():
    world = World()
    world.node("fast", cpu=2, labels={"kind": "fast"})
    world.node("idle", cpu=32)
    names = [timed(world, f"job-{at}", cpu=2, nodeSelector={"kind": "fast"}) for at in range(9)]
    assert_forecast_comes_true(world, names[1:])


def test_slices_are_counted_by_gpu_and_not_by_total_memory():
    world = World()
    world.node(cards=2)
    names = [timed(world, f"job-{at}", limits=vgpu(10_000)) for at in range(8)]
    assert_forecast_comes_true(world, names[2:])


def test_memory_that_is_split_between_gpus_is_no_reason_to_expect_a_start():
    world = World()
    world.node(cards=2)
    world.job("open-ended", 2, limits=vgpu(12_000))
    timed(world, "unrelated", cpu=1)
    names = [timed(world, f"job-{at}", limits=vgpu(8000)) for at in range(2)]
    assert expected_starts(world, names) == {"job-0": None, "job-1": None}


def test_a_job_without_pods_is_judged_by_the_pods_that_it_will_have():
    world = World()
    world.node("fast", cpu=2, labels={"kind": "fast"})
    world.node("slow", cpu=2)
    world.queue("default", capability={"cpu": 4})
    picky = {"cpu": 2, "nodeSelector": {"kind": "fast"}}
    timed(world, "long", 5 * HOUR, **(picky | {"cpu": "2000m"}))
    timed(world, "short", cpu=2)
    stage = json.dumps([{"pods": 1, "template": template(**picky)}])
    timed(world, "next", **picky, group={"annotations": {FIRST_STAGE: stage}})
    assert not world.admitted("next")
    assert_forecast_comes_true(world, ["next"])


def test_equal_jobs_keep_their_own_run_times():
    world = World()
    world.node(cpu=2)
    names = [timed(world, f"job-{at}", HOUR * (1 + at % 3), cpu=2) for at in range(12)]
    assert_forecast_comes_true(world, names[1:])


def test_in_a_fifo_queue_no_job_is_expected_to_pass_another():
    world = World()
    world.node(cpu=4)
    world.queue("strict", dequeueStrategy="fifo")
    timed(world, "brief", 600, cpu=1, queue="strict")
    timed(world, "first", cpu=3, queue="strict")
    names = [timed(world, n, cpu=cpu, queue="strict") for n, cpu in (("large", 4), ("small", 1))]
    assert_forecast_comes_true(world, names)


def test_no_start_is_given_where_run_times_do_not_tell():
    world = World()
    world.node(cpu=2)
    timed(world, "running", cpu=2)
    world.job("open-ended", cpu=2)
    world.run()
    timed(world, "behind", cpu=2)
    timed(world, "huge", cpu=3)
    starts = expected_starts(world, ["open-ended", "behind", "huge"])
    assert starts == {"open-ended": pytest.approx(world.now + HOUR), "behind": None, "huge": None}
    huge = ask(world, "huge").groups["huge"]
    assert (huge.wait.cause, huge.place.position) == (Cause.NEVER_FITS, 3)


def test_a_start_is_never_in_the_past():
    world = World()
    world.node(cpu=2)
    world.job("overrunning", cpu=2, estimate=100)
    world.run()
    timed(world, "next", cpu=2)
    world.run(110)
    assert expected_starts(world, ["next"]) == {"next": world.now}
    world.run(100)
    assert expected_starts(world, ["next"]) == {"next": None}


def test_the_rest_of_a_line_too_long_to_play_is_extrapolated(monkeypatch):
    monkeypatch.setattr(expected, "_PLAYED", 20)
    world = World()
    world.nodes(2, cpu=2)
    names = [timed(world, f"job-{at}", cpu=2) for at in range(62)]
    [last] = expected_starts(world, names[-1:]).values()
    assert last - world.now == pytest.approx(30 * HOUR, rel=0.1)


def test_a_line_has_only_the_askers_groups_and_no_names():
    world = World()
    world.node(cpu=1)
    timed(world, "running", cpu=1)
    theirs = {"metadata": {"namespace": "other", "name": "secret"}}
    world.put(POD_GROUPS, theirs | {"spec": {"minMember": 1, "minResources": {"cpu": 9}}})
    names = [timed(world, f"job-{at}", cpu=1) for at in range(3)]
    world.run(60)
    line = ask(world, queue="root", limit=2).line
    uids = [world.objects[POD_GROUPS][f"default/{name}"].metadata.uid for name in names]
    assert [entry.fingerprint for entry in line.entries] == [fingerprint(uid) for uid in uids[:2]]
    assert line.own == 3
    assert "job-" not in repr(line)
    assert ask(world, queue="absent").line is None


def test_a_group_is_told_of_only_to_those_who_know_its_uid():
    world = World()
    timed(world, "job", cpu=1)
    answers = []
    world.engine.ask(Asked(Question("default", {"job": "guess"}), answers.append))
    world.run()
    assert answers[0].groups == {}


def test_an_error_in_one_answer_stops_nothing(monkeypatch):
    faults = []
    monkeypatch.setattr(World, "on_fault", staticmethod(faults.append))
    world = World()
    world.node(cpu=1)
    names = [timed(world, f"job-{at}", cpu=1) for at in range(2)]
    with monkeypatch.context() as broken:
        broken.setattr(expected, "Playback", None)
        assert ask(world, names[1]).silence is Silence.UNREACHABLE
    assert len(faults) == 1
    assert_forecast_comes_true(world, names[1:])


def test_a_forecast_survives_changes_between_its_pieces(monkeypatch):
    monkeypatch.setattr(expected, "_PIECE", 0.01)
    chance, world = random.Random(0), World()
    world.nodes(3, cpu=4, cards=2)
    for at in range(14):
        limits = vgpu(chance.choice([4000, 9000])) if at % 2 else {}
        timed(world, f"job-{at}", HOUR, chance.randint(1, 3), cpu=2, limits=limits)
    pieces = world.engine.parts.answers._starts.update()
    for at, _ in enumerate(pieces):
        if at < 60 and at % 3 == 0:
            world.node(f"more-{at}", cpu=1, cards=at % 2, resources={f"example.com/r{at}": 1})
            world.queue(f"queue-{at}")
            timed(world, f"late-{at}", cpu=3, queue=f"queue-{at}")
            world.finish(f"job-{at % 14}")
            world.run()
    assert at > 10
    assert ask(world, queue="root").line.length > 0


def test_a_line_lists_the_jobs_that_have_started_and_have_more_pods_waiting():
    world = World()
    world.node(cpu=3)
    world.job("whole", cpu=1)
    world.job("sweep", 5, minimum=1, cpu=1)
    world.run()
    line = ask(world, queue="default").line
    uid = world.objects[POD_GROUPS]["default/sweep"].metadata.uid
    assert (line.length, line.partly_started) == (0, [fingerprint(uid)])


def test_a_preemptor_is_expected_to_start_when_the_cool_down_ends():
    world = World(conf("cdp", actions="preempt"))
    world.node(cpu=1)
    world.job("low", cpu=1, annotations={"volcano.sh/cooldown-time": "100s"})
    world.run(1)
    world.job("high", cpu=1, priority=10)
    world.run(1)
    assert_forecast_comes_true(world, ["high"])


def test_a_slow_forecast_holds_no_answer_up_and_is_finished_by_later_questions(monkeypatch):
    monkeypatch.setattr(expected, "_PIECE", 1)
    world = World()
    world.node(cpu=2)
    *_, last = (timed(world, f"job-{at}", cpu=2) for at in range(6))
    uid = world.objects[POD_GROUPS][f"default/{last}"].metadata.uid
    answers = []

    def slowly(_):
        world.engine.cluster.now += 1
        return contextlib.nullcontext()

    for _ in range(20):
        world.engine.ask(Asked(Question("default", {last: uid}), answers.append, stopwatch=slowly))
        world.run()
    starts = [answer.groups[last].place.start for answer in answers]
    assert (starts[0], starts[-1]) == (None, pytest.approx(world.now + 5 * HOUR))


def test_the_gpus_are_counted_by_type_and_a_large_clusters_count_is_reused_for_a_moment():
    def counts():
        return [(pool.gpus, pool.idle, pool.most_on_a_node) for pool in ask(world, gpus=True).gpus]

    world = World()
    world.nodes(250, cards=2, protocol="nvidia")
    world.run()
    assert (ask(world).gpus, counts()) == (None, [(500, 500, 2)])

    world.job("one", limits={"nvidia.com/gpu": 1})
    world.run()
    assert counts() == [(500, 500, 2)]
    world.run(1)
    assert counts() == [(500, 499, 2)]
