"""Workloads whose pods the rules on GPUs would refuse."""

import contextlib
from collections.abc import Iterator

import msgspec

from admission.gpus import GpuPod, assignment_problems, placement_problems
from preflight.findings import Findings, blocker, change
from preflight.survey import Survey
from pyroclast.api import gpu_rules, names
from pyroclast.api.core import NAMESPACES
from pyroclast.api.cronjob import CRON_JOBS
from pyroclast.api.flow_patch import step_spec
from pyroclast.api.job import FINISHED_PHASES, JOBS, JobSpec
from pyroclast.api.jobflow import JOB_FLOWS, JOB_TEMPLATES
from pyroclast.api.meta import Json, ObjectMeta, object_key, parse


def check(survey: Survey) -> Findings:
    for body, template in _templates(survey):
        for problem in _problems(survey, body, template):
            yield blocker(body, f"its pods would be refused: {problem}")
    for body in survey.other_pods:
        for problem in _problems(survey, body, {"spec": body["spec"]}):
            message = "it would stay, but be refused if a tenant created it again"
            yield change(body, f"{message}: {problem}")


def _problems(survey: Survey, body: Json, template: Json) -> list[str]:
    namespace = body["metadata"].get("namespace", "")
    if namespace in (names.SYSTEM_NAMESPACE, "kube-system"):
        return []
    try:
        pod = parse(template, GpuPod)
    except msgspec.ValidationError:
        return []  # the template is invalid under Volcano too
    problems = list(assignment_problems(pod.metadata, ObjectMeta()))
    placed = list(placement_problems(pod, survey.renamed_gpu_resources))
    if placed and namespace not in _exempt_namespaces(survey):
        problems += placed
    return [str(each) for each in problems]


def _exempt_namespaces(survey: Survey) -> set[str]:
    namespaces = (each.metadata for _, each in survey.each(NAMESPACES))
    return {each.name for each in namespaces if each.labels.get(gpu_rules.EXEMPT) == "allow"}


def _templates(survey: Survey) -> Iterator[tuple[Json, Json]]:
    for body in survey.workloads:
        spec = body["spec"].get("jobTemplate", body)["spec"]
        ended = any(
            each["type"] in ("Complete", "Failed") and each["status"] == "True"
            for each in body.get("status", {}).get("conditions", ())
        )
        if not ended:
            yield body, spec["template"]
    for body, spec in _specs(survey):
        for task in spec.tasks:
            pod = task.template.get("spec")
            if isinstance(pod, dict):
                scheduler = pod.get("schedulerName") or spec.scheduler_name or names.SCHEDULER_NAME
                yield body, task.template | {"spec": pod | {"schedulerName": scheduler}}


def _specs(survey: Survey) -> Iterator[tuple[Json, JobSpec]]:
    for body, job in survey.each(JOBS):
        if job.phase not in FINISHED_PHASES:
            yield body, job.spec
    for body, cron_job in survey.each(CRON_JOBS):
        yield body, cron_job.spec.job_template.spec
    templates = {}
    for body, template in survey.each(JOB_TEMPLATES):
        templates[template.key] = template.spec
        yield body, template.spec
    for body, flow in survey.each(JOB_FLOWS):
        for step in flow.spec.flows:
            spec = templates.get(object_key(flow.metadata.namespace, step.name))
            with contextlib.suppress(msgspec.ValidationError):
                if spec and step.patch:
                    yield body, step_spec(spec, step)
