"""Brief reservations, which carry a group that fits now, or is about to, over to its attempt."""

from collections.abc import Sequence
from contextlib import suppress

from scheduler.engine.actions.planning.node_search import UnfinishedError
from scheduler.engine.actions.reserve import Reserve
from scheduler.engine.actions.starvation.order import Candidate
from scheduler.engine.actions.starvation.starving import StarvingGroups
from scheduler.engine.actions.takeover import Takeover
from scheduler.engine.queueing.unschedulable import Unschedulable
from scheduler.engine.reservations.reservations import (
    Plan,
    Purpose,
    Reservation,
    Reservations,
)
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import GroupChanged
from scheduler.engine.state.work import PodGroupInfo, PodInfo

_FINISHING_FOR = 60.0
"""A gang counts as ending until none of its pods has ended for so long."""
_MOST_SLICES = 32
_SLICES_A_SECOND = 2
"""No other group is tried while a large gang's plan is finished, so such work is rationed."""


class BriefReservations:
    def __init__(
        self,
        cluster: Cluster,
        reservations: Reservations,
        takeover: Takeover,
        reserve: Reserve,
        starving: StarvingGroups,
        unschedulable: Unschedulable,
    ) -> None:
        self._cluster = cluster
        self._reservations = reservations
        self._takeover = takeover
        self._reserve = reserve
        self._starving = starving
        self._unschedulable = unschedulable
        self._sliced_until = 0.0
        """Up to when the ration of slices has been used."""

    def might_fit(
        self, candidate: Candidate, lifted: list[Reservation], finishing: set[PodGroupInfo]
    ) -> bool:
        coming = len({member.row for group in finishing for member in group.placed.values()})
        lacking = (1 - self._unschedulable.part_that_fits(candidate.group)) * candidate.nodes
        return coming + sum(map(self.idle_nodes, lifted)) >= lacking

    def plan_a_start(
        self, group: PodGroupInfo, lifted: list[Reservation], finishing: set[PodGroupInfo]
    ) -> Plan | None:
        """A plan if the group fits now, or will once these gangs have finished ending."""
        own = self._reservations.by_group.get(group)
        if not still_waits(group) or (own and (own.brief or not own.plan.awaited)):
            return None
        with self._cluster.guarded(group):
            return self.plan(group, group.failure.batch if group.failure else (), lifted, finishing)
        return None

    def plan(
        self,
        group: PodGroupInfo,
        batch: Sequence[PodInfo],
        lifted: Sequence[Reservation] = (),
        only: set[PodGroupInfo] | None = None,
    ) -> Plan | None:
        """A plan in several slices is finished now, before others can take the freed nodes."""
        now = self._cluster.now
        self._sliced_until = max(self._sliced_until, now - _MOST_SLICES / _SLICES_A_SECOND)
        while True:
            with suppress(UnfinishedError):
                return self._reserve.plan(group, batch, lifted, only)
            if self._sliced_until >= now:
                return None
            self._sliced_until += 1 / _SLICES_A_SECOND

    def reserve(self, group: PodGroupInfo, plan: Plan, lifted: list[Reservation]) -> None:
        reservations, rows = self._reservations, {each.row for each in plan.placements}
        own = reservations.by_group.get(group)
        for each in lifted if len(rows) > 1 and self._starving.nodes(group) > 1 else ():
            # It would begin again from almost nothing, so it needs the idle budget again.
            if each.movable and not rows.isdisjoint(each.reserved.nodes):
                reservations.drop(each.group)
        others = [each for each in lifted if each is not own and self.is_current(each)]
        with self._cluster.guarded(group):
            self._takeover.displace(group, others, rows, plan.awaited.keys())
            reservations.drop(group)
            reservations.grant(group, Purpose.STARVATION, plan, patience=_FINISHING_FOR, brief=True)
            reservations.by_group[group].instead_of = own
            self._cluster.emit(GroupChanged(group))

    def is_current(self, reservation: Reservation) -> bool:
        return self._reservations.by_group.get(reservation.group) is reservation

    def idle_nodes(self, reservation: Reservation) -> float:
        return self._cluster.sizes.in_nodes(reservation.reserved.amounts(self._cluster))


def still_waits(group: PodGroupInfo) -> bool:
    return group.failure is not None and gangs.still_waiting(group, group.failure.batch)
