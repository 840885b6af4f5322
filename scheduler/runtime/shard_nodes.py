"""Takes and gives back the nodes of this scheduler's NodeShard.

It lists a node in `nodesInUse` first, then reads every shard afresh, and uses the node only if no
other lists it. So of two schedulers that want one node, at least one sees the other. A node leaves
the list only once no bind to it is under way. A killed scheduler's list stays until its successor,
which has fenced those binds, writes it.
"""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from pyroclast.api.meta import Json, rfc3339
from pyroclast.api.nodeshard import NODE_SHARDS, NodeShard
from pyroclast.kube.errors import KubeError
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime
from scheduler.config.flags import Flags
from scheduler.engine.loop import Engine
from scheduler.runtime.last_bind import LastBind

log = logging.getLogger(__name__)

_LAST_BIND = "pyroclast.io/last-bind"
_SERVES = "pyroclast.io/scheduler-names"
"""The scheduler names whose PodGroups the shard's scheduler serves."""
_LOOK_AGAIN = 0.05
_LONGEST_BACK_OFF = 0.5
_ALL = "all"


class ShardNodes:
    def __init__(
        self,
        runtime: Runtime,
        flags: Flags,
        last_bind: LastBind,
        engine: Callable[[], Awaitable[Engine]],
        changed: Callable[[], None],
    ) -> None:
        self._client = runtime.client
        self._name = flags.shard_name
        self._serves = "" if flags.agent else ",".join(runtime.options.scheduler_names)
        self._last_bind = last_bind
        self._engine = engine
        self._changed = changed
        self._nodes = frozenset[str]()
        self._shards = runtime.informer(NODE_SHARDS)
        self._work = WorkQueue("shard")
        self._shards.subscribe(lambda *_: self._work.add(_ALL))

    async def start(self) -> None:
        """Take the nodes before the first engine is built, or it would call all work too large."""
        if self._shards.get(self._name) is None:
            log.warning("its NodeShard does not exist yet", extra={"shard": self._name})
        with contextlib.suppress(KubeError):
            await self._settle(None)

    async def run(self) -> None:
        await self._work.run(self._reconcile)

    def tell(self, engine: Engine) -> None:
        served = (each.metadata.annotations.get(_SERVES, "") for each in self._others())
        other_names = frozenset(name for text in served for name in text.split(",") if name)
        engine.use_shard(self._nodes, other_names, time.time())
        self._changed()

    async def _reconcile(self, _: str) -> float | None:
        due = await self._settle(await self._engine())
        self.tell(await self._engine())
        return due

    async def _settle(self, engine: Engine | None) -> float | None:
        own = self._shards.get(self._name) or NodeShard()
        desired, listed = set(own.spec.nodes_desired), set(own.status.nodes_in_use)
        self._nodes &= desired & listed
        busy: set[str] = set()
        if engine:
            self.tell(engine)
            busy = set(filter(partial(_has_binds_under_way, engine), listed - self._nodes))
        if not own.key:
            return None
        wanted = {*self._nodes, *busy, *(desired - _in_use(self._others()))}
        await self._write(own, wanted)
        new = (wanted & desired) - self._nodes
        took_all = not new or await self._take(new)
        return None if took_all and not busy else _LOOK_AGAIN

    async def _write(self, own: NodeShard, in_use: set[str]) -> None:
        old, desired = own.status, set(own.spec.nodes_desired)
        annotations = {_SERVES: self._serves} if self._serves else {}
        if not in_use.issuperset(old.nodes_in_use):
            annotations[_LAST_BIND] = str(self._last_bind.version)
        if not annotations.items() <= own.metadata.annotations.items():
            own = await self._patch(own, {"metadata": {"annotations": annotations}}, "")
        lists = sorted(in_use), sorted(desired - in_use), sorted(in_use - desired)
        if lists != (old.nodes_in_use, old.nodes_to_add, old.nodes_to_remove):
            status: Json = dict(
                zip(("nodesInUse", "nodesToAdd", "nodesToRemove"), lists, strict=True)
            )
            status["lastUpdateTime"] = rfc3339(time.time())
            await self._patch(own, {"status": status}, "status")

    async def _patch(self, own: NodeShard, body: Json, sub: str) -> NodeShard:
        written = await self._client.patch(NODE_SHARDS, own, body, sub=sub, unchanged=True)
        self._shards.remember(written)
        return written

    async def _take(self, new: set[str]) -> bool:
        shards = await self._client.list(NODE_SHARDS)
        others = [each for each in shards if each.key != self._name]
        versions = (each.metadata.annotations.get(_LAST_BIND, "") for each in others)
        if not all(self._last_bind.has_seen(int(text)) for text in versions if text.isdecimal()):
            return False
        ours = _in_use(each for each in shards if each.key == self._name) - _in_use(others)
        self._nodes |= new & ours
        if not new <= ours:  # both will let go, and must not ask again at the same moment
            await asyncio.sleep(random.uniform(0, _LONGEST_BACK_OFF))
        return new <= ours

    def _others(self) -> list[NodeShard]:
        return [each for each in self._shards.objects.values() if each.key != self._name]


def _in_use(shards: Iterable[NodeShard]) -> set[str]:
    return {name for shard in shards for name in shard.status.nodes_in_use}


def _has_binds_under_way(engine: Engine, node: str) -> bool:
    row = engine.cluster.nodes.rows.get(node)
    return row is not None and not all(m.bound for m in engine.cluster.on_node[row].values())
