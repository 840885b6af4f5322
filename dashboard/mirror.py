"""The live copy of the cluster that all viewers share, watched with the process's credentials.

Pages never read it directly, but through a `Sight`, which checks the viewer's rights first.
"""

import asyncio
import functools
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from werkzeug.exceptions import ServiceUnavailable

from dashboard import rows
from dashboard.access import Viewer
from pyroclast.api import core, job, pod, podgroup, queue, resource_claims, resource_slices
from pyroclast.api.meta import Object, Resource, T
from pyroclast.client.served import as_served
from pyroclast.kube import calls
from pyroclast.kube.client import Client
from pyroclast.kube.informer import Informer

Row = TypeVar("Row")

_SYNC_TIMEOUT = 5
_STALLED_AFTER = 12
"""Seconds of silence after which a watch counts as dead."""
_REFUSED_FOR_GOOD = 30
"""Seconds after which a refusal is believed. An API server that is starting refuses everyone."""
_KINDS_LOOKED_FOR_EVERY = 30


@dataclass(frozen=True, eq=False)
class Kind(Generic[Row]):
    resource: Resource[Any]
    row: Callable[[Any], Row]


JOBS = Kind(job.JOBS, rows.job_row)
GROUPS = Kind(podgroup.POD_GROUPS, rows.group_row)
PODS = Kind(pod.PODS, rows.pod_row)
NODES = Kind(core.NODES, rows.node_row)


@functools.cache
def _whole(resource: Resource[T]) -> Kind[T]:
    return Kind(resource, lambda each: each)


QUEUES = _whole(queue.QUEUES)
SLICES = _whole(resource_slices.RESOURCE_SLICES)
TAINT_RULES = _whole(resource_slices.DEVICE_TAINT_RULES)
CLAIMS = _whole(resource_claims.RESOURCE_CLAIMS)
TEMPLATES = _whole(resource_claims.CLAIM_TEMPLATES)


class _Table(Generic[Row]):
    """One kind's rows. The watching thread writes; readers take atomic copies."""

    def __init__(self, kind: Kind[Row], client: Client, namespace: str) -> None:
        self.synced = threading.Event()
        self.informer = Informer(client, kind.resource, namespace, stalled_after=_STALLED_AFTER)
        self.informer.list_after_failure = True
        self.refused_since: float | None = None
        self._kind = kind
        self._namespaces: dict[str, dict[str, Row]] = {}

    def rows(self, namespace: str) -> list[Row]:
        held = self._namespaces.copy()
        parts = [held.get(namespace, {})] if namespace else held.values()
        return [row for part in parts for row in part.copy().values()]

    async def follow(self) -> None:
        self.informer.subscribe(self._change)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.informer.run())
            await self.informer.synced.wait()
            self.synced.set()

    def _change(self, old: Object | None, new: Object | None) -> None:
        if new:
            part = self._namespaces.setdefault(new.metadata.namespace, {})
            part[new.metadata.name] = self._kind.row(new)
        elif old:
            part = self._namespaces[old.metadata.namespace]
            part.pop(old.metadata.name, None)
            if not part:
                del self._namespaces[old.metadata.namespace]


class Mirror:
    """Watches a kind everywhere if the process may, and otherwise in each namespace asked for."""

    def __init__(self, own: Viewer) -> None:
        self._own = own
        self._tables: dict[tuple[Kind[Any], str], _Table[Any]] = {}
        self._lock = threading.Lock()
        self._served = functools.lru_cache(maxsize=16)(self._look_for)
        self._loop = asyncio.new_event_loop()
        self._client = self._loop.run_until_complete(self._connect())
        self._watches: dict[_Table[Any], Future[None]] = {}
        threading.Thread(target=self._loop.run_forever, name="mirror", daemon=True).start()

    def rows(self, kind: Kind[Row], namespace: str = "") -> list[Row]:
        """Everything of a kind in one namespace, or in all."""
        client = self._own.client
        table = self.watch(kind, "") or self.watch(kind, namespace)
        if table is None:
            return [kind.row(each) for each in client.list(kind.resource, namespace)]
        if not table.synced.is_set():
            # An informer retries silently, so make one call that raises the error, if any.
            client.send(calls.page(kind.resource, namespace, {"limit": "1"}, ""))
            if not table.synced.wait(_SYNC_TIMEOUT):
                raise ServiceUnavailable(f"Still reading the cluster's {kind.resource.kind}s.")
        return table.rows(namespace)

    def as_served(self, kind: Kind[Row]) -> Kind[Row] | None:
        """For a kind whose rows are whole objects. None if the cluster lacks it."""
        return self._served(int(time.monotonic() / _KINDS_LOOKED_FOR_EVERY), kind)

    def may_list(self, kind: Kind[Any], namespace: str) -> bool:
        return self._own.may("list", kind.resource, namespace)

    def _look_for(self, _period: int, kind: Kind[Any]) -> Kind[Any] | None:
        served = as_served(self._own.client, kind.resource)
        return _whole(served) if served else None

    def watch(self, kind: Kind[Row], namespace: str) -> _Table[Row] | None:
        """Follow a kind for as long as the process may."""
        allowed = all(self._own.may(verb, kind.resource, namespace) for verb in ("list", "watch"))
        with self._lock:
            table, now = self._tables.get((kind, namespace)), time.monotonic()
            if allowed and not table:
                table = self._tables[kind, namespace] = _Table(kind, self._client, namespace)
                self._watches[table] = asyncio.run_coroutine_threadsafe(table.follow(), self._loop)
            if table and allowed:
                table.refused_since = None
            elif table and table.refused_since is None:
                table.refused_since = now
            elif table and now - (table.refused_since or now) > _REFUSED_FOR_GOOD:
                self._watches.pop(self._tables.pop((kind, namespace))).cancel()
            return self._tables.get((kind, namespace))

    def stale_for(self, namespace: str = "") -> float | None:
        """The age in seconds of the namespace's oldest copy, if any has fallen behind."""
        ages = (
            table.informer.stale_for()
            for (_, covered), table in self._tables.copy().items()
            if covered in ("", namespace) and table.synced.is_set()
        )
        return max((age for age in ages if age is not None), default=None)

    def watched(self, kind: Kind[Row]) -> dict[str, list[Row]]:
        """The rows of each namespace whose copy is current; those of all are under ""."""
        return {
            namespace: table.rows(namespace)
            for (each, namespace), table in self._tables.copy().items()
            if each is kind and table.synced.is_set() and table.informer.stale_for() is None
        }

    async def _connect(self) -> Client:
        return Client(self._own.client.connection)
