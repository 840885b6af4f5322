"""The measure in `fragmentation.py` for one node, several times quicker than with arrays.

A placement changes one node, so this is the usual case. What is worked out for a GPU is
remembered under its state, which many GPUs pass through.
"""

from collections import defaultdict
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


class Gpu(NamedTuple):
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


class NodeFragmentation:
    def __init__(self, cluster: Cluster, fragmentation: Fragmentation) -> None:
        self._nodes, self._ledger = cluster.nodes, cluster.cards
        self._fragmentation = fragmentation
        self._known: defaultdict[ContainerRequest | None, dict[_State, Gpu]] = defaultdict(dict)
        self._learned = 0
        self._latest: tuple[object, list[Gpu]] = None, []
        self._samples = len(fragmentation.weights)
        self._number = np.tile(fragmentation.number, 2)
        self._host = np.concatenate(
            [np.tile(fragmentation.host[name], 2) for name in HOST_RESOURCES]
        )
        lost = np.concatenate((fragmentation.weights, -fragmentation.weights))
        self._reached, self._backed = lost * (1 - BACKED), lost * BACKED
        self._nothing = np.zeros(4 * self._samples, np.float32)

    def gpus(self, ask: ContainerRequest | None, row: int) -> list[Gpu]:
        ledger = self._ledger
        if self._latest[0] == (asked := (ask, row, ledger.version, self._nodes.described)):
            return self._latest[1]  # a node is scored, and then its GPUs are chosen from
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
            found = list(map(self._known[ask].__getitem__, states))
        except KeyError:
            found = self._work_out(ask, row, states)
        self._latest = asked, found
        return found

    def waste(
        self, shape: Shape, row: int, gpus: list[Gpu], taken: list[Gpu], counted: tuple[int, int]
    ) -> float:
        """How much more GPU becomes unusable. `counted` is free unshared GPUs, before and after."""
        samples, sums = self._samples, self._nothing.copy()
        for gpu in gpus:
            if gpu.spared is not None:
                sums += gpu.spared
        used: float = counted[0] - counted[1]
        for gpu in taken:
            sums += gpu.change
            used += gpu.given
        if counted[0]:
            sums += np.outer(counted * 2, self._fragmentation.counted[row]).ravel()
        pods = np.array(self._host_left(shape, row), np.float32).repeat(samples) / self._host
        half = 2 * samples
        pods = np.minimum(pods[:half], pods[half:])
        reached = sums[:half] * ((sums[half:] >= self._number) & (pods >= 1))
        backed = np.minimum(
            reached, (pods.reshape(2, samples) * self._fragmentation.size[row]).ravel()
        )
        lost = reached.dot(self._reached) + backed.dot(self._backed)
        return float(lost) - used

    def _host_left(self, shape: Shape, row: int) -> list[float]:
        result: list[float] = []
        for name in HOST_RESOURCES:
            if (column := self._nodes.free.get(name)) is None:
                result += UNLIMITED, UNLIMITED
            else:
                free = column.item(row)
                result += (
                    max(free, ALMOST_NONE),
                    max(free - shape.request.get(name, 0), ALMOST_NONE),
                )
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
