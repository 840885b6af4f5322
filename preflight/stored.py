"""The objects that Volcano has stored, checked against Pyroclast's schemas and webhook."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from admission.hooks import HOOKS
from admission.problems import misfit
from admission.review import Context, Queues, Request, TemplateReport, User
from admission.settings import Settings
from manifests.source import crds
from preflight.findings import Findings, blocker, change
from preflight.survey import Survey
from pyroclast.api import limits
from pyroclast.api.colocation import COLOCATION_CONFIGURATIONS
from pyroclast.api.command import COMMANDS
from pyroclast.api.cronjob import CRON_JOBS
from pyroclast.api.custom import CUSTOM_RESOURCES
from pyroclast.api.job import JOBS
from pyroclast.api.jobflow import JOB_FLOWS, JOB_TEMPLATES, JobTemplate
from pyroclast.api.meta import Json, Resource, parse
from pyroclast.api.nodeshard import NODE_SHARDS
from pyroclast.api.numatopology import NUMATOPOLOGIES
from pyroclast.api.queue import QUEUES

_SERVED = {f"{each.plural}.{each.group}": each for each in CUSTOM_RESOURCES}
_MAKE_JOBS = (CRON_JOBS, JOB_FLOWS, JOB_TEMPLATES)
_WITHOUT_WEBHOOK = (COMMANDS, COLOCATION_CONFIGURATIONS, NUMATOPOLOGIES, NODE_SHARDS)


@dataclass
class _Lookups:
    """Answers the webhook's look-ups from what was read of the cluster.

    Pod templates are not checked: Volcano has done that, and a dry run needs write access.
    """

    known_queues: Queues
    templates: list[JobTemplate]

    def queues(self, *, exact: bool) -> Queues:
        return self.known_queues

    def namespace_annotations(self, name: str) -> dict[str, str]:
        return {}

    def job_templates(self, namespace: str) -> dict[str, JobTemplate]:
        return {t.metadata.name: t for t in self.templates if t.metadata.namespace == namespace}

    def priorities(self) -> dict[str, int]:
        return {}

    def may_update_queue(self, user: User, name: str) -> bool:
        return True

    def check_template(self, template: Json) -> TemplateReport:
        return TemplateReport()


def check(survey: Survey) -> Findings:
    yield from _kinds(survey)
    queues = {queue.metadata.name: queue for _, queue in survey.each(QUEUES)}
    lookups = _Lookups(queues, [template for _, template in survey.each(JOB_TEMPLATES)])
    # The depth limit is a flag, and is checked as one.
    context = Context(Settings(max_queue_depth=limits.MAX_QUEUE_DEPTH), lookups)
    for resource in CUSTOM_RESOURCES:
        schema = crds.definition(resource)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        for body in survey.objects.get(resource.kind, ()):
            for path in _unknown_fields("", body | {"metadata": {}}, schema):
                yield blocker(
                    body, f"the field {path} is not in Pyroclast's CRD, and would be lost"
                )
            yield from _admission(resource, body, context)


def _kinds(survey: Survey) -> Findings:
    for definition in survey.definitions:
        ours, kind = (
            _SERVED.get(definition["metadata"]["name"]),
            definition["spec"]["names"]["kind"],
        )
        if ours is None:
            for body in survey.objects.get(kind, ()):
                yield change(
                    body, f"Pyroclast does not serve {kind}: it would stay, with no effect"
                )
            continue
        for version in definition.get("status", {}).get("storedVersions", ()):
            if version != ours.version:
                message = f"the installer's CRD would be refused, as it lacks the stored {version}"
                yield blocker(definition, message)


def _unknown_fields(path: str, value: Any, schema: Json) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _unknown_fields(f"{path}[]", item, schema.get("items", {}))
    elif isinstance(value, dict) and not schema.get("x-kubernetes-preserve-unknown-fields"):
        for key, part in value.items():
            inner = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
            here = f"{path}.{key}".removeprefix(".")
            yield from [here] if inner is None else _unknown_fields(here, part, inner)


def _admission(resource: Resource[Any], body: Json, context: Context) -> Findings:
    """Validate the object as if it were new. Its queue is skipped: Volcano checks that alike."""
    try:
        parse(body, resource.model)
    except msgspec.ValidationError as error:
        yield blocker(body, f"Pyroclast could not read it: {misfit(error)}")
        return
    if resource in _WITHOUT_WEBHOOK:
        return
    meta = body["metadata"]
    submitted = _as_submitted(body) if resource is JOBS else body
    request = Request("", name=meta["name"], namespace=meta.get("namespace", ""), object=submitted)
    for problem in HOOKS[f"/{resource.plural}/validate"](request, context).problems:
        if problem.field.endswith("spec.queue"):
            continue
        if resource in _MAKE_JOBS:
            yield blocker(body, f"it or its Jobs would be refused: {problem}")
        else:
            yield change(body, f"it would stay, but be refused if submitted again: {problem}")


def _as_submitted(job: Json) -> Json:
    """The Job without the PVC names that the controller filled in."""
    spec = job.get("spec", {})
    volumes = [
        each | {"volumeClaimName": ""} if "volumeClaim" in each else each
        for each in spec.get("volumes", ())
    ]
    return job | {"spec": spec | {"volumes": volumes}}
