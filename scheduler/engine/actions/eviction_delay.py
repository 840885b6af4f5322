"""Before a gang evicts work that has run for hours, it waits a while for other work to end."""

from collections import defaultdict
from typing import NamedTuple

from pyroclast.api.quantity import Amounts
from scheduler.engine.actions.planning.lost_work import time_at_stake
from scheduler.engine.profile import Settings
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Plan
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import GroupChanged, ReasonDue, UsageChanged
from scheduler.engine.state.work import STARTED, PodGroupInfo, PodInfo, path_of, total

_EVICTED_AT_ONCE = 3600.0
"""So much of a victim's time at stake causes no delay."""
_SHARE_OF_THE_REST = 0.5
_PLAN_AGAIN_AFTER = 10.0
_PLAN_AGAIN_WITHIN = 60.0
"""No event wakes a gang that can no longer evict, and its old plan would keep others waiting."""


class Delayed(NamedTuple):
    until: float
    growth: Amounts
    rows: list[int]
    """The nodes that the gang will take then."""
    planned: float
    victims: list[PodInfo]


class EvictionDelay:
    def __init__(self, cluster: Cluster, settings: Settings, quota: Quota) -> None:
        self.delayed: dict[PodGroupInfo, Delayed] = {}
        """The gangs that have found their victims, and may not evict them yet."""
        self._may_reclaim_since: dict[PodGroupInfo, float] = {}
        self._cluster = cluster
        self._longest = settings.eviction_delay
        self._quota = quota

    def applies(self, group: PodGroupInfo, plan: Plan | None) -> bool:
        """Whether the gang must wait before it carries out this plan. If so, it is woken then."""
        until = self._until(group, plan, None) if plan else 0
        if plan is None or until <= self._cluster.now:
            if plan is None and group in self.delayed:
                self._cluster.emit(ReasonDue(group))
            self._end(group)
            return False
        rows = sorted({each.row for each in plan.placements})
        if (old := self.delayed.get(group)) and (until < old.until or rows != old.rows):
            self._end(group)
        victims = [member for member in plan.awaited.values() if not member.leaving]
        self.delayed[group] = Delayed(until, plan.growth, rows, self._cluster.now, victims)
        again = min(until, self._cluster.now + _PLAN_AGAIN_WITHIN)
        self._cluster.timers.set(GroupChanged(group), again)
        return True

    def due(self, group: PodGroupInfo, plan: Plan, found_at: float) -> float:
        """When the delay would end, if the gang were to find this plan at a later time."""
        return self._until(group, plan, found_at)

    def keeps_its_plan(self, group: PodGroupInfo) -> bool:
        """Planning is slow, so a gang that waits looks for cheaper victims only now and then."""
        if (delayed := self.delayed.get(group)) is None:
            return False
        again = min(delayed.until, delayed.planned + _PLAN_AGAIN_AFTER)
        if self._cluster.now < again:
            self._cluster.timers.set(GroupChanged(group), again)
        return self._cluster.now < again

    def forget(self, group: PodGroupInfo) -> None:
        """The group no longer waits to start."""
        self._may_reclaim_since.pop(group, None)
        self._end(group)

    def _end(self, group: PodGroupInfo) -> None:
        """Groups that were kept off its nodes may now start."""
        if self.delayed.pop(group, None):
            self._cluster.emit(UsageChanged())

    def _until(self, group: PodGroupInfo, plan: Plan, found_at: float | None) -> float:
        """Run times count up to when the gang began to wait, so the answer does not recede."""
        since = group.waiting_since
        if since == STARTED or any(each.member.is_service for each in plan.placements):
            return 0
        victims: defaultdict[PodGroupInfo, list[PodInfo]] = defaultdict(list)
        for member in plan.awaited.values():
            if member.group and not member.leaving:
                victims[member.group].append(member)
        delays = (
            _earned(g, pods, since) * self._times_as_large(g, plan) for g, pods in victims.items()
        )
        delay = max(delays, default=0)
        if delay <= 0 or _is_guaranteed(group, plan) or not self._could_fit_beside(group, plan):
            return 0
        if any(each.queue is not group.queue for each in victims):
            # Shares change, so a gang may wait long before it can reclaim. It goes first only then.
            since = self._may_reclaim_since.get(group, found_at or self._cluster.now)
            if found_at is None:
                self._may_reclaim_since[group] = since
        return since + min(delay, self._longest)

    def _times_as_large(self, victim: PodGroupInfo, plan: Plan) -> float:
        """A small evictor soon finds other resources, and a large victim loses much."""
        theirs, own = map(self._cluster.sizes.in_nodes, (victim.used, plan.growth))
        return max(1, theirs / own) if own else 1

    def _could_fit_beside(self, group: PodGroupInfo, plan: Plan) -> bool:
        """Whether the cluster and its queues are large enough for both it and its victims."""
        victims = [member for member in plan.awaited.values() if not member.leaving]
        limits = [(self._cluster.capacity(), victims)]
        for queue in path_of(group):
            under = [each for each in victims if each.group and queue in path_of(each.group)]
            limits.append((self._quota.limits(queue), under))
        for account in group.accounts:
            under = [each for each in victims if each.group and account in each.group.accounts]
            limits.append((account.limits, under))
        return all(
            need <= limit.get(name, need)
            for limit, pods in limits
            for name, need in total((plan.growth, *(each.charge for each in pods))).items()
        )


def _earned(victim: PodGroupInfo, pods: list[PodInfo], since: float) -> float:
    """Services lose no work, and neither does a gang that keeps its minimum."""
    batch = [member for member in pods if not member.is_service]
    if not batch or gangs.is_ready(victim, without=pods):
        return 0
    at_stake = max(time_at_stake(member, since) for member in batch)
    return _SHARE_OF_THE_REST * (at_stake - _EVICTED_AT_ONCE)


def _is_guaranteed(group: PodGroupInfo, plan: Plan) -> bool:
    """Whether the gang is within its queue's guarantee."""
    within = [
        queue.staying(name) + plan.growth[name] <= floor
        for queue in path_of(group)[:1]
        for name, floor in queue.guarantee.items()
        if floor and name in plan.growth
    ]
    return bool(within) and all(within)
