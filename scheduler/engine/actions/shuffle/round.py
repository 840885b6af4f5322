"""One plugin's round. It tries each removal in the open trial, under the rules for moved pods."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from scheduler.arrays import Mask
from scheduler.engine.actions.moving.movable import Movable, moves_with
from scheduler.engine.actions.moving.moves import Relocation
from scheduler.engine.actions.moving.relocation import relocate
from scheduler.engine.placement.placer import Placer
from scheduler.engine.protocols import Destinations
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import NOWHERE, PodGroupInfo, PodInfo


@dataclass
class Round:
    cluster: Cluster
    placer: Placer
    reservations: Reservations
    movable: Movable
    moves: list[tuple[Relocation, str]] = field(default_factory=list)
    evictions: list[tuple[PodInfo, str]] = field(default_factory=list)
    staying: list[tuple[PodInfo, str]] = field(default_factory=list)
    """One pod of each group that lost none of those named, with a message that says why."""
    _sources: dict[PodInfo, int] = field(default_factory=dict)
    """The row that each moved pod is really on."""
    _misfits: set[Hashable] = field(default_factory=set)
    """The kinds of pod, and the gangs, that have found no place."""
    _tries_left: int = 200
    """No group is scheduled during a round, so it ends after so many have found no place."""

    def __post_init__(self) -> None:
        self.moves_left = self.movable.budget.left()

    def evict(self, pods: Sequence[PodInfo], most: int | None, cause: str) -> None:
        gone, refusals = 0, dict[PodInfo, str]()
        for member in pods:
            if gone >= (1 if most is None else most) and (gone or refusals):
                break
            if member.row == NOWHERE or member in refusals:
                continue
            self.cluster.pacer.spend(0.2)
            unit = moves_with(member)
            if refusal := self._eviction_refusal(
                member, unit, None if most is None else most - gone
            ):
                refusals |= dict.fromkeys((member, *unit), refusal)
                continue
            for each in unit:
                self.cluster.remove(each)
                self.evictions.append((each, cause))
            gone += len(unit)
        if refusals and not gone:
            member, refusal = next(iter(refusals.items()))
            self.staying.append((member, f"It stays although {cause}, because it {refusal}."))

    def move(self, member: PodInfo, to: Destinations, cause: str) -> dict[PodInfo, int]:
        cluster, group = self.cluster, member.group
        cluster.pacer.spend(0.1)
        if group is None or group in self._misfits or not self._may_move(member):
            return {}
        unit = moves_with(member)
        key = (
            group if len(unit) > 1 else (self.placer.batch_key(group, unit) or member, group.queue)
        )
        if key in self._misfits:
            return {}
        if not self._may_move_together(group, unit):
            self._misfits.update([group] if len(unit) == group.live else ())
            return {}
        sources = {each: each.row for each in unit}
        with cluster.trial() as trial:
            for each in unit:
                cluster.remove(each)
            # What the old pods free is of no use to the new ones, which start before they end.
            settle = partial(self._settle, to, [*sources.values(), *self._sources.values()])
            if not (found := relocate(self.placer, self.movable.quota, group, unit, settle)):
                self._misfits.add(key)
                self._tries_left -= 1
                if not self._tries_left:
                    self.moves_left = 0
                return {}
            trial.keep()
        self._sources |= sources
        self.moves += [(relocation, cause) for relocation in found]
        self.moves_left -= len(unit)
        return sources

    def _eviction_refusal(self, member: PodInfo, unit: list[PodInfo], most: int | None) -> str:
        if most is not None and len(unit) > most:
            whole = "can go only with its gang, which " if len(unit) > 1 else ""
            return f"{whole}would exceed its group's disruption budget"
        for each in (member, *unit):
            if refusal := self.movable.eviction_refusal(each):
                return refusal if each is member else f"is needed by a pod that {refusal}"
        return self.movable.refusal_together(unit)

    def _may_move(self, member: PodInfo) -> bool:
        return not (
            member in self._sources
            or self.movable.refusal(member, None)
            or self.reservations.is_awaited(member, ())
            or self.cluster.is_tied(member)
        )

    def _may_move_together(self, group: PodGroupInfo, unit: list[PodInfo]) -> bool:
        """The pods that moved before stand in their new places, but will be down as well."""
        if len(unit) > self.moves_left or not all(map(self._may_move, unit)):
            return False
        down = [*self._sources, *unit]
        own = [each for each in down if each.group is group]
        if len(unit) < group.live and not gangs.is_ready(group, without=own):
            return False
        return not self.movable.refusal_together(down)

    def _settle(
        self, to: Destinations, vacated: list[int], batch: Sequence[PodInfo], within: Mask | None
    ) -> bool:
        allowed = np.ones(self.cluster.nodes.size, np.bool_) if within is None else within.copy()
        allowed[vacated] = False
        with self.cluster.trial() as trial:
            for member in batch:
                arrived = [each for each in batch if each.row != NOWHERE]
                if not self.placer.place(member, allowed & to(member, arrived)):
                    return False
            trial.keep()
        return True
