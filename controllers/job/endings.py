"""Reads from a pod where it ran and how it ended."""

from collections.abc import Iterable
from datetime import datetime

from controllers.job.record import Slot
from pyroclast.api import evictions, names
from pyroclast.api.attempts import Outcome, PodRun, Reason, message_end
from pyroclast.api.meta import moment
from pyroclast.api.pod import ContainerStatus, Pod, StateDetail
from pyroclast.gpus.assigned import gpu_ids, whole_gpus

MESSAGE_BYTES = 1024
_MOST_GPUS = 16
_DISRUPTIONS = {
    "PreemptionByScheduler": Reason.PREEMPTED,
    "PreemptionByKubeScheduler": Reason.PREEMPTED,
    "DeletionByPodGC": Reason.NODE_LOST,
    "DeletionByTaintManager": Reason.NODE_LOST,
}
_POD_REASONS = {
    "DeadlineExceeded": Reason.DEADLINE_EXCEEDED,
    "Evicted": Reason.EVICTED,
    "Preempting": Reason.EVICTED,
    "NodeLost": Reason.NODE_LOST,
    "NodeShutdown": Reason.NODE_LOST,
    "Shutdown": Reason.NODE_LOST,
    "Terminated": Reason.NODE_LOST,
}


def pod_run(
    slot: Slot, pod: Pod, otherwise: Reason, now: float, *, triggered: bool = False
) -> PodRun:
    """`otherwise` is the reason to give if the pod shows none of its own. `triggered` tells that a
    policy has just acted because of this pod."""
    status, gpus = pod.status, gpu_ids(pod)
    containers = (*status.init_container_statuses, *status.container_statuses)
    run = PodRun(
        started=status.start_time,
        ended=moment(now),
        reason=otherwise,
        gpus=list(gpus[:_MOST_GPUS]),
        gpu_count=len(gpus) or whole_gpus(pod),
        task=slot.task,
        index=slot.ordinal,
        node=pod.spec.node_name,
        restarts=sum(each.restart_count for each in containers),
    )
    unaided = pod.finished and not pod.terminating
    if unaided:
        ends = [end for each in containers if (end := each.state.terminated)]
        run.ended = max((end.finished_at for end in ends if end.finished_at), default=run.ended)
    if unaided and status.phase == "Succeeded":
        run.reason, run.exit_code = Reason.COMPLETED, 0
        said = (end.message for each in status.container_statuses if (end := each.state.terminated))
        set_message(run, next(filter(None, said), ""))
    elif not _disrupted(run, pod):
        if unaided:
            _failed(run, pod)
        elif otherwise != Reason.DELETED:
            _crashed(run, (each for each in containers if triggered or not each.state.running))
    return run


def vanished_run(slot: Slot, note: evictions.Note | None, now: float) -> PodRun:
    """The run of a pod that went while no controller ran. `note` tells of its eviction."""
    run = PodRun(ended=moment(now), reason=Reason.DELETED, task=slot.task, index=slot.ordinal)
    if note:
        run.ended, run.reason, run.evicted_by = moment(note.at), Reason.PREEMPTED, note.by
    return run


def set_message(outcome: Outcome, text: str, limit: int = MESSAGE_BYTES) -> None:
    outcome.message, outcome.message_left_out = message_end(text, limit)


def _disrupted(run: PodRun, pod: Pod) -> bool:
    """Whether something outside the pod ended it. If so, `run` now says what."""
    status, disruption = pod.status, pod.condition("DisruptionTarget")
    released = pod.metadata.annotations.get(names.RELEASED)
    if pod.refused_by_kubelet:
        run.reason, said = Reason.REFUSED, f"{status.reason}: {status.message}".strip(": ")
    elif released is not None:
        run.evicted_by = evictions.moved_for(released)
        run.reason, said = (
            Reason.MOVED if evictions.is_move(released) else Reason.RELEASED,
            released,
        )
    elif disruption and disruption.status == "True" and _was_ended_by(disruption.reason, pod):
        run.reason, said = _DISRUPTIONS.get(disruption.reason, Reason.EVICTED), disruption.message
        run.evicted_by = evictions.evicted_for(said)
    else:
        return False
    set_message(run, "" if run.evicted_by else said)
    return True


def _was_ended_by(disruption: str, pod: Pod) -> bool:
    """A pod may fail by itself between getting the condition and being deleted."""
    return not pod.finished or pod.terminating or disruption == "DeletionByPodGC"


def _failed(run: PodRun, pod: Pod) -> None:
    status = pod.status
    # A sidecar is killed when the others end, so its exit code tells least.
    ends = [
        (name, end)
        for group in (status.container_statuses, status.init_container_statuses)
        for name, end in sorted(_failures(group), key=lambda each: _when(each[1].finished_at))
    ]
    run.reason = Reason.ERROR
    if ends:
        _blame(run, *ends[0])
    run.reason = _POD_REASONS.get(status.reason, run.reason)
    if status.message and (not run.message or run.reason in (Reason.EVICTED, Reason.NODE_LOST)):
        set_message(run, status.message)


def _failures(containers: list[ContainerStatus]) -> list[tuple[str, StateDetail]]:
    return [(c.name, end) for c in containers if (end := c.state.terminated) and end.exit_code]


def _crashed(run: PodRun, containers: Iterable[ContainerStatus]) -> None:
    """Blame a container that kubelet keeps restarting."""
    for each in containers:
        end = each.state.terminated or (each.last_state.terminated if each.last_state else None)
        if end and end.exit_code and each.restart_count:
            _blame(run, each.name, end)
            return


def _blame(run: PodRun, container: str, end: StateDetail) -> None:
    run.reason = Reason.OOM_KILLED if end.reason == Reason.OOM_KILLED else Reason.ERROR
    run.container, run.exit_code = container, end.exit_code
    set_message(run, end.message)


def _when(time: datetime | None) -> float:
    return time.timestamp() if time else 0
