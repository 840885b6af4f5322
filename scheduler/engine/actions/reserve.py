"""Reserving resources for a gang that will fit once running pods have ended by themselves."""

from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from functools import partial

from pyroclast.api.waits import Cause
from scheduler.engine.actions.planning.ending import Ending, EndTimes, Finishing
from scheduler.engine.actions.planning.node_search import UnfinishedError
from scheduler.engine.actions.planning.plans import Plans
from scheduler.engine.actions.takeover import Takeover
from scheduler.engine.binding.repair import Repair
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import (
    Plan,
    Purpose,
    Reservation,
    Reservations,
    earliest_start,
    runs_into_downtime,
)
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import VETOES, Failure, PodGroupInfo, PodInfo

_MOST_ROUNDS = 4


class Reserve:
    def __init__(
        self,
        cluster: Cluster,
        quota: Quota,
        reservations: Reservations,
        takeover: Takeover,
        plans: Plans,
        repair: Repair,
    ) -> None:
        self._cluster = cluster
        self._quota = quota
        self._reservations = reservations
        self._takeover = takeover
        self._plans = plans
        self._repair = repair
        self._end_times = EndTimes(cluster)
        self._unfinished: dict[PodGroupInfo, float] = {}
        """For each plan that takes several slices, the start that it assumes."""

    def plan(
        self,
        group: PodGroupInfo,
        batch: Sequence[PodInfo],
        lifted: Sequence[Reservation] = (),
        only: Set[PodGroupInfo] | None = None,
    ) -> Plan | None:
        """Where the batch could go, and which pods must end first.

        The plan may also use the resources of the reservations in `lifted`. With `only`, it may
        wait for no pods but those groups'. Nothing is planned for what its user's limit forbids.
        """
        lifted = list(dict.fromkeys([*lifted, *self._takeover.own(group, batch)]))
        if group.accounts and not gangs.is_below_minimum(group):
            with self._cluster.trial():
                for reservation in lifted:
                    self._reservations.lift(reservation)
                refusals = self._quota.policy.refusals(group, self._quota.growth(group, batch))
                if any(each.cause is not Cause.GPU_QUOTA for each in refusals):
                    return None
        return self._plan(group, batch, lifted, only)

    def fits_eventually(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> bool:
        """Whether the batch would fit once all pods that can end have, if nothing new started."""
        return self._plan(group, batch, self._reservations.every(), None) is not None

    def _plan(
        self,
        group: PodGroupInfo,
        batch: Sequence[PodInfo],
        lifted: Sequence[Reservation],
        only: Set[PodGroupInfo] | None,
    ) -> Plan | None:
        ending = Ending(self._cluster, self._reservations, self._end_times, group, lifted)
        candidates = ending if only is None else Finishing(ending, only)
        make = partial(self._plans.make, group, batch, candidates, lifted)
        return self._clear_of_downtime(group, make) if self._cluster.downtime.by_row else make()

    def _clear_of_downtime(
        self, group: PodGroupInfo, make: Callable[[], Plan | None]
    ) -> Plan | None:
        """A gang starts only when its last awaited pod ends, which may be too late for some nodes.

        It then plans again without those. Each round rules out at least one more node.
        """
        cluster = self._cluster
        start = self._unfinished.pop(group, cluster.now)
        for _ in range(_MOST_ROUNDS):
            try:
                with cluster.downtime.starting_at(group, start):
                    plan = make()
            except UnfinishedError:
                self._unfinished = {g: at for g, at in self._unfinished.items() if g.waiting}
                self._unfinished[group] = start
                raise
            if plan is None or not runs_into_downtime(plan, cluster):
                return plan
            start = earliest_start(plan, cluster.now)
        return None

    def after_failure(self, group: PodGroupInfo, failure: Failure) -> None:
        """Reserve for a gang that is below `minMember`, or drop a reservation that is of no use."""
        cause, reservation = failure.refusal.cause, self._reservations.by_group.get(group)
        if gangs.is_below_minimum(group) and (
            failure.lacks_resources or cause in (Cause.BIND_FAILED, Cause.USER_LIMIT)
        ):
            self.for_repair(group, failure.batch)
        elif reservation:
            went_unused = reservation.brief and not reservation.plan.awaited
            useless = cause.standing or cause in VETOES or went_unused or group.at_user_limit
            if useless or reservation.purpose is not Purpose.STARVATION:
                self.cancel(group)

    def for_repair(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> bool:
        """Reserve resources for the replacements of lost pods. Returns whether that worked."""
        reservations = self._reservations
        own = reservations.by_group.get(group)
        if own and [each.shape for each in own.plan.placements] == [m.shape for m in batch]:
            all_exist = all(member.uid in group.waiting for member in batch)
            if own.plan.awaited or self._repair.back_off_reason(group) or not all_exist:
                return True
        if self._cluster.now < reservations.not_before.get(group, 0):
            return own is not None
        # Starving gangs keep their reservations: if no replacement comes, they have lost nothing.
        starving = [r for r in reservations.by_group.values() if r.purpose is Purpose.STARVATION]
        plan = self.plan(group, batch, starving)
        if plan is None:
            self.cancel(group)
        elif own is None or own.purpose is not Purpose.REPAIR or own.plan != plan:
            reservations.grant(group, Purpose.REPAIR, plan)
        return plan is not None

    def cancel(self, group: PodGroupInfo) -> None:
        self._reservations.drop(group)

    def replan_displaced(self) -> bool:
        """Plan again for one starving gang that lost its reservation. False if there is none."""
        if not self._reservations.displaced:
            return False
        old = self._reservations.displaced.pop()
        group, batch = old.group, [placement.member for placement in old.plan.placements]
        waits = group.podgroup and not group.live and gangs.still_waiting(group, batch)
        if waits and group not in self._reservations.by_group:
            # A plan that takes several slices is finished by the next starvation review.
            with self._cluster.guarded(group), suppress(UnfinishedError):
                if plan := self.plan(group, batch):
                    self._reservations.grant(group, Purpose.STARVATION, plan, old)
        return True
