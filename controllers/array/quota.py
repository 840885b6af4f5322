"""Tells when the finished trials that an array keeps may be what holds up its next ones."""

from collections.abc import Callable, Iterable

from controllers.job.problem import Notice
from pyroclast.api.job import Job
from pyroclast.api.podgroup import PodGroup, Verdict
from pyroclast.api.stored_waits import from_condition
from pyroclast.api.waits import Cause

_JOBS, _PODS = "count/jobs.batch.volcano.sh", "count/pods"
"""The entries of a ResourceQuota that count finished objects too."""


def is_over_quota(
    problem: Notice | None, trials: Iterable[Job], group_of: Callable[[Job], PodGroup | None]
) -> bool:
    if problem and _exceeds(problem.message, _JOBS):
        return True
    for trial in trials:
        state = trial.status.state
        if state.reason == "FailedCreate" and _exceeds(state.message, _PODS):
            return True
        if state.reason == Cause.NAMESPACE_QUOTA and (group := group_of(trial)):
            verdict = group.verdict(Verdict.UNSCHEDULABLE)
            if verdict and (wait := from_condition(verdict)) and wait.resource == _PODS:
                return True
    return False


def _exceeds(refusal: str, resource: str) -> bool:
    return resource in refusal.partition("exceeded quota")[2]
