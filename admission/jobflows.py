"""The hooks for JobTemplates and JobFlows.

A missing object that may be created later, such as a flow's template or a template's queue, is only
a warning, because a folder of files is applied in any order.
"""

import dataclasses
from typing import Any

import msgspec

from admission import arrays, jobs
from admission.problems import (
    LABEL_LENGTH,
    MOST_SHOWN,
    Problem,
    Problems,
    cycles,
    dns_subdomain,
    hint,
    misfit,
    one_of,
    quoted,
    under,
)
from admission.queue_access import access_problems, check_queue, job_work, policy_problems
from admission.review import Context, Request, Verdict
from pyroclast.api import limits
from pyroclast.api.arrays import ARRAY
from pyroclast.api.flow_patch import step_spec
from pyroclast.api.job import JobSpec, Task
from pyroclast.api.jobflow import PROBE_PHASES, JobFlow, JobTemplate, Step, waits_for
from pyroclast.api.meta import parse


def validate_template(request: Request, context: Context) -> Verdict:
    if request.keeps("spec") and request.keeps("metadata", "annotations", ARRAY):
        return Verdict()
    template = request.new(JobTemplate)
    spec = jobs.filled_in(template.spec, context)
    meta = template.metadata
    shortest_job = arrays.longest_job_name(f"f-{meta.name}", meta.annotations)
    verdict = jobs.check_spec("spec", spec, shortest_job, request, context)
    verdict.problems += arrays.array_problems(meta.annotations)
    work = dataclasses.replace(job_work(spec, request, context), submitter=None)
    verdict.warnings += under("spec", check_queue(context.lookups, work))
    return verdict


def validate(request: Request, context: Context) -> Verdict:
    if request.keeps("spec"):
        return Verdict()
    flow, old = request.new(JobFlow), request.old(JobFlow)
    steps = flow.spec.flows
    if len(steps) > limits.MAX_FLOW_STEPS:
        message = f"has {len(steps)} steps; the limit is {limits.MAX_FLOW_STEPS}"
        return Verdict([Problem("spec.flows", message)])
    verdict = _check_repeats(steps)
    verdict.problems += under("spec.flows", graph_problems(steps))
    checker = _StepChecker(flow, request, context)
    stored = {step.name: step for step in old.spec.flows} if old else {}
    for index, step in enumerate(steps):
        if stored.get(step.name) != step and len(verdict.problems) <= MOST_SHOWN:
            found = checker.check(step)
            verdict.problems += under(f"spec.flows[{index}]", found.problems)
            verdict.warnings += under(f"spec.flows[{index}]", found.warnings)
    return verdict


def _check_repeats(steps: list[Step]) -> Verdict:
    """A step that is written twice has one Job, which cannot take two patches."""
    verdict = Verdict()
    first: dict[str, int] = {}
    for index, step in enumerate(steps):
        if (earlier := first.setdefault(step.name, index)) == index:
            continue
        field, other = f"spec.flows[{index}].name", f"spec.flows[{earlier}]"
        if step.patch == steps[earlier].patch:
            message = f"repeats {other}; the step runs once, as soon as either is ready"
            verdict.warnings.append(Problem(field, message))
        else:
            message = f"{quoted(step.name)} is already used by {other}, with another patch"
            verdict.problems.append(Problem(field, message))
    return verdict


def graph_problems(steps: list[Step]) -> Problems:
    names = dict.fromkeys(step.name for step in steps)
    for index, step in enumerate(steps):
        for position, target in enumerate(step.targets):
            yield from one_of(f"[{index}].dependsOn.targets[{position}]", target, "step", names)
    yield from cycles("", waits_for(steps))


class _StepChecker:
    """Looks up the templates and the queues once, for all the steps of a flow."""

    def __init__(self, flow: JobFlow, request: Request, context: Context) -> None:
        self._flow = flow
        self._request = request
        self._context = context
        self._templates = context.lookups.job_templates(request.namespace)
        self._queues = context.lookups.queues(exact=True)
        self._specs = {
            step.name: jobs.filled_in(step_spec(self._templates[step.name].spec, step), context)
            for step in flow.spec.flows
            if step.name in self._templates and not any(_patch_problems(step))
        }
        self._unused = sorted(self._templates.keys() - {step.name for step in flow.spec.flows})

    def check(self, step: Step) -> Verdict:
        verdict = Verdict(list(dns_subdomain("name", step.name)))
        verdict.problems += under("dependsOn.probe", self._probe_problems(step))
        verdict.problems += under("patch.jobSpec", _patch_problems(step))
        job_name = self._flow.job_name(step.name)
        if len(job_name) > LABEL_LENGTH - len("-t-0"):
            message = f"Job name {quoted(job_name)} leaves no room for its pods' names"
            verdict.problems.append(Problem("name", message))
        elif step.name not in self._templates:
            message = f"waits for a JobTemplate {quoted(step.name)}, which does not exist yet"
            near = hint(step.name, self._unused[:MOST_SHOWN])
            verdict.warnings.append(Problem("name", message + near))
        elif spec := self._specs.get(step.name):
            annotations = self._templates[step.name].metadata.annotations
            job_name = arrays.longest_job_name(job_name, annotations)
            found = jobs.check_spec("spec", spec, job_name, self._request, self._context)
            work, lookups = job_work(spec, self._request, self._context), self._context.lookups
            refused = list(policy_problems(self._queues, work, lookups))
            doubts = (p for p in access_problems(self._queues, work, lookups) if p not in refused)
            verdict.problems += _in_job(step, [*found.problems, *under("spec", refused)])
            verdict.warnings += _in_job(step, [*found.warnings, *under("spec", doubts)])
        return verdict

    def _probe_problems(self, step: Step) -> Problems:
        probe = step.probe
        unsupported = "is not supported: the controllers do not call into pods; use taskStatusList"
        if probe.http_get_list:
            yield Problem("httpGetList", unsupported)
        if probe.tcp_socket_list:
            yield Problem("tcpSocketList", unsupported)
        if not probe.task_status_list:
            return
        targets = [self._specs.get(name) for name in dict.fromkeys(step.targets)]
        tasks = dict.fromkeys(task.name for spec in targets if spec for task in spec.tasks)
        for index, each in enumerate(probe.task_status_list):
            here = f"taskStatusList[{index}]"
            yield from one_of(f"{here}.phase", each.phase, "phase", PROBE_PHASES)
            if None not in targets:  # else a target's tasks are not known yet
                yield from one_of(f"{here}.taskName", each.task_name, "target with a task", tasks)


def _in_job(step: Step, problems: list[Problem]) -> Problems:
    """The merged spec is in neither object, so its paths go in the messages."""
    for field, message in problems:
        where = "patch.jobSpec" if step.patch else "name"
        yield Problem(where, f"in the step's Job, {field}: {message}")


def _patch_problems(step: Step) -> Problems:
    """A patch has no schema, so a misspelt field would otherwise be dropped in silence."""
    patch = step.patch.job_spec if step.patch else {}
    try:
        parse(patch, JobSpec)
    except msgspec.ValidationError as error:
        yield misfit(error)
        return
    yield from _unknown_fields(patch, JobSpec)
    for index, task in enumerate(patch.get("tasks") or []):
        yield from under(f"tasks[{index}]", _unknown_fields(task, Task))


def _unknown_fields(data: dict[str, Any], model: type[msgspec.Struct]) -> Problems:
    known = [field.encode_name for field in msgspec.structs.fields(model)]
    for key in data:
        yield from one_of(key or '""', key, "field", known)
