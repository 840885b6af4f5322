"""How many whole GPUs a pod has, by model.

A slice counts as its part of that GPU's memory, and as 1 if it has all of the cores. One of a
time-sliced GPU's N replicas counts as 1/N.
"""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from pyroclast.api.core import Node
from pyroclast.api.gpu_models import PRODUCT_LABEL, short_name
from pyroclast.api.pod import Pod
from pyroclast.api.quantity import Amounts, QuantityError, amount
from pyroclast.api.requests import pod_request
from pyroclast.gpus.annotations import HAMI, VOLCANO, AnnotationError, Gpu, Slice, decode_assignment
from pyroclast.gpus.assigned import ASSIGNED

UNKNOWN_MODEL = "unknown"
_REPLICAS_LABEL = "nvidia.com/gpu.replicas"
_MEMORY_LABEL = "nvidia.com/gpu.memory"
_COUNTED = (HAMI.number, "nvidia.com/gpu.shared")
_MIG = re.compile(r"nvidia\.com/mig-[0-9]{1,2}g\.([0-9]{1,4})gb.*")


class NodeGpus(NamedTuple):
    """What a node says of its GPUs."""

    listed: Mapping[str, Gpu] = {}
    """By ID, those that Volcano's or HAMi's device plugin has registered."""
    model: str = UNKNOWN_MODEL
    """This and the rest are from the labels that NVIDIA's own software sets."""
    replicas: int = 1
    memory: int = 0


def node_gpus(node: Node) -> NodeGpus:
    meta = node.metadata
    listed: dict[str, Gpu] = {}
    for plugin in (VOLCANO, HAMI):
        if text := meta.annotations.get(plugin.register):
            with contextlib.suppress(AnnotationError):
                listed |= {gpu.uuid: gpu for gpu in plugin.cards(text)}
    return NodeGpus(
        listed,
        _model(meta.labels.get(PRODUCT_LABEL, "").removesuffix("-SHARED")),
        replicas_of(node),
        _number(meta.labels.get(_MEMORY_LABEL, "")),
    )


def replicas_of(node: Node) -> int:
    """How many of `nvidia.com/gpu` make one GPU there."""
    return _number(node.metadata.labels.get(_REPLICAS_LABEL, "")) or 1


def whole_gpus(node: Node) -> float:
    """How many GPUs it has, whichever device plugin gives them out."""
    if listed := node_gpus(node).listed:
        return len(listed)
    with contextlib.suppress(QuantityError):
        return amount(HAMI.number, node.status.allocatable.get(HAMI.number, 0)) / replicas_of(node)
    return 0


def models_of(nodes: Iterable[Node]) -> set[str]:
    """`UNKNOWN_MODEL` is among them if a node has GPUs and does not say which."""
    found = set()
    for node in nodes:
        gpus = node_gpus(node)
        found |= {_model(gpu.model) for gpu in gpus.listed.values()}
        offered = (name for name, count in node.status.allocatable.items() if str(count) != "0")
        if not gpus.listed and any(name in _COUNTED or _MIG.fullmatch(name) for name in offered):
            found.add(gpus.model)
    return found


def gpus_by_model(pod: Pod, node: NodeGpus, request: Amounts | None = None) -> dict[str, float]:
    """For a bound pod. `request` saves working out `pod_request` again."""
    found: defaultdict[str, float] = defaultdict(float)
    taken: defaultdict[str, float] = defaultdict(float)
    for part in _slices(pod):
        gpu = node.listed.get(part.uuid)
        taken[part.uuid] += slice_share(part, gpu.memory if gpu else 0)
    for uuid, share in taken.items():
        gpu = node.listed.get(uuid)
        found[_model(gpu.model) if gpu else node.model] += min(1.0, share)
    if not any(uuid in node.listed for uuid in taken):
        asked = pod_request(pod.spec) if request is None else request
        if counted := sum(_counted(asked, node)):
            return {node.model: counted}
    return dict(found)


def slice_share(part: Slice, gpu_memory: int) -> float:
    """A slice of a GPU whose size is not known counts as 1."""
    return 1.0 if part.cores >= 100 or part.memory >= gpu_memory else part.memory / gpu_memory


def _slices(pod: Pod) -> Iterator[Slice]:
    for key in ASSIGNED:
        if text := pod.metadata.annotations.get(key):
            with contextlib.suppress(AnnotationError):
                yield from chain(*decode_assignment(text))


def _counted(request: Amounts, node: NodeGpus) -> Iterator[float]:
    """What the pod has from NVIDIA's own device plugin."""
    for resource, count in request.items():
        if resource in _COUNTED:
            yield count / node.replicas
        elif instance := _MIG.fullmatch(resource):
            yield count * slice_share(Slice("", int(instance[1]) * 1024, 0), node.memory)


def _model(gpu_type: str) -> str:
    """A label cannot hold a space, and one model must have one name however it is reported."""
    return short_name(gpu_type).replace(" ", "-") or UNKNOWN_MODEL


def _number(text: str) -> int:
    return int(text) if re.fullmatch("[0-9]{1,9}", text) else 0
