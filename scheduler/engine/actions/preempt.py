"""Preemption and reclaim: evicting pods if, and only if, a whole batch will then fit."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from pyroclast.api.quantity import Amounts
from scheduler.engine.actions.eviction_delay import EvictionDelay
from scheduler.engine.actions.planning.candidates import Evictable, GuaranteeBorrowers
from scheduler.engine.actions.planning.plans import Plans
from scheduler.engine.actions.takeover import Takeover
from scheduler.engine.decisions import Decision, Evict
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.protocols import VictimGuard
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Plan, Purpose, Reservation, Reservations
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodGroupInfo, PodInfo, excess, path_of, total


class Preemption(NamedTuple):
    plan: Plan
    outranked: Sequence[Reservation] = ()
    """Other groups' reservations, which the plan takes over."""


class Preempt:
    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        quota: Quota,
        placer: Placer,
        reservations: Reservations,
        takeover: Takeover,
        plans: Plans,
        delay: EvictionDelay,
        decide: Callable[[Decision], None],
    ) -> None:
        self._cluster = cluster
        self._profile = profile
        self._quota = quota
        self._placer = placer
        self._reservations = reservations
        self._takeover = takeover
        self._plans = plans
        self._delay = delay
        self._decide = decide
        self._found_no_victims: set[Hashable] = set()

    def forget_failures(self) -> None:
        """Something has happened that could give a batch new victims."""
        self._found_no_victims.clear()

    def forget(self, group: PodGroupInfo) -> None:
        """The group no longer waits to start."""
        self._delay.forget(group)

    def plan(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Preemption | None:
        """A group whose victims are still terminating keeps the plan that it has."""
        if (own := self._reservations.eviction_of(group)) and own.plan.awaited:
            return Preemption(own.plan)
        if not self._may_evict(group, batch) or self._delay.keeps_its_plan(group):
            return None
        growth = self._quota.growth(group, batch)
        outranked = self._takeover.outranked(group, growth)
        plan = self._plan(group, batch, growth, outranked)
        if self._delay.applies(group, None if own else plan):
            return None
        return Preemption(plan, outranked) if plan and self._is_approved(group, plan) else None

    def could_free_quota(self, group: PodGroupInfo) -> bool:
        """Whether a group without pods could evict enough for its `minResources`."""
        if not self._may_evict(group, ()):
            return False
        growth = self._quota.growth(group, ())
        return self._plan(group, (), growth, self._takeover.outranked(group, growth)) is not None

    def foresee(
        self, group: PodGroupInfo, batch: Sequence[PodInfo], guards: Sequence[VictimGuard]
    ) -> Plan | None:
        """The plan that the group would have if only these guards protected pods."""
        if not self._may_evict(group, batch):
            return None
        growth = self._quota.growth(group, batch)
        plan = self._search(group, batch, growth, self._takeover.outranked(group, growth), guards)
        return None if plan and group.reclaimed and self._borrows_again(group, plan) else plan

    def evict(self, group: PodGroupInfo, preemption: Preemption) -> None:
        """Order the evictions, and reserve what they free for the group."""
        plan, outranked = preemption
        if (own := self._reservations.by_group.get(group)) and own.plan is plan:
            return
        rows = {placement.row for placement in plan.placements}
        self._takeover.displace(group, outranked, rows, plan.awaited.keys())
        running = {victim.group for victim in plan.awaited.values() if not victim.leaving}
        for victim in plan.awaited.values():
            if not victim.leaving:
                self._cluster.mark_leaving(victim)
                self._decide(eviction(victim, group))
                if victim.group and victim.group.queue is not group.queue:
                    victim.group.reclaimed = True
        for victim_group in dict.fromkeys(victim.group for victim in plan.awaited.values()):
            if victim_group and not victim_group.live:
                self._reservations.reserve_stages(victim_group, None)
                victim_group.times_evicted += victim_group in running
        self._reservations.grant(group, Purpose.EVICTION, plan)

    def _is_approved(self, group: PodGroupInfo, plan: Plan) -> bool:
        places = {each.member: each.row for each in plan.placements if not each.member.stand_in}
        victims = list(plan.awaited.values())
        return all(a.consents(group, places, victims) for a in self._profile.eviction_approvers)

    def _may_evict(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> bool:
        settings = self._profile.settings
        return (
            (settings.preempt or settings.reclaim)
            and group.may_evict
            and all(member.pod.spec.preemption_policy != "Never" for member in batch)
        )

    def _may_preempt(self, batch: Sequence[PodInfo]) -> bool:
        return all(rule.may_preempt(batch) for rule in self._profile.preemption_rules)

    def _plan(
        self,
        group: PodGroupInfo,
        batch: Sequence[PodInfo],
        growth: Amounts,
        outranked: Sequence[Reservation],
    ) -> Plan | None:
        own = self._reservations.by_group.get(group)
        batch_key = self._placer.batch_key(group, batch)
        key = batch_key and (batch_key, group.kind, gangs.is_ready(group), self._may_preempt(batch))
        if any(each.remark(group) for each in self._profile.eviction_approvers):
            key = None  # an equal group may have victims that this one has not
        if key in self._found_no_victims and own is None:
            return None
        plan = self._search(group, batch, growth, outranked, self._profile.guards)
        if plan and group.reclaimed and self._borrows_again(group, plan):
            return None
        if key and not (plan and plan.awaited):
            self._found_no_victims.add(key)
        return plan if plan and plan.awaited else None

    def _search(
        self,
        group: PodGroupInfo,
        batch: Sequence[PodInfo],
        growth: Amounts,
        outranked: Sequence[Reservation],
        guards: Sequence[VictimGuard],
    ) -> Plan | None:
        cluster, profile, reservations = self._cluster, self._profile, self._reservations
        lifted = [*outranked, *self._takeover.own(group, batch)]
        resumed = bool(cluster.leaving and reservations.eviction_of(group))
        plan, foreseen = None, guards is not profile.guards
        may_preempt = self._may_preempt(batch)
        for source in (Evictable, GuaranteeBorrowers):
            victims = source(
                cluster,
                profile,
                self._quota,
                reservations,
                group,
                growth,
                lifted,
                guards,
                may_preempt,
            )
            if victims.any() or (resumed and source is Evictable):
                plan = self._plans.make(group, batch, victims, lifted, foreseen=foreseen)
            if plan or not profile.settings.reclaim or not cluster.queues.guaranteed:
                break
        return plan

    def _borrows_again(self, group: PodGroupInfo, plan: Plan) -> bool:
        """Whether the plan exceeds the queue's share, so that it would be reclaimed again."""
        own = (m for m in plan.awaited.values() if m.group and m.group.queue is group.queue)
        more = excess(plan.growth, total(member.charge for member in own if not member.leaving))
        return self._quota.shares.borrows(path_of(group)[:1], more, expecting=False)


def eviction(victim: PodInfo, beneficiary: PodGroupInfo) -> Evict:
    queue = beneficiary.queue
    action = "preempt" if victim.group and victim.group.queue is queue else "reclaim"
    owner = beneficiary.podgroup.metadata.controller if beneficiary.podgroup else None
    return Evict(victim.pod, action, beneficiary.key, queue.name if queue else "", owner=owner)
