"""The active queue: the groups that are due a scheduling attempt, best first."""

import heapq
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import count

from scheduler.engine import faults
from scheduler.engine.profile import Profile
from scheduler.engine.quota.order import QueueRanks
from scheduler.engine.quota.quota import Quota
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import PodGroupInfo, Rank

_Entry = tuple[Rank, PodGroupInfo]


class ActiveQueue:
    """Urgent groups come first; then queues within their share; then those that would borrow."""

    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        quota: Quota,
        ranks: QueueRanks,
        is_urgent: Callable[[PodGroupInfo], bool],
    ) -> None:
        self.planning: dict[PodGroupInfo, None] = {}
        """The groups with an unfinished plan, which go on when no other group is active."""
        self._tree = cluster.queues
        self._rank_group = partial(faults.rank_group, cluster, profile)
        self._quota = quota
        self._ranks = ranks
        self._stable_ranks = profile.has_stable_ranks(profile.queue_orders)
        self._is_urgent = is_urgent
        self._entries: dict[PodGroupInfo, _Entry] = {}
        self._groups: defaultdict[QueueNode | None, list[_Entry]] = defaultdict(list)
        """A heap for each queue, and under None one for the urgent groups."""
        self._queues: list[tuple[Rank, int, QueueNode]] = []
        """A heap of the queues that have active groups."""
        self._current: dict[QueueNode, int] = {}
        """Which of its items in `_queues` stands for each queue. The others are left over."""
        self._serial = count()
        self._unranked: dict[QueueNode, None] = {}
        self._changed = cluster.queues.follow()
        self._ranked_at = (-1, -1)

    def __bool__(self) -> bool:
        return bool(self._entries)

    def __contains__(self, group: PodGroupInfo) -> bool:
        return group in self._entries or group in self.planning

    def add(self, group: PodGroupInfo) -> None:
        self.planning.pop(group, None)
        queue = None if self._is_urgent(group) else group.queue
        rank = (queue is not None, queue.name if queue else "", self._rank_group(group))
        if group not in self._entries or self._entries[group][0] != rank:
            self._entries[group] = entry = (rank, group)
            heapq.heappush(self._groups[queue], entry)
            if queue:
                self._unranked[queue] = None

    def pause(self, group: PodGroupInfo) -> None:
        self.forget(group)
        self.planning[group] = None

    def resume(self) -> bool:
        """Make the group active that has waited longest to go on with its plan, if there is one."""
        if group := next(iter(self.planning), None):
            self.add(group)
        return group is not None

    def forget(self, group: PodGroupInfo) -> None:
        self.planning.pop(group, None)
        self._entries.pop(group, None)

    def pop(self) -> PodGroupInfo | None:
        """A queue's rank is checked again when it comes to the top, in case it has worsened."""
        queues, current = self._queues, self._current
        if not self._entries:
            for each in (queues, current, self._groups, self._unranked, self._changed):
                each.clear()
            return None
        if self._first(None):
            return self._pop(None)
        self._rank_changed_queues()
        while True:
            noted, serial, queue = queues[0]
            if current.get(queue) != serial:
                heapq.heappop(queues)
            elif (first := self._first(queue)) is None:
                del current[heapq.heappop(queues)[2]]
            elif len(current) > 1 and (rank := self._rank(queue, first)) != noted:
                heapq.heapreplace(queues, (rank, serial, queue))
            else:
                return self._pop(queue)

    def _rank_changed_queues(self) -> None:
        """Put the queues whose rank may have improved at the top, where they are ranked again."""
        tree, unranked = self._tree, self._unranked
        self._ranks.refresh()
        as_of = tree.version, 0 if self._stable_ranks else self._quota.shares.divisions
        if as_of != self._ranked_at:
            self._ranked_at = as_of
            unranked.update(dict.fromkeys(self._current))
        self._changed.pop(tree.root, None)
        for node in self._changed:
            unranked.update((leaf, None) for leaf in node.subtree() if leaf in self._current)
        for queue in unranked:
            self._current[queue] = serial = next(self._serial)
            heapq.heappush(self._queues, ((), serial, queue))
        self._changed.clear()
        unranked.clear()

    def _rank(self, queue: QueueNode, first: PodGroupInfo) -> Rank:
        request = first.posted.get("asking", {})
        if first.live and first.waiting:
            request = self._quota.growth(first, [next(iter(first.waiting.values()))])
        borrows = self._quota.shares.borrows(queue.path, request)
        return borrows, self._ranks[queue], self._entries[first][0][2]

    def _first(self, queue: QueueNode | None) -> PodGroupInfo | None:
        heap = self._groups.get(queue, [])
        while heap and self._entries.get(heap[0][1]) is not heap[0]:
            heapq.heappop(heap)
        if not heap:
            self._groups.pop(queue, None)
        return heap[0][1] if heap else None

    def _pop(self, queue: QueueNode | None) -> PodGroupInfo:
        group = heapq.heappop(self._groups[queue])[1]
        del self._entries[group]
        return group
