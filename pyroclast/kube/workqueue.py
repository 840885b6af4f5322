"""A queue of keys, each worked on by one worker at a time and retried with back-off."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Awaitable, Callable

from prometheus_client import Counter, Gauge

from pyroclast.kube.errors import AlreadyExistsError, ConflictError, KubeError, NotFoundError

log = logging.getLogger(__name__)

Reconcile = Callable[[str], Awaitable[float | None]]
"""Brings one key up to date. Returns seconds until it is due again, or None; raises to retry."""

_DEPTH = Gauge("pyroclast_workqueue_depth", "Objects waiting for a controller.", ["name"])
_RETRIES = Counter(
    "pyroclast_workqueue_retries",
    "Times that a controller failed on an object and will retry.",
    ["name"],
)


class WorkQueue:
    """A key added many times is worked once; added while being worked, it is worked once more."""

    def __init__(self, name: str, *, first_retry: float = 0.02, longest_retry: float = 30) -> None:
        self._name = name
        self._first_retry = first_retry
        self._longest_retry = longest_retry
        self._urgent: OrderedDict[str, None] = OrderedDict()
        self._ordinary: OrderedDict[str, None] = OrderedDict()
        self._ready = asyncio.Semaphore(0)
        """Counts the keys in those two lines."""
        self._wanted: dict[str, bool] = {}
        """The keys that were added since work on them last began, and whether each is urgent."""
        self._working: set[str] = set()
        self._timers: dict[str, tuple[float, asyncio.Handle]] = {}
        self._backoff: dict[str, float] = {}
        _DEPTH.labels(name).set_function(lambda: len(self._urgent) + len(self._ordinary))

    def add(self, key: str, *, urgent: bool = False) -> None:
        """An `urgent` key goes ahead of all that are not."""
        if key not in self._wanted:
            self._wanted[key] = urgent
            if key not in self._working:
                self._line_up(key)
        elif urgent:
            self._wanted[key] = True
            if key in self._ordinary:
                self._urgent[key] = self._ordinary.pop(key)

    def add_after(self, key: str, seconds: float) -> None:
        """Add the key later. Of two pending times, the earlier stands."""
        loop = asyncio.get_running_loop()
        due = loop.time() + seconds
        if key in self._timers:
            pending, timer = self._timers[key]
            if pending <= due:
                return
            timer.cancel()
        # The time is kept here, because uvloop's handle for a very short delay has none.
        self._timers[key] = due, loop.call_at(due, self._fire, key)

    async def run(self, reconcile: Reconcile, workers: int = 1) -> None:
        async with asyncio.TaskGroup() as group:
            for _ in range(workers):
                group.create_task(self._work(reconcile))

    def _line_up(self, key: str) -> None:
        (self._urgent if self._wanted[key] else self._ordinary)[key] = None
        self._ready.release()

    def _fire(self, key: str) -> None:
        self._timers.pop(key, None)
        self.add(key)

    async def _work(self, reconcile: Reconcile) -> None:
        while True:
            await self._ready.acquire()
            key, _ = (self._urgent or self._ordinary).popitem(last=False)
            del self._wanted[key]
            self._working.add(key)
            try:
                delay = await reconcile(key)
                self._backoff.pop(key, None)
            except Exception as error:
                delay = self._failed(key, error)
            self._working.discard(key)
            if key in self._wanted:
                self._line_up(key)
            if delay is not None:
                self.add_after(key, delay)
            await asyncio.sleep(0)  # work that needs no I/O must not starve the watches

    def _failed(self, key: str, error: Exception) -> float:
        about = {"queue": self._name, "object": key, "error": str(error)}
        if isinstance(error, ConflictError | AlreadyExistsError | NotFoundError):
            log.debug("acted on a stale copy; retrying", extra=about)
        else:
            unexpected = None if isinstance(error, KubeError) else error
            log.warning("work failed; retrying", extra=about, exc_info=unexpected)
        _RETRIES.labels(self._name).inc()
        delay = self._backoff.get(key, self._first_retry)
        self._backoff[key] = min(delay * 2, self._longest_retry)
        return delay
