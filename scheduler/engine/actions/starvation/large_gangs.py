"""Giving freed nodes to gangs of several nodes: to start one, or to move its reservation."""

from scheduler.engine.actions.starvation.brief import BriefReservations, still_waits
from scheduler.engine.actions.starvation.order import Candidate, Order
from scheduler.engine.actions.starvation.starving import StarvingGroups
from scheduler.engine.placement.placer import Placer
from scheduler.engine.reservations.reservations import (
    Plan,
    Purpose,
    Reservation,
    Reservations,
    expected_start,
)
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import GroupChanged
from scheduler.engine.state.work import PodGroupInfo

_HEAD_START = 4
"""A gang gets a finished gang's nodes unless a job of one node has waited so many times as much."""
_FAILED_PLANS = 2


class LargeGangs:
    def __init__(
        self,
        cluster: Cluster,
        placer: Placer,
        reservations: Reservations,
        starving: StarvingGroups,
        order: Order,
        brief: BriefReservations,
    ) -> None:
        self._cluster = cluster
        self._placer = placer
        self._reservations = reservations
        self._starving = starving
        self._order = order
        self._brief = brief

    def start(self, candidates: list[Candidate], finishing: set[PodGroupInfo]) -> None:
        """Smaller jobs would split up the nodes of a gang that has ended."""
        single = next((each for each in candidates if not each.multi_node), None)
        owners = {each: self._order.describe(each.group) for each in self._reservations.lasting()}
        failed = 0
        for candidate in (each for each in candidates if each.multi_node):
            if failed == _FAILED_PLANS or (single and not _passes(candidate, single, _HEAD_START)):
                return
            lifted = [
                each
                for each, owner in owners.items()
                if self._brief.is_current(each) and self._yields(each, owner, candidate)
            ]
            if self._brief.might_fit(candidate, lifted, finishing):
                if plan := self._brief.plan_a_start(candidate.group, lifted, finishing):
                    self._brief.reserve(candidate.group, plan, lifted)
                    self._order.went_first(candidate, candidates)
                else:
                    failed += 1

    def move(self, reservation: Reservation, rows: set[int]) -> None:
        """Plan again, so that the gang takes free nodes in place of some that it waits for."""
        group, old = reservation.group, reservation.plan
        if not (self._brief.is_current(reservation) and self.could_use(reservation, rows)):
            return
        plan = self._brief.plan(group, [placement.member for placement in old.placements])
        if (
            plan
            and _awaits(plan) < _awaits(old)
            and self._expected_start(plan) <= self._expected_start(old)
        ):
            reservation.progressed = self._cluster.now
            self._reservations.grant(group, Purpose.STARVATION, plan)
            if not plan.awaited:
                self._cluster.emit(GroupChanged(group))

    def could_use(self, reservation: Reservation, rows: set[int]) -> bool:
        """Whether one of its pods that waits for another to end fits on one of these nodes."""
        if not still_waits(reservation.group):
            return False
        busy = {member.row for member in reservation.plan.awaited.values()}
        waiting = {
            each.shape: each.member for each in reservation.plan.placements if each.row in busy
        }
        with self._cluster.guarded(reservation.group):
            return any(self._placer.fits_on(pod, row) for pod in waiting.values() for row in rows)
        return False

    def _yields(self, reservation: Reservation, owner: Candidate, gang: Candidate) -> bool:
        """Whether a gang that can start now may have what is reserved for one that cannot."""
        if owner.group is gang.group:
            return True
        if not reservation.plan.awaited or self._starving.agreed_wait(owner.group) is not None:
            return False
        if not reservation.movable:
            return _passes(gang, owner, _HEAD_START)
        lacking = owner.nodes - self._brief.idle_nodes(reservation)
        return _passes(gang, owner, lacking)

    def _expected_start(self, plan: Plan) -> float:
        return expected_start(plan.awaited.values(), self._cluster.now) or float("inf")


def _passes(gang: Candidate, other: Candidate, head_start: float) -> bool:
    return gang.rank(max(1, head_start)) <= other.rank()


def _awaits(plan: Plan) -> tuple[int, int]:
    """On how many nodes the plan waits for pods, and for how many."""
    return len({member.row for member in plan.awaited.values()}), len(plan.awaited)
