"""The engine behind a stopwatch. Every call that the benchmark makes goes through here."""

import gc
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from pyroclast.api.meta import Object, Resource
from scheduler.config.assembly import assemble
from scheduler.engine.decisions import Outcome
from scheduler.engine.explain.live import Asked

R = TypeVar("R")


class Call(NamedTuple):
    seconds: float = 0
    name: str = ""


class Cost(NamedTuple):
    seconds: float
    """Of CPU time, in all engine calls together."""
    attempts: int
    longest: Call
    longest_without_gc: float
    """The seconds of the longest call, had Python's garbage collector never paused one."""


class _CollectorClock:
    """The CPU seconds that garbage collection has taken since this module was imported."""

    def __init__(self) -> None:
        self.seconds = 0.0
        gc.callbacks.append(self._note)

    def _note(self, phase: str, _: object) -> None:
        self.seconds += time.process_time() * (1 if phase == "stop" else -1)


_COLLECTOR = _CollectorClock()


class TimedEngine:
    def __init__(self, configuration: str) -> None:
        self._engine = assemble(configuration).engine
        self._seconds = 0.0
        self._attempts_before = 0
        self._longest = Call()
        self._longest_without_gc = 0.0

    def observe(
        self, resource: Resource[Any], old: Object | None, new: Object | None, now: float
    ) -> None:
        self._timed(self._engine.observe, resource, old, new, now)

    def step(self, now: float) -> Outcome:
        return self._timed(self._engine.step, now)

    def admitted(self, key: str) -> bool:
        status = self._timed(self._engine.status, key)
        return status is not None and status.admitted

    def ask(self, asked: Asked) -> None:
        self._timed(self._engine.ask, asked)

    def lap(self) -> Cost:
        """The cost since the previous lap."""
        attempts = self._engine.attempts - self._attempts_before
        cost = Cost(self._seconds, attempts, self._longest, self._longest_without_gc)
        self._attempts_before += attempts
        self._seconds, self._longest, self._longest_without_gc = 0.0, Call(), 0.0
        return cost

    def _timed(self, method: Callable[..., R], *arguments: object) -> R:
        collected, began = _COLLECTOR.seconds, time.process_time()
        result = method(*arguments)
        seconds = time.process_time() - began
        self._seconds += seconds
        own = seconds - (_COLLECTOR.seconds - collected)
        self._longest_without_gc = max(self._longest_without_gc, own)
        if seconds > self._longest.seconds:
            self._longest = Call(seconds, method.__name__)
        return result
