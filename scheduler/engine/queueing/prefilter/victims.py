"""At most what unschedulable groups could gain by preempting within their own queue."""

import numpy as np

from scheduler.arrays import Ints, Scores
from scheduler.engine.queueing.slots.free import FreeSlots
from scheduler.engine.queueing.table import Table
from scheduler.engine.quota.columns import QueueColumns
from scheduler.engine.reservations.reservations import Purpose, Reservations
from scheduler.engine.reservations.resources import Reserved, resources_of
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import PodGroupInfo, preemptable, total

_MOST_VICTIMS = 256
"""With more victims than this their slots are not counted, but taken to be enough."""


class PreemptionBounds:
    """Fills in the table's columns about victims, for the queues in which those have changed."""

    def __init__(
        self,
        cluster: Cluster,
        reservations: Reservations,
        table: Table,
        queues: QueueColumns,
        slots: FreeSlots,
    ) -> None:
        self.outdated: dict[QueueNode, None] = {}
        self._cluster = cluster
        self._reservations = reservations
        self._table = table
        self._queues = queues
        self._slots = slots
        self._terminating: tuple[object, Scores | None] = (None, None)

    def refresh(self, changed_rows: set[int], reserved: list[Reserved]) -> None:
        """A preemptor might take reservations over as well, so those count as free."""
        for row in changed_rows:
            for member in self._cluster.on_node[row].values():
                if member.group and member.group.queue:
                    self.outdated[member.group.queue] = None
        columns = self._table.columns
        for queue in self._cluster.pacer.each(self.outdated, 2):
            rows = np.flatnonzero(columns.queue == self._queues.number(queue))
            rows = rows[columns.may_preempt[rows]]
            priorities = columns.priority[rows]
            for priority in set(priorities.tolist()):
                victims = [group for group in queue.running if _might_lose(group, priority)]
                self._bound(rows[priorities == priority], victims, reserved)
        self.outdated.clear()

    def terminating_slots(self) -> Scores | None:
        """For each entry, what it could gain from terminating pods that no evictor waits for."""
        awaiting = self._reservations.awaiting
        rows = {
            member.row
            for uid, member in self._cluster.leaving.items()
            if all(each.purpose is not Purpose.EVICTION for each in awaiting.get(uid, ()))
        }
        if not rows:
            return None
        as_of = rows, self._slots.version, self._slots.changes
        if as_of != self._terminating[0]:
            emptied = self._slots.reader.read(np.array(sorted(rows)), empty=True)
            self._terminating = as_of, self._slots.gain(emptied)
        return self._terminating[1]

    def _bound(self, rows: Ints, victims: list[PodGroupInfo], reserved: list[Reserved]) -> None:
        table, columns = self._table, self._table.columns
        if not victims and not columns.has_victims[rows].any():
            return
        columns.has_victims[rows] = bool(victims)
        quota = total(group.charge for group in victims)
        frees_stages = any(group in self._reservations.stages for group in victims)
        for resource in table.need:
            freed = np.inf if frees_stages else quota.get(resource, 0)
            table.column_of(table.victim_quota, resource)[rows] = freed
        if frees_stages or sum(len(group.placed) for group in victims) > _MOST_VICTIMS:
            columns.victim_slots[rows] = np.inf
            return
        pods = resources_of(member for group in victims for member in group.placed.values())
        freer = self._slots.reader.read_without(list(pods.nodes), [pods, *reserved])
        columns.victim_slots[rows] = self._slots.gain(freer, columns.entry[rows])


def _might_lose(group: PodGroupInfo, priority: int) -> bool:
    """Whether a group of that priority in the same queue might evict some of its pods."""
    has_further_pods = group.priority == priority and group.ready > group.min_member
    if not group.live or not (group.priority < priority or has_further_pods):
        return False
    return group.podgroup is None or preemptable(group.podgroup, group)
