"""Shares as each queue states them in `spec.deserved`."""

from pyroclast.api.quantity import Amounts
from scheduler.config.arguments import Arguments
from scheduler.devices.dra import queue_keys
from scheduler.engine.protocols import Plugin
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import Rank, total
from scheduler.plugins.division import dominant_share


class Capacity(Plugin):
    """Takes each queue's share from its `spec.deserved`, and serves first the queue that has used
    the smallest part of its share.

    A resource that is not named there is not shared out. A parent with no share gets the sum of its
    children's, and any other queue with none can only borrow.

    Arguments:
        ancestorReclaimLevel: How many of a queue's ancestors must also be over their share before
            its work is reclaimed.
        capacity.DynamicResourceAllocationEnable: Whether queues' `deviceclass/` keys apply. GPU
            quotas apply either way.
        capacity.DRAConsumableCapacityEnable: Whether their keys for device capacities apply.
    """

    stable_ranks = True

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        self.reclaim_levels = int(arguments.number("ancestorReclaimLevel", 0))
        self._divided_at: dict[QueueNode, int] = {}
        if not arguments.flag("capacity.DynamicResourceAllocationEnable", True):
            cluster.queues.readers.append(queue_keys.without_classes)
        if not arguments.flag("capacity.DRAConsumableCapacityEnable", True):
            cluster.queues.readers.append(queue_keys.without_capacities)

    def divide(self, parent: QueueNode, available: Amounts) -> None:
        """A queue that states no share deserves none of what its siblings state: it borrows."""
        version = self.cluster.queues.version
        if self._divided_at.get(parent) == version:
            return  # these shares depend on the Queue objects alone
        self._divided_at = {q: at for q, at in self._divided_at.items() if at == version}
        self._divided_at[parent] = version
        shares = {child: _share(child) for child in parent.children}
        contested = total(shares.values())
        for child, share in shares.items():
            child.deserved = share or dict.fromkeys(contested, 0)

    def rank_queue(self, queue: QueueNode) -> Rank:
        """By how much of its share it uses. A queue without a share counts as fully used."""
        taken = queue.taken()
        share = dominant_share(taken, queue.deserved) if any(queue.deserved.values()) else 1.0
        return share, dominant_share(taken, self.cluster.capacity())


def _share(queue: QueueNode) -> Amounts:
    """A parent that states nothing deserves what its children do."""
    stated = queue.guarantee | queue.stated_share or total(map(_share, queue.children))
    return {
        name: max(min(share, queue.capability.get(name, share)), queue.guarantee.get(name, 0))
        for name, share in stated.items()
    }
