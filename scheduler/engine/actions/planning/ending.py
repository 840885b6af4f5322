"""The pods that will end by themselves, as candidates for a plan that waits for them."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence, Set

import numpy as np

from scheduler.arrays import Ints, Scores
from scheduler.engine.actions.planning.victims import Loss
from scheduler.engine.reservations.reservations import (
    OVERRUN,
    Reservation,
    Reservations,
    declared_end,
)
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import PodGroupInfo, PodInfo, Rank, path_of

_NO_POD = (math.inf, math.inf)


class EndTimes:
    """For each node, the `_order` of the pod that should end first.

    Only the nodes that have changed are looked at again, so a plan need not sort every pod.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._times: Scores = np.zeros((0, 2))
        self._version = 0

    def of_every_node(self) -> Scores:
        nodes = self._cluster.nodes
        if len(self._times) != nodes.size:
            self._times, self._version = np.full((nodes.size, 2), np.inf), 0
        overrun = self._times[:, 0] < self._cluster.now - OVERRUN
        for row in np.flatnonzero((nodes.changed_at > self._version) | overrun).tolist():
            self._cluster.pacer.spend(0.05)
            self._times[row] = self.of_node(row, _will_end)
        self._version = nodes.version
        return self._times.copy()

    def of_node(self, row: int, counts: Callable[[PodInfo], object]) -> tuple[float, float]:
        now, members = self._cluster.now, self._cluster.on_node[row].values()
        return min((_order(member, now) for member in members if counts(member)), default=_NO_POD)


class Ending:
    """The pods that a reservation may wait for. It implements `Candidates`."""

    independent = True

    def __init__(
        self,
        cluster: Cluster,
        reservations: Reservations,
        end_times: EndTimes,
        group: PodGroupInfo,
        lifted: Sequence[Reservation],
    ) -> None:
        self._cluster = cluster
        self._reservations = reservations
        self._end_times = end_times
        self._lifted = lifted
        self._group = group
        self._multi_node = cluster.sizes.in_nodes(group.demand) > 1

    def rows_in_order(self) -> Ints:
        times = self._end_times.of_every_node()
        members = self._cluster.members
        unavailable = (*map(members.get, self._reservations.awaiting), *self._group.placed.values())
        for row in {member.row for member in unavailable if member and member.row >= 0}:
            times[row] = self._end_times.of_node(row, self.loss)
        rows = np.flatnonzero(times[:, 1] < np.inf)
        return rows[np.lexsort(times[rows].T[::-1])]

    def in_order(self, queue: QueueNode | None) -> Iterator[PodInfo]:
        members: Iterable[PodInfo] = self._cluster.members.values()
        if queue:
            running = (group for node in queue.subtree() for group in node.running)
            groups = sorted(running, key=lambda each: each.arrival)
            members = (member for group in groups for member in group.placed.values())
        ending = (member for member in members if member.row >= 0 and self.loss(member))
        yield from sorted(ending, key=lambda member: _order(member, self._cluster.now))

    def loss(self, member: PodInfo) -> Loss | None:
        if self._reservations.is_awaited(member, self._lifted):
            return None
        own = member.group is self._group and not member.leaving
        return Loss([member]) if _will_end(member) and not own else None

    def cost(self, losses: Sequence[Loss]) -> Rank:
        members = [member for loss in losses for member in loss.members]
        running = [member for member in members if not member.leaving]
        stuck = any(member.leaving and self._end(member) == math.inf for member in members)
        latest = math.inf if stuck else max(map(self._end, running), default=0)
        # The more that the last pods free, the less is idle while they are awaited.
        freed = sum(self._cluster.sizes.in_nodes(member.charge) for member in running)
        if self._multi_node and running and (len(running) > 1 or freed < 1):
            latest += latest - self._cluster.now  # a node that drains slowly is part idle meanwhile
        return stuck, latest, len(running), -freed, -min(member.started for member in members)

    def _end(self, member: PodInfo) -> float:
        return declared_end(member, self._cluster.now) or math.inf


class Finishing:
    """Of those pods, only the ones of some gangs that have begun to end."""

    independent = True

    def __init__(self, ending: Ending, groups: Set[PodGroupInfo]) -> None:
        self.cost = ending.cost
        self._ending = ending
        self._groups = groups

    def rows_in_order(self) -> Ints:
        return np.array(sorted({member.row for member in self.in_order(None)}), np.int64)

    def in_order(self, queue: QueueNode | None) -> Iterator[PodInfo]:
        for group in sorted(self._groups, key=lambda each: each.arrival):
            if queue is None or queue in path_of(group):
                yield from list(group.placed.values())

    def loss(self, member: PodInfo) -> Loss | None:
        return self._ending.loss(member) if member.group in self._groups else None


def _will_end(member: PodInfo) -> bool:
    return member.leaving or not member.is_service


def _order(member: PodInfo, now: float) -> tuple[float, float]:
    """Most jobs are short and a few are very long, so a young pod is the likelier to end soon."""
    return declared_end(member, now) or math.inf, -member.started
