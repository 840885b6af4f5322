"""The queues' limits and shares as NumPy columns, so that many groups can be judged at once."""

import math
from collections.abc import Callable

import numpy as np

from scheduler.arrays import Ints, Mask, Scores
from scheduler.engine.quota.quota import Quota
from scheduler.engine.quota.shares import committed
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode

_Reader = Callable[[QueueNode, str], float]


class QueueColumns:
    """Each queue has a number, which is its index in every column. Number 0 is no queue.

    A column is made when it is first asked for, and then brought up to date when it is read.
    """

    def __init__(self, cluster: Cluster, quota: Quota, *, strict_shares: bool) -> None:
        self.queues = [QueueNode("")]
        self.priority: Ints = np.zeros(1, np.int64)
        self.highest_priority = 0
        self._tree = cluster.queues
        self._quota = quota
        self._strict_shares = strict_shares
        self._numbers: dict[QueueNode, int] = {}
        self._spare: list[int] = []
        self._changed = cluster.queues.follow()
        self._version = -1
        self._capped: set[str] = set()
        self._ancestors: list[Ints] = []
        """For each level above the queues themselves, the number of the ancestor there."""
        self._columns: dict[tuple[_Reader, str], tuple[Scores, set[int]]] = {}
        """With each column, the queues whose entries are outdated."""

    def number(self, queue: QueueNode | None) -> int:
        if queue is None:
            return 0
        if queue not in self._numbers:
            number = self._numbers[queue] = self._spare.pop() if self._spare else len(self.queues)
            self.queues[number : number + 1] = [queue]
            self._version = -1
        return self._numbers[queue]

    def refresh(self) -> None:
        if self._version != self._tree.version:
            self._rebuild()
        elif self._changed:
            numbers = [self._numbers[queue] for queue in self._changed if queue in self._numbers]
            for _, outdated in self._columns.values():
                outdated.update(numbers)
        self._changed.clear()

    @property
    def shared(self) -> set[str]:
        """The resources of which some queue has a share."""
        return self._quota.shares.resources

    @property
    def limited(self) -> set[str]:
        """The resources in which some queue has a limit."""
        return self._capped | self.shared if self._strict_shares else self._capped

    def share_left(self, resource: str, *, expecting: bool) -> Scores:
        """How far each queue is below its share; infinite if the resource is not shared out."""
        return self._column(_share_left_expecting if expecting else _share_left, resource)

    def limit_left(self, resource: str, *, reserved: bool, expecting: bool) -> Scores:
        """At most how much more each queue and its ancestors allow.

        `reserved` and `expecting` say whether reservations and expected groups count against that.
        """
        left = self._column(self._limit_left, resource)
        if reserved:
            left = left - self._column(_reserved, resource)
        if expecting:
            left = left - self._column(_expected, resource)
        return self.least_on_path(left)

    def least_on_path(self, column: Scores) -> Scores:
        """For each queue, the least value among itself and its ancestors."""
        least = column
        for ancestors in self._ancestors:
            least = np.minimum(least, column.take(ancestors))
        return least

    def unused_guarantees(self, resource: str) -> tuple[Scores, Scores]:
        """For each queue, the unused part of its guarantee, and that of all unrelated queues."""
        unused = self._column(_unused_guarantee, resource)
        parents = self._ancestors[0]
        has_parent = parents != np.arange(len(parents))
        of_children = np.bincount(parents, unused * has_parent, len(parents))
        others = of_siblings = (of_children[parents] - unused) * has_parent
        for ancestors in self._ancestors:
            others = others + of_siblings[ancestors]
        return unused, others

    def over_share(self) -> Mask:
        """The queues from which another might reclaim."""
        return self._column(self._might_lose, "") > 0

    def _column(self, read: _Reader, resource: str) -> Scores:
        if (read, resource) not in self._columns:
            values = np.array([read(queue, resource) for queue in self.queues], np.float64)
            self._columns[read, resource] = values, set()
        column, outdated = self._columns[read, resource]
        while outdated:
            number = outdated.pop()
            column[number] = read(self.queues[number], resource)
        return column

    def _rebuild(self) -> None:
        for gone in self._numbers.keys() - self._tree.by_name.values():
            self._spare.append(number := self._numbers.pop(gone))
            self.queues[number] = self.queues[0]
        self._spare.sort()
        for queue in self._tree.by_name.values():
            self.number(queue)
        paths = [[self._numbers[node] for node in queue.path] or [0] for queue in self.queues]
        depth = max(map(len, paths))
        self._ancestors = [
            np.array([path[min(level, len(path) - 1)] for path in paths])
            for level in range(1, max(2, depth))
        ]
        self.priority = np.array([queue.priority for queue in self.queues], np.int64)
        self.highest_priority = int(self.priority.max())
        self._capped = {name for queue in self._tree.by_name.values() for name in queue.capability}
        self._columns.clear()
        self._version = self._tree.version

    def _limit_left(self, queue: QueueNode, resource: str) -> float:
        """Quota charged for pods that do not exist may go to other queues, so it is left out."""
        used = queue.charged.get(resource, 0) - queue.surplus.get(resource, 0)
        return self._quota.limits(queue).get(resource, math.inf) - used

    def _might_lose(self, queue: QueueNode, _: str) -> float:
        if not (queue.running and queue.reclaimable):
            return False
        return bool(self._tree.guaranteed) or self._quota.shares.over_share(queue, queue.charged)


def _share_left(queue: QueueNode, resource: str) -> float:
    return queue.deserved.get(resource, math.inf) - committed(queue, resource)


def _share_left_expecting(queue: QueueNode, resource: str) -> float:
    return _share_left(queue, resource) - _expected(queue, resource)


def _expected(queue: QueueNode, resource: str) -> float:
    return queue.expected.get(resource, 0)


def _unused_guarantee(queue: QueueNode, resource: str) -> float:
    return queue.unused_guarantee(resource) if queue.queue else 0


def _reserved(queue: QueueNode, resource: str) -> float:
    return queue.held.get(resource, 0)
