"""The reasons of groups that wait for another group to start, and so quote its reason."""

from dataclasses import dataclass, replace

from pyroclast.api.waits import Cause, Wait
from scheduler.engine.explain.holders import name_of
from scheduler.engine.queueing.waiting import WaitingLines
from scheduler.engine.state.work import PodGroupInfo


@dataclass
class InLine:
    lines: WaitingLines

    def behind_an_equal(self, group: PodGroupInfo) -> Wait | None:
        """For a group that is not tried because an equivalent one is ahead."""
        first = self.lines.pending.first(group.kind)
        if first is None or first is group or first.wait is None:
            return None
        if first.wait.cause.standing or first.wait.cause in (Cause.IN_LINE, Cause.ROOM_HELD):
            return first.wait
        wait = Wait(Cause.IN_LINE, "It is behind a group of the same size.", first.wait.advice)
        return _quoting(wait, first, group, "That one")

    def behind_another(self, group: PodGroupInfo, refusal: Wait) -> Wait:
        """For a group that is behind the first of a `fifo` queue, or behind admitted equals."""
        if first := self.lines.fifo_blocker(group, placing=group not in self.lines.pending):
            return _quoting(refusal, first, group, "That one")
        if group not in self.lines.pending or not (first := self.lines.unplaced.first(group.kind)):
            return refusal
        wait = _quoting(refusal, first, group, "The first")
        if first.wait and first.wait.cause is Cause.ROOM_HELD:
            return replace(wait, cause=Cause.ROOM_HELD, advice=first.wait.advice)
        return wait

    def is_quoted(self, group: PodGroupInfo) -> bool:
        """Whether other groups' reasons may repeat this one's."""
        lines, queue = self.lines, group.queue
        if queue and queue.fifo and lines.unstarted.first(queue) is group:
            return len(lines.unstarted[queue]) > 1
        firsts = lines.pending.first(group.kind), lines.unplaced.first(group.kind)
        return group in firsts and len(lines.pending[group.kind]) > (group in lines.pending)


def _quoting(wait: Wait, other: PodGroupInfo, reader: PodGroupInfo, subject: str) -> Wait:
    """A reason's text can name pods, volumes and Jobs, so another namespace gets only its code."""
    theirs, holders = other.wait, ""
    if theirs is None or theirs.cause is Cause.IN_LINE:
        state = "goes first."
    elif other.namespace != reader.namespace:
        state = f"is waiting, with the reason {theirs.cause}."
    else:
        state, holders = f"is waiting: {theirs.summary}", theirs.holders
    summary = f"{wait.summary} {subject} ({name_of(other, reader.namespace)}) {state}"
    return replace(wait, summary=summary, holders=holders)
