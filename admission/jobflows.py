"""The hooks for JobTemplates and JobFlows.

What may rightly come later, such as a flow's template or a template's queue, is only a warning:
a folder of files is applied in any order.
"""

from typing import Any

import msgspec

from admission import jobs
from admission.problems import (
    Problem,
    Problems,
    cycles,
    dns_subdomain,
    hint,
    misfit,
    one_of,
    quoted,
    repeats,
    under,
)
from admission.queue_access import check_queue
from admission.review import Context, Request, Verdict
from pyroclast.api import limits
from pyroclast.api.flow_patch import step_spec
from pyroclast.api.job import JobSpec, Task
from pyroclast.api.jobflow import PROBE_PHASES, JobFlow, JobTemplate, Step
from pyroclast.api.meta import parse


def validate_template(request: Request, context: Context) -> Verdict:
    if request.keeps("spec"):
        return Verdict()
    template = request.new(JobTemplate)
    spec = jobs.filled_in(template.spec, context)
    shortest_job = f"f-{template.metadata.name}"
    verdict = jobs.check_spec("spec", spec, shortest_job, request, context)
    problems = check_queue(context.lookups, spec.queue, request.namespace, leaf=True)
    verdict.warnings += under("spec", problems)
    return verdict


def validate(request: Request, context: Context) -> Verdict:
    if request.keeps("spec"):
        return Verdict()
    flow, old = request.new(JobFlow), request.old(JobFlow)
    steps = flow.spec.flows
    if len(steps) > limits.MAX_FLOW_STEPS:
        message = f"has {len(steps)} steps; the limit is {limits.MAX_FLOW_STEPS}"
        return Verdict([Problem("spec.flows", message)])
    verdict = Verdict(list(graph_problems(steps)))
    templates = context.lookups.job_templates(request.namespace)
    for index, step in enumerate(steps):
        if old is None or step not in old.spec.flows:
            found = _check_step(flow, step, templates, request, context)
            verdict.problems += under(f"spec.flows[{index}]", found.problems)
            verdict.warnings += under(f"spec.flows[{index}]", found.warnings)
    return verdict


def graph_problems(steps: list[Step]) -> Problems:
    names = dict.fromkeys(step.name for step in steps)
    yield from repeats(((f"spec.flows[{i}].name", s.name) for i, s in enumerate(steps)), "step")
    for index, step in enumerate(steps):
        for position, target in enumerate(step.targets[: limits.MAX_FLOW_STEPS]):
            field = f"spec.flows[{index}].dependsOn.targets[{position}]"
            yield from one_of(field, target, "step", names)
    yield from cycles("spec.flows", {step.name: step.targets for step in steps})


def _check_step(
    flow: JobFlow,
    step: Step,
    templates: dict[str, JobTemplate],
    request: Request,
    context: Context,
) -> Verdict:
    verdict = Verdict([*dns_subdomain("name", step.name), *_probes(flow, step, templates)])
    if misfits := list(under("patch.jobSpec", _patch_problems(step))):
        return Verdict(verdict.problems + misfits)
    job_name = flow.job_name(step.name)
    if len(job_name) > 59:  # the shortest pod name adds four characters
        verdict.problems.append(Problem("name", f"Job name {quoted(job_name)} is too long"))
    elif step.name not in templates:
        message = f"waits for a JobTemplate {quoted(step.name)}, which does not exist yet"
        verdict.warnings.append(Problem("name", message + hint(step.name, templates)))
    else:
        spec = jobs.filled_in(step_spec(templates[step.name].spec, step), context)
        found = jobs.check_spec("", spec, job_name, request, context)
        found.warnings += check_queue(context.lookups, spec.queue, request.namespace, leaf=True)
        verdict.problems += _in_job(step, found.problems)
        verdict.warnings += _in_job(step, found.warnings)
    return verdict


def _in_job(step: Step, problems: list[Problem]) -> Problems:
    """The merged spec is in neither object, so its paths go in the messages."""
    for field, message in problems:
        where = "patch.jobSpec" if step.patch else "name"
        yield Problem(where, f"in the step's Job, spec.{field.removeprefix('.')}: {message}")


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


def _probes(flow: JobFlow, step: Step, templates: dict[str, JobTemplate]) -> Problems:
    probe = step.probe
    for key, calls in (
        ("httpGetList", probe.http_get_list),
        ("tcpSocketList", probe.tcp_socket_list),
    ):
        if calls:
            message = "is not supported: the controllers do not call into pods; use taskStatusList"
            yield Problem(f"dependsOn.probe.{key}", message)
    tasks = _target_tasks(flow, step, templates) if probe.task_status_list else None
    for index, each in enumerate(probe.task_status_list):
        here = f"dependsOn.probe.taskStatusList[{index}]"
        yield from one_of(f"{here}.phase", each.phase, "phase", PROBE_PHASES)
        if tasks is not None:
            yield from one_of(f"{here}.taskName", each.task_name, "target with a task", tasks)


def _target_tasks(flow: JobFlow, step: Step, templates: dict[str, JobTemplate]) -> list[str] | None:
    """The names of the targets' tasks, or None while one of them cannot be known."""
    tasks: list[str] = []
    for target in flow.spec.flows:
        if target.name in step.targets:
            if target.name not in templates or any(_patch_problems(target)):
                return None
            spec = step_spec(templates[target.name].spec, target)
            tasks += (task.name or f"default{i}" for i, task in enumerate(spec.tasks))
    return tasks
