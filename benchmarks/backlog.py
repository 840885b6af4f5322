"""What Jobs that wait on a full cluster cost: at rest, when room is freed, and at a restart."""

import argparse
import asyncio
import statistics
import time

import uvloop

from benchmarks import live, meters, work
from benchmarks.contenders import Figures, Pyroclast, medians
from benchmarks.report import BenchmarkError, Report, positive, progress
from pyroclast.api import names
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Json
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS, PodGroup, Verdict
from sandbox.folder import Sandbox
from sandbox.nodes import builder

_NODES = 10
_PODS_PER_NODE = 4
_FREED = 8
"""Twice as many as have their pods ready, so that refilling also admits and creates."""
_PROCESSES = ("controllers", "scheduler")
_PATIENCE = 180


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--waiting", type=positive, nargs="+", default=[1000, 10000], help="the sizes to compare"
    )
    parser.add_argument("--rest", type=positive, default=10, help="seconds to watch it at rest")
    parser.add_argument("--runs", type=positive, default=3, help="report the median of so many")


def run(options: argparse.Namespace) -> Report:
    nodes = (builder.node(f"node-{at}", cpu=_PODS_PER_NODE) for at in range(_NODES))
    with Pyroclast().cluster(nodes) as sandbox:
        backlog = _Backlog(sandbox)
        rows = [backlog.study(n, options.rest, options.runs) for n in sorted(set(options.waiting))]
    small, large = rows[0], rows[-1]
    figures = {
        "writes_at_rest": max(run["writes_at_rest"] for row in rows for run in row["runs"]),
        "percent_of_a_core": large["percent_of_a_core"],
        "backlog_growth": round(large["waiting"] / small["waiting"], 2),
        "refill_growth": round(large["refill_ms"] / small["refill_ms"], 2),
        "memory_growth": round(large["peak_megabytes"] / small["peak_megabytes"], 2),
        "restart_growth": round(large["restart_seconds"] / small["restart_seconds"], 2),
        "runs": options.runs,
    }
    return Report(figures, rows)


class _Backlog:
    """One-pod Jobs that never end, each of which takes a quarter of a node."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._processes = [sandbox.process(name) for name in _PROCESSES]
        self._made = self._deleted = 0

    def study(self, waiting: int, rest: float, runs: int) -> Json:
        found = []
        for run in range(runs):
            progress(f"{waiting} waiting Jobs, run {run + 1} of {runs}")
            uvloop.run(self._top_up(waiting))
            found.append(self._at_rest(rest) | self._disturbed())
        found = [{name: round(value, 3) for name, value in each.items()} for each in found]
        return {"waiting": waiting, **medians(found), "runs": found}

    async def _top_up(self, waiting: int) -> None:
        """Returns once each of them says why it waits."""
        pod, first = work.template(work.SMALL), self._made
        self._made = self._deleted + _NODES * _PODS_PER_NODE + waiting
        async with live.connect(self._sandbox) as client:
            bodies = (work.job(f"job-{at}", 1, pod) for at in range(first, self._made))
            await asyncio.gather(*(client.create(JOBS, body) for body in bodies))
            async with live.recording(client, POD_GROUPS) as seen:
                await seen.until(waiting, _explained, _PATIENCE)

    def _at_rest(self, seconds: float) -> Figures:
        written = meters.writes_at_rest(self._sandbox)
        used = sum(map(meters.cpu_seconds, self._processes))
        time.sleep(seconds)
        used = sum(map(meters.cpu_seconds, self._processes)) - used
        return {
            "writes_at_rest": (meters.writes(self._sandbox) - written).total(),
            "percent_of_a_core": 100 * used / seconds,
            "peak_megabytes": sum(map(meters.peak_megabytes, self._processes)),
        }

    def _disturbed(self) -> Figures:
        refills = []
        for _ in range(3):
            refills.append(uvloop.run(self._refill(_FREED)))
            meters.writes_at_rest(self._sandbox, quiet=1.5)
        for process in self._processes:
            process.stop(grace=10)
        began = time.monotonic()
        for process in self._processes:
            process.start()
        uvloop.run(self._refill(_FREED))
        return {
            "refill_ms": 1000 * statistics.median(refills),
            "restart_seconds": time.monotonic() - began,
        }

    async def _refill(self, count: int) -> float:
        """Delete some running Jobs, and return the seconds until as many others are bound."""
        async with live.connect(self._sandbox) as client, live.recording(client, PODS) as seen:
            running = [pod for pod in seen.objects.values() if live.is_bound(pod)]
            if len(running) != _NODES * _PODS_PER_NODE:
                raise BenchmarkError(f"the cluster is not full: {len(running)} pods are bound")
            names_of = (pod.metadata.labels[names.JOB_NAME] for pod in running[:count])
            jobs = [await client.get(JOBS, "default", name) for name in names_of]
            began = time.monotonic()
            await asyncio.gather(*(client.delete(JOBS, job) for job in jobs if job))
            self._deleted += count
            return await seen.until(len(running) + count, live.is_bound, _PATIENCE) - began


def _explained(group: PodGroup) -> bool:
    return group.verdict(Verdict.UNSCHEDULABLE) is not None
