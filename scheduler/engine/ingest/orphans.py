"""Whose limits a running pod counts against, if its PodGroup went before this engine was built.

An engine that saw the PodGroup remembers its queue and its user until the pods have gone. A new one
has only the pods' annotations. A tenant can write those, so they are believed only for long enough
that the pods of a deleted Job can stop.
"""

from pyroclast.api.submitter import charged_to
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import GroupChanged, GroupOutdated, QuotaFreed, UsageChanged
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import PodGroupInfo

BELIEVED_FOR = 300.0


class Orphans:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._charged: set[PodGroupInfo] = set()
        self._until = 0.0

    def charge_all(self) -> None:
        """Call this once, when all objects have been observed."""
        cluster = self._cluster
        self._until = cluster.now + BELIEVED_FOR
        for group in cluster.groups.values():
            if group.podgroup or group.queue or not group.placed:
                continue
            pod = next(iter(group.placed.values())).pod
            if queue := cluster.queues.by_name.get(pod.stated_queue):
                group.user = charged_to(pod.metadata)
                self._charged.add(group)
                self._move(group, queue)
                cluster.emit(UsageChanged(queue))
                self.review(group)

    def review(self, group: PodGroupInfo) -> None:
        if group not in self._charged:
            return
        if group.podgroup:
            self._charged.remove(group)
        elif self._cluster.now < self._until:
            self._cluster.timers.set(GroupOutdated(group), self._until)
        elif queue := group.queue:
            self._charged.remove(group)
            self._move(group, None)
            self._cluster.emit(QuotaFreed(queue))
            self._cluster.emit(UsageChanged(queue))

    def _move(self, group: PodGroupInfo, queue: QueueNode | None) -> None:
        cluster = self._cluster
        cluster.queues.move(group, queue)
        cluster.link_accounts(group)
        cluster.recharge(group)
        cluster.emit(GroupChanged(group))
