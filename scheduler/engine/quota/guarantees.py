"""How much of other queues' idle guarantees a group must leave free.

Another queue may borrow an idle guarantee only for work that can be evicted again.
"""

from itertools import pairwise

from scheduler.engine.profile import Profile
from scheduler.engine.protocols import Cooldown, Watcher
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import GroupChanged, QuotaFreed
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import PodGroupInfo, PodInfo, path_of, preemptable


class Guarantees:
    def __init__(self, cluster: Cluster, profile: Profile) -> None:
        self._cluster = cluster
        self._settings = profile.settings
        self._guards = profile.guards
        self._cooldowns = [each for each in profile.guards if isinstance(each, Cooldown)]
        self._guards_watch = any(isinstance(each, Watcher) for each in profile.guards)

    def review(self, group: PodGroupInfo) -> None:
        """Note whether anything protects the group from eviction, if a guarantee depends on it."""
        matters = self._settings.reclaim and bool(self._cluster.queues.guaranteed)
        protected = matters and self._protected(group)
        if protected != group.protected:
            group.protected = protected
            self._cluster.recharge(group)
            if group.queue:
                self._cluster.emit(QuotaFreed(group.queue))

    def plugin_changed(self) -> None:
        """A group may have lost its protection, as when a PodDisruptionBudget allows more."""
        cluster = self._cluster
        if self._guards_watch and self._settings.reclaim and cluster.queues.guaranteed:
            for group in cluster.pacer.each(cluster.groups.values(), 0.002):
                if group.protected:
                    cluster.pacer.spend(0.05)
                    with cluster.guarded(group):
                        self.review(group)

    def kept_from(
        self, group: PodGroupInfo, path: list[QueueNode], resource: str, more: int
    ) -> int:
        """What must stay free under the last queue of `path` if the group takes `more`."""
        if resource not in self._cluster.queues.guaranteed or not path:
            return 0
        if path[0].charged.get(resource, 0) + more <= path[0].guarantee.get(resource, 0):
            return 0
        reclaim = self._settings.reclaim and self._settings.evict_whole_gangs
        evictable, kept = reclaim and not group.protected, 0
        for node, parent in pairwise(path):
            evictable = evictable and node.reclaimable
            if not evictable:
                siblings = (each for each in parent.children if each is not node)
                kept += sum(sibling.unused_guarantee(resource) for sibling in siblings)
        if kept and reclaim:
            kept -= sum(_reclaimable(child, resource) for child in path[-1].children)
        return max(0, kept)

    def always_kept(self, group: PodGroupInfo, top: QueueNode, resource: str, need: int) -> int:
        """What is surely kept from the group under `top`, even once all other work has ended."""
        path = path_of(group)
        if self._settings.reclaim or top not in path or need <= path[0].guarantee.get(resource, 0):
            return 0
        levels = pairwise(path[: path.index(top) + 1])
        siblings = (each for node, parent in levels for each in parent.children if each is not node)
        return sum(_guarantee(each, resource) for each in siblings)

    def _protected(self, group: PodGroupInfo) -> bool:
        if group.podgroup and not preemptable(group.podgroup, group):
            return True
        tasks = set()
        for member in group.members.values():
            if member.role not in tasks:  # the pods of a task are alike
                tasks.add(member.role)
                if not preemptable(member.pod, group):
                    return True
                if any(guard.spares([member]) for guard in self._guards):
                    self._review_after_cooldown(group, member)
                    return True
        return False

    def _review_after_cooldown(self, group: PodGroupInfo, member: PodInfo) -> None:
        end = max((each.protected_until(member) for each in self._cooldowns), default=0)
        if end > self._cluster.now:
            self._cluster.timers.set(GroupChanged(group), end)


def _guarantee(queue: QueueNode, resource: str) -> int:
    below = sum(_guarantee(child, resource) for child in queue.children)
    return max(queue.guarantee.get(resource, 0), below)


def _reclaimable(queue: QueueNode, resource: str) -> int:
    """How much of the queue's allocation its siblings could reclaim for their guarantees."""
    if not queue.reclaimable:
        return 0
    kept = max(queue.guarantee.get(resource, 0), queue.protected.get(resource, 0))
    spare = max(0, queue.charged.get(resource, 0) - kept)
    if queue.children:
        return min(spare, sum(_reclaimable(child, resource) for child in queue.children))
    return spare
