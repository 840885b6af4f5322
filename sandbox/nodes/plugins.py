"""What the device plugins do in `Allocate`, as pure functions.

Kubelet tells a plugin how many devices a container wants, but not whose container it is. Each
plugin guesses the pod from annotations. The guesses are reproduced here with their weaknesses,
because a scheduler is right only if it is right against those.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

from pyroclast.api import names
from pyroclast.api.core import Node
from pyroclast.api.meta import Json, object_key
from pyroclast.api.pod import Pod
from pyroclast.gpus import ascend, gpu_share
from sandbox.nodes import keys
from sandbox.nodes.allocation import NEVER, Allocation, DevicePlugin, integer
from sandbox.nodes.index_plugin import IndexPlugin

_VENDOR = "NVIDIA"


class Slice(NamedTuple):
    card: str
    vendor: str
    memory: int
    cores: int


class VolcanoPlugin:
    """volcano-vgpu-device-plugin since v1.12. It looks at neither a pod's phase nor its binding."""

    resource = names.VGPU_NUMBER
    devices: tuple[str, ...] = (names.VGPU_NUMBER, names.VGPU_MEMORY, names.VGPU_CORES)
    lock = "hamivgpu"
    _remaining = "volcano.sh/devices-to-allocate"
    _time = "volcano.sh/vgpu-time"
    _phase = "volcano.sh/bind-phase"

    def node_of(self, pod: Pod) -> str | None:
        return pod.metadata.annotations.get("volcano.sh/vgpu-node")

    def allocate(self, node: Node, annotated: Sequence[Pod], count: int) -> Allocation:
        matching = [pod for pod in annotated if sum(map(len, self._segments(pod))) == count]
        if not matching:
            return Allocation("cannot get valid pod")
        pod = min([matching[-1], *matching], key=self._assigned_at)  # the last one wins a tie
        segments = self._segments(pod)
        settled = {self._time: str(NEVER)}
        try:
            devices = _take_next(segments, count, len(pod.spec.containers))
        except LookupError as error:
            return Allocation(str(error), [], pod, settled | {self._phase: "failed"})
        rest = _encode(segments)
        if "GPU" in rest:
            return Allocation("", devices, pod, {self._remaining: rest}, unlock=False)
        written = {self._remaining: rest, self._phase: "success", **settled}
        return Allocation("", devices, pod, written)

    def _segments(self, pod: Pod) -> list[list[Slice]]:
        return decode_assignment(pod.metadata.annotations.get(self._remaining, ""))

    def _assigned_at(self, pod: Pod) -> int:
        return integer(pod.metadata.annotations.get(self._time, ""), NEVER)


class HamiPlugin:
    """HAMi's own plugin. It serves the pod that the node's lock names, if there is a lock."""

    resource = keys.HAMI_NUMBER
    devices: tuple[str, ...] = (keys.HAMI_NUMBER,)
    lock = "hami.io/mutex.lock"
    _remaining = "hami.io/vgpu-devices-to-allocate"
    _phase = "hami.io/bind-phase"

    def node_of(self, pod: Pod) -> str | None:
        return pod.metadata.annotations.get("hami.io/vgpu-node")

    def allocate(self, node: Node, annotated: Sequence[Pod], count: int) -> Allocation:
        pod = self._pick(node, annotated)
        if pod is None:
            return Allocation(f"no binding pod found on node {node.key}", unlock=False)
        segments = decode_assignment(pod.metadata.annotations.get(self._remaining, ""))
        containers = len(pod.spec.init_containers) + len(pod.spec.containers)
        try:
            devices = _take_next(segments, count, containers)
        except LookupError as error:
            return Allocation(str(error), [], pod, {self._phase: "failed"})
        written = {self._remaining: _encode(segments)}
        if any(segments):
            return Allocation("", devices, pod, written, unlock=False)
        return Allocation("", devices, pod, written | {self._phase: "success"})

    def _pick(self, node: Node, annotated: Sequence[Pod]) -> Pod | None:
        match node.metadata.annotations.get(self.lock, "").split(","):
            case [_, namespace, name]:
                return next((p for p in annotated if p.key == object_key(namespace, name)), None)
        return next(filter(self._awaits_devices, annotated), None)

    def _awaits_devices(self, pod: Pod) -> bool:
        annotations = pod.metadata.annotations
        return (
            pod.status.phase == "Pending"
            and bool(pod.spec.node_name)
            and "hami.io/bind-time" in annotations
            and annotations.get(self._phase) in ("allocating", "success")
        )


class AscendPlugin(HamiPlugin):
    """HAMi's ascend-device-plugin, for one chip. It picks a pod as HAMi's GPU plugin does.

    Unlike that one, it reports success and unlocks the node after a pod's first container.
    """

    def __init__(self, word: str) -> None:
        self.resource = f"huawei.com/{word}"
        self.devices = (self.resource,)
        self._word = word
        self._remaining = f"hami.io/{word}-devices-to-allocate"

    def allocate(self, node: Node, annotated: Sequence[Pod], count: int) -> Allocation:
        if (pod := self._pick(node, annotated)) is None:
            return Allocation(f"no binding pod found on node {node.key}", unlock=False)
        annotations = pod.metadata.annotations
        segments = decode_assignment(annotations.get(self._remaining, ""))
        try:
            settings = {each["UUID"]: each for each in json.loads(annotations[self.resource])}
        except (LookupError, TypeError, ValueError):
            return Allocation(
                f"annotation {self.resource} is invalid", [], pod, {self._phase: "failed"}
            )
        try:
            taken = _take_next(segments, count, len(segments), self._word)
        except LookupError as error:
            return Allocation(str(error), [], pod, {self._phase: "failed"})
        devices = [
            each | {"template": settings.get(each["card"], {}).get("temp", "")} for each in taken
        ]
        written = {self._remaining: _encode(segments), self._phase: "success"}
        return Allocation("", devices, pod, written)


PLUGINS: dict[str, DevicePlugin] = {
    names.VGPU_REGISTER: VolcanoPlugin(),
    keys.HAMI_REGISTER: HamiPlugin(),
}
"""Each plugin, by the annotation that shows that it runs on a node."""
GPU_SHARE, GPU_NUMBER = IndexPlugin(names.GPU_SHARE_MEMORY), IndexPlugin(names.GPU_SHARE_NUMBER)


def plugins_of(node: Node) -> list[DevicePlugin]:
    annotations = node.metadata.annotations
    found = [plugin for key, plugin in PLUGINS.items() if key in annotations]
    found += map(AscendPlugin, ascend.registered_words(annotations))
    if gpu_share.count_on(node):
        found.append(GPU_SHARE if gpu_share.shares_memory(node) else GPU_NUMBER)
    return found


def _take_next(
    segments: list[list[Slice]], count: int, containers: int, vendor: str = _VENDOR
) -> list[Json]:
    """Remove the first container's share from `segments`, and return it."""
    for position, segment in enumerate(segments[:containers]):
        if taken := [each for each in segment if each.vendor == vendor]:
            if len(taken) != count:
                raise LookupError("device number not matched")
            segments[position] = [each for each in segment if each.vendor != vendor]
            return [{"card": s.card, "memory": s.memory, "cores": s.cores} for s in taken]
    raise LookupError("device request not found")


def decode_assignment(text: str) -> list[list[Slice]]:
    return [
        [_slice(entry) for entry in segment.split(":") if "," in entry]
        for segment in text.split(";")
    ]


def _slice(entry: str) -> Slice:
    card, vendor, memory, cores, *_ = [*entry.split(","), "", ""]
    return Slice(card, vendor, integer(memory, 0), integer(cores, 0))


def _encode(segments: list[list[Slice]]) -> str:
    return ";".join(
        "".join(f"{','.join(map(str, each))}:" for each in segment) for segment in segments
    )
