"""Running and future work that would behave differently under Pyroclast."""

import time

from controllers.job.blueprint import Blueprint, with_task_names
from controllers.job.problem import JobError
from controllers.jobflow import plan as flows
from controllers.owned_jobs import controls
from preflight.findings import Findings, blocker, change
from preflight.survey import Survey
from pyroclast.api import arrays
from pyroclast.api.cronjob import CRON_JOBS
from pyroclast.api.job import FINISHED_PHASES, JOBS, Job, JobSpec
from pyroclast.api.jobflow import JOB_FLOWS, JOB_TEMPLATES, FlowPhase, JobFlow
from pyroclast.api.meta import Json, object_key
from pyroclast.api.pod import PODS
from pyroclast.api.queue_gate import FEATURE, GATE


def check(survey: Survey) -> Findings:
    jobs = list(survey.each(JOBS))
    for body, job in jobs:
        if job.phase not in FINISHED_PHASES:
            yield from _runnable(body, job)
            yield from _array(body, job)
            yield from _behaviour_changes(body, job.spec)
    for body, cron_job in survey.each(CRON_JOBS):
        yield from _behaviour_changes(body, cron_job.spec.job_template.spec)
    for body, template in survey.each(JOB_TEMPLATES):
        yield from _behaviour_changes(body, template.spec)
    for body, flow in survey.each(JOB_FLOWS):
        yield from _flow(survey, body, flow, [job for _, job in jobs if controls(flow, job)])
    for pod in survey.objects.get(PODS.kind, ()):
        if {"name": GATE} in pod["spec"].get("schedulingGates", ()):
            yield blocker(pod, f"its gate is lifted only if the scheduler has {FEATURE}=true")


def _runnable(body: Json, job: Job) -> Findings:
    try:
        Blueprint(with_task_names(job))
    except JobError as error:
        yield blocker(body, f"it would get no more pods: {error}")


def _array(body: Json, job: Job) -> Findings:
    if arrays.is_array(job):
        yield change(body, f"its annotation {arrays.ARRAY} would take effect, and run its trials")
    elif arrays.ARRAY in job.metadata.annotations:
        yield change(body, f"it began as one Job, so {arrays.ARRAY} would still make no trials")


def _behaviour_changes(body: Json, spec: JobSpec) -> Findings:
    for task in spec.tasks:
        pod = task.template.get("spec") or {}
        containers = len(pod.get("containers") or ()) + len(pod.get("initContainers") or ())
        by_code = any(each.exit_code is not None for each in (*task.policies, *spec.policies))
        if by_code and containers > 1:
            yield change(body, "its exitCode policy would match any container, not only the first")
        if task.depends_on and task.depends_on.name:
            yield change(body, "its gang would count only the stages that dependsOn has let start")


def _flow(survey: Survey, body: Json, flow: JobFlow, jobs: list[Job]) -> Findings:
    phase = flow.status.state.phase
    if phase in (FlowPhase.FAILED, FlowPhase.SUCCEED):
        templates = {each.key: each for _, each in survey.each(JOB_TEMPLATES)}
        namespace = flow.metadata.namespace
        observed = flows.Observed(
            flow, jobs, lambda name: templates.get(object_key(namespace, name)), lambda _: False
        )
        if flows.plan(observed, time.time()).create:
            yield change(body, f"it is {phase}, but steps that it never ran would start at once")
    elif any(step.patch or step.probe.task_status_list for step in flow.spec.flows):
        yield change(body, "the patches and probes of its steps would take effect")
