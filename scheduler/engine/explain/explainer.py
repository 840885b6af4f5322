"""Updates pending reasons. It runs only when no group is due a scheduling attempt."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

from scheduler.engine.explain.pending_reasons import PendingReasons
from scheduler.engine.explain.recheck import Recheck
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import Failure, PodGroupInfo

_RECHECKS_PER_REVIEW = 100


class Explainer:
    def __init__(
        self,
        cluster: Cluster,
        reasons: PendingReasons,
        recheck: Recheck,
        on_new_refusal: Callable[[PodGroupInfo, Failure], None],
        on_new_reason: Callable[[PodGroupInfo], None],
        on_new_holders: Callable[[str], None],
    ) -> None:
        """`on_new_holders` gets the key of a group whose reason now only names other holders."""
        self._cluster = cluster
        self._reasons = reasons
        self._recheck = recheck
        self._on_new_refusal = on_new_refusal
        self._on_new_reason = on_new_reason
        self._on_new_holders = on_new_holders
        self._outdated: deque[PodGroupInfo] = deque()
        """The groups whose last refusal may no longer apply."""
        self._rechecks_left = 0

    def work(self) -> bool:
        """Do one piece of work. Returns False if there is none."""
        reasons = self._reasons
        if reasons.review_due:
            reasons.review()
            if not self._outdated:
                self._outdated.extend(self._recheck.unschedulable.take_outdated_refusals())
            self._rechecks_left = min(len(self._outdated), _RECHECKS_PER_REVIEW)
            if self._outdated:
                reasons.review_soon()
        elif self._rechecks_left:
            self._rechecks_left -= 1
            with self._cluster.guarded(group := self._outdated.popleft()):
                self._update_refusal(group)
        elif reasons.due:
            with self._cluster.guarded(group := reasons.due.popitem(last=False)[0]):
                self._renew(group, fresh=reasons.is_fresh(group))
        else:
            return False
        return True

    def _renew(self, group: PodGroupInfo, *, fresh: bool) -> None:
        """`fresh` says that nothing has changed since the group's last attempt."""
        self._cluster.pacer.spend(4)
        if not fresh:
            self._update_refusal(group)
        leader = self._reasons.leader(group)
        if leader and leader.failure and not leader.wait and not self._reasons.leader(leader):
            self._renew(leader, fresh=self._reasons.is_fresh(leader))
        old = group.wait
        if not self._reasons.update(group):
            return
        new = group.wait
        if old and new and replace(old, reserved_for=new.reserved_for).gist == new.gist:
            self._on_new_holders(group.key)
        else:
            self._on_new_reason(group)

    def _update_refusal(self, group: PodGroupInfo) -> None:
        self._cluster.pacer.spend(0.3)
        if failure := self._recheck(group):
            self._on_new_refusal(group, failure)
