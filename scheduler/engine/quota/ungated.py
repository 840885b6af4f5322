"""The quota of pods whose queue gate has been lifted, while they wait for new nodes.

It is worked out from the pods, so a restart finds the same.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pyroclast.api.quantity import Amounts, add_amounts
from pyroclast.api.queue_gate import asks_for_gate
from scheduler.engine.gpu_needs import GpuNeeds
from scheduler.engine.profile import Settings
from scheduler.engine.state.accounts import Account
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import QuotaFreed
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import RUNNING_JOBS, PodGroupInfo, PodInfo, excess, path_of, total

Limited = QueueNode | Account


class _Kept(NamedTuple):
    queue: QueueNode
    under: tuple[Limited, ...]
    amounts: Amounts


class UngatedPods:
    def __init__(self, cluster: Cluster, settings: Settings, gpus: GpuNeeds) -> None:
        self._cluster = cluster
        self._from_everybody = settings.ungated_pods_keep_quota
        self._gpus = gpus
        self._lifted = defaultdict[PodGroupInfo, set[str]](set)
        """The pods whose gate is being lifted, until the watch shows that."""
        self._of_group: dict[PodGroupInfo, _Kept] = {}
        self._totals = defaultdict[Limited, Amounts](dict)

    def is_gated(self, member: PodInfo) -> bool:
        lifted = self._lifted.get(member.group) if member.group else None
        return bool(member.pod.spec.scheduling_gates) and not (lifted and member.uid in lifted)

    def lift(self, group: PodGroupInfo, pods: Sequence[PodInfo]) -> None:
        self._lifted[group].update(member.uid for member in pods)
        kept = self._of_group.get(group)
        self._keep(group, total([kept.amounts if kept else {}, *map(self.request, pods)]))

    def update(self, group: PodGroupInfo) -> None:
        """Call this when the group has changed."""
        if lifted := self._lifted.pop(group, set()) & group.waiting.keys():
            self._lifted[group] = lifted
        requests = total(self.request(each) for each in group.waiting.values() if self._keeps(each))
        self._keep(group, excess(requests, group.posted.get("surplus", {})))

    def kept(
        self, limited: Limited, resource: str, group: PodGroupInfo, batch: Sequence[PodInfo]
    ) -> int:
        """How much of a limit is kept from the batch. An empty one means the group's minimum."""
        if not self._of_group or not (kept := self._totals[limited].get(resource, 0)):
            return 0
        pods = [member for member in batch or group.waiting.values() if not member.stand_in]
        keeping = [member for member in pods if self._keeps(member)]
        if keeping and (len(keeping) == len(pods) or not batch):
            return 0  # they were within the limit when their gates were lifted
        if not (self._from_everybody or any(map(self.is_gated, pods))):
            return 0
        if resource == RUNNING_JOBS:
            return kept - (group in self._of_group and not group.placed)
        return max(0, kept - sum(self.request(member).get(resource, 0) for member in keeping))

    def _keeps(self, member: PodInfo) -> bool:
        return asks_for_gate(member.pod.metadata.annotations) and not self.is_gated(member)

    def request(self, member: PodInfo) -> Amounts:
        request, group = self._cluster.least_charge(member.shape), member.group
        if group and group.gpu_models is not None:
            return request | self._gpus.of_next(group, member.shape).least
        return request

    def _keep(self, group: PodGroupInfo, amounts: Amounts) -> None:
        old, new = self._of_group.pop(group, None), None
        if amounts and group.podgroup and group.queue:
            amounts = amounts | {RUNNING_JOBS: int(not group.placed)}
            under: tuple[Limited, ...] = (*path_of(group), *group.accounts)
            new = self._of_group[group] = _Kept(group.queue, under, amounts)
        for kept, sign in ((old, -1), (new, 1)):
            for limited in kept.under if kept else ():
                add_amounts(self._totals[limited], kept.amounts if kept else {}, sign)
        if old and (not new or old.under != new.under or excess(old.amounts, new.amounts)):
            self._cluster.emit(QuotaFreed(old.queue))
        if not self._of_group:
            self._totals.clear()
