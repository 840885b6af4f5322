"""The reasons of groups that have evicted pods, or will at a known time."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from pyroclast.api import wording
from pyroclast.api.references import MOST_NAMED, Ref, named
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait
from scheduler.engine.actions.consolidate.consolidations import Consolidations
from scheduler.engine.actions.eviction_delay import EvictionDelay
from scheduler.engine.actions.planning.node_search import UnfinishedError
from scheduler.engine.actions.preempt import Preempt
from scheduler.engine.profile import Profile
from scheduler.engine.protocols import Cooldown
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import ReasonDue
from scheduler.engine.state.naming import group_ref, pod_ref
from scheduler.engine.state.work import NOWHERE, Failure, PodGroupInfo, PodInfo

_GROUPS_PER_QUEUE = 8
"""Finding victims costs a plan, so it is done for only so many at the front of each queue."""
_KEPT_FOR = 10.0
_MOST_PLANS = 4
_NEXT_SLICE = 0.1


class _Foreseen(NamedTuple):
    planned: float
    at: float = 0.0
    victims: Sequence[PodInfo] = ()
    delayed: bool = False


class _Spared(NamedTuple):
    """Stands in for the cool-downs: it spares only the pods that are still protected at a time."""

    cooldowns: Sequence[Cooldown]
    at: float
    claimed: Collection[PodInfo]

    def spares(self, victims: Sequence[PodInfo]) -> bool:
        return any(each in self.claimed for each in victims) or self.last_end(victims) > self.at

    def last_end(self, victims: Sequence[PodInfo]) -> float:
        return max(each.protected_until(victim) for each in self.cooldowns for victim in victims)


class Evictions:
    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        reservations: Reservations,
        consolidations: Consolidations,
        preempt: Preempt,
        delay: EvictionDelay,
    ) -> None:
        self._cluster = cluster
        self._reservations = reservations
        self._consolidations = consolidations
        self._preempt = preempt
        self._delay = delay
        self._cooldowns = [each for each in profile.guards if isinstance(each, Cooldown)]
        self._other_guards = [each for each in profile.guards if not isinstance(each, Cooldown)]
        self._foreseen: dict[PodGroupInfo, _Foreseen] = {}

    def under_way(self, group: PodGroupInfo) -> Wait | None:
        if (reservation := self._reservations.eviction_of(group)) is None:
            return None
        left = list(reservation.plan.awaited.values())
        how = "moved" if self._consolidations.made(group) else "evicted"
        victims, more = _refs(left, group)
        summary = f"Pods are being {how} for it."
        if left:
            state = f"{wording.count(len(left), 'pod')} {'has' if len(left) == 1 else 'have'}"
            summary += f" {state} yet to terminate, of {named(victims, more=more)}."
        remedies = (Remedy(Action.WAIT_FOR_TERMINATION),)
        return Wait(Cause.EVICTING, summary, remedies=remedies, victims=victims)

    def to_come(
        self, group: PodGroupInfo, failure: Failure, ahead: int | None, *, asked: bool
    ) -> Wait | None:
        """For a group that waits out its eviction delay, or its victims' cool-down."""
        now = self._cluster.now
        if (delayed := self._delay.delayed.get(group)) and now < delayed.until:
            foreseen = _Foreseen(now, delayed.until, delayed.victims, delayed=True)
        elif (ahead or 0) < _GROUPS_PER_QUEUE and any(c.last_end() > now for c in self._cooldowns):
            foreseen = self._after_cooldown(group, failure.batch, asked=asked)
        else:
            if not asked:
                self._foreseen.pop(group, None)
            return None
        running = [each for each in foreseen.victims if each.row != NOWHERE]
        if not running or foreseen.at <= now:
            return None
        victims, more = _refs(running, group)
        own = all(each.group and each.group.queue is group.queue for each in running)
        seconds = math.ceil(foreseen.at - now)
        summary = f"It will {'preempt' if own else 'evict'} {named(victims, more=more)} "
        summary += f"in {wording.period(seconds)}, "
        if foreseen.delayed:
            summary += "unless other work ends first. It holds off because much work would be lost."
        else:
            summary += "when the cool-down ends."
        return Wait(
            Cause.EVICTING,
            summary,
            remedies=(Remedy(Action.WAIT_UNTIL, amount=seconds, until=math.ceil(foreseen.at)),),
            victims=victims,
            evicts_at=float(foreseen.at),
            underlying=failure.refusal.cause,
        )

    def _after_cooldown(
        self, group: PodGroupInfo, batch: Sequence[PodInfo], *, asked: bool
    ) -> _Foreseen:
        now = self._cluster.now
        self._foreseen = {
            other: each
            for other, each in self._foreseen.items()
            if other.failure and now < max(each.at, each.planned + _KEPT_FOR)
        }
        known = self._foreseen.get(group)
        if known is None or now > known.planned + (0 if asked else _KEPT_FOR):
            try:
                known = self._plan(group, batch)
                if not asked:
                    self._foreseen[group] = known
            except UnfinishedError:
                self._cluster.timers.set(ReasonDue(group), now + _NEXT_SLICE)
        return known or _Foreseen(now)

    def _plan(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> _Foreseen:
        """Look for victims whose cool-downs end ever sooner. Earlier groups keep theirs."""
        claimed = {
            victim
            for other, each in self._foreseen.items()
            if _turn(other) < _turn(group)
            for victim in each.victims
        }
        now, spared = self._cluster.now, _Spared(self._cooldowns, math.inf, claimed)
        best = _Foreseen(now)
        for _ in range(_MOST_PLANS):
            plan = self._preempt.foresee(group, batch, [*self._other_guards, spared])
            victims = [each for each in plan.awaited.values() if not each.leaving] if plan else []
            if not (plan and victims) or (end := spared.last_end(victims)) <= now:
                break
            due = self._delay.due(group, plan, end)
            best = _Foreseen(now, max(end, due), victims, delayed=due > end)
            spared = spared._replace(at=end - 0.001)
        return best


def _turn(group: PodGroupInfo) -> tuple[int, float, int]:
    return -group.priority, group.waiting_since, group.arrival


def _refs(victims: Iterable[PodInfo], reader: PodGroupInfo) -> tuple[tuple[Ref, ...], bool]:
    """The first few of the victims' groups, and whether there are more."""
    owners = list({member.group or member: None for member in victims})
    refs = (
        pod_ref(each, reader.namespace)
        if isinstance(each, PodInfo)
        else group_ref(each, reader.namespace)
        for each in owners[:MOST_NAMED]
    )
    return tuple(refs), len(owners) > MOST_NAMED
