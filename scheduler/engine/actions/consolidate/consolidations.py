"""Carries out plans, and remembers each until its group has started. A restart resumes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pyroclast.api.scheduler_state import CONSOLIDATIONS, Records, StoredConsolidation
from scheduler.engine.actions.consolidate.planner import Consolidation
from scheduler.engine.actions.moving.movable import Movable
from scheduler.engine.actions.moving.moves import Moves
from scheduler.engine.placement.placer import Placer
from scheduler.engine.reservations.reservations import Plan, Purpose, Reservations
from scheduler.engine.reservations.resources import placement_of
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import GroupChanged
from scheduler.engine.state.work import NOWHERE, PodGroupInfo, PodInfo, excess

ACTION = "consolidate"


@dataclass
class Consolidations:
    cluster: Cluster
    placer: Placer
    reservations: Reservations
    movable: Movable
    moves: Moves
    stored: dict[str, StoredConsolidation] = field(default_factory=dict)
    """By the key of the group."""
    _plans: dict[str, Plan] = field(default_factory=dict)
    _unstored: bool = False

    def begin(self, group: PodGroupInfo, consolidation: Consolidation) -> None:
        """Reserve the moved pods' new places, and for the group what they free."""
        plan, earlier = consolidation.plan, self.stored.get(group.key)
        for relocation in consolidation.relocations:
            self.moves.begin(relocation, ACTION, group)
        self.stored[group.key] = StoredConsolidation(
            uid=group.podgroup.metadata.uid if group.podgroup else "",
            pod=plan.placements[0].uid,
            victims=list(plan.awaited),
            at=self.cluster.now,
            tries=earlier.tries + 1 if earlier else 1,
        )
        self._grant(group, plan)

    def made(self, group: PodGroupInfo) -> bool:
        """Whether the group has a reservation for which pods were moved."""
        own = self.reservations.eviction_of(group)
        return own is not None and own.plan is self._plans.get(group.key)

    def review(self) -> None:
        for key, stored in list(self.stored.items()):
            group, pod = self._group(key), self.cluster.members.get(stored.pod)
            if not group or (pod and pod.bound) or (gangs.is_ready(group) and _all_bound(group)):
                del self.stored[key]
            elif stored.victims and not self.made(group):
                stored.victims = []
            else:
                continue
            self._plans.pop(key, None)
            self._unstored = True

    def records(self) -> Records:
        """The record to store, if it has changed since the last call."""
        unstored, self._unstored = self._unstored, False
        return CONSOLIDATIONS.record(self.stored) if unstored else {}

    def restore(self, records: Records) -> None:
        """Call this once the moves are restored, so that their places are out of reach."""
        self.stored = CONSOLIDATIONS.read(records)
        for key, stored in self.stored.items():
            if stored.victims and (group := self._group(key)):
                with self.cluster.guarded(group):
                    self._resume(group, stored)

    def _resume(self, group: PodGroupInfo, stored: StoredConsolidation) -> None:
        """Pods that have not been deleted yet stay, unless the whole plan still holds."""
        found = filter(None, map(self.cluster.members.get, stored.victims))
        victims = [member for member in found if member.row != NOWHERE]
        staying = [member for member in victims if not member.leaving]
        if not self.moves.have_their_places(staying) or self.movable.refusal_together(staying):
            return
        first = self.cluster.members.get(stored.pod)
        if batch := first and first.uid in group.waiting and _batch_with(group, first):
            plan = self._plan(group, batch, victims)
            for member in staying if plan else ():
                self.moves.evict(member, ACTION, group)
            if plan:
                self._grant(group, plan)

    def _plan(
        self, group: PodGroupInfo, batch: Sequence[PodInfo], victims: list[PodInfo]
    ) -> Plan | None:
        before = group.charge
        with self.cluster.trial():
            for member in victims:
                self.cluster.remove(member)
            if not self.placer.place_batch(group, batch):
                return None
            awaited = {member.uid: member for member in victims}
            return Plan(list(map(placement_of, batch)), excess(group.charge, before), awaited)

    def _grant(self, group: PodGroupInfo, plan: Plan) -> None:
        self.reservations.grant(group, Purpose.EVICTION, plan)
        self._plans[group.key], self._unstored = plan, True
        self.cluster.emit(GroupChanged(group))

    def _group(self, key: str) -> PodGroupInfo | None:
        group = self.cluster.groups.get(key)
        same = group and group.podgroup and group.podgroup.metadata.uid == self.stored[key].uid
        return group if same else None


def _all_bound(group: PodGroupInfo) -> bool:
    return not group.waiting and all(member.bound for member in group.placed.values())


def _batch_with(group: PodGroupInfo, first: PodInfo) -> list[PodInfo] | None:
    if gangs.is_ready(group):
        return next((each for each in gangs.extra_batches(group) if first in each), None)
    return gangs.minimum_batch(group, dict.fromkeys((first, *group.waiting.values())))
