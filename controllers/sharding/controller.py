"""Joins the plan to the cluster. A shard's status and annotations are its scheduler's to write."""

import logging
import time

from controllers.sharding import plan
from controllers.sharding.nodes import Nodes
from controllers.sharding.settings import DEFAULTS, Settings, SettingsError, read_settings
from pyroclast.api.core import CONFIG_MAPS, NODES, Data
from pyroclast.api.nodeshard import NODE_SHARDS, NodeShard
from pyroclast.api.pod import PODS
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime

log = logging.getLogger(__name__)

_ASSIGN = "/assign"
"""The work queue's key for dividing the nodes anew. No NodeShard can have this name."""
_NODES_A_SECOND = 500
"""Changes are gathered for a second for this many nodes, since a write lists a whole shard."""


class ShardingController:
    """One pass assigns all nodes. Each shard is written under its own key, so one failure blocks
    no other."""

    def __init__(self, runtime: Runtime, config_map: str, namespace: str) -> None:
        self._client = runtime.client
        self._events = runtime.events
        self._work = WorkQueue("sharding")
        self._settings: Settings | None = None
        self._refused = False
        self._assignment: plan.Assignment | None = None
        self._dropped_at: dict[str, float] = {}
        self._nodes = Nodes()
        runtime.informer(NODES).subscribe(lambda *c: self._gather(self._nodes.node_changed(*c)))
        runtime.informer(PODS).subscribe(lambda *c: self._gather(self._nodes.pod_changed(*c)))
        self._shards = runtime.informer(NODE_SHARDS)
        self._shards.subscribe(self._shard_changed)
        selector = f"metadata.name={config_map}"
        runtime.informer(CONFIG_MAPS, namespace, fieldSelector=selector).subscribe(self._reload)

    async def run(self) -> None:
        """With a bad ConfigMap from the start, the shards stay as the last good one left them."""
        if self._settings is None and not self._refused:
            self._settings = DEFAULTS
        self._work.add(_ASSIGN)
        await self._work.run(self._reconcile)

    def _gather(self, matters: bool) -> None:
        if matters and self._settings and self._settings.follows_events:
            self._work.add_after(_ASSIGN, max(1, len(self._nodes.candidates) / _NODES_A_SECOND))

    def _shard_changed(self, old: NodeShard | None, new: NodeShard | None) -> None:
        if not (old and new) or old.spec != new.spec:
            self._visit_all()  # another may be waiting for the nodes that this one gave up
        if (shard := new or old) and shard.key not in (self._assignment or ()):
            self._work.add(shard.key)

    def _visit_all(self) -> None:
        for name in (*(self._assignment or ()), *self._shards.objects):
            self._work.add(name)

    def _reload(self, old: Data | None, new: Data | None) -> None:
        """A ConfigMap that is deleted or emptied changes nothing, as it may be being replaced."""
        if new is None or (old and old.data == new.data):
            return
        try:
            self._settings = read_settings(new.data) or self._settings or DEFAULTS
        except SettingsError as error:
            self._refused = True
            outcome = "The last good one stays in force" if self._settings else "No shard changes"
            self._warn(new, "ConfigurationRefused", f"{outcome}: {error}")
            return
        if self._settings.ignored:
            self._warn(new, "ConfigurationSkipped", ". ".join(self._settings.ignored[:10]))
        self._work.add(_ASSIGN)

    def _warn(self, about: Data, reason: str, message: str) -> None:
        log.warning("sharding configuration", extra={"reason": reason, "cause": message})
        self._events.warning(CONFIG_MAPS, about, reason, message)

    async def _reconcile(self, name: str) -> float | None:
        stored = self._shards.objects
        if name == _ASSIGN and self._settings:
            self._assignment = plan.assign(self._settings.shards, self._nodes.candidates, stored)
            self._visit_all()
            return self._settings.period
        if self._assignment is None:
            return None
        now = time.monotonic()
        if name in stored and name not in self._assignment:
            self._dropped_at.setdefault(name, now)
        else:
            self._dropped_at.pop(name, None)
        step = plan.next_step(name, self._assignment, stored, now - self._dropped_at.get(name, now))
        await self._apply(name, stored.get(name), step)
        return step.again_after

    async def _apply(self, name: str, shard: NodeShard | None, step: plan.Step) -> None:
        if shard and step.delete:
            await self._client.delete(NODE_SHARDS, shard)
            log.info("shard deleted", extra={"object": name})
        elif step.desire is not None:
            body = {"spec": {"nodesDesired": step.desire}}
            self._shards.remember(
                await self._client.patch(NODE_SHARDS, shard, body)
                if shard
                else await self._client.create(NODE_SHARDS, {"metadata": {"name": name}, **body})
            )
            log.info("shard written", extra={"object": name, "nodes": len(step.desire)})


def register(runtime: Runtime, config_map: str, namespace: str) -> None:
    runtime.add_worker(ShardingController(runtime, config_map, namespace).run)
