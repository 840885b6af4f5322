"""The groups whose last scheduling attempt failed, until a change makes another worth while."""

import math
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from pyroclast.api.quantity import Amounts
from pyroclast.api.waits import Cause
from scheduler.arrays import Ints, Mask
from scheduler.engine import faults
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.queueing import hints
from scheduler.engine.queueing.changes import NAMESPACE_NUMBERS, Changes, namespace_number
from scheduler.engine.queueing.prefilter.prefilter import Prefilter
from scheduler.engine.queueing.prefilter.selection import Selection
from scheduler.engine.queueing.slots.free import NO_SHAPE, FreeSlots
from scheduler.engine.queueing.slots.hints import PlacementHints
from scheduler.engine.queueing.table import Table
from scheduler.engine.queueing.waiting import WaitingLines
from scheduler.engine.quota.columns import QueueColumns
from scheduler.engine.quota.expected import ExpectedGroups
from scheduler.engine.quota.order import QueueRanks
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Purpose, Reservations
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import NO_ROOM, Change, Failure, PodGroupInfo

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
        self._placer = placer
        self._quota = quota
        self._reservations = reservations
        self._lines = lines
        self._hints = PlacementHints(cluster, profile)
        self._table = Table()
        self._queues = QueueColumns(cluster, quota, strict_shares=profile.settings.strict_shares)
        self.slots = FreeSlots(cluster, self._hints)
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

    def __bool__(self) -> bool:
        return bool(self._table.rows)

    def __contains__(self, group: PodGroupInfo) -> bool:
        return group in self._table.rows

    def groups(self) -> list[PodGroupInfo]:
        return list(self._table.rows)

    def add(
        self, group: PodGroupInfo, admission: Failure | None, placement: Failure | None
    ) -> None:
        """A group with pods that is not admitted has been refused twice, and gets two rows."""
        if admission:
            self._add_for_admission(group, admission)
        if placement:
            self._add_for_placement(group, placement)

    def back_off_from_evicting(self, group: PodGroupInfo) -> None:
        """Nearly any change may give a group new victims, but searching for them is slow.

        So the more groups there are whose search has failed, the longer each waits for its next.
        """
        columns = self._table.columns
        others = np.count_nonzero(columns.evict_after)
        delay = others // _SEARCHES_A_SECOND
        columns.evict_after[self._table.rows.get(group, [])] = self._cluster.now // 1 + delay

    def remove(self, group: PodGroupInfo) -> None:
        if rows := self._table.rows.get(group):
            for row in rows:
                self.slots.release(self._table.columns.entry.item(row))
            self._table.remove(group)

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
        if changes.namespaces:
            affected_namespaces = _mask(list(changes.namespaces), NAMESPACE_NUMBERS)
            seen |= _flags(Change.NAMESPACE_QUOTA, affected_namespaces, columns.namespace)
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
        return self._table.groups_at(rows)

    def lacks_slots(self, group: PodGroupInfo) -> bool:
        """Whether it is certain that the free resources are too few for the group's pods."""
        columns, counts = self._table.columns, self.slots.counts
        rows = self._table.rows.get(group, ())
        return any(counts[columns.entry[row]] < columns.pods[row] for row in rows)

    def _has_domains(self, group: PodGroupInfo, domains: Ints) -> bool:
        with self._cluster.guarded(None):
            current = self._hints.domains(group)
            return current is not None and np.array_equal(current, domains)
        return False

    def _add_for_admission(self, group: PodGroupInfo, failure: Failure) -> None:
        cured_by = hints.cures(self._cluster, self._profile, self._placer, failure, exact=True)
        if not cured_by:
            return
        enqueue = self._profile.settings.enqueue
        need = self._quota.growth(group, ()) if enqueue else {}
        row, columns = self._add(group, failure, cured_by, need), self._table.columns
        columns.for_admission[row] = True
        columns.needs_free_cluster[row] = enqueue and bool(group.minimum)
        columns.near_front[row] = self._lines.is_near_front(group)
        columns.in_turn[row] = not self._lines.fifo_blocker(group, placing=False)
        columns.run_time[row] = group.run_time or math.inf
        columns.recheck[row] = cured_by != hints.CLUSTER_FULL
        self._allow_evictions(row, group, ready=False)

    def _add_for_placement(self, group: PodGroupInfo, failure: Failure) -> None:
        ready = gangs.is_ready(group)
        required = hints.requirement(group, failure.batch, ready=ready)
        cured_by = hints.cures(
            self._cluster, self._profile, self._placer, failure, exact=required.exact
        )
        reservation = self._reservations.by_group.get(group)
        evicted = reservation is not None and reservation.purpose is Purpose.EVICTION
        unconditional = self._is_special(group)
        if unconditional:
            cured_by |= hints.for_special(exact=required.exact)
        if not cured_by:
            return
        entry = NO_SHAPE
        if required.shape:
            entry = self.slots.acquire(self._hints.request(group, required.shape, required.pods))
        batch = () if unconditional else required.batch
        need = self._quota.growth(group, batch) if batch else {}
        row, columns = self._add(group, failure, cured_by, need), self._table.columns
        columns.entry[row], columns.special[row] = entry, unconditional or evicted
        columns.in_turn[row] = unconditional or not self._lines.fifo_blocker(group, placing=True)
        columns.recheck[row] = failure.refusal is not NO_ROOM
        columns.run_time[row] = math.inf
        if not unconditional:
            columns.pods[row] = len(required.pods)
            # Any of its pods may be the next to be tried, so the shortest run time counts.
            times = (member.run_time or math.inf for member in group.waiting.values())
            columns.run_time[row] = min(times, default=math.inf)
            columns.must_yield[row] = bool(batch) and not (group.later or evicted)
            resource = failure.refusal.resource
            counted = resource in need and all(resource in m.shape.request for m in batch)
            if failure.refusal.cause is Cause.PROMISED and counted:
                columns.promised[row] = 1 + list(self._table.need).index(resource)
            if not evicted:
                self._allow_evictions(row, group, ready=ready)

    def _is_special(self, group: PodGroupInfo) -> bool:
        """Whether an attempt may do something for it even though its pods do not fit.

        It may get a reservation for a lost pod or a later stage, or a higher pod limit.
        """
        reservation = self._reservations.by_group.get(group)
        if reservation and reservation.purpose is Purpose.REPAIR:
            return True
        if reservation and reservation.purpose is Purpose.EVICTION and not reservation.plan.awaited:
            return True
        has_stages = group in self._reservations.stages or bool(group.later and group.live)
        return has_stages or group.pod_limit is not None or gangs.is_below_minimum(group)

    def _add(self, group: PodGroupInfo, failure: Failure, cured_by: Change, need: Amounts) -> int:
        rank = faults.rank_group(self._cluster, self._profile, group)
        row = self._table.add(group, rank, need)
        columns, queues, tree = self._table.columns, self._queues, self._cluster.queues
        columns.cured_by[row] = cured_by
        columns.queue[row] = queues.number(group.queue)
        anywhere = cured_by & Change.PODS
        limiting = tree.root if anywhere else tree.by_name.get(failure.refusal.queue, tree.root)
        columns.limiting_queue[row] = queues.number(limiting)
        columns.namespace[row] = namespace_number(group.namespace)
        columns.priority[row] = group.priority
        return row

    def _allow_evictions(self, row: int, group: PodGroupInfo, *, ready: bool) -> None:
        settings, columns = self._profile.settings, self._table.columns
        if group.may_evict and group.queue:
            columns.may_reclaim[row] = settings.reclaim
            if settings.preempt and settings.priorities and not (ready and settings.gangs):
                columns.may_preempt[row] = True
                self._prefilter.victims.outdated[group.queue] = None

    def _update_places(self, queue: QueueNode) -> None:
        """Note which of the queue's groups are near its front, and whose turn it is if `fifo`."""
        table, columns, line = self._table, self._table.columns, self._lines.unstarted[queue]
        in_queue = (columns.queue == self._queues.number(queue)).nonzero()
        cut_off = self._lines.cut_off(queue)
        columns.near_front[in_queue] = cut_off is None
        front = islice(line, 0 if cut_off is None else line.ahead_of(cut_off) + 1)
        columns.near_front[[row for group in front for row in table.rows.get(group, ())]] = True
        if queue.fifo:
            after_admitted = True
            for position, group in enumerate(line):
                for row in table.rows.get(group, ()):
                    turn = after_admitted if columns.for_admission[row] else position == 0
                    columns.in_turn[row] |= turn
                after_admitted = group.admitted


def _mask(numbers: list[int], size: int) -> Mask:
    mask = np.zeros(size, np.bool_)
    mask[numbers] = True
    return mask


def _flags(change: Change, affected: Mask, column: Ints) -> NDArray[np.uint16]:
    """For each row, the flag if its value in the column is one of the affected."""
    return (affected * np.uint16(change)).take(column, mode="clip")
