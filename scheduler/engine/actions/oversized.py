"""Large gangs that could not fit even on an empty cluster.

Such a gang says so before its pods exist, and its Job creates only some of them. An autoscaler
adds nodes only for pods that fit nowhere, so the limit doubles while all of those pods would fit.
"""

from collections import Counter

from pyroclast.api.waits import Cause, Wait
from scheduler.engine.placement.fit_errors import FitErrors
from scheduler.engine.placement.placer import Placer
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import GroupChanged
from scheduler.engine.state.work import Failure, PodGroupInfo

FIRST_PODS = 128
_DOUBLE_AFTER = 30.0


class Oversized:
    def __init__(self, cluster: Cluster, placer: Placer, fit_errors: FitErrors) -> None:
        self._cluster = cluster
        self._placer = placer
        self._fit_errors = fit_errors
        self._next_check: dict[PodGroupInfo, int] = {}
        """How many pods each group must have before their fit is checked again."""
        self._next_doubling: dict[PodGroupInfo, float] = {}

    def refusal(self, group: PodGroupInfo) -> Wait | None:
        """Why a gang that still lacks pods will never fit, if that is already certain."""
        if group.min_member <= FIRST_PODS or group.live:
            return None
        too_much = self._fit_errors.beyond_capacity(group.min_member, group.min_resources)
        return too_much or self._refusal_of_its_pods(group)

    def instead_of(self, group: PodGroupInfo, failure: Failure) -> Failure:
        """A group that only waits in line for its admission is told if it will never fit."""
        too_large = failure.refusal.cause is Cause.IN_LINE and self.refusal(group)
        return failure._replace(refusal=too_large) if too_large else failure

    def limit_pods(self, group: PodGroupInfo) -> None:
        now, pods = self._cluster.now, list(group.waiting.values())
        group.pod_limit = group.pod_limit or max(FIRST_PODS, len(group.members))
        if group.for_new_nodes:
            group.pod_limit = max(group.pod_limit, group.min_member)
        due = self._next_doubling.setdefault(group, now + _DOUBLE_AFTER)
        if len(pods) < group.pod_limit or not self._placer.could_fit(pods, None):
            return
        if now < due:
            self._cluster.timers.set(GroupChanged(group), due)
        else:
            group.pod_limit *= 2
            self._next_doubling[group] = now + _DOUBLE_AFTER

    def forget(self, group: PodGroupInfo) -> None:
        group.pod_limit = None
        self._next_check.pop(group, None)
        self._next_doubling.pop(group, None)

    def _refusal_of_its_pods(self, group: PodGroupInfo) -> Wait | None:
        """Only pods that count towards a task's minimum are sure to be part of the gang."""
        if group.pod_limit is None and len(group.waiting) < self._next_check.get(group, 1):
            return None
        self._next_check[group] = 2 * len(group.waiting)
        left, needed = Counter(group.role_minimums), []
        for member in group.waiting.values():
            left[member.role] -= 1
            if left[member.role] >= 0:
                needed.append(member)
        wait = self._fit_errors.impossible(needed) if needed else None
        return wait if wait and wait.cause is Cause.NEVER_FITS else None
