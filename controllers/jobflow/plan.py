"""What a JobFlow needs now."""

import graphlib
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from controllers.jobflow.status import flow_status
from pyroclast.api import limits
from pyroclast.api.arrays import ARRAY
from pyroclast.api.flow_patch import step_spec
from pyroclast.api.job import Job, JobPhase
from pyroclast.api.jobflow import (
    CREATED_BY_FLOW,
    CREATED_BY_TEMPLATE,
    JOB_FLOWS,
    FlowPhase,
    JobFlow,
    JobFlowStatus,
    JobTemplate,
    Step,
    TaskProbe,
    waits_for,
)
from pyroclast.api.meta import Json, moment, to_json
from pyroclast.api.submitter import handed_on


@dataclass(frozen=True)
class Observed:
    flow: JobFlow
    jobs: list[Job]
    """The Jobs that it controls."""
    template: Callable[[str], JobTemplate | None]
    name_taken: Callable[[str], bool]
    """Whether any Job in its namespace has a name."""


@dataclass
class Plan:
    """The status is written first: it must outlive the Jobs that are then deleted."""

    status: JobFlowStatus
    delete: list[Job] = field(default_factory=list)
    create: list[Json] = field(default_factory=list)
    warnings: list[tuple[str, str]] = field(default_factory=list)
    """Reasons and messages, for steps that cannot start."""


def plan(observed: Observed, now: float) -> Plan:
    flow = observed.flow
    steps = waits_for(flow.spec.flows)
    if len(steps) > limits.MAX_FLOW_STEPS:
        message = f"The flow has {len(steps)} steps; the limit is {limits.MAX_FLOW_STEPS}"
        return Plan(flow.status, warnings=[("InvalidFlow", message)])
    jobs = {job.metadata.name: job for job in observed.jobs}
    result = Plan(flow_status(flow, jobs, moment(now)))
    if flow.metadata.deletion_timestamp is not None:
        return result
    if result.status.state.phase == FlowPhase.SUCCEED and flow.spec.job_retain_policy == "delete":
        result.delete = [job for job in jobs.values() if not job.metadata.deletion_timestamp]
    begun = set(result.status.conditions)
    for step in flow.spec.flows:
        if flow.job_name(step.name) in begun:
            continue
        if unknown := [target for target in step.targets if target not in steps]:
            message = f"Step {step.name} waits for {unknown[0]}, which is not a step"
            result.warnings.append(("InvalidFlow", message))
        elif all(_ready(flow.job_name(t), step, result.status, jobs) for t in step.targets):
            begun.add(flow.job_name(step.name))
            _start(result, observed, step)
    try:
        graphlib.TopologicalSorter(steps).prepare()
    except graphlib.CycleError as cycle:
        message = f"Steps wait for each other in a cycle: {', '.join(cycle.args[1][1:])}"
        result.warnings.append(("InvalidFlow", message))
    return result


def _ready(target: str, step: Step, status: JobFlowStatus, jobs: dict[str, Job]) -> bool:
    """A target is ready once it completes, or runs with every probe on its own tasks passing."""
    if target in status.completed_jobs:
        return True
    job = jobs.get(target)
    if job is None or job.phase != JobPhase.RUNNING:
        return False
    tasks = {task.name for task in job.spec.tasks}
    probes = [probe for probe in step.probe.task_status_list if probe.task_name in tasks]
    return bool(probes) and all(_passes(probe, job) for probe in probes)


def _passes(probe: TaskProbe, job: Job) -> bool:
    task = next(task for task in job.spec.tasks if task.name == probe.task_name)
    state = job.status.task_status_count.get(task.name)
    counts = state.phase if state else {}
    if probe.phase == "Running":
        return counts.get("Running", 0) + counts.get("Succeeded", 0) >= max(task.minimum, 1)
    return counts.get("Succeeded", 0) >= task.replicas


def _start(result: Plan, observed: Observed, step: Step) -> None:
    name = observed.flow.job_name(step.name)
    template = observed.template(step.name)
    if template is None:
        message = f"Step {step.name} waits for its JobTemplate, which does not exist"
        result.warnings.append(("TemplateMissing", message))
    elif observed.name_taken(name):
        message = f"Step {step.name} waits: Job {name} exists and is not this flow's"
        result.warnings.append(("NameTaken", message))
    else:
        try:
            result.create.append(_job(observed.flow, step, template))
        except msgspec.ValidationError as error:
            result.warnings.append(("InvalidFlow", f"Step {step.name} has a bad patch: {error}"))


def _job(flow: JobFlow, step: Step, template: JobTemplate) -> Json:
    namespace = flow.metadata.namespace
    origin = {
        CREATED_BY_TEMPLATE: f"{namespace}.{step.name}",
        CREATED_BY_FLOW: f"{namespace}.{flow.metadata.name}",
    }
    indexes = {key: text for key, text in template.metadata.annotations.items() if key == ARRAY}
    return {
        "metadata": {
            "name": flow.job_name(step.name),
            "namespace": namespace,
            "labels": {key: value for key, value in origin.items() if len(value) <= 63},
            "annotations": handed_on(flow.metadata, origin | indexes),
            "ownerReferences": [JOB_FLOWS.owner_reference(flow)],
        },
        "spec": to_json(step_spec(template.spec, step)),
    }
