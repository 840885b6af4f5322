"""The pods that a group may evict, as candidates for a plan.

Costs are tuples, compared in order. The last entry only breaks ties.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from pyroclast.api import names
from pyroclast.api.quantity import Amounts
from scheduler.arrays import Ints
from scheduler.engine.actions.planning.lost_work import LostWork
from scheduler.engine.actions.planning.victims import Loss
from scheduler.engine.profile import Profile
from scheduler.engine.protocols import VictimGuard
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Reservation, Reservations, declared_end
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import UsageChanged
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import PodGroupInfo, PodInfo, Rank, path_of, preemptable, total


class Evictable:
    """Pods of queues over their share, and some pods of the group's own queue.

    In its own queue these are lower priorities, and equal priorities' pods above `minMember`.
    There a group evicts only to reach its own minimum, so evictions cannot go back and forth.
    """

    independent = False

    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        quota: Quota,
        reservations: Reservations,
        group: PodGroupInfo,
        growth: Amounts,
        lifted: Sequence[Reservation],
        guards: Sequence[VictimGuard],
        may_preempt: bool,
    ) -> None:
        self._may_preempt = may_preempt
        self._guards = guards
        self._cluster = cluster
        self._profile = profile
        self._quota = quota
        self._reservations = reservations
        self._group = group
        self._growth = growth
        self._lifted = lifted
        self._lost_work = LostWork(cluster)
        self._extra = profile.settings.gangs and gangs.is_ready(group)
        self._path = path_of(group)
        self._levels = self._reclaim_levels() if profile.settings.reclaim else 0
        others = cluster.queues.by_name.values() if self._levels else self._path[:1]
        queues = (queue for queue in others if queue.running and self._may_lose(queue))
        self._queues = {queue: self._distance(queue) for queue in queues}

    def any(self) -> bool:
        return any(map(self._eligible, self._running(None)))

    def rows_in_order(self) -> Ints:
        rows = dict.fromkeys(member.row for member in self.in_order(None))
        return np.fromiter(rows, np.int64, len(rows))

    def in_order(self, queue: QueueNode | None) -> Iterator[PodInfo]:
        groups = filter(self._eligible, self._running(queue))
        for group in sorted(groups, key=self._rank):
            self._cluster.pacer.spend(0.02)
            yield from reversed([m for m in group.placed.values() if not m.leaving])

    def loss(self, member: PodInfo) -> Loss | None:
        if member.leaving:
            stuck = declared_end(member, self._cluster.now) is None
            return Loss([member]) if self._unreserved(member) and not stuck else None
        group = member.group
        if group is None or not self._eligible(group):
            return None
        members = gangs.smallest_loss(member)
        breaks = not gangs.is_ready(group, without=members)
        own_queue = group.queue is self._group.queue
        allowed = (
            self._may_take(group, members, breaks=breaks)
            and all(self._removable(each) for each in members)
            and (self._preemptable if own_queue else self._reclaimable)(group, members)
            and not any(guard.spares(members) for guard in self._guards)
        )
        stages = self._reservations.stages.get(group) if breaks else None
        reserved = stages.reserved if stages and stages not in self._lifted else None
        return Loss(members, breaks, reserved) if allowed else None

    def cost(self, losses: Sequence[Loss]) -> Rank:
        running = [member for loss in losses for member in loss.members if not member.leaving]
        value = max((self._value(m.group) for m in running if m.group), default=())
        youngest = min((-member.started for member in running), default=0)
        breaks = any(loss.breaks_gang for loss in losses)
        return breaks, value, self._lost_work.of(running), len(running), youngest

    def _rank(self, group: PodGroupInfo) -> Rank:
        lost = self._lost_work.of(group.placed.values())
        return group.ready <= group.min_member, self._value(group), lost, -group.arrival

    def _running(self, under: QueueNode | None) -> Iterator[PodGroupInfo]:
        for queue in self._queues:
            if under is None or under in queue.path:
                yield from self._cluster.pacer.each(queue.running, 0.02)

    def _may_take(self, victim: PodGroupInfo, members: list[PodInfo], *, breaks: bool) -> bool:
        """A group of equal priority keeps its `minMember` and its `minResources`."""
        if victim.queue is not self._group.queue or victim.priority < self._group.priority:
            return not breaks or self._profile.settings.evict_whole_gangs
        freed = total(member.charge for member in members)
        return not breaks and all(
            victim.used[name] - victim.leaving.get(name, 0) - freed[name] >= minimum
            for name, minimum in victim.minimum.items()
            if name in freed
        )

    def _value(self, group: PodGroupInfo) -> Rank:
        """Lowest is evicted first: other queues before its own, then by priority and nearness."""
        queue = group.queue
        own = queue is self._group.queue
        place = (queue.priority, self._queues[queue]) if queue else (0, 0)
        return own, *place, group.priority

    def _eligible(self, group: PodGroupInfo) -> bool:
        if not group.live or group.queue not in self._queues or group is self._group:
            return False
        if group.podgroup and not preemptable(group.podgroup, group):
            return False
        if group.queue is not self._group.queue or group.priority < self._group.priority:
            return True
        has_extra_pods = self._profile.settings.gangs and group.ready > group.min_member
        rigid = group.podgroup and group.podgroup.metadata.annotations.get(names.ELASTIC) == "false"
        return has_extra_pods and not rigid and group.priority == self._group.priority

    def _may_lose(self, queue: QueueNode) -> bool:
        if queue is self._group.queue:
            settings = self._profile.settings
            return (
                settings.preempt and settings.priorities and self._may_preempt and not self._extra
            )
        if queue.children or not self._levels or self._distance(queue) > self._levels:
            return False
        below_fork = (node for node in queue.path if node not in self._path)
        reclaimable = all(node.reclaimable for node in below_fork)
        return reclaimable and self._borrows(queue)

    def _borrows(self, queue: QueueNode) -> bool:
        return self._quota.shares.over_share(queue, queue.charged)

    def _reclaim_levels(self) -> int:
        """How many levels up the group may reclaim: its queues below must stay in their share."""
        if not self._path or not any(self._path[0].deserved.get(name) for name in self._growth):
            return 0
        for level, node in enumerate(self._path[:-1]):
            if self._quota.shares.borrows([node], self._growth, expecting=False):
                return level
        return len(self._path) - 1

    def _distance(self, queue: QueueNode) -> int:
        return next(level for level, node in enumerate(self._path) if node in queue.path)

    def _preemptable(self, group: PodGroupInfo, members: list[PodInfo]) -> bool:
        return all(rule.may_be_preempted(group, members) for rule in self._profile.preemption_rules)

    def _reclaimable(self, group: PodGroupInfo, members: list[PodInfo]) -> bool:
        freed = total(member.charge for member in members)
        wanted = [name for name in freed if name != "pods" or len(self._growth) <= 2]
        if not any(name in self._growth for name in wanted):
            return False
        below_fork = [node for node in path_of(group) if node not in self._path]
        levels = 1 + max((shares.reclaim_levels for shares in self._profile.shares), default=0)
        over = [n for n in below_fork[:levels] if self._quota.shares.over_share(n, freed)]
        return len(over) == len(below_fork[:levels]) and not any(
            node.staying(name) - freed[name] < floor
            for node in below_fork
            for name, floor in node.guarantee.items()
            if name in freed
        )

    def _removable(self, member: PodInfo) -> bool:
        if self._cluster.now < member.spared_until:
            self._cluster.timers.set(UsageChanged(), member.spared_until)
            return False
        allowed = member.ours and member.bound and preemptable(member.pod, member.group)
        spared = any(
            each.spares_from(self._group, member) for each in self._profile.eviction_approvers
        )
        return allowed and not spared and self._unreserved(member)

    def _unreserved(self, member: PodInfo) -> bool:
        return not self._reservations.is_awaited(member, self._lifted)


class GuaranteeBorrowers(Evictable):
    """For a group within its queue's guarantee: the pods of queues that exceed their own.

    A guarantee is taken back even from a queue within its share, and even if a whole gang's
    eviction leaves that queue below its own guarantee.
    """

    @cached_property
    def _owed(self) -> list[str]:
        """The guaranteed resources of which too little is free for the group."""
        if not self._path:
            return []
        queue, growth, free = self._path[0], self._growth, self._cluster.free()
        guaranteed = [name for name in growth if queue.guarantee.get(name)]
        if any(queue.staying(n) + growth[n] > queue.guarantee[n] for n in guaranteed):
            return []
        return [
            name
            for name in guaranteed
            if growth[name] > free.get(name, 0)
            or self._quota.over_limit(self._group, {name: growth[name]})
        ]

    def _borrows(self, queue: QueueNode) -> bool:
        below_fork = [node for node in queue.path if node not in self._path]
        return any(
            all(node.staying(name) > node.guarantee.get(name, 0) for node in below_fork)
            for name in self._owed
        )

    def _reclaimable(self, group: PodGroupInfo, members: list[PodInfo]) -> bool:
        frees = any(member.charge.get(name) for member in members for name in self._owed)
        return frees and group.queue is not None and self._borrows(group.queue)

    def _may_lose(self, queue: QueueNode) -> bool:
        return bool(self._owed) and super()._may_lose(queue)
