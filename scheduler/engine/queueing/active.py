"""Which group has the next turn. A group that did not fit sleeps until something could help it."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

from scheduler.engine import faults
from scheduler.engine.profile import Profile
from scheduler.engine.quota.quota import Quota
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import PodGroupInfo, Rank

_Entry = tuple[Rank, PodGroupInfo]


class ActiveQueue:
    """Broken gangs come first; then queues within their share; then those that would borrow."""

    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        quota: Quota,
        urgent: Callable[[PodGroupInfo], bool],
    ) -> None:
        self.asleep: dict[PodGroupInfo, None] = {}
        self.planning: dict[PodGroupInfo, None] = {}
        """The groups with an unfinished plan, which go on when no other group is awake."""
        self._rank_group = partial(faults.rank_group, cluster, profile)
        self._quota = quota
        self._is_urgent = urgent
        self._awake: dict[PodGroupInfo, _Entry] = {}
        self._heaps: defaultdict[QueueNode | None, list[_Entry]] = defaultdict(list)
        self._order = count()
        self._unranked: dict[QueueNode, None] = {}
        self._queues: list[tuple[Rank, int, QueueNode]] = []
        self._ranked: dict[QueueNode, int] = {}
        """Which of its entries in `_queues` stands for each queue."""
        self._ranked_for = -1

    def __bool__(self) -> bool:
        return bool(self._awake)

    def __contains__(self, group: PodGroupInfo) -> bool:
        return group in self._awake or group in self.planning

    def wake(self, group: PodGroupInfo) -> None:
        self.planning.pop(group, None)
        self.asleep.pop(group, None)
        queue = None if self._is_urgent(group) else group.queue
        rank = (queue is not None, queue.name if queue else "", self._rank_group(group))
        if group not in self._awake or self._awake[group][0] != rank:
            self._awake[group] = entry = (rank, group)
            heapq.heappush(self._heaps[queue], entry)
            if queue:
                self._unranked[queue] = None

    def wake_all(self) -> None:
        for group in list(self.asleep):
            self.wake(group)

    def sleep(self, group: PodGroupInfo) -> None:
        if group not in self._awake:
            self.asleep[group] = None

    def pause(self, group: PodGroupInfo) -> None:
        self.forget(group)
        self.planning[group] = None

    def resume(self) -> None:
        """Wake the group that has waited longest to go on with its plan."""
        if self.planning:
            self.wake(next(iter(self.planning)))

    def forget(self, group: PodGroupInfo) -> None:
        self.planning.pop(group, None)
        self.asleep.pop(group, None)
        self._awake.pop(group, None)

    def turns(self) -> Iterator[PodGroupInfo]:
        """The groups that are awake, best first, including those woken along the way.

        A queue's rank is checked again when it comes to the top, which suffices while ranks only
        worsen. All are ranked anew whenever the shares have been worked out anew.
        """
        queues = self._queues
        if self._quota.shares_stale or self._ranked_for != self._quota.divisions:
            queues.clear()
            self._ranked.clear()
            self._unranked.update(dict.fromkeys(queue for queue in self._heaps if queue))
        while self._awake:
            if self._first(None):
                yield self._pop(None)
                continue
            for queue in self._unranked:
                self._ranked[queue] = tie = next(self._order)
                heapq.heappush(queues, ((), tie, queue))
            self._unranked.clear()
            noted, tie, queue = queues[0]
            if self._ranked.get(queue) != tie:
                heapq.heappop(queues)
            elif (first := self._first(queue)) is None:
                del self._ranked[heapq.heappop(queues)[2]]
            elif len(self._ranked) > 1 and (rank := self._rank(queue, first)) != noted:
                heapq.heapreplace(queues, (rank, tie, queue))
                self._ranked_for = self._quota.divisions
            else:
                yield self._pop(queue)
        queues.clear()
        self._ranked.clear()

    def in_order(self, groups: list[PodGroupInfo]) -> list[PodGroupInfo]:
        """By their queues' turn, and then by their own."""
        queues = {group.queue for group in groups}
        ranks = {queue: self._quota.rank_queue(queue) if queue else () for queue in queues}
        return sorted(groups, key=lambda g: (ranks[g.queue], self._rank_group(g)))

    def _rank(self, queue: QueueNode, first: PodGroupInfo) -> Rank:
        asking = first.posted.get("asking", {})
        if first.live and first.waiting:
            asking = self._quota.growth(first, [next(iter(first.waiting.values()))])
        borrows = self._quota.borrows(queue.path, asking)
        return borrows, self._quota.rank_queue(queue), self._awake[first][0][2]

    def _first(self, queue: QueueNode | None) -> PodGroupInfo | None:
        heap = self._heaps.get(queue, [])
        while heap and self._awake.get(heap[0][1]) is not heap[0]:
            heapq.heappop(heap)
        if not heap:
            self._heaps.pop(queue, None)
        return heap[0][1] if heap else None

    def _pop(self, queue: QueueNode | None) -> PodGroupInfo:
        group = heapq.heappop(self._heaps[queue])[1]
        del self._awake[group]
        return group
