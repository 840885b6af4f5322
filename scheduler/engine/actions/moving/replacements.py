"""Recognises the pods that replace moved pods, and puts them in the places reserved for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from pyroclast.api.quantity import Amounts
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait
from scheduler.arrays import Mask
from scheduler.engine.actions.allocate import Prepared
from scheduler.engine.actions.moving.budget import owner_of
from scheduler.engine.actions.moving.moves import Moves, MoveUnderWay
from scheduler.engine.placement.fit import Fit
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.resources import usage_of
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import (
    Change,
    Failure,
    PodGroupInfo,
    PodInfo,
    excess,
    path_of,
    total,
)

_DEVICE_CHOICES = 32
_OLD_POD_REMAINS = Wait(
    Cause.EVICTING,
    "It replaces a pod that is being moved, and needs what the moved pods have yet to free.",
    remedies=(Remedy(Action.WAIT_FOR_TERMINATION),),
)

_Matches = dict[PodInfo, MoveUnderWay]


@dataclass
class Replacements:
    cluster: Cluster
    profile: Profile
    placer: Placer
    quota: Quota
    moves: Moves

    def place(self, group: PodGroupInfo) -> Prepared | Failure | None:
        """None if the group has no replacements to place, and is scheduled like any other.

        Replacements need no admission and wait in no line, since their work was running.
        """
        matches = self._match(group)
        if not matches or self.quota.barred(group, repairing=True):
            return None
        if not (batch := _batch(group, matches)):
            return None
        matches = {member: matches[member] for member in batch if member in matches}
        if prepared := self._place(group, batch, matches):
            for member, move in matches.items():
                self.moves.hand_over(move, member)
            return prepared
        if self.moves.awaits_termination():
            self.moves.held_up[group] = None
            return Failure(_OLD_POD_REMAINS, batch, Change.NONE)
        return self._place_elsewhere(group, batch, matches)

    def _match(self, group: PodGroupInfo) -> _Matches:
        moves, matches = self.moves, {}
        unmatched = [m for m in moves.under_way.values() if m.reserved and not moves.staying(m.uid)]
        owners = {move.stored.owner for move in unmatched}
        for member in self.cluster.pacer.each(group.waiting.values(), 0.01):
            if owner_of(member) in owners:
                mine = [move for move in unmatched if move.could_be_replaced_by(member)]
                if mine:
                    matches[member] = min(mine, key=partial(_difference, member))
                    unmatched.remove(matches[member])
        return matches

    def _place(
        self, group: PodGroupInfo, batch: list[PodInfo], matches: _Matches
    ) -> Prepared | None:
        cluster, before = self.cluster, group.charge
        reserved = [move.reserved for move in matches.values() if move.reserved]
        stand_ins = [move.stand_in for move in matches.values() if move.stand_in]
        with cluster.trial() as trial:
            for each in reserved:
                each.apply_in_trial(cluster, -1)
            for stand_in in stand_ins:
                self.moves.stand_ins.lift(stand_in)
            placed = self.placer.arrange(group, batch, partial(self._settle, matches))
            if not placed or self._lacks_quota(group, batch, before, matches):
                return None
            preparers = self.profile.preparers
            prepared = {m: tuple(p for each in preparers for p in each.prepare(m)) for m in batch}
            trial.keep()
        for each in reserved:
            each.apply(cluster, 1)
        for stand_in in stand_ins:
            self.moves.stand_ins.restore(stand_in)
        return prepared

    def _lacks_quota(
        self, group: PodGroupInfo, batch: list[PodInfo], before: Amounts, matches: _Matches
    ) -> bool:
        """Quota that was reserved is the pods', whatever has been promised to others since."""
        path, grown = path_of(group), excess(group.charge, before)
        moves = [move.stored for move in matches.values() if move.stored.queue == path[0].name]
        if self.profile.limits or excess(grown, total(move.quota for move in moves)):
            return self.quota.overdrawn(group, batch, before) is not None
        limits = [(queue.charged, queue.capability) for queue in path]
        limits += [(account.charged, account.limits) for account in group.accounts]
        return any(
            charged.get(name, 0) > limit
            for charged, most in limits
            for name, limit in most.items()
            if name in grown
        )

    def _place_elsewhere(
        self, group: PodGroupInfo, batch: list[PodInfo], matches: _Matches
    ) -> Prepared | None:
        """The places do not suit the new pods. They still go first, wherever they fit."""
        for move in matches.values():
            self.moves.end(move, "has a replacement that could not use the reserved place")
        return self._place(group, batch, {})

    def _settle(self, matches: _Matches, batch: Sequence[PodInfo], within: Mask | None) -> bool:
        with self.cluster.trial() as trial:
            for member in batch:
                if member in matches and not self._take_place(member, matches[member], within):
                    return False
            if placed := self.placer.settle([m for m in batch if m not in matches], within):
                trial.keep()
        return placed

    def _take_place(self, member: PodInfo, move: MoveUnderWay, within: Mask | None) -> bool:
        """If the reserved devices are not among the choices, free ones that are as good are."""
        row = self.cluster.nodes.rows[move.stored.node]
        if (within is not None and not within[row]) or not self.placer.fits_on(member, row):
            return False
        reserved = {device for _, device, _ in move.stored.devices}
        ways = Fit(self.cluster.nodes).assignments(member.shape, row, _DEVICE_CHOICES)
        way = max(ways, key=lambda way: sum(at[2] in reserved for at, _ in usage_of(row, way)))
        self.cluster.place(member, row, way)
        return True


def _difference(member: PodInfo, move: MoveUnderWay) -> tuple[bool, bool]:
    return member.pod.key != move.stored.pod, member.shape.request != move.stored.request


def _batch(group: PodGroupInfo, matches: _Matches) -> list[PodInfo] | None:
    """The pods that must be placed together, if there is a replacement among them."""
    if gangs.is_ready(group):
        batches = gangs.extra_batches(group)
        return next((each for each in batches if not matches.keys().isdisjoint(each)), None)
    others = (member for member in group.waiting.values() if member not in matches)
    return gangs.minimum_batch(group, [*matches, *others])
