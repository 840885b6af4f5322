"""Two textbook policies to compare with. They ignore queues and priorities, and evict nothing."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from benchmarks.busy.workload import GPUS_PER_NODE, Gang
from benchmarks.sharing.figures import History, Run
from benchmarks.sharing.workload import Job, Workload
from scheduler.arrays import Ints


class _Running(NamedTuple):
    ends: float
    gang: Gang
    latest_end: float
    """By its declared run time."""
    nodes: Ints


class _Reservation(NamedTuple):
    begins: float
    spare: Ints
    """By node, the GPUs that will be free beside the reserved job."""


def greedy(workload: Workload) -> History:
    """Start whatever fits, oldest first, on the first nodes that have room."""
    return _Replay(workload, reserves=False).run()


def easy(workload: Workload) -> History:
    """EASY backfill: the same, but no job may delay the oldest one that waits.

    A job that declares no run time is taken to need as long as the longest job, as under a
    cluster's time limit.
    """
    return _Replay(workload, reserves=True).run()


class _Replay:
    def __init__(self, workload: Workload, *, reserves: bool) -> None:
        self._workload = workload
        self._reserves = reserves
        self._time_limit = max(job.gang.run_time for job in workload.jobs)
        self._free: Ints = np.full(workload.nodes, GPUS_PER_NODE)
        self._running: list[_Running] = []
        self._history: History = {}

    def run(self) -> History:
        to_come, running = self._workload.jobs[::-1], self._running
        waiting: list[Job] = []
        while True:
            arrival = to_come[-1].submitted if to_come else math.inf
            now = min(arrival, running[0].ends) if running else arrival
            if now >= self._workload.seconds:
                return self._history
            while running and running[0].ends == now:
                ended = heapq.heappop(running)
                self._free[ended.nodes] += ended.gang.gpus
            while to_come and to_come[-1].submitted == now:
                waiting.append(to_come.pop())
            waiting = self._start_some(waiting, now)

    def _start_some(self, waiting: list[Job], now: float) -> list[Job]:
        """Returns those that still wait."""
        left: list[Job] = []
        reservation = None
        for job in waiting:
            gang, latest_end = job.gang, now + (job.declared or self._time_limit)
            limits = [self._free]
            if reservation and latest_end > reservation.begins:
                limits.append(reservation.spare)
            nodes = _first_fit(gang, np.min(limits, axis=0))
            if nodes is None:
                if self._reserves and not left:
                    reservation = self._reserve(gang)
                left.append(job)
                continue
            for gpus in limits:
                gpus[nodes] -= gang.gpus
            ends = now + gang.run_time
            heapq.heappush(self._running, _Running(ends, gang, latest_end, nodes))
            self._history[gang.name] = [Run(now, ends)]
        return left

    def _reserve(self, gang: Gang) -> _Reservation | None:
        spare = self._free.copy()
        for other in sorted(self._running, key=lambda each: each.latest_end):
            spare[other.nodes] += other.gang.gpus
            if (nodes := _first_fit(gang, spare)) is not None:
                spare[nodes] -= gang.gpus
                return _Reservation(other.latest_end, spare)
        return None


def _first_fit(gang: Gang, free: Ints) -> Ints | None:
    """One node for each pod. A pod of a gang takes more than half a node."""
    nodes = np.flatnonzero(free >= gang.gpus)[: gang.pods]
    return nodes if len(nodes) == gang.pods else None
