"""Placing a batch of pods on free resources, or on reserved ones that the group may use."""

from collections.abc import Hashable, Sequence

from pyroclast.api.quantity import Amounts
from pyroclast.api.waits import Cause, Wait
from scheduler.arrays import Mask
from scheduler.engine.actions.enqueue import Enqueue
from scheduler.engine.actions.evictors import WaitingEvictors
from scheduler.engine.actions.other_devices import OtherDevices
from scheduler.engine.actions.takeover import Takeover
from scheduler.engine.decisions import Patch
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Reservation, Reservations
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import ACCOUNT_LIMITS, NO_NODES, Failure, PodGroupInfo, PodInfo

Prepared = dict[PodInfo, tuple[Patch, ...]]
"""The placed pods, each with what plugins need written before its bind."""


class Allocate:
    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        quota: Quota,
        placer: Placer,
        reservations: Reservations,
        takeover: Takeover,
        enqueue: Enqueue,
        evictors: WaitingEvictors,
    ) -> None:
        self._cluster = cluster
        self._profile = profile
        self._quota = quota
        self._placer = placer
        self._reservations = reservations
        self._takeover = takeover
        self._enqueue = enqueue
        self._evictors = evictors
        self.other_devices = OtherDevices(cluster, quota, placer)
        self._found_no_nodes: set[Hashable] = set()

    def forget_failures(self) -> None:
        """Something has happened that could let a batch fit."""
        self._found_no_nodes.clear()

    def place(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Prepared | Failure:
        """Put the whole batch on nodes, or leave no trace and return why not."""
        growth = self._quota.growth(group, batch)
        if failure := self.must_yield(group, growth):
            return failure._replace(batch=batch)
        own = self._takeover.own(group, batch)
        result = self._place(group, batch, growth, own)
        if not isinstance(result, Wait):
            return result
        failure = Failure(result, batch)
        if result.cause.standing:
            return failure
        # Backfill borrows nothing under a user's limit: see `Reserved.for_backfill`.
        run_time = None if result.cause is Cause.USER_LIMIT else _run_time(batch)
        for reservation in self._takeover.for_backfill(group, run_time):
            result = self._place(group, batch, growth, [*own, reservation])
            if not isinstance(result, Wait):
                self._reservations.add_backfill(reservation, batch)
                return result
        if outranked := self._takeover.outranked(group, growth):
            result = self._place(group, batch, growth, [*own, *outranked])
            if not isinstance(result, Wait):
                self._takeover.displace(group, outranked, {member.row for member in batch})
                return result
        return failure

    def must_yield(self, group: PodGroupInfo, growth: Amounts) -> Failure | None:
        has_its_turn = group.placing_again or group in self._reservations.by_group
        if has_its_turn or gangs.is_below_minimum(group):
            return None
        return self._enqueue.must_yield(group, growth) or self._evictors.refusal(group, growth)

    def other_minimum(self, group: PodGroupInfo, batch: list[PodInfo]) -> list[PodInfo] | None:
        """Another set of pods that meets the gang's minimum and fits, trying small pods first."""
        placer = self._placer
        if len(batch) == len(group.waiting):
            return None
        if len({placer.fit_key(member) for member in group.waiting.values()}) == 1:
            return None
        easiest = reversed(placer.hardest_first(list(group.waiting.values())))
        with self._cluster.trial():
            fitting = [member for member in easiest if placer.place(member)]
        other = gangs.minimum_batch(group, fitting)
        return other if other and set(other) != set(batch) else None

    def equivalence_key(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Hashable:
        """A key that is equal for two batches of one group if either fits when the other does."""
        confined, later = gangs.confined_subgroup(batch[0]), batch[0].role in group.later
        return confined, later, *map(self._placer.fit_key, batch)

    def _place(
        self,
        group: PodGroupInfo,
        batch: Sequence[PodInfo],
        growth: Amounts,
        lifted: list[Reservation],
    ) -> Prepared | Wait:
        """`lifted` are the reservations whose resources the batch may use."""
        key = None if lifted else self._placer.batch_key(group, batch)
        with self._cluster.trial() as trial:
            for reservation in lifted:
                self._reservations.lift(reservation)
            if refusal := self._quota.refusal(group, batch, growth):
                return refusal
            if key in self._found_no_nodes:
                return NO_NODES
            if refusal := self._place_within_quota(group, batch):
                if key and refusal is NO_NODES:
                    self._found_no_nodes.add(key)
                return refusal
            # This is within the trial, so that a plugin's error takes the whole batch back.
            prepared = {member: self._prepare(member) for member in batch if not member.stand_in}
            trial.keep()
        for reservation in lifted:
            self._reservations.restore(reservation)
        return prepared

    def _prepare(self, member: PodInfo) -> tuple[Patch, ...]:
        return tuple([patch for each in self._profile.preparers for patch in each.prepare(member)])

    def _place_within_quota(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Wait | None:
        before = group.charge
        with self._cluster.trial() as trial:
            if not self._placer.place_on_any_gpus(group, batch):
                return NO_NODES
            refusal = self._quota.overdrawn(group, batch, before)
            if refusal is None:
                trial.keep()
                return None
        if refusal.cause in ACCOUNT_LIMITS:
            return refusal  # the placer has looked for other GPUs already
        if self.other_devices.concerns(refusal):
            return self.other_devices.place(group, batch, refusal)
        least = self._quota.growth(group, batch).get(refusal.resource, 0)
        if refusal.queue and not self._quota.over_limit(group, {refusal.resource: least}):
            # The charge depends on where the pods go, as with GPUs of several sizes.

            def settle(pods: Sequence[PodInfo], within: Mask | None) -> bool:
                return self._placer.search(
                    pods, within, lambda: not self._quota.overdrawn(group, pods, before)
                )

            if self._placer.arrange(group, batch, settle):
                return None
        return refusal


def _run_time(batch: Sequence[PodInfo]) -> float | None:
    """The longest of the pods' run times. Nobody can tell when a later stage will end."""
    longest = 0.0
    for member in batch:
        if member.stand_in or (seconds := member.run_time) is None:
            return None
        longest = max(longest, seconds)
    return longest
