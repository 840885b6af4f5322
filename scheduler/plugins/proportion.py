"""Shares by weight. What a queue does not want, or may not have, goes to its siblings."""

from pyroclast.api import limits
from pyroclast.api.quantity import Amounts
from scheduler.engine.protocols import Plugin
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import Rank
from scheduler.plugins.division import dominant_share, want_of, water_fill


class Proportion(Plugin):
    reclaim_levels = limits.MAX_QUEUE_DEPTH

    def divide(self, parent: QueueNode, available: Amounts) -> None:
        for child in parent.children:
            child.deserved = {}
        for resource, amount in available.items():
            if resource != "pods":
                wants = [want_of(child, resource) for child in parent.children]
                for child, share in zip(parent.children, water_fill(amount, wants), strict=True):
                    child.deserved[resource] = share

    def rank_queue(self, queue: QueueNode) -> Rank:
        """By what it holds of the cluster for each unit of weight."""
        return (dominant_share(queue.taken(), self.cluster.capacity()) / queue.weight,)
