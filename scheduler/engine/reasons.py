"""Keeping each waiting group's reason up to date, without spending much on it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from pyroclast.api.waits import Cause, Wait
from scheduler.engine import gangs
from scheduler.engine.admission import Admission
from scheduler.engine.allocation import NO_ROOM, Allocation
from scheduler.engine.claims import Claims, Purpose, expected_start
from scheduler.engine.cluster import Cluster
from scheduler.engine.misfits import Misfits
from scheduler.engine.node_search import LARGE_BATCH, UnfinishedError
from scheduler.engine.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.timers import Timers
from scheduler.engine.work import Group, Member

_SOON = 1.0
_STEADY = (5.0, 60.0)
"""A reason of the same sort is looked at again after a tenth of the wait, within these bounds."""
_FORECAST_PLACES = 8
_NEXT_SLICE = 0.1
CURED_BY_WAITING = frozenset(
    {
        Cause.CLUSTER_FULL,
        Cause.FRAGMENTED,
        Cause.CONSTRAINTS,
        Cause.ROOM_HELD,
        Cause.PROMISED,
        Cause.QUEUE_LIMIT,
    }
)


class Setback(NamedTuple):
    """A group's last turn: what it tried to place, if anything, and what stopped it."""

    refusal: Wait
    batch: Sequence[Member] = ()


class Reasons:
    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        placer: Placer,
        admission: Admission,
        allocation: Allocation,
        claims: Claims,
        misfits: Misfits,
    ) -> None:
        self.setbacks: dict[Group, Setback] = {}
        self.particular: dict[Group, None] = {}
        """The groups held up by pods whose fit depends on more than their shape."""
        self.timers: Timers[Group] = Timers()
        self.on_change: Callable[[Group], None] = lambda _: None
        self._cluster = cluster
        self._profile = profile
        self._placer = placer
        self._admission = admission
        self._allocation = allocation
        self._claims = claims
        self._misfits = misfits
        self._told: dict[Group, tuple[float, object]] = {}

    def note(
        self, group: Group, setback: Setback, *, after: float = 0, at_once: bool = False
    ) -> None:
        """Remember why the group waits. It is put into words later, and not too often."""
        self.setbacks[group] = setback
        if setback.refusal is NO_ROOM and any(map(self._placer.particular, setback.batch)):
            self.particular[group] = None
        now = self._cluster.now
        told, sort = self._told.get(group, (None, None))
        if told is None or at_once:
            due = now + after
        elif sort != self._sort(group, setback):
            due = told + _SOON
        else:
            due = told + min(max((now - group.waiting_since) / 10, _STEADY[0]), _STEADY[1])
        self.timers.set(group, due)

    def renew(self, group: Group) -> None:
        if group in self.setbacks:
            with self._cluster.guarded(group):
                self.note(group, self.setbacks[group])

    def fail(self, group: Group, wait: Wait) -> None:
        """Show an error as the group's reason, without calling any plugin for the details."""
        self._told.pop(group, None)
        self.timers.cancel(group)
        self.setbacks[group], group.wait = Setback(wait), wait
        self.on_change(group)

    def clear(self, group: Group) -> None:
        self.setbacks.pop(group, None)
        self.particular.pop(group, None)
        self._told.pop(group, None)
        self.timers.cancel(group)
        if group.wait:
            group.wait = None
            self.on_change(group)

    def tell(self, group: Group) -> None:
        setback, now = self.setbacks[group], self._cluster.now
        if not gangs.still_waiting(group, setback.batch):
            return  # its pods have changed, so it has another turn coming
        self._told[group] = now, self._sort(group, setback)
        wait = self._cause(group, setback)
        claim = self._claims.by_group.get(group)
        ahead = self._admission.line.ahead_of(group, group.queue)
        wait = replace(
            wait,
            summary=wait.summary + _later_stages(setback.batch),
            ahead=None if wait.cause.standing else ahead,
            held=claim is not None,
            start=self._forecast(group, setback, wait, ahead),
            at=now,
        )
        old, group.wait = group.wait, wait
        if old is None or old.gist != wait.gist:
            self.on_change(group)

    def _sort(self, group: Group, setback: Setback) -> object:
        claim = self._claims.by_group.get(group)
        described = self._cluster.nodes.described
        return setback.refusal.gist, setback.refusal is NO_ROOM, claim and claim.purpose, described

    def _cause(self, group: Group, setback: Setback) -> Wait:
        refusal, batch = setback
        if group in self._admission.outside:
            return self._admission.behind_first_of_kind(group) or refusal
        if refusal.cause.standing or not batch:
            return refusal
        if wait := self._misfits.impossible(batch):
            return wait
        claim = self._claims.by_group.get(group)
        if claim and claim.purpose is Purpose.EVICTION:
            summary = f"Room is being made for it: {len(claim.plan.awaited)} pods have yet to go."
            return Wait(Cause.EVICTING, summary, "wait for them to terminate.")
        return self._no_room(group, batch) if refusal is NO_ROOM else refusal

    def _no_room(self, group: Group, batch: Sequence[Member]) -> Wait:
        with self._cluster.trial():
            self._claims.lift(self._claims.by_group.get(group))
            obstacles = (
                a.obstacle(group, batch, self._placer.settle) for a in self._profile.arrangers
            )
            crowded_out = next(filter(None, obstacles), None) or self._misfits.crowded_out(batch)
        if self._allocation.fits_without_claims(group, batch):
            summary = "It would fit, but the free room is held for a gang that has waited longer, "
            summary += "has evicted for it, is replacing a lost pod, or has a later stage to start."
            advice = (
                "wait, or declare a runningEstimate short enough to end before that gang starts."
            )
            return Wait(Cause.ROOM_HELD, summary, advice)
        return crowded_out

    def _forecast(
        self, group: Group, setback: Setback, wait: Wait, ahead: int | None
    ) -> float | None:
        now = self._cluster.now
        if claim := self._claims.by_group.get(group):
            awaited = list(claim.plan.awaited.values())
        elif wait.cause is Cause.IN_LINE:
            first = self._admission.line.first(group.queue)
            return first.wait.start if first and first.wait else None
        elif (
            wait.cause in CURED_BY_WAITING
            and (ahead or 0) < _FORECAST_PLACES
            and self._cluster.timed
            and len(setback.batch) <= LARGE_BATCH
        ):
            try:
                plan = self._allocation.waiting_plan(group, setback.batch)
            except UnfinishedError:
                self.timers.set(group, now + _NEXT_SLICE)
                return group.wait.start if group.wait else None
            awaited = list(plan.awaited.values()) if plan else []
        else:
            return None
        running = any(not member.leaving for member in awaited)
        return expected_start(awaited, now) if running else None


def _later_stages(batch: Sequence[Member]) -> str:
    tasks = ", ".join(dict.fromkeys(member.role for member in batch if member.stand_in))
    return f" That counts the pods that its Job will create later, for {tasks}." if tasks else ""


def missing_pods(group: Group) -> Wait:
    gated = sum(bool(member.pod.spec.scheduling_gates) for member in group.members.values())
    if gated:
        summary = f"It has {gangs.shortfall(group)}; {gated} more wait on scheduling gates."
        return Wait(Cause.MISSING_PODS, summary, "whatever set those gates must lift them.")
    advice = "see why their controller has not made them (its events), or lower minMember."
    return Wait(Cause.MISSING_PODS, f"It has only {gangs.shortfall(group)}.", advice)


def missing_group(group: Group) -> Wait:
    summary = f"It names PodGroup {group.key.partition('/')[2]}, which does not exist."
    return Wait(Cause.MISSING_GROUP, summary, "create that PodGroup, or correct the annotation.")
