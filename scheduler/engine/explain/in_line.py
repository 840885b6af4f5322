"""The reasons of groups that wait for another group to start."""

from dataclasses import dataclass

from pyroclast.api.references import held_for, named
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait
from scheduler.engine.actions.enqueue import IN_LINE
from scheduler.engine.queueing.waiting import WaitingLines
from scheduler.engine.state.naming import group_ref
from scheduler.engine.state.work import ACCOUNT_LIMITS, Change, PodGroupInfo


@dataclass
class InLine:
    lines: WaitingLines

    def leader(self, group: PodGroupInfo) -> PodGroupInfo | None:
        """The group whose reason this one's is made from, if there is one."""
        lines = self.lines
        if lines.is_behind_an_equal(group):
            return lines.pending.first(group.kind)
        if group.failure is None or group.failure.cured_by != Change.LINE:
            return None
        pending = group in lines.pending
        first = lines.fifo_blocker(group, placing=not pending)
        return first or (lines.unplaced.first(group.kind) if pending else None)

    def reason(self, group: PodGroupInfo) -> Wait | None:
        """None if it has no leader."""
        if (first := self.leader(group)) is None:
            return None
        behind_an_equal = self.lines.is_behind_an_equal(group)
        shares_its_fate = behind_an_equal or (
            group.failure and group.failure.refusal.cause.standing
        )
        if first.hopeless and shares_its_fate:
            return first.wait
        placing = group not in self.lines.pending
        if behind_an_equal or not self.lines.fifo_blocker(group, placing=placing):
            return _behind_an_equal(group, first)
        return _behind_the_first(group, first)

    def is_quoted(self, group: PodGroupInfo) -> bool:
        """Whether other groups' reasons may repeat this one's."""
        lines, queue = self.lines, group.queue
        if queue and queue.fifo and lines.fifo.first(queue) is group:
            return len(lines.unstarted[queue]) > 1
        firsts = lines.pending.first(group.kind), lines.unplaced.first(group.kind)
        return group in firsts and len(lines.pending[group.kind]) > (group in lines.pending)


def _behind_an_equal(group: PodGroupInfo, first: PodGroupInfo) -> Wait:
    """The two are of one namespace, and what helps the first helps the other."""
    ref, theirs = group_ref(first, group.namespace), first.wait
    if theirs and (theirs.cause in (Cause.ROOM_HELD, *ACCOUNT_LIMITS) or theirs.behind):
        return theirs
    summary = f"{_capital(named([ref]))} asks for the same, and {_state(theirs, named=True)}."
    if theirs is None or theirs.cause in (Cause.EVICTING, Cause.BIND_FAILED, Cause.SCHEDULER_ERROR):
        return Wait(Cause.IN_LINE, summary, remedies=_get_past(group, first), behind=ref)
    return Wait(
        Cause.IN_LINE,
        summary,
        theirs.advice,
        remedies=theirs.remedies,
        behind=ref,
        reserved_for=theirs.reserved_for,
    )


def _behind_the_first(group: PodGroupInfo, first: PodGroupInfo) -> Wait:
    """In a `fifo` queue. The first may be of another namespace, and so may those that it names."""
    ref, theirs = group_ref(first, group.namespace), first.wait
    same = first.namespace == group.namespace
    queue = group.queue.name if group.queue else ""
    summary = f"Queue {queue} is first in, first out, and {named([ref])} "
    return Wait(
        Cause.IN_LINE,
        f"{summary}{_state(theirs, named=same)}.",
        remedies=_get_past(group, first),
        behind=ref,
        reserved_for=theirs.reserved_for if theirs and same else (),
    )


def _get_past(group: PodGroupInfo, first: PodGroupInfo) -> tuple[Remedy, ...]:
    if first.wait is None or first.wait.ends_by_itself:
        return IN_LINE
    remove = Remedy(Action.REMOVE_AHEAD, (group_ref(first, group.namespace),))
    return remove, Remedy(Action.RAISE_PRIORITY)


def _state(theirs: Wait | None, *, named: bool) -> str:
    """`named` is whether the reader may be told for whom resources are reserved."""
    if theirs is None:
        return "goes first"
    if named and theirs.reserved_for:
        return f"waits because what it needs is reserved for {held_for(theirs.reserved_for)}"
    return f"waits because {theirs.cause.clause}"


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
