"""Joins discovery and node counts to the cluster. A burst of changes shares one pass."""

import logging

from controllers.hypernode import discovery
from controllers.hypernode.settings import (
    CONFIG_KEY,
    CONFIG_MAP,
    Settings,
    SettingsError,
    read_settings,
)
from pyroclast.api.core import CONFIG_MAPS, Data
from pyroclast.api.hypernode import HYPER_NODES, HyperNode
from pyroclast.api.membership import Membership, differ
from pyroclast.api.meta import Object, Resource, to_json
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime

log = logging.getLogger(__name__)

_NODE_METADATA = Resource("v1", "Node", "nodes", Object, namespaced=False)
_SURVEY = "/survey"
"""The work queue's key for replanning all HyperNodes. No HyperNode can have this name."""
_GATHER = 0.2


class HyperNodeController:
    """One pass plans all HyperNodes. Each is written under its own key, so one failure blocks no
    other."""

    def __init__(self, runtime: Runtime) -> None:
        self._client = runtime.client
        self._events = runtime.events
        self._work = WorkQueue("hypernodes")
        self._settings = Settings()
        self._membership = Membership()
        self._changes: dict[str, HyperNode | None] = {}
        """By name, what discovery has yet to store; None deletes."""
        self._counts: dict[str, int] = {}
        self._reported: dict[str, tuple[str, ...]] = {}
        self._nodes = runtime.informer(_NODE_METADATA)
        self._nodes.subscribe(self._node_changed)
        self._hypernodes = runtime.informer(HYPER_NODES)
        self._hypernodes.subscribe(self._hypernode_changed)
        runtime.informer(
            CONFIG_MAPS,
            runtime.options.lease_namespace,
            fieldSelector=f"metadata.name={CONFIG_MAP}",
        ).subscribe(self._config_changed)

    async def run(self) -> None:
        await self._work.run(self._reconcile, workers=4)

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        if (node := new or old) and not (
            old and new and old.metadata.labels == new.metadata.labels
        ):
            self._membership.set_node(node.key, new.metadata.labels if new else None)
            self._work.add_after(_SURVEY, _GATHER)

    def _hypernode_changed(self, old: HyperNode | None, new: HyperNode | None) -> None:
        if (hypernode := new or old) and differ(old, new):
            self._membership.set_hypernode(hypernode.key, new)
            self._work.add_after(_SURVEY, _GATHER)
        elif new:
            self._work.add(new.key)

    def _config_changed(self, old: Data | None, new: Data | None) -> None:
        try:
            self._settings = read_settings(new.data.get(CONFIG_KEY, "") if new else "")
        except SettingsError as error:
            self._warn(new, "ConfigurationRefused", f"The last good one stays in force: {error}")
            return
        for source in self._settings.unsupported:
            message = f"Discovery source {source!r} is not supported, and is skipped; use label."
            self._warn(new, "ConfigurationSkipped", message)
        self._work.add(_SURVEY)

    def _warn(self, about: Data | None, reason: str, message: str) -> None:
        log.warning("discovery configuration", extra={"reason": reason, "cause": message})
        if about:
            self._events.warning(CONFIG_MAPS, about, reason, message)

    async def _reconcile(self, name: str) -> None:
        if name == _SURVEY:
            self._discover()
            self._count()
            return
        if name in self._changes:
            changes = self._changes
            await self._store(name, changes[name])
            del changes[name]
        else:
            await self._write_count(name)

    def _discover(self) -> None:
        labels = {name: node.metadata.labels for name, node in self._nodes.objects.items()}
        self._changes = discovery.plan(self._settings.layouts, labels, self._hypernodes.objects)
        for name in self._changes:
            self._work.add(name)

    def _count(self) -> None:
        extents = self._membership.extents()
        self._counts = {name: len(extent.nodes) for name, extent in extents.items()}
        for name, extent in extents.items():
            hypernode = self._hypernodes.objects[name]
            if hypernode.status.node_count != self._counts[name]:
                self._work.add(name)
            if extent.problems and extent.problems != self._reported.get(name):
                message = f"These members are left out: {'; '.join(extent.problems)}."
                self._events.warning(HYPER_NODES, hypernode, "MembersIgnored", message)
        self._reported = {name: extent.problems for name, extent in extents.items()}

    async def _store(self, name: str, wanted: HyperNode | None) -> None:
        stored = self._hypernodes.get(name)
        if stored is None and wanted:
            self._hypernodes.remember(await self._client.create(HYPER_NODES, to_json(wanted)))
        elif stored is None or not discovery.discovered(stored):
            return
        elif wanted is None:
            await self._client.delete(HYPER_NODES, stored)
        elif stored.spec != wanted.spec:
            body = {"spec": to_json(wanted.spec)}
            patched = await self._client.patch(HYPER_NODES, stored, body, unchanged=True)
            self._hypernodes.remember(patched)

    async def _write_count(self, name: str) -> None:
        stored, count = self._hypernodes.get(name), self._counts.get(name)
        if stored and count is not None and stored.status.node_count != count:
            body = {"status": {"nodeCount": count}}
            patched = await self._client.patch(
                HYPER_NODES, stored, body, sub="status", unchanged=True
            )
            self._hypernodes.remember(patched)
