"""Waiting until a Job runs or ends."""

import contextlib
import math
import numbers
import time
from dataclasses import dataclass
from datetime import timedelta

from pyroclast.api.arrays import has_ended
from pyroclast.api.command import COMMANDS
from pyroclast.api.duration import DurationError, parse_duration
from pyroclast.api.job import JOBS, JobAction, JobPhase
from pyroclast.client import objects
from pyroclast.client.cluster import Cluster
from pyroclast.client.errors import InvalidError, JobFailedError, WaitTimeoutError
from pyroclast.client.info import JobInfo
from pyroclast.client.reasons import why_job_waits
from pyroclast.client.watching import Listed, changes, watch_jobs
from pyroclast.kube.errors import ApiError, KubeError, NotFoundError

DELETED = "Deleted"
_REPLAY = 3
"""Seconds to wait for changes that the API server already has."""


@dataclass
class Wait:
    """Follows the states of one Job until one of them settles the outcome."""

    job: JobInfo
    goal: str = JobPhase.COMPLETED
    resuming: bool = False
    """Whether a resume Command is pending. If so, a suspended Job has not ended."""
    outcome: str | None = None
    """The goal, a phase in which the Job ended, or `DELETED`."""

    def see(self, job: JobInfo | None) -> None:
        if self.outcome:
            return
        if job is None or job.uid != self.job.uid:
            self.outcome = self.job.phase if has_ended(self.job.model) else DELETED
            return
        self.job = job
        self.resuming &= job.phase in (JobPhase.ABORTING, JobPhase.ABORTED)
        suspended = job.phase == JobPhase.ABORTED and not self.resuming
        if suspended or job.phase == self.goal or has_ended(job.model):
            self.outcome = job.phase

    def see_deleted(self, last: JobInfo) -> None:
        """It was deleted in this state, which counts only if it had finished."""
        if not self.outcome and last.uid == self.job.uid:
            self.job = last
        self.see(None)


def checked_timeout(timeout: float | str | timedelta | None) -> float:
    """In seconds."""
    if timeout is None:
        return math.inf
    if isinstance(timeout, timedelta):
        timeout = timeout.total_seconds()
    if isinstance(timeout, str):
        try:
            timeout = parse_duration(f"{timeout}s" if timeout.isdecimal() else timeout)
        except DurationError as error:
            raise InvalidError("timeout", str(error)) from None
    if isinstance(timeout, bool) or not isinstance(timeout, numbers.Real) or math.isnan(timeout):
        raise InvalidError("timeout", f"{timeout!r} is not a number of seconds")
    if timeout < 0:
        raise InvalidError("timeout", "cannot be negative")
    return float(timeout)


def summary(job: JobInfo, still: bool = False) -> str:
    state = f"{_phase(job)}: {job.message}" if job.message else _phase(job)
    return f"job {job.name} is {'still ' if still else ''}{state}"


def _phase(job: JobInfo) -> str:
    trials = job.progress
    return f"{job.phase} ({trials})" if trials and job.phase != JobPhase.FAILED else job.phase


def look(cluster: Cluster, job: JobInfo, goal: str = JobPhase.COMPLETED) -> Wait:
    """Where the Job stands now."""
    # Read Commands before the Job: a Command is deleted only after the Job shows its effect.
    state = Wait(job, goal, resuming=_being_resumed(cluster, job))
    try:
        current = JobInfo(objects.read(cluster, JOBS, job.namespace, job.name))
    except NotFoundError:
        current = None
    _see_current(cluster, state, current)
    return state


def follow(cluster: Cluster, state: Wait, seconds: float) -> None:
    """A watch sees the last phase of a Job that its TTL deletes at once; polling would not."""
    if state.outcome:
        return
    deadline = time.monotonic() + seconds
    events = watch_jobs(cluster, state.job.namespace, _only(state.job), deadline)
    with contextlib.closing(events):
        for event in events:
            if isinstance(event, Listed):
                _see_current(cluster, state, JobInfo(event.jobs[0]) if event.jobs else None)
            elif event.deleted:
                state.see_deleted(JobInfo(event.job))
            else:
                state.see(JobInfo(event.job))
            if state.outcome:
                return


def result(cluster: Cluster, state: Wait) -> JobInfo:
    """The Job, if it has reached the goal or completed. Anything else is raised."""
    job = state.job
    if state.outcome in (state.goal, JobPhase.COMPLETED):
        return job
    if state.outcome == DELETED:
        raise JobFailedError(f"job {job.name} was deleted", job, deleted=True)
    if state.outcome:
        raise JobFailedError(summary(job), job)
    # The Job's own message is as old as its cause, so the scheduler is asked.
    lines = []
    with contextlib.suppress(KubeError):
        lines = why_job_waits(cluster, job.model)
    if lines:
        raise WaitTimeoutError(f"job {job.name} is still {_phase(job)}: {' '.join(lines)}")
    raise WaitTimeoutError(summary(job, still=True))


def _see_current(cluster: Cluster, state: Wait, current: JobInfo | None) -> None:
    if current and current.uid == state.job.uid:
        state.see(current)
    elif has_ended(state.job.model):
        state.see(None)
    else:
        state.see_deleted(last_state(cluster, state.job))


def last_state(cluster: Cluster, job: JobInfo) -> JobInfo:
    """A Job that is gone, as it was deleted. The API server remembers that for a minute or more."""
    version = job.model.metadata.resource_version
    events = changes(cluster, job.namespace, _only(job), version, _REPLAY)
    with contextlib.suppress(KubeError), contextlib.closing(events):
        for _, change in events:
            if change and change.deleted:
                return JobInfo(change.job)
    return job


def _only(job: JobInfo) -> dict[str, str]:
    return {"fieldSelector": f"metadata.name={job.name}"}


def _being_resumed(cluster: Cluster, job: JobInfo) -> bool:
    try:
        commands = cluster.client.list(COMMANDS, job.namespace)
    except ApiError:  # Waiting needs no right to read Commands.
        return False
    resumed = (each.target for each in commands if each.action == JobAction.RESUME_JOB)
    return any(target and target.uid == job.uid for target in resumed)
