"""How many whole GPUs a pod has, by model.

A slice counts as its part of that GPU's memory, and as 1 if it has all of the cores. One of a
time-sliced GPU's N replicas counts as 1/N.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from pyroclast.api.core import Node
from pyroclast.api.gpu_models import short_name
from pyroclast.api.pod import Pod
from pyroclast.api.quantity import Amounts, QuantityError, amount
from pyroclast.api.requests import pod_request
from pyroclast.gpus import gpu_share, nvidia
from pyroclast.gpus.annotations import HAMI, VOLCANO, AnnotationError, Gpu, Slice, decode_assignment
from pyroclast.gpus.assigned import ASSIGNED

UNKNOWN_MODEL = "unknown"


class NodeGpus(NamedTuple):
    """What a node says of its GPUs."""

    listed: Mapping[str, Gpu] = {}
    """By ID, those that its device plugin gives out by ID."""
    model: str = UNKNOWN_MODEL
    """This and the rest are from the labels that NVIDIA's own software sets."""
    replicas: int = 1
    memory: int = 0
    share_memory: int = 0
    """Not from a label: under gpu-share, how much of `volcano.sh/gpu-memory` each GPU is."""


def node_gpus(node: Node) -> NodeGpus:
    meta = node.metadata
    listed: dict[str, Gpu] = {}
    for plugin in (VOLCANO, HAMI):
        if text := meta.annotations.get(plugin.register):
            with contextlib.suppress(AnnotationError):
                listed |= {gpu.uuid: gpu for gpu in plugin.cards(text)}
    labels, each = nvidia.labels_of(node), 0
    with contextlib.suppress(AnnotationError):
        if indexed := gpu_share.gpus_on(node):
            listed = listed or {gpu.uuid: gpu for gpu in indexed}
            each = indexed[0].memory if gpu_share.shares_memory(node) else 0
    return NodeGpus(listed, model_name(labels.product), labels.replicas, labels.memory, each)


def whole_gpus(node: Node) -> float:
    """How many GPUs it has, whichever device plugin gives them out."""
    gpus = node_gpus(node)
    if gpus.listed:
        return len(gpus.listed)
    with contextlib.suppress(QuantityError):
        return amount(HAMI.number, node.status.allocatable.get(HAMI.number, 0)) / gpus.replicas
    return 0


def models_of(nodes: Iterable[Node]) -> set[str]:
    """`UNKNOWN_MODEL` is among them if a node has GPUs and does not say which."""
    found = set()
    for node in nodes:
        gpus = node_gpus(node)
        found |= {model_name(gpu.model) for gpu in gpus.listed.values()}
        offered = (name for name, count in node.status.allocatable.items() if str(count) != "0")
        if not gpus.listed and any(n in nvidia.COUNTS or nvidia.mig_memory(n) for n in offered):
            found.add(gpus.model)
    return found


def gpus_by_model(pod: Pod, node: NodeGpus, request: Amounts | None = None) -> dict[str, float]:
    """For a bound pod. `request` saves working out `pod_request` again."""
    if indexed := _indexed(pod, node, request):
        return {node.model: indexed}
    found: defaultdict[str, float] = defaultdict(float)
    taken: defaultdict[str, float] = defaultdict(float)
    for part in _slices(pod):
        gpu = node.listed.get(part.uuid)
        taken[part.uuid] += slice_share(part, gpu.memory if gpu else 0)
    for uuid, share in taken.items():
        gpu = node.listed.get(uuid)
        found[model_name(gpu.model) if gpu else node.model] += min(1.0, share)
    if not any(uuid in node.listed for uuid in taken):
        asked = pod_request(pod.spec) if request is None else request
        if counted := sum(_counted(asked, node)):
            return {node.model: counted}
    return dict(found)


def slice_share(part: Slice, gpu_memory: int) -> float:
    """A slice of a GPU whose size is not known counts as 1."""
    return 1.0 if part.cores >= 100 or part.memory >= gpu_memory else part.memory / gpu_memory


def slices_of(pod: Pod) -> list[Slice]:
    """Under any device plugin. Under gpu-number, a slice has all the cores and no stated memory."""
    found = list(_slices(pod))
    if gpu_share.INDEX in pod.metadata.annotations:
        with contextlib.suppress(QuantityError):
            found += gpu_share.slices_of(pod, pod_request(pod.spec))
    return found


def _indexed(pod: Pod, node: NodeGpus, request: Amounts | None) -> float:
    """Under gpu-share and gpu-number a pod gets what it asks for, whatever its annotations say."""
    if request is None:
        if gpu_share.INDEX not in pod.metadata.annotations:
            return 0
        request = pod_request(pod.spec)
    memory, number = request.get(gpu_share.MEMORY, 0), request.get(gpu_share.NUMBER, 0)
    if memory and (node.share_memory or not number):
        return max(slice_share(Slice("", memory, 0), node.share_memory), number * (number > 1))
    return number


def _slices(pod: Pod) -> Iterator[Slice]:
    for key in ASSIGNED:
        if text := pod.metadata.annotations.get(key):
            with contextlib.suppress(AnnotationError):
                yield from chain(*decode_assignment(text))


def _counted(request: Amounts, node: NodeGpus) -> Iterator[float]:
    """What the pod has from NVIDIA's own device plugin."""
    for resource, count in request.items():
        if resource in nvidia.COUNTS:
            yield count / node.replicas
        elif instance := nvidia.mig_memory(resource):
            yield count * slice_share(Slice("", instance, 0), node.memory)


def model_name(gpu_type: str) -> str:
    """A label cannot hold a space, and one model must have one name however it is reported."""
    return short_name(gpu_type).replace(" ", "-") or UNKNOWN_MODEL
