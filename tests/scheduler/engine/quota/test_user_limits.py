"""Per-user limits, and the fair order between the users of a queue."""

import json

import pytest

from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.policy import GPU_QUOTA, PER_USER
from pyroclast.api.questions import Question
from pyroclast.api.waits import Cause
from scheduler.engine.explain.live import Asked
from scheduler.engine.queueing.past_usage import PAST_USAGE
from scheduler.runtime.queue_use import QueueUse, largest_users
from tests.e2e.harness.builders import vgpu
from tests.scheduler.world import START, World, conf


def cluster(limits, *, cpu=32, configuration=None, **spec):
    world = World(configuration)
    world.node(cpu=cpu, cards=8)
    world.queue("default", annotations={PER_USER: limits}, **spec)
    return world


def flood(world, user, count, *, varied=False, **options):
    for index in range(count):
        sizes = {"memory": f"{index + 1}Mi"} if varied else {}
        world.job(f"{user}{index}", user=user, **{"cpu": 1} | sizes | options)


def starts(world):
    """The first letters of the jobs, in the order in which they started."""
    started = sorted((job for job in world.jobs.values() if job.started), key=lambda j: j.started)
    return "".join(job.name[0] for job in started)


@pytest.mark.parametrize(
    ("limits", "said"),
    [
        ("running=2", "2 running jobs; its user has 2, and it needs 1."),
        ("gpus=1", "1 GPU; its user has 1, and it needs 0.5."),
        ("cpu=2500m", "2.5 CPUs; its user has 2, and it needs 1."),
        ("memory=2Gi", "2 GiB of memory; its user has 2 GiB, and it needs 1 GiB."),
    ],
)
def test_each_user_has_the_limit_and_gets_no_pods_beyond_it(limits, said):
    world = cluster(limits)
    for user in ("ann", "bob"):
        flood(world, user, 20, memory="1Gi", limits=vgpu(8192))
    assert sorted(world.run(100).running()) == ["ann0", "ann1", "bob0", "bob1"]
    assert len(world.pods()) == 4
    assert not world.engine.reservations.every()
    for name in ("ann2", "ann19"):
        wait = world.fresh_wait(name)
        assert (wait.cause, wait.needs_nodes) == (Cause.USER_LIMIT, False)
        assert wait.summary == f"Queue default allows each user {said}"
    world.restart()
    world.run(20).finish("bob0")
    assert sorted(world.run().running()) == ["ann0", "ann1", "bob1", "bob2"]


def test_a_job_that_is_larger_than_the_limit_is_told_so_whatever_else_holds_it():
    world = cluster("running=1,gpus=2")
    flood(world, "ann", 1)
    world.run().job("large", 3, user="ann", limits=vgpu())
    wait = world.run(5).fresh_wait("large")
    assert wait.cause is Cause.OVER_USER_LIMIT
    assert wait.summary == "Queue default allows each user 2 GPUs, and it needs 3."
    assert not wait.ends_by_itself


def test_a_parents_limit_sums_over_its_children_and_unnamed_work_is_its_namespaces():
    world = cluster("")
    world.queue("org", annotations={PER_USER: "running=1,cpu=8"})
    for name in "xy":
        world.queue(name, parent="org")
        world.job(f"ann-{name}", queue=name, user="ann", cpu=2)
        world.job(f"nobody-{name}", queue=name, cpu=1)
    assert len(world.run(5).running()) == 2
    state = world.engine.cluster
    assert QueueUse().of(state, state.queues.by_name["org"]).most_by_one_user == {
        "running": 1,
        "cpu": 2,
    }
    assert largest_users(state) == {
        "org": {"ann": {"running": 1, "cpu": 2}, "namespace:default": {"running": 1, "cpu": 1}}
    }
    world.queue("org")
    assert len(world.run().running()) == 4
    assert not state.queues.accounts.of_queue


@pytest.mark.parametrize("varied", [False, True])
def test_a_user_at_the_limit_holds_up_nobody_in_a_fifo_queue(varied):
    world = cluster("running=1", dequeueStrategy="fifo")
    flood(world, "ann", 10, varied=varied)
    world.run(1).job("bob0", user="bob", cpu=1)
    assert sorted(world.run(1).running()) == ["ann0", "bob0"]
    world.finish("ann0")
    assert sorted(world.run(1).running()) == ["ann1", "bob0"]


def test_nobody_is_evicted_for_a_user_at_the_limit():
    world = cluster("running=1", cpu=2, configuration=conf(actions="preempt"))
    world.job("ann0", user="ann", cpu=1, priority=9)
    world.job("bob0", user="bob", cpu=1)
    world._make_pods(world.run().job("ann1", user="ann", cpu=1, priority=9), None)
    assert not world.run(100).evicted()
    assert not world.engine.reservations.every()


def test_a_users_own_small_jobs_do_not_take_the_limit_from_a_gang_that_has_a_reservation():
    world = cluster("cpu=4", cpu=4)
    world.job("bob0", user="bob", cpu=1, runs_for=100)
    gang = world.run().job("gang", 4, user="ann", cpu=1, runs_for=10)
    world.run(40).job("small", user="ann", cpu="1m")
    world.run(62)
    assert gang.started


def test_a_gang_keeps_its_evictions_when_its_victims_are_its_users_own():
    world = cluster("cpu=8", cpu=4, configuration=conf(actions="preempt"))
    world.node("other", cpu=1)
    world.terminate_for = 20
    for name in ("low0", "low1"):
        world.job(name, user="ann", cpu=2)
    world.run(5).job("high", user="ann", cpu=4, priority=9)
    world.run(5).job("small", user="ann", cpu=1)
    group = world.run(2).engine.cluster.groups["default/high"]
    world.engine.parts.pending.activate(group)
    assert world.run(1).engine.reservations.eviction_of(group)
    assert sorted(world.run(15).running()) == ["high", "small"]


def test_a_users_backfill_does_not_borrow_the_limit_that_their_own_gang_has_reserved():
    world = cluster("cpu=4", cpu=4)
    world.job("bob0", user="bob", cpu=1, runs_for=300, estimate=300)
    gang = world.run().job("gang", 4, user="ann", cpu=1, runs_for=10)
    world.run(70).job("short", user="ann", cpu=1, runs_for=100, estimate=100)
    world.run(2).job("other", user="cat", cpu=1, runs_for=100, estimate=100)
    assert sorted(world.run(2).running()) == ["bob0", "other"]
    assert (world.admitted("short"), world.fresh_wait("short").cause) == (False, Cause.USER_LIMIT)
    world.run(230)
    assert gang.started


def test_one_finished_job_does_not_retry_its_users_backlog():
    world = cluster("running=2")
    flood(world, "ann", 60, varied=True)
    flood(world, "bob", 60, varied=True)
    attempts = world.run(12).engine.attempts
    world.finish("ann0")
    assert "ann2" in world.run(5).running()
    assert world.engine.attempts - attempts < 6


@pytest.mark.parametrize(("varied", "runs_for"), [(True, 10), (False, 200)])
def test_a_flood_does_not_starve_a_user_who_comes_later(varied, runs_for):
    world = cluster("running=100", cpu=1)
    flood(world, "ann", 30, varied=varied, runs_for=runs_for)
    flood(world.run(2.5 * runs_for), "bob", 10, varied=varied, runs_for=runs_for)
    order = starts(world.run(16 * runs_for))
    assert order.startswith("aaabbb" if runs_for > 60 else "aaab")
    assert order[:18].count("b") in ((8, 9, 10) if runs_for > 60 else (7, 8))


def test_users_who_come_together_share_what_comes_free_at_once():
    world = cluster("running=100", cpu=8)
    world.job("other", user="cy", cpu=8)
    flood(world.run(), "ann", 20)
    flood(world, "bob", 20)
    world.run(10).finish("other")
    assert sum(name.startswith("bob") for name in world.run(1).running()) == 4


def test_priority_comes_before_past_usage_and_without_limits_age_does():
    for limits, priority in (("running=9", 1), ("", 0)):
        world = cluster(limits, cpu=1)
        flood(world, "ann", 3, runs_for=20, priority=priority)
        flood(world.run(5), "bob", 1, runs_for=20)
        assert starts(world.run(100)) == "aaab"


def test_past_usage_survives_a_restart_and_fades():
    def order(days):
        world = cluster("running=9", cpu=1)
        world.job("ann-past", user="ann", cpu=1, runs_for=3600)
        world.run(3700 + days * 86_400).job("bob-past", user="bob", cpu=1, runs_for=600)
        world.run(700)
        world.records = json.loads(json.dumps(world.records))
        assert "ann" not in json.dumps(world.records[PAST_USAGE])
        world.restart()
        world.job("cy", user="cy", cpu=1, runs_for=5)
        for user in ("bob", "ann") if days else ("ann", "bob"):
            flood(world.run(1), user, 1, runs_for=5)
        return starts(world.run(60))[-2:]

    assert (order(0), order(5)) == ("ba", "ab")


def test_work_that_ran_before_the_limits_were_set_counts():
    world = cluster("", cpu=2)
    world.job("ann-long", user="ann", cpu=1)
    world.run(5000).job("bob-short", user="bob", cpu=1, runs_for=200)
    world.run(1).queue("default", annotations={PER_USER: "running=9"})
    flood(world.run(1), "ann", 1, runs_for=5)
    flood(world.run(1), "bob", 1, runs_for=5)
    assert starts(world.run(300)) == "abba"


def test_the_stored_usage_is_bounded_and_a_damaged_entry_is_dropped():
    world = cluster("running=9")
    world.records[PAST_USAGE] = {f"{n:016x}": [world.now, 0.1, 0.1] for n in range(5000)}
    world.records[PAST_USAGE] |= {"bad": [1, "x"], "worse": [0, -1, 1e99]}
    world.restart()
    flood(world, "ann", 1)
    stored = world.run(200).records[PAST_USAGE]
    assert len(stored) == 2000
    assert len(json.dumps(stored)) < 150_000


def test_a_gang_that_waits_to_evict_keeps_nobody_off_nodes_once_its_user_is_at_the_limit():
    world = cluster("running=1", cpu=7, configuration=conf(actions="preempt"))
    for user in ("bob", "dee"):
        world.job(user, user=user, cpu=3)
    world.run(5 * 3600).job("urgent", user="ann", cpu=3, priority=9)
    world.run(5).job("ann-small", user="ann", cpu="1m", priority=10)
    world.run(70).job("cy", user="cy", cpu="500m")
    assert world.run(5).wait("urgent").cause is Cause.USER_LIMIT
    assert "cy" in world.running()


def test_expected_starts_follow_the_users_own_jobs_and_the_quota():
    world = cluster("running=1")
    world.queue("gpu", annotations={GPU_QUOTA: "T4=1"})
    flood(world, "ann", 3, runs_for=100, estimate=100)
    flood(world, "bob", 3, runs_for=500, estimate=500, queue="gpu", limits=vgpu())
    world.job("short", user="cy", cpu=1, runs_for=10, estimate=10)
    expected = expected_starts(world.run(2), "ann1", "ann2", "bob1", "bob2")
    assert expected == pytest.approx([100, 200, 500, 1000], abs=3)


def test_no_start_is_expected_where_it_depends_on_the_model_that_a_job_takes():
    world = cluster("")
    world.node("other", cards=2, card_type="A10")
    world.queue("default", annotations={GPU_QUOTA: "T4=1,A10=1"})
    flood(world, "ann", 6, runs_for=100, estimate=100, limits=vgpu())
    assert expected_starts(world.run(2), "ann2", "ann5") == [pytest.approx(100, abs=3), None]


def expected_starts(world, *jobs):
    uids = {name: world.objects[POD_GROUPS][f"default/{name}"].metadata.uid for name in jobs}
    answers = []
    world.engine.ask(Asked(Question(namespace="default", groups=uids), answers.append))
    world.run()
    places = (answers[0].groups[name].place for name in jobs)
    return [place.start and place.start - START for place in places]
