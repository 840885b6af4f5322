"""One scheduling attempt for one group: enqueue it, allocate its pods, or else preempt for them.

An attempt decides. It puts pods on nodes and adjusts the group's own reservation, but it sends no
bind or eviction and moves no group between queues: `Commit` does that with the result.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from scheduler.engine.actions.allocate import Allocate
from scheduler.engine.actions.enqueue import Enqueue
from scheduler.engine.actions.moving.replacements import Replacements
from scheduler.engine.actions.oversized import Oversized
from scheduler.engine.actions.planning.node_search import UnfinishedError
from scheduler.engine.actions.planning.plans import Plans
from scheduler.engine.actions.preempt import Preempt, Preemption
from scheduler.engine.actions.reserve import Reserve
from scheduler.engine.actions.stages import Stages
from scheduler.engine.binding.repair import Repair
from scheduler.engine.explain import incomplete
from scheduler.engine.profile import Profile
from scheduler.engine.quota.expected import ExpectedGroups
from scheduler.engine.quota.quota import Quota
from scheduler.engine.results import (
    Admitted,
    Error,
    Evicting,
    Incomplete,
    NotAdmitted,
    Placed,
    Result,
    Unfinished,
    Unschedulable,
)
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import QUEUE_LIMITS, Change, Failure, PodGroupInfo, PodInfo, Rank

_EVICTIONS_TRIED = 8
"""Of a running gang's further pods, an eviction is planned for only so many in one attempt."""


@dataclass
class Attempt:
    cluster: Cluster
    profile: Profile
    quota: Quota
    expected: ExpectedGroups
    enqueue: Enqueue
    allocate: Allocate
    preempt: Preempt
    reserve: Reserve
    stages: Stages
    oversized: Oversized
    repair: Repair
    plans: Plans
    replacements: Replacements

    def __call__(self, group: PodGroupInfo) -> Result:
        self.plans.begin_attempt(group)
        try:
            result = self._attempt(group)
        except UnfinishedError:
            result = Unfinished()
        except Exception as error:
            self.cluster.log(group, error)
            result = Error(error)
        group.placing_again = False
        self.plans.end_attempt(unfinished=isinstance(result, Unfinished))
        return result

    def _attempt(self, group: PodGroupInfo) -> Result:
        if group.podgroup is None:
            return Incomplete(Failure(incomplete.missing_group(group)))
        if group.problem:
            return NotAdmitted(Failure(incomplete.unreadable(group)))
        if group.protected:  # a plugin's protection may have ended without an event
            self.quota.guarantees.review(group)
        if self.replacements.moves.under_way and (result := self._place_replacements(group)):
            return result
        if gangs.is_ready(group):
            return self._place_further_pods(group)
        if gangs.has_enough_pods(group):
            return self._place_minimum(group)
        if group.admitted or group.live:
            return self._await_pods(group)
        return self._enqueue(group)

    def _enqueue(self, group: PodGroupInfo) -> Result:
        """Decide whether a group without pods becomes Inqueue."""
        failure = self.enqueue.refusal(group)
        if failure is None or self._may_evict_for_quota(group, failure):
            return NotAdmitted(veto) if (veto := self._objection(group)) else Admitted()
        return NotAdmitted(self.oversized.instead_of(group, failure))

    def _place_replacements(self, group: PodGroupInfo) -> Result | None:
        """Put the replacements of moved pods, if it has any, in their reserved places."""
        ready = gangs.is_ready(group)
        result = None if self.repair.back_off_reason(group) else self.replacements.place(group)
        if result is None:
            return None
        self.expected.remove(group)
        return Unschedulable(result) if isinstance(result, Failure) else Placed(result, (), ready)

    def _place_minimum(self, group: PodGroupInfo) -> Result:
        """Place the pods that make the gang ready: its first ones, or replacements."""
        self.expected.remove(group)
        self.oversized.forget(group)
        not_admitted = None if group.admitted else self.enqueue.refusal(group)
        if not_admitted and self._may_evict_for_quota(group, not_admitted):
            not_admitted = None

        gangs.sort_waiting(group, self._rank_pod)
        batch = gangs.minimum_batch(group, group.waiting.values()) or []
        barred = self._barred(group, batch)
        if not (barred and not_admitted) and (veto := self._objection(group)):
            barred, not_admitted = veto._replace(batch=batch), veto
        result = barred or self._allocate(group, batch)
        if isinstance(result, Failure) and batch and result.cured_by is None:
            other = self.allocate.other_minimum(group, batch)
            if other and isinstance(placed := self._allocate(group, other), Placed):
                return placed
        if isinstance(result, Placed):
            return result

        slices = self.plans.slices
        try:
            if preemption := self._preempt(group, result):
                return Evicting(preemption, result, not_admitted)
            self.reserve.after_failure(group, result)
        except UnfinishedError:
            return Unfinished(result)
        return Unschedulable(result, not_admitted, self.plans.slices > slices)

    def _place_further_pods(self, group: PodGroupInfo) -> Result:
        """Place one more of a ready gang's pods, or one more subgroup. Then others have a turn."""
        if self.stages.lacks_reservation(group):
            self.stages.update(group)
        if not group.waiting:
            return Incomplete()
        gangs.sort_waiting(group, self._rank_pod)
        if failure := self._barred(group, [next(iter(group.waiting.values()))]):
            return Unschedulable(failure)
        failures: dict[object, Failure] = {}
        for batch in gangs.extra_batches(group):
            if (key := self.allocate.equivalence_key(group, batch)) not in failures:
                if isinstance(result := self._allocate(group, batch), Placed):
                    return result._replace(beyond_minimum=True)
                failures[key] = result
        if not failures:
            return Incomplete(Failure(incomplete.SUBGROUP))
        first, slices = next(iter(failures.values())), self.plans.slices
        for failure in islice(failures.values(), _EVICTIONS_TRIED):
            if preemption := self._preempt(group, failure):
                return Evicting(preemption, first)
            self.reserve.after_failure(group, failure)
        return Unschedulable(first, None, self.plans.slices > slices)

    def _await_pods(self, group: PodGroupInfo) -> Result:
        """The gang lacks pods. If it has just lost some, reserve places for their replacements."""
        if too_large := self.oversized.refusal(group):
            return Unschedulable(Failure(too_large))
        self.oversized.forget(group)
        lost = self.repair.stand_ins(group)
        if batch := lost and gangs.minimum_batch(group, [*group.waiting.values(), *lost]):
            return Incomplete(needs_reservation=not self.reserve.for_repair(group, batch))
        if group.live:
            self.reserve.cancel(group)
        on_their_way = group in self.expected or any(group.leaving.values())
        has_a_minimum = group.podgroup and group.podgroup.spec.min_member > 0
        wanted = group.waiting or group.live or (has_a_minimum and not group.has_run)
        if on_their_way or not wanted:
            return Incomplete()
        return Incomplete(Failure(incomplete.missing_pods(self.cluster, group)))

    def _rank_pod(self, member: PodInfo) -> Rank:
        self.cluster.pacer.spend(0.03)
        return self.profile.rank_pod(member)

    def _objection(self, group: PodGroupInfo) -> Failure | None:
        """A plugin's objection to admitting the group."""
        asks = self.profile.settings.enqueue and not group.admitted
        return self.profile.objection(group, ()) if asks else None

    def _barred(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Failure | None:
        """Why the group may place nothing now, however much is free."""
        refusal = self.quota.barred(group, repairing=gangs.is_below_minimum(group))
        if refusal := refusal or self.repair.back_off_reason(group):
            return Failure(refusal, batch, Change.NONE)
        if failure := self.enqueue.behind_in_fifo(group, placing=True):
            return failure._replace(batch=batch)
        if not batch:
            return Failure(incomplete.missing_pods(self.cluster, group), (), Change.NONE)
        return self.profile.objection(group, batch)

    def _allocate(self, group: PodGroupInfo, pods: list[PodInfo]) -> Placed | Failure:
        """Place the pods, together with stand-ins for the later stages that must fit as well."""
        later = self.stages.to_place_with(group, pods)
        result = self.allocate.place(group, pods + later)
        if isinstance(result, Failure) and later:
            required = self.stages.required(group, pods, later)
            if len(required) < len(later):
                result, later = self.allocate.place(group, pods + required), required
        return result if isinstance(result, Failure) else Placed(result, later, False)

    def _preempt(self, group: PodGroupInfo, failure: Failure) -> Preemption | None:
        return self.preempt.plan(group, failure.batch) if failure.lacks_resources else None

    def _may_evict_for_quota(self, group: PodGroupInfo, failure: Failure) -> bool:
        """A group that a queue's limit holds back is admitted if it could evict for the quota."""
        return (
            failure.refusal.cause in QUEUE_LIMITS
            and self.enqueue.is_near_front(group)
            and self.preempt.could_free_quota(group)
        )
