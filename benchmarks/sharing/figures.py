"""What a replay achieved, worked out only from when each job ran."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.busy.workload import GPUS_PER_NODE, PRIORITIES
from benchmarks.contenders import Figures
from benchmarks.sharing.workload import HOUR, Job, Workload
from pyroclast.api.meta import Json

_WARM_UP = 0.25
"""The cluster starts empty, so this share of the time does not count towards the GPUs' use."""
_PRIORITY_NAMES = dict(zip(PRIORITIES, ("low", "middle", "high"), strict=True))


class Run(NamedTuple):
    began: float
    ended: float
    evicted: bool = False


History = dict[str, list[Run]]
"""By job. One that never started may be left out, and a run may end after the replay does."""


def sharing(workload: Workload, history: History) -> Figures:
    """Waits are in hours. A job that never started has waited until the end."""
    since, until = _WARM_UP * workload.seconds, workload.seconds
    used = sum(
        job.gang.total_gpus * max(0, min(run.ended, until) - max(run.began, since))
        for job in workload.jobs
        for run in history.get(job.gang.name, ())
    )
    figures = {"gpus_used_percent": 100 * used / (workload.nodes * GPUS_PER_NODE * (until - since))}
    waits = [(job.gang, _first_wait(job, history, until)) for job in workload.jobs]
    figures["mean_wait"] = statistics.fmean(wait for _, wait in waits)
    if small := [wait for gang, wait in waits if gang.total_gpus == 1]:
        figures["small_p99_wait"] = _p99(small)
    if large := [wait for gang, wait in waits if gang.pods > 1]:
        figures |= {"large_mean_wait": statistics.fmean(large), "large_longest_wait": max(large)}
    return figures


def evictions(workload: Workload, history: History) -> Figures:
    """An evicted job loses all that it has done. Its `idle` hours include its later waits."""
    lost = finished = 0.0
    until, counts = workload.seconds, []
    waits: defaultdict[int, list[float]] = defaultdict(list)
    idle: defaultdict[int, list[float]] = defaultdict(list)
    for job in workload.jobs:
        gang, runs = job.gang, history.get(job.gang.name, [])
        counts.append(sum(run.evicted for run in runs))
        lost += sum(gang.total_gpus * (run.ended - run.began) for run in runs if run.evicted)
        done = bool(runs) and not runs[-1].evicted and runs[-1].ended < until
        finished += gang.total_gpus * gang.run_time * done
        ran = sum(min(run.ended, until) - run.began for run in runs)
        waits[gang.priority].append(_first_wait(job, history, until))
        idle[gang.priority].append(
            ((runs[-1].ended if done else until) - job.submitted - ran) / HOUR
        )
    figures = {
        "lost_gpu_hours": lost / HOUR,
        "finished_gpu_hours": finished / HOUR,
        "evictions": sum(counts),
        "most_evictions": max(counts),
    }
    for priority in sorted(waits, reverse=True):
        name = _PRIORITY_NAMES[priority]
        figures[f"{name}_mean_wait"] = statistics.fmean(waits[priority])
        figures[f"{name}_p99_wait"] = _p99(waits[priority])
        figures[f"{name}_mean_idle"] = statistics.fmean(idle[priority])
    return figures


def row(name: str, runs: Sequence[Figures]) -> Json:
    """The mean of each figure over the runs that have it, and under `runs` each run's figures."""
    keys = dict.fromkeys(key for run in runs for key in run)
    means = {key: statistics.fmean(run[key] for run in runs if key in run) for key in keys}
    return {"name": name, **_rounded(means), "runs": list(map(_rounded, runs))}


def _rounded(figures: Figures) -> Figures:
    return {key: round(value, 3) for key, value in figures.items()}


def _first_wait(job: Job, history: History, until: float) -> float:
    runs = history.get(job.gang.name)
    return ((runs[0].began if runs else until) - job.submitted) / HOUR


def _p99(values: list[float]) -> float:
    return sorted(values)[int(0.99 * len(values))]
