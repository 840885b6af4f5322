"""Gives reservations to starving groups: at most one to a queue, and within the idle budget."""

from contextlib import suppress

from scheduler.engine.actions.planning.node_search import UnfinishedError
from scheduler.engine.actions.reserve import Reserve
from scheduler.engine.actions.starvation.budget import IdleBudget
from scheduler.engine.actions.starvation.order import Candidate, Order
from scheduler.engine.actions.starvation.starving import StarvingGroups
from scheduler.engine.actions.starvation.suitable import SuitableNodes
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Settings
from scheduler.engine.reservations.reservations import Plan, Purpose, Reservation, Reservations
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import StarvationReviewDue
from scheduler.engine.state.work import NO_NODES, PodGroupInfo

_MOST_PATIENCE = 24
_NEXT_TO_NOTHING = 1 / 32
_LONGEST_HELD_BACK = 24 * 3600.0
"""Reservations on other nodes may keep the budget empty, but hold a group back only so long."""


class Review:
    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        placer: Placer,
        reservations: Reservations,
        reserve: Reserve,
        starving: StarvingGroups,
        order: Order,
        budget: IdleBudget,
    ) -> None:
        self.due = False
        self._cluster = cluster
        self._settings = settings
        self._suitable = SuitableNodes(cluster, placer)
        self._reservations = reservations
        self._reserve = reserve
        self._starving = starving
        self._order = order
        self._budget = budget
        self._overlaps: dict[tuple[PodGroupInfo, PodGroupInfo], bool] = {}
        """Whether the first group could use the nodes that the second collects."""
        self._overlaps_as_of = 0

    def __call__(self) -> None:
        """Planning is slow, so stop after one failure in each review."""
        self.due, self._starving.reviewed = False, self._cluster.now
        described = self._cluster.nodes.described
        known = self._overlaps if described == self._overlaps_as_of else {}
        self._overlaps, self._overlaps_as_of = {}, described
        candidates = self._order.candidates()
        owners = (self._order.describe(each.group) for each in self._reservations.lasting())
        for candidate in (*owners, *candidates):
            group, reserved = candidate.group, False
            with self._cluster.guarded(group):
                if (replaced := self._to_replace(candidate, known)) is None:
                    continue
                try:
                    reserved = self._reserve_for(candidate, replaced)
                except UnfinishedError:
                    self.due = True
                    return
            if not reserved:
                self._starving.found_no_plan(group)
                return
            self._order.went_first(candidate, candidates)

    def reserve_again(self, group: PodGroupInfo) -> None:
        """Give a group the reservation that it had under an earlier engine, whatever that costs."""
        allowed = len(self._reservations.lasting()) < self._settings.most_reservations
        if not (allowed and self._starving.has(group)):
            return
        with self._cluster.guarded(group):
            while True:
                with suppress(UnfinishedError):
                    self._reserve_for(self._order.describe(group), [])
                    return

    def _to_replace(
        self, candidate: Candidate, known: dict[tuple[PodGroupInfo, PodGroupInfo], bool]
    ) -> list[Reservation] | None:
        """The reservations that a new one for this group would replace; None if it gets none."""
        group, starving = candidate.group, self._starving
        held_since = starving.held_by_budget.pop(group, self._cluster.now)
        if group.failure is None:
            return None
        if own := self._reservations.by_group.get(group):
            in_use = own.plan.awaited and len(own.plan.placements) == len(group.failure.batch)
            return None if in_use or own.brief else []
        lasting = self._reservations.lasting()
        replaced = [each for each in lasting if each.group.queue is group.queue]
        if replaced and self._keeps_its_place(replaced[0], group):
            return None
        # Two gangs that collect the same nodes would keep twice as many idle, and start no sooner.
        for each in lasting if group.failure.refusal is NO_NODES else ():
            if each in replaced or not each.movable:
                continue
            key = group, each.group
            if key not in known:
                known[key] = self._suitable.competes(group.failure.batch, each)
            self._overlaps[key] = known[key]
            if known[key]:
                if not self._goes_before(candidate, each):
                    return None
                replaced += [each] if candidate.multi_node else []
        if len(lasting) - len(replaced) >= self._settings.most_reservations:
            return None
        return replaced if replaced or self._is_within_budget(group, held_since) else None

    def _keeps_its_place(self, reservation: Reservation, group: PodGroupInfo) -> bool:
        """Whether the owner of a queue's reservation keeps it from another group of that queue."""
        owner = reservation.group
        if owner.queue and owner.queue.fifo and not self._starving.has(owner):
            return False  # it is no longer the first in line
        theirs, own = self._starving.plugins_rank(owner), self._starving.plugins_rank(group)
        # A user who has used less goes first, unless that would waste what has been collected.
        begun = reservation.movable or reservation.progressed > reservation.granted
        if theirs == own and owner.user != group.user and not begun:
            return owner.user_rank <= group.user_rank
        return theirs <= own

    def _goes_before(self, candidate: Candidate, other: Reservation) -> bool:
        starving = self._starving
        agreed = [starving.agreed_wait(g) is not None for g in (candidate.group, other.group)]
        return (candidate.fairness, not agreed[0]) < (
            self._order.describe(other.group).fairness,
            not agreed[1],
        )

    def _is_within_budget(self, group: PodGroupInfo, held_since: float) -> bool:
        if (
            self._reservations.was_cut_short(group)
            or self._starving.agreed_wait(group) is not None
            or self._order.will_evict(group)  # idle time costs less than lost work
            or self._is_shut_out(group)
        ):
            return True
        until, latest = self._budget.paused_until(group), held_since + _LONGEST_HELD_BACK
        if until is None or latest <= self._cluster.now:
            return True
        self._starving.held_by_budget[group] = held_since
        self._cluster.timers.set(StarvationReviewDue(), min(until, latest))
        return False

    def _is_shut_out(self, group: PodGroupInfo) -> bool:
        """Whether its queue runs next to nothing. A queue's share comes before the idle budget."""
        queue, in_nodes = group.queue, self._cluster.sizes.in_nodes
        if queue is None or not any(queue.deserved.get(name) for name in group.demand):
            return False
        return in_nodes(queue.charged) < _NEXT_TO_NOTHING * in_nodes(group.demand)

    def _reserve_for(self, candidate: Candidate, replaced: list[Reservation]) -> bool:
        group, reservations = candidate.group, self._reservations
        plan = self._reserve.plan(group, group.failure.batch if group.failure else (), replaced)
        if plan is None or not plan.awaited:
            reservations.drop(group)
            return False
        for each in replaced:
            reservations.drop(each.group)
        movable = candidate.multi_node and bool(plan.placements)
        patience = self._settings.reservation_timeout * (self._choice(plan) if movable else 1)
        reservations.grant(group, Purpose.STARVATION, plan, movable=movable, patience=patience)
        return True

    def _choice(self, plan: Plan) -> float:
        """How many times as long a gang may go without progress, for having other nodes to take.

        A pod that never ends blocks only a gang that needs nearly all the nodes that suit it.
        """
        return min(max(1, self._suitable.for_each_needed(plan)) ** 2, _MOST_PATIENCE)
