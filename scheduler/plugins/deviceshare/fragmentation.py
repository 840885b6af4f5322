"""How much of a node's free GPU future pods could use, if they are like the workload profile.

This follows Weng et al., "Beware of Fragmentation" (USENIX ATC 2023): for one shape, GPU is of no
use on a GPU or node where that shape does not fit. Their measure asks only whether one more pod
fits. Here most of the GPU counts only as far as the node has CPU and memory to go with it, so
stranding shows while it can still be avoided.

A *sample* is one of the profile's shapes. Array axes are, in order and where present: before and
after a placement, node, GPU, sample.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.arrays import Ints, Mask, Rows, Scores, rows_of
from scheduler.devices.vgpu.requests import ContainerRequest
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.nodes import NodeMemo
from scheduler.engine.state.shapes import Shape
from scheduler.plugins.deviceshare.workload_profile import Sample, gpu_count, largest_container
from scheduler.plugins.predicates.node_rules import selects

HOST_RESOURCES = ("cpu", "memory")
BACKED = 2 / 3
"""The part of the measure that needs CPU and memory for all of the GPU, not just for one pod."""
_NONE = np.zeros(1, np.float32)
UNLIMITED = 2.0**40
ALMOST_NONE = 1e-6
"""Stands for none of a resource, so that a sample that asks for none still fits."""

# Small penalties, measured in GPUs, that keep GPUs empty for shapes that have not been seen yet.
_FIRST_SLICE = 0.1
_LOOSE_FIT = 0.01

Floats = NDArray[np.float32]
"""Close enough for scores, and quicker. What fits is decided elsewhere, in integers."""


class GpuStates(NamedTuple):
    """Some nodes' GPUs, as they are and as each would be with one more slice on it."""

    left: Floats
    """The free part of the GPU: of its memory or its cores, whichever is less."""
    fits: Floats
    """One where the sample could have a slice, else zero."""


class Fragmentation:
    """For one workload profile. It keeps what each sample would take of each node."""

    def __init__(self, cluster: Cluster, samples: list[Sample], selections: NodeMemo) -> None:
        self._nodes, self._ledger = cluster.nodes, cluster.cards
        self._selections = selections
        self._hami = hami = self._ledger.dialects[-1]
        self._shapes = shapes = [sample.shape for sample in samples]
        self._asks = [largest_container(shape.cards) for shape in shapes]
        self.weights = _floats(sample.weight for sample in samples)
        self.number = _floats(gpu_count(shape, hami.number) for shape in shapes)
        cores = _floats(ask.cores if ask else 0 for ask in self._asks)
        self._cores = cores if cores.any() else None
        self.host = {
            name: _floats(shape.request.get(name, ALMOST_NONE**2) for shape in shapes)
            for name in HOST_RESOURCES
        }
        self._allocate()

    def _allocate(self) -> None:
        (nodes, width), samples = self._ledger.memory.shape, len(self._shapes)
        self._described: int = 0
        self._gpu_memory: Floats = np.ones((nodes, width), np.float32)
        self._need = np.zeros((nodes, width, samples), np.float32)
        """The memory that the sample would take of the GPU; unlimited where it may not go."""
        self.counted = np.zeros((nodes, samples), np.float32)
        """One where the sample takes whole GPUs that the node gives as a count."""
        self.size = np.zeros((nodes, samples), np.float32)
        """How much GPU the sample would take on the node, in GPUs."""
        self.gpu_classes: Ints = np.zeros((nodes, width), np.int64)
        """Equal for GPUs that every sample takes in the same way."""
        self.node_classes: Ints = np.zeros(nodes, np.int64)
        """The same for nodes."""

    def catch_up(self) -> None:
        """Take in the nodes that have been added or changed."""
        if self._gpu_memory.shape != self._ledger.memory.shape:
            self._allocate()
        if self._described != self._nodes.described:
            self._describe(np.flatnonzero(self._nodes.described_at > self._described))
            self._described = self._nodes.described

    def gpu_states(self, ask: ContainerRequest | None, rows: Rows) -> GpuStates:
        ledger = self._ledger
        size, room = rows_of(self._gpu_memory, rows), rows_of(ledger.room, rows)
        memory, rooms, cores = np.empty((3, 2, *size.shape), np.float32)
        memory[:], rooms[:] = rows_of(ledger.free_memory, rows), room
        cores[:] = rows_of(ledger.free_cores, rows)
        if ask:
            memory[1] -= ledger.need(ask, rows)
            spare_slots = rows_of(ledger.slots, rows) - rows_of(ledger.tenants, rows) > 1
            rooms[1] = np.minimum(room, memory[1]) * spare_slots
            if ask.cores:
                cores[1] -= ask.cores
        rooms *= cores > 0
        fits = rooms[..., None] >= rows_of(self._need, rows)
        if self._cores is not None:
            fits &= cores[..., None] >= self._cores
        left = np.maximum(np.minimum(memory / size, cores / 100), 0)
        return GpuStates(left, fits.astype(np.float32))

    def gpu_costs(self, gpus: GpuStates, rows: Rows) -> tuple[Scores, Scores]:
        """A slice's cost on each GPU, ignoring the rest of the node; and the penalty in that."""
        before, after = gpus.left * (gpus.fits @ self.weights)
        opened = rows_of(self._ledger.tenants, rows) == 0
        penalty = _FIRST_SLICE * opened + _LOOSE_FIT * gpus.left[1]
        return before - after + penalty, penalty

    def usable(
        self, shape: Shape, rows: Rows, gpus: GpuStates | None, counted: Floats | None
    ) -> Floats:
        """Usable GPUs before and after the shape is placed. `counted` is those not shared."""
        gpu, places = _sums(gpus) if gpus else (_NONE, _NONE)
        if counted is not None:
            whole = counted[..., None] * rows_of(self.counted, rows)
            gpu, places = gpu + whole, places + whole
        pods = np.minimum(*(self._backing(shape, name, rows) for name in HOST_RESOURCES))
        reached = gpu * ((places >= self.number) & (pods >= 1))
        backed = np.minimum(reached, pods * rows_of(self.size, rows))
        result: Floats = (reached * (1 - BACKED) + backed * BACKED) @ self.weights
        return result

    def _backing(self, shape: Shape, resource: str, rows: Rows) -> Floats:
        """For how many pods of each sample the node has enough of it, before and after."""
        if (free := self._nodes.free.get(resource)) is None:
            return np.full(1, UNLIMITED, np.float32)
        left = free[rows] - np.array(((0,), (shape.request.get(resource, 0),)))
        pods: Floats = (
            np.maximum(left, ALMOST_NONE, dtype=np.float32)[..., None] / self.host[resource]
        )
        return pods

    def _describe(self, rows: NDArray[np.intp]) -> None:
        ledger = self._ledger
        self._gpu_memory[rows] = size = np.maximum(ledger.memory[rows], 1)
        unlisted = ledger.speaks[rows] != ledger.number_of(self._hami)
        for at, (shape, ask) in enumerate(zip(self._shapes, self._asks, strict=True)):
            selected, pod = self._selected(shape)[rows], shape.cards
            self.counted[rows, at] = selected & unlisted & (pod is None or pod.plain)
            self._need[rows, :, at], self.size[rows, at] = UNLIMITED, self.number[at]
            if pod and ask:
                selected &= ledger.speaks[rows] == ledger.number_of(pod.dialect)
                allowed = ledger.eligible(pod, rows) & selected[:, None]
                need = np.maximum(ledger.need(ask, rows), size * (ask.cores == 100))
                self._need[rows, :, at] = np.where(allowed, need, UNLIMITED)
                part = np.maximum(need / size, ask.cores / 100)
                self.size[rows, at] *= part.min(axis=1, where=allowed, initial=1)
        needs = self._need[rows].reshape(size.size, len(self._shapes))
        classes = fingerprints(needs, ledger.memory[rows].ravel()).reshape(size.shape)
        self.gpu_classes[rows], self.node_classes[rows] = (
            classes,
            fingerprints(classes, self.counted[rows]),
        )

    def _selected(self, shape: Shape) -> Mask:
        """GPU models are often chosen by a node label."""
        return self._selections.column(shape.constraints, partial(selects, shape.spec))


def _floats(values: Iterable[float]) -> Floats:
    return np.fromiter(values, np.float32)


def _sums(gpus: GpuStates) -> tuple[Floats, Floats]:
    """For each sample, the free GPU on the GPUs that it fits, and how many those are."""
    *leading, width = gpus.left.shape
    factors = np.ones((*leading, 2, width), np.float32)
    factors[:, :, 0] = gpus.left
    sums = factors @ gpus.fits
    return sums[:, :, 0], sums[:, :, 1]


def fingerprints(*columns: NDArray[Any]) -> Ints:
    """A hash of each row of these arrays of whole numbers, side by side."""
    table = np.column_stack([column.astype(np.int64, copy=False) for column in columns])
    table ^= table >> 29  # or a hash of hashes would be the same for some other orders
    factors = np.cumprod(np.full(table.shape[1], 0x2545F4914F6CDD1D, np.int64))
    result: Ints = table @ factors
    return result
