"""Counts a Job's running time against the time limit of its queue.

The time of all attempts adds up, and time without a started pod does not count. A Job that is
running when a limit is set or lowered may still run for that long, so no change ends it at once.
"""

from msgspec.structs import replace

from controllers.job.job_pods import JobPods
from controllers.job.record import Clock
from pyroclast.api.job import JobPhase


def wound(job_pods: JobPods, limit: float | None) -> Clock | None:
    """The Job's clock as of now."""
    clock, now = job_pods.record.clock, job_pods.now
    if limit is None or (clock is None and not job_pods.pods):
        return None
    times = (pod.status.start_time for pod in job_pods.live().values())
    started = min((each.timestamp() for each in times if each), default=None)
    if clock is None:
        was_running = job_pods.job.phase == JobPhase.RUNNING
        clock = Clock(limit, since=now if was_running else None)
    if clock.since is None and started is not None:
        # The start of a pod is in whole seconds of its node's clock, which may be wrong.
        clock = replace(clock, since=min(max(started, job_pods.job.metadata.created), now))
    elif clock.since is not None and started is None:
        ran = max(0, _last_end(job_pods, clock.since) - clock.since)
        clock = Clock(clock.limit, clock.spent + ran)
    if limit < clock.limit:
        left = clock.limit - clock.spent - (0 if clock.since is None else now - clock.since)
        return Clock(limit, max(0, limit - left), None if clock.since is None else now)
    return replace(clock, limit=limit)


def _last_end(job_pods: JobPods, since: float) -> float:
    """When the Job stopped running. That can be long ago, if no controller ran meanwhile."""
    now, ends = job_pods.now, []
    for pod in job_pods.pods.values():
        if pod.status.start_time and not pod.finished:
            return now
        states = (each.state.terminated for each in pod.status.container_statuses)
        ends += [end.finished_at.timestamp() for end in states if end and end.finished_at]
    return min(now, max((end for end in ends if end >= since - 1), default=now))
