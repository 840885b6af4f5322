"""Takes and gives back the locks of queues with limits, which all schedulers keep in one ConfigMap.

`scheduler/plugins/queue_locks.py` says what they are for.
"""

import contextlib
import logging
import time
import uuid
from collections.abc import Awaitable, Callable

import msgspec

from pyroclast.api.core import CONFIG_MAPS, Data
from pyroclast.api.meta import Model, object_key, split_key
from pyroclast.api.queue import QUEUES
from pyroclast.kube.lease import LEASES, LeaseSpec
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime
from scheduler.plugins.queue_locks import QueueLocks
from scheduler.runtime.fence import bindable, fence
from scheduler.runtime.last_bind import LastBind

log = logging.getLogger(__name__)

_CONFIG_MAP = "volcano-queue-locks"
_TURN = 0.2
"""How long a lock is kept when another scheduler wants it, and then left for that one to take."""
_KEPT_FOR = 5.0
"""How long it is kept otherwise."""
_PATIENCE = 2.0
"""How long placed pods wait for a lock. Its holder may be dead."""
_SOON, _LATER = 0.02, 1.0
_ALL = "all"


class _Lock(Model):
    holder: str = ""
    """Names one process. It is empty while the lock is free."""
    shard: str = ""
    scheduler_names: list[str] = []
    lease: str = ""
    """The key of the holder's Lease, if it has one."""
    wanted: bool = False
    last_bind: int = 0
    """The resource version of the last bind that an earlier holder made."""


class LockKeeper:
    def __init__(
        self,
        runtime: Runtime,
        shard: str,
        lease: str,
        last_bind: LastBind,
        locks: Callable[[], Awaitable[QueueLocks]],
        changed: Callable[[], None],
    ) -> None:
        options = runtime.options
        self._runtime = runtime
        self._key = object_key(options.lease_namespace, _CONFIG_MAP)
        self._own = _Lock(uuid.uuid4().hex, shard, list(options.scheduler_names), lease)
        self._last_bind = last_bind
        self._locks = locks
        self._changed = changed
        self._granted_at: dict[str, float] = {}
        self._given_back: dict[str, float] = {}
        """When a lock that has been given back, or is about to be, may be taken again."""
        self._wanted_since: dict[str, float] = {}
        self._leases: dict[str, tuple[LeaseSpec, float]] = {}
        """Other holders' Leases, and since when each has been unchanged."""
        self._due: float | None = None
        self._queues = runtime.informer(QUEUES)
        self._maps = runtime.informer(
            CONFIG_MAPS, options.lease_namespace, fieldSelector=f"metadata.name={_CONFIG_MAP}"
        )
        self._work = WorkQueue("queue-locks", longest_retry=_LATER)
        self._maps.subscribe(lambda *_: self._work.add(_ALL))

    async def run(self) -> None:
        await self._work.run(self._reconcile)

    def after_step(self, locks: QueueLocks) -> None:
        if locks.wanted.keys() - self._wanted_since.keys():
            self._work.add(_ALL)

    async def _reconcile(self, _: str) -> float | None:
        stored, self._due = self._maps.get(self._key), None
        old = _read(stored)
        orphaned = {queue for queue, lock in old.items() if await self._is_orphaned(queue, lock)}
        locks, new = await self._locks(), dict[str, _Lock | None]()
        for queue in {*old, *locks.wanted, *self._granted_at}:
            lock = old.get(queue, _Lock())
            if lock.holder == self._own.holder:
                new[queue] = self._keep(queue, lock, locks)
            else:
                new[queue] = self._seek(
                    queue, self._freed(lock) if queue in orphaned else lock, locks
                )
        self._wanted_since = {q: self._wanted_since.get(q, time.monotonic()) for q in locks.wanted}
        await self._write(stored, {q: lock for q, lock in new.items() if lock != old.get(q)})
        return self._due

    def _keep(self, queue: str, lock: _Lock, locks: QueueLocks) -> _Lock:
        now = time.monotonic()
        if queue not in self._given_back and not locks.holds(queue):
            if not self._last_bind.has_seen(lock.last_bind):
                self._again_in(_SOON)
                return lock
            locks.grant(queue)
            self._granted_at.setdefault(queue, now)
            self._changed()
        left = self._granted_at[queue] + (_TURN if lock.wanted else _KEPT_FOR) - now
        if left <= 0 and (lock.wanted or not locks.is_binding(queue)):
            locks.revoke(queue)
            self._given_back[queue] = now + _TURN * lock.wanted
        if queue in self._given_back and not locks.is_binding(queue):
            return self._freed(lock)
        self._again_in(max(left, _SOON if lock.wanted else _TURN))
        return lock

    def _seek(self, queue: str, lock: _Lock, locks: QueueLocks) -> _Lock | None:
        now = time.monotonic()
        locks.revoke(queue)
        self._granted_at.pop(queue, None)
        if now < self._given_back.get(queue, 0) and not lock.holder:
            self._again_in(_TURN)
            return lock
        self._given_back.pop(queue, None)
        if queue not in locks.wanted:
            return lock if lock.holder or queue in self._queues.objects else None
        if not lock.holder:
            return msgspec.structs.replace(self._own, last_bind=lock.last_bind)
        if self._is_overdue(queue):
            locks.give_up(queue, lock.shard)
            self._changed()
        self._again_in(_LATER)
        return msgspec.structs.replace(lock, wanted=True)

    def _freed(self, lock: _Lock) -> _Lock:
        pending = 0 if self._last_bind.has_seen(lock.last_bind) else lock.last_bind
        return _Lock(last_bind=max(pending, self._last_bind.version))

    def _is_overdue(self, queue: str) -> bool:
        return queue in self._wanted_since and (
            time.monotonic() >= self._wanted_since[queue] + _PATIENCE
        )

    async def _is_orphaned(self, queue: str, lock: _Lock) -> bool:
        """Whether its holder can bind no more. This scheduler's predecessor is fenced already."""
        if lock.holder in ("", self._own.holder):
            return False
        if lock.shard == self._own.shard:
            return True
        if not (lock.lease and self._is_overdue(queue) and await self._has_expired(lock.lease)):
            return False
        log.warning("lock taken from a dead scheduler", extra={"queue": queue, "shard": lock.shard})
        await fence(self._runtime, bindable(self._runtime, lock.scheduler_names))
        return True

    async def _has_expired(self, key: str) -> bool:
        lease = await self._runtime.client.get(LEASES, *split_key(key))
        if lease is None or not lease.spec.holder_identity:
            return True
        if key not in self._leases or self._leases[key][0] != lease.spec:
            self._leases[key] = lease.spec, time.monotonic()
        return time.monotonic() > self._leases[key][1] + lease.spec.lease_duration_seconds

    def _again_in(self, seconds: float) -> None:
        self._due = min(seconds, self._due or seconds)

    async def _write(self, stored: Data | None, changes: dict[str, _Lock | None]) -> None:
        data = {q: lock and msgspec.json.encode(lock).decode() for q, lock in changes.items()}
        client = self._runtime.client
        if data and stored:
            body = {"data": data}
            self._maps.remember(await client.patch(CONFIG_MAPS, stored, body, unchanged=True))
        elif data:
            metadata = dict(zip(("namespace", "name"), split_key(self._key), strict=True))
            self._maps.remember(
                await client.create(CONFIG_MAPS, {"metadata": metadata, "data": data})
            )


def _read(stored: Data | None) -> dict[str, _Lock]:
    """An entry that cannot be read is a free lock."""
    locks = {}
    for queue, text in stored.data.items() if stored else ():
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            locks[queue] = msgspec.json.decode(text, type=_Lock)
    return locks
