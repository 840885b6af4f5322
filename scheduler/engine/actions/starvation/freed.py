"""Offers resources that have just been freed to starving groups, before any other is tried.

None of this keeps anything idle for long, so it goes on while the idle budget is used up.
"""

from collections.abc import Sequence
from contextlib import suppress

from scheduler.engine.actions.planning.node_search import UnfinishedError
from scheduler.engine.actions.reserve import Reserve
from scheduler.engine.actions.stages import Stages
from scheduler.engine.actions.starvation.order import Candidate, Order
from scheduler.engine.actions.starvation.starving import StarvingGroups
from scheduler.engine.actions.takeover import Takeover
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Settings
from scheduler.engine.queueing.unschedulable import Unschedulable
from scheduler.engine.reservations.reservations import (
    Plan,
    Purpose,
    Reservation,
    Reservations,
    expected_start,
)
from scheduler.engine.reservations.resources import Shortfall
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import GroupChanged, PodEnded
from scheduler.engine.state.sizes import SMALL
from scheduler.engine.state.work import RUNNING_JOBS, PodGroupInfo, PodInfo

_FINISHING_FOR = 60.0
"""A gang counts as ending until none of its pods has ended for so long."""
_HEAD_START = 4
"""A gang gets a finished gang's nodes unless a job of one node has waited so many times as much."""
_FAILED_PLANS = 2
_MOST_SLICES = 32
_SLICES_A_SECOND = 2
"""No other group is tried while a large gang's plan is finished, so such work is rationed."""


class FreedResources:
    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        placer: Placer,
        reservations: Reservations,
        takeover: Takeover,
        reserve: Reserve,
        stages: Stages,
        starving: StarvingGroups,
        order: Order,
        unschedulable: Unschedulable,
    ) -> None:
        self._cluster = cluster
        self._settings = settings
        self._placer = placer
        self._reservations = reservations
        self._takeover = takeover
        self._reserve = reserve
        self._stages = stages
        self._starving = starving
        self._order = order
        self._unschedulable = unschedulable
        self._rows: set[int] = set()
        self._finishing: set[PodGroupInfo] = set()
        """The gangs of several nodes of which a pod has just ended."""
        self._ended: set[bool] = set()
        """Whether small pods have ended, and whether larger ones have."""
        self._small_job_due = {False: 0.0, True: 0.0}
        """When a small job may next go first, after each of these."""
        self._sliced_until = 0.0
        """Up to when the ration of slices has been used."""

    def node_freed(self, row: int) -> None:
        if self._starving and self._settings.most_reservations:
            self._rows.add(row)

    def pod_ended(self, event: PodEnded) -> None:
        self.node_freed(event.row)
        if not self._rows:
            return
        member, group, sizes = event.member, event.member.group, self._cluster.sizes
        self._ended.add(sizes.in_nodes(member.charge) > SMALL)
        if group and group not in self._finishing:
            first_to_succeed = len(group.succeeded) == 1 and member.uid in group.succeeded
            nodes = max(
                sizes.in_nodes(member.charge) * group.min_member, sizes.in_nodes(group.used)
            )
            if (first_to_succeed or not group.live) and nodes > 1:
                self._finishing.add(group)

    def offer(self) -> bool:
        """Returns False if nothing has been freed since the last call."""
        if not self._rows:
            return False
        rows, finishing = self._rows, self._finishing
        for_small = [kind for kind in self._ended if self._cluster.now >= self._small_job_due[kind]]
        self._rows, self._finishing, self._ended = set(), set(), set()
        collecting = [each for each in self._reservations.lasting() if each.movable]
        collecting = [each for each in collecting if self._could_use(each, rows)]
        evictors = self._order.evictors()
        if not (for_small or finishing or collecting or evictors):
            return True
        if any(self._stage_could_use(group, rows) for group in self._unschedulable.special()):
            return True  # a running Job's later stage goes first
        self._start_evictors(evictors, finishing)
        candidates = self._order.candidates()
        if for_small:
            due = self._cluster.now + self._settings.reserve_after
            self._small_job_due |= dict.fromkeys(for_small, due)
            self._start_a_small_job(candidates, takes_a_node=True in for_small)
        goes_next = any(self._order.describe(each.group).goes_next for each in collecting)
        if (finishing or collecting) and not goes_next:
            self._start_gangs(candidates, finishing)
        for each in collecting:
            with self._cluster.guarded(each.group):
                self._move(each, rows)
        return True

    def _stage_could_use(self, group: PodGroupInfo, rows: set[int]) -> bool:
        with self._cluster.guarded(group):
            pods = (pod for stage in group.later.values() for pod in stage.stand_ins[:1])
            return self._stages.lacks_reservation(group) and any(
                self._placer.eligible(pod)[list(rows)].any() for pod in pods
            )
        return False

    def _start_evictors(self, evictors: list[Candidate], finishing: set[PodGroupInfo]) -> None:
        """They may have what is reserved for starving groups, whose owners lose only time."""
        for candidate in evictors:
            group = candidate.group
            lifted = [each for each in self._reservations.lasting() if self._may_wait(each, group)]
            fits = self._might_fit(candidate, lifted, finishing)
            if fits and (plan := self._plan_a_start(group, lifted, finishing)):
                self._reserve_briefly(group, plan, lifted)

    def _may_wait(self, reservation: Reservation, evictor: PodGroupInfo) -> bool:
        owner = reservation.group
        return owner is evictor or not (
            not reservation.plan.awaited
            or (owner.queue is evictor.queue and owner.priority > evictor.priority)
            or self._order.describe(owner).goes_next
            or self._starving.agreed_wait(owner) is not None
        )

    def _might_fit(
        self, candidate: Candidate, lifted: list[Reservation], finishing: set[PodGroupInfo]
    ) -> bool:
        coming = len({member.row for group in finishing for member in group.placed.values()})
        lacking = (1 - self._unschedulable.part_that_fits(candidate.group)) * candidate.nodes
        return coming + sum(map(self._idle_nodes, lifted)) >= lacking

    def _start_a_small_job(self, candidates: list[Candidate], *, takes_a_node: bool) -> None:
        """Small jobs would otherwise wait behind every older job that needs a whole node."""
        small = (each for each in candidates if each.nodes <= SMALL)
        for each in sorted(small, key=lambda each: -each.waited):
            first = candidates[0]
            if each.fairness != first.fairness and not self._has_few_jobs(each, first):
                continue
            if self._unschedulable.part_that_fits(each.group) >= 1:
                if plan := self._plan_a_start(each.group, [], set()):
                    self._reserve_briefly(each.group, plan, [])
                return
            if takes_a_node and self._take_from_a_gang(each):
                return

    def _take_from_a_gang(self, small: Candidate) -> bool:
        """Returns whether that was tried."""
        for each in self._reservations.lasting():
            owner = each.group
            may = each.movable and not each.gave_way and self._starving.agreed_wait(owner) is None
            if may and owner.priority <= small.group.priority and self._idle_nodes(each):
                plan = self._plan_a_start(small.group, [each], set())
                if plan and self._can_spare(each, small.group, plan):
                    each.gave_way = True
                    self._reserve_briefly(small.group, plan, [each])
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

    def _start_gangs(self, candidates: list[Candidate], finishing: set[PodGroupInfo]) -> None:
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
                if self._is_current(each) and self._yields(each, owner, candidate)
            ]
            if self._might_fit(candidate, lifted, finishing):
                if plan := self._plan_a_start(candidate.group, lifted, finishing):
                    self._reserve_briefly(candidate.group, plan, lifted)
                    self._order.went_first(candidate, candidates)
                else:
                    failed += 1

    def _yields(self, reservation: Reservation, owner: Candidate, gang: Candidate) -> bool:
        """Whether a gang that can start now may have what is reserved for one that cannot."""
        if owner.group is gang.group:
            return True
        if not reservation.plan.awaited or self._starving.agreed_wait(owner.group) is not None:
            return False
        if not reservation.movable:
            return _passes(gang, owner, _HEAD_START)
        lacking = owner.nodes - self._idle_nodes(reservation)
        return _passes(gang, owner, lacking)

    def _plan_a_start(
        self, group: PodGroupInfo, lifted: list[Reservation], finishing: set[PodGroupInfo]
    ) -> Plan | None:
        """A plan if the group fits now, or will once these gangs have finished ending."""
        own = self._reservations.by_group.get(group)
        if not _still_waits(group) or (own and (own.brief or not own.plan.awaited)):
            return None
        with self._cluster.guarded(group):
            return self._plan(
                group, group.failure.batch if group.failure else (), lifted, finishing
            )
        return None

    def _plan(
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

    def _reserve_briefly(self, group: PodGroupInfo, plan: Plan, lifted: list[Reservation]) -> None:
        reservations, rows = self._reservations, {each.row for each in plan.placements}
        own = reservations.by_group.get(group)
        for each in lifted if len(rows) > 1 and self._starving.nodes(group) > 1 else ():
            # It would begin again from almost nothing, so it needs the idle budget again.
            if each.movable and not rows.isdisjoint(each.reserved.nodes):
                reservations.drop(each.group)
        others = [each for each in lifted if each is not own and self._is_current(each)]
        with self._cluster.guarded(group):
            self._takeover.displace(group, others, rows, plan.awaited.keys())
            reservations.drop(group)
            reservations.grant(group, Purpose.STARVATION, plan, patience=_FINISHING_FOR, brief=True)
            reservations.by_group[group].instead_of = own
            self._cluster.emit(GroupChanged(group))

    def _move(self, reservation: Reservation, rows: set[int]) -> None:
        """Plan again, so that the gang takes free nodes in place of some that it waits for."""
        group, old = reservation.group, reservation.plan
        if not (self._is_current(reservation) and self._could_use(reservation, rows)):
            return
        plan = self._plan(group, [placement.member for placement in old.placements])
        if plan and _awaits(plan) < _awaits(old) and self._start(plan) <= self._start(old):
            reservation.progressed = self._cluster.now
            self._reservations.grant(group, Purpose.STARVATION, plan)
            if not plan.awaited:
                self._cluster.emit(GroupChanged(group))

    def _could_use(self, reservation: Reservation, rows: set[int]) -> bool:
        """Whether one of its pods that waits for another to end fits on one of these nodes."""
        if not _still_waits(reservation.group):
            return False
        busy = {member.row for member in reservation.plan.awaited.values()}
        waiting = {
            each.shape: each.member for each in reservation.plan.placements if each.row in busy
        }
        with self._cluster.guarded(reservation.group):
            return any(self._placer.fits_on(pod, row) for pod in waiting.values() for row in rows)
        return False

    def _is_current(self, reservation: Reservation) -> bool:
        return self._reservations.by_group.get(reservation.group) is reservation

    def _idle_nodes(self, reservation: Reservation) -> float:
        return self._cluster.sizes.in_nodes(reservation.reserved.amounts(self._cluster))

    def _start(self, plan: Plan) -> float:
        return expected_start(plan.awaited.values(), self._cluster.now) or float("inf")


def _passes(gang: Candidate, other: Candidate, head_start: float) -> bool:
    return gang.rank(max(1, head_start)) <= other.rank()


def _still_waits(group: PodGroupInfo) -> bool:
    return group.failure is not None and gangs.still_waiting(group, group.failure.batch)


def _awaits(plan: Plan) -> tuple[int, int]:
    """On how many nodes the plan waits for pods, and for how many."""
    return len({member.row for member in plan.awaited.values()}), len(plan.awaited)
