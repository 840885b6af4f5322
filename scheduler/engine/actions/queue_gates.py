"""Lifts a pod's queue gate once its queue has room: before its bind, or when it lacks a node."""

from collections.abc import Callable, Iterable, Sequence

from pyroclast.api.pod import PODS
from pyroclast.api.queue_gate import LIFT
from scheduler.engine.decisions import Decision, Patch, Ungate
from scheduler.engine.quota.quota import Quota
from scheduler.engine.state.work import NO_NODES, PodGroupInfo, PodInfo


class QueueGates:
    def __init__(self, quota: Quota, decide: Callable[[Decision], None]) -> None:
        self._quota = quota
        self._ungated = quota.ungated
        self._decide = decide
        self._partly_gated: dict[PodGroupInfo, None] = {}
        """The groups that lack nodes for some pods, and quota for the rest."""

    def prepare(self, member: PodInfo) -> Iterable[Patch]:
        return [Patch(PODS, member.pod, LIFT)] if member.pod.spec.scheduling_gates else ()

    def update(self, group: PodGroupInfo) -> None:
        """Call this when the group has changed."""
        self._ungated.update(group)
        if not group.waiting:
            self._partly_gated.pop(group, None)

    def after_failure(self, group: PodGroupInfo) -> None:
        """Pods that have found no nodes have just passed their queue's limits."""
        self._partly_gated.pop(group, None)
        if group.failure and group.failure.refusal is NO_NODES:
            real = (member for member in group.failure.batch if not member.stand_in)
            self._lift(group, [member for member in real if self._ungated.is_gated(member)])
            self._lift_further_pods(group)

    def quota_freed(self) -> None:
        groups, self._partly_gated = self._partly_gated, {}
        for group in groups:
            if group.failure and group.failure.refusal is NO_NODES:
                self._lift_further_pods(group)

    def _lift_further_pods(self, group: PodGroupInfo) -> None:
        """An autoscaler should see all that the queue allows, and not one pod at a time."""
        for member in filter(self._ungated.is_gated, group.waiting.values()):
            if self._quota.refusal(group, [member], self._ungated.request(member)):
                self._partly_gated[group] = None
                return
            self._lift(group, [member])

    def _lift(self, group: PodGroupInfo, pods: Sequence[PodInfo]) -> None:
        if pods:
            self._ungated.lift(group, pods)
        for member in pods:
            self._decide(Ungate(member.pod))
