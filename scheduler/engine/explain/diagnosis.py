"""From a group's last failure to the reason that its user reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyroclast.api.waits import Cause, Wait
from scheduler.engine.actions.enqueue import Enqueue
from scheduler.engine.placement.fit_errors import FitErrors
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.queueing.waiting import WaitingLines
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import NO_NODES, Failure, PodGroupInfo, PodInfo


@dataclass
class Diagnosis:
    cluster: Cluster
    profile: Profile
    placer: Placer
    fit_errors: FitErrors
    reservations: Reservations
    lines: WaitingLines
    enqueue: Enqueue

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

    def _cause(self, group: PodGroupInfo, failure: Failure) -> Wait:
        refusal, batch = failure.refusal, failure.batch
        if group in self.lines.pending:
            return self.enqueue.behind_an_equal(group) or refusal
        if refusal.cause.standing or not batch:
            return refusal
        if wait := self.fit_errors.impossible(batch):
            return wait
        if reservation := self.reservations.eviction_of(group):
            left = len(reservation.plan.awaited)
            summary = f"Pods are being evicted for it: {left} have yet to terminate."
            return Wait(Cause.EVICTING, summary, "wait for them to terminate.")
        return self._no_nodes(group, batch) if refusal is NO_NODES else refusal

    def _no_nodes(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Wait:
        if self._fits_without_reservations(group, batch):
            summary = (
                "It would fit, but the free resources are reserved for a gang that has waited "
            )
            summary += (
                "longer, has evicted pods, is replacing a lost pod, or has a later stage to start."
            )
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


def _later_stages(batch: Sequence[PodInfo]) -> str:
    tasks = ", ".join(dict.fromkeys(member.role for member in batch if member.stand_in))
    return f" That counts the pods that its Job will create later, for {tasks}." if tasks else ""
