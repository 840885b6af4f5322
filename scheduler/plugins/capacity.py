"""Shares as each queue states them in `spec.deserved`."""

from pyroclast.api.quantity import Amounts
from scheduler.config.arguments import Arguments
from scheduler.engine.cluster import Cluster
from scheduler.engine.protocols import Plugin
from scheduler.engine.queues import QueueNode
from scheduler.engine.work import Rank
from scheduler.plugins.drf import dominant_share


class Capacity(Plugin):
    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        self.reclaim_levels = int(arguments.number("ancestorReclaimLevel", 0))
        arguments.ignore(
            "capacity.DynamicResourceAllocationEnable", "capacity.DRAConsumableCapacityEnable"
        )

    def divide(self, parent: QueueNode, available: Amounts) -> None:
        for child in parent.children:
            child.deserved = {
                name: max(
                    min(share, child.capability.get(name, share)), child.guarantee.get(name, 0)
                )
                for name, share in (child.guarantee | child.stated_share).items()
            }

    def rank_queue(self, queue: QueueNode) -> Rank:
        """A queue without a share counts as having used all of one."""
        share = dominant_share(queue.taken(), queue.deserved) if queue.deserved else 1.0
        return share, dominant_share(queue.taken(), self.cluster.capacity())
