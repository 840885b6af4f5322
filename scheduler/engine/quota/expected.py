"""Groups that were just admitted, and whose pods are expected.

Admission reserves nothing. An expected group counts against what is free only for the moment that
its pods take to appear. Once it has been tried, or has shown no pods in time, it stops counting,
so no admitted group can stall those behind it.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from pyroclast.api.quantity import Amounts, add_amounts
from pyroclast.api.wording import GPU_MEMORY
from scheduler.engine.profile import Settings
from scheduler.engine.quota.quota import Quota
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import (
    GroupChanged,
    LineMoved,
    NamespaceQuotaFreed,
    PodsOverdue,
    QuotaFreed,
)
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import RUNNING_JOBS, PodGroupInfo, excess

_QUOTA_LAG = 1.0
"""How long a ResourceQuota's `used` may trail the pods that we have seen."""


class _Counted(NamedTuple):
    """A group as it was at admission, so that exactly the same amounts are subtracted later."""

    equivalence_key: Hashable
    queue: QueueNode | None
    priority: int
    need: Amounts


class ExpectedGroups:
    def __init__(self, cluster: Cluster, settings: Settings, quota: Quota) -> None:
        self.by_kind: Counter[Hashable] = Counter()
        self.by_queue: defaultdict[QueueNode | None, dict[int, Amounts]] = defaultdict(dict)
        """What they will ask for, by queue and priority."""
        self.creating: defaultdict[str, dict[PodGroupInfo, float]] = defaultdict(dict)
        """By namespace, until when each group counts against its ResourceQuotas."""
        self._cluster = cluster
        self._settings = settings
        self._quota = quota
        self._counted: dict[PodGroupInfo, _Counted] = {}

    def __contains__(self, group: PodGroupInfo) -> bool:
        return group in self._counted

    def add(self, group: PodGroupInfo) -> None:
        """Count the group, or count it for a while longer because its pods are on their way."""
        self._count_in_namespace(group, self._settings.pod_arrival)
        if group not in self._counted:
            need = self._quota.growth(group, ())
            if group.first_shapes:
                add_amounts(need, excess(self._gpu_memory(group.first_shapes), need))
            if group.gpu_models:
                need |= self._quota.policy.likely_models(group, expecting=True)
            self._counted[group] = _Counted(group.kind, group.queue, group.priority, need)
            self._count(group, 1)

    def remove(self, group: PodGroupInfo) -> None:
        if group in self._counted:
            self._count(group, -1)
            if queue := self._counted.pop(group).queue:
                self._cluster.emit(QuotaFreed(queue))
                self._cluster.emit(LineMoved(queue))
            self._count_in_namespace(group, _QUOTA_LAG)

    def time_out(self, group: PodGroupInfo) -> None:
        """Stop counting the group when its time is up: in the cluster, then in its namespace."""
        creating = self.creating[group.namespace]
        if creating[group] > self._cluster.now:
            self._cluster.timers.set(PodsOverdue(group), creating[group])
        elif group in self._counted:
            self.remove(group)
            self._cluster.emit(GroupChanged(group))
        else:
            del creating[group]
            if not creating:
                del self.creating[group.namespace]
            self._cluster.emit(NamespaceQuotaFreed(group.namespace))

    def has_share_left(self, queue: QueueNode) -> bool:
        """Whether the queue's share leaves enough for an average one of its expected groups."""
        groups = max(1, queue.expected.get(RUNNING_JOBS, 0))
        one = {name: value // groups for name, value in queue.expected.items() if value}
        return not self._quota.shares.borrows([queue], one, expecting=False)

    def _gpu_memory(self, shapes: Mapping[Shape, int]) -> Amounts:
        """`minResources` counts a pod's GPU memory once, however many GPUs it is for."""
        charge = self._cluster.least_total(shapes)
        return {name: value for name, value in charge.items() if name in GPU_MEMORY}

    def _count_in_namespace(self, group: PodGroupInfo, seconds: float) -> None:
        self.creating[group.namespace][group] = until = self._cluster.now + seconds
        self._cluster.timers.set(PodsOverdue(group), until)

    def _count(self, group: PodGroupInfo, sign: int) -> None:
        key, queue, priority, need = self._counted[group]
        self._cluster.queues.post(group, "expected", need if sign > 0 else {})
        self.by_kind[key] += sign
        if not self.by_kind[key]:
            del self.by_kind[key]
        by_priority = self.by_queue[queue]
        add_amounts(by_priority.setdefault(priority, {}), need, sign)
        if not any(by_priority[priority].values()):
            del by_priority[priority]
            if not by_priority:
                del self.by_queue[queue]
