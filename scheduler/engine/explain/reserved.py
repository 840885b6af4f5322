"""The reasons of groups that would be admitted or placed if it were not for reservations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from pyroclast.api.references import held_for
from pyroclast.api.waits import Cause, Wait
from scheduler.engine.actions.enqueue import Enqueue
from scheduler.engine.actions.takeover import Takeover
from scheduler.engine.explain.holders import Blame, Holders, Test
from scheduler.engine.explain.slot_bound import SlotBound
from scheduler.engine.placement.placer import Placer
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.resources import Reserved
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import ACCOUNT_LIMITS, PodGroupInfo, PodInfo, excess, total


@dataclass
class HeldBack:
    """Each method returns None unless reservations alone stand behind that refusal."""

    cluster: Cluster
    placer: Placer
    quota: Quota
    takeover: Takeover
    enqueue: Enqueue
    holders: Holders

    def from_nodes(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Wait | None:
        """For pods that found no nodes."""
        if not self.holders.every():  # this spares building the bound
            return None
        fits = partial(self.placer.place_batch, group, batch)
        blame = self._blame(group, batch, Test(fits, _on_nodes, SlotBound(self.cluster, batch)))
        return self._room_held(group, blame, "It would fit")

    def from_admission(self, group: PodGroupInfo) -> Wait | None:
        """For a group that is not admitted because too little is left for new work."""
        need = self.quota.growth(group, ())

        def admitted(freed: Sequence[Reserved] = ()) -> bool:
            more = total(each.amounts(self.cluster) for each in freed)
            return self.enqueue.shortage(excess(need, more)) is None

        def has_slots_too(freed: Sequence[Reserved]) -> bool:
            return admitted(freed) and self.enqueue.slices.are_enough(group, freed)

        blame = self._blame(group, (), Test(admitted, _on_nodes, has_slots_too))
        return self._room_held(group, blame, "It would be admitted")

    def by_limit(self, group: PodGroupInfo, batch: Sequence[PodInfo], refusal: Wait) -> Wait | None:
        """For a limit, or `RoomPromised`. The reason's code stays as it is."""
        growth, before = self.quota.growth(group, batch), group.charge

        def within_limits() -> bool:
            return self.quota.refusal(group, batch, growth, expecting=not batch) is None

        def starts() -> bool:
            placed = within_limits() and self.placer.place_batch(group, batch)
            return placed and self.quota.overdrawn(group, batch, before) is None

        if refusal.cause is Cause.PROMISED:
            blame = self._blame(group, batch, Test(starts))
        elif not (held := self._held_quota(group, refusal)) or held < refusal.short_by:
            return None
        else:
            blame = self._blame(group, batch, Test(within_limits, _in_queues))
            if batch and not blame.named:  # its charge may depend on the GPUs that it gets
                blame = self._blame(group, batch, Test(starts))
        if not blame.named:
            return None
        holders = self.holders.describe(blame, group)
        reserved = f"What it lacks is not in use, but reserved for {held_for(holders)}."
        return replace(refusal, summary=f"{refusal.summary} {reserved}", reserved_for=holders)

    def _held_quota(self, group: PodGroupInfo, refusal: Wait) -> int:
        if refusal.cause in ACCOUNT_LIMITS:  # what is reserved of another model may do as well
            return refusal.short_by * any(any(each.held.values()) for each in group.accounts)
        queue = self.cluster.queues.by_name.get(refusal.queue)
        return queue.held.get(refusal.resource, 0) if queue else 0

    def _room_held(self, group: PodGroupInfo, blame: Blame, opening: str) -> Wait | None:
        if not blame.named:
            return None
        holders, remedies = self.holders.describe(blame, group), self.holders.remedies(blame)
        summary = f"{opening}, but the free resources are reserved for {held_for(holders)}."
        return Wait(Cause.ROOM_HELD, summary, remedies=remedies, reserved_for=holders)

    def _blame(self, group: PodGroupInfo, batch: Sequence[PodInfo], test: Test) -> Blame:
        """The reservations that the group may take are not in its way."""
        if not self.holders.every():
            return Blame()
        takeover, growth = self.takeover, self.quota.growth(group, batch)
        usable = {*takeover.own(group, batch), *takeover.outranked(group, growth)}
        if not batch:
            usable.update(takeover.for_backfill(group, group.run_time))
        return self.holders.in_the_way(group, usable, test)


def _on_nodes(reserved: Reserved) -> Reserved:
    return Reserved(reserved.nodes, reserved.devices)


def _in_queues(reserved: Reserved) -> Reserved:
    return Reserved(quota=reserved.quota, accounts=reserved.accounts)
