"""One run on one cluster, from building it to the checks that its figures mean something."""

import statistics
from typing import NamedTuple

from benchmarks.busy import noise
from benchmarks.busy.cluster import Cluster
from benchmarks.busy.timing import Cost
from benchmarks.busy.usage import check_kept_busy
from benchmarks.busy.workload import FINISH_EVERY, PRIORITIES, Gang, Scenario, Workload
from benchmarks.report import BenchmarkError

IDLE_SECONDS = 5
_BACKLOG_AGE = 600.0
"""Far beyond `claimAfter`, so that starving gangs get reservations at once."""
_INTAKE_SECONDS = 5
_LARGE_GANG_SECONDS = 60


class BacklogRun(NamedTuple):
    building: Cost
    intake: Cost
    warm_up: Cost
    """Of the first finished jobs, in which the cluster loses its perfect packing."""
    finishes: list[Cost]
    aftermath: Cost
    """Of the seconds that follow the last finished job."""
    noise: dict[str, list[Cost]]
    idle: Cost
    busy: float
    """The mean share of GPUs in use while jobs were finishing."""
    refilled: float
    """The share of the GPUs that they freed which was in use again at the end."""
    binds: int
    evictions: int
    """Like `binds`, of pods, and while jobs were finishing."""
    still_waiting: int


def backlog(
    workload: Workload, waiting: int, finishes: int, *, warm_up: int, pods_first: bool
) -> BacklogRun:
    cluster = Cluster(workload, pods_first=pods_first)
    engine, usage = cluster.engine, cluster.usage
    cluster.fill()
    events = noise.Noise(cluster, workload).events
    cluster.run()
    building = engine.lap()

    # Drawn first, so that backlogs of every length are followed by the same arrivals.
    arrivals = [workload.gang() for _ in range(warm_up + finishes)]
    for at, gang in enumerate(workload.backlog(waiting)):
        cluster.submit(gang, age=_BACKLOG_AGE * (2 - at / waiting))
    cluster.run(_INTAKE_SECONDS)
    intake = engine.lap()

    for gang in arrivals[:warm_up]:
        _turn_over(cluster, gang)
    warm_up_cost = engine.lap()

    used, binds, evictions = usage.gpus, cluster.binds, cluster.evictions
    freed, costs, busy = 0.0, [], []
    for gang in arrivals[warm_up:]:
        freed += _turn_over(cluster, gang)
        costs.append(engine.lap())
        busy.append(usage.gpus / usage.capacity)
    binds, evictions = cluster.binds - binds, cluster.evictions - evictions

    cluster.run(IDLE_SECONDS)  # victims go, and what the last finish put off is done
    aftermath = engine.lap()
    refilled = freed + usage.gpus - used
    check_kept_busy(statistics.mean(busy), freed, refilled)
    if workload.scenario.eviction and not cluster.evictions:
        raise BenchmarkError("nothing was evicted: give it more nodes or more finished jobs")

    noise_costs: dict[str, list[Cost]] = {name: [] for name in events}
    for sample in range(noise.SAMPLES):
        for name, happen in events.items():
            happen(sample)
            cluster.run()
            noise_costs[name].append(engine.lap())
    cluster.run(IDLE_SECONDS)
    return BacklogRun(
        building,
        intake,
        warm_up_cost,
        costs,
        aftermath,
        noise_costs,
        engine.lap(),
        statistics.mean(busy),
        refilled / freed,
        binds,
        evictions,
        cluster.waiting,
    )


def _turn_over(cluster: Cluster, arrival: Gang) -> float:
    """One job finishes and another arrives. Returns how many GPUs that freed."""
    freed = cluster.finish_next().total_gpus
    cluster.submit(arrival)
    cluster.run(FINISH_EVERY)
    return freed


def large_gang(nodes: int, pods: int, seed: int, *, evicting: bool, pods_first: bool) -> Cost:
    """From the arrival of a gang of one-GPU pods until all of them run."""
    workload = Workload(Scenario(eviction=evicting), nodes, seed)
    del workload.queues[1:]  # so that it may preempt any other
    cluster = Cluster(workload, pods_first=pods_first)
    if evicting:
        cluster.fill()
    cluster.run()
    cluster.engine.lap()
    cluster.submit(Gang("large", workload.queues[0], pods, gpus=1, priority=PRIORITIES[-1]))
    for _ in range(_LARGE_GANG_SECONDS):
        cluster.run(1)
        if cluster.is_running("large"):
            return cluster.engine.lap()
    raise BenchmarkError(f"a gang of {pods} pods had not started after {_LARGE_GANG_SECONDS} s")
