"""The live copy of the cluster that all viewers share, watched with the process's credentials.

Pages never read it directly, but through a `Sight`, which checks the viewer's rights first.
"""

import asyncio
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from werkzeug.exceptions import ServiceUnavailable

from dashboard import rows
from dashboard.access import Viewer
from pyroclast.api import core, job, pod, podgroup, queue
from pyroclast.api.meta import Object, Resource
from pyroclast.kube import calls
from pyroclast.kube.client import Client
from pyroclast.kube.informer import Informer

Row = TypeVar("Row")

_SYNC_TIMEOUT = 5


@dataclass(frozen=True, eq=False)
class Kind(Generic[Row]):
    resource: Resource[Any]
    row: Callable[[Any], Row]


JOBS = Kind(job.JOBS, rows.job_row)
GROUPS = Kind(podgroup.POD_GROUPS, rows.group_row)
PODS = Kind(pod.PODS, rows.pod_row)
NODES = Kind(core.NODES, rows.node_row)
QUEUES: Kind[queue.Queue] = Kind(queue.QUEUES, lambda each: each)


class _Table(Generic[Row]):
    """One kind's rows. The watching thread writes; readers take atomic copies."""

    def __init__(self, kind: Kind[Row]) -> None:
        self.synced = threading.Event()
        self._kind = kind
        self._namespaces: dict[str, dict[str, Row]] = {}

    def rows(self, namespace: str) -> list[Row]:
        held = self._namespaces.copy()
        parts = [held.get(namespace, {})] if namespace else held.values()
        return [row for part in parts for row in part.copy().values()]

    async def follow(self, client: Client, namespace: str) -> None:
        informer = Informer(client, self._kind.resource, namespace)
        informer.subscribe(self._change)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(informer.run())
            await informer.synced.wait()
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
        self._loop = asyncio.new_event_loop()
        self._client = self._loop.run_until_complete(self._connect())
        self._watches: list[object] = []  # the loop holds its tasks only weakly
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

    def watch(self, kind: Kind[Row], namespace: str) -> _Table[Row] | None:
        """Follow a kind from now on, if the process may."""
        if not all(self._own.may(verb, kind.resource, namespace) for verb in ("list", "watch")):
            return None
        with self._lock:
            if (kind, namespace) not in self._tables:
                table = self._tables[kind, namespace] = _Table(kind)
                following = table.follow(self._client, namespace)
                self._watches.append(asyncio.run_coroutine_threadsafe(following, self._loop))
            return self._tables[kind, namespace]

    def watched(self, kind: Kind[Row]) -> dict[str, list[Row]]:
        """The rows of each namespace that is being followed; those of all are under ""."""
        return {
            namespace: table.rows(namespace)
            for (each, namespace), table in self._tables.copy().items()
            if each is kind and table.synced.is_set()
        }

    async def _connect(self) -> Client:
        return Client(self._own.client.connection)
