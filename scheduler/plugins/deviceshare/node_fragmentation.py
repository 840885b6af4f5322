"""The measure in `fragmentation.py` for one node, several times quicker than with arrays.

A placement changes one node, so this is the usual case. What is worked out for a GPU is
remembered under its state, which many GPUs pass through, and likewise for a node's GPUs together.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scheduler.arrays import one_row
from scheduler.devices.vgpu.requests import ContainerRequest
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape
from scheduler.plugins.deviceshare.fragmentation import (
    ALMOST_NONE,
    BACKED,
    HOST_RESOURCES,
    UNLIMITED,
    Floats,
    Fragmentation,
)

_STATES_KEPT = 8192
_State = tuple[int, int, int, int, bool, bool]


@dataclass(eq=False, slots=True)
class Gpu:
    """What one container's slice would do to a GPU in one state."""

    cost: float
    penalty: float
    left: float
    """The free part of the GPU, from 0 to 1."""
    given: float
    """By how much `left` falls if the container takes a slice."""
    spared: Floats | None
    """Without the slice: how much of the GPU each sample could use, then whether it fits.

    Each half is given twice, for before and after the placement. None if all of it is zero.
    """
    change: Floats
    """What the slice adds to that."""


class _Together(NamedTuple):
    """A node's GPUs, whatever its CPU and memory. Each array has before, then after a placement."""

    reached: Floats
    """How much GPU each sample could use."""
    lost: np.float32
    """What the placement takes of that, by the part of the measure that is not `BACKED`."""
    size: Floats
    """How much GPU each sample would take."""
    used: float
    """How much the pod itself takes."""


class NodeFragmentation:
    def __init__(self, cluster: Cluster, fragmentation: Fragmentation) -> None:
        self._nodes, self._ledger = cluster.nodes, cluster.cards
        self._fragmentation = fragmentation
        self._known: defaultdict[ContainerRequest | None, dict[_State, Gpu]] = defaultdict(dict)
        self._learned = 0
        self._together: dict[tuple[object, ...], _Together] = {}
        self._latest: tuple[object, int, list[Gpu]] = None, 0, []
        """What `gpus` was last asked, the ledger's version then, and its answer."""
        self._samples = len(fragmentation.weights)
        self._number = np.tile(fragmentation.number, 2)
        self._host = np.concatenate(
            [np.tile(fragmentation.host[name], 2) for name in HOST_RESOURCES]
        )
        self._most_cpu, self._most_memory = (
            float(fragmentation.host[name].max(initial=0)) for name in HOST_RESOURCES
        )
        lost = np.concatenate((fragmentation.weights, -fragmentation.weights))
        self._reached, self._backed = lost * (1 - BACKED), lost * BACKED
        self._nothing = np.zeros(4 * self._samples, np.float32)

    def gpus(self, ask: ContainerRequest | None, row: int) -> list[Gpu]:
        """A node is scored, one of its GPUs is chosen, and then it is often scored again."""
        ledger, asked = self._ledger, (ask, row, self._nodes.described)
        before, version, found = self._latest
        if before != asked or ledger.version > version + 1:
            found = self._read_node(ask, row)
        elif ledger.version == version:
            return found
        elif (at := ledger.latest) and at[0] == row and (gpu := self._read_gpu(ask, at)):
            found = found.copy()
            found[at[1]] = gpu
        else:
            found = self._read_node(ask, row)
        self._latest = asked, ledger.version, found
        return found

    def _read_gpu(self, ask: ContainerRequest | None, at: tuple[int, int]) -> Gpu | None:
        """None if its state has not been seen before."""
        ledger = self._ledger
        tenants = ledger.tenants.item(at)
        state = (
            self._fragmentation.gpu_classes.item(at),
            ledger.room.item(at),
            ledger.free_memory.item(at),
            ledger.free_cores.item(at),
            tenants == 0,
            ledger.slots.item(at) - tenants > 1,
        )
        return self._known[ask].get(state)

    def _read_node(self, ask: ContainerRequest | None, row: int) -> list[Gpu]:
        ledger = self._ledger
        states = [
            (gpu_class, room, memory, cores, tenants == 0, slots - tenants > 1)
            for gpu_class, room, memory, cores, tenants, slots in zip(
                self._fragmentation.gpu_classes[row].tolist(),
                ledger.room[row].tolist(),
                ledger.free_memory[row].tolist(),
                ledger.free_cores[row].tolist(),
                ledger.tenants[row].tolist(),
                ledger.slots[row].tolist(),
                strict=True,
            )
        ]
        try:
            return list(map(self._known[ask].__getitem__, states))
        except KeyError:
            return self._work_out(ask, row, states)

    def waste(
        self, shape: Shape, row: int, gpus: list[Gpu], taken: list[Gpu], counted: tuple[int, int]
    ) -> float:
        """How much more GPU becomes unusable. `counted` is free unshared GPUs, before and after."""
        with_room = [gpu for gpu in gpus if gpu.spared is not None]
        key = (self._fragmentation.node_classes.item(row), *with_room, counted, *taken)
        if (together := self._together.get(key)) is None:
            if len(self._together) >= _STATES_KEPT:
                self._together.clear()
            together = self._together[key] = self._add_up(row, with_room, taken, counted)
        reached, lost, size, used = together
        left, half = self._host_left(shape, row), 2 * self._samples
        pods = np.array(left, np.float32).repeat(self._samples) / self._host
        pods = np.minimum(pods[:half], pods[half:])
        if left[1] < self._most_cpu or left[3] < self._most_memory:  # some sample has too little
            reached = reached * (pods >= 1)
            lost = reached.dot(self._reached)
        return float(lost + np.minimum(reached, pods * size).dot(self._backed)) - used

    def _add_up(
        self, row: int, gpus: list[Gpu], taken: list[Gpu], counted: tuple[int, int]
    ) -> _Together:
        half, sums = 2 * self._samples, self._nothing.copy()
        for gpu in gpus:
            if gpu.spared is not None:
                sums += gpu.spared
        used: float = counted[0] - counted[1]
        for gpu in taken:
            sums += gpu.change
            used += gpu.given
        if counted[0]:
            sums += np.outer(counted * 2, self._fragmentation.counted[row]).ravel()
        reached = sums[:half] * (sums[half:] >= self._number)
        size = self._fragmentation.size[row]
        return _Together(reached, reached.dot(self._reached), np.concatenate((size, size)), used)

    def _host_left(self, shape: Shape, row: int) -> list[float]:
        """CPU before and after the placement, then memory likewise."""
        result: list[float] = []
        for name in HOST_RESOURCES:
            if (column := self._nodes.free.get(name)) is None:
                result += UNLIMITED, UNLIMITED
            else:
                free = column.item(row)
                after = free - shape.request.get(name, 0)
                result += free if free > 0 else ALMOST_NONE, after if after > 0 else ALMOST_NONE
        return result

    def _work_out(self, ask: ContainerRequest | None, row: int, states: list[_State]) -> list[Gpu]:
        if self._learned >= _STATES_KEPT:
            self._known.clear()
            self._learned = 0
        fragmentation, known = self._fragmentation, self._known[ask]
        seen = fragmentation.gpu_states(ask, one_row(row))
        costs, penalty = fragmentation.gpu_costs(seen, one_row(row))
        for column, state in enumerate(states):
            if state not in known:
                left, fits = seen.left[:, 0, column], seen.fits[:, 0, column]
                taken = np.array((left[:, None] * fits, fits))
                spared = taken[:, (0, 0)].ravel()
                known[state] = Gpu(
                    costs.item(column),
                    penalty.item(column),
                    left.item(0),
                    left.item(0) - left.item(1),
                    spared if spared.any() else None,
                    taken.ravel() - spared,
                )
                self._learned += 1
        return [known[state] for state in states]
