"""Kubelet's admission of a pod: devices first, then whether it fits the node."""

import contextlib
import json
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from pyroclast.api.core import NODES, Node
from pyroclast.api.meta import Json
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.quantity import Amounts, add_amounts, amounts
from pyroclast.api.requests import container_request, pod_request
from pyroclast.kube.client import Client
from pyroclast.kube.errors import ApiError, ConflictError, NotFoundError
from pyroclast.kube.informer import Informer
from sandbox.nodes import dra, keys
from sandbox.nodes.allocation import Allocation, DevicePlugin
from sandbox.nodes.plugins import (
    GPU_NUMBER,
    GPU_SHARE,
    PLUGINS,
    HamiPlugin,
    plugins_of,
)
from sandbox.nodes.script import ScriptError, read_script


class Refusal(NamedTuple):
    reason: str
    message: str


def _device_error(cause: str) -> Refusal:
    return Refusal(
        "UnexpectedAdmissionError", f"Allocate failed due to {cause}, which is unexpected"
    )


def shortage(node: Node, pod: Pod, neighbours: Iterable[Pod]) -> Refusal | None:
    """Kubelet ignores an extended resource that the node does not advertise at all."""
    allocatable = amounts(node.status.allocatable)
    used: Amounts = {}
    for each in neighbours:
        add_amounts(used, pod_request(each.spec, each.status) | {"pods": 1})
    devices = {name for plugin in plugins_of(node) for name in plugin.devices}
    wanted = {"pods": 1} | pod_request(pod.spec)
    for resource in sorted(wanted, key=lambda name: name not in devices):
        asked, taken, capacity = (
            wanted[resource],
            used.get(resource, 0),
            allocatable.get(resource, 0),
        )
        if (
            not asked
            or asked + taken <= capacity
            or ("/" in resource and resource not in allocatable)
        ):
            continue
        if resource in devices:
            return _device_error(
                f"requested number of devices unavailable for {resource}."
                f" Requested: {asked}, Available: {max(0, capacity - taken)}"
            )
        return Refusal(
            f"OutOf{resource}",
            f"Node didn't have enough resource: {resource},"
            f" requested: {asked}, used: {taken}, capacity: {capacity}",
        )
    return None


class Admission:
    def __init__(self, client: Client, pods: Informer[Pod]) -> None:
        self._client = client
        self._pods = pods
        plugins = (*PLUGINS.values(), GPU_SHARE, GPU_NUMBER)
        self._by_node = {each.resource: pods.index(each.node_of) for each in plugins}

    async def judge(self, node: Node, pod: Pod, neighbours: Iterable[Pod]) -> Refusal | None:
        """Why the node refuses the pod, if it does. `node` must be fresh from the API server."""
        try:
            read_script(pod)
        except ScriptError as error:
            return Refusal("InvalidSandboxAnnotation", str(error))
        if await self._told_to_refuse(node, pod):
            return _device_error(f"the node's annotation {keys.REFUSE}")
        short = shortage(node, pod, neighbours)
        if short and not short.reason.startswith("OutOf"):
            return short
        for plugin in plugins_of(node):
            if error_text := await self._allocate(plugin, node, pod):
                return _device_error(f"rpc error: code = Unknown desc = {error_text}")
        return short

    async def prepare_claims(self, node: Node, pod: Pod) -> bool:
        """Whether its ResourceClaims let it start. If they do, its devices are recorded."""
        if (devices := await dra.prepare(self._client, node, pod)) is None:
            return False
        given = _given(pod)
        for name, listed in devices.items():
            had = given.get(name) if isinstance(given.get(name), list) else []
            given[name] = [*(each for each in had or () if each not in listed), *listed]
        if given != _given(pod):
            await self._annotate(pod, {keys.DEVICES: json.dumps(given)})
        return True

    def _candidates(self, plugin: DevicePlugin, node: Node) -> list[Pod]:
        """All of HAMi's plugins find their pods by the same annotation."""
        resource = keys.HAMI_NUMBER if isinstance(plugin, HamiPlugin) else plugin.resource
        return sorted(self._by_node[resource][node.key], key=lambda each: each.key)

    async def _told_to_refuse(self, node: Node, pod: Pod) -> bool:
        listed = [
            name.strip() for name in node.metadata.annotations.get(keys.REFUSE, "").split(",")
        ]
        if pod.metadata.name not in listed:
            return False
        listed.remove(pod.metadata.name)
        rest = _annotating({keys.REFUSE: ",".join(listed) or None})
        await self._client.patch(NODES, node, rest, unchanged=True)
        return True

    async def _allocate(self, plugin: DevicePlugin, node: Node, pod: Pod) -> str:
        """Call the device plugin once for each container that asks for GPUs.

        Containers whose devices are already recorded on the pod are skipped, as kubelet's
        checkpoint would have it.
        """
        given = _given(pod)
        for container in (*pod.spec.init_containers, *pod.spec.containers):
            count = container_request(container.resources).get(plugin.resource)
            if not count or container.name in given:
                continue
            allocation = plugin.allocate(node, self._candidates(plugin, node), count)
            if not allocation.error:
                given[container.name] = allocation.devices
            await self._record(pod, allocation, given)
            if allocation.unlock:
                await self._unlock(plugin, node)
                node = _without(node, plugin.lock)
            if allocation.error:
                return allocation.error
        return ""

    async def _record(self, pod: Pod, allocation: Allocation, given: Json) -> None:
        written = {} if allocation.error else {keys.DEVICES: json.dumps(given)}
        served = allocation.served
        if served and served.key == pod.key:
            written |= allocation.annotations
        elif served:
            await self._annotate(served, allocation.annotations)
        if written:
            await self._annotate(pod, written)

    async def _annotate(self, pod: Pod, annotations: Json) -> None:
        with contextlib.suppress(NotFoundError, ConflictError):  # deleted meanwhile
            self._pods.remember(await self._client.patch(PODS, pod, _annotating(annotations)))

    async def _unlock(self, plugin: DevicePlugin, node: Node) -> None:
        """HAMi releases only the node lock that it read, never one taken since for the next pod."""
        if (held := node.metadata.annotations.get(plugin.lock)) is None:
            return
        if not isinstance(plugin, HamiPlugin):
            await self._client.patch(NODES, node, _annotating({plugin.lock: None}))
            return
        path = f"/metadata/annotations/{plugin.lock.replace('/', '~1')}"
        steps = [{"op": "test", "path": path, "value": held}, {"op": "remove", "path": path}]
        with contextlib.suppress(ApiError):
            await self._client.patch(NODES, node, steps, kind="json")


def _without(node: Node, annotation: str) -> Node:
    kept = {key: text for key, text in node.metadata.annotations.items() if key != annotation}
    return replace(node, metadata=replace(node.metadata, annotations=kept))


def _given(pod: Pod) -> Json:
    with contextlib.suppress(ValueError):
        if isinstance(given := json.loads(pod.metadata.annotations.get(keys.DEVICES, "")), dict):
            return given
    return {}


def _annotating(annotations: Json) -> Json:
    return {"metadata": {"annotations": annotations}}
