"""A PodGroup's phase and counts, as a function of its pods and the scheduler's verdicts."""

from collections import Counter
from collections.abc import Sequence

from pyroclast.api.meta import Json
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import GroupPhase, PodGroup, Verdict

# Clients wait for each of these in turn, so a quick group still passes through them all.
_LADDER: list[str] = [
    GroupPhase.PENDING,
    GroupPhase.INQUEUE,
    GroupPhase.RUNNING,
    GroupPhase.COMPLETED,
]


def plan(group: PodGroup, pods: Sequence[Pod], more_pods: bool | None = None) -> Json:
    """The status fields to change next.

    `more_pods` tells whether the pods' owners will make more. It is None if that is not known.
    """
    phases = Counter(pod.status.phase for pod in pods)
    status = group.status
    fields = {
        "phase": (status.phase, _step(group.phase, true_phase(group, pods, more_pods))),
        "running": (status.running, phases["Running"]),
        "succeeded": (status.succeeded, phases["Succeeded"]),
        "failed": (status.failed, phases["Failed"]),
    }
    return {name: wanted for name, (stored, wanted) in fields.items() if stored != wanted}


def can_wait(change: Json, pods: Sequence[Pod]) -> bool:
    """Whether a change may be written late. An operator creates its first pods on `Inqueue`."""
    if (phase := change.get("phase")) == GroupPhase.INQUEUE:
        return any(pod.spec.node_name and not pod.finished for pod in pods)
    return phase in (None, GroupPhase.RUNNING, GroupPhase.COMPLETED)


def true_phase(group: PodGroup, pods: Sequence[Pod], more_pods: bool | None = None) -> GroupPhase:
    minimum = max(group.spec.min_member, 1)
    # Finished pods get deleted, so a Completed group stays so until it has an unfinished pod.
    had_enough = len(pods) >= minimum or group.phase == GroupPhase.COMPLETED
    if more_pods is None and had_enough and all(_done(pod) for pod in pods):
        return GroupPhase.COMPLETED
    if more_pods is False and all(pod.finished for pod in pods):
        return GroupPhase.COMPLETED
    bound = [pod for pod in pods if pod.spec.node_name and pod.status.phase != "Failed"]
    if len(bound) >= minimum:
        return GroupPhase.RUNNING
    if group.verdict(Verdict.UNSCHEDULABLE) and any(p.status.phase == "Running" for p in pods):
        return GroupPhase.UNKNOWN
    if _admitted(group) or any(not pod.finished for pod in bound):
        return GroupPhase.INQUEUE
    return GroupPhase.PENDING


def _done(pod: Pod) -> bool:
    return pod.finished and not pod.refused_by_kubelet


def _admitted(group: PodGroup) -> bool:
    """Whether the group is admitted.

    Volcano writes no Admitted condition, so without one the phase Inqueue counts as admission.
    """
    if any(condition.type == Verdict.ADMITTED for condition in group.status.conditions):
        return group.verdict(Verdict.ADMITTED) is not None
    return group.phase == GroupPhase.INQUEUE


def _step(current: str, goal: str) -> str:
    if current in _LADDER and goal in _LADDER:
        return _LADDER[min(_LADDER.index(current) + 1, _LADDER.index(goal))]
    return goal
