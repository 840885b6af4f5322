"""The protocol of volcano-sh/devices, the device plugin behind gpu-share and gpu-number.

It lists no GPUs. A node has as many as its `volcano.sh/gpu-number`, each with an equal part of
its `volcano.sh/gpu-memory`. A GPU's ID is its index.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

from pyroclast.api import names
from pyroclast.api.core import Node
from pyroclast.api.pod import Pod
from pyroclast.api.quantity import Amounts, QuantityError, amount
from pyroclast.gpus import nvidia
from pyroclast.gpus.annotations import (
    MOST_GPUS,
    AnnotationError,
    Assignment,
    DevicePlugin,
    Gpu,
    Slice,
)

MEMORY, NUMBER = names.GPU_SHARE_MEMORY, names.GPU_SHARE_NUMBER
INDEX = "volcano.sh/gpu-index"
SERVED = "volcano.sh/gpu-assigned"
"""On a pod. The plugin sets it to `true`, and ignores a pod on which it is anything but `false`."""
UNHEALTHY = "volcano.sh/gpu-unhealthy-ids"
UNKNOWN_MEMORY = 1
"""The size of a GPU whose node gives none, so that it can be taken only whole."""
_TIME = "volcano.sh/predicate-time"
_INDEXES = re.compile(r"[0-9]{1,9}(,[0-9]{1,9})*")
_MOST_MEMORY = 10**9


@dataclass(frozen=True)
class _Strategy(DevicePlugin):
    """One value of the plugin's `--gpu-strategy`."""

    prefix: str = "volcano.sh/"
    assigned: str = INDEX
    counts_mib: bool = False

    def bind_annotations(
        self, node: str, assignment: Assignment, to_allocate: Assignment, now: float
    ) -> dict[str, str]:
        chosen = sorted((part.uuid for part in chain(*assignment)), key=int)
        return {INDEX: ",".join(chosen), _TIME: str(int(now * 10**6) * 1000), SERVED: "false"}

    def cleared_annotations(self) -> dict[str, str]:
        return {SERVED: "abandoned"}

    def answered(self, annotations: dict[str, str]) -> bool:
        return annotations.get(SERVED) == "true"

    def bind_time(self, annotations: dict[str, str]) -> float | None:
        text = annotations.get(_TIME, "")
        return int(text) / 10**9 if re.fullmatch("[0-9]{1,20}", text) else None


BY_MEMORY: DevicePlugin = _Strategy(3, hami=False, number=NUMBER, memory=MEMORY, lock="gpu")
BY_NUMBER: DevicePlugin = _Strategy(4, hami=False, number=NUMBER)


def count_on(node: Node) -> int:
    return _capacity(node, NUMBER)


def shares_memory(node: Node) -> bool:
    """Whether its plugin hands out memory. It then only advertises the number."""
    return _capacity(node, MEMORY) > 0


def gpus_on(node: Node) -> tuple[Gpu, ...]:
    """Raises `AnnotationError` if there are too many. Unreadable unhealthy IDs name no GPU."""
    if not (count := count_on(node)):
        return ()
    if count > MOST_GPUS:
        raise AnnotationError(f"it has more than {MOST_GPUS} of {NUMBER}")
    labels, each = nvidia.labels_of(node), min(_capacity(node, MEMORY) // count, _MOST_MEMORY)
    memory = each or labels.memory or UNKNOWN_MEMORY
    unhealthy = {text.strip() for text in node.metadata.annotations.get(UNHEALTHY, "").split(",")}
    return tuple(
        Gpu(index, each or 1, memory, labels.product, index not in unhealthy, "")
        for index in map(str, range(count))
    )


def indexes(text: str) -> tuple[str, ...]:
    """The IDs in a pod's `volcano.sh/gpu-index`."""
    if not _INDEXES.fullmatch(text):
        raise AnnotationError(f"{text[:60]!r} is not a list of indexes, such as 0,2")
    return tuple(dict.fromkeys(str(int(each)) for each in text.split(",")))


def slices_of(pod: Pod, request: Amounts) -> list[Slice]:
    """What a bound pod has. A whole GPU has all the cores, and no memory that the pod can tell."""
    memory = request.get(MEMORY, 0)
    if (memory or request.get(NUMBER)) and (text := pod.metadata.annotations.get(INDEX)):
        with suppress(AnnotationError):
            return [Slice(each, memory, 0 if memory else 100) for each in indexes(text)]
    return []


def _capacity(node: Node, resource: str) -> int:
    """Allocatable leaves out unhealthy GPUs, so it only stands in for a missing capacity."""
    status = node.status
    if not (quantity := status.capacity.get(resource, status.allocatable.get(resource))):
        return 0
    try:
        return max(0, amount(resource, quantity))
    except QuantityError:
        return 0
