"""Whether the cluster is growing, and by how much more it may."""

from collections import deque
from contextlib import suppress

import numpy as np

from pyroclast.api.core import Node
from pyroclast.api.quantity import Amounts, QuantityError, amounts
from scheduler.arrays import Mask
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.nodes import NodeMemo
from scheduler.engine.state.queues import is_requested
from scheduler.engine.state.work import excess, total

NEW_FOR = 900.0
"""How long a node counts as new. By then an autoscaler has given up on a node that is late."""
MOST_PODS = 5000
"""No more groups are admitted for new nodes once so many pods wait."""
_GROWTH_FACTOR = 16
"""Where no autoscaler states a limit, the cluster may grow by so many times its new nodes."""


class Growth:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._memo = NodeMemo(cluster.nodes, np.float64)
        self._lost: deque[tuple[float, Amounts]] = deque()

    def is_new(self, node: Node | None) -> bool:
        return node is not None and node.metadata.created > self._cluster.now - NEW_FOR

    def node_lost(self, node: Node) -> None:
        """Call this if a node goes while work waits. Its replacement is then no growth."""
        self._forget_old_losses()
        with suppress(QuantityError):
            self._lost.append((self._cluster.now, amounts(node.status.allocatable)))

    def new_nodes(self, after: float) -> Mask:
        created = self._memo.column("created", lambda node: node.metadata.created)
        new: Mask = created > max(after, self._cluster.now - NEW_FOR)
        return new & self._cluster.nodes.schedulable

    def to_come(self, waiting_since: float, nodes_left: float | None) -> dict[str, float]:
        """At most what new nodes will offer, if some have joined since work began to wait."""
        cluster, new = self._cluster, self.new_nodes(waiting_since)
        if not new.any():
            return {}
        self._forget_old_losses()
        offered, free = cluster.offered(new, free=False), cluster.offered(new, free=True)
        gained = excess(offered, total(lost for _, lost in self._lost))
        to_come: dict[str, float] = {}
        for resource, value in offered.items() if gained else ():
            # The loss of nodes without devices does not hide that those with devices grow.
            if value > 0 and (resource in gained or "/" not in resource):
                column = cluster.nodes.allocatable.get(resource)
                nodes = int(np.count_nonzero(new if column is None else column[new])) or 1
                more = nodes * _GROWTH_FACTOR if nodes_left is None else nodes_left
                to_come[resource] = more * value / nodes + free.get(resource, 0)
        return to_come

    def _forget_old_losses(self) -> None:
        while self._lost and self._lost[0][0] < self._cluster.now - NEW_FOR:
            self._lost.popleft()


class Room:
    """What is left of the nodes to come."""

    def __init__(self, to_come: dict[str, float], expected: Amounts) -> None:
        self._left = dict(to_come)
        self._pods = MOST_PODS
        self.take(expected, expected.get("pods", 0))

    def holds(self, need: Amounts, pods: int) -> bool:
        asked = (name for name in need if is_requested(name))
        enough = all(need[name] <= self._left.get(name, 0) for name in asked)
        return enough and bool(self._left) and (pods <= self._pods or self._pods == MOST_PODS)

    def take(self, need: Amounts, pods: int) -> None:
        self._pods -= pods
        for name in self._left.keys() & need.keys():
            self._left[name] -= need[name]
