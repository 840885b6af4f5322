"""Shows whether the source of the nodes' load works: in the log, as an event, and as metrics."""

import asyncio
import logging
from collections.abc import Callable, Coroutine

from scheduler.plugins.load.sampler import Sampler
from scheduler.runtime import metrics

log = logging.getLogger(__name__)

Warn = Callable[[str, list[str]], Coroutine[None, None, None]]


class LoadSource:
    """One for each engine."""

    def __init__(self, sampler: Sampler | None, warn: Warn) -> None:
        self._sampler = sampler
        self._warn = warn
        self._problem: str | None = None
        self._changed = False
        metrics.SOURCE_UP.clear()
        metrics.UNKNOWN_LOAD.clear()
        if sampler:
            sampler.samples.listeners.append(self._note_change)

    def report(self, tasks: asyncio.TaskGroup) -> None:
        """Call this between steps. A failure is told of once, and so is its end."""
        if not (self._changed and (sampler := self._sampler)):
            return
        self._changed = False
        metrics.SOURCE_UP.labels(sampler.type).set(not sampler.problem)
        metrics.UNKNOWN_LOAD.labels(sampler.type).set(sampler.samples.unknown())
        before, self._problem = self._problem, sampler.problem
        if sampler.problem and sampler.problem != before:
            message = f"No node's load is known: the source {sampler.type} {sampler.problem}"
            tasks.create_task(self._warn("MetricsUnavailable", [message]))
        elif before and not sampler.problem:
            log.info("the source of metrics works again", extra={"type": sampler.type})

    def _note_change(self) -> None:
        self._changed = True
