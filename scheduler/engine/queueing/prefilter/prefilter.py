"""The necessary conditions for being admitted and for being placed."""

import numpy as np

from pyroclast.api.quantity import Amounts
from scheduler.arrays import Ints, Mask, Scores
from scheduler.engine.profile import Settings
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
from scheduler.engine.state.work import RUNNING_JOBS, Change

_HELPS_A_TAKER = int(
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
        terminating = None
        if self._evicts:
            self._reserved.count_evictors_slots(self._table, changed_rows)
        if self._settings.preempt:
            self.victims.refresh(changed_rows, self._reserved.on_nodes())
            terminating = self.victims.terminating_slots()
        room = self._room()
        rows = self._shortlist(room, terminating)
        if len(rows):
            rows = self._judge(Selection(self._table, self._queues, rows), room, terminating)
        if len(rows) and self._expected.by_queue:
            rows = rows[~self._must_yield(Selection(self._table, self._queues, rows))]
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

    def _shortlist(self, room: Amounts, terminating: Scores | None) -> Ints:
        """A first pass over all rows: it fits what is free, or might be allowed to take more."""
        table, columns = self._table, self._table.columns
        fits = self._slots.counts[columns.entry] >= columns.pods
        if room:
            too_large = np.zeros_like(fits)
            for name, left in room.items():
                too_large |= table.need[name] > max(0, left)
            fits &= ~(too_large & columns.needs_free_cluster & ~columns.near_front)
        if reserved := [each for each in self._reserved.all if each.amounts]:
            takers = [queues_that_may_take(each, self._queues) for each in reserved]
            allowed = np.logical_or.reduce(takers)[columns.queue]
            if windows := [each.window for each in reserved if each.window is not None]:
                allowed |= columns.run_time <= max(windows)
            slots = self._slots.counts + sum(each.slots for each in reserved)
            fits |= allowed & (slots[columns.entry] >= columns.pods)
        if self._evicts:
            fits |= columns.has_victims | columns.has_evicted
        if self._settings.reclaim and self._queues.over_share().any():
            fits |= columns.may_reclaim & self._might_stay_within_share()
        return np.flatnonzero(
            fits & columns.in_turn & (columns.seen != 0) & (columns.cured_by != 0)
        )

    def _might_stay_within_share(self) -> Mask:
        table = self._table
        within = np.ones(len(table.groups), np.bool_)
        for name, need in table.need.items():
            if "/" in name:  # a device, which is scarcer than the rest as a rule
                left = np.maximum(self._queues.share_left(name, expecting=False), 0)
                within &= need <= left[table.columns.queue]
        return within

    def _judge(self, groups: Selection, room: Amounts, terminating: Scores | None) -> Ints:
        columns, rows = self._table.columns, groups.rows
        entry, admitting = columns.entry[rows], columns.for_admission[rows]
        nobody = np.zeros(len(rows), np.bool_)

        # What it could gain from reservations: all those it outranks, or one that it can backfill.
        by_taking = by_backfill = np.zeros(len(rows))
        uses_reserved, usable = nobody, []
        for each in self._reserved.all:
            takes = may_take(each, self._table, self._queues, groups)
            backfills = nobody if each.window is None else columns.run_time[rows] <= each.window
            if (uses := takes | backfills).any():
                slots = each.slots[entry]
                by_taking = by_taking + slots * takes
                by_backfill = np.maximum(by_backfill, slots * backfills)
                uses_reserved = uses_reserved | uses
                usable.append((uses, each.amounts))
        owns = self._owns_a_reservation(rows)
        more = np.where(owns, by_taking + by_backfill, np.maximum(by_taking, by_backfill))

        # What it could gain by evicting.
        preempts, reclaims = columns.has_victims[rows], nobody
        if self._evicts:
            more += columns.victim_slots[rows]
            if terminating is not None:
                more += terminating[entry] * preempts
        if self._settings.reclaim and self._queues.over_share().any():
            reclaims = columns.may_reclaim[rows] & groups.within_own_share

        near_front = columns.near_front[rows]
        fits = (self._slots.counts[entry] + more >= columns.pods[rows]) | reclaims
        if room and (checked := columns.needs_free_cluster[rows] & ~near_front).any():
            for name, left in room.items():
                freed = sum(uses * float(amounts.get(name, 0)) for uses, amounts in usable)
                fits &= ~checked | (groups.need[name] <= np.maximum(left + freed, 0))
        if self._queues.has_limits:
            evicts = ~admitting | near_front  # only the first few may evict for their admission
            unbounded = reclaims if terminating is None else reclaims | preempts
            fits &= self._within_limits(
                groups, uses_reserved | columns.has_evicted[rows], evicts
            ) | (unbounded & evicts)

        seen, takes_from_others = columns.seen[rows], uses_reserved | preempts | reclaims
        cured = (seen & columns.cured_by[rows] != 0) | takes_from_others & (
            seen & _HELPS_A_TAKER != 0
        )
        return rows[np.flatnonzero(fits & cured)]

    def _owns_a_reservation(self, rows: Ints) -> Mask:
        owners = np.zeros(len(self._table.groups), np.bool_)
        for each in self._reserved.all:
            owners[self._table.rows.get(each.reservation.group, [])] = True
        return owners[rows]

    def _within_limits(self, groups: Selection, uses_reserved: Mask, evicts: Mask) -> Mask:
        table, rows = self._table, groups.rows
        within = np.ones(len(rows), np.bool_)
        # Evicting for admission does not count expected groups, and may reach reserved quota.
        preempts = table.columns.has_victims[rows] & evicts
        expecting = table.columns.for_admission[rows] & ~preempts
        variant = 2 * ~(uses_reserved | preempts) + expecting
        for name, need in groups.need.items():
            if self._queues.limit_left(name, reserved=False, expecting=False).min() == np.inf:
                continue
            variants = [
                self._queues.limit_left(name, reserved=reserved, expecting=counts_expected)
                for reserved in (False, True)
                for counts_expected in (False, True)
            ]
            left = np.array(variants)[variant, groups.queue]
            if name in table.victim_quota:
                left += np.where(preempts, table.victim_quota[name][rows], 0)
            within &= need <= np.maximum(left, 0)
        return within

    def _must_yield(self, groups: Selection) -> Mask:
        """The groups that are sure to give way to other queues' expected groups."""
        queues, free = self._queues, self._cluster.free()
        names = [name for name in groups.need if name in free]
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
            need = groups.need[name]
            left = np.where(ahead[at] > 0, np.maximum(free[name] - ahead[at], 0), np.inf)
            crowded |= need > left.ravel()[which]
            if name in shared_by_all:
                needs_a_shared_resource |= need > 0
        yields = self._table.columns.must_yield[groups.rows] & ~self._owns_a_reservation(
            groups.rows
        )
        return crowded & needs_a_shared_resource & yields
