"""Acting on the result of a scheduling attempt, and on changes to a group.

Only this file changes a group's pending state: whether it is admitted, which lines it stands in,
whether it is active or unschedulable, and what its last failure was.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import islice

from pyroclast.api.waits import Cause, Wait
from scheduler.engine import faults
from scheduler.engine.actions.demand import Demand
from scheduler.engine.actions.enqueue import IN_LINE
from scheduler.engine.actions.oversized import Oversized
from scheduler.engine.actions.preempt import Preempt
from scheduler.engine.actions.queue_gates import QueueGates
from scheduler.engine.actions.stages import Stages
from scheduler.engine.actions.starvation.starving import StarvingGroups
from scheduler.engine.binding.binder import Binder
from scheduler.engine.binding.repair import Repair
from scheduler.engine.explain.pending_reasons import PendingReasons
from scheduler.engine.profile import Profile
from scheduler.engine.queueing.fair_order import FairOrder
from scheduler.engine.queueing.pending import Pending
from scheduler.engine.queueing.waiting import WaitingLines
from scheduler.engine.quota.expected import ExpectedGroups
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Purpose, Reservations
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
from scheduler.engine.state.events import (
    GroupChanged,
    GroupOutdated,
    PodsMoved,
    ResourcesFreed,
    UsageChanged,
)
from scheduler.engine.state.work import (
    NO_NODES,
    QUEUE_LIMITS,
    STARTED,
    VETOES,
    Failure,
    PodGroupInfo,
)

_GRACE = 3.0
"""How long pods, or their PodGroup, may take to appear before their absence is worth reporting."""
_BEHIND_AN_EQUAL = Failure(Wait(Cause.IN_LINE, "It waits its turn.", remedies=IN_LINE))


@dataclass
class Commit:
    cluster: Cluster
    profile: Profile
    quota: Quota
    expected: ExpectedGroups
    demand: Demand
    lines: WaitingLines
    pending: Pending
    fair_order: FairOrder
    reservations: Reservations
    starving: StarvingGroups
    preempt: Preempt
    stages: Stages
    oversized: Oversized
    binder: Binder
    repair: Repair
    reasons: PendingReasons
    gates: QueueGates | None
    changed_groups: set[str] = field(default_factory=set)
    """The keys of the groups whose status may have changed in this step."""

    def __call__(self, group: PodGroupInfo, result: Result) -> None:
        match result:
            case Admitted():
                self._admit(group)
            case NotAdmitted(failure):
                self._keep_pending(group, failure)
            case Placed():
                self._bind(group, result)
            case Evicting(preemption, failure, not_admitted):
                self.preempt.evict(group, preemption)
                self._make_unschedulable(group, failure, not_admitted)
            case Unschedulable(failure, not_admitted, found_no_victims):
                self._make_unschedulable(group, failure, not_admitted)
                if found_no_victims:
                    self.pending.unschedulable.back_off_from_evicting(group)
            case Incomplete(failure, needs_reservation):
                self._await_pods(group, failure, needs_reservation=needs_reservation)
            case Unfinished(failure):
                if failure:
                    self._fail(group, failure)
                self.pending.active.pause(group)
            case Error(error):
                self._back_off(group, error)
                return
        if not isinstance(result, Unfinished):
            self._update_stages(group)
        self._file(group)

    def group_changed(self, group: PodGroupInfo) -> None:
        """Bring all that follows from the group up to date, and make it active if need be."""
        backing_off = self.cluster.now < group.retry_at
        if backing_off:  # this comes before anything that could fail again
            self.cluster.timers.set(GroupChanged(group), group.retry_at)
        if shard := self.profile.shard:
            group.served = shard.serves(group)
        self.quota.review(group)
        if not group.served:
            self._leave_to_another(group)
            return
        self.repair.review(group)
        if group in self.expected and group.members and not gangs.has_enough_pods(group):
            self.expected.add(group)
        ready = gangs.is_ready(group)
        if group.podgroup is None or (ready and not group.waiting):
            self._retire(group)
        self._file(group)
        self._drop_needless_reservation(group)
        if group.podgroup is None and not group.members:
            self._forget(group)
        elif backing_off:
            return
        elif self.lines.is_behind_an_equal(group):
            self._stand_behind_an_equal(group)
        elif group.waiting or (group.podgroup and not ready) or self.stages.is_outdated(group):
            self.pending.activate(group)

    def placed_pod_changed(self, group: PodGroupInfo) -> None:
        """Between a gang's first accepted pod and its last, only its progress needs noting."""
        if self.repair.is_partly_accepted(group) and not (group.waiting or group.later):
            self.quota.review(group)
            self.repair.review(group)
            if self.repair.is_partly_accepted(group):
                return
        self.group_changed(group)

    def reason_changed(self, group: PodGroupInfo) -> None:
        """When the first of equal groups gains or loses a lasting reason, update the others."""
        self._file(group)
        if self.lines.pending.first(group.kind) is group:
            for follower in islice(self.lines.pending[group.kind], 1, None):
                if _lasting_reason(follower) == _lasting_reason(group):
                    break
                self._stand_behind_an_equal(follower, at_once=True)
        elif self.lines.unplaced.first(group.kind) is group:
            self._activate_first(group.kind)

    def pod_reasons_changed(self, group: PodGroupInfo) -> None:
        """Other pods of the group call for nodes than before, which its reason mentions."""
        self.changed_groups.add(group.key)
        if group.failure:
            self.reasons.schedule(group, at_once=True)

    def refusal_changed(self, group: PodGroupInfo, failure: Failure) -> None:
        """The group still cannot start, but no longer for the reason that its attempt found."""
        self._fail(group, failure)
        self.starving.update(group)
        if group.accounts:
            self._file(group)

    def rank_changed(self, group: PodGroupInfo) -> None:
        """Its user's past usage has moved the group, which is no reason to try it again."""
        self._update_lines(group)
        self.pending.rank_changed(group)

    def _admit(self, group: PodGroupInfo) -> None:
        group.admitted = True
        self.expected.add(group)
        self._clear_failure(group)
        self.cluster.emit(UsageChanged())
        if too_large := self.oversized.refusal(group):
            self._make_unschedulable(group, Failure(too_large), None)

    def _keep_pending(self, group: PodGroupInfo, failure: Failure) -> None:
        if failure.refusal.cause not in (*QUEUE_LIMITS, Cause.IN_LINE, Cause.AWAITING_EXTENDER):
            self.reservations.drop(group)
        if failure.refusal.cause in VETOES and not group.vetoed:
            group.vetoed = True
            self.cluster.emit(GroupOutdated(group))
        self._fail(group, failure)
        if group.accounts:
            self._file(group)  # at its user's limit, it steps out of its queue's line
        self.pending.park(group, failure, None)

    def _bind(self, group: PodGroupInfo, placed: Placed) -> None:
        pods = placed.pods
        try:
            running = group.live - len(placed.later_stages)
            annotations = self.repair.begin(group, len(pods), first=running == len(pods))
            self.binder.held.submit(pods, annotations, minimum=not placed.beyond_minimum)
        except Exception:  # no bind has been sent, so none of the gang may stay on its node
            for member in (*pods, *placed.later_stages):
                self.cluster.emit(ResourcesFreed(member.row))
                self.cluster.remove(member)
            raise
        if placed.later_stages:
            self.stages.reserve(group, placed.later_stages)
        elif group.later and (
            not placed.beyond_minimum or self.reservations.stage_for(group, pods)
        ):
            self.stages.reserve(group, [])  # these pods may have taken the reserved places
        self.reservations.close(group)
        for member in pods:
            group.remove_waiting(member)
            member.started = self.cluster.now
        if group.queue and len(pods) > 1 and self.cluster.sizes.in_nodes(group.used) > 1:
            group.queue.multi_node_start = self.cluster.now
        group.admitted = group.has_run = True
        if group.error is None:  # an approver may just have raised one
            group.failures, group.reclaimed = 0, False
        self._clear_failure(group)
        self.repair.review(group)
        self.quota.time_missing_pods(group)
        self.cluster.emit(PodsMoved())
        self.cluster.emit(UsageChanged(group.queue))
        if group.waiting:
            self.pending.activate(group)
        else:
            group.held_back_since = None

    def _make_unschedulable(
        self, group: PodGroupInfo, failure: Failure, not_admitted: Failure | None
    ) -> None:
        group.admitted |= not_admitted is None
        if not failure.batch and failure.refusal.cause is Cause.NEVER_FITS:
            self.expected.remove(group)
            self.oversized.limit_pods(group)
        self._fail(group, failure)
        self._file(group)  # where it stands in line is part of what it waits for
        self.pending.park(group, not_admitted, failure)

    def _await_pods(
        self, group: PodGroupInfo, failure: Failure | None, *, needs_reservation: bool
    ) -> None:
        if failure:
            self._fail(group, failure, after=_GRACE)
        elif not group.waiting or (group.failure and group.failure.refusal.cause.standing):
            self._clear_failure(group)
        if needs_reservation:
            self.pending.park(group, None, Failure(NO_NODES))

    def _update_stages(self, group: PodGroupInfo) -> None:
        if group.later or group in self.reservations.stages:
            self.stages.update(group)
            if self.stages.lacks_reservation(group):
                self.pending.park(group, None, Failure(NO_NODES))

    def _back_off(self, group: PodGroupInfo, error: Exception) -> None:
        """The group shows the error as its reason, and is tried again after a pause."""
        if self.cluster.groups.get(group.key) is not group:
            return
        wait = faults.back_off(self.cluster, self.profile, group, error)
        self.cluster.timers.set(GroupChanged(group), group.retry_at)
        self.pending.forget(group)
        self.expected.remove(group)
        reservation = self.reservations.by_group.get(group)
        if reservation and reservation.purpose is Purpose.STARVATION:
            self.reservations.drop(group)
        if group.waiting or (group.podgroup and not gangs.is_ready(group)):
            self.reasons.forget(group)
            group.failure, group.wait = Failure(wait), wait
            self.reason_changed(group)

    def _fail(self, group: PodGroupInfo, failure: Failure, *, after: float = 0) -> None:
        group.failure = failure
        if group.accounts and group.at_user_limit:
            self.preempt.forget(group)  # nobody is kept off the nodes that it meant to clear
        self.quota.note_refusal(group, failure.refusal)
        if self.gates:
            self.gates.after_failure(group)
        self.reasons.schedule(group, after=after)

    def _clear_failure(self, group: PodGroupInfo) -> None:
        group.failure = None
        self.reasons.forget(group)
        if group.wait:
            group.wait = None
            self.reason_changed(group)

    def _stand_behind_an_equal(self, group: PodGroupInfo, *, at_once: bool = False) -> None:
        """Of equal groups without pods only the first is tried, so thousands cost little."""
        self.pending.forget(group)
        group.failure = _BEHIND_AN_EQUAL
        if group.accounts:
            self.lines.update(group)
            self._update_demand(group)
        self.starving.update(group)
        self.reasons.schedule(group, at_once=at_once)

    def _activate_first(self, kind: Hashable) -> None:
        first = self.lines.pending.first(kind)
        if first and self.cluster.now >= first.retry_at:
            self.pending.activate(first)

    def _file(self, group: PodGroupInfo) -> None:
        """Bring the lines, and its queue's demand, up to date with the group."""
        if group.live:
            group.admitted = group.podgroup is not None
        if group.accounts or group.user_rank:
            self.fair_order.update(group)
        if not (group.live and group.waiting_since == STARTED):  # a running group is in no line
            self._update_lines(group)
        self._update_demand(group)
        if self.gates:
            self.gates.update(group)
        self.changed_groups.add(group.key)

    def _update_demand(self, group: PodGroupInfo) -> None:
        set_aside = self.lines.is_set_aside(group)
        self.demand.update(group, in_line=group in self.lines.unstarted, set_aside=set_aside)

    def _update_lines(self, group: PodGroupInfo) -> None:
        if group.live:
            group.waiting_since = STARTED
        elif group.waiting_since == STARTED:
            group.waiting_since = self.cluster.now
        pending = self.lines.pending
        old_kind, old_first = pending.name_of(group), pending.first(group.kind)
        self.lines.update(group)
        if old_kind and pending.name_of(group) != old_kind:
            self._activate_first(old_kind)
        elif old_first is group and pending.first(group.kind) is not group:
            self._activate_first(group.kind)
        if old_first and old_first is not group and pending.first(group.kind) is group:
            self._stand_behind_an_equal(old_first)
        self.starving.update(group)

    def _drop_needless_reservation(self, group: PodGroupInfo) -> None:
        """A reservation ends with its purpose, as when an admitted group shows no pods."""
        reservation = self.reservations.by_group.get(group)
        if reservation is None or gangs.is_below_minimum(group):
            return
        wants_nodes = group in self.lines.unstarted or (group.live and group.waiting)
        if reservation.purpose is Purpose.REPAIR or not wants_nodes:
            self.reservations.drop(group)

    def _retire(self, group: PodGroupInfo) -> None:
        """The group asks for nothing more."""
        self.expected.remove(group)
        self.reservations.close(group)
        self.oversized.forget(group)
        self.preempt.forget(group)
        if group.podgroup is None:
            self.stages.forget(group)
        self.pending.forget(group)
        if not group.waiting:
            self._clear_failure(group)

    def _leave_to_another(self, group: PodGroupInfo) -> None:
        self._retire(group)
        self._file(group)
        if group.podgroup is None and not group.members:
            self._forget(group)

    def _forget(self, group: PodGroupInfo) -> None:
        self.cluster.queues.move(group, None)
        self.fair_order.update(group)
        self.repair.forget(group)
        self.starving.forget(group)
        self.cluster.timers.cancel(GroupChanged(group))
        self.cluster.timers.cancel(GroupOutdated(group))
        if self.cluster.groups.get(group.key) is group:
            del self.cluster.groups[group.key]


def _lasting_reason(group: PodGroupInfo) -> str | None:
    return group.wait.gist if group.wait and group.hopeless else None
