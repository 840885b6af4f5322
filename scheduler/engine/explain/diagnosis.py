"""From a group's last failure to the reason that its user reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyroclast.api.waits import Cause, Wait
from scheduler.engine.actions.eviction_delay import EvictionDelay
from scheduler.engine.explain.in_line import InLine
from scheduler.engine.explain.reserved import HeldBack
from scheduler.engine.placement.fit_errors import FitErrors
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.queueing import hints
from scheduler.engine.queueing.waiting import WaitingLines
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import NO_NODES, Change, Failure, PodGroupInfo, PodInfo


@dataclass
class Diagnosis:
    cluster: Cluster
    profile: Profile
    placer: Placer
    fit_errors: FitErrors
    reservations: Reservations
    lines: WaitingLines
    in_line: InLine
    held_back: HeldBack
    delay: EvictionDelay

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
        if wait := (not batch or self.lines.is_behind_an_equal(group)) and self.in_line.reason(
            group
        ):
            return wait
        if group in self.lines.pending:
            return self._refusal(group, failure)
        if refusal.cause.standing or not batch:
            return self._refusal(group, failure)
        if wait := self.fit_errors.impossible(batch):
            return wait
        if reservation := self.reservations.eviction_of(group):
            left = len(reservation.plan.awaited)
            how = "moved" if self.held_back.holders.consolidations.made(group) else "evicted"
            summary = f"Pods are being {how} for it: {left} have yet to terminate."
            return Wait(Cause.EVICTING, summary, "wait for them to terminate.")
        if failure.lacks_resources and (delayed := self.delay.delayed.get(group)):
            minutes = round((delayed.until - group.waiting_since) / 60)
            summary = (
                "It could evict others, but they would lose much work. It evicts them after "
                f"waiting {minutes} min in all, unless other work ends first."
            )
            return Wait(Cause.EVICTING, summary, "wait, or lower the scheduler's evictionDelay.")
        return (
            self._no_nodes(group, batch) if refusal is NO_NODES else self._refusal(group, failure)
        )

    def _refusal(self, group: PodGroupInfo, failure: Failure) -> Wait:
        """The attempt's refusal, with any reservation or other group that is behind it."""
        refusal = failure.refusal
        if refusal.cause in (Cause.QUEUE_LIMIT, Cause.PROMISED):
            return self.held_back.by_limit(group, failure.batch, refusal) or refusal
        if refusal.cause is Cause.IN_LINE and failure.cured_by == hints.CLUSTER_FULL:
            return self.held_back.from_admission(group) or refusal
        if refusal.cause is Cause.IN_LINE and failure.cured_by == Change.LINE:
            return self.in_line.reason(group) or refusal
        return refusal

    def _no_nodes(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Wait:
        if wait := self.held_back.from_nodes(group, batch):
            return wait
        with self.cluster.trial():
            self.reservations.lift(self.reservations.by_group.get(group))
            settle = self.placer.settle
            obstacles = (each.obstacle(group, batch, settle) for each in self.profile.arrangers)
            return next(filter(None, obstacles), None) or self.fit_errors.crowded_out(batch)


def _later_stages(batch: Sequence[PodInfo]) -> str:
    tasks = ", ".join(dict.fromkeys(member.role for member in batch if member.stand_in))
    return f" That counts the pods that its Job will create later, for {tasks}." if tasks else ""
