"""Starting a gang that waits out its eviction delay, so that it need not evict."""

from scheduler.engine.actions.starvation.brief import BriefReservations
from scheduler.engine.actions.starvation.order import Candidate, Order
from scheduler.engine.actions.starvation.starving import StarvingGroups
from scheduler.engine.reservations.reservations import (
    Reservation,
    Reservations,
)
from scheduler.engine.state.work import PodGroupInfo


class Evictors:
    def __init__(
        self,
        reservations: Reservations,
        starving: StarvingGroups,
        order: Order,
        brief: BriefReservations,
    ) -> None:
        self._reservations = reservations
        self._starving = starving
        self._order = order
        self._brief = brief

    def start(self, evictors: list[Candidate], finishing: set[PodGroupInfo]) -> None:
        """They may have what is reserved for starving groups, whose owners lose only time."""
        for candidate in evictors:
            group = candidate.group
            lifted = [each for each in self._reservations.lasting() if self._may_wait(each, group)]
            fits = self._brief.might_fit(candidate, lifted, finishing)
            if fits and (plan := self._brief.plan_a_start(group, lifted, finishing)):
                self._brief.reserve(group, plan, lifted)

    def _may_wait(self, reservation: Reservation, evictor: PodGroupInfo) -> bool:
        owner = reservation.group
        return owner is evictor or not (
            not reservation.plan.awaited
            or (owner.queue is evictor.queue and owner.priority > evictor.priority)
            or self._order.describe(owner).goes_next
            or self._starving.agreed_wait(owner) is not None
        )
