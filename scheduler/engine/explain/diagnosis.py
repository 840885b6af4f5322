"""From a group's last failure to the reason that its user reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from pyroclast.api import wording
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait
from scheduler.engine.actions.starvation.starving import StarvingGroups
from scheduler.engine.autoscaling.review import Autoscaling
from scheduler.engine.binding.repair import Repair
from scheduler.engine.explain.endless import Endless
from scheduler.engine.explain.evictions import Evictions
from scheduler.engine.explain.in_line import InLine
from scheduler.engine.explain.reserved import HeldBack
from scheduler.engine.placement.crowding import Crowding
from scheduler.engine.placement.fit_errors import FitErrors
from scheduler.engine.placement.node_checks import ChecksOf, checks_once
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.protocols import NodeLimit
from scheduler.engine.queueing import hints
from scheduler.engine.queueing.waiting import WaitingLines
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import (
    ACCOUNT_LIMITS,
    NO_NODES,
    SHORT_OF_QUOTA,
    Change,
    Failure,
    PodGroupInfo,
    PodInfo,
)

_RAISE_PRIORITY = Remedy(Action.RAISE_PRIORITY)


@dataclass
class Diagnosis:
    cluster: Cluster
    profile: Profile
    placer: Placer
    fit_errors: FitErrors
    crowding: Crowding
    reservations: Reservations
    lines: WaitingLines
    in_line: InLine
    held_back: HeldBack
    evictions: Evictions
    endless: Endless
    starving: StarvingGroups
    repair: Repair
    autoscaling: Autoscaling
    _node_limits: list[NodeLimit] = field(init=False)

    def __post_init__(self) -> None:
        self._node_limits = [f for f in self.profile.pod_filters if isinstance(f, NodeLimit)]

    def reason(self, group: PodGroupInfo, failure: Failure, *, asked: bool = False) -> Wait:
        """If somebody has `asked`, it spares no effort and uses nothing that may be out of date."""
        ahead = self.lines.unstarted.ahead_of(group, group.queue)
        wait = self._cause(group, failure, ahead, asked=asked)
        hides_a_refusal = not wait.cause.standing and wait.cause is not Cause.BIND_FAILED
        if hides_a_refusal and (refusal := self.repair.refused_bind(group)):
            wait = replace(refusal, underlying=wait.underlying or wait.cause)
        if group.top_priority and _RAISE_PRIORITY in wait.remedies:
            wait = wait.advising(*(each for each in wait.remedies if each != _RAISE_PRIORITY))
        summary = _further_pods(group) + wait.summary + _later_stages(failure.batch)
        return wait.amended(
            summary=" ".join(filter(None, (summary, *self._remarks(group, wait)))),
            short_by=int(wait.short_by),  # a plugin's number may be NumPy's
            ahead=None if wait.cause.standing else ahead,
            held=group in self.reservations.by_group,
            start=None,
            at=self.cluster.now,
        )

    def lack_of_nodes(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Wait | None:
        """Why pods that do not exist yet would find no nodes now. None if they might."""
        self.cluster.pacer.spend(4)
        checks = checks_once(self.cluster.nodes, self.placer)
        if wait := self.fit_errors.impossible(batch, checks) or self._node_limit(group, batch):
            return wait
        if self.placer.could_fit(batch, None):
            return None
        return self._no_nodes(group, batch, checks, asked=True)

    def _remarks(self, group: PodGroupInfo, wait: Wait) -> Iterator[str]:
        if (shard := self.profile.shard) and shard.hard and wait.needs_nodes:
            yield shard.in_words()
        if wait.needs_nodes or wait.cause is Cause.PROMISED:
            yield self.autoscaling.remark(group)
        yield from (each.remark(group) for each in self.profile.eviction_approvers)

    def _cause(
        self, group: PodGroupInfo, failure: Failure, ahead: int | None, *, asked: bool
    ) -> Wait:
        refusal, batch = failure.refusal, failure.batch
        if group in self.lines.pending:
            batch = ()
        if not batch and (wait := self.in_line.reason(group)):
            return wait
        if refusal.cause.standing:
            return refusal
        limit = self._node_limit(group, batch) if batch else None
        if limit and limit.cause.standing:
            return limit
        checks = checks_once(self.cluster.nodes, self.placer)
        wait = self.fit_errors.impossible(batch, checks) if batch else None
        if wait := wait or (self.evictions.under_way(group) if batch else None):
            return wait
        if failure.lacks_resources:
            stopped = Failure(limit, batch) if limit and refusal is NO_NODES else failure
            if wait := self.evictions.to_come(group, stopped, ahead, asked=asked):
                return wait
        if batch and refusal is NO_NODES:
            return limit or self._no_nodes(group, batch, checks, asked=asked)
        return self._refusal(group, failure, asked=asked)

    def _refusal(self, group: PodGroupInfo, failure: Failure, *, asked: bool) -> Wait:
        """The attempt's refusal, with any reservation, group or service that is behind it."""
        refusal, wait = failure.refusal, None
        if refusal.cause in (*SHORT_OF_QUOTA, Cause.USER_LIMIT):
            wait = self.held_back.by_limit(group, failure.batch, refusal)
        elif refusal.cause is Cause.IN_LINE and failure.cured_by == hints.CLUSTER_FULL:
            wait = self.held_back.from_admission(group)
        elif refusal.cause is Cause.IN_LINE and failure.cured_by == Change.LINE:
            wait = self.in_line.reason(group)
        if wait is None and refusal.cause in ACCOUNT_LIMITS:
            may_plan = asked or self.starving.had_no_plan(group)
            return self.endless.for_account(group, failure.batch, refusal, may_plan=may_plan)
        return wait or self.endless.for_limit(group, failure.batch, refusal, asked=asked)

    def _node_limit(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Wait | None:
        for each in self._node_limits:
            if each.concerns(batch[0]):
                with self.cluster.trial():
                    self.reservations.lift(self.reservations.by_group.get(group))
                    place = partial(self.placer.place_batch, group, batch)
                    if wait := each.limit_reached(group, batch, self.placer.slots_if_empty, place):
                        return wait
        return None

    def _no_nodes(
        self, group: PodGroupInfo, batch: Sequence[PodInfo], checks: ChecksOf, *, asked: bool
    ) -> Wait:
        if wait := self.held_back.from_nodes(group, batch):
            return wait
        if group in self.reservations.by_group:  # the checks must see it lifted
            checks = checks_once(self.cluster.nodes, self.placer)
        if asked:
            self.crowding.in_the_way.forget()
        with self.cluster.trial():
            self.reservations.lift(self.reservations.by_group.get(group))
            settle = self.placer.settle
            obstacles = (each.obstacle(group, batch, settle) for each in self.profile.arrangers)
            wait = next(filter(None, obstacles), None) or self.crowding.reason(batch, checks)
        may_plan = asked or self.starving.had_no_plan(group)
        return self.endless.for_nodes(group, batch, wait, checks, may_plan=may_plan)


def _further_pods(group: PodGroupInfo) -> str:
    if not (group.waiting and gangs.is_ready(group)):
        return ""
    waiting = len(group.waiting)
    running = f"It has {wording.count(group.live, 'pod')} running, and {waiting} more "
    return f"{running}{'waits' if waiting == 1 else 'wait'}. "


def _later_stages(batch: Sequence[PodInfo]) -> str:
    tasks = ", ".join(dict.fromkeys(member.role for member in batch if member.stand_in))
    return f" That counts the pods that its Job will create later, for {tasks}." if tasks else ""
