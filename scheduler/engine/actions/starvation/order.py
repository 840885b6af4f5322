"""The order in which starving groups deserve resources."""

import heapq
from typing import NamedTuple

from scheduler.engine.actions.eviction_delay import EvictionDelay
from scheduler.engine.actions.starvation.starving import StarvingGroups, shortness
from scheduler.engine.profile import Profile
from scheduler.engine.quota.order import QueueRanks
from scheduler.engine.quota.shares import QueueShares
from scheduler.engine.reservations.yielding import is_due_a_turn
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import StarvationReviewDue
from scheduler.engine.state.sizes import SMALL
from scheduler.engine.state.work import PodGroupInfo, Rank

_MULTI_NODE_WEIGHT = 4
"""The wait of a gang of several nodes counts so many times, as it has fewer chances to start."""
_MOST_PASSES = 8
"""Younger gangs may go before the oldest group only so often, so that no weight can starve it."""
_LEVELS = 8
"""Queues' priorities are compared level by level, and missing levels count as 0."""
_EVICTORS = 8
_SHORTLIST = 48
_KEPT_FOR_EACH = 0.005
"""Ranking thousands is slow, so a shortlist of them is kept for so many seconds for each."""


class Candidate(NamedTuple):
    group: PodGroupInfo
    nodes: float
    waited: float
    fairness: Rank
    """Less if its queue has a better right to more resources."""
    goes_next: bool
    """Whether it has been passed too often, or will evict if it has to wait."""

    @property
    def multi_node(self) -> bool:
        return self.nodes > 1

    def rank(self, head_start: float = 1) -> Rank:
        """A short gang's wait counts for more, since the others get its nodes back soon."""
        weight = _MULTI_NODE_WEIGHT * shortness(self.group) if self.multi_node else 1
        return self.fairness, not self.goes_next, -self.waited * weight * head_start


class Order:
    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        shares: QueueShares,
        ranks: QueueRanks,
        starving: StarvingGroups,
        delay: EvictionDelay,
    ) -> None:
        self._cluster = cluster
        self._settings = profile.settings
        self._shares = shares
        self._ranks = ranks
        self._starving = starving
        self._delay = delay
        self._by_shares = bool(profile.shares) and profile.has_stable_ranks(profile.queue_orders)
        self._shortlist: list[PodGroupInfo] = []
        self._kept_until = 0.0

    def candidates(self) -> list[Candidate]:
        """The groups that are first in their lines, best first. Of very many, only the best."""
        cluster = self._cluster
        self._ranks.refresh()
        if cluster.now < self._kept_until:
            cluster.timers.set(StarvationReviewDue(), self._kept_until)
            left = list(filter(self._starving.is_first, self._shortlist))
            if 2 * len(left) > len(self._shortlist):
                return self._sorted(left)
        found = self._sorted(self._starving.firsts())
        if len(found) <= _SHORTLIST:
            self._shortlist, self._kept_until = [], 0
            return found
        self._kept_until = cluster.now + _KEPT_FOR_EACH * len(found)
        small = [each for each in found if each.nodes <= SMALL]
        single = [each for each in found if SMALL < each.nodes <= 1]
        gangs = [each for each in found if each.multi_node]
        kept = (*small[:8], *single[:8], *gangs[:31], _oldest(found))
        self._shortlist = list(dict.fromkeys(each.group for each in kept))
        return self._sorted(self._shortlist)

    def describe(self, group: PodGroupInfo) -> Candidate:
        starving, waited = self._starving, self._cluster.now - group.waiting_since
        goes_next = starving.times_passed[group] >= _MOST_PASSES or self.will_evict(group)
        return Candidate(group, starving.nodes(group), waited, self._fairness(group), goes_next)

    def will_evict(self, group: PodGroupInfo) -> bool:
        return group in self._delay.delayed

    def evictors(self) -> list[Candidate]:
        """The few groups whose eviction delays end soonest. Starting one saves its victims."""
        delayed = self._delay.delayed
        soonest = heapq.nsmallest(_EVICTORS, delayed, key=lambda group: delayed[group].until)
        return [self.describe(group) for group in soonest]

    def went_first(self, chosen: Candidate, candidates: list[Candidate]) -> None:
        """Call this when a group has been given a reservation."""
        if chosen.multi_node and (oldest := _oldest([chosen, *candidates])) is not chosen:
            self._starving.times_passed[oldest.group] += 1

    def _sorted(self, groups: list[PodGroupInfo]) -> list[Candidate]:
        described = map(self.describe, self._cluster.pacer.each(groups, 0.1))
        return sorted(described, key=lambda each: (each.rank(), each.group.arrival))

    def _fairness(self, group: PodGroupInfo) -> Rank:
        """Where only shares order the queues, all that have less than their share are equal."""
        if (queue := group.queue) is None:
            return ()
        if not self._by_shares:
            return False, self._ranks[queue]
        # With reclaim on, a gang that started on borrowed resources would only be evicted again.
        more = group.demand if self._settings.reclaim else dict.fromkeys(group.demand, 1)
        has_its_share = self._shares.borrows([queue], more)
        has_its_share = has_its_share and not is_due_a_turn(group, self._cluster, self._settings)
        priorities = [-node.priority for node in queue.path[-2::-1]]
        return has_its_share, (*priorities, *[0] * (_LEVELS - len(priorities)))


def _oldest(candidates: list[Candidate]) -> Candidate:
    """Of those whose queues have the best right."""
    return min(candidates, key=lambda each: (each.fairness, -each.waited))
