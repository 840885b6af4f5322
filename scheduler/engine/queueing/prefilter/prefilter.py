"""The necessary conditions for being admitted and for being placed."""

from functools import reduce
from operator import or_

import numpy as np

from pyroclast.api.quantity import Amounts
from scheduler.arrays import Ints, Mask, Scores
from scheduler.engine.profile import Settings
from scheduler.engine.queueing.prefilter.promised import leaves_what_is_promised
from scheduler.engine.queueing.prefilter.reserved import (
    ContestedReservations,
    may_take,
    queues_that_may_take,
)
from scheduler.engine.queueing.prefilter.selection import Selection
from scheduler.engine.queueing.prefilter.victims import PreemptionBounds
from scheduler.engine.queueing.slots.free import FreeSlots
from scheduler.engine.queueing.table import Table
from scheduler.engine.quota.columns import QueueColumns
from scheduler.engine.quota.expected import ExpectedGroups
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import EvictionBackoffOver
from scheduler.engine.state.work import RUNNING_JOBS, Change, total

_HELPS_A_TAKER = np.uint16(
    Change.USAGE | Change.SHARES | Change.RESOURCES | Change.NODES | Change.PLUGINS
)
"""What can help a group that may evict or use a reservation, whatever its refusal was."""


class Prefilter:
    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        quota: Quota,
        expected: ExpectedGroups,
        reservations: Reservations,
        table: Table,
        queues: QueueColumns,
        slots: FreeSlots,
    ) -> None:
        self.victims = PreemptionBounds(cluster, reservations, table, queues, slots)
        self._reserved = ContestedReservations(cluster, settings, reservations, quota.shares, slots)
        self._cluster = cluster
        self._settings = settings
        self._evicts = settings.preempt or settings.reclaim
        self._quota = quota
        self._expected = expected
        self._table = table
        self._queues = queues
        self._slots = slots

    def candidates(self) -> Ints:
        """The rows whose refusal may have been cured, and that meet every necessary condition."""
        changed_rows = self._slots.refresh()
        self._reserved.refresh(changed_rows)
        if self._evicts:
            self._reserved.count_evictors_slots(self._table, changed_rows)
        if self._settings.preempt:
            self.victims.refresh(changed_rows, self._reserved.on_nodes())
        room = self._room()
        rows = self._shortlist(room)
        if len(rows):
            rows = self._judge(Selection(self._table, self._queues, rows), room)
        if len(rows) and self._expected.by_queue:
            may_yield = self._table.columns.must_yield[rows] & ~self._owns_a_reservation(rows)
            if may_yield.any():
                may_yield[may_yield] = self._must_yield(
                    Selection(self._table, self._queues, rows[may_yield])
                )
                rows = rows[~may_yield]
        return rows

    def _room(self) -> Amounts:
        """What is left of the cluster for admitting new work, in the resources that groups need."""
        if self._table.columns.needs_free_cluster.any():
            with self._cluster.guarded(None):
                room = self._quota.left_for_new_work()
                return {
                    name: room.get(name, 0) for name in self._table.need if name != RUNNING_JOBS
                }
        return {}

    def _shortlist(self, room: Amounts) -> Ints:
        """A first pass over all rows: it fits what is free, or might be allowed to take more."""
        columns = self._table.columns
        fits = self._fit(self._slots.counts, room)
        if reserved := [each for each in self._reserved.all if each.amounts]:
            takers = reduce(or_, (queues_that_may_take(each, self._queues) for each in reserved))
            allowed = takers.take(columns.queue, mode="clip")
            if windows := [each.window for each in reserved if each.window is not None]:
                allowed |= columns.run_time <= max(windows)
            slots = sum((each.slots for each in reserved), self._slots.counts)
            more = total(each.amounts for each in reserved)
            fits |= allowed & self._fit(slots, {r: v + more.get(r, 0) for r, v in room.items()})
        if self._evicts:
            evicts = columns.has_victims
            if self._settings.reclaim and self._queues.over_share().any():
                evicts = evicts | columns.may_reclaim & self._might_stay_within_share()
            evicts = evicts & (columns.near_front | ~columns.for_admission)
            fits |= evicts & self._not_backing_off() | columns.has_evicted
        return np.flatnonzero(fits & columns.in_turn & (columns.seen != 0))

    def _fit(self, slots: Scores, room: Amounts) -> Mask:
        """The rows for whose pods there are slots, and for whose admission there is room."""
        table, columns = self._table, self._table.columns
        fits = slots.take(columns.entry, mode="clip") >= columns.pods
        too_large = np.zeros_like(fits)
        for name, left in room.items():
            if left < table.greatest_need[name]:
                too_large |= table.need[name] > max(0, left)
        return fits & ~(too_large & columns.needs_free_cluster & ~columns.near_front)

    def _not_backing_off(self) -> Mask:
        """The rows that may search for victims now. It sets a timer for the next of the others."""
        evict_after = self._table.columns.evict_after
        backing_off = evict_after > self._cluster.now
        if backing_off.any():
            self._cluster.timers.set(EvictionBackoffOver(), evict_after[backing_off].min().item())
        return ~backing_off

    def _might_stay_within_share(self) -> Mask:
        table = self._table
        within = np.ones(len(table.groups), np.bool_)
        for name, need in table.need.items():
            if "/" in name:  # a device, which is scarcer than the rest as a rule
                left = np.maximum(self._queues.share_left(name, expecting=False), 0)
                within &= need <= left.take(table.columns.queue, mode="clip")
        return within

    def _judge(self, groups: Selection, room: Amounts) -> Ints:
        columns, rows = self._table.columns, groups.rows
        entry, near_front = columns.entry.take(rows), columns.near_front.take(rows)
        slots = self._slots.counts.take(entry)

        # What it could gain from reservations: all those it outranks, or one that it can backfill.
        uses_reserved, usable = np.zeros(len(rows), np.bool_), []
        taken = backfilled = 0 * slots
        for each in self._reserved.all:
            uses = takes = may_take(each, self._table, self._queues, groups)
            if each.window is not None:
                backfills = columns.run_time.take(rows) <= each.window
                backfilled = np.maximum(backfilled, each.slots.take(entry) * backfills)
                uses = takes | backfills
            if each.amounts:
                taken = taken + each.slots.take(entry) * takes
                usable.append((uses, each.amounts))
            uses_reserved |= uses
        owns = self._owns_a_reservation(rows)
        slots += np.where(owns, taken + backfilled, np.maximum(taken, backfilled))

        # What it could gain by evicting. Only the first few may evict for their admission.
        preempts = unbounded = np.zeros(len(rows), np.bool_)
        if self._evicts:
            evicts = (near_front | ~columns.for_admission[rows]) & self._not_backing_off()[rows]
            preempts, has_evicted = columns.has_victims[rows] & evicts, columns.has_evicted[rows]
            slots += np.where(preempts | has_evicted, columns.victim_slots[rows], 0)
            if self._settings.reclaim and self._queues.over_share().any():
                unbounded = evicts & columns.may_reclaim[rows] & groups.within_own_share
                slots[unbounded] = np.inf
            if preempts.any() and (terminating := self.victims.terminating_slots()) is not None:
                slots += terminating[entry] * preempts
                unbounded = unbounded | preempts
            takes_from_others = uses_reserved | preempts | unbounded
            uses_reserved = uses_reserved | has_evicted
        else:
            takes_from_others = uses_reserved

        def freed(name: str) -> Scores | float:
            return sum(uses * float(amounts.get(name, 0)) for uses, amounts in usable)

        fits = slots >= columns.pods.take(rows)
        unchecked = near_front | ~columns.needs_free_cluster.take(rows)
        for name, left in room.items():
            if left < self._table.greatest_need[name]:
                fits &= unchecked | (groups.need(name) <= np.maximum(left + freed(name), 0))
        for name in self._queues.limited.intersection(self._table.need):
            fits &= unbounded | self._within_limit(groups, name, uses_reserved, preempts)
        if (promised := columns.promised.take(rows) * ~(preempts | unbounded)).any():
            for number, name in enumerate(self._table.need, 1):
                if (refused := promised == number).any():
                    leaves = leaves_what_is_promised(
                        self._cluster, self._settings, self._queues, groups, name, freed(name)
                    )
                    fits &= ~refused | leaves | columns.has_evicted.take(rows)

        seen = columns.seen.take(rows)
        cures = columns.cured_by.take(rows) | takes_from_others * _HELPS_A_TAKER
        return rows[np.flatnonzero(fits & (seen & cures != 0))]

    def _owns_a_reservation(self, rows: Ints) -> Mask:
        owns = np.zeros(len(rows), np.bool_)
        for each in self._reserved.all:
            for row in self._table.rows.get(each.reservation.group, ()):
                owns |= rows == row
        return owns

    def _within_limit(
        self, groups: Selection, resource: str, uses_reserved: Mask, preempts: Mask
    ) -> Mask:
        """Evicting for admission does not count expected groups, and may reach reserved quota."""
        table, rows = self._table, groups.rows
        variants = [
            self._queues.limit_left(resource, reserved=reserved, expecting=expecting)
            for reserved in (False, True)
            for expecting in (False, True)
        ]
        variant = 2 * ~(uses_reserved | preempts) + (table.columns.for_admission[rows] & ~preempts)
        left = np.array(variants)[variant, groups.queue]
        if resource in table.victim_quota:
            left += np.where(preempts, table.victim_quota[resource][rows], 0)
        return groups.need(resource) <= np.maximum(left, 0)

    def _must_yield(self, groups: Selection) -> Mask:
        """The groups that are sure to give way to other queues' expected groups."""
        queues, free = self._queues, self._cluster.free()
        names = [name for name in self._table.need if name in free]
        ahead = np.zeros((len(names), 2, len(queues.queues)))
        """By resource, whether the group would borrow, and its queue."""
        shared_by_all = set(names)
        for queue in self._expected.by_queue:
            shared = [name for name in names if queue and name in queue.deserved]
            if queue is None or self._quota.shares.over_share(queue, shared):
                continue
            shared_by_all.intersection_update(shared)
            senior = np.stack([queues.priority < queue.priority] * 2)
            senior[1] |= self._expected.has_share_left(queue)
            senior[:, queues.number(queue)] = False
            for at, name in enumerate(names):
                ahead[at] += senior * float(queue.expected.get(name, 0))
        crowded = np.zeros(len(groups.rows), np.bool_)
        if not ahead.any():
            return crowded
        needs_a_shared_resource = crowded.copy()
        which = ~groups.within_share * len(queues.queues) + groups.queue
        for at, name in enumerate(names):
            need = groups.need(name)
            left = np.where(ahead[at] > 0, np.maximum(free[name] - ahead[at], 0), np.inf)
            crowded |= need > left.ravel()[which]
            if name in shared_by_all:
                needs_a_shared_resource |= need > 0
        return crowded & needs_a_shared_resource
