"""The groups whose last scheduling attempt failed, until a change makes another worth while."""

from collections.abc import Iterable
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from scheduler.arrays import Ints, Mask
from scheduler.engine import faults
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.queueing.account_rows import AccountRows
from scheduler.engine.queueing.changes import Changes
from scheduler.engine.queueing.prefilter.prefilter import Prefilter
from scheduler.engine.queueing.prefilter.selection import Selection
from scheduler.engine.queueing.rows import RowWriter
from scheduler.engine.queueing.slots.free import FreeSlots
from scheduler.engine.queueing.slots.hints import PlacementHints
from scheduler.engine.queueing.slots.slices import SliceSlots
from scheduler.engine.queueing.table import Table
from scheduler.engine.queueing.waiting import WaitingLines
from scheduler.engine.quota.columns import QueueColumns
from scheduler.engine.quota.expected import ExpectedGroups
from scheduler.engine.quota.order import QueueRanks
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import Change, Failure, PodGroupInfo

_SEARCHES_A_SECOND = 8


class Unschedulable:
    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        placer: Placer,
        quota: Quota,
        expected: ExpectedGroups,
        reservations: Reservations,
        lines: WaitingLines,
    ) -> None:
        self._cluster = cluster
        self._profile = profile
        self._lines = lines
        self._hints = PlacementHints(cluster, profile)
        self._table = Table()
        self._queues = QueueColumns(cluster, quota, strict_shares=profile.settings.strict_shares)
        self.slots = FreeSlots(cluster, self._hints)
        self.slices = SliceSlots(cluster, profile, self.slots)
        self._prefilter = Prefilter(
            cluster,
            profile.settings,
            quota,
            expected,
            reservations,
            self._table,
            self._queues,
            self.slots,
        )
        self.accounts = AccountRows(
            cluster,
            placer.gpu_needs,
            self._hints,
            self._table,
            self.slots,
            self._prefilter.accounts,
            bool(profile.queue_filters),
        )
        self._rows = RowWriter(
            cluster,
            profile,
            placer,
            quota,
            reservations,
            lines,
            self._hints,
            self._table,
            self._queues,
            self.slots,
            self._prefilter,
            self.accounts,
            self.slices,
        )

    def __bool__(self) -> bool:
        return bool(self._table.rows)

    def __contains__(self, group: PodGroupInfo) -> bool:
        return group in self._table.rows

    def add(
        self, group: PodGroupInfo, admission: Failure | None, placement: Failure | None
    ) -> None:
        """A group with pods that is not admitted has been refused twice, and gets two rows."""
        if admission:
            self._rows.add_for_admission(group, admission)
        if placement:
            self._cluster.pacer.spend(4)
            self._rows.add_for_placement(group, placement)

    def back_off_from_evicting(self, group: PodGroupInfo) -> None:
        """Nearly any change may give a group new victims, but searching for them is slow.

        So the more groups there are whose search has failed, the longer each waits for its next.
        """
        columns = self._table.columns
        others = np.count_nonzero(columns.evict_after)
        delay = others // _SEARCHES_A_SECOND
        columns.evict_after[self._table.rows.get(group, [])] = self._cluster.now // 1 + delay

    def remove(self, group: PodGroupInfo) -> None:
        self.accounts.limits.refresh()  # or changed accounts would pile up while nothing waits
        if rows := self._table.rows.get(group):
            for row in rows:
                self.slots.release(self._table.columns.entry.item(row))
                self.slots.release(self._table.columns.slice_entry.item(row))
            if self.accounts.limits.rows:
                self.accounts.remove(group, rows)
            self._table.remove(group)

    def rank_changed(self, group: PodGroupInfo) -> None:
        if group in self:
            self._table.rank_again(group, faults.rank_group(self._cluster, self._profile, group))

    def apply(self, changes: Changes) -> None:
        """Note in each row what has happened that concerns it."""
        columns, queues = self._table.columns, self._queues
        queues.refresh()
        seen = np.full_like(columns.seen, changes.everywhere)
        if changes.freed_nodes:
            suited = self.slots.suited_by(changes.freed_nodes)
            seen |= _flags(Change.RESOURCES, suited, columns.entry)
        for change, affected, column in (
            (Change.QUOTA, changes.freed_quota, columns.limiting_queue),
            (Change.LINE, changes.moved_lines, columns.queue),
        ):
            if numbers := [queues.number(queue) for queue in affected]:
                seen |= _flags(change, _mask(numbers, len(queues.queues)), column)
        if limits := self._prefilter.namespaces.freed(changes.namespaces):
            freed = _mask(limits, len(self._prefilter.namespaces.left))
            seen |= _flags(Change.NAMESPACE_QUOTA, freed, columns.namespace_limit)
        columns.seen |= seen
        columns.refusal_outdated |= seen & columns.cured_by != 0
        for queue in changes.moved_lines:
            self._update_places(queue)
        if self._profile.settings.preempt:
            self._prefilter.victims.outdated.update(changes.new_victims)

    def candidates(self) -> Ints:
        self._cluster.pacer.spend(3 + len(self._table.groups) / 5000)
        self._queues.refresh()
        return self._prefilter.candidates()

    def all_of(self, candidates: Ints) -> list[PodGroupInfo]:
        return self._table.groups_at(candidates)

    def first_of(self, candidates: Ints, ranks: QueueRanks) -> list[PodGroupInfo]:
        """The candidates among which is the one that the active queue would take first."""
        columns = self._table.columns
        if (special := columns.special[candidates]).any():
            return self._table.groups_at(candidates[special])
        queue, order = columns.queue[candidates], columns.order[candidates]
        least = np.full(len(self._queues.queues), np.iinfo(np.int64).max)
        np.minimum.at(least, queue, order)
        firsts = candidates[order == least[queue]]
        if len(firsts) > 1:
            within_share = Selection(self._table, self._queues, firsts).within_share
            firsts = firsts[within_share] if within_share.any() else firsts
            firsts = firsts[columns.order[firsts].argsort()]
            queues = map(self._queues.queues.__getitem__, columns.queue[firsts].tolist())
            by_rank = list(map(ranks.__getitem__, queues))
            firsts = firsts[min(range(len(by_rank)), key=by_rank.__getitem__) :]
        return self._table.groups_at(firsts[:1])

    def with_other_domains(self) -> list[PodGroupInfo]:
        """The groups whose slots are counted in topology domains that have since changed."""
        groups = []
        for domains, entries in self.slots.confined():
            confined = self._table.groups_at(np.flatnonzero(entries[self._table.columns.entry]))
            limits = {g.podgroup and repr(g.podgroup.spec.network_topology): g for g in confined}
            if not all(self._has_domains(group, domains) for group in limits.values()):
                groups += confined
        return groups

    def take_outdated_refusals(self) -> list[PodGroupInfo]:
        """The groups whose refusal may have ended, although they still cannot start."""
        columns = self._table.columns
        rows = np.flatnonzero(columns.refusal_outdated & columns.recheck)
        columns.refusal_outdated[:] = False
        rows = self._prefilter.within_users_limits(rows)
        return self._table.groups_at(rows)

    def lacks_slots(self, group: PodGroupInfo) -> bool:
        """Whether it is certain that the free resources are too few for the group's pods."""
        columns, counts = self._table.columns, self.slots.counts
        rows = self._table.rows.get(group, ())
        return any(counts[columns.entry[row]] < columns.pods[row] for row in rows)

    def special(self) -> list[PodGroupInfo]:
        """The groups for which an attempt may reserve, even if their pods do not fit."""
        return self._table.groups_at(np.flatnonzero(self._table.columns.special))

    def part_that_fits(self, group: PodGroupInfo) -> float:
        """At most what part of the group's pods fits on free resources. It may be above 1."""
        columns, counts = self._table.columns, self.slots.current_counts()
        rows = (row for row in self._table.rows.get(group, ()) if columns.pods[row])
        return min((counts[columns.entry[row]] / columns.pods[row] for row in rows), default=1)

    def _has_domains(self, group: PodGroupInfo, domains: Ints) -> bool:
        with self._cluster.guarded(None):
            current = self._hints.domains(group)
            return current is not None and np.array_equal(current, domains)
        return False

    def _update_places(self, queue: QueueNode) -> None:
        """Note which of the queue's groups are near its front, and whose turn it is if `fifo`."""
        table, columns, line = self._table, self._table.columns, self._lines.unstarted[queue]
        in_queue = (columns.queue == self._queues.number(queue)).nonzero()
        cut_off = self._lines.cut_off(queue)
        columns.near_front[in_queue] = cut_off is None
        front: Iterable[PodGroupInfo] = islice(
            line, 0 if cut_off is None else line.ahead_of(cut_off) + 1
        )
        front = chain(front, self._lines.first_of_each_size(queue))
        columns.near_front[[row for group in front for row in table.rows.get(group, ())]] = True
        if queue.fifo:
            after_admitted = first = True
            for group in line:
                for row in table.rows.get(group, ()):
                    turn = after_admitted if columns.for_admission[row] else first
                    columns.in_turn[row] |= turn
                if group in self._lines.fifo:
                    after_admitted, first = group.admitted, False


def _mask(numbers: list[int], size: int) -> Mask:
    mask = np.zeros(size, np.bool_)
    mask[numbers] = True
    return mask


def _flags(change: Change, affected: Mask, column: Ints) -> NDArray[np.uint16]:
    """For each row, the flag if its value in the column is one of the affected."""
    return (affected * np.uint16(change)).take(column, mode="clip")
