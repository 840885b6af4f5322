"""Feeds the meter from the watches, and stores its checkpoints.

A checkpoint names the resource versions that it has counted. A new leader replays the changes
since then, so it also counts pods that came and went while no controllers ran. If the API
server no longer has those changes, finished pods are the only evidence, so a new leader deletes
nothing before its first checkpoint.
"""

import asyncio
import logging
import time
from typing import Any

from controllers.usage import metrics, packing, replay, runs
from controllers.usage.meter import Meter
from controllers.usage.payers import Payers
from controllers.usage.store import OvertakenError, Store
from pyroclast.api.core import NODES
from pyroclast.api.job import JOBS, Job
from pyroclast.api.meta import Object, Resource
from pyroclast.api.outcomes import deleted_pods
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue import QUEUES
from pyroclast.api.resource_claims import RESOURCE_CLAIMS
from pyroclast.api.resource_slices import RESOURCE_SLICES
from pyroclast.kube.errors import KubeError
from pyroclast.kube.informer import Informer
from pyroclast.process.runtime import Runtime
from pyroclast.usage.periods import HOUR, Unit
from pyroclast.usage.record import Batch, Checkpoint, RecordError
from pyroclast.usage.tables import Ledger, ancestors

log = logging.getLogger(__name__)

_SHORTEST_PAUSE = 2
_QUIET_PAUSE = 10
"""Seconds. While pods only run, a checkpoint just keeps its resource version fresh."""
_HEARTBEAT = 60
_LONGEST_PAUSE = 30
_BYTES_A_SECOND = 5_000
"""A large checkpoint is written less often."""
_DELETIONS_WAIT = 15
"""Seconds at most, so that trouble with the record stops no other work."""
_ROWS_IN_A_BATCH = 10_000
_OTHER_KINDS: list[Resource[Any]] = [POD_GROUPS, JOBS, NODES, RESOURCE_SLICES, RESOURCE_CLAIMS]


class UsageController:
    def __init__(self, runtime: Runtime) -> None:
        self._client = runtime.client
        self._client.may_delete.clear()
        self._served = runtime.options.scheduler_names
        self._store = Store(runtime.client, runtime.options.lease_namespace)
        self._payers = Payers()
        self._counters = metrics.Counters()
        self._meter: Meter | None = None
        self._missed: list[tuple[Pod, bool, int]] = []
        """Changes to pods with their times, while there is no meter to take them."""
        self._outcomes: dict[str, Pod] = {}
        self._pods = runtime.informer(PODS)
        self._pods.subscribe(self._pod_changed)
        self._queues = runtime.informer(QUEUES)
        self._queues.subscribe(self._other_changed)
        self._others: list[Informer[Any]] = [runtime.informer(each) for each in _OTHER_KINDS]
        for informer in self._others:
            informer.subscribe(self._other_changed)

    async def run(self) -> None:
        asyncio.get_running_loop().call_later(_DELETIONS_WAIT, self._client.may_delete.set)
        while True:
            try:
                await self._record(*await self._resume())
            except OvertakenError:
                log.debug("another process has written the usage record; reading it again")
            except KubeError as error:
                log.warning("cannot read the usage record", extra={"error": str(error)})
            except RecordError as error:
                log.error("usage is not being recorded", extra={"error": str(error)})
                await asyncio.sleep(_LONGEST_PAUSE)
            self._meter = None
            self._missed.clear()  # the next replay has them
            self._payers.forget_deleted(int(time.time()))
            await asyncio.sleep(0.5)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        """A pod that a new list lacks went during a gap in the watch, so it ends as that began."""
        gap = (self._pods.stale_for() or 0) if new is None else 0
        at = int(time.time() - gap)
        if (pod := new or old) and self._meter:
            self._meter.observe(pod, at, gone=new is None)
        elif pod:
            self._missed.append((pod, new is None, at))

    def _other_changed(self, old: Object | None, new: Object | None) -> None:
        self._payers.changed(old, new, int(time.time()))
        if isinstance(new, Job) and old is None and self._meter is None:
            self._outcomes |= {runs.pod_id(pod): pod for pod in deleted_pods(new.status)}

    async def _resume(self) -> tuple[Meter, Checkpoint]:
        now = int(time.time())
        last = await self._store.load() or Checkpoint(now, now)
        if self._pods.version < last.versions.get(PODS.kind, 0):
            raise OvertakenError  # an older view would show pods that it has ended as running
        listed, seen = list(self._pods.objects.values()), len(self._missed)
        async with asyncio.TaskGroup() as tasks:
            replays = [
                tasks.create_task(self._replay(each, last, each.version))
                for each in (self._pods, *self._others)
            ]
        pods, *others = (each.result() for each in replays)
        now = int(time.time())
        for informer, found in zip(self._others, others, strict=True):
            for each, _ in found:
                current = informer.get(each.key)
                gone = current is None or current.metadata.uid != each.metadata.uid
                # A claim that still exists no longer names the pods that have ended.
                if gone or informer.resource is RESOURCE_CLAIMS:
                    self._payers.changed(None, each, now)
                    self._payers.changed(each, None, now)
                    self._payers.changed(None, current, now)
        meter = Meter(self._payers, self._served, last)
        for pod, gone in pods:
            meter.observe(pod, now, gone=gone)
        for pod, gone, at in (*self._missed[:seen], *((pod, False, now) for pod in listed)):
            meter.observe(pod, at, gone=gone)
        meter.close_missing(set(map(runs.pod_id, listed)), self._outcomes)
        for pod, gone, at in self._missed[seen:]:
            meter.observe(pod, at, gone=gone)
        self._meter, self._missed, self._outcomes = meter, [], {}
        return meter, last

    async def _replay(
        self, informer: Informer[Any], last: Checkpoint, until: int
    ) -> list[tuple[Any, bool]]:
        after = last.versions.get(informer.resource.kind, 0)
        while True:
            try:
                return await replay.changes(self._client, informer.resource, after, until)
            except KubeError as error:
                log.warning("cannot read the missed changes", extra={"error": str(error)})
                await asyncio.sleep(1)

    async def _record(self, meter: Meter, last: Checkpoint) -> None:
        """Write checkpoints until another process does. The first also closes a batch."""
        number, closed, due = last.latest.number, last.closed, 0
        while True:
            meter.advance(now := int(time.time()))
            rows = sum(map(len, meter.ledger.periods[Unit.MONTH].values()))
            checkpoint = meter.checkpoint(self._pods.version)
            if closed is None and rows and (now >= due or rows > _ROWS_IN_A_BATCH):
                number, due = max(now, number + 1), now + HOUR
                closed = packing.batch_of(meter.ledger, number, self._payers.parents)
                meter.ledger = Ledger()
                self._forget_queues(checkpoint)
            checkpoint.closed = closed
            checkpoint.latest = packing.batch_of(meter.ledger, number, self._payers.parents)
            checkpoint.versions = {
                each.resource.kind: each.version for each in (self._pods, *self._others)
            }
            size = await self._save(meter, checkpoint)
            if size and closed and await self._archive(closed, now):
                closed = None
            await self._pause(meter, size, checkpoint.versions[PODS.kind])

    async def _save(self, meter: Meter, checkpoint: Checkpoint) -> int:
        """Returns its size, or 0 if it could not be stored."""
        try:
            size = await self._store.save(checkpoint)
        except KubeError as error:
            log.warning("cannot write the usage record", extra={"error": str(error)})
            meter.changed = True
            return 0
        self._client.may_delete.set()
        self._counters.add(meter.charged)
        meter.charged = {}
        metrics.WRITTEN.set(checkpoint.until)
        metrics.SIZE.set(size)
        return size

    async def _archive(self, batch: Batch, now: int) -> bool:
        try:
            await self._store.archive(batch, now)
        except (KubeError, RecordError) as error:
            log.warning("cannot archive usage", extra={"error": str(error)})
            return False
        return True

    async def _pause(self, meter: Meter, size: int, version: int) -> None:
        began, tree = time.monotonic(), dict(self._payers.parents)

        def is_due() -> bool:
            quiet = _HEARTBEAT if self._pods.version == version else _QUIET_PAUSE
            overdue = meter.running and time.monotonic() > began + quiet
            return meter.changed or overdue or tree != self._payers.parents

        pause = min(_LONGEST_PAUSE, max(_SHORTEST_PAUSE, size / _BYTES_A_SECOND))
        while True:
            await asyncio.sleep(pause)
            if is_due():
                return await self._client.lull(_SHORTEST_PAUSE)
            pause = 0.5

    def _forget_queues(self, checkpoint: Checkpoint) -> None:
        """A deleted queue stays in the tree until its last usage is in a closed batch."""
        tree = self._payers.parents
        used = {account.queue for account, _ in checkpoint.rates} | self._queues.objects.keys()
        kept = {each for queue in used for each in ancestors(queue, tree)}
        self._payers.parents = {queue: parent for queue, parent in tree.items() if queue in kept}


def register(runtime: Runtime) -> None:
    runtime.add_worker(UsageController(runtime).run)
