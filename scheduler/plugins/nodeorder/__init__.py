"""kube-scheduler's scores."""

import numpy as np

from scheduler.arrays import Rows, Scores
from scheduler.config.arguments import Arguments
from scheduler.engine.cluster import Cluster
from scheduler.engine.protocols import Plugin
from scheduler.engine.shapes import Shape


class NodeOrder(Plugin):
    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        self._least = arguments.number("leastrequested.weight", 1)

    def score_shape(self, shape: Shape, rows: Rows) -> Scores | None:
        nodes = self.cluster.nodes
        left = [
            (nodes.free[name][rows] - shape.request.get(name, 0))
            / np.maximum(nodes.allocatable[name][rows], 1)
            for name in ("cpu", "memory")
            if name in nodes.free
        ]
        return sum(left[1:], left[0]) * (100 * self._least / len(left)) if left else None
