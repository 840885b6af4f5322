"""The groups that have waited long enough for a reservation."""

from collections import Counter, defaultdict

from pyroclast.api.waits import Cause
from scheduler.engine import faults
from scheduler.engine.profile import Profile
from scheduler.engine.queueing.lines import Lines
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Purpose, Reservations
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import ReasonDue, StarvationReviewDue, Starving
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.sizes import size_class
from scheduler.engine.state.work import SHORT_OF_QUOTA, Failure, PodGroupInfo, Rank

CURED_BY_WAITING = frozenset(
    {
        Cause.CLUSTER_FULL,
        Cause.FRAGMENTED,
        Cause.CONSTRAINTS,
        Cause.ROOM_HELD,
        Cause.PROMISED,
        Cause.QUEUE_LIMIT,
        Cause.GPU_QUOTA,
    }
)
_LONG_RUN = 8 * 3600.0
_REVIEW_EVERY = 0.5
_RETRY_AFTER = 15.0
"""After planning fails for a group, how long the groups behind it may have the reservation."""


class StarvingGroups:
    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        quota: Quota,
        reservations: Reservations,
    ) -> None:
        self.reviewed = -_REVIEW_EVERY
        self.times_passed: Counter[PodGroupInfo] = Counter()
        """How often a younger gang went first, while the group was the oldest."""
        self.held_by_budget: dict[PodGroupInfo, float] = {}
        """Since when nothing but the idle budget has kept the group from a reservation."""
        self._cluster = cluster
        self._profile = profile
        self._quota = quota
        self._reservations = reservations
        self._lines = Lines()
        """By queue, size class and, for gangs of several nodes, declared run time."""
        self._sizes: dict[PodGroupInfo, tuple[Failure, float]] = {}
        self._not_before: dict[PodGroupInfo, float] = {}
        self._without_plan: dict[PodGroupInfo, Failure | None] = {}
        """The groups that would not fit even after every pod that can finish has finished."""

    def __bool__(self) -> bool:
        return bool(self._lines)

    def has(self, group: PodGroupInfo) -> bool:
        return group in self._lines

    def update(self, group: PodGroupInfo) -> None:
        """Mark the group as starving or not, or set a timer for when it will be."""
        due, cluster = self._starves_at(group), self._cluster
        if due is not None and due <= cluster.now:
            rank = faults.rank_group(cluster, self._profile, group)
            nodes = self.nodes(group)
            length = int(shortness(group)).bit_length() if nodes > 1 else 0
            self._lines.set(group, (group.queue, size_class(nodes), length), rank)
            self.review_soon()
            return
        if self._lines.set(group, None, ()):
            self.review_soon()
        self._sizes.pop(group, None)
        if group.live:
            self.times_passed.pop(group, None)
            self.held_by_budget.pop(group, None)
        if due is None:
            cluster.timers.cancel(Starving(group))
        else:
            cluster.timers.set(Starving(group), due)

    def forget(self, group: PodGroupInfo) -> None:
        self.times_passed.pop(group, None)
        self.held_by_budget.pop(group, None)
        self._sizes.pop(group, None)
        self._not_before.pop(group, None)
        self._without_plan.pop(group, None)

    def found_no_plan(self, group: PodGroupInfo) -> None:
        """Pass the group over until some time has gone by and the cluster has changed."""
        if not self.had_no_plan(group):
            self._cluster.emit(ReasonDue(group))  # its advice to wait may be wrong
        self._not_before[group] = self._cluster.now + _RETRY_AFTER
        self._without_plan[group] = group.failure
        self.update(group)

    def had_no_plan(self, group: PodGroupInfo) -> bool:
        """Whether it has ever been found that waiting for pods to end would not let it fit."""
        return group in self._not_before

    def cluster_changed(self) -> None:
        """A reservation may have come free, and a plan may now be found where there was none."""
        for group in self._without_plan:
            self._cluster.timers.set(Starving(group), self._not_before[group])
        self._without_plan.clear()
        self.review_soon()

    def review_soon(self) -> None:
        if self._lines:
            self._cluster.timers.set(StarvationReviewDue(), self.reviewed + _REVIEW_EVERY)

    def firsts(self) -> list[PodGroupInfo]:
        """Each queue's first of each size, unless the plugins or fair order put another first."""
        by_queue: defaultdict[QueueNode | None, list[tuple[Rank, PodGroupInfo]]] = defaultdict(list)
        for group in self._cluster.pacer.each(self._lines.firsts(), 0.02):
            by_queue[group.queue].append((self.plugins_rank(group), group))
        found = []
        for ranked in by_queue.values():
            best = min(rank for rank, _ in ranked)
            firsts = [group for rank, group in ranked if rank == best]
            least_used = min(firsts, key=lambda group: group.user_rank)
            found += [
                g
                for g in firsts
                if g.user == least_used.user or g.user_rank == least_used.user_rank
            ]
        return found

    def is_first(self, group: PodGroupInfo) -> bool:
        return self._lines.first(self._lines.name_of(group)) is group

    def plugins_rank(self, group: PodGroupInfo) -> Rank:
        """Its rank in its queue, leaving out its user's past usage and its age."""
        known = self._lines[self._lines.name_of(group)].ranks.get(group)
        failed, rank = known or faults.rank_group(self._cluster, self._profile, group)
        return failed, rank[:-3]

    def agreed_wait(self, group: PodGroupInfo) -> float | None:
        """How long a plugin, such as `sla`, says that the group may wait."""
        for each in self._profile.patiences:
            with self._cluster.guarded(group):
                if (seconds := each.patience(group)) is not None:
                    return seconds
        return None

    def nodes(self, group: PodGroupInfo) -> float:
        """Its size. A group that waits for quota counts as one node, whatever it needs."""
        failure = group.failure
        if failure is None or failure.refusal.cause in SHORT_OF_QUOTA:
            return 1
        if (known := self._sizes.get(group)) is None or known[0] is not failure:
            nodes = self._cluster.sizes.in_nodes(self._quota.growth(group, failure.batch))
            known = self._sizes[group] = failure, nodes
        return known[1]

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
        agreed = self.agreed_wait(group)
        longest = self._profile.settings.reserve_after if agreed is None else agreed
        return max(group.waiting_since + longest, *not_before)


def shortness(group: PodGroupInfo) -> float:
    """From 1 for a gang that is long, or declares no run time, to 8 for one of an hour or less."""
    return min(max(1, _LONG_RUN / group.run_time), 8) if group.run_time else 1
