"""Kubernetes events: written last, with repeats folded together, from a bounded buffer."""

import logging
import time
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any, NamedTuple

from prometheus_client import Counter

from pyroclast.api.core import EVENTS, Event
from pyroclast.api.meta import Json, Object, Resource, rfc3339
from pyroclast.kube.client import Client
from pyroclast.kube.errors import KubeError, NotFoundError
from pyroclast.kube.workqueue import WorkQueue

log = logging.getLogger(__name__)

_LONGEST_MESSAGE = 1024
_DROPPED = Counter("pyroclast_events_dropped", "Events that could not be written.")


class _Subject(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str


@dataclass
class _Series:
    subject: _Subject
    type: str
    reason: str
    message: str
    count: int = 0
    written_count: int = 0
    written_at: float = 0.0
    stored: Event | None = None


class Recorder:
    """Recording never blocks or fails. `run` does the writing."""

    def __init__(
        self, client: Client, component: str, *, capacity: int = 8192, repeat_every: float = 30
    ) -> None:
        self._client = client
        self._component = component
        self._capacity = capacity
        self._repeat_every = repeat_every
        self._series: OrderedDict[str, _Series] = OrderedDict()
        self._queue = WorkQueue("events")
        self._unwritten: set[str] = set()

    def normal(self, resource: Resource[Any], about: Object, reason: str, message: str) -> None:
        self._record(resource, about, "Normal", reason, message)

    def warning(self, resource: Resource[Any], about: Object, reason: str, message: str) -> None:
        self._record(resource, about, "Warning", reason, message)

    async def run(self) -> None:
        await self._queue.run(self._write, workers=2)

    def _record(
        self, resource: Resource[Any], about: Object, kind: str, reason: str, message: str
    ) -> None:
        meta = about.metadata
        message = message[:_LONGEST_MESSAGE]
        key = f"{meta.uid} {reason} {message}"
        if key not in self._unwritten and len(self._unwritten) >= self._capacity:
            _DROPPED.inc()
            return
        subject = _Subject(resource.api_version, resource.kind, meta.namespace, meta.name, meta.uid)
        series = self._series.setdefault(key, _Series(subject, kind, reason, message))
        series.count += 1
        self._series.move_to_end(key)
        if len(self._series) > self._capacity:
            self._series.popitem(last=False)
        self._unwritten.add(key)
        self._queue.add(key)

    async def _write(self, key: str) -> float | None:
        series = self._series.get(key)
        if series and (wait := series.written_at + self._repeat_every - time.time()) > 0:
            return wait
        self._unwritten.discard(key)
        if series is None or series.count == series.written_count:
            return None
        await self._client.lull(at_most=0.25)
        series.written_count, series.written_at = series.count, time.time()
        try:
            series.stored = await self._store(series)
        except KubeError as error:
            _DROPPED.inc()
            # A namespace that is going away refuses events. That we lack the right is news.
            level = logging.WARNING if "is forbidden: User" in str(error) else logging.DEBUG
            log.log(level, "event dropped", extra={"reason": series.reason, "error": str(error)})
        return None

    async def _store(self, series: _Series) -> Event:
        latest = {"count": series.count, "lastTimestamp": rfc3339(series.written_at)}
        if series.stored:
            try:
                return await self._client.patch(EVENTS, series.stored, latest)
            except NotFoundError:
                pass  # events expire
        return await self._client.create(EVENTS, self._body(series) | latest)

    def _body(self, series: _Series) -> Json:
        subject = series.subject
        return {
            "metadata": {
                "name": f"{subject.name[:230].rstrip('.-')}.{time.time_ns():x}",
                "namespace": subject.namespace or "default",
            },
            "involvedObject": {
                "apiVersion": subject.api_version,
                "kind": subject.kind,
                "namespace": subject.namespace,
                "name": subject.name,
                "uid": subject.uid,
            },
            "type": series.type,
            "reason": series.reason,
            "message": series.message,
            "firstTimestamp": rfc3339(series.written_at),
            "source": {"component": self._component},
        }
