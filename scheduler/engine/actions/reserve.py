"""No starvation: the first in each queue's line gets a claim once it has waited too long."""

from scheduler.engine.actions.allocate import Allocate
from scheduler.engine.actions.planning.node_search import UnfinishedError
from scheduler.engine.explain.pending_reasons import CURED_BY_WAITING, Failure, PendingReasons
from scheduler.engine.profile import Profile
from scheduler.engine.queueing.active import ActiveQueue
from scheduler.engine.reservations.reservations import Purpose, Reservations
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import PodGroupInfo

_REVIEW_EVERY = 0.5
_RETRY_AFTER = 15.0
"""How long a group for which no plan was found lets those behind it have the claim."""


class Reserve:
    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        active: ActiveQueue,
        allocation: Allocate,
        reservations: Reservations,
        reasons: PendingReasons,
    ) -> None:
        self.due: float | None = None
        self._cluster = cluster
        self._profile = profile
        self._active = active
        self._allocation = allocation
        self._reservations = reservations
        self._reasons = reasons
        self._reviewed = -_REVIEW_EVERY
        self._not_before: dict[PodGroupInfo, float] = {}
        self._in_vain: dict[PodGroupInfo, Failure] = {}

    def stir(self) -> None:
        """Something has changed, so a review is due."""
        self._review_at(self._reviewed + _REVIEW_EVERY)

    def rest(self, group: PodGroupInfo) -> None:
        """After its claim has lapsed, others get a chance at the room."""
        self._not_before[group] = self._cluster.now + self._profile.settings.reserve_after

    def resting(self, group: PodGroupInfo) -> bool:
        return self._cluster.now < self._not_before.get(group, 0)

    def review(self) -> None:
        now = self._cluster.now
        if self.due is None or now < self.due:
            return
        self.due, self._reviewed = None, now
        self._not_before = {group: at for group, at in self._not_before.items() if at > now}
        failures = self._reasons.failures
        self._in_vain = {g: vain for g, vain in self._in_vain.items() if failures.get(g) is vain}
        holders = self._holders()
        served: set[QueueNode | None] = set()
        overdue = [group for group in self._active.asleep if self._overdue(group)]
        for group in self._active.in_order(overdue):
            holder = holders.get(group.queue)
            full = holder is None and len(holders) >= self._profile.settings.most_reservations
            if group.queue in served or full:
                continue
            with self._cluster.guarded(group):
                try:
                    reserved = self._reserve(group, holder)
                except UnfinishedError:
                    self.due = now
                    return
                if reserved:
                    served.add(group.queue)
                    holders[group.queue] = group
                    continue
            self._not_before[group], self._in_vain[group] = now + _RETRY_AFTER, failures[group]
            self.stir()
            return  # one vain plan a review keeps the engine responsive

    def _holders(self) -> dict[QueueNode | None, PodGroupInfo]:
        reservations = self._reservations.by_group.values()
        return {c.group.queue: c.group for c in reservations if c.purpose is Purpose.STARVATION}

    def _reserve(self, group: PodGroupInfo, holder: PodGroupInfo | None) -> bool:
        """Give or keep the queue's one claim. A senior group takes it over from a junior."""
        batch = self._reasons.failures[group].batch
        reservation = self._reservations.by_group.get(group)
        if (
            reservation
            and reservation.plan.awaited
            and bool(reservation.plan.placements) == bool(batch)
        ):
            return True
        junior = self._reservations.by_group.get(holder) if holder and holder is not group else None
        plan = self._allocation.waiting_plan(group, batch, [junior] if junior else [])
        if plan is None or not plan.awaited:
            self._reservations.drop(group)
            return False
        if junior:
            self._reservations.drop(junior.group)
            self._reasons.renew(junior.group)
        self._reservations.grant(group, Purpose.STARVATION, plan)
        self._reasons.renew(group)
        return True

    def _overdue(self, group: PodGroupInfo) -> bool:
        failure, reservation = (
            self._reasons.failures.get(group),
            self._reservations.by_group.get(group),
        )
        if failure is None or group.live or group.hopeless or group in self._in_vain:
            return False
        if failure.refusal.cause not in CURED_BY_WAITING:
            return False
        if reservation:
            return reservation.purpose is Purpose.STARVATION
        due = max(group.waiting_since + self._patience(group), self._not_before.get(group, 0))
        if due > self._cluster.now:
            self._review_at(due)
        return due <= self._cluster.now

    def _patience(self, group: PodGroupInfo) -> float:
        with self._cluster.guarded(group):
            for each in self._profile.patiences:
                if (seconds := each.patience(group)) is not None:
                    return seconds
        return self._profile.settings.reserve_after

    def _review_at(self, at: float) -> None:
        self.due = at if self.due is None else min(self.due, at)
