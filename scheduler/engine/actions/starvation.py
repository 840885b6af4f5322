"""Prevents starvation: in each queue, the first group to wait too long gets a reservation."""

from pyroclast.api.waits import Cause
from scheduler.engine import faults
from scheduler.engine.actions.planning.node_search import UnfinishedError
from scheduler.engine.actions.reserve import Reserve
from scheduler.engine.profile import Profile
from scheduler.engine.queueing.lines import Lines
from scheduler.engine.quota.order import QueueRanks
from scheduler.engine.reservations.reservations import Purpose, Reservation, Reservations
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import StarvationReviewDue, Starving
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import Failure, PodGroupInfo, Rank

CURED_BY_WAITING = frozenset(
    {
        Cause.CLUSTER_FULL,
        Cause.FRAGMENTED,
        Cause.CONSTRAINTS,
        Cause.ROOM_HELD,
        Cause.PROMISED,
        Cause.QUEUE_LIMIT,
    }
)
_REVIEW_EVERY = 0.5
_RETRY_AFTER = 15.0
"""After planning fails for a group, how long the groups behind it may have the reservation."""


class Starvation:
    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        ranks: QueueRanks,
        reservations: Reservations,
        reserve: Reserve,
    ) -> None:
        self.review_due = False
        self._cluster = cluster
        self._profile = profile
        self._ranks = ranks
        self._reservations = reservations
        self._reserve = reserve
        self._starving = Lines()
        """By queue: the groups that have waited too long."""
        self._reviewed = -_REVIEW_EVERY
        self._not_before: dict[PodGroupInfo, float] = {}
        self._without_plan: dict[PodGroupInfo, Failure | None] = {}
        """The groups that would not fit even after every pod that can finish has finished."""

    def update(self, group: PodGroupInfo) -> None:
        """Mark the group as starving or not, or set a timer for when it will be."""
        due, cluster = self._starves_at(group), self._cluster
        if due is not None and due <= cluster.now:
            self._starving.set(group, group.queue, self._rank(group))
            self._review_soon()
            return
        if self._starving.set(group, None, ()):
            self._review_soon()
        if due is None:
            cluster.timers.cancel(Starving(group))
        else:
            cluster.timers.set(Starving(group), due)

    def forget(self, group: PodGroupInfo) -> None:
        self._not_before.pop(group, None)
        self._without_plan.pop(group, None)

    def cluster_changed(self) -> None:
        """A reservation may have come free, and a plan may now be found where there was none."""
        for group in self._without_plan:
            self._cluster.timers.set(Starving(group), self._not_before[group])
        self._without_plan.clear()
        self._review_soon()

    def review(self) -> None:
        """Give out the reservations. Planning is slow, so stop after one failure in each review."""
        self.review_due, self._reviewed = False, self._cluster.now
        holders = {
            each.group.queue: each
            for each in self._reservations.by_group.values()
            if each.purpose is Purpose.STARVATION
        }
        for group in self._first_of_each_queue(holders):
            holder = holders.get(group.queue)
            if holder is None and len(holders) >= self._profile.settings.most_reservations:
                continue
            with self._cluster.guarded(group):
                try:
                    if self._reserve_for(group, holder):
                        holders[group.queue] = self._reservations.by_group[group]
                        continue
                except UnfinishedError:
                    self.review_due = True
                    return
            self._not_before[group] = self._cluster.now + _RETRY_AFTER
            self._without_plan[group] = group.failure
            self.update(group)
            return

    def _first_of_each_queue(
        self, holders: dict[QueueNode | None, Reservation]
    ) -> list[PodGroupInfo]:
        starving, ranks = self._starving, self._ranks
        if len(holders) >= self._profile.settings.most_reservations:
            firsts = [group for queue in holders if (group := starving.first(queue))]
        else:
            firsts = starving.firsts()
        ranks.refresh()
        return sorted(
            firsts, key=lambda g: (ranks[g.queue] if g.queue else (), starving[g.queue].ranks[g])
        )

    def _reserve_for(self, group: PodGroupInfo, holder: Reservation | None) -> bool:
        """Give the group its queue's one reservation, taking it from `holder` if need be."""
        reservations = self._reservations
        batch, own = group.failure.batch if group.failure else (), reservations.by_group.get(group)
        if own and own.plan.awaited and len(own.plan.placements) == len(batch):
            return True
        other = holder if holder and holder.group is not group else None
        plan = self._reserve.plan(group, batch, [other] if other else [])
        if plan is None or not plan.awaited:
            reservations.drop(group)
            return False
        if other:
            reservations.drop(other.group)
        reservations.grant(group, Purpose.STARVATION, plan)
        return True

    def _starves_at(self, group: PodGroupInfo) -> float | None:
        failure = group.failure
        if failure is None or group.live or group.hopeless or not group.queue:
            return None
        if (
            failure.refusal.cause not in CURED_BY_WAITING
            or self._without_plan.get(group) is failure
        ):
            return None
        if reservation := self._reservations.by_group.get(group):
            return 0 if reservation.purpose is Purpose.STARVATION else None
        not_before = (self._not_before.get(group, 0), self._reservations.not_before.get(group, 0))
        return max(group.waiting_since + self._longest_wait(group), *not_before)

    def _longest_wait(self, group: PodGroupInfo) -> float:
        for each in self._profile.patiences:
            with self._cluster.guarded(group):
                if (seconds := each.patience(group)) is not None:
                    return seconds
        return self._profile.settings.reserve_after

    def _rank(self, group: PodGroupInfo) -> Rank:
        return faults.rank_group(self._cluster, self._profile, group)

    def _review_soon(self) -> None:
        if self._starving:
            self._cluster.timers.set(StarvationReviewDue(), self._reviewed + _REVIEW_EVERY)
