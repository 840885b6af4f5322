"""The outlook's measure for a single node, several times quicker than as an array of one.

A placement changes one node, so this is the usual case. What is worked out for a card is
remembered under its state, which many cards pass through.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from scheduler.arrays import one_row
from scheduler.devices.vgpu.requests import ContainerRequest
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape
from scheduler.plugins.deviceshare.fragmentation import (
    BACKED,
    CRUMB,
    HOST_RESOURCES,
    UNLIMITED,
    Floats,
    Fragmentation,
)

_CARDS_KEPT = 8192
_State = tuple[int, int, int, int, bool, bool]


class Gpu(NamedTuple):
    """A card in one state, faced with one ask."""

    cost: float
    untidiness: float
    left: float
    given: float
    """By how much `left` falls if the ask takes a slice."""
    spared: Floats | None
    """For each sample: the GPU that it could use, before and after; then its places likewise."""
    change: Floats
    """What the slice adds to that."""


class NodeFragmentation:
    def __init__(self, cluster: Cluster, fragmentation: Fragmentation) -> None:
        self._nodes, self._cards = cluster.nodes, cluster.cards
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

    def cards(self, ask: ContainerRequest | None, row: int) -> list[Gpu]:
        ledger = self._cards
        if self._latest[0] == (asked := (ask, row, ledger.version, self._nodes.described)):
            return self._latest[1]  # a node is scored, and then its cards are chosen from
        states = [
            (kind, room, memory, cores, tenants == 0, slots - tenants > 1)
            for kind, room, memory, cores, tenants, slots in zip(
                self._fragmentation.card_kinds[row].tolist(),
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
            found = self._learn(ask, row, states)
        self._latest = asked, found
        return found

    def waste(
        self, shape: Shape, row: int, cards: list[Gpu], taken: list[Gpu], counted: tuple[int, int]
    ) -> float:
        """The growth of the unusable GPU. `counted` is GPUs without a ledger, before and after."""
        samples, sums = self._samples, self._nothing.copy()
        for card in cards:
            if card.spared is not None:
                sums += card.spared
        used: float = counted[0] - counted[1]
        for card in taken:
            sums += card.change
            used += card.given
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
                result += max(free, CRUMB), max(free - shape.request.get(name, 0), CRUMB)
        return result

    def _learn(self, ask: ContainerRequest | None, row: int, states: list[_State]) -> list[Gpu]:
        if self._learned >= _CARDS_KEPT:
            self._known.clear()
            self._learned = 0
        fragmentation, known = self._fragmentation, self._known[ask]
        seen = fragmentation.card_states(ask, one_row(row))
        costs, untidiness = fragmentation.card_costs(seen, one_row(row))
        for column, state in enumerate(states):
            if state not in known:
                left, fits = seen.left[:, 0, column], seen.fits[:, 0, column]
                taken = np.array((left[:, None] * fits, fits))
                spared = taken[:, (0, 0)].ravel()
                known[state] = Gpu(
                    costs.item(column),
                    untidiness.item(column),
                    left.item(0),
                    left.item(0) - left.item(1),
                    spared if spared.any() else None,
                    taken.ravel() - spared,
                )
                self._learned += 1
        return [known[state] for state in states]
