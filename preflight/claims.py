"""Dynamic resource allocation: claims that could not be served, and quotas that would differ."""

from collections.abc import Iterator

from preflight.findings import Findings, blocker, change, note
from preflight.programs import Role
from preflight.survey import Survey
from pyroclast.api import wording
from pyroclast.api.cronjob import CRON_JOBS
from pyroclast.api.job import FINISHED_PHASES, JOBS
from pyroclast.api.jobflow import JOB_TEMPLATES
from pyroclast.api.meta import Json
from pyroclast.api.names import DEVICE_CLASS
from pyroclast.api.pod import PODS
from pyroclast.api.queue import QUEUES
from pyroclast.api.resource_claims import (
    CLAIM_TEMPLATES,
    RESOURCE_CLAIMS,
    DeviceClaim,
    DeviceRequest,
    ExactRequest,
    ResourceClaimSpec,
)
from pyroclast.api.resource_slices import DEVICE_CLASSES, DeviceClass
from scheduler.config.parsing import Configuration
from scheduler.devices.dra.allocator.errors import AllocationError
from scheduler.devices.dra.allocator.requests import resolve

_SWITCH = "predicate.DynamicResourceAllocationEnable"


def check(survey: Survey) -> Findings:
    if survey.dra_versions and DEVICE_CLASSES.version not in survey.dra_versions:
        yield from _too_old(survey)
    yield from _selectors(survey)
    yield from _quotas(survey)


def check_switch(survey: Survey, configuration: Configuration) -> Findings:
    """Volcano's newer releases go by their feature gate alone."""
    for entry in configuration.plugins:
        if entry.name == "predicates" and str(entry.arguments.get(_SWITCH)).lower() == "false":
            message = f"a pod with resourceClaims would never be placed, as {_SWITCH} is false"
            yield from (blocker(body, message) for body in _users_of_claims(survey))


def _too_old(survey: Survey) -> Findings:
    served = f"{DEVICE_CLASSES.group} is served only as {wording.listed(survey.dra_versions)}"
    needed = "Pyroclast needs v1, which came with Kubernetes 1.34"
    message = f"a pod with resourceClaims would never be placed: {served}, and {needed}"
    users = list(_users_of_claims(survey))
    yield from (blocker(body, message) for body in users)
    if not users:
        yield from (note(each.workload, message) for each in survey.running(Role.SCHEDULER))


def _users_of_claims(survey: Survey) -> Iterator[Json]:
    specs = [(b, job.spec) for b, job in survey.each(JOBS) if job.phase not in FINISHED_PHASES]
    specs += [(body, each.spec.job_template.spec) for body, each in survey.each(CRON_JOBS)]
    specs += [(body, each.spec) for body, each in survey.each(JOB_TEMPLATES)]
    for body, spec in specs:
        if any((task.template.get("spec") or {}).get("resourceClaims") for task in spec.tasks):
            yield body
    yield from (p for p in survey.objects.get(PODS.kind, ()) if p["spec"].get("resourceClaims"))


def _claim_specs(survey: Survey) -> Iterator[tuple[Json, ResourceClaimSpec]]:
    """A claim that was made from a template, or for extended resources, adds nothing."""
    yield from ((body, each.spec.spec) for body, each in survey.each(CLAIM_TEMPLATES))
    for body, claim in survey.each(RESOURCE_CLAIMS):
        if not ((owner := claim.metadata.controller) and PODS.is_target_of(owner)):
            yield body, claim.spec


def _options(spec: ResourceClaimSpec) -> list[ExactRequest]:
    return [each for request in spec.devices.requests for each in request.options]


def _selectors(survey: Survey) -> Findings:
    """Each object is tried alone, so that a class's fault is not laid on its claims."""
    for body, each in survey.each(DEVICE_CLASSES):
        one = DeviceRequest("any", ExactRequest("", each.key))
        yield from _refused(body, ResourceClaimSpec(DeviceClaim([one])), {each.key: each})
    for body, spec in _claim_specs(survey):
        classes = {option.device_class_name: DeviceClass() for option in _options(spec)}
        yield from _refused(body, spec, classes)


def _refused(body: Json, spec: ResourceClaimSpec, classes: dict[str, DeviceClass]) -> Findings:
    try:
        resolve(spec, classes)
    except AllocationError as error:
        yield blocker(body, f"its pods would never be placed: {error}")


def _quotas(survey: Survey) -> Findings:
    limited = set()
    for body, queue in survey.each(QUEUES):
        spec = queue.spec
        for name in (name for name in spec.capability if DEVICE_CLASS in name):
            limited.add(name.partition(DEVICE_CLASS)[2])
            if str(spec.capability[name]) == "0":
                yield change(body, f"its capability of 0 for {name} would mean none, not no limit")
        guaranteed = spec.guarantee.resource if spec.guarantee else {}
        if any(DEVICE_CLASS in name for name in (*spec.deserved, *guaranteed)):
            yield change(body, "the devices under its deserved and guarantee would take effect")
    for body, claim in _claim_specs(survey):
        requests = claim.devices.requests
        uncounted = [each for request in requests for each in request.first_available]
        uncounted += [each for each in _options(claim) if each.allocation_mode == "All"]
        if any(each.device_class_name in limited for each in uncounted):
            yield change(body, "its requests with All or firstAvailable would count against queues")
