"""Plays the model forward: pods end when declared, and waiting jobs take what they free.

As in the scheduler, the queue that uses least goes first, a job may pass one that does not fit,
and one job at a time, the first of its queue, has a reservation so that it is not passed for ever.
"""

import math
from bisect import insort
from collections.abc import Iterator
from operator import attrgetter

import numpy as np

from scheduler.arrays import Ints, Mask, Scores
from scheduler.engine.explain.starts.accounts import JobCharges, give_back
from scheduler.engine.explain.starts.model import NO_QUEUE, Model, Release, WaitingJob

_MANY = 1e6
_TIME = attrgetter("at")


class Playback:
    """It changes the model. Its generators give a rough count of the work that they have done."""

    def __init__(self, model: Model) -> None:
        self.starts: dict[int, float] = {}
        """By index in the model's jobs."""
        self._model, self._queues, jobs = model, model.queues, model.jobs
        self._now = model.now
        model.needs = np.asfortranarray(model.needs)
        self._releases = sorted([*model.releases, *_ends_of_maintenance(model)], key=_TIME)
        self._next = 0
        self._queue_of = np.array([job.queue for job in jobs], np.int64)
        self._shape_of = np.array([job.shape for job in jobs], np.int64)
        self._pods = np.array([job.pods for job in jobs], np.int64)
        self._charges = np.array([job.charge for job in jobs])
        self._accounts = JobCharges([job.accounts for job in jobs])
        self._run_times = np.array([job.run_time for job in jobs])
        self._waiting = np.ones(len(jobs), bool)
        self._unplannable = np.zeros(len(jobs), bool)
        self._usable = model.suitable & ~model.devices_full
        self._slots = np.zeros(len(model.needs))
        """By shape, how many such pods would fit now."""

    def run(self) -> Iterator[float]:
        for shape in range(len(self._slots)):
            self._slots[shape] = self._slots_by_node(shape).sum()
            yield 1
        while self._waiting.any() and self._next < len(self._releases):
            self._now = self._releases[self._next].at
            while self._next < len(self._releases) and self._releases[self._next].at == self._now:
                self._apply(self._releases[self._next], 1)
                self._next += 1
                yield 0.7
            while (index := self._best_that_fits()) is not None:
                slots = self._slots_by_node(self._shape_of[index])
                self._start(index, self._now, self._in_service(slots, index, self._now))
                yield 2
            if (index := self._due_a_reservation()) is not None:
                yield from self._reserve(index)

    def _best_that_fits(self) -> int | None:
        queues = self._queues
        fitting = np.flatnonzero(self._waiting & (self._slots[self._shape_of] >= self._pods))
        fitting = self._clear_of_maintenance(fitting)
        if not len(fitting):
            return None
        left = (queues.limits - queues.used)[queues.paths].min(axis=1)
        charges, of = self._charges[fitting], self._queue_of[fitting]
        allowed = ((charges <= left[of]) | (charges == 0)).all(axis=1)
        allowed &= self._accounts.within(self._model.accounts_left, fitting)
        if (fifo := queues.fifo[of]).any():
            is_next = np.isin(fitting, self._firsts()) & (queues.reserved_until[of] <= self._now)
            allowed &= ~fifo | is_next
        return self._best(fitting[allowed])

    def _clear_of_maintenance(self, jobs: Ints) -> Ints:
        """Those of the jobs that fit now without the nodes that maintenance keeps them off."""
        model = self._model
        if (windows := model.windows) is None or not len(jobs):
            return jobs
        shapes, of_job = np.unique(self._shape_of[jobs], return_inverse=True)
        there = _slots(model.free[windows.rows], model.needs[shapes][:, None])
        there = there * self._usable[np.ix_(shapes, windows.rows)]
        lost = (there[of_job] * windows.closed(self._now, self._run_times[jobs])).sum(axis=1)
        clear: Ints = jobs[self._slots[self._shape_of[jobs]] - lost >= self._pods[jobs]]
        return clear

    def _in_service(self, slots: Scores, index: int, at: float) -> Scores:
        """Changes `slots`, which is by node, to those that the job may take at that time."""
        if windows := self._model.windows:
            slots[windows.rows[windows.closed(at, self._run_times[[index]])[0]]] = 0
        return slots

    def _firsts(self) -> Ints:
        """The first waiting job of each queue."""
        waiting = np.flatnonzero(self._waiting & ~self._unplannable)
        return waiting[np.unique(self._queue_of[waiting], return_index=True)[1]]

    def _best(self, jobs: Ints) -> int | None:
        if not len(jobs):
            return None
        queues, of = self._queues, self._queue_of[jobs]
        shares = (queues.used / self._model.capacity).max(axis=1) / queues.weights
        return int(jobs[np.lexsort((jobs, shares[of], -queues.priorities[of]))[0]])

    def _due_a_reservation(self) -> int | None:
        if (self._queues.reserved_until > self._now).any():
            return None
        firsts = self._firsts()
        return self._best(firsts[self._accounts.within(self._model.accounts_left, firsts)])

    def _reserve(self, index: int) -> Iterator[float]:
        """Look ahead to when the job will fit, and take those resources for it now."""
        model, queues, job = self._model, self._queues, self._model.jobs[index]
        free, path = model.free.copy(), queues.paths[job.queue]
        need, suitable = model.needs[job.shape], model.suitable[job.shape]
        usable = self._usable[job.shape].copy()
        left = (queues.limits - queues.used)[path]
        slots, accounts_left = self._slots[job.shape], model.accounts_left.copy()
        yield 2
        for position in range(self._next, len(self._releases)):
            release = self._releases[position]
            rows = release.rows
            before = free[rows]
            free[rows] = after = before + release.amounts
            old, new = _slots(np.stack((before, after)), need)
            slots -= old @ usable[rows]
            usable[rows] |= suitable[rows] & self._frees_devices(release)
            slots += new @ usable[rows]
            left[(path[:, None] == queues.paths[release.queue]).any(axis=1)] += release.charge
            give_back(accounts_left, release.accounts, 1)
            allowed = all(value <= accounts_left[number] for number, value in job.accounts)
            if allowed and slots >= job.pods and ((job.charge <= left) | (job.charge == 0)).all():
                by_node = self._in_service(_slots(free, need) * usable, index, release.at)
                if by_node.sum() >= job.pods:
                    queues.reserved_until[job.queue] = release.at
                    self._start(index, release.at, by_node)
                    return
            yield 0.3
        self._unplannable[index] = True
        if queues.fifo[job.queue]:
            self._waiting[self._queue_of == job.queue] = False

    def _start(self, index: int, at: float, slots: Scores) -> None:
        """Take the fullest nodes on which the job fits, given each one's slots when it starts."""
        job: WaitingJob = self._model.jobs[index]
        rows = np.flatnonzero(slots)
        rows = rows[np.argsort(slots[rows], kind="stable")[: job.pods]]
        pods = np.diff(np.minimum(slots[rows].cumsum(), job.pods), prepend=0)
        amounts = np.outer(pods[pods > 0], self._model.needs[job.shape])
        end = at + job.run_time
        release = Release(
            end, rows[pods > 0].tolist(), amounts, job.queue, job.charge, job.accounts
        )
        self._apply(release, -1)
        if end < math.inf:
            insort(self._releases, release, lo=self._next, key=_TIME)
        self._waiting[index] = False
        self.starts[index] = at

    def _apply(self, release: Release, sign: int) -> None:
        model, rows = self._model, release.rows
        before = model.free[rows]
        model.free[rows] = after = before + sign * release.amounts
        old, new = _slots(np.stack((before, after))[:, :, None], model.needs)
        self._slots -= (old * self._usable[:, rows].T).sum(axis=0)
        if sign > 0:
            self._usable[:, rows] |= model.suitable[:, rows] & self._frees_devices(release)
        self._slots += (new * self._usable[:, rows].T).sum(axis=0)
        path = self._queues.paths[release.queue]
        self._queues.used[path[path != NO_QUEUE]] -= sign * release.charge
        give_back(model.accounts_left, release.accounts, sign)

    def _frees_devices(self, release: Release) -> Mask:
        return np.asarray(release.amounts[:, self._model.of_devices].any(axis=1))

    def _slots_by_node(self, shape: int) -> Scores:
        return np.where(self._usable[shape], _slots(self._model.free, self._model.needs[shape]), 0)


def _ends_of_maintenance(model: Model) -> list[Release]:
    """They free nothing, but jobs may start then."""
    nothing = np.zeros((0, len(model.capacity)))
    ends = set(model.windows.ends.tolist()) if model.windows else ()
    return [Release(end, [], nothing, NO_QUEUE, np.zeros_like(model.capacity)) for end in ends]


def _slots(free: Scores, needs: Scores) -> Scores:
    """How many pods fit in what is free. A resource that they do not need sets no limit."""
    slots: Scores = np.array(_MANY)
    for resource in range(needs.shape[-1]):  # NumPy is slow to reduce a short axis
        need = needs[..., resource]
        if need.any():
            fitting = free[..., resource] / np.maximum(need, 1) + (need == 0) * 1e18
            slots = np.minimum(slots, fitting)
    return np.floor(np.maximum(slots, 0)) + np.zeros(free.shape[:-1])
