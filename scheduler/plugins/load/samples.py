"""The latest load of each node. What is missing, unreadable or old is unknown, and never idle."""

import math
from collections.abc import Callable

import numpy as np

from pyroclast.api.core import Node
from pyroclast.api.quantity import QuantityError, amount
from scheduler.arrays import Mask, Scores
from scheduler.config.arguments import Arguments
from scheduler.engine.protocols import Plugin
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.nodes import NodeMemo
from scheduler.plugins.load.sources import Reading, Readings

RESOURCES = ("cpu", "memory")
BEST_EFFORT = (250, 200 * 2**20)
"""What a pod that requests nothing is taken to use of each."""

_OLD_AFTER = 300.0
_EXPIRE_EVERY = 5.0
_UNKNOWN = Reading(math.nan)


class Samples:
    def __init__(self, cluster: Cluster) -> None:
        self.listeners: list[Callable[[], None]] = []
        """They are called after each change."""
        self.since = -math.inf
        """A pod that started after this has had too little time to show in the samples."""
        self._cluster = cluster
        self._readings: Readings = [{} for _ in RESOURCES]
        self._percent = NodeMemo(cluster.nodes, np.float64)
        self._capacity = NodeMemo(cluster.nodes, np.float64)

    def percent(self, index: int) -> Scores:
        """Each row's load of that one of `RESOURCES`; NaN where it is unknown."""
        readings = self._readings[index]
        return self._percent.column(index, lambda node: readings.get(node.key, _UNKNOWN).percent)

    def capacity(self, index: int) -> Scores:
        """What 100% is on each row. It is at least 1, so that one can divide by it."""
        column = self._capacity.column(index, lambda node: _capacity(node, RESOURCES[index]))
        return column.clip(1)

    def known(self) -> Mask:
        """The rows for which both loads are known."""
        return self._cluster.nodes.present & ~np.isnan(self.percent(0) + self.percent(1))

    def unknown(self) -> int:
        """For how many nodes they are not."""
        return int(np.count_nonzero(self._cluster.nodes.present & ~self.known()))

    def replace(self, readings: Readings) -> None:
        now = self._cluster.now
        self._readings = [
            {
                node: Reading(round(percent, 4), min(at, now))
                for node, (percent, at) in by_node.items()
                if 0 <= percent < math.inf and at > now - _OLD_AFTER
            }
            for by_node in readings
        ]
        self._percent = NodeMemo(self._cluster.nodes, np.float64)
        if times := [each.at for by_node in self._readings for each in by_node.values()]:
            self._cluster.call_at(max(min(times) + _OLD_AFTER, now + _EXPIRE_EVERY), self._expire)
        for listener in self.listeners:
            listener()

    def _expire(self) -> None:
        self.replace(self._readings)


class LoadPlugin(Plugin):
    """A plugin that goes by the samples. All of them share one `Samples`, and so one source."""

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        self.samples = Samples(cluster)

    def use(self, samples: Samples) -> None:
        """Called once if the configuration has a source. Until then every load is unknown."""
        self.samples = samples


def _capacity(node: Node, resource: str) -> int:
    try:
        return amount(resource, (node.status.allocatable | node.status.capacity).get(resource, 0))
    except QuantityError:
        return 0
