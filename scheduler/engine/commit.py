"""Drawing the consequences of changes: who stands in which line, and who is worth waking."""

from collections.abc import Hashable
from itertools import islice

from pyroclast.api.quantity import Amounts, add_amounts
from pyroclast.api.queue import QUEUES
from pyroclast.api.waits import Cause, Wait
from scheduler.engine import faults
from scheduler.engine.actions import stages
from scheduler.engine.decisions import Notice
from scheduler.engine.explain.pending_reasons import Failure
from scheduler.engine.ingest.pods import PodHandler
from scheduler.engine.parts import Parts
from scheduler.engine.quota.quota import KEPT_FOR
from scheduler.engine.reservations.reservations import Purpose
from scheduler.engine.state import gangs
from scheduler.engine.state.timers import Timers
from scheduler.engine.state.work import STARTED, PodGroupInfo, excess

_BEHIND_ITS_KIND = Failure(
    Wait(Cause.IN_LINE, "It waits its turn.", "wait, or give it a higher priority.")
)


class Upkeep:
    def __init__(self, parts: Parts, roster: PodHandler) -> None:
        self.timers: Timers[PodGroupInfo] = Timers()
        self.changed_groups: set[str] = set()
        self._parts = parts
        self._cluster = parts.cluster
        self._admission = parts.admission
        self._active = parts.active
        self._roster = roster
        self._lines_moved = False
        self._smallest_cards: list[int] = []
        self._queue_problems: dict[str, str] = {}

    def pending(self) -> bool:
        """Whether `catch_up` has anything to do."""
        cluster = self._cluster
        return bool(cluster.eased or cluster.touched or cluster.failed or self._lines_moved)

    def expire(self) -> None:
        cluster, parts = self._cluster, self._parts
        self._roster.stop_shunning()
        if cluster.retry_due is not None and cluster.retry_due <= cluster.now:
            cluster.retry_due, cluster.eased = None, True
        for group in parts.reservations.lapse():
            parts.reserve.rest(group)
            parts.reasons.renew(group)
            self.timers.set(group, cluster.now + parts.profile.settings.reserve_after)
        for group in self._admission.expired():
            cluster.touched[group] = None
            cluster.eased = True
        cluster.touched.update(dict.fromkeys(self.timers.expired(cluster.now)))

    def catch_up(self) -> None:
        """Claims take up freed room before anybody is woken who could take it from them."""
        cluster, parts = self._cluster, self._parts
        parts.binder.run()
        smallest = [cluster.smallest_card(dialect) for dialect in cluster.cards.dialects]
        if smallest != self._smallest_cards:
            self._smallest_cards = smallest
            self._roster.reread_all()
        if relinked := cluster.queues.stale:
            self._relink()
        parts.reservations.refresh(everything=relinked)
        parts.allocation.replan_displaced()
        while cluster.touched:
            touched, cluster.touched = cluster.touched, {}
            for group in touched:
                if cluster.now < group.retry_at:  # before anything that could fail again
                    self.timers.set(group, group.retry_at)
                with cluster.guarded(group):
                    self._refresh(group)
        while cluster.failed:
            self._back_off(*cluster.failed.popitem())
        self._wake()

    def moved(self, group: PodGroupInfo) -> None:
        """A turn has admitted, placed or first tried the group."""
        self._review(group)
        self._refile(group)
        self._cluster.landed |= bool(group.live)
        if group not in self._admission.expected:
            self._lines_moved = True
            self._cluster.eased |= self._admission.yielded
            self._admission.yielded = False

    def reason_changed(self, group: PodGroupInfo) -> None:
        """A cause that lasts, or ceases to, is true of all that stand behind it of its kind."""
        self._refile(group)
        if self._admission.outside.first(group.kind) is not group:
            if group in self._admission.tried:
                self._wake_first(group.kind)
            return
        for follower in islice(self._admission.outside[group.kind], 1, None):
            if _lasting_cause(follower) == _lasting_cause(group):
                break
            self._parts.reasons.note(follower, _BEHIND_ITS_KIND, at_once=True)

    def _back_off(self, group: PodGroupInfo, error: Exception) -> None:
        parts = self._parts
        if self._cluster.groups.get(group.key) is not group:
            return
        wait = faults.back_off(self._cluster, parts.profile, group, error)
        self.timers.set(group, group.retry_at)
        self._active.forget(group)
        self._cluster.eased |= self._admission.stop_expecting(group)
        reservation = parts.reservations.by_group.get(group)
        if reservation and reservation.purpose is Purpose.STARVATION:
            parts.reservations.drop(group)
        if group.waiting or (group.podgroup and not gangs.is_whole(group)):
            parts.reasons.fail(group, wait)

    def _wake(self) -> None:
        cluster, parts = self._cluster, self._parts
        if cluster.eased:
            parts.allocation.forget_failures()
            parts.quota.shares_stale = True
            self._active.wake_all()
        elif cluster.landed and parts.profile.pod_filters:
            # A pod that has just landed may be what another's affinity or spread waits for.
            for group in [g for g in parts.reasons.has_pod_rules if g in self._active.asleep]:
                self._active.wake(group)
        if self._lines_moved and not self._active:
            self._lines_moved = False
            for first in self._admission.outside.firsts():
                self._active.wake(first)
        cluster.eased = cluster.landed = False

    def _wake_first(self, kind: Hashable) -> None:
        if first := self._admission.outside.first(kind):
            self._active.wake(first)

    def _relink(self) -> None:
        queues = self._cluster.queues
        guaranteed = queues.guaranteed
        queues.relink(self._cluster.groups.values())
        self._cluster.eased = True
        for group in self._cluster.groups.values() if queues.guaranteed != guaranteed else ():
            self._cluster.touched[group] = None
        problems = {name: node.problem for name, node in queues.by_name.items() if node.problem}
        for name, problem in problems.items():
            if (queue := queues.by_name[name].queue) and self._queue_problems.get(name) != problem:
                self._parts.decide(
                    Notice(QUEUES, queue, "Unusable", f"It runs nothing: {problem}.")
                )
        self._queue_problems = problems

    def _refresh(self, group: PodGroupInfo) -> None:
        """A group's pods or PodGroup have changed, or a time of its has come."""
        admission = self._admission
        self._review(group)
        self._parts.quota.guarantees.review(group)
        if group in admission.expected and group.members and not gangs.has_enough_pods(group):
            admission.expect(group)
        whole = gangs.is_whole(group)
        if group.podgroup is None or (whole and not group.waiting):
            self._retire(group)
        self._refile(group)
        self._check_reservation(group)
        if group.podgroup is None and not group.members:
            self._forget(group)
        elif self._cluster.now < group.retry_at:
            return
        elif group in admission.outside and admission.outside.first(group.kind) is not group:
            self._active.forget(group)
            self._parts.reasons.note(group, _BEHIND_ITS_KIND)
        elif group.waiting or (group.podgroup and not whole) or self._parts.stages.outdated(group):
            self._active.wake(group)

    def _check_reservation(self, group: PodGroupInfo) -> None:
        """A claim ends with its purpose, as when an admitted group turns out to have no pods."""
        reservation = self._parts.reservations.by_group.get(group)
        if reservation is None or gangs.is_broken(group):
            return
        wants = group in self._admission.line or (group.live and group.waiting)
        if reservation.purpose is Purpose.REPAIR or not wants:
            self._parts.reservations.drop(group)

    def _review(self, group: PodGroupInfo) -> None:
        if due := self._parts.repair.review(group):
            self.timers.set(group, due)
        if not group.ready:
            group.overdue, group.overdue_at = False, None
        elif not group.overdue and (group.posted.get("surplus") or group.later):
            self._time_missing_pods(group)

    def _time_missing_pods(self, group: PodGroupInfo) -> None:
        """Room that is kept for pods that do not exist is yielded to other queues in the end."""
        if group.overdue_at is None:
            group.overdue_at = min(member.started for member in group.counted()) + KEPT_FOR
        if self._cluster.now < group.overdue_at:
            self.timers.set(group, group.overdue_at)
        else:
            group.overdue = self._cluster.eased = True
            self._cluster.recharge(group)

    def _retire(self, group: PodGroupInfo) -> None:
        """The group asks for nothing more."""
        self._cluster.eased |= self._admission.stop_expecting(group)
        self._parts.reservations.close(group)
        self._parts.oversized.forget(group)
        if group.podgroup is None:
            self._parts.stages.forget(group)
        self._active.forget(group)
        if not group.waiting:
            self._parts.reasons.clear(group)

    def _refile(self, group: PodGroupInfo) -> None:
        """Bring the lines and the queue's demand up to date with the group."""
        admission, exists = self._admission, group.podgroup is not None
        if group.live:
            group.admitted, group.waiting_since = exists, STARTED
        elif group.waiting_since == STARTED:
            group.waiting_since = self._cluster.now
        unstarted = exists and not group.live and not gangs.is_whole(group)
        stood = [
            line for line in (admission.line, admission.inside, admission.tried) if group in line
        ]
        kind = admission.outside.name_of(group)
        has_pods = unstarted and (group.pod_limit is not None or gangs.has_enough_pods(group))
        admission.file(group, unstarted=unstarted, has_pods=has_pods)
        if any(group not in line for line in stood):
            self._lines_moved = True
            self._cluster.eased |= bool(group.queue and group.queue.fifo)
        if kind and admission.outside.name_of(group) != kind:
            self._wake_first(kind)
        self._post_demand(group)
        self.changed_groups.add(group.key)

    def _post_demand(self, group: PodGroupInfo) -> None:
        """Placing pods only turns demand into charge, which leaves the shares as they are."""
        asking: Amounts = {}
        if group.podgroup and not group.hopeless:
            for shape, count in group.waiting_shapes.items():
                add_amounts(asking, self._cluster.least_charge(shape), count)
            if group in self._admission.line:
                add_amounts(asking, excess(group.minimum, asking))
            for member in stages.stand_ins(group, group.waiting.values()):
                add_amounts(asking, self._cluster.least_charge(member.shape))
        before = group.posted.get("asking", {})
        if excess(asking, before) or (asking != before and (group.hopeless or not group.live)):
            self._parts.quota.shares_stale = True
        self._cluster.queues.post(group, "asking", asking)

    def _forget(self, group: PodGroupInfo) -> None:
        self._cluster.queues.move(group, None)
        self._parts.repair.forget(group)
        self.timers.cancel(group)
        if self._cluster.groups.get(group.key) is group:
            del self._cluster.groups[group.key]


def _lasting_cause(group: PodGroupInfo) -> str | None:
    return group.wait.gist if group.wait and group.hopeless else None
