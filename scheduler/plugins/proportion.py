"""Shares by weight. What a queue does not want, or may not have, goes to its siblings."""

import math
from collections.abc import Iterable

from pyroclast.api import limits
from pyroclast.api.quantity import Amounts
from scheduler.config.arguments import Arguments
from scheduler.engine.protocols import Plugin
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import Rank
from scheduler.plugins.division import Want, dominant_share, share_at, want_of, water_level


class _Division:
    """One resource of one parent, divided among its children."""

    def __init__(self, resource: str) -> None:
        self._resource = resource
        self._wants: dict[QueueNode, Want] = {}
        self._wanted = 0
        self._amount = -1
        self._level = math.inf

    def update(self, amount: int, changed: Iterable[QueueNode]) -> None:
        """Update the shares. The level (share per weight) is recomputed only if it moves."""
        level, stays = self._level, amount == self._amount
        for child in changed:
            old, new = self._wants.get(child), want_of(child, self._resource)
            self._wants[child] = new
            self._wanted += new.ceiling - (old.ceiling if old else 0)
            child.deserved[self._resource] = share_at(level, new)
            stays &= old is not None and share_at(level, old) == share_at(level, new)
        self._amount = amount
        if not (self._wanted <= amount if level == math.inf else stays):
            self._level = water_level(amount, self._wants.values())
            for child, want in self._wants.items():
                child.deserved[self._resource] = share_at(self._level, want)


class Proportion(Plugin):
    """Divides each resource among sibling queues by weight, and serves first the queue that uses
    the least for its weight.

    A share lies between the queue's guarantee and its capability, and what a queue does not ask for
    goes to its siblings. What pods outside any queue request is not divided. Except under
    `strictShares`, neither are nodes that no pod of a queue selects or tolerates.
    """

    reclaim_levels = limits.MAX_QUEUE_DEPTH
    stable_ranks = True

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        self._changed = cluster.queues.follow(shares_too=False)
        self._tree_version = -1
        self._divisions: dict[QueueNode, dict[str, _Division]] = {}

    def divide(self, parent: QueueNode, available: Amounts) -> None:
        """Only the children whose totals have changed since the last division are looked at."""
        if self._tree_version != self.cluster.queues.version:
            self._tree_version = self.cluster.queues.version
            self._divisions.clear()
            self._changed.clear()
        changed = [queue for queue in self._changed if queue.path[1:2] == [parent]]
        for queue in changed:
            del self._changed[queue]
        resources = [name for name in available if name != "pods"]
        if resources != list(self._divisions.get(parent, [None])):
            self._divisions[parent] = {name: _Division(name) for name in resources}
            changed = parent.children
            for child in changed:
                child.deserved = {}
        for name, division in self._divisions[parent].items():
            division.update(available[name], changed)

    def rank_queue(self, queue: QueueNode) -> Rank:
        """By its dominant share of the cluster for each unit of weight."""
        return (dominant_share(queue.taken(), self.cluster.capacity()) / queue.weight,)
