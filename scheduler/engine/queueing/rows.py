"""Describing a failed scheduling attempt as a row of the table."""

import math
from dataclasses import dataclass

from pyroclast.api.quantity import Amounts
from pyroclast.api.waits import Cause
from pyroclast.api.wording import is_whole_gpus
from scheduler.engine import faults
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.queueing import hints
from scheduler.engine.queueing.account_rows import AccountRows
from scheduler.engine.queueing.prefilter.prefilter import Prefilter
from scheduler.engine.queueing.slots.free import NO_SHAPE, FreeSlots
from scheduler.engine.queueing.slots.hints import PlacementHints
from scheduler.engine.queueing.slots.slices import SliceSlots
from scheduler.engine.queueing.table import Table
from scheduler.engine.queueing.waiting import WaitingLines
from scheduler.engine.quota.columns import QueueColumns
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Purpose, Reservations
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import ACCOUNT_LIMITS, NO_NODES, Change, Failure, PodGroupInfo

_BY_AN_ACCOUNT = (*ACCOUNT_LIMITS, Cause.OVER_USER_LIMIT, Cause.OVER_GPU_QUOTA)


@dataclass
class RowWriter:
    cluster: Cluster
    profile: Profile
    placer: Placer
    quota: Quota
    reservations: Reservations
    lines: WaitingLines
    placement_hints: PlacementHints
    table: Table
    queues: QueueColumns
    slots: FreeSlots
    prefilter: Prefilter
    accounts: AccountRows
    slices: SliceSlots

    def add_for_admission(self, group: PodGroupInfo, failure: Failure) -> None:
        cured_by = hints.cures(self.cluster, self.profile, self.placer, failure, exact=True)
        if not cured_by:
            return
        enqueue = self.profile.settings.enqueue
        need = self.quota.growth(group, ()) if enqueue else {}
        slices = self.slices.wanted(group) if enqueue and group.minimum else None
        entry = self.slots.acquire(slices.request) if slices else NO_SHAPE
        row, columns = self._add(group, failure, cured_by, need), self.table.columns
        if slices:
            columns.slice_entry[row], columns.slice_pods[row] = entry, slices.pods
            columns.slice_memory[row] = slices.memory
        columns.for_admission[row] = True
        columns.needs_free_cluster[row] = enqueue and bool(group.minimum)
        columns.near_front[row] = self.lines.is_near_front(group)
        columns.in_turn[row] = not self.lines.fifo_blocker(group, placing=False)
        columns.run_time[row] = group.run_time or math.inf
        columns.recheck[row] = cured_by != hints.CLUSTER_FULL
        if (refusal := failure.refusal).cause is Cause.NAMESPACE_QUOTA:
            columns.namespace_need[row] = wanted = group.min_resources[refusal.resource]
            columns.namespace_limit[row] = self.prefilter.namespaces.refused(
                group.namespace,
                refusal.resource,
                wanted - refusal.short_by,
                columns.namespace_limit,
            )
        elif refusal.cause in _BY_AN_ACCOUNT:
            self.accounts.add_for_admission(row, group, need)
        self._allow_evictions(row, group, ready=False)

    def add_for_placement(self, group: PodGroupInfo, failure: Failure) -> None:
        ready = gangs.is_ready(group)
        required = hints.requirement(group, failure.batch, ready=ready)
        cured_by = hints.cures(
            self.cluster, self.profile, self.placer, failure, exact=required.exact
        )
        evicted = self.reservations.eviction_of(group) is not None
        unconditional = self._is_special(group)
        if unconditional:
            cured_by |= hints.for_special(exact=required.exact)
        if not cured_by:
            return
        entry = NO_SHAPE
        if required.shape:
            entry = self.slots.acquire(
                self.placement_hints.request(group, required.shape, required.pods)
            )
        batch = () if unconditional else required.batch
        need = self.quota.growth(group, batch) if batch else {}
        row, columns = self._add(group, failure, cured_by, need), self.table.columns
        columns.entry[row], columns.special[row] = entry, unconditional or evicted
        columns.in_turn[row] = unconditional or not self.lines.fifo_blocker(group, placing=True)
        columns.recheck[row] = failure.refusal is not NO_NODES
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
                columns.promised[row] = 1 + list(self.table.need).index(resource)
            if not evicted:
                self._allow_evictions(row, group, ready=ready)
                if failure.refusal.cause in _BY_AN_ACCOUNT:
                    self.accounts.add_for_placement(row, group, required, need)

    def _is_special(self, group: PodGroupInfo) -> bool:
        """Whether an attempt may do something for it even though its pods do not fit.

        It may get a reservation for a lost pod or a later stage, or a higher pod limit.
        """
        reservation = self.reservations.by_group.get(group)
        if reservation and reservation.purpose is Purpose.REPAIR:
            return True
        if (eviction := self.reservations.eviction_of(group)) and not eviction.plan.awaited:
            return True
        has_stages = group in self.reservations.stages or bool(group.later and group.live)
        return has_stages or group.pod_limit is not None or gangs.is_below_minimum(group)

    def _add(self, group: PodGroupInfo, failure: Failure, cured_by: Change, need: Amounts) -> int:
        rank = faults.rank_group(self.cluster, self.profile, group)
        if group.gpu_models is not None:
            need = {name: value for name, value in need.items() if not is_whole_gpus(name)}
        row = self.table.add(group, rank, need)
        columns, queues, tree = self.table.columns, self.queues, self.cluster.queues
        columns.cured_by[row] = cured_by
        columns.queue[row] = queues.number(group.queue)
        anywhere = cured_by & Change.PODS
        limiting = tree.root if anywhere else tree.by_name.get(failure.refusal.queue, tree.root)
        if failure.refusal.cause in ACCOUNT_LIMITS and group.accounts and not anywhere:
            limiting = min((each.queue for each in group.accounts), key=lambda each: len(each.path))
        columns.limiting_queue[row] = queues.number(limiting)
        columns.priority[row] = group.priority
        return row

    def _allow_evictions(self, row: int, group: PodGroupInfo, *, ready: bool) -> None:
        settings, columns = self.profile.settings, self.table.columns
        if group.may_evict and group.queue:
            columns.may_reclaim[row] = settings.reclaim
            if settings.preempt and settings.priorities and not (ready and settings.gangs):
                columns.may_preempt[row] = True
                self.prefilter.victims.outdated[group.queue] = None
