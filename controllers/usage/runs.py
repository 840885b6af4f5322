"""Reads from a pod when it had its node, and whether it was evicted."""

from pyroclast.api import names
from pyroclast.api.job import JOBS
from pyroclast.api.pod import Pod

_EVICTED_BY_KUBELET = frozenset({"Evicted", "Preempting", "NodeLost", "NodeShutdown", "Terminated"})


def pod_id(pod: Pod) -> str:
    """The last 48 bits of a UID are random, and enough to tell a cluster's pods apart."""
    return pod.metadata.uid[-12:]


def bound_at(pod: Pod) -> int:
    scheduled = pod.condition("PodScheduled")
    when = scheduled.last_transition_time if scheduled else None
    return int(when.timestamp() if when else pod.metadata.created)


def started_at(pod: Pod) -> int:
    """When kubelet took the pod, which is before it pulls any image. 0 if it has not."""
    start = pod.status.start_time
    return int(start.timestamp()) if start and not pod.refused_by_kubelet else 0


def ended_at(pod: Pod, otherwise: int) -> int:
    """For a pod that has finished or is gone."""
    status = pod.status
    if not pod.finished:
        deletion = pod.metadata.deletion_timestamp
        return min(otherwise, int(deletion.timestamp())) if deletion else otherwise
    states = [each.state for each in (*status.init_container_statuses, *status.container_statuses)]
    ends = [state.terminated.finished_at for state in states if state.terminated]
    # No container of a pod on a lost node has ended, and one that never started ends in 1970.
    times = [int(end.timestamp()) for end in ends if end and end.timestamp() > 0]
    if not times or any(state.running for state in states):
        times += [int(t.timestamp()) for c in status.conditions if (t := c.last_transition_time)]
    return max(times, default=otherwise)


def evicted_at(pod: Pod, now: int) -> int | None:
    """When it was preempted, moved or drained, or lost its node. None if it was not."""
    disruption = pod.condition("DisruptionTarget")
    if disruption and disruption.status == "True":
        when = disruption.last_transition_time
        if pod.terminating or pod.status.phase == "Failed":
            return int(when.timestamp()) if when else ended_at(pod, now)
    released = pod.terminating and names.RELEASED in pod.metadata.annotations
    return now if released or pod.status.reason in _EVICTED_BY_KUBELET else None


def is_service(pod: Pod) -> bool:
    """A service's work is done as it runs, so an eviction loses none of it."""
    owner = pod.metadata.controller
    return pod.spec.restart_policy == "Always" and not (owner and JOBS.is_target_of(owner))
