"""Gives reservations to starving groups: at most one to a queue, and within the idle budget."""

import numpy as np

from scheduler.engine.actions.planning.node_search import UnfinishedError
from scheduler.engine.actions.reserve import Reserve
from scheduler.engine.actions.starvation.budget import IdleBudget
from scheduler.engine.actions.starvation.order import Candidate, Order
from scheduler.engine.actions.starvation.starving import StarvingGroups
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Settings
from scheduler.engine.reservations.reservations import Plan, Purpose, Reservation, Reservations
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import StarvationReviewDue
from scheduler.engine.state.work import NO_NODES, PodGroupInfo

_MOST_PATIENCE = 24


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
        self._placer = placer
        self._reservations = reservations
        self._reserve = reserve
        self._starving = starving
        self._order = order
        self._budget = budget
        self._overlaps: dict[tuple[PodGroupInfo, PodGroupInfo], bool] = {}
        """Whether the first group could use the nodes that the second collects."""

    def __call__(self) -> None:
        """Planning is slow, so stop after one failure in each review."""
        self.due, self._starving.reviewed = False, self._cluster.now
        known, self._overlaps = self._overlaps, {}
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

    def _to_replace(
        self, candidate: Candidate, known: dict[tuple[PodGroupInfo, PodGroupInfo], bool]
    ) -> list[Reservation] | None:
        """The reservations that a new one for this group would replace; None if it gets none."""
        group, starving = candidate.group, self._starving
        if group.failure is None:
            return None
        if own := self._reservations.by_group.get(group):
            in_use = own.plan.awaited and len(own.plan.placements) == len(group.failure.batch)
            return None if in_use or own.brief else []
        lasting = self._reservations.lasting()
        replaced = [each for each in lasting if each.group.queue is group.queue]
        if replaced and starving.plugins_rank(replaced[0].group) <= starving.plugins_rank(group):
            return None
        # Two gangs that collect the same nodes would keep twice as many idle, and start no sooner.
        for each in lasting if group.failure.refusal is NO_NODES else ():
            if each in replaced or not each.movable:
                continue
            key = group, each.group
            self._overlaps[key] = known[key] if key in known else self._may_use_nodes(group, each)
            if self._overlaps[key]:
                if not self._goes_before(candidate, each):
                    return None
                replaced += [each] if candidate.multi_node else []
        if len(lasting) - len(replaced) >= self._settings.most_reservations:
            return None
        return replaced if replaced or self._is_within_budget(group) else None

    def _goes_before(self, candidate: Candidate, other: Reservation) -> bool:
        starving = self._starving
        agreed = [starving.agreed_wait(g) is not None for g in (candidate.group, other.group)]
        return (candidate.fairness, not agreed[0]) < (
            self._order.describe(other.group).fairness,
            not agreed[1],
        )

    def _may_use_nodes(self, group: PodGroupInfo, other: Reservation) -> bool:
        batch = group.failure.batch if group.failure else ()
        rows = list(other.reserved.nodes)
        return bool(batch) and bool(self._placer.eligible(batch[0])[rows].any())

    def _is_within_budget(self, group: PodGroupInfo) -> bool:
        """An agreed waiting time is kept, and a reservation that has expired is made again."""
        if self._reservations.has_expired(group) or self._starving.agreed_wait(group) is not None:
            return True
        if (until := self._budget.paused_until(group)) is not None:
            self._cluster.timers.set(StarvationReviewDue(), until)
        return until is None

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
        suitable = int(np.count_nonzero(self._placer.eligible(plan.placements[0].member)))
        needed = len({placement.row for placement in plan.placements})
        return min(max(1, suitable / needed) ** 2, _MOST_PATIENCE)
