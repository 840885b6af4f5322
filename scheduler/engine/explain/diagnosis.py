"""From a group's last failure to the reason that its user reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyroclast.api.waits import Cause, Wait
from scheduler.engine.actions.enqueue import Enqueue
from scheduler.engine.actions.planning.node_search import LARGE_BATCH
from scheduler.engine.actions.reserve import Reserve
from scheduler.engine.actions.starvation import CURED_BY_WAITING
from scheduler.engine.placement.fit_errors import FitErrors
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.queueing.waiting import WaitingLines
from scheduler.engine.reservations.reservations import Purpose, Reservations, expected_start
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import NO_ROOM, Failure, PodGroupInfo, PodInfo

_FORECAST_PLACES = 8
"""A start time is forecast only for the first so many of each queue."""


@dataclass
class Diagnosis:
    cluster: Cluster
    profile: Profile
    placer: Placer
    fit_errors: FitErrors
    reservations: Reservations
    lines: WaitingLines
    enqueue: Enqueue
    reserve: Reserve

    def reason(self, group: PodGroupInfo, failure: Failure) -> Wait:
        wait = self._cause(group, failure)
        ahead = self.lines.unstarted.ahead_of(group, group.queue)
        return replace(
            wait,
            summary=wait.summary + _later_stages(failure.batch),
            ahead=None if wait.cause.standing else ahead,
            held=group in self.reservations.by_group,
            start=None,
            at=self.cluster.now,
        )

    def with_forecast(self, group: PodGroupInfo, failure: Failure, wait: Wait) -> Wait:
        """Add when declared run times say that it can start. Raises `UnfinishedError`."""
        start = self._forecast(group, failure.batch, wait)
        return wait if start is None else replace(wait, start=start)

    def _cause(self, group: PodGroupInfo, failure: Failure) -> Wait:
        refusal, batch = failure.refusal, failure.batch
        if group in self.lines.pending:
            return self.enqueue.behind_an_equal(group) or refusal
        if refusal.cause.standing or not batch:
            return refusal
        if wait := self.fit_errors.impossible(batch):
            return wait
        reservation = self.reservations.by_group.get(group)
        if reservation and reservation.purpose is Purpose.EVICTION:
            left = len(reservation.plan.awaited)
            summary = f"Room is being made for it: {left} pods have yet to go."
            return Wait(Cause.EVICTING, summary, "wait for them to terminate.")
        return self._no_nodes(group, batch) if refusal is NO_ROOM else refusal

    def _no_nodes(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Wait:
        if self._fits_without_reservations(group, batch):
            summary = "It would fit, but the free room is held for a gang that has waited longer, "
            summary += "has evicted for it, is replacing a lost pod, or has a later stage to start."
            advice = (
                "wait, or declare a runningEstimate short enough to end before that gang starts."
            )
            return Wait(Cause.ROOM_HELD, summary, advice)
        with self.cluster.trial():
            self.reservations.lift(self.reservations.by_group.get(group))
            settle = self.placer.settle
            obstacles = (each.obstacle(group, batch, settle) for each in self.profile.arrangers)
            return next(filter(None, obstacles), None) or self.fit_errors.crowded_out(batch)

    def _fits_without_reservations(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> bool:
        reservations = self.reservations.every()
        with self.cluster.trial():
            for reservation in reservations:
                self.reservations.lift(reservation)
            return bool(reservations) and self.placer.place_batch(group, batch)

    def _forecast(self, group: PodGroupInfo, batch: Sequence[PodInfo], wait: Wait) -> float | None:
        if reservation := self.reservations.by_group.get(group):
            awaited = list(reservation.plan.awaited.values())
        elif wait.cause is Cause.IN_LINE:
            first = self.lines.unstarted.first(group.queue)
            return first.wait.start if first and first.wait else None
        elif (
            wait.cause in CURED_BY_WAITING
            and (wait.ahead or 0) < _FORECAST_PLACES
            and self.cluster.timed
            and len(batch) <= LARGE_BATCH
        ):
            plan = self.reserve.plan(group, batch)
            awaited = list(plan.awaited.values()) if plan else []
        else:
            return None
        running = any(not member.leaving for member in awaited)
        return expected_start(awaited, self.cluster.now) if running else None


def _later_stages(batch: Sequence[PodInfo]) -> str:
    tasks = ", ".join(dict.fromkeys(member.role for member in batch if member.stand_in))
    return f" That counts the pods that its Job will create later, for {tasks}." if tasks else ""
