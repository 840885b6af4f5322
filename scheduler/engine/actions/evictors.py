"""Keeps a gang from starting where a waiting gang is about to evict it."""

from itertools import islice

import numpy as np

from pyroclast.api.quantity import Amounts
from pyroclast.api.waits import Cause, Wait
from scheduler.arrays import Mask, Scores
from scheduler.engine.actions.enqueue import IN_LINE
from scheduler.engine.actions.eviction_delay import EvictionDelay
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Settings
from scheduler.engine.queueing import hints
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Purpose, Reservations
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import UsageChanged
from scheduler.engine.state.work import Failure, PodGroupInfo, PodInfo, path_of, preemptable

_USED_LAST = -1e6
_WOULD_BE_EVICTED = Failure(
    Wait(
        Cause.IN_LINE,
        "A waiting gang that may evict it needs the same nodes, and goes first.",
        remedies=IN_LINE,
    ),
    cured_by=hints.YIELDING,
)


class WaitingEvictors:
    """It is also a `PodScorer`, so that a gang that has a choice takes other nodes."""

    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        quota: Quota,
        placer: Placer,
        reservations: Reservations,
        delay: EvictionDelay,
    ) -> None:
        self._cluster = cluster
        self._settings = settings
        self._shares = quota.shares
        self._placer = placer
        self._reservations = reservations
        self._delay = delay

    def refusal(self, group: PodGroupInfo, growth: Amounts) -> Failure | None:
        """Refuse a gang that has not started, if it fits only where it would be evicted."""
        now, held_until = self._cluster.now, group.waiting_since + self._settings.eviction_delay
        was_evicted = group.times_evicted > 0 and now < held_until
        if group.live or not group.waiting or not (was_evicted or self._delay.delayed):
            return None
        batch = list(islice(group.waiting.values(), group.min_member))
        if was_evicted:
            wanted = self._nodes_of_use_to_evictors(group, growth) & self._usable(batch[0])
        else:
            wanted = self._nodes_to_be_cleared(group, growth)
        if not wanted.any() or self._placer.could_fit(batch, ~wanted):
            return None
        if not (was_evicted or self._placer.could_fit(batch, None)):
            return None
        ends = (held_until, *(each.until for each in self._delay.delayed.values()))
        self._cluster.timers.set(UsageChanged(), min(at for at in ends if at > now))
        return _WOULD_BE_EVICTED

    def score_pod(self, member: PodInfo, feasible: Mask) -> Scores | None:
        if not (self._delay.delayed and member.group):
            return None
        growth = member.group.minimum or self._cluster.least_charge(member.shape)
        return np.where(self._nodes_to_be_cleared(member.group, growth), _USED_LAST, 0.0)

    def _nodes_to_be_cleared(self, group: PodGroupInfo, growth: Amounts) -> Mask:
        """The nodes from which delayed evictions would remove the group before it could end."""
        now, nodes = self._cluster.now, np.zeros(self._cluster.nodes.size, np.bool_)
        for evictor, (until, needs, rows, *_) in self._delay.delayed.items():
            in_time = group.run_time is not None and now + group.run_time <= until
            if now < until and not in_time and self._may_evict(evictor, needs, group, growth):
                nodes[rows] = True
        return nodes

    def _nodes_of_use_to_evictors(self, group: PodGroupInfo, growth: Amounts) -> Mask:
        """Only gangs with a plan count, so none that could never start holds the group back."""
        now, nodes = self._cluster.now, np.zeros(self._cluster.nodes.size, np.bool_)
        evictors = {g: each.growth for g, each in self._delay.delayed.items() if now < each.until}
        for each in self._reservations.by_group.values():
            if each.purpose is Purpose.STARVATION:
                evictors[each.group] = each.plan.growth
        pods = {
            member.shape: member
            for evictor, needs in evictors.items()
            if self._may_evict(evictor, needs, group, growth)
            for member in islice(evictor.waiting.values(), 1)
            if member.pod.spec.preemption_policy != "Never"
        }
        for member in pods.values():
            nodes |= self._usable(member)
        return nodes

    def _usable(self, member: PodInfo) -> Mask:
        return self._placer.slots_if_empty(member) > 0

    def _may_evict(
        self, evictor: PodGroupInfo, needs: Amounts, group: PodGroupInfo, growth: Amounts
    ) -> bool:
        """Whether the evictor could take the group's resources, once the group had started."""
        if evictor.live or not evictor.may_evict or not _is_preemptable(group):
            return False
        if evictor.hopeless or not gangs.has_enough_pods(evictor):
            return False
        if evictor.queue is group.queue:
            return self._settings.preempt and evictor.priority > group.priority
        own, borrows = path_of(group), self._shares.borrows
        return (
            self._settings.reclaim
            and all(queue.reclaimable for queue in own if queue not in path_of(evictor))
            and borrows(own[:1], growth, expecting=False)
            and not borrows(path_of(evictor)[:1], needs, expecting=False)
        )


def _is_preemptable(group: PodGroupInfo) -> bool:
    pods = (member.pod for member in islice(group.waiting.values(), 1))
    return group.podgroup is not None and all(
        preemptable(each, group) for each in (group.podgroup, *pods)
    )
