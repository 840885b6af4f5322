"""What unschedulable groups could gain by using resources that are reserved for others."""

from dataclasses import dataclass, field

import numpy as np

from pyroclast.api.quantity import Amounts
from scheduler.arrays import Mask, Scores, enlarged
from scheduler.engine.profile import Settings
from scheduler.engine.queueing.prefilter.selection import Selection
from scheduler.engine.queueing.slots.free import FreeSlots
from scheduler.engine.queueing.table import Table
from scheduler.engine.quota.columns import QueueColumns
from scheduler.engine.quota.shares import QueueShares
from scheduler.engine.reservations.reservations import Purpose, Reservation, Reservations
from scheduler.engine.reservations.resources import Reserved
from scheduler.engine.reservations.yielding import Terms, terms_of
from scheduler.engine.state.cluster import Cluster


@dataclass
class Contested:
    """A reservation that some other groups may take over, or use for backfill."""

    reservation: Reservation
    reserved: Reserved = field(default_factory=Reserved)
    """A copy of what it reserved when `slots` was worked out."""
    amounts: Amounts = field(default_factory=dict)
    """The sum of that over its nodes."""
    slots: Scores = field(default_factory=lambda: np.zeros(0))
    """For each entry, the slots that it would gain."""
    slots_version: int = -1
    terms: Terms = field(default_factory=Terms)
    window: float | None = None
    """Pods that run for no longer than this may use it."""


class ContestedReservations:
    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        reservations: Reservations,
        shares: QueueShares,
        slots: FreeSlots,
    ) -> None:
        self.all: list[Contested] = []
        self._cluster = cluster
        self._settings = settings
        self._reservations = reservations
        self._shares = shares
        self._slots = slots
        self._evictors: dict[int, Reserved] = {}
        """By row of the table, what a group that has evicted had reserved when it was counted."""

    def refresh(self, changed_rows: set[int]) -> None:
        """Adds to `changed_rows` the nodes on which these reservations have changed."""
        known = {each.reservation: each for each in self.all}
        self.all = [
            known.pop(reservation) if reservation in known else Contested(reservation)
            for reservation in self._reservations.contestable()
            if reservation.purpose in (Purpose.STARVATION, Purpose.LATER_STAGE)
        ]
        for gone in known.values():
            changed_rows.update(gone.reserved.nodes)
        for each in self.all:
            if (reserved := each.reservation.reserved) != each.reserved:
                changed_rows.update(reserved.nodes)
                each.reserved, each.amounts = reserved.copy(), reserved.amounts(self._cluster)
        for each in self.all:
            self._count_slots(each, changed_rows)
            each.terms = terms_of(each.reservation, self._cluster, self._shares, self._settings)
            each.window = self._reservations.backfill_window(each.reservation)

    def count_evictors_slots(self, table: Table, changed_rows: set[int]) -> None:
        """Only a group that has evicted may use its reservation, so one count is enough for it."""
        columns, known, self._evictors = table.columns, self._evictors, {}
        for group, reservation in self._reservations.by_group.items():
            reserved = reservation.reserved
            for row in table.rows.get(group, ()) if reservation.purpose is Purpose.EVICTION else ():
                same = columns.has_evicted[row] and known.get(row) == reserved
                self._evictors[row] = known[row] if same else reserved.copy()
                if not same or not changed_rows.isdisjoint(reserved.nodes):
                    freed = [reserved, *self.on_nodes()]
                    freer = self._slots.reader.read_without(list(reserved.nodes), freed)
                    columns.victim_slots[row] = self._slots.gain(freer, columns.entry[[row]])[0]
                    columns.has_evicted[row] = True

    def on_nodes(self) -> list[Reserved]:
        return [each.reserved for each in self.all]

    def _count_slots(self, each: Contested, changed_rows: set[int]) -> None:
        """Two reservations on a node may together leave room for a pod, so both are freed."""
        slots = self._slots
        if not changed_rows.isdisjoint(each.reserved.nodes):
            each.slots_version = -1
        if len(each.slots) < len(slots.counts):
            each.slots = enlarged(each.slots, slots.counts.shape)
        if each.slots_version != slots.version:
            entries = np.flatnonzero(slots.stamps > max(each.slots_version, 0))
            each.slots[entries] = 0
            if rows := _rows_in_use(each.reserved):
                freer = slots.reader.read_without(rows, self.on_nodes())
                each.slots[entries] = slots.gain(freer, entries)
            each.slots_version = slots.version


def _rows_in_use(reserved: Reserved) -> list[int]:
    """Most nodes of a reservation have nothing reserved yet, as their pods are still running."""
    with_devices = {row for (_, row, _), usage in reserved.devices.items() if any(usage)}
    return [row for row, amounts in reserved.nodes.items() if amounts or row in with_devices]


def queues_that_may_take(each: Contested, queues: QueueColumns) -> Mask:
    """The queues in which some group might be allowed to take the reservation over."""
    terms = each.terms
    if terms.below_share or terms.holding_less_than_share:
        return np.ones(len(queues.queues), np.bool_)
    may = queues.priority > terms.within_share_above
    may[queues.number(each.reservation.group.queue)] = True
    return may


def may_take(each: Contested, table: Table, queues: QueueColumns, groups: Selection) -> Mask:
    """The groups that own the reservation or outrank it. `Takeover` makes the same test for one."""
    terms, owner = each.terms, each.reservation.group
    may = np.zeros(len(groups.rows), np.bool_)
    if terms.below_share:
        may |= groups.below_share
    if terms.holding_less_than_share:
        may |= groups.holds_less_than_share
    if terms.within_share_above < queues.highest_priority:
        may |= (groups.queue_priority > terms.within_share_above) & groups.within_share
    (same_queue,) = (groups.queue == queues.number(owner.queue)).nonzero()
    if len(same_queue):
        rows = groups.rows[same_queue]
        outranks = table.columns.priority[rows] > terms.priority_in_own_queue
        for row in table.rows.get(owner, ()):
            outranks |= rows == row
        may[same_queue] = outranks
    return may
