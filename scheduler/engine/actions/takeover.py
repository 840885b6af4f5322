"""Which reservations one group may use: its own, those that it outranks, and by backfill."""

from collections.abc import Sequence, Set

from pyroclast.api.quantity import Amounts
from scheduler.engine.profile import Profile
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Purpose, Reservation, Reservations
from scheduler.engine.reservations.resources import Reserved
from scheduler.engine.reservations.yielding import terms_of
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import is_requested
from scheduler.engine.state.work import PodGroupInfo, PodInfo, path_of


class Takeover:
    def __init__(
        self, cluster: Cluster, profile: Profile, quota: Quota, reservations: Reservations
    ) -> None:
        self._cluster = cluster
        self._settings = profile.settings
        self._has_limit_plugins = bool(profile.limits)
        self._quota = quota
        self._shares = quota.shares
        self._reservations = reservations

    def own(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> list[Reservation]:
        """The group's reservations that are meant for this batch."""
        own = self._reservations.by_group.get(group)
        return [*([own] if own else []), *self._reservations.stage_for(group, batch)]

    def outranked(self, group: PodGroupInfo, growth: Amounts) -> list[Reservation]:
        """The reservations that the group may take away from their owners."""
        others = (each for each in self._reservations.contestable() if each.group is not group)
        return [each for each in others if self._outranks(group, growth, each)]

    def for_backfill(self, group: PodGroupInfo, run_time: float | None) -> list[Reservation]:
        """The reservations whose owners cannot start before pods of this run time would end."""
        reservations = self._reservations
        others = (each for each in reservations.by_group.values() if each.group is not group)
        return [each for each in others if reservations.may_backfill(each, run_time)]

    def displace(
        self,
        group: PodGroupInfo,
        outranked: Sequence[Reservation],
        rows: Set[int],
        victims: Set[str] = frozenset(),
    ) -> None:
        """Displace only the reservations that are in the way, since planning them again is slow.

        The group takes nodes in `rows`, and evicts the pods whose UIDs are `victims`.
        """
        cluster = self._cluster
        limited = [queue for queue in path_of(group) if self._quota.limits(queue)]
        promises = bool(cluster.queues.guaranteed) or any(
            value
            for promised in (cluster.promised, cluster.queues.root.surplus)
            for name, value in promised.items()
            if is_requested(name)
        )
        for each in outranked:
            reserved = each.reserved
            if (
                promises
                or self._has_limit_plugins
                or not rows.isdisjoint(reserved.nodes)
                or not victims.isdisjoint(each.plan.awaited)
                or any(queue in reserved.quota for queue in limited)
                or any(account in reserved.accounts for account in group.accounts)
            ):
                self._reservations.displace(each)

    def for_admission(self, group: PodGroupInfo, growth: Amounts) -> list[Reserved]:
        """All that is reserved, and that the group could use once it has pods."""
        reservations = self._reservations
        own = filter(None, (reservations.by_group.get(group), reservations.stages.get(group)))
        taken = dict.fromkeys((*own, *self.outranked(group, growth)))
        backfilled = (r for r in self.for_backfill(group, group.run_time) if r not in taken)
        return [*(r.reserved for r in taken), *(r.reserved.for_backfill() for r in backfilled)]

    def _outranks(self, group: PodGroupInfo, growth: Amounts, reservation: Reservation) -> bool:
        purpose, shares = reservation.purpose, self._shares
        mine, theirs = group.queue, reservation.group.queue
        if purpose is Purpose.EVICTION:
            return False
        if purpose is Purpose.REPAIR:
            # Otherwise two such gangs could each keep half of what is free, and wait for the other.
            awaits_work = any(not member.leaving for member in reservation.plan.awaited.values())
            return awaits_work and gangs.is_below_minimum(group)
        if purpose is Purpose.STARVATION and (not theirs or gangs.is_below_minimum(group)):
            return True
        terms = terms_of(reservation, self._cluster, shares, self._settings)
        if mine is theirs or mine is None:
            return group.priority > terms.priority_in_own_queue
        if terms.holding_less_than_share and all(shares.below_share(group, r) for r in growth):
            return True
        if terms.below_share and not shares.borrows([mine], dict.fromkeys(growth, 1)):
            return True
        return mine.priority > terms.within_share_above and not shares.borrows(
            path_of(group), growth
        )
