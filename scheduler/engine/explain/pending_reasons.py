"""Keeping each waiting group's reason up to date, without spending much on it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from pyroclast.api.waits import Cause, Wait
from scheduler.engine.actions.allocate import NO_ROOM, Allocate
from scheduler.engine.actions.enqueue import Enqueue
from scheduler.engine.actions.planning.node_search import LARGE_BATCH, UnfinishedError
from scheduler.engine.placement.fit_errors import FitErrors
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.reservations.reservations import Purpose, Reservations, expected_start
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.timers import Timers
from scheduler.engine.state.work import PodGroupInfo, PodInfo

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


class Failure(NamedTuple):
    """A group's last turn: what it tried to place, if anything, and what stopped it."""

    refusal: Wait
    batch: Sequence[PodInfo] = ()


class PendingReasons:
    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        placer: Placer,
        admission: Enqueue,
        allocation: Allocate,
        reservations: Reservations,
        fit_errors: FitErrors,
    ) -> None:
        self.failures: dict[PodGroupInfo, Failure] = {}
        self.has_pod_rules: dict[PodGroupInfo, None] = {}
        """The groups held up by pods whose fit depends on more than their shape."""
        self.timers: Timers[PodGroupInfo] = Timers()
        self.on_change: Callable[[PodGroupInfo], None] = lambda _: None
        self._cluster = cluster
        self._profile = profile
        self._placer = placer
        self._admission = admission
        self._allocation = allocation
        self._reservations = reservations
        self._fit_errors = fit_errors
        self._told: dict[PodGroupInfo, tuple[float, object]] = {}

    def note(
        self, group: PodGroupInfo, failure: Failure, *, after: float = 0, at_once: bool = False
    ) -> None:
        """Remember why the group waits. It is put into words later, and not too often."""
        self.failures[group] = failure
        if failure.refusal is NO_ROOM and any(map(self._placer.has_pod_rules, failure.batch)):
            self.has_pod_rules[group] = None
        now = self._cluster.now
        told, sort = self._told.get(group, (None, None))
        if told is None or at_once:
            due = now + after
        elif sort != self._sort(group, failure):
            due = told + _SOON
        else:
            due = told + min(max((now - group.waiting_since) / 10, _STEADY[0]), _STEADY[1])
        self.timers.set(group, due)

    def renew(self, group: PodGroupInfo) -> None:
        if group in self.failures:
            with self._cluster.guarded(group):
                self.note(group, self.failures[group])

    def fail(self, group: PodGroupInfo, wait: Wait) -> None:
        """Show an error as the group's reason, without calling any plugin for the details."""
        self._told.pop(group, None)
        self.timers.cancel(group)
        self.failures[group], group.wait = Failure(wait), wait
        self.on_change(group)

    def clear(self, group: PodGroupInfo) -> None:
        self.failures.pop(group, None)
        self.has_pod_rules.pop(group, None)
        self._told.pop(group, None)
        self.timers.cancel(group)
        if group.wait:
            group.wait = None
            self.on_change(group)

    def tell(self, group: PodGroupInfo) -> None:
        failure, now = self.failures[group], self._cluster.now
        if not gangs.still_waiting(group, failure.batch):
            return  # its pods have changed, so it has another turn coming
        self._told[group] = now, self._sort(group, failure)
        wait = self._cause(group, failure)
        reservation = self._reservations.by_group.get(group)
        ahead = self._admission.line.ahead_of(group, group.queue)
        wait = replace(
            wait,
            summary=wait.summary + _later_stages(failure.batch),
            ahead=None if wait.cause.standing else ahead,
            held=reservation is not None,
            start=self._forecast(group, failure, wait, ahead),
            at=now,
        )
        old, group.wait = group.wait, wait
        if old is None or old.gist != wait.gist:
            self.on_change(group)

    def _sort(self, group: PodGroupInfo, failure: Failure) -> object:
        reservation = self._reservations.by_group.get(group)
        described = self._cluster.nodes.described
        return (
            failure.refusal.gist,
            failure.refusal is NO_ROOM,
            reservation and reservation.purpose,
            described,
        )

    def _cause(self, group: PodGroupInfo, failure: Failure) -> Wait:
        refusal, batch = failure
        if group in self._admission.outside:
            return self._admission.behind_first_of_kind(group) or refusal
        if refusal.cause.standing or not batch:
            return refusal
        if wait := self._fit_errors.impossible(batch):
            return wait
        reservation = self._reservations.by_group.get(group)
        if reservation and reservation.purpose is Purpose.EVICTION:
            summary = (
                f"Room is being made for it: {len(reservation.plan.awaited)} pods have yet to go."
            )
            return Wait(Cause.EVICTING, summary, "wait for them to terminate.")
        return self._no_room(group, batch) if refusal is NO_ROOM else refusal

    def _no_room(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Wait:
        with self._cluster.trial():
            self._reservations.lift(self._reservations.by_group.get(group))
            obstacles = (
                a.obstacle(group, batch, self._placer.settle) for a in self._profile.arrangers
            )
            crowded_out = next(filter(None, obstacles), None) or self._fit_errors.crowded_out(batch)
        if self._allocation.fits_without_reservations(group, batch):
            summary = "It would fit, but the free room is held for a gang that has waited longer, "
            summary += "has evicted for it, is replacing a lost pod, or has a later stage to start."
            advice = (
                "wait, or declare a runningEstimate short enough to end before that gang starts."
            )
            return Wait(Cause.ROOM_HELD, summary, advice)
        return crowded_out

    def _forecast(
        self, group: PodGroupInfo, failure: Failure, wait: Wait, ahead: int | None
    ) -> float | None:
        now = self._cluster.now
        if reservation := self._reservations.by_group.get(group):
            awaited = list(reservation.plan.awaited.values())
        elif wait.cause is Cause.IN_LINE:
            first = self._admission.line.first(group.queue)
            return first.wait.start if first and first.wait else None
        elif (
            wait.cause in CURED_BY_WAITING
            and (ahead or 0) < _FORECAST_PLACES
            and self._cluster.timed
            and len(failure.batch) <= LARGE_BATCH
        ):
            try:
                plan = self._allocation.waiting_plan(group, failure.batch)
            except UnfinishedError:
                self.timers.set(group, now + _NEXT_SLICE)
                return group.wait.start if group.wait else None
            awaited = list(plan.awaited.values()) if plan else []
        else:
            return None
        running = any(not member.leaving for member in awaited)
        return expected_start(awaited, now) if running else None


def _later_stages(batch: Sequence[PodInfo]) -> str:
    tasks = ", ".join(dict.fromkeys(member.role for member in batch if member.stand_in))
    return f" That counts the pods that its Job will create later, for {tasks}." if tasks else ""


def missing_pods(group: PodGroupInfo) -> Wait:
    gated = sum(bool(member.pod.spec.scheduling_gates) for member in group.members.values())
    if gated:
        summary = f"It has {gangs.shortfall(group)}; {gated} more wait on scheduling gates."
        return Wait(Cause.MISSING_PODS, summary, "whatever set those gates must lift them.")
    advice = "see why their controller has not made them (its events), or lower minMember."
    return Wait(Cause.MISSING_PODS, f"It has only {gangs.shortfall(group)}.", advice)


def missing_group(group: PodGroupInfo) -> Wait:
    summary = f"It names PodGroup {group.key.partition('/')[2]}, which does not exist."
    return Wait(Cause.MISSING_GROUP, summary, "create that PodGroup, or correct the annotation.")
