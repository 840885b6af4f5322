"""The reasons of groups that are not admitted yet, judged by the pods that they will have.

Admission compares only totals. So in a full cluster its refusal hides that a Job suits no node, or
only cordoned ones, or that services are in its way. This is worked out only when somebody asks,
and changes neither the stored reason nor what is scheduled.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pyroclast.api.remedies import Action
from pyroclast.api.stages import (
    FIRST_STAGE,
    LONGEST_FIRST_STAGE,
    MOST_IN_FIRST_STAGE,
    Stage,
    decode_stages,
)
from pyroclast.api.waits import Cause, Wait
from scheduler.engine.explain.diagnosis import Diagnosis
from scheduler.engine.queueing.waiting import WaitingLines
from scheduler.engine.state.work import PodGroupInfo, PodInfo


@dataclass
class Unadmitted:
    lines: WaitingLines
    diagnosis: Diagnosis
    stand_ins: Callable[[PodGroupInfo, Stage], list[PodInfo]]

    def reason(self, group: PodGroupInfo) -> Wait | None:
        """The group's own reason, unless its future pods show a better one."""
        own = group.wait
        if own is None or own.cause.standing or group.members or group not in self.lines.pending:
            return own
        batch = self.future_pods(group)
        wait = self.diagnosis.lack_of_nodes(group, batch) if batch else None
        # A cluster may add tolerations to pods as they are created, as for GPU nodes.
        if wait is None or any(each.action is Action.TOLERATE for each in wait.remedies):
            return own
        by_totals = own.cause in (Cause.IN_LINE, Cause.ROOM_HELD) and not own.behind
        if by_totals or not wait.ends_by_itself:
            return replace(wait, short_by=int(wait.short_by), held=own.held)
        return own

    def future_pods(self, group: PodGroupInfo) -> list[PodInfo]:
        """Stand-ins for the pods that start first; none if its PodGroup does not describe them."""
        return [member for stage in _stages(group) for member in self.stand_ins(group, stage)]


def _stages(group: PodGroupInfo) -> list[Stage]:
    """Anyone who may make a PodGroup can write the annotation, so its size is checked."""
    text = group.podgroup.metadata.annotations.get(FIRST_STAGE, "") if group.podgroup else ""
    try:
        stages = decode_stages(text) if 0 < len(text) <= LONGEST_FIRST_STAGE else []
    except ValueError:
        return []
    return stages if sum(stage.pods for stage in stages) <= MOST_IN_FIRST_STAGE else []
