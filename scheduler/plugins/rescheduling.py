"""Moves pods from the nodes with a high measured load to those with a low one."""

import contextlib
from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np

from pyroclast.api.meta import Json
from pyroclast.api.quantity import QuantityError, amounts
from pyroclast.api.requests import container_request
from scheduler.arrays import Mask, Scores
from scheduler.config.arguments import Arguments
from scheduler.engine.protocols import Remover
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodInfo, Rank
from scheduler.plugins.load.samples import BEST_EFFORT, RESOURCES, LoadPlugin

_STRATEGY = "lowNodeUtilization"
_SAMPLES_LAG = 900.0
"""How long a move takes to show in full: a sample is a 10-minute mean of 5-minute rates."""

_Percent = Annotated[float, msgspec.Meta(ge=0, le=100)]


class _Thresholds(msgspec.Struct, forbid_unknown_fields=True):
    cpu: _Percent = 100
    memory: _Percent = 100
    pods: _Percent = 100


class _Params(msgspec.Struct, forbid_unknown_fields=True, rename="camel"):
    thresholds: _Thresholds = msgspec.field(default_factory=_Thresholds)
    target_thresholds: _Thresholds = msgspec.field(default_factory=_Thresholds)


class _Strategy(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    params: _Params = msgspec.field(default_factory=_Params)


class Rescheduling(LoadPlugin):
    """Moves pods from nodes with a high measured load to nodes with a low one.

    It needs the action `shuffle`.

    Arguments:
        interval: The time between two rounds.
        strategies: A list. The only `name` is `lowNodeUtilization`. Its `params` are `thresholds`
            (a node under all of them is idle) and `targetThresholds` (a node over any is busy).
            Both hold percentages of `cpu`, `memory` and `pods`, each 100 by default.
    """

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        self._interval = max(1, arguments.duration("interval", 300))
        arguments.ignore("metricsPeriod")
        self._params: _Params | None = None
        for strategy in arguments.read("strategies", list[_Strategy], []):
            if strategy.name == _STRATEGY:
                self._params = strategy.params
            else:
                cause = f"{strategy.name[:40]} is skipped, as in Volcano; there is only {_STRATEGY}"
                arguments.warn("strategies", cause)
        self._moved_at: dict[str, float] = {}
        """By node, when it last lost or gained a moved pod."""
        self._unstored = False

    def next_round(self) -> float | None:
        return self.cluster.now + self._interval if self._params else None

    def shuffle(self, remover: Remover) -> None:
        if self._params is None:
            return
        cluster, nodes = self.cluster, self.cluster.nodes
        since = cluster.now - _SAMPLES_LAG
        self._moved_at = {name: at for name, at in self._moved_at.items() if at > since}
        judged = self.samples.known()
        judged[[nodes.rows[name] for name in self._moved_at if name in nodes.rows]] = False
        if not judged.any():
            return
        loads = _Loads(self, self._params, judged)
        for row in loads.hottest_first():
            if not remover.moves_left:
                break
            cause = f"node {nodes.names[row]} is over its target load"
            for member in sorted(cluster.on_node[row].values(), key=_least_important_first):
                if not (remover.moves_left and loads.is_over_target(row)):
                    break
                for moved, source in remover.move(member, loads.with_room, cause).items():
                    loads.shift(moved, source)
                    ends = nodes.names[source], nodes.names[moved.row]
                    self._moved_at |= dict.fromkeys(ends, cluster.now)
                    self._unstored = True

    def record(self) -> Json | None:
        unstored, self._unstored = self._unstored, False
        return dict(self._moved_at) if unstored else None

    def recall(self, record: Json) -> None:
        with contextlib.suppress(msgspec.ValidationError):
            self._moved_at = msgspec.convert(record, dict[str, float])


class _Loads:
    """In percent, each node's CPU, memory and number of pods, as one round's moves change them."""

    def __init__(self, plugin: LoadPlugin, params: _Params, judged: Mask) -> None:
        samples, nodes = plugin.samples, plugin.cluster.nodes
        none = np.zeros(nodes.size)
        most_pods = nodes.allocatable.get("pods", none).clip(1)
        pods = 100 - 100 * nodes.free.get("pods", none) / most_pods
        self._capacity = np.column_stack([samples.capacity(0), samples.capacity(1), most_pods])
        self._percent = np.column_stack([samples.percent(0), samples.percent(1), pods])
        self._targets = np.array(msgspec.structs.astuple(params.target_thresholds))
        under = self._percent < msgspec.structs.astuple(params.thresholds)
        self._hot = judged & (self._percent > self._targets).any(axis=1)
        self._cold = judged & nodes.schedulable & under.all(axis=1) & ~self._hot

    def hottest_first(self) -> list[int]:
        """Empty if no node is cold."""
        rows = np.flatnonzero(self._hot & self._cold.any()).tolist()
        return sorted(rows, key=lambda row: -self._percent[row, : len(RESOURCES)].sum())

    def is_over_target(self, row: int) -> bool:
        return bool((self._percent[row].round(4) > self._targets).any())

    def with_room(self, member: PodInfo, arrived: Sequence[PodInfo]) -> Mask:
        """The cold nodes that the pod would not take over a target."""
        after = self._percent + 100 * _use(member) / self._capacity
        for each in arrived:
            after[each.row] += self._share(each, each.row)
        room: Mask = self._cold & (after.round(4) <= self._targets).all(axis=1)
        return room

    def shift(self, member: PodInfo, source: int) -> None:
        self._percent[source] -= self._share(member, source)
        self._percent[member.row] += self._share(member, member.row)

    def _share(self, member: PodInfo, row: int) -> Scores:
        share: Scores = 100 * _use(member) / self._capacity[row]
        return share


def _use(member: PodInfo) -> Scores:
    """Its requests stand for its use. It is taken to use a little of what it does not request."""
    request = member.shape.request
    return np.array([*map(request.get, RESOURCES, BEST_EFFORT), 1], np.float64)


def _least_important_first(member: PodInfo) -> Rank:
    group_priority = member.group.priority if member.group else 0
    return member.pod.spec.priority or group_priority, _qos_class(member), -member.started


def _qos_class(member: PodInfo) -> int:
    """0 for BestEffort, 1 for Burstable and 2 for Guaranteed."""
    if member.shape.request.keys().isdisjoint(RESOURCES):
        return 0
    spec = member.pod.spec
    containers = (*spec.init_containers, *spec.containers)
    try:
        for each in [spec.resources] if spec.resources else (c.resources for c in containers):
            requests, limits = container_request(each), amounts(each.limits)
            if any(not limits.get(name) or limits[name] != requests[name] for name in RESOURCES):
                return 1
    except QuantityError:
        return 1
    return 2
