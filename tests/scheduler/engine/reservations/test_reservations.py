"""Nothing starves: reservations, backfill, first in first out, and waiting-time agreements."""

from itertools import pairwise

import pytest

from pyroclast.api.waits import Cause
from tests.e2e.harness.builders import vgpu
from tests.scheduler.world import START, World, conf


def stream(world, every, runs_for, until, **options):
    """Small jobs arrive faster than they can run."""
    for index in range(int(until / every)):
        name = f"small-{index}"
        world.later(index * every, lambda name=name: world.job(name, runs_for=runs_for, **options))


def staggered(world, runs_for, **options):
    for index in range(4):
        world.job(f"first-{index}", runs_for=runs_for * (1 + index) / 4, **options)
    world.run()


@pytest.mark.parametrize("runs_for", [20, 4 * 3600], ids=["seconds", "hours"])
def test_a_large_gang_starts_among_an_endless_stream_of_small_jobs(runs_for):
    world = World()
    world.node(cards=4)
    staggered(world, runs_for, limits=vgpu())
    large = world.job("large", 4, limits=vgpu())
    stream(world, runs_for / 5, runs_for, until=runs_for * 8, limits=vgpu())
    world.run(runs_for * 8)
    assert large.started - START <= runs_for * 4


@pytest.mark.parametrize("runs_for", [20, 4 * 3600], ids=["seconds", "hours"])
def test_a_large_gang_starts_when_its_queues_cap_holds_it_back(runs_for):
    world = World()
    world.node(cpu=32)
    world.queue("capped", capability={"cpu": 4})
    staggered(world, runs_for, cpu=1, queue="capped")
    large = world.job("large", 4, cpu=1, queue="capped")
    stream(world, runs_for / 5, runs_for, until=runs_for * 8, cpu=1, queue="capped")
    world.run(1)
    assert (world.wait("large").cause, world.pods("large")) == (Cause.QUEUE_LIMIT, [])
    world.run(runs_for * 8)
    assert large.started - START <= runs_for * 4


def test_a_reservation_blocks_only_what_the_awaited_pods_will_not_free():
    world = World()
    world.node(cards=1)
    world.job("running", limits=vgpu(9000))
    world.job("next", limits=vgpu(9000))
    assert world.run(60).wait("next").held
    world.job("beside-both", limits=vgpu(7000))
    assert world.run().running() == {"running": 1, "beside-both": 1}


def held_for_a_gang(**running):
    world = World()
    world.node(cpu=4)
    world.job("running", 2, cpu=1, **running)
    world.job("large", 4, cpu=1)
    assert world.run(40).wait("large").held
    return world


def test_others_are_told_that_the_resources_are_reserved():
    world = held_for_a_gang()
    world.job("small", cpu=1)
    assert world.run(2).wait("small").cause is Cause.ROOM_HELD


def test_a_higher_priority_takes_reserved_resources():
    world = held_for_a_gang()
    world.job("urgent", cpu=1, priority=5)
    assert "urgent" in world.run().running()


@pytest.mark.parametrize(
    ("declared", "runs"),
    [
        ({"estimate": 100}, True),
        ({"activeDeadlineSeconds": 100}, True),
        ({"estimate": 1000}, False),
        ({}, False),
    ],
)
def test_only_a_job_declared_to_end_in_time_backfills_under_a_reservation(declared, runs):
    world = held_for_a_gang(estimate=600, runs_for=600)
    assert world.wait("large").start == START + 600
    world.job("small", cpu=1, runs_for=100, **declared)
    assert ("small" in world.run(1).running()) == runs
    assert world.run(600).jobs["large"].started == START + 600


def test_after_one_overrun_a_reservation_allows_no_more_backfill():
    world = held_for_a_gang(estimate=3000, runs_for=3000)
    world.job("liar", cpu=1, estimate=100, runs_for=400)
    assert world.run(500).jobs["liar"].finished
    world.job("honest", cpu=1, estimate=100, runs_for=100)
    assert "honest" not in world.run(5).running()


def test_a_reservation_without_progress_expires_and_the_next_lasts_twice_as_long():
    world = held_for_a_gang()
    stream(world, 5, 5, until=2500, cpu=1)
    world.run(2500)
    starts = sorted(job.started - START for job in world.jobs.values() if job.started)
    gaps = [later - earlier for earlier, later in pairwise(starts)]
    assert [round(gap, -2) for gap in gaps if gap > 100] == [600, 1200]


def test_a_reservation_survives_a_change_of_node_and_a_neighbours_teardown():
    world = held_for_a_gang()
    world.job("small", cpu=1)
    world.node(cpu=4, labels={"new": "label"})
    assert world.run(1).running() == {"running": 2}
    del world.jobs["running"]
    for name in ("running-0", "running-1"):
        world.delete(name)
        assert "small" not in world.run(2).running()
    assert world.running() == {"large": 4}


def test_an_abandoned_group_gives_up_the_quota_that_it_reserved():
    world = World()
    world.node()
    world.queue("capped", capability={"cpu": 2})
    world.job("running", cpu=1, queue="capped", runs_for=60)
    world.run().group("abandoned", queue="capped", minResources={"cpu": 2})
    assert world.run(40).wait("abandoned").held
    world.job("real", cpu=1, queue="capped")
    assert world.run(31).running() == {"real": 1}


def test_nothing_is_reserved_behind_a_service():
    world = World()
    world.node(cpu=4)
    world.group("service")
    world.pod("service", group="service", cpu=1, restartPolicy="Always")
    world.job("large", 4, cpu=1)
    world.run(100).job("small", cpu=1)
    assert world.run().running() == {"service": 1, "small": 1}


def test_thirty_spark_applications_on_a_small_cluster_all_finish():
    world = World()
    world.nodes(2, cpu=5)
    finished = []

    def drive(name):
        """Once the driver runs it makes its executors, and it ends when all four have run."""
        if name + "-driver" not in world.bound():
            return world.later(1, lambda: drive(name))
        for index in range(4):
            if not world.get(f"{name}-{index}"):
                world.pod(f"{name}-{index}", group=name, cpu=1)
        if len(world.bound(name)) < 5:
            return world.later(1, lambda: drive(name))
        finished.append(name)
        return world.later(20, lambda: [world.end(pod) for pod in world.pods(name)])

    for name in (f"app{index}" for index in range(30)):
        world.group(name, minResources={"cpu": 5})
        world.pod(f"{name}-driver", group=name, cpu=1)
        drive(name)
    assert len(world.run(5).running()) == 2
    assert world.wait("app2").cause in (Cause.PROMISED, Cause.CLUSTER_FULL)
    world.run(400)
    assert len(finished) == 30


def test_in_a_fifo_queue_nothing_passes_the_first():
    world = World()
    world.node(cpu=4)
    world.queue("strict", dequeueStrategy="fifo")
    world.job("running", 2, cpu=1, queue="strict")
    world.job("large", 3, cpu=1, queue="strict")
    world.job("small", cpu=1, queue="strict")
    assert world.run(2).running() == {"running": 2}
    assert "first in, first out" in world.wait("small").summary
    world.finish("running")
    assert world.run().running() == {"large": 3, "small": 1}


def test_sla_puts_the_earliest_deadline_first_and_reserves_at_it():
    world = World(conf("sla", claimAfter="1h"))
    world.node(cpu=4)
    world.job("running", 2, cpu=1)
    world.run().job("older", 4, cpu=1)
    world.job("agreed", 4, cpu=1, group={"annotations": {"sla-waiting-time": "10s"}})
    assert not world.run(9).wait("agreed").held
    assert world.run(3).wait("agreed").held
    world.finish("running")
    assert world.run().running() == {"agreed": 4}


@pytest.mark.parametrize("pods", [2, 300])
@pytest.mark.parametrize("short_of", ["nodes", "quota"])
def test_a_restart_lets_no_job_pass_a_gang_that_had_a_reservation(short_of, pods):
    w = World()
    w.nodes(pods * (2 if short_of == "quota" else 1), cpu=1)
    w.queue("default", **({"capability": {"cpu": pods}} if short_of == "quota" else {}))
    w.job("first", pods // 2, cpu=1)
    w.run(1).job("gang", pods, cpu=1)
    w.run(100).job("late", cpu=1)
    w.run(5).restart()
    assert w.run(5).running() == {"first": pods // 2}
    w.finish("first")
    assert w.run(5).running() == {"gang": pods}
