"""All that a scheduler does only in the sharding modes `soft` and `hard`."""

import asyncio
from collections.abc import Awaitable, Callable

from pyroclast.process.runtime import Runtime
from scheduler.config.assembly import Assembled
from scheduler.config.flags import Flags
from scheduler.engine.loop import Engine
from scheduler.plugins.queue_locks import QueueLocks
from scheduler.runtime.last_bind import LastBind
from scheduler.runtime.queue_locks import LockKeeper
from scheduler.runtime.shard_nodes import ShardNodes


class Sharding:
    def __init__(
        self,
        runtime: Runtime,
        flags: Flags,
        lease: str,
        engine: Callable[[], Awaitable[Engine]],
        changed: Callable[[], None],
    ) -> None:
        """`lease` is the key of this scheduler's Lease. `changed` causes a step."""
        last_bind = LastBind(runtime)
        self._engine = engine
        self._locks: QueueLocks | None = None
        self.nodes = ShardNodes(runtime, flags, last_bind, engine, changed)
        self._keeper = None
        if not flags.agent:
            self._keeper = LockKeeper(
                runtime, flags.shard_name, lease, last_bind, self._readable_locks, changed
            )

    def start(self, tasks: asyncio.TaskGroup) -> None:
        tasks.create_task(self.nodes.run())
        if self._keeper:
            tasks.create_task(self._keeper.run())

    def rebuilt(self, assembled: Assembled) -> None:
        """Call this once the new engine knows of the binds under way."""
        self._locks = assembled.queue_locks
        if self._locks:
            self._locks.assume_binds()

    def after_step(self) -> None:
        if self._keeper and self._locks:
            self._keeper.after_step(self._locks)

    async def _readable_locks(self) -> QueueLocks:
        await self._engine()
        if self._locks is None:
            raise RuntimeError("the engine has no locks")
        return self._locks
