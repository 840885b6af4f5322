"""Taints the node and evicts offline pods: under pressure, and once oversubscription is off."""

import asyncio
import logging

from prometheus_client import Counter

from colocation.options import Feature
from colocation.plan import eviction
from colocation.pods import NODE_PODS, PodInfo
from colocation.view import View
from pyroclast.api import agent
from pyroclast.api.core import NODES
from pyroclast.api.meta import Json
from pyroclast.kube import calls
from pyroclast.kube.errors import ApiError

log = logging.getLogger(__name__)

_EVICTED = Counter(
    "pyroclast_agent_evictions",
    "Offline pods evicted by the colocation agent, for cpu, memory, or disabled "
    "(oversubscription was turned off).",
    ["cause"],
)
_TAINT = {"key": agent.EVICTING, "effect": "NoSchedule"}
_PATIENCE = 5
"""The API server asks a client to wait and try again while a disruption budget is out of date."""


class Evictor:
    def __init__(self, view: View) -> None:
        self._view = view
        self._config = view.config
        self._pressure = eviction.Pressure(view.config.evicting_config)
        self._due: list[str] = []
        """The resources for which the last sample calls for an eviction that is not yet made."""

    def sampled(self) -> None:
        self._follow_config()
        self._pressure.add(self._view.usage)
        self._due = self._pressure.resources

    async def apply(self) -> None:
        view = self._view
        self._follow_config()
        if Feature.EVICTION in view.on:
            offline = any(pod.offline for pod in view.pods.values())
            tainted = self._taint_index() is not None
            await self.set_taint(self._pressure.wants_taint(tainted=tainted, offline_pods=offline))
            await self._relieve()
        elif Feature.EVICTION in view.stopping:
            await self.set_taint(False)
            view.stopped({Feature.EVICTION})
        # Only once the resources are gone, or the pods' successors would come straight back.
        if Feature.OVERSUBSCRIPTION in view.stopping and view.withdrawn:
            users = eviction.users_of_batch_resources(view.pods.values(), view.options.batch)
            message = "Evict offline pod as oversubscription is turned off"
            if all([await self._evict(pod, "disabled", message) for pod in users]):
                view.stopped({Feature.OVERSUBSCRIPTION})

    async def set_taint(self, wanted: bool) -> None:
        """By its place in the list, so that other taints keep the fields that we do not read."""
        view, at = self._view, self._taint_index()
        if wanted == (at is not None):
            return
        step: Json = {"op": "add", "path": "/spec/taints", "value": [_TAINT]}
        if not wanted:
            step = {"op": "remove", "path": f"/spec/taints/{at}"}
        elif view.node.spec.taints:
            step = {"op": "add", "path": "/spec/taints/-", "value": _TAINT}
        patched = await view.client.patch(NODES, view.node, [step], kind="json", unchanged=True)
        view.nodes.remember(patched)

    def _taint_index(self) -> int | None:
        keys = [{"key": each.key, "effect": each.effect} for each in self._view.node.spec.taints]
        return keys.index(_TAINT) if _TAINT in keys else None

    def _follow_config(self) -> None:
        view = self._view
        if view.config != self._config or Feature.EVICTION not in view.on:
            self._config, self._due = view.config, []
            self._pressure = eviction.Pressure(view.config.evicting_config)

    async def _relieve(self) -> None:
        view, gone = self._view, set()
        due, self._due = self._due, []
        for resource in due:
            message = f"Evict offline pod due to {resource} resource pressure"
            for pod in eviction.victims(view.pods.values(), resource, view.options.batch):
                if pod.group not in gone and await self._evict(pod, resource, message):
                    gone.add(pod.group)
                    break

    async def _evict(self, pod: PodInfo, cause: str, message: str) -> bool:
        meta = pod.pod.metadata
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": meta.name, "namespace": meta.namespace},
            "deleteOptions": {"gracePeriodSeconds": 0, "preconditions": {"uid": meta.uid}},
        }
        where = calls.path(NODE_PODS, meta.namespace, meta.name, "eviction")
        try:
            async with asyncio.timeout(_PATIENCE):
                await self._view.client.send(calls.Call("POST", where, body))
        except (ApiError, TimeoutError) as error:
            log.info("eviction refused", extra={"object": pod.pod.key, "error": str(error)})
            return False
        log.info("evicted", extra={"object": pod.pod.key, "cause": cause})
        _EVICTED.labels(cause).inc()
        self._view.events.warning(NODE_PODS, pod.pod, "Evicted", message)
        return True
