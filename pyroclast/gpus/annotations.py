"""The annotations of Volcano's and HAMi's device plugins: a node's GPUs, and a pod's slices."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from pyroclast.api import names
from pyroclast.api.meta import Object, rfc3339

MOST_GPUS = 64
"""The most GPUs that one node may list. It bounds the size of the scheduler's arrays."""
USE_MODELS = "nvidia.com/use-gputype"
AVOID_MODELS = "nvidia.com/nouse-gputype"
"""On a pod: comma lists of parts of the types of GPU that it may, or may not, have."""
_NEVER = str(2**64 - 1)
_LONGEST_LABEL = 63
_COUNT = r"([0-9]{1,9})"
_VOLCANO_GPU = re.compile(rf"([^,;\[\]]+),{_COUNT},{_COUNT},([^,]*),(true|false)(?:,([^,]*))?")
_OLDER_HAMI_GPU = re.compile(
    rf"([^,]+),{_COUNT},{_COUNT},[0-9]+,([^,]*),-?[0-9]+,(true|false)(?:,[0-9]+,([^,]*))?"
)
_SLICE = re.compile(rf"([^,\[\]]+)(?:\[([^,\[\]]+)\])?,[^,]*,{_COUNT},{_COUNT}")


class AnnotationError(ValueError):
    """A device annotation that does not parse."""


class Gpu(NamedTuple):
    uuid: str
    slots: int
    memory: int
    model: str
    healthy: bool
    mode: str


class Slice(NamedTuple):
    """One container's part of one GPU."""

    uuid: str
    memory: int
    cores: int
    instance: str = ""
    """Under MIG, the geometry group and position, as in `group2-3`."""


Assignment = tuple[tuple[Slice, ...], ...]
"""A pod's slices, container by container."""


class _HamiGpu(msgspec.Struct):
    id: str
    count: int = 0
    devmem: int = 0
    type: str = ""
    mode: str = ""
    health: bool = False


@dataclass(frozen=True)
class DevicePlugin:
    """One device plugin's protocol: its resource names, annotation keys and encodings."""

    position: int
    """From 1. It tells apart the plugins whose devices are counted together."""
    hami: bool
    number: str
    memory: str = ""
    percentage: str = ""
    cores: str = ""
    prefix: str = ""
    register: str = ""
    assigned: str = ""
    to_allocate: str = ""
    use_ids: str = ""
    avoid_ids: str = ""
    mode: str = ""
    lock: str = ""
    vendor: str = "NVIDIA"
    """The type of device that each entry of an assignment names."""
    device: str = "GPU"
    """What messages call one of its devices."""
    counts_mib: bool = True
    """False if the size of a unit of its memory is known only to the plugin."""

    def cards(self, text: str) -> tuple[Gpu, ...]:
        """The GPUs in a node's register annotation."""
        gpus = _hami_gpus(text) if self.hami else _volcano_gpus(text)
        if len({gpu.uuid for gpu in gpus}) < len(gpus):
            raise AnnotationError("it lists a card twice")
        if len(gpus) > MOST_GPUS:
            raise AnnotationError(f"it lists more than {MOST_GPUS} cards")
        return gpus

    def encode(self, assignment: Assignment) -> str:
        segments = ["".join([_encode_slice(s, self.vendor) for s in each]) for each in assignment]
        return ";".join(segments) + (";" if self.hami else "")

    def bind_annotations(
        self, node: str, assignment: Assignment, to_allocate: Assignment, now: float
    ) -> dict[str, str]:
        """The annotations that must be on the pod when kubelet first sees it."""
        awaited, text = any(to_allocate), self.encode(assignment)
        asked = text if to_allocate == assignment else self.encode(to_allocate)
        return {
            self.assigned: text,
            self.to_allocate: asked if awaited else "",
            f"{self.prefix}vgpu-node": node,
            f"{self.prefix}vgpu-time": str(int(now)) if awaited else _NEVER,
            f"{self.prefix}bind-time": str(int(now)),
            f"{self.prefix}bind-phase": "allocating" if awaited else "success",
        }

    def bind_labels(self, node: str) -> dict[str, str]:
        """HAMi's monitor finds a node's pods by this label. A long name cannot be its value."""
        fits = len(node) <= _LONGEST_LABEL
        return {f"{self.prefix}vgpu-node": node} if self.hami and fits else {}

    def cleared_annotations(self) -> dict[str, str]:
        """Annotations that stop the plugin mistaking this pod for one that kubelet is admitting."""
        return {
            self.to_allocate: "",
            f"{self.prefix}vgpu-time": _NEVER,
            f"{self.prefix}bind-phase": "failed",
        }

    def lure(self, annotations: dict[str, str]) -> str:
        """The node whose plugin could pick this pod at its next Allocate call, or "" if none."""
        unconsumed = "," in annotations.get(self.to_allocate, "")
        return annotations.get(f"{self.prefix}vgpu-node", "") if unconsumed else ""

    def answered(self, annotations: dict[str, str]) -> bool:
        """Whether the plugin has allocated all of the pod's GPUs."""
        return annotations.get(f"{self.prefix}bind-phase") == "success"

    def bind_time(self, annotations: dict[str, str]) -> float | None:
        text = annotations.get(f"{self.prefix}bind-time", "")
        return float(text) if re.fullmatch("[0-9]{1,12}", text) else None

    def lock_value(self, pod: Object, now: float) -> str:
        owner = f",{pod.metadata.namespace},{pod.metadata.name}" if self.hami else ""
        return rfc3339(now) + owner


VOLCANO = DevicePlugin(
    position=1,
    hami=False,
    number=names.VGPU_NUMBER,
    memory=names.VGPU_MEMORY,
    percentage=names.VGPU_MEMORY_PERCENTAGE,
    cores=names.VGPU_CORES,
    prefix="volcano.sh/",
    register=names.VGPU_REGISTER,
    assigned=names.VGPU_ASSIGNED,
    to_allocate="volcano.sh/devices-to-allocate",
    use_ids="volcano.sh/vgpu-use-gpuuuid",
    avoid_ids="volcano.sh/vgpu-nouse-gpuuuid",
    mode="volcano.sh/vgpu-mode",
    lock="hamivgpu",
)
HAMI = DevicePlugin(
    position=2,
    hami=True,
    number="nvidia.com/gpu",
    memory="nvidia.com/gpumem",
    percentage="nvidia.com/gpumem-percentage",
    cores="nvidia.com/gpucores",
    prefix="hami.io/",
    register="hami.io/node-nvidia-register",
    assigned="hami.io/vgpu-devices-allocated",
    to_allocate="hami.io/vgpu-devices-to-allocate",
    use_ids="nvidia.com/use-gpuuuid",
    avoid_ids="nvidia.com/nouse-gpuuuid",
    mode="nvidia.com/vgpu-mode",
    lock="hami.io/mutex.lock",
)


def decode_assignment(text: str) -> Assignment:
    return tuple(
        tuple(_decode_slice(entry) for entry in segment.split(":") if entry)
        for segment in text.split(";")
    )


def _decode_slice(entry: str) -> Slice:
    found = _SLICE.fullmatch(entry)
    if found is None:
        raise AnnotationError(f"{entry[:60]!r} is not uuid,type,memory,cores")
    return Slice(found[1], int(found[3]), int(found[4]), found[2] or "")


def _encode_slice(part: Slice, vendor: str) -> str:
    instance = f"[{part.instance}]" if part.instance else ""
    return f"{part.uuid}{instance},{vendor},{part.memory},{part.cores}:"


def _volcano_gpus(text: str) -> tuple[Gpu, ...]:
    gpus = []
    for entry in filter(None, text.strip().split(":")):
        found = _VOLCANO_GPU.fullmatch(entry)
        if found is None:
            raise AnnotationError(f"{entry[:60]!r} is not uuid,slots,memory,type,healthy,mode")
        uuid, slots, memory, model, healthy, mode = found.groups()
        gpus.append(Gpu(uuid, int(slots), int(memory), model, healthy == "true", _mode(mode)))
    return tuple(gpus)


def _hami_gpus(text: str) -> tuple[Gpu, ...]:
    try:
        listed = (
            msgspec.json.decode(text, type=list[_HamiGpu])
            if text.lstrip().startswith("[")
            else _older_hami_gpus(text)
        )
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise AnnotationError(str(error)) from None
    for gpu in listed:
        sized = 0 <= gpu.count < 10**9 and 0 <= gpu.devmem < 10**9
        if not sized or not re.fullmatch(r"[^,:;\[\]]+", gpu.id):
            raise AnnotationError(f"card {gpu.id[:60]!r} has a bad id, count or devmem")
    # HAMi assigns MIG instances through a further annotation, which is not supported.
    return tuple(
        Gpu(c.id, c.count, c.devmem, c.type, c.health and c.mode != "mig", _mode(c.mode))
        for c in listed
    )


def _older_hami_gpus(text: str) -> list[_HamiGpu]:
    """Reads the register annotation of HAMi versions from before it became JSON."""
    gpus = []
    for entry in filter(None, text.strip().split(":")):
        found = _OLDER_HAMI_GPU.fullmatch(entry)
        if found is None:
            raise AnnotationError(f"{entry[:60]!r} is not id,count,memory,cores,type,numa,health")
        uuid, slots, memory, model, healthy, mode = found.groups("")
        gpus.append(_HamiGpu(uuid, int(slots), int(memory), model, mode, healthy == "true"))
    return gpus


def _mode(text: str | None) -> str:
    return "mig" if text == "mig" else "hami-core"
