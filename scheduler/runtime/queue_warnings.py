"""Writes on each Queue which of its settings have no effect: in its status, and as events."""

import contextlib
import functools
from collections.abc import Awaitable, Callable

from pyroclast.api.core import NODES, PRIORITY_CLASSES, Node
from pyroclast.api.meta import Object
from pyroclast.api.queue import QUEUES, Queue
from pyroclast.api.resource_slices import RESOURCE_SLICES, ResourceSlice
from pyroclast.gpus.claimed_cards import models_in
from pyroclast.gpus.shares import models_of
from pyroclast.kube.errors import ConflictError, NotFoundError
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime
from scheduler.config.queue_warnings import queue_warnings
from scheduler.engine.loop import Engine

_ALL = "all"
_AFTER_AN_EDIT = 0.2
_AFTER_OTHER_CHANGES = 5.0


class QueueWarnings:
    def __init__(
        self,
        runtime: Runtime,
        engine: Callable[[], Awaitable[Engine]],
        writes_queues: Callable[[], bool],
    ) -> None:
        self._writes_queues = writes_queues
        self._runtime = runtime
        self._engine = engine
        self._queues, self._nodes = runtime.informer(QUEUES), runtime.informer(NODES)
        self._slices = runtime.informer(RESOURCE_SLICES)
        self._work = WorkQueue("queue-warnings")
        self._queues.subscribe(self._queue_changed)
        self._nodes.subscribe(self._other_changed)
        self._slices.subscribe(self._other_changed)
        runtime.informer(PRIORITY_CLASSES).subscribe(self._other_changed)

    async def run(self) -> None:
        await self._work.run(self._write)

    def review(self) -> None:
        """Call this when the configuration has changed."""
        self._work.add_after(_ALL, _AFTER_AN_EDIT)

    def _queue_changed(self, old: Queue | None, new: Queue | None) -> None:
        if new and not (old and _reviewed(old) == _reviewed(new)):
            self.review()

    def _other_changed(self, old: Object | None, new: Object | None) -> None:
        if not (old and new and _described(old) == _described(new)):
            self._work.add_after(_ALL, _AFTER_OTHER_CHANGES)

    def _models(self) -> set[str]:
        return models_of(self._nodes.objects.values()) | models_in(self._slices.objects.values())

    async def _write(self, _: str) -> None:
        models = functools.cache(self._models)
        for queue in list(self._queues.objects.values()) if self._writes_queues() else ():
            found = queue_warnings(queue, await self._engine(), models)
            if found == queue.status.warnings:
                continue
            body = {"status": {"warnings": found or None}}
            with contextlib.suppress(NotFoundError, ConflictError):
                written = await self._runtime.client.patch(QUEUES, queue, body, sub="status")
                self._queues.remember(written)
            for warning in found:
                if warning not in queue.status.warnings:
                    self._runtime.events.warning(QUEUES, queue, "SettingIgnored", warning)


def _reviewed(queue: Queue) -> object:
    return queue.spec, _described(queue), queue.status.warnings


def _described(each: Object) -> object:
    if isinstance(each, ResourceSlice):
        return each.spec
    offered = each.status.allocatable if isinstance(each, Node) else None
    return each.metadata.labels, each.metadata.annotations, offered
