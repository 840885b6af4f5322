"""The workload profile: which sizes of GPU pod have lately been submitted, and how often."""

import math
from collections.abc import Hashable
from typing import NamedTuple

from scheduler.devices.vgpu.requests import ContainerRequest, GpuRequest
from scheduler.engine.state.shapes import Shape

_SHAPES_USED = 32
_SHAPES_KEPT = 256
_HALF_LIFE = 2000
"""After this many more GPU pods, a pod counts half as much."""
_LONGEST_PAUSE = 500
"""The most pods between two reviews."""
_DRIFT = 0.15
"""The part of the profile that must have changed before it is worth scoring every node again."""
_STEPS_PER_DOUBLING = 3
_MOST_GPUS = 4096


class Sample(NamedTuple):
    """A shape that stands for all those of about its size."""

    shape: Shape
    weight: float


class WorkloadProfile:
    """`samples` is reviewed after 1, 2, 4, ... pods, and replaced only if it has drifted."""

    def __init__(self, whole_gpu: str) -> None:
        self.samples: list[Sample] = []
        """The commonest shapes. Their weights add up to one."""
        self._whole_gpu = whole_gpu
        self._tally: dict[Hashable, Sample] = {}
        self._adopted: dict[Hashable, float] = {}
        self._seen = 0
        self._reviewed = 0

    def add(self, shape: Shape) -> bool:
        """Count a pod. Returns whether `samples` has changed."""
        number = gpu_count(shape, self._whole_gpu)
        if not number or shape.problem:
            return False
        key = _size_class(shape, number)
        before = self._tally[key].weight if key in self._tally else 0.0
        self._tally[key] = Sample(shape, before + 1)
        self._seen += 1
        due = self._seen - self._reviewed >= min(self._reviewed, _LONGEST_PAUSE)
        return due and self._review()

    def _review(self) -> bool:
        fading = 0.5 ** ((self._seen - self._reviewed) / _HALF_LIFE)
        self._reviewed = self._seen
        kept = sorted(self._tally.items(), key=lambda item: -item[1].weight)[:_SHAPES_KEPT]
        self._tally = {key: Sample(shape, weight * fading) for key, (shape, weight) in kept}
        total = sum(sample.weight for _, sample in kept)
        shares = {key: sample.weight / total for key, sample in kept}
        unmoved = sum(min(share, self._adopted.get(key, 0)) for key, share in shares.items())
        if unmoved > 1 - _DRIFT:
            return False
        self._adopted = shares
        used = [sample for _, sample in kept[:_SHAPES_USED]]
        total = sum(sample.weight for sample in used)
        self.samples = [Sample(shape, weight / total) for shape, weight in used]
        return True


def largest_container(pod: GpuRequest | None) -> ContainerRequest | None:
    """The container that is hardest to fit stands for its pod."""
    if pod is None or not pod.containers:
        return None
    if len(pod.containers) == 1:
        return pod.containers[0]
    return max(pod.containers, key=lambda ask: (ask.number, ask.percent, ask.memory, ask.cores))


def gpu_count(shape: Shape, whole_gpu: str) -> int:
    """How many GPUs it takes, in whole or in part."""
    ask = largest_container(shape.cards)
    return ask.number if ask else min(shape.request.get(whole_gpu, 0), _MOST_GPUS)


def _size_class(shape: Shape, number: int) -> Hashable:
    """CPU and memory are rounded, so that small differences do not split a common shape."""
    host = [
        round(math.log2(shape.request.get(name, 1)) * _STEPS_PER_DOUBLING)
        for name in ("cpu", "memory")
    ]
    pod, ask = shape.cards, largest_container(shape.cards)
    gpus = pod and ask and (pod.dialect.position, pod.selector, ask.memory, ask.percent, ask.cores)
    return number, gpus, shape.constraints, *host
