"""A JobFlow's status, which is also its memory: a step recorded here never runs again."""

from datetime import datetime

import msgspec

from pyroclast.api import limits
from pyroclast.api.job import FINISHED_PHASES, Job, JobPhase
from pyroclast.api.jobflow import (
    FlowPhase,
    FlowState,
    JobFlow,
    JobFlowStatus,
    StateSpan,
    StepCondition,
    StepStatus,
)

_SPANS_KEPT = 10
_LISTS: dict[str, str] = {
    JobPhase.PENDING: "pending_jobs",
    JobPhase.RUNNING: "running_jobs",
    JobPhase.COMPLETING: "running_jobs",
    JobPhase.TERMINATING: "running_jobs",
    JobPhase.COMPLETED: "completed_jobs",
    JobPhase.FAILED: "failed_jobs",
    JobPhase.TERMINATED: "terminated_jobs",
}


def flow_status(flow: JobFlow, jobs: dict[str, Job], now: datetime) -> JobFlowStatus:
    """`jobs` are those that the flow controls, by name."""
    status = JobFlowStatus()
    recorded = {each.name: each for each in flow.status.job_status_list}
    names = list(dict.fromkeys(flow.job_name(step.name) for step in flow.spec.flows))
    for name in names:
        if job := jobs.get(name):
            step, condition = _seen(job, recorded.get(name), now)
        elif name in recorded:
            step, condition = _gone(recorded[name], flow.status.conditions.get(name), now)
        else:
            continue
        status.job_status_list.append(step)
        status.conditions[name] = condition
        getattr(status, _LISTS.get(step.state, "un_know_jobs")).append(name)
    status.state = FlowState(_phase(status, len(names)))
    return status


def lacks_outcome(flow: JobFlow, job: Job) -> bool:
    """Whether the flow's status is yet to say that this Job of its own has ended."""
    name, steps = job.metadata.name, {flow.job_name(step.name) for step in flow.spec.flows}
    if name not in steps or len(steps) > limits.MAX_FLOW_STEPS:
        return False  # it never will
    status = flow.status
    return name not in (*status.completed_jobs, *status.failed_jobs, *status.terminated_jobs)


def _phase(status: JobFlowStatus, steps: int) -> FlowPhase:
    if status.failed_jobs or status.terminated_jobs:
        return FlowPhase.FAILED
    if steps and len(status.completed_jobs) == steps:
        return FlowPhase.SUCCEED
    started = any(
        span.state != JobPhase.PENDING
        for step in status.job_status_list
        for span in step.running_histories
    )
    return FlowPhase.RUNNING if started else FlowPhase.PENDING


def _seen(job: Job, before: StepStatus | None, now: datetime) -> tuple[StepStatus, StepCondition]:
    created, status = job.metadata.creation_timestamp, job.status
    step = before or StepStatus(name=job.metadata.name, start_timestamp=created)
    step = _entering(step, job.phase, status.state.last_transition_time or now)
    condition = StepCondition(job.phase, created, status.running_duration, status.task_status_count)
    return msgspec.structs.replace(step, restart_count=status.retry_count), condition


def _gone(
    step: StepStatus, condition: StepCondition | None, now: datetime
) -> tuple[StepStatus, StepCondition]:
    """A finished Job keeps its outcome. One deleted before its end counts as terminated."""
    if step.state in FINISHED_PHASES and condition:
        return step, condition
    if step.state not in FINISHED_PHASES:
        step = _entering(step, JobPhase.TERMINATED, now)
    return step, StepCondition(step.state, step.start_timestamp)


def _entering(step: StepStatus, phase: str, time: datetime) -> StepStatus:
    if step.state == phase:
        return step
    spans = [
        msgspec.structs.replace(span, end_timestamp=span.end_timestamp or time)
        for span in step.running_histories[1 - _SPANS_KEPT :]
    ]
    return msgspec.structs.replace(
        step,
        state=str(phase),
        end_timestamp=time if phase in FINISHED_PHASES else None,
        running_histories=[*spans, StateSpan(str(phase), time)],
    )
