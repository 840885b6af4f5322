"""Turns events into the actions that a Job's policies ask for, now or after their time-outs."""

import math
from collections import Counter
from typing import NamedTuple

from controllers.job.job_pods import JobPods
from controllers.job.record import BACK_OFF, WHOLE_JOB, Slot, Timer
from controllers.job.responses import Cause, respond
from pyroclast.api.attempts import read_history
from pyroclast.api.job import DEFAULT_MAX_RETRY, Job, JobAction, JobEvent


class Firing(NamedTuple):
    """An action that is due at a time."""

    at: float
    slot: Slot
    event: str
    action: str


def has_policies(job: Job) -> bool:
    return any([job.spec.policies, *[task.policies for task in job.spec.tasks]])


def firings(job_pods: JobPods, causes: list[Cause], group_unknown: bool) -> list[Firing]:
    """Every action that is or will be due, earliest first. Also sets and clears the record's
    timers."""
    timers, unknown = job_pods.record.timers, _unknown(job_pods, group_unknown)
    if not (timers or has_policies(job_pods.job)):
        return []
    immediate = []
    for cause in (*causes, *_crashing(job_pods), *unknown):
        if response := respond(job_pods.job, cause):
            if response.timeout > 0:
                due = float(math.ceil(cause.at + response.timeout))
                timers.setdefault((cause.slot, cause.event), Timer(response.action, due))
            else:
                immediate.append(Firing(cause.at, cause.slot, cause.event, response.action))
    deferred = [
        Firing(timer.due, slot, event, timer.action)
        for (slot, event), timer in timers.items()
        if event != BACK_OFF
    ]
    found = sorted(immediate + deferred + _overdue_starts(job_pods))
    if sum(each.at <= job_pods.now for each in deferred) > 1:
        ended = _order_of_ending(job_pods.job)
        found.sort(key=lambda each: (each.at, ended.get(each.slot, math.inf)))
    return found


def _order_of_ending(job: Job) -> dict[Slot, int]:
    """Timers are in whole seconds, and a pod's peers often fail within the same one."""
    runs = (run for attempt in read_history(job.status).attempts[-1:] for run in attempt.pods)
    return {Slot(run.task, run.index): position for position, run in enumerate(runs)}


def _overdue_starts(job_pods: JobPods) -> list[Firing]:
    """PodPending actions. They need no stored timer, as each pod has its creation time."""
    job = job_pods.job
    responses = {
        task.name: response
        for task in job.spec.tasks
        if (response := respond(job, Cause(0, Slot(task.name, 0), JobEvent.POD_PENDING)))
    }
    if not responses:
        return []
    return [
        Firing(pod.metadata.created + 1 + each.timeout, slot, JobEvent.POD_PENDING, each.action)
        for slot, pod in job_pods.live().items()
        if pod.status.phase == "Pending" and (each := responses.get(slot.task))
    ]


def _crashing(job_pods: JobPods) -> list[Cause]:
    """TaskFailed events, each on the pod that restarted most. A task that recovers loses its
    timer."""
    restarts: dict[str, Counter[Slot]] = {}
    for slot, pod in job_pods.live().items():
        status = pod.status
        for container in (*status.init_container_statuses, *status.container_statuses):
            if container.restart_count:
                restarts.setdefault(slot.task, Counter())[slot] += container.restart_count
    failing = {
        task.name: restarts[task.name]
        for task in job_pods.job.spec.tasks
        if task.name in restarts
        and 0 < (task.max_retry or DEFAULT_MAX_RETRY) <= restarts[task.name].total()
    }
    timers = job_pods.record.timers
    for slot, event in list(timers):
        if event == JobEvent.TASK_FAILED and failing.pop(slot.task, None) is None:
            del timers[slot, event]
    return [
        Cause(job_pods.now, counts.most_common(1)[0][0], JobEvent.TASK_FAILED)
        for counts in failing.values()
    ]


def _unknown(job_pods: JobPods, group_unknown: bool) -> list[Cause]:
    """One Unknown event each time the PodGroup enters that phase.

    There is none while a pod that the scheduler released or kubelet refused is being replaced.
    """
    record = job_pods.record
    met, record.unknown = record.unknown, group_unknown
    if not group_unknown:
        record.timers.pop((WHOLE_JOB, JobEvent.UNKNOWN), None)
    if met or not group_unknown or record.replacing:
        return []
    return [Cause(job_pods.now, WHOLE_JOB, JobEvent.UNKNOWN)]


def eviction_spreads(job: Job) -> bool:
    """Whether evicting one pod makes a policy restart or end more than that pod."""
    if not has_policies(job):
        return False
    causes = (Cause(0, Slot(task.name, 0), JobEvent.POD_EVICTED) for task in job.spec.tasks)
    responses = (respond(job, cause) for cause in causes)
    return any(each and each.action != JobAction.RESTART_POD for each in responses)
