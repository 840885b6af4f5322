"""Letting one small job go first when a pod has ended."""

from contextlib import suppress

from scheduler.engine.actions.planning.node_search import UnfinishedError
from scheduler.engine.actions.reserve import Reserve
from scheduler.engine.actions.starvation.brief import BriefReservations
from scheduler.engine.actions.starvation.order import Candidate
from scheduler.engine.actions.starvation.starving import StarvingGroups
from scheduler.engine.actions.takeover import Takeover
from scheduler.engine.queueing.unschedulable import Unschedulable
from scheduler.engine.reservations.reservations import (
    Plan,
    Reservation,
    Reservations,
)
from scheduler.engine.reservations.resources import Shortfall
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.sizes import SMALL
from scheduler.engine.state.work import RUNNING_JOBS, PodGroupInfo


class SmallJobs:
    def __init__(
        self,
        cluster: Cluster,
        reservations: Reservations,
        takeover: Takeover,
        reserve: Reserve,
        starving: StarvingGroups,
        unschedulable: Unschedulable,
        brief: BriefReservations,
    ) -> None:
        self._cluster = cluster
        self._reservations = reservations
        self._takeover = takeover
        self._reserve = reserve
        self._starving = starving
        self._unschedulable = unschedulable
        self._brief = brief

    def start_one(self, candidates: list[Candidate], *, takes_a_node: bool) -> None:
        """Small jobs would otherwise wait behind every older job that needs a whole node."""
        small = (each for each in candidates if each.nodes <= SMALL)
        for each in sorted(small, key=lambda each: -each.waited):
            first = candidates[0]
            if each.fairness != first.fairness and not self._has_few_jobs(each, first):
                continue
            if self._unschedulable.part_that_fits(each.group) >= 1:
                if plan := self._brief.plan_a_start(each.group, [], set()):
                    self._brief.reserve(each.group, plan, [])
                return
            if takes_a_node and self._take_from_a_gang(each):
                return

    def _take_from_a_gang(self, small: Candidate) -> bool:
        """Returns whether that was tried."""
        for each in self._reservations.lasting():
            owner = each.group
            may = each.movable and not each.gave_way and self._starving.agreed_wait(owner) is None
            if may and owner.priority <= small.group.priority and self._brief.idle_nodes(each):
                plan = self._brief.plan_a_start(small.group, [each], set())
                if plan and self._can_spare(each, small.group, plan):
                    each.gave_way = True
                    self._brief.reserve(small.group, plan, [each])
                return True
        return False

    def _can_spare(self, reservation: Reservation, small: PodGroupInfo, plan: Plan) -> bool:
        """Whether the plan takes only one of its nodes, and it could at once find another.

        Otherwise the gang would lose all the nodes that it has collected.
        """
        if len(reservation.reserved.nodes.keys() & {each.row for each in plan.placements}) > 1:
            return False
        cluster, batch = self._cluster, [each.member for each in reservation.plan.placements]
        with cluster.guarded(reservation.group), suppress(UnfinishedError), cluster.trial():
            Shortfall(small, plan.placements, plan.growth, ()).changes().apply_in_trial(cluster, 1)
            own = self._takeover.own(small, ())
            return self._reserve.plan(reservation.group, batch, own) is not None
        return False

    def _has_few_jobs(self, small: Candidate, first: Candidate) -> bool:
        """Whether its queue comes after the first's only because large jobs use up its share."""
        queue, demand = small.group.queue, small.group.demand
        if queue is None or small.fairness[1:] != first.fairness[1:]:
            return False
        jobs = 1 + queue.charged.get(RUNNING_JOBS, 0)
        return all(demand.get(name, 0) * jobs <= share for name, share in queue.deserved.items())
