"""The hooks for Jobs, and the whole check of a Job's spec, which other kinds embed."""

import contextlib

import msgspec

from admission import arrays, gpu_slips, job_rules, submitters
from admission.cron_runs import late_run_problems
from admission.job_defaults import defaulted, keep_claim_names, with_defaults
from admission.job_updates import frozen_problems
from admission.problems import LABEL_LENGTH, Problem, Problems, stray_keys, under
from admission.queue_access import (
    Work,
    check_queue,
    estimate_problems,
    job_work,
    policy_problems,
    unknown_priorities,
)
from admission.review import Context, Options, Request, Verdict
from pyroclast.api.arrays import ARRAY, RETRY
from pyroclast.api.job import Job, JobSpec
from pyroclast.api.known_keys import stray_job_keys, stray_pod_keys
from pyroclast.api.meta import Json, ObjectMeta, parse


def mutate(request: Request, context: Context) -> Verdict:
    """Updates are defaulted too: applying a file replaces the whole list of tasks."""
    if request.keeps("spec"):
        return submitters.record(request, context)
    old, given = request.old(Job), request.object or {}
    job = request.new(Job)  # a Job of the wrong shape is left for the schema to refuse
    spec = with_defaults(given.get("spec") or {}, job.spec, _scheduler(context, old))
    if old:
        keep_claim_names(spec, old.spec)
    return submitters.record(request, context, given | {"spec": spec})


def validate(request: Request, context: Context) -> Verdict:
    if request.keeps("spec"):
        return Verdict(_array_changes(request), _new_strays(request))
    job, old = request.new(Job), request.old(Job)
    name = arrays.longest_job_name(job.metadata.name, job.metadata.annotations)
    spec = filled_in(job.spec, context, old)
    if old:
        problems = list(job_rules.size_problems(spec)) or [
            *frozen_problems(filled_in(old.spec, context, old), spec),
            *job_rules.count_problems(spec, name),
        ]
        if spec.priority_class_name != old.spec.priority_class_name:
            named = {"priorityClassName": spec.priority_class_name}
            work = Work(spec.queue, request.namespace, None, priority_classes=named)
            problems += policy_problems(context.lookups.queues(exact=True), work, context.lookups)
        return Verdict([*under("spec", problems), *_array_changes(request)], _new_strays(request))
    verdict = check_spec("spec", spec, name, request, context)
    if len(job.metadata.name) > LABEL_LENGTH:
        verdict.problems.insert(0, Problem("metadata.name", "must be at most 63 characters"))
    verdict.problems += arrays.array_problems(job.metadata.annotations)
    if request.user_info.username not in ("", context.settings.controllers_user):
        verdict.problems += arrays.copy_problems(job)
    verdict.warnings += stray_keys(job.metadata, stray_job_keys)
    work = job_work(spec, request, context)
    verdict.problems += under("spec", check_queue(context.lookups, work))
    verdict.problems += estimate_problems(job.metadata, spec.queue, context.lookups)
    if request.dry_run:
        verdict.warnings += under("spec", unknown_priorities(work, context.lookups))
    verdict.problems += late_run_problems(job, request.namespace, context)
    return verdict


def filled_in(spec: JobSpec, context: Context, old: Job | None = None) -> JobSpec:
    return defaulted(spec, _scheduler(context, old))


def _scheduler(context: Context, old: Job | None) -> str:
    return (old.spec.scheduler_name if old else "") or context.settings.scheduler_names[0]


def check_spec(
    path: str, spec: JobSpec, job_name: str, request: Request, context: Context
) -> Verdict:
    """Everything but the queue's state, for a defaulted spec that lies at `path`."""
    if too_big := list(job_rules.size_problems(spec)):
        return Verdict(list(under(path, too_big)))
    verdict = Verdict(list(under(path, job_rules.spec_problems(spec, job_name))))
    field_validation = (request.options or Options()).field_validation
    for index, task in enumerate(spec.tasks):
        here = f"{path}.tasks[{index}].template"
        report = context.lookups.check_template(with_plugin_volumes(task.template, spec, job_name))
        verdict.problems += under(here, report.problems)
        verdict.warnings += under(here, report.warnings)
        verdict.warnings += under(here, gpu_slips.warnings(task.template, context.gpus))
        verdict.warnings += under(here, _stray_template_keys(task.template))
        if field_validation == "Strict":
            verdict.problems += under(here, report.unknown_fields)
        elif field_validation != "Ignore":
            verdict.warnings += under(here, report.unknown_fields)
    return verdict


def _array_changes(request: Request) -> list[Problem]:
    if all(request.keeps("metadata", "annotations", key) for key in (ARRAY, RETRY)):
        return []
    old = request.old(Job)
    return list(arrays.update_problems(old, request.new(Job))) if old else []


def _new_strays(request: Request) -> list[Problem]:
    old, new = (
        list(stray_keys(parse((body or {}).get("metadata") or {}, ObjectMeta), stray_job_keys))
        for body in (request.old_object, request.object)
    )
    return [each for each in new if each not in old]


def _stray_template_keys(template: Json) -> Problems:
    with contextlib.suppress(msgspec.ValidationError):  # the API server names that fault
        meta = parse(template.get("metadata") or {}, ObjectMeta)
        yield from stray_keys(meta, stray_pod_keys)


def with_plugin_volumes(template: Json, spec: JobSpec, job_name: str) -> Json:
    """A template with stand-ins for the plugins' volumes that it mounts but does not declare."""
    added = [f"{job_name}-{plugin}" for plugin in ("svc", "ssh") if plugin in spec.plugins]
    try:
        pod = template["spec"]
        containers = [*pod.get("containers", []), *pod.get("initContainers", [])]
        mounted = {mount["name"] for each in containers for mount in each.get("volumeMounts", [])}
        volumes = pod.get("volumes", [])
        missing = mounted - {volume["name"] for volume in volumes}
        stand_ins = [{"name": name, "emptyDir": {}} for name in added if name in missing]
        if stand_ins:
            return template | {"spec": pod | {"volumes": volumes + stand_ins}}
    except (KeyError, TypeError, AttributeError):
        pass  # a malformed template, whose fault the API server names
    return template
