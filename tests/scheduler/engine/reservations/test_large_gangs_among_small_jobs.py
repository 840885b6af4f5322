"""Reservations for gangs of several nodes: they keep little idle, and still end starvation."""

from itertools import pairwise

import pytest

from tests.scheduler.engine.queueing.oracle import CheckedWorld
from tests.scheduler.engine.queueing.scenes import reserved
from tests.scheduler.world import START, World, conf

HOUR = 3600
NODE = {"cpu": 4}


def full_cluster(nodes, world=None, queues=(), gang=0):
    """A job on each node, the youngest on the last. With `gang`, one job has the first nodes."""
    world = world or CheckedWorld()
    world.nodes(nodes, **NODE)
    for name in queues:
        world.queue(name)
    if gang:
        world.job("old-gang", gang, **NODE)
        world.run(1)
    for index in range(gang, nodes):
        world.job(f"old-{index}", **NODE)
        world.run(1)
    return world


def reserved_nodes(world, name):
    return set(world.records["claims"][f"default/{name}"]["nodes"])


def node_of(world, name):
    return next(iter(world.bound(name).values()))


def test_a_gang_waits_for_the_youngest_pods():
    world = full_cluster(4)
    world.job("gang", 2, **NODE)
    world.run(31)
    assert reserved_nodes(world, "gang") == {node_of(world, "old-2"), node_of(world, "old-3")}


def test_a_reservation_moves_to_nodes_that_come_free_first():
    world = full_cluster(4)
    world.job("gang", 2, **NODE)
    world.job("single", **NODE)
    world.run(31).finish("old-0")
    assert "single" not in world.run(5).running()
    world.finish("old-1")
    assert world.run().running() == {"old-2": 1, "old-3": 1, "gang": 2}


def test_a_reservation_moves_to_a_node_that_is_added():
    world = full_cluster(3)
    world.job("gang", 2, **NODE)
    world.job("single", **NODE)
    world.run(31).node("new", **NODE)
    assert "single" not in world.run(1).running()
    assert "new" in reserved_nodes(world, "gang")


def test_a_move_does_not_put_off_a_start_that_run_times_have_promised():
    world = CheckedWorld()
    world.nodes(3, **NODE)
    for index, seconds in enumerate((600, 700, 9000)):
        world.job(
            f"old-{index}", estimate=seconds, runs_for=min(seconds, 100 + index * 300), **NODE
        )
    world.run().job("gang", 2, **NODE)
    promised = world.run(40).wait("gang").start
    assert world.run(1000).jobs["gang"].started <= promised


def test_gangs_of_different_queues_do_not_each_collect_part_of_the_nodes():
    world = full_cluster(4, queues="abc")
    for name in "abc":
        world.job(name, 2, queue=name, **NODE)
        world.run(1)
    assert reserved(world.run(40)) == {"a"}


def test_gangs_that_need_different_nodes_each_get_a_reservation():
    world = CheckedWorld()
    for pool in "ab":
        world.queue(pool)
        for index in range(2):
            world.node(f"{pool}-{index}", labels={"pool": pool}, **NODE)
            world.job(f"old-{pool}-{index}", nodeSelector={"pool": pool}, **NODE)
    world.run()
    for pool in "ab":
        world.job(pool, 2, queue=pool, nodeSelector={"pool": pool}, **NODE)
    assert reserved(world.run(40)) == {"a", "b"}


def with_the_budget_used_up(configuration=None, **cluster):
    """A first gang keeps three of eight nodes idle for 20 minutes, and then starts."""
    world = full_cluster(8, CheckedWorld(configuration), **cluster)
    world.job("first", 4, **NODE)
    world.job("single", **NODE)
    world.run(31)
    for index in (7, 6, 5):
        world.finish(f"old-{index}")
    world.run(20 * 60).finish("old-4")
    assert world.run().running()["first"] == 4
    return world


def test_after_a_costly_reservation_the_next_waits_until_the_idle_time_is_paid_off():
    world = with_the_budget_used_up()
    world.job("second", 2, **NODE)
    # 3/8 of the cluster for 1200 s, less the 300 s allowed and 3% of the time, is paid at 3%.
    pause = (1200 * (3 / 8 - 0.03) - 300) / 0.03
    assert not reserved(world.run(pause - 60))
    assert reserved(world.run(120))


def test_a_larger_percentage_pays_it_off_sooner():
    world = with_the_budget_used_up(conf(reservedIdlePercent=50))
    assert reserved(world.run(31)) == {"single"}


def test_idle_nodes_that_nobody_else_wants_cost_nothing():
    world = full_cluster(4)
    world.job("first", 4, **NODE)
    world.run(31)
    for index in (3, 2, 1):
        world.finish(f"old-{index}")
    world.run(9 * 60).finish("old-0")
    world.run().job("second", 2, **NODE)
    assert reserved(world.run(31)) == {"second"}


@pytest.mark.parametrize(
    "urgent",
    [{"priority": 5}, {"group": {"annotations": {"sla-waiting-time": "30s"}}}],
    ids=["a higher priority", "an agreed waiting time"],
)
def test_the_budget_does_not_hold_back(urgent):
    world = with_the_budget_used_up(conf("sla"))
    world.job("second", 2, **NODE, **urgent)
    assert reserved(world.run(31)) == {"second"}


@pytest.mark.parametrize("apart", [0, 5], ids=["at once", "one after another"])
def test_a_finished_gangs_nodes_go_to_a_waiting_gang_even_without_budget(apart):
    world = with_the_budget_used_up()
    world.job("second", 4, **NODE)
    assert not reserved(world.run(200))
    for pod in world.pods("first"):
        world.end(pod)
        if apart:
            world.run(apart)
    running = world.run().running()
    assert (running.get("second"), running.get("single")) == (4, None)


def test_a_gang_whose_other_pods_go_on_keeps_its_freed_node_idle_for_a_minute_only():
    world = with_the_budget_used_up()
    world.job("second", 4, **NODE)
    world.run(200).end(world.pods("first")[0])
    assert "single" not in world.run(55).running()
    assert "single" in world.run(10).running()


def test_a_job_that_has_waited_far_longer_goes_before_such_a_gang():
    world = with_the_budget_used_up()
    world.job("second", 4, **NODE)
    world.run(40).finish("first")
    assert "single" in world.run().running()


def test_of_two_waiting_gangs_the_one_declared_short_gets_the_nodes():
    world = full_cluster(4, gang=2)
    for name, hours in (("long", 20), ("short", 1)):
        world.job(name, 2, estimate=hours * HOUR, **NODE)
        world.run(100)
    world.finish("old-gang")
    assert "short" in world.run().running()


def test_a_small_job_does_not_wait_behind_every_job_that_needs_a_whole_node():
    world = full_cluster(3)
    for index in range(8):
        world.job(f"whole-{index}", **NODE)
    world.run(100).job("small", cpu=1)
    world.run(31).finish("old-0")
    assert "small" in world.run().running()


def test_it_still_waits_behind_a_higher_priority():
    world = full_cluster(3)
    for index in range(2):
        world.job(f"whole-{index}", priority=1, **NODE)
    world.job("small", cpu=1)
    world.run(40).finish("old-0")
    assert "small" not in world.run().running()


def test_small_jobs_take_a_node_from_a_gangs_reservation_only_once():
    world = full_cluster(4)
    gang = world.job("gang", 2, **NODE)
    for index in range(12):
        world.job(f"small-{index}", cpu=1)
    for index in (3, 2, 1):
        world.run(40).finish(f"old-{index}")
    assert sum(name.startswith("small") for name in world.run().running()) == 4
    assert gang.started == world.now


@pytest.mark.parametrize("runs_for", [20, 4 * HOUR], ids=["seconds", "hours"])
@pytest.mark.parametrize("size", [2, 4])
def test_a_gang_starts_among_endless_small_and_whole_node_jobs(runs_for, size):
    world = World()
    world.nodes(4, **NODE)
    for index in range(200):
        options = {"cpu": 4 if index % 5 == 0 else 1, "runs_for": runs_for * (0.5 + index % 7 / 12)}
        world.later(
            max(0, index - 20) * runs_for / 20,
            lambda index=index, options=options: world.job(f"job-{index}", **options),
        )
    gang = world.run(1).job("gang", size, **NODE)
    world.run(runs_for * 9)
    assert gang.started - START <= runs_for * 6


@pytest.mark.parametrize(("nodes", "lasts"), [(2, 600), (4, 2400)])
def test_a_gang_with_a_choice_of_nodes_may_go_longer_without_progress(nodes, lasts):
    world = full_cluster(nodes)
    world.job("gang", 2, **NODE)
    assert reserved(world.run(30 + lasts - 5))
    assert not reserved(world.run(10))


def test_a_queue_whose_share_is_taken_by_long_jobs_starts_a_gang_every_six_hours():
    world = full_cluster(8, World(), queues=["other"])
    gangs = [world.job(f"gang-{index}", 2, runs_for=60, **NODE) for index in range(2)]
    for index in range(4):
        world.finish(f"old-{index}")
    for index in range(70):
        world.job(f"other-{index}", queue="other", runs_for=HOUR + index, **NODE)
    world.run(16 * HOUR)
    times = [START, *(gang.started for gang in gangs)]
    assert all(6 * HOUR <= later - earlier <= 7.5 * HOUR for earlier, later in pairwise(times))


def test_a_queue_of_gangs_and_a_queue_of_single_nodes_get_equal_shares():
    world = World()
    world.nodes(8, **NODE)
    for name, pods, jobs in (("gangs", 2, 60), ("singles", 1, 120)):
        world.queue(name)
        for index in range(jobs):
            world.job(f"{name}-{index}", pods, queue=name, runs_for=HOUR + 97 * (index % 9), **NODE)
    world.run(24 * HOUR)
    started = [job for job in world.jobs.values() if job.started]
    gangs = sum(len(job.templates) for job in started if job.name.startswith("gangs"))
    assert gangs / sum(len(job.templates) for job in started) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("pods", [1, 8], ids=["one node", "every node"])
def test_a_growing_backlog_of_short_gangs_starves_nobody(pods):
    world = World()
    world.nodes(8, **NODE)
    for index in range(150):
        world.later(
            max(0, index - 10) * 8,
            lambda index=index: world.job(
                f"short-{index}", 2, estimate=100, runs_for=60 + index % 5 * 7, **NODE
            ),
        )
    late = world.run(200).job("late", pods, **NODE)
    world.run(1000)
    earlier = [job for job in world.jobs.values() if job.started and job.started < late.started]
    assert len(earlier) <= 36 + 16  # those that came before it, and a few more


def test_with_many_queues_every_starving_gang_gets_its_turn():
    world = World()
    world.nodes(4, **NODE)
    for index in range(60):
        world.queue(f"q{index}")
        world.job(f"gang-{index}", 3, queue=f"q{index}", runs_for=50, **NODE)
        world.job(f"single-{index}", queue=f"q{index}", runs_for=40 + index % 7, **NODE)
    world.run(60 * 50 + 600)
    assert all(job.finished for job in world.jobs.values())


def test_the_idle_budget_does_not_keep_a_queue_of_gangs_from_its_share():
    world = World()
    world.nodes(8, **NODE)
    world.queue("small", weight=3)
    world.queue("gangs")
    for index in range(320):
        world.job(f"small-{index}", queue="small", cpu=1, runs_for=HOUR + 197 * (index % 9))
    gangs = [
        world.run().job(f"gang-{n}", 4, queue="gangs", runs_for=HOUR, **NODE) for n in range(9)
    ]
    world.run(12 * HOUR)
    assert sum(4 for gang in gangs if gang.finished) / (8 * 12) >= 0.2
