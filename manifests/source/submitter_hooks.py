"""The hooks that record who submitted a CronJob, a JobFlow or a PodGroup. A Job's own does that.

They are in one of Volcano's configurations, so that installing anything older removes them. As with
the hooks for pods, `admission-init` gives the one for PodGroups its rules.
"""

from certs.secret import SERVICE
from manifests.source.common import (
    CONTROLLERS,
    conditions,
    hook,
    match,
    outside_system_namespaces,
)
from pyroclast.api import submitter
from pyroclast.api.cronjob import CRON_JOBS
from pyroclast.api.jobflow import JOB_FLOWS
from pyroclast.api.meta import Json, Resource, T
from pyroclast.api.podgroup import POD_GROUPS

CONFIGURATION = f"{SERVICE}-jobs-mutate"
_POD_GROUPS = "podgroup-submitters.pyroclast.io"
_PATH = "/submitters/record"


def hooks() -> list[Json]:
    tenants = {"matchExpressions": [outside_system_namespaces()]}
    rules = [_writes(CRON_JOBS), _writes(JOB_FLOWS)]
    return [
        hook(
            "submitters.pyroclast.io",
            _PATH,
            failurePolicy="Fail",
            namespaceSelector=tenants,
            rules=rules,
        ),
        hook(_POD_GROUPS, _PATH, namespaceSelector=tenants, timeoutSeconds=3),
    ]


def matching(namespace: str, *, has_cel: bool) -> dict[str, Json]:
    """A PodGroup's status is written with the rest of it. So where those writes cannot be left out,
    the hook fails open, or an outage of the webhook would stop all scheduling."""
    fields: Json = {"rules": [_writes(POD_GROUPS)], "failurePolicy": "Ignore"}
    if has_cel:
        differs = " || ".join(
            f"object.metadata.?annotations[?'{key}'] != oldObject.metadata.?annotations[?'{key}']"
            for key in (submitter.USER, submitter.GROUPS)
        )
        fields["failurePolicy"] = "Fail"
        fields["matchConditions"] = conditions(
            needed=f"request.userInfo.username != 'system:serviceaccount:{namespace}:{CONTROLLERS}'"
            f" && (oldObject == null || {differs}"
            " || object.?spec.?queue != oldObject.?spec.?queue)"
        )
    return {_POD_GROUPS: fields}


def _writes(kind: Resource[T]) -> Json:
    return match(kind.group, kind.version, kind.plural, "CREATE UPDATE")
