"""Finds the reservations that keep a group waiting, and says whom and what they are for."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pyroclast.api.job import JOBS
from pyroclast.api.meta import split_key
from scheduler.engine.actions.consolidate.consolidations import Consolidations
from scheduler.engine.actions.moving.moves import MoveUnderWay
from scheduler.engine.reservations.reservations import Purpose, Reservation, Reservations
from scheduler.engine.reservations.resources import Reserved
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodGroupInfo

Holder = Reservation | MoveUnderWay

_NAMED = 3
_PURPOSES = {
    Purpose.STARVATION: "which has waited a long time",
    Purpose.EVICTION: "which has evicted pods so that it can start",
    Purpose.REPAIR: "which is replacing a lost pod",
    Purpose.LATER_STAGE: "which has a later stage to start",
}
_AFTER_MOVES = "which will start once pods have been moved"
_WAIT = "wait for that work to start"
_BACKFILL = ", or declare a runningEstimate short enough to end before it does"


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

    def describe(self, blame: Blame, reader: PodGroupInfo) -> str:
        """As `Job a, which has waited a long time; and for a job in queue b, which ...`."""
        parts = dict.fromkeys(self._describe(each, reader.namespace) for each in blame.named)
        others = blame.more or len(parts) < len(blame.named)
        return "; and for ".join([*parts, *(["other work"] if others else [])])

    def advice(self, blame: Blame) -> str:
        """A job can backfill only under one reservation, and only if its start is known."""
        first, *others = blame.named
        timed = isinstance(first, Reservation) and self.reservations.backfill_window(first)
        return f"{_WAIT}{_BACKFILL if timed and not others else ''}."

    def _describe(self, holder: Holder, namespace: str) -> str:
        if isinstance(holder, MoveUnderWay):
            theirs, name = split_key(holder.stored.pod)
            pod = f"pod {name}" if theirs == namespace else f"a pod in queue {holder.stored.queue}"
            return f"the replacement of {pod}, which is being moved"
        moved = holder.purpose is Purpose.EVICTION and self.consolidations.made(holder.group)
        purpose = _AFTER_MOVES if moved else _PURPOSES[holder.purpose]
        return f"{name_of(holder.group, namespace)}, {purpose}"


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


def name_of(group: PodGroupInfo, namespace: str) -> str:
    """The group as a user of that namespace may know it."""
    if group.namespace != namespace:
        return f"a job in queue {group.queue.name}" if group.queue else "a job of another namespace"
    owner = group.podgroup.metadata.controller if group.podgroup else None
    if owner and JOBS.is_target_of(owner):
        return f"Job {owner.name}"
    return f"PodGroup {split_key(group.key)[1]}"


def _order(holder: Holder, namespace: str) -> tuple[bool, float, str]:
    """It must not depend on when a reservation was last planned, or reasons would keep changing."""
    if isinstance(holder, MoveUnderWay):
        return split_key(holder.stored.pod)[0] != namespace, float("inf"), holder.stored.pod
    group = holder.group
    created = group.podgroup.metadata.created if group.podgroup else 0
    return group.namespace != namespace, created, group.key
