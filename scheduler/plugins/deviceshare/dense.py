"""The default policy: a pod goes where it leaves the most GPU usable by future pods.

Future pods are taken to be like recent ones. *Waste* is free GPU that they could not use.
"""

from operator import attrgetter
from typing import TypeVar

import numpy as np

from scheduler.arrays import EVERY_ROW, Ints, Mask, Rows, Scores, rows_of, sole
from scheduler.devices.vgpu.requests import ContainerRequest, GpuRequest
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.nodes import NodeMemo
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodInfo
from scheduler.plugins.deviceshare.fragmentation import (
    HOST_RESOURCES,
    Floats,
    Fragmentation,
    GpuStates,
    fingerprints,
)
from scheduler.plugins.deviceshare.node_fragmentation import NodeFragmentation
from scheduler.plugins.deviceshare.workload_profile import WorkloadProfile, largest_container

_RANGE = 15
"""The highest score. At the default weight of 10, a pod's own preference, worth 200, still wins."""

_FREE_GPU = 0.015
"""A small cost for each free GPU on the node, so that empty nodes stay empty for large pods."""
_GRAIN = 1024
"""Scores are rounded to multiples of one over this, so `_score` and `_scores` agree on ties."""

_FEW_ROWS = 4
"""Up to this many nodes, it is quicker to score them one by one."""
_MANY_ROWS = 32
"""From this many on, it is quicker to score only one of each set of equal nodes."""
_Waste = TypeVar("_Waste", float, Scores)
_COST, _PENALTY, _LEFT = map(attrgetter, ("cost", "penalty", "left"))


class Dense:
    def __init__(self, cluster: Cluster, weight: float) -> None:
        self._cluster = cluster
        self._nodes, self._ledger = cluster.nodes, cluster.cards
        self._weight = weight
        self._hami = cluster.cards.dialects[-1]
        self._counts = cluster.cards.counts
        self._workload = WorkloadProfile(self._hami.number)
        self._selections = NodeMemo(cluster.nodes)
        self._scorers: tuple[Fragmentation, NodeFragmentation] | None = None

    def learn(self, member: PodInfo) -> None:
        if self._workload.add(member.shape):
            self._scorers = None
            self._nodes.touch(EVERY_ROW)

    def score_cards(self, shape: Shape, ask: ContainerRequest, row: int) -> list[float]:
        return [-gpu.cost for gpu in self._current()[1].gpus(ask, row)]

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
        if self._scorers is None:
            fragmentation = Fragmentation(self._cluster, self._workload.samples, self._selections)
            self._scorers = fragmentation, NodeFragmentation(self._cluster, fragmentation)
        self._scorers[0].catch_up()
        return self._scorers

    def _score(self, shape: Shape, row: int, node_fragmentation: NodeFragmentation) -> float:
        """What `_scores` gives for one node."""
        ledger, pod, ask = self._ledger, shape.cards, largest_container(shape.cards)
        plugin, gpus, taken = ledger.speaks.item(row), node_fragmentation.gpus(ask, row), []
        if pod and ask and plugin == ledger.number_of(pod.dialect):
            fitting = [gpus[column] for column in ledger.fitting_on(pod, ask, row)]
            taken = sorted(fitting, key=_COST)[: ask.number]
        whole, counted = self._nodes.free.get(self._hami.number), (0, 0)
        if whole is not None and plugin != ledger.number_of(self._hami):
            free = whole.item(row)
            counted = max(free, 0), max(free - shape.request.get(self._hami.number, 0), 0)
        waste = node_fragmentation.waste(shape, row, gpus, taken, counted)
        waste += sum(map(_PENALTY, taken)) + _FREE_GPU * (sum(map(_LEFT, gpus)) + counted[0])
        return self._from_waste(waste)

    def _from_waste(self, waste: _Waste) -> _Waste:
        return (1 - waste / (1 + abs(waste))) * (self._weight * _RANGE / 2 * _GRAIN) // 1 / _GRAIN

    def _scores(self, shape: Shape, rows: Rows, fragmentation: Fragmentation) -> Scores:
        counted = self._counted(shape, rows)
        if counted is None or self._ledger.listed:
            states, penalty = self._on_gpus(shape, rows, fragmentation)
            free = states.left.sum(axis=2) + (0 if counted is None else counted)
        else:
            states, penalty, free = None, 0.0, counted
        # What the pod itself takes is not wasted. Its cost is how much more it leaves unusable.
        before, after = free - fragmentation.usable(shape, rows, states, counted)
        waste = after - before + (penalty + _FREE_GPU * free[0])
        scores: Scores = self._from_waste(waste.astype(np.float64))
        return scores

    def _on_gpus(
        self, shape: Shape, rows: Rows, fragmentation: Fragmentation
    ) -> tuple[GpuStates, Scores | float]:
        """The GPUs before and after the pod takes the cheapest ones, and their penalties."""
        ask = largest_container(shape.cards)
        states = fragmentation.gpu_states(ask, rows)
        if not (ask and shape.cards):
            return states, 0.0
        fitting = self._fitting(shape.cards, ask, rows)
        costs, penalty = fragmentation.gpu_costs(states, rows)
        costs = np.where(fitting, costs, np.inf)
        taken = fitting & (costs.argsort(kind="stable").argsort() < ask.number)
        spared = ~taken
        np.copyto(states.left[1], states.left[0], where=spared)
        states.fits[1][spared] = states.fits[0][spared]
        return states, np.vecdot(penalty, taken)

    def _fitting(self, pod: GpuRequest, ask: ContainerRequest, rows: Rows) -> Mask:
        return self._ledger.fitting(pod, ask, rows) & self._ledger.served(pod, rows)[:, None]

    def _counted(self, shape: Shape, rows: Rows) -> Floats | None:
        """The free GPUs that nodes offer as a plain count, before and after the pod is placed."""
        if (free := self._nodes.free.get(self._hami.number)) is None:
            return None
        unlisted = self._ledger.speaks[rows] != self._ledger.number_of(self._hami)
        taken = np.array(((0,), (shape.request.get(self._hami.number, 0),)))
        result: Floats = np.maximum(free[rows] - taken, 0, dtype=np.float32) * unlisted
        return result

    def _fingerprints(self, shape: Shape, rows: Rows, fragmentation: Fragmentation) -> Ints:
        ledger, free = self._ledger, self._nodes.free
        arrays = (ledger.room, ledger.free_memory, ledger.free_cores, ledger.slots, ledger.tenants)
        host = [free[name] for name in (*HOST_RESOURCES, self._hami.number) if name in free]
        by_node = fragmentation.node_classes, ledger.speaks, *arrays, *host
        columns = [rows_of(each, rows) for each in by_node]
        if shape.cards and (ask := largest_container(shape.cards)):
            return fingerprints(*columns, self._fitting(shape.cards, ask, rows))
        return fingerprints(*columns)
