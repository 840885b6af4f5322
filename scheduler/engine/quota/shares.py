"""Each queue's share of the cluster, and how its usage compares with that share."""

from collections.abc import Iterable

from pyroclast.api.quantity import Amounts
from scheduler.engine.profile import Profile
from scheduler.engine.protocols import Shares
from scheduler.engine.quota.usable import Usable
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import SharesChanged, SharesDue
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import PodGroupInfo

_DIVIDE_AGAIN_AFTER = 5.0


class QueueShares:
    def __init__(self, cluster: Cluster, profile: Profile) -> None:
        self.usable = Usable(cluster, profile)
        self.divisions = 0
        self.resources: set[str] = set()
        """The resources of which some queue has ever had a share."""
        self._cluster = cluster
        self._plugin = next(iter(profile.shares), None)
        self._outdated = True
        self._deserved: dict[QueueNode, Amounts] = {}
        """A copy of the last division, to tell which shares the next one changes."""

    def outdate(self) -> None:
        """Demand or capacity has changed."""
        self._outdated = True

    def divide(self) -> bool:
        """Work the shares out again if they are outdated, and return whether they were."""
        if not self._outdated:
            return False
        self._outdated = False
        self.divisions += 1
        if self._plugin is None:
            return True
        cluster, known = self._cluster, self._deserved
        queues = cluster.queues.by_name.values()
        try:
            self._divide(self._plugin)
        except Exception as error:
            for queue in queues:
                queue.deserved = dict(known.get(queue, {}))
            cluster.report(None, error)
            cluster.timers.set(SharesDue(), cluster.now + _DIVIDE_AGAIN_AFTER)
        if changed := [queue for queue in queues if queue.deserved != known.get(queue)]:
            for queue in changed:
                known[queue] = dict(queue.deserved)
                self.resources.update(queue.deserved)
            cluster.queues.shares_changed(changed)
            cluster.emit(SharesChanged())
        if len(known) > len(queues):
            self._deserved = {queue: known[queue] for queue in queues}
        return True

    def below_share(self, group: PodGroupInfo, resource: str, placed: int = 0) -> bool:
        """Whether the group's queue has less than its share, not counting what was just placed."""
        if (queue := group.queue) is None or resource not in queue.deserved:
            return True
        return committed(queue, resource) - placed < queue.deserved[resource]

    def borrows(self, nodes: Iterable[QueueNode], more: Amounts, *, expecting: bool = True) -> bool:
        """Whether `more` would take one of these queues past its share.

        With `expecting`, groups that were just admitted count as if they were running.
        """
        for node in nodes:
            for resource, value in more.items():
                if (share := node.deserved.get(resource)) is not None:
                    expected = node.expected.get(resource, 0) if expecting else 0
                    if committed(node, resource) + expected + value > share:
                        return True
        return False

    def over_share(self, node: QueueNode, resources: Iterable[str]) -> bool:
        """Whether the queue exceeds its share of one of these resources, or has no such share."""
        shared = [resource for resource in resources if resource in node.deserved]
        return not shared or any(node.staying(name) > node.deserved[name] for name in shared)

    def _divide(self, plugin: Shares) -> None:
        root = self._cluster.queues.root
        usable = self.usable.amounts()
        pending = [(root, {r: min(v, root.capability.get(r, v)) for r, v in usable.items()})]
        while pending:
            parent, available = pending.pop()
            plugin.divide(parent, available)
            pending += [(child, child.deserved) for child in parent.children if child.children]


def committed(node: QueueNode, resource: str) -> int:
    """The queue's charge once its terminating pods, and its groups' victims, are gone."""
    return node.staying(resource) + node.coming.get(resource, 0)
