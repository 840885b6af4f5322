"""The order in which queues are served."""

from itertools import chain

from pyroclast.api.quantity import Amounts
from scheduler.engine.profile import Profile
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import Rank


class QueueRanks(dict[QueueNode, Rank]):
    """`ranks[queue]` is its sort key. Two queues compare where their paths from the root fork.

    A rank is worked out when it is first looked up, and kept until `refresh` finds it outdated.
    """

    def __init__(self, cluster: Cluster, profile: Profile) -> None:
        self._cluster = cluster
        self._orders = profile.queue_orders
        self._stable = profile.has_stable_ranks(profile.queue_orders)
        self._changed = cluster.queues.follow()
        self._as_of: tuple[int, Amounts, float] | None = None

    def __missing__(self, leaf: QueueNode) -> Rank:
        levels = ((-node.priority, *self._own(node)) for node in leaf.path[-2::-1])
        rank = self[leaf] = tuple(chain.from_iterable(levels))
        return rank

    def refresh(self) -> None:
        cluster, changed = self._cluster, self._changed
        as_of = cluster.queues.version, cluster.capacity(), 0 if self._stable else cluster.now
        if as_of != self._as_of or (changed and not self._stable):
            self.clear()
        changed.pop(cluster.queues.root, None)
        for node in changed:
            for leaf in node.subtree() if node.children else (node,):
                self.pop(leaf, None)
        changed.clear()
        self._as_of = as_of

    def _own(self, node: QueueNode) -> Rank:
        """A queue that a plugin fails to rank goes after its siblings."""
        try:
            return False, *(order.rank_queue(node) for order in self._orders)
        except Exception as error:
            self._cluster.report(None, error)
            return True, *((),) * len(self._orders)
