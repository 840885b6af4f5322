"""The necessary conditions for being admitted and for being placed."""

from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np

from pyroclast.api.quantity import Amounts
from scheduler.arrays import EVERY_ROW, Ints, Mask, Rows, Scores
from scheduler.engine.profile import Settings
from scheduler.engine.queueing import hints
from scheduler.engine.queueing.prefilter.accounts import AccountLimits
from scheduler.engine.queueing.prefilter.expected import must_yield
from scheduler.engine.queueing.prefilter.namespaces import NamespaceLimits
from scheduler.engine.queueing.prefilter.promised import leaves_what_is_promised
from scheduler.engine.queueing.prefilter.reserved import (
    Contested,
    ContestedReservations,
    may_take,
    queues_that_may_take,
)
from scheduler.engine.queueing.prefilter.selection import Selection
from scheduler.engine.queueing.prefilter.victims import PreemptionBounds
from scheduler.engine.queueing.slots.free import FreeSlots
from scheduler.engine.queueing.slots.slices import expected_memory
from scheduler.engine.queueing.table import Table
from scheduler.engine.quota.columns import QueueColumns
from scheduler.engine.quota.expected import ExpectedGroups
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import EvictionBackoffOver
from scheduler.engine.state.work import RUNNING_JOBS, total


@dataclass
class _Means:
    """At most what each of some groups could get, by every means that it is allowed."""

    slots: Scores
    uses_reserved: Mask
    reserved: list[tuple[Mask, Contested]]
    """Each reservation, and who may use it."""
    preempts: Mask
    any_quota: Mask
    """Whether there is no telling how much quota it could get."""

    def freed(self, resource: str) -> Scores:
        """How much of the resource it could take from reservations."""
        freed = np.zeros(len(self.slots))
        for uses, each in self.reserved:
            freed += uses * float(each.amounts.get(resource, 0))
        return freed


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
        self.namespaces = NamespaceLimits()
        self.accounts = AccountLimits(cluster, table)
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
        admittable = self._left_for_admission()
        rows = self.within_users_limits(self._shortlist(admittable))
        if len(rows):
            rows = self._judge(Selection(self._table, self._queues, rows), admittable)
        if len(rows) and self._expected.by_queue:
            may_yield = self._table.columns.must_yield[rows] & ~self._owns_a_reservation(rows)
            if may_yield.any():
                may_yield[may_yield] = must_yield(
                    self._cluster,
                    self._expected,
                    self._quota.shares,
                    self._queues,
                    Selection(self._table, self._queues, rows[may_yield]),
                )
                rows = rows[~may_yield]
        return rows

    def within_users_limits(self, rows: Ints) -> Ints:
        """Leave out the rows that are surely still at their user's limit."""
        self.accounts.refresh()
        if not self.accounts.rows:
            return rows
        allowed = self.accounts.allow(rows, np.full(len(rows), np.inf), may_use_reserved=True)
        return rows[allowed | ~self._table.columns.at_user_limit.take(rows)]

    def _left_for_admission(self) -> Amounts:
        """What is left of the cluster for admitting new work, in the resources that groups need."""
        if self._table.columns.needs_free_cluster.any():
            with self._cluster.guarded(None):
                admittable = self._quota.left_for_new_work()
                return {
                    name: admittable.get(name, 0)
                    for name in self._table.need
                    if name != RUNNING_JOBS
                }
        return {}

    def _shortlist(self, admittable: Amounts) -> Ints:
        """A first pass over all rows: it fits what is free, or might be allowed to take more."""
        columns = self._table.columns
        fits = self._fit(self._slots.counts, admittable)
        if reserved := [each for each in self._reserved.all if each.amounts]:
            takers = reduce(or_, (queues_that_may_take(each, self._queues) for each in reserved))
            allowed = takers.take(columns.queue, mode="clip")
            if windows := [each.window for each in reserved if each.window is not None]:
                allowed |= columns.run_time <= max(windows)
            slots = sum((each.slots for each in reserved), self._slots.counts)
            more = total(each.amounts for each in reserved)
            fits |= allowed & self._fit(
                slots, {r: v + more.get(r, 0) for r, v in admittable.items()}
            )
        if self._evicts:
            evicts = columns.has_victims
            if self._settings.reclaim and self._queues.over_share().any():
                evicts = evicts | columns.may_reclaim & self._might_stay_within_share()
            evicts = evicts & (columns.near_front | ~columns.for_admission)
            fits |= evicts & self._not_backing_off() | columns.has_evicted
        if len(left := self.namespaces.left) > 1:
            fits &= columns.namespace_need <= left.take(columns.namespace_limit)
        return np.flatnonzero(fits & columns.in_turn & (columns.seen != 0))

    def _fit(self, slots: Scores, admittable: Amounts) -> Mask:
        """The rows for whose pods there are slots, and that are small enough to be admitted."""
        table, columns = self._table, self._table.columns
        fits = slots.take(columns.entry, mode="clip") >= columns.pods
        too_large = np.zeros_like(fits)
        if columns.slice_entry.any():
            too_large = ~self._has_slices(EVERY_ROW, slots.take(columns.slice_entry, mode="clip"))
        for name, left in admittable.items():
            if left < table.greatest_need[name]:
                too_large |= table.need[name] > max(0, left)
        return fits & ~(too_large & columns.needs_free_cluster & ~columns.near_front)

    def _has_slices(self, rows: Rows, slots: Scores) -> Mask:
        """The test of `SliceSlots.are_enough`, given the slots for each row's vGPU pods."""
        columns = self._table.columns
        memory = columns.slice_memory[rows]
        spare = (slots - columns.slice_pods[rows]) * memory
        enough: Mask = (memory == 0) | (spare >= expected_memory(self._cluster))
        return enough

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

    def _judge(self, groups: Selection, admittable: Amounts) -> Ints:
        columns, rows = self._table.columns, groups.rows
        means = self._by_reservations(groups)
        if self._evicts:
            self._add_evictions(groups, means)
        fits = means.slots >= columns.pods.take(rows)
        unchecked = columns.near_front.take(rows) | ~columns.needs_free_cluster.take(rows)
        for name, left in admittable.items():
            if left < self._table.greatest_need[name]:
                fits &= unchecked | (groups.need(name) <= np.maximum(left + means.freed(name), 0))
        if (entry := columns.slice_entry.take(rows)).any():
            gains = (uses * each.slots.take(entry) for uses, each in means.reserved)
            fits &= unchecked | self._has_slices(rows, sum(gains, self._slots.counts.take(entry)))
        for name in self._queues.limited.intersection(self._table.need):
            fits &= means.any_quota | self._within_limit(groups, name, means)
        if self.accounts.rows:
            fits &= self._within_accounts(rows, means)
        if (promised := columns.promised.take(rows)).any():
            fits &= (
                means.any_quota | means.preempts | self._leaves_promised(groups, promised, means)
            )
        takes_from_others = means.uses_reserved | means.preempts | means.any_quota
        cures = columns.cured_by.take(rows) | takes_from_others * np.uint16(hints.TAKING)
        return rows[np.flatnonzero(fits & (columns.seen.take(rows) & cures != 0))]

    def _by_reservations(self, groups: Selection) -> _Means:
        """A group may use all the reservations that it outranks, or one that it can backfill."""
        columns, rows = self._table.columns, groups.rows
        entry, nobody = columns.entry.take(rows), np.zeros(len(rows), np.bool_)
        means = _Means(self._slots.counts.take(entry), nobody.copy(), [], nobody, nobody)
        taken = backfilled = np.zeros(len(rows))
        for each in self._reserved.all:
            uses = takes = may_take(each, self._table, self._queues, groups)
            if each.window is not None:
                backfills = columns.run_time.take(rows) <= each.window
                backfilled = np.maximum(backfilled, each.slots.take(entry) * backfills)
                uses = takes | backfills
            if each.amounts:
                taken = taken + each.slots.take(entry) * takes
                means.reserved.append((uses, each))
            means.uses_reserved |= uses
        owns = self._owns_a_reservation(rows)
        means.slots += np.where(owns, taken + backfilled, np.maximum(taken, backfilled))
        return means

    def _add_evictions(self, groups: Selection, means: _Means) -> None:
        """Only the first few of a queue may evict for their admission."""
        columns, rows = self._table.columns, groups.rows
        evicts = (columns.near_front | ~columns.for_admission)[rows] & self._not_backing_off()[rows]
        means.preempts, has_evicted = columns.has_victims[rows] & evicts, columns.has_evicted[rows]
        means.slots += np.where(means.preempts | has_evicted, columns.victim_slots[rows], 0)
        means.any_quota = has_evicted
        if self._settings.reclaim and self._queues.over_share().any():
            reclaims = evicts & columns.may_reclaim[rows] & groups.within_own_share
            means.slots[reclaims] = np.inf
            means.any_quota |= reclaims
        if means.preempts.any() and (terminating := self.victims.terminating_slots()) is not None:
            means.slots += terminating[columns.entry[rows]] * means.preempts
            means.any_quota |= means.preempts

    def _within_accounts(self, rows: Ints, means: _Means) -> Mask:
        """What it could gain from reservations may be on any type of GPU."""
        columns, counts = self._table.columns, self._slots.counts
        gain = means.slots - counts.take(columns.entry.take(rows))
        slots = counts.take(columns.other_entry.take(rows)) + gain
        allowed = self.accounts.allow(rows, slots, may_use_reserved=means.uses_reserved)
        return allowed | (means.any_quota | means.preempts) & ~columns.at_user_limit.take(rows)

    def _leaves_promised(self, groups: Selection, promised: Ints, means: _Means) -> Mask:
        leaves: Mask = promised == 0
        for number, name in enumerate(self._table.need, 1):
            if (refused := promised == number).any():
                leaves |= refused & leaves_what_is_promised(
                    self._cluster, self._settings, self._queues, groups, name, means.freed(name)
                )
        return leaves

    def _owns_a_reservation(self, rows: Ints) -> Mask:
        owns = np.zeros(len(rows), np.bool_)
        for each in self._reserved.all:
            for row in self._table.rows.get(each.reservation.group, ()):
                owns |= rows == row
        return owns

    def _within_limit(self, groups: Selection, resource: str, means: _Means) -> Mask:
        """Evicting for admission does not count expected groups, and may reach reserved quota."""
        table, rows, preempts = self._table, groups.rows, means.preempts
        variants = [
            self._queues.limit_left(resource, reserved=reserved, expecting=expecting)
            for reserved in (False, True)
            for expecting in (False, True)
        ]
        variant = 2 * ~(means.uses_reserved | preempts) + (
            table.columns.for_admission[rows] & ~preempts
        )
        left = np.array(variants)[variant, groups.queue]
        if resource in table.victim_quota:
            left += np.where(preempts, table.victim_quota[resource][rows], 0)
        return groups.need(resource) <= np.maximum(left, 0)
