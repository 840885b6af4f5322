"""Getting room for one batch: free room, room that a claim can spare, or room made by evicting."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress

from pyroclast.api.quantity import Amounts
from pyroclast.api.waits import Cause, Wait
from scheduler.arrays import Mask
from scheduler.engine.actions.planning.candidates import Ending, Evictable, GuaranteeBorrowers
from scheduler.engine.actions.planning.node_search import UnfinishedError
from scheduler.engine.actions.planning.plans import Plans
from scheduler.engine.checkpoint import eviction
from scheduler.engine.decisions import Decision
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.quota.quota import KEPT_FOR, Quota, path_of
from scheduler.engine.reservations.reservations import Plan, Purpose, Reservation, Reservations
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodGroupInfo, PodInfo, excess, total

NO_ROOM = Wait(Cause.CLUSTER_FULL, "")
"""The batch found no nodes. Working out why is left until somebody is to be told."""


class Allocate:
    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        quota: Quota,
        placer: Placer,
        reservations: Reservations,
        decide: Callable[[Decision], None],
    ) -> None:
        self._cluster = cluster
        self._profile = profile
        self._quota = quota
        self._placer = placer
        self._reservations = reservations
        self._decide = decide
        self._fit_errors: set[Hashable] = set()
        self._no_victims: set[Hashable] = set()
        self.plans = Plans(cluster, placer, quota, reservations)

    def forget_failures(self) -> None:
        """Something has happened that could let a batch fit."""
        self._fit_errors.clear()
        self._no_victims.clear()
        self.plans.tidy()

    def place(self, group: PodGroupInfo, batch: Sequence[PodInfo], growth: Amounts) -> Wait | None:
        """Put the batch on the ledger, or return why not."""
        mine = self._own(group, batch)
        refusal = self._attempt(group, batch, growth, mine)
        if refusal is None or refusal.cause.standing:
            return refusal
        for reservation in list(self._reservations.by_group.values()):
            backfills = reservation not in mine and self._reservations.may_backfill(
                reservation, _run_times(batch)
            )
            if backfills and not self._attempt(group, batch, growth, [*mine, reservation]):
                self._reservations.add_backfill(reservation, batch)
                return None
        outranked = self._outranked(group, growth)
        if outranked and not self._attempt(group, batch, growth, [*mine, *outranked]):
            for reservation in outranked:
                self._reservations.displace(reservation)
            return None
        return refusal

    def evict_for(self, group: PodGroupInfo, batch: Sequence[PodInfo], growth: Amounts) -> bool:
        """Evict if, and only if, the whole batch will then fit, and keep the room for it."""
        own = self._reservations.by_group.get(group)
        if own and own.purpose is Purpose.EVICTION and own.plan.awaited:
            return True
        outranked = self._outranked(group, growth)
        plan = self.eviction_plan(group, batch, growth, outranked)
        if plan is None:
            return False
        for reservation in outranked:
            self._reservations.displace(reservation)
        for victim in plan.awaited.values():
            if not victim.leaving:
                self._cluster.mark_leaving(victim)
                self._decide(eviction(victim, group))
                if victim.group and victim.group.queue is not group.queue:
                    victim.group.reclaimed = True
        for victim_group in {victim.group for victim in plan.awaited.values()}:
            if victim_group and not victim_group.live:
                self._reservations.hold_stages(victim_group, None)
        self._reservations.grant(group, Purpose.EVICTION, plan)
        return True

    def eviction_plan(
        self,
        group: PodGroupInfo,
        batch: Sequence[PodInfo],
        growth: Amounts,
        lifted: Sequence[Reservation] = (),
    ) -> Plan | None:
        settings = self._profile.settings
        forbidden = any(member.pod.spec.preemption_policy == "Never" for member in batch)
        if not (settings.preempt or settings.reclaim) or forbidden or not group.may_evict:
            return None
        own = self._reservations.by_group.get(group)
        signature = self._signature(group, batch)
        key = signature and (signature, group.kind, gangs.is_whole(group))
        if key in self._no_victims and own is None:
            return None
        lifted = [*lifted, *self._own(group, batch)]
        resumed = bool(self._cluster.leaving and own and own.purpose is Purpose.EVICTION)
        plan = None
        for kind in (Evictable, GuaranteeBorrowers):
            victims = kind(
                self._cluster, self._profile, self._quota, self._reservations, group, growth, lifted
            )
            if victims.any() or (resumed and kind is Evictable):
                plan = self.plans.make(group, batch, victims, lifted)
            if plan or not settings.reclaim or not self._cluster.queues.guaranteed:
                break
        if plan and group.reclaimed and self._borrows_again(group, plan):
            return None
        if key and not (plan and plan.awaited):
            self._no_victims.add(key)
        return plan if plan and plan.awaited else None

    def waiting_plan(
        self, group: PodGroupInfo, batch: Sequence[PodInfo], lifted: Sequence[Reservation] = ()
    ) -> Plan | None:
        """Where the batch could go once running work has ended by itself."""
        lifted = list(dict.fromkeys([*lifted, *self._own(group, batch)]))
        return self.plans.make(
            group, batch, Ending(self._cluster, self._reservations, group, lifted), lifted
        )

    def fits_in_the_end(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> bool:
        """Whether the batch could start if nothing new did, and all that can end had ended."""
        return self.waiting_plan(group, batch, self._reservations.every()) is not None

    def fits_without_reservations(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> bool:
        reservations = self._reservations.every()
        with self._cluster.trial():
            for reservation in reservations:
                self._reservations.lift(reservation)
            return bool(reservations) and self._placer.place_batch(group, batch)

    def open_to(self, group: PodGroupInfo, growth: Amounts) -> list[Reservation]:
        """The claims that need not keep a group without pods from being admitted."""
        outranked = self._outranked(group, growth)
        return [
            reservation
            for reservation in self._reservations.every()
            if reservation.group is group
            or reservation in outranked
            or self._reservations.may_backfill(reservation, [group.run_time])
        ]

    def repair_plan(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Plan | None:
        """Claims by seniority stay as they are: if no replacement comes, they have lost nothing."""
        senior = [
            c for c in self._reservations.by_group.values() if c.purpose is Purpose.STARVATION
        ]
        return self.waiting_plan(group, batch, senior)

    def replan_displaced(self) -> None:
        while self._reservations.displaced:
            old = self._reservations.displaced.pop()
            group = old.group
            batch = [placement.member for placement in old.plan.placements]
            if group.podgroup is None or group.live or not gangs.still_waiting(group, batch):
                continue
            with self._cluster.guarded(group), suppress(UnfinishedError):  # a review finishes it
                if group not in self._reservations.by_group and (
                    plan := self.waiting_plan(group, batch)
                ):
                    self._reservations.grant(group, Purpose.STARVATION, plan, old)

    def _borrows_again(self, group: PodGroupInfo, plan: Plan) -> bool:
        """If it preempted its way back onto borrowed room, it would only be reclaimed again."""
        own = (m for m in plan.awaited.values() if m.group and m.group.queue is group.queue)
        more = excess(plan.growth, total(member.charge for member in own if not member.leaving))
        return self._quota.borrows(path_of(group)[:1], more, expecting=False)

    def _own(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> list[Reservation]:
        """The group's claims whose room is meant for this batch."""
        own = self._reservations.by_group.get(group)
        return [*([own] if own else []), *self._reservations.stage_for(group, batch)]

    def _attempt(
        self,
        group: PodGroupInfo,
        batch: Sequence[PodInfo],
        growth: Amounts,
        lifted: list[Reservation],
    ) -> Wait | None:
        signature = None if lifted else self._signature(group, batch)
        with self._cluster.trial() as trial:
            for reservation in lifted:
                self._reservations.lift(reservation)
            if refusal := self._quota.over_limit(group, growth):
                return refusal
            if signature in self._fit_errors:
                return NO_ROOM
            if refusal := self._place_within_quota(group, batch):
                if signature and refusal is NO_ROOM:
                    self._fit_errors.add(signature)
                return refusal
            self._prepare(batch)
            trial.keep()
        for reservation in lifted:
            self._reservations.restore(reservation)
        return None

    def _prepare(self, batch: Sequence[PodInfo]) -> None:
        """This is done within the trial, so that a plugin's error takes the whole batch back."""
        preparers = self._profile.preparers
        for member in batch:
            if not member.stand_in:
                member.prepared = tuple(p for each in preparers for p in each.prepare(member))

    def _place_within_quota(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Wait | None:
        before = group.charge
        with self._cluster.trial() as trial:
            if not self._placer.place_batch(group, batch):
                return NO_ROOM
            refusal = self._quota.overdrawn(group, batch, before)
            if refusal is None:
                trial.keep()
                return None
        least = self._quota.growth(group, batch).get(refusal.resource, 0)
        if refusal.queue and not self._quota.over_limit(group, {refusal.resource: least}):
            # The charge depends on where the pods go, as with cards of several sizes.

            def settle(pods: Sequence[PodInfo], within: Mask | None) -> bool:
                return self._placer.search(
                    pods, within, lambda: not self._quota.overdrawn(group, pods, before)
                )

            if self._placer.arrange(group, batch, settle):
                return None
        return refusal

    def _outranked(self, group: PodGroupInfo, growth: Amounts) -> list[Reservation]:
        """The claims whose room this group may take."""
        others = (
            reservation
            for reservation in self._reservations.every()
            if reservation.group is not group
        )
        return [reservation for reservation in others if self._outranks(group, growth, reservation)]

    def _outranks(self, group: PodGroupInfo, growth: Amounts, reservation: Reservation) -> bool:
        if reservation.purpose is Purpose.REPAIR:
            # Or broken gangs could each keep half the free room, and wait for the other to end.
            awaits_work = any(not member.leaving for member in reservation.plan.awaited.values())
            return awaits_work and gangs.is_broken(group)
        if reservation.purpose is Purpose.LATER_STAGE:
            yields = reservation.group.overdue and reservation.group.queue is not group.queue
            return yields and all(self._quota.below_share(group, name) for name in growth)
        if reservation.purpose is not Purpose.STARVATION:
            return False
        mine, theirs = group.queue, reservation.group.queue
        if mine is None or theirs is None or gangs.is_broken(group):
            return True
        if mine is theirs:
            return self._profile.settings.priorities and group.priority > reservation.group.priority
        if reservation.reserved.promised and all(
            self._quota.below_share(group, name) for name in growth
        ):
            # It holds room for pods that do not exist, beyond those that it waits to place.
            if self._cluster.now >= reservation.granted + KEPT_FOR:
                return True
            self._cluster.retry_at(reservation.granted + KEPT_FOR)
        any_more = dict.fromkeys(growth, 1)
        has_its_share = self._quota.borrows([theirs], dict.fromkeys(reservation.plan.growth, 1))
        if has_its_share and not self._quota.borrows([mine], any_more):
            return True
        if self._quota.borrows(path_of(group), growth):
            return False
        # With reclaim on, a gang that started on borrowed room would only be evicted again.
        more = reservation.plan.growth
        more = more if self._profile.settings.reclaim else dict.fromkeys(more, 0)
        return mine.priority > theirs.priority or self._quota.borrows([theirs], more)

    def _signature(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Hashable:
        """Equal for batches that fit in exactly the same cases; None if there is no telling."""
        if self._placer.arranges(group):
            return None
        if any(self._placer.has_pod_rules(member) for member in batch):
            return None
        fence = group.queue if self._profile.queue_filters else None
        return fence, len(batch), *(member.shape for member in batch)


def _run_times(batch: Sequence[PodInfo]) -> list[float | None]:
    """Nobody can tell when a later stage will start, and so when it will end."""
    return [None if member.stand_in else member.run_time for member in batch]
