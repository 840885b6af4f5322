"""Finds the reservations that keep a group waiting, and says whom and what they are for."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pyroclast.api import references
from pyroclast.api.meta import split_key
from pyroclast.api.references import Ref
from pyroclast.api.remedies import Action, Remedy
from scheduler.engine.actions.consolidate.consolidations import Consolidations
from scheduler.engine.actions.moving.moves import MoveUnderWay
from scheduler.engine.reservations.reservations import Purpose, Reservation, Reservations
from scheduler.engine.reservations.resources import Reserved
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.naming import group_ref
from scheduler.engine.state.work import PodGroupInfo

Holder = Reservation | MoveUnderWay

_NAMED = 3
_PURPOSES = {
    Purpose.STARVATION: references.Purpose.STARVATION,
    Purpose.EVICTION: references.Purpose.EVICTION,
    Purpose.REPAIR: references.Purpose.REPAIR,
    Purpose.LATER_STAGE: references.Purpose.LATER_STAGE,
}
_OTHERS = references.Holder(Ref("Job"), references.Purpose.OTHER)


class Blame(NamedTuple):
    """Holders whose resources would together be enough for a group. It needs every one of them."""

    named: Sequence[Holder] = ()
    more: bool = False
    """Whether further holders are in its way as well."""


class Test(NamedTuple):
    """Whether a group could go ahead."""

    passes: Callable[[], bool]
    """It is called in a trial in which some reservations are lifted."""
    part: Callable[[Reserved], Reserved] = lambda reserved: reserved
    """What it depends on in a reservation."""
    bound: Callable[[Sequence[Reserved]], bool] = lambda _: True
    """A quick stand-in, which is false only if freeing these resources is not enough."""


@dataclass
class Holders:
    cluster: Cluster
    reservations: Reservations
    consolidations: Consolidations

    def every(self) -> list[Holder]:
        return [*self.reservations.every(), *self.consolidations.moves.under_way.values()]

    def in_the_way(self, group: PodGroupInfo, usable: Collection[Holder], test: Test) -> Blame:
        """Whose reservations must go, besides the `usable` ones, for the test to pass."""
        parts = {each: test.part(each.reserved) for each in self.every() if each.reserved}
        suspects = [h for h, p in parts.items() if h not in usable and (p.nodes or p.quota)]
        suspects.sort(key=lambda each: _order(each, group.namespace))

        def might_do(lifted: Sequence[Holder]) -> bool:
            return test.bound([parts[each] for each in (*usable, *lifted)])

        def does(lifted: Sequence[Holder]) -> bool:
            with self.cluster.trial():
                for each in (*usable, *lifted):
                    self.cluster.pacer.spend(0.05)
                    parts[each].apply_in_trial(self.cluster, -1)
                return test.passes()

        one_might_do = might_do(suspects[:1])
        if not suspects or not (one_might_do or might_do(suspects)):
            return Blame()
        # A trial is slow. Usually the bound is exact, and one trial confirms what it has found.
        guess = _narrow_down(suspects[:1] if one_might_do else suspects, might_do)
        if guess.named and not guess.more and does(guess.named):
            return guess
        if not does(suspects):
            return Blame()
        return _narrow_down(suspects, lambda lifted: might_do(lifted) and does(lifted))

    def describe(self, blame: Blame, reader: PodGroupInfo) -> tuple[references.Holder, ...]:
        parts = dict.fromkeys(self._describe(each, reader.namespace) for each in blame.named)
        others = blame.more or len(parts) < len(blame.named)
        return (*parts, _OTHERS) if others else tuple(parts)

    def remedies(self, blame: Blame) -> tuple[Remedy, ...]:
        """A job can backfill only under one reservation, and only if its start is known."""
        first, *others = blame.named
        timed = isinstance(first, Reservation) and self.reservations.backfill_window(first)
        backfill = [Remedy(Action.DECLARE_RUN_TIME)] if timed and not others else []
        return Remedy(Action.WAIT_TURN), *backfill

    def _describe(self, holder: Holder, namespace: str) -> references.Holder:
        if isinstance(holder, MoveUnderWay):
            theirs, name = split_key(holder.stored.pod)
            pod = Ref("Pod", name) if theirs == namespace else Ref("Pod", queue=holder.stored.queue)
            return references.Holder(pod, references.Purpose.MOVED_POD)
        moved = holder.purpose is Purpose.EVICTION and self.consolidations.made(holder.group)
        purpose = references.Purpose.MOVES if moved else _PURPOSES[holder.purpose]
        return references.Holder(group_ref(holder.group, namespace), purpose)


def _narrow_down(suspects: list[Holder], enough: Callable[[list[Holder]], bool]) -> Blame:
    """All the suspects are enough. Each one that is named ends the shortest list that is."""
    named: list[Holder] = []
    left = len(suspects)
    while left and not enough(named):
        if len(named) == _NAMED:
            return Blame(named, more=True)
        left = bisect_left(range(left), True, 1, key=lambda n: enough([*named, *suspects[:n]])) - 1
        named.insert(0, suspects[left])
    return Blame(named)


def _order(holder: Holder, namespace: str) -> tuple[bool, float, str]:
    """It must not depend on when a reservation was last planned, or reasons would keep changing."""
    if isinstance(holder, MoveUnderWay):
        return split_key(holder.stored.pod)[0] != namespace, float("inf"), holder.stored.pod
    group = holder.group
    created = group.podgroup.metadata.created if group.podgroup else 0
    return group.namespace != namespace, created, group.key
