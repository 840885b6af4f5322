"""The annotations by which the two device plugins describe cards and learn of assignments."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from pyroclast.api import names
from pyroclast.api.meta import Object, rfc3339

MOST_GPUS = 64
"""On one node. It bounds the width of the ledger."""
_NEVER = str(2**64 - 1)
_LONGEST_LABEL = 63
_COUNT = r"([0-9]{1,9})"
_CARD = re.compile(rf"([^,;\[\]]+),{_COUNT},{_COUNT},([^,]*),(true|false)(?:,([^,]*))?")
_OLDER_HAMI_CARD = re.compile(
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
    """One container's part of one card."""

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
    """The names that one device plugin uses."""

    hami: bool
    number: str
    memory: str
    percentage: str
    cores: str
    prefix: str
    register: str
    assigned: str
    to_allocate: str
    use_ids: str
    avoid_ids: str
    mode: str
    lock: str

    def cards(self, text: str) -> tuple[Gpu, ...]:
        """The cards in a node's register annotation."""
        cards = _hami_cards(text) if self.hami else _volcano_cards(text)
        if len({card.uuid for card in cards}) < len(cards):
            raise AnnotationError("it lists a card twice")
        if len(cards) > MOST_GPUS:
            raise AnnotationError(f"it lists more than {MOST_GPUS} cards")
        return cards

    def encode(self, assignment: Assignment) -> str:
        segments = ["".join(map(_entry, slices)) for slices in assignment]
        return ";".join(segments) + (";" if self.hami else "")

    def bind_annotations(
        self, node: str, assignment: Assignment, to_allocate: Assignment, now: float
    ) -> dict[str, str]:
        """What must be on the pod when kubelet first sees it."""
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
        """What keeps the plugin from ever taking a pod for the one that kubelet is admitting."""
        return {
            self.to_allocate: "",
            f"{self.prefix}vgpu-time": _NEVER,
            f"{self.prefix}bind-phase": "failed",
        }

    def lure(self, annotations: dict[str, str]) -> str:
        """The node whose plugin could serve this pod's entry at its next call, if any."""
        unconsumed = "," in annotations.get(self.to_allocate, "")
        return annotations.get(f"{self.prefix}vgpu-node", "") if unconsumed else ""

    def answered(self, annotations: dict[str, str]) -> bool:
        """Whether the plugin has given the pod all its cards."""
        return annotations.get(f"{self.prefix}bind-phase") == "success"

    def bind_time(self, annotations: dict[str, str]) -> float | None:
        text = annotations.get(f"{self.prefix}bind-time", "")
        return float(text) if re.fullmatch("[0-9]{1,12}", text) else None

    def lock_value(self, pod: Object, now: float) -> str:
        owner = f",{pod.metadata.namespace},{pod.metadata.name}" if self.hami else ""
        return rfc3339(now) + owner


VOLCANO = DevicePlugin(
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
        tuple(_slice(entry) for entry in segment.split(":") if entry) for segment in text.split(";")
    )


def _slice(entry: str) -> Slice:
    found = _SLICE.fullmatch(entry)
    if found is None:
        raise AnnotationError(f"{entry[:60]!r} is not uuid,type,memory,cores")
    return Slice(found[1], int(found[3]), int(found[4]), found[2] or "")


def _entry(part: Slice) -> str:
    instance = f"[{part.instance}]" if part.instance else ""
    return f"{part.uuid}{instance},NVIDIA,{part.memory},{part.cores}:"


def _volcano_cards(text: str) -> tuple[Gpu, ...]:
    cards = []
    for entry in filter(None, text.strip().split(":")):
        found = _CARD.fullmatch(entry)
        if found is None:
            raise AnnotationError(f"{entry[:60]!r} is not uuid,slots,memory,type,healthy,mode")
        uuid, slots, memory, model, healthy, mode = found.groups()
        cards.append(Gpu(uuid, int(slots), int(memory), model, healthy == "true", _mode(mode)))
    return tuple(cards)


def _hami_cards(text: str) -> tuple[Gpu, ...]:
    try:
        listed = (
            msgspec.json.decode(text, type=list[_HamiGpu])
            if text.lstrip().startswith("[")
            else _older(text)
        )
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise AnnotationError(str(error)) from None
    for card in listed:
        sized = 0 <= card.count < 10**9 and 0 <= card.devmem < 10**9
        if not sized or not re.fullmatch(r"[^,:;\[\]]+", card.id):
            raise AnnotationError(f"card {card.id[:60]!r} has a bad id, count or devmem")
    # HAMi assigns MIG instances through a further annotation, which is not spoken here.
    return tuple(
        Gpu(c.id, c.count, c.devmem, c.type, c.health and c.mode != "mig", _mode(c.mode))
        for c in listed
    )


def _older(text: str) -> list[_HamiGpu]:
    """HAMi's register before it became JSON."""
    cards = []
    for entry in filter(None, text.strip().split(":")):
        found = _OLDER_HAMI_CARD.fullmatch(entry)
        if found is None:
            raise AnnotationError(f"{entry[:60]!r} is not id,count,memory,cores,type,numa,health")
        uuid, slots, memory, model, healthy, mode = found.groups("")
        cards.append(_HamiGpu(uuid, int(slots), int(memory), model, mode, healthy == "true"))
    return cards


def _mode(text: str | None) -> str:
    return "mig" if text == "mig" else "hami-core"
