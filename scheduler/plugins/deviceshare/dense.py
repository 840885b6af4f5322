"""The default policy: a pod goes where it leaves the most GPU usable by the pods to come."""

from operator import attrgetter
from typing import TypeVar

import numpy as np

from scheduler.arrays import EVERY_ROW, Ints, Mask, Rows, Scores, sole
from scheduler.devices.vgpu.requests import ContainerRequest, GpuRequest
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.nodes import NodeMemo
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodInfo
from scheduler.plugins.deviceshare.fragmentation import (
    HOST_RESOURCES,
    CardStates,
    Floats,
    Fragmentation,
    fingerprints,
)
from scheduler.plugins.deviceshare.node_fragmentation import NodeFragmentation
from scheduler.plugins.deviceshare.workload_profile import WorkloadProfile, main_ask

_RANGE = 15
"""Times the default weight of 10, it stays under the 200 of a preference that a pod states."""

_FREE_CARD = 0.015
"""A small cost, in cards, that keeps nodes whole for shapes that have not been seen yet."""
_GRAIN = 1024
"""Scores are rounded down to one part in so many, so that equal nodes tie however scored."""

_FEW_ROWS = 4
"""Up to here it pays to score nodes one by one."""
_MANY_ROWS = 32
"""From here on it pays to score only one of each set of equal nodes."""
_Waste = TypeVar("_Waste", float, Scores)
_COST, _UNTIDINESS, _LEFT = map(attrgetter, ("cost", "untidiness", "left"))


class Dense:
    def __init__(self, cluster: Cluster, weight: float) -> None:
        self._cluster = cluster
        self._nodes, self._cards = cluster.nodes, cluster.cards
        self._weight = weight
        self._hami = cluster.cards.dialects[-1]
        self._counts = [dialect.number for dialect in cluster.cards.dialects]
        self._mix = WorkloadProfile(self._hami.number)
        self._selections = NodeMemo(cluster.nodes)
        self._views: tuple[Fragmentation, NodeFragmentation] | None = None

    def learn(self, member: PodInfo) -> None:
        if self._mix.add(member.shape):
            self._views = None
            self._nodes.touch(EVERY_ROW)

    def score_cards(self, shape: Shape, ask: ContainerRequest, row: int) -> list[float]:
        return [-card.cost for card in self._current()[1].cards(ask, row)]

    def score_shape(self, shape: Shape, rows: Rows) -> Scores | float | None:
        """From 0 to 15 times the weight."""
        if self._nodes.free.keys().isdisjoint(self._counts):
            return None
        fragmentation, node_fragmentation = self._current()
        if (row := sole(rows)) is not None:
            return self._score(shape, row, node_fragmentation)
        if not isinstance(rows, slice) and len(rows) <= _FEW_ROWS:
            return np.array([self._score(shape, row, node_fragmentation) for row in rows.tolist()])
        if isinstance(rows, slice) or len(rows) < _MANY_ROWS:
            return self._scores(shape, rows, fragmentation)
        prints = self._fingerprints(shape, rows, fragmentation)
        _, firsts, sets = np.unique(prints, return_index=True, return_inverse=True)
        return self._scores(shape, rows[firsts], fragmentation)[sets]

    def _current(self) -> tuple[Fragmentation, NodeFragmentation]:
        if self._views is None:
            fragmentation = Fragmentation(self._cluster, self._mix.samples, self._selections)
            self._views = fragmentation, NodeFragmentation(self._cluster, fragmentation)
        self._views[0].catch_up()
        return self._views

    def _score(self, shape: Shape, row: int, node_fragmentation: NodeFragmentation) -> float:
        """What `_scores` gives for one node."""
        ledger, pod, ask = self._cards, shape.cards, main_ask(shape.cards)
        speaks, cards, taken = ledger.speaks.item(row), node_fragmentation.cards(ask, row), []
        if pod and ask and speaks == ledger.number_of(pod.dialect):
            fitting = [cards[column] for column in ledger.fitting_on(pod, ask, row)]
            taken = sorted(fitting, key=_COST)[: ask.number]
        whole, counted = self._nodes.free.get(self._hami.number), (0, 0)
        if whole is not None and speaks != ledger.number_of(self._hami):
            free = whole.item(row)
            counted = max(free, 0), max(free - shape.request.get(self._hami.number, 0), 0)
        waste = node_fragmentation.waste(shape, row, cards, taken, counted)
        waste += sum(map(_UNTIDINESS, taken)) + _FREE_CARD * (sum(map(_LEFT, cards)) + counted[0])
        return self._from_waste(waste)

    def _from_waste(self, waste: _Waste) -> _Waste:
        return (1 - waste / (1 + abs(waste))) * (self._weight * _RANGE / 2 * _GRAIN) // 1 / _GRAIN

    def _scores(self, shape: Shape, rows: Rows, fragmentation: Fragmentation) -> Scores:
        counted = self._counted(shape, rows)
        if counted is None or self._cards.listed:
            states, untidiness = self._on_cards(shape, rows, fragmentation)
            free = states.left.sum(axis=2) + (0 if counted is None else counted)
        else:
            states, untidiness, free = None, 0.0, counted
        # What the pod itself takes is put to use: only the growth of the rest is waste.
        before, after = free - fragmentation.usable(shape, rows, states, counted)
        waste = after - before + (untidiness + _FREE_CARD * free[0])
        scores: Scores = self._from_waste(waste.astype(np.float64))
        return scores

    def _on_cards(
        self, shape: Shape, rows: Rows, fragmentation: Fragmentation
    ) -> tuple[CardStates, Scores | float]:
        """The cards before and after the pod has taken its pick, and the small costs of that."""
        ask = main_ask(shape.cards)
        states = fragmentation.card_states(ask, rows)
        if not (ask and shape.cards):
            return states, 0.0
        fitting = self._fitting(shape.cards, ask, rows)
        costs, untidiness = fragmentation.card_costs(states, rows)
        costs = np.where(fitting, costs, np.inf)
        taken = fitting & (costs.argsort(kind="stable").argsort() < ask.number)
        spared = ~taken
        for each in states:
            each[1][spared] = each[0][spared]
        return states, np.vecdot(untidiness, taken)

    def _fitting(self, pod: GpuRequest, ask: ContainerRequest, rows: Rows) -> Mask:
        return self._cards.fitting(pod, ask, rows) & self._cards.served(pod, rows)[:, None]

    def _counted(self, shape: Shape, rows: Rows) -> Floats | None:
        """The free whole GPUs that have no ledger, before and after."""
        if (free := self._nodes.free.get(self._hami.number)) is None:
            return None
        unlisted = self._cards.speaks[rows] != self._cards.number_of(self._hami)
        taken = np.array(((0,), (shape.request.get(self._hami.number, 0),)))
        result: Floats = np.maximum(free[rows] - taken, 0, dtype=np.float32) * unlisted
        return result

    def _fingerprints(self, shape: Shape, rows: Rows, fragmentation: Fragmentation) -> Ints:
        cards, free = self._cards, self._nodes.free
        ledger = (cards.room, cards.free_memory, cards.free_cores, cards.slots, cards.tenants)
        host = [free[name] for name in (*HOST_RESOURCES, self._hami.number) if name in free]
        columns = [each[rows] for each in (fragmentation.kinds, cards.speaks, *ledger, *host)]
        if shape.cards and (ask := main_ask(shape.cards)):
            return fingerprints(*columns, self._fitting(shape.cards, ask, rows))
        return fingerprints(*columns)
