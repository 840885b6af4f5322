"""The hooks for pods that are always installed.

What each should match depends on the version of Kubernetes, and an older kubectl refuses a whole
file for one field that it does not know. So the installer gives them no rules, which leaves them
off, and `admission-init` adds the fields in `matching`. No apply then undoes those.
"""

import json

from manifests.source.common import CONTROLLERS, conditions, hook, match, outside_system_namespaces
from pyroclast.api import names
from pyroclast.api.meta import Json

GPUS = "gpus.pyroclast.io"
SLIPS = "gpu-slips.pyroclast.io"
DELETIONS = "record-deleted-pods.pyroclast.io"
EVICTIONS = "record-evicted-pods.pyroclast.io"


def hooks() -> list[Json]:
    tenants = {"matchExpressions": [outside_system_namespaces()]}
    of_jobs = {"matchExpressions": [{"key": names.JOB_NAME, "operator": "Exists"}]}
    return [
        hook(GPUS, "/gpus/validate", namespaceSelector=tenants, timeoutSeconds=3),
        hook(SLIPS, "/gpus/warn", namespaceSelector=tenants, timeoutSeconds=2),
        hook(DELETIONS, "/outcomes/record", objectSelector=of_jobs, sideEffects="NoneOnDryRun"),
        hook(EVICTIONS, "/outcomes/record", sideEffects="NoneOnDryRun", timeoutSeconds=5),
    ]


def matching(namespace: str, *, has_cel: bool) -> dict[str, Json]:
    """`has_cel` says that the cluster has admission policies and match conditions, as 1.30 does.

    A hook fails open unless it can be narrowed to finished pods of Jobs. Otherwise an outage of
    the webhook would stop other workloads, drains, and the preemption that makes room for it.
    """
    fields: dict[str, Json] = {
        name: {"rules": [match("", "v1", resource, operations)], "failurePolicy": "Ignore"}
        for name, resource, operations in (
            (GPUS, "pods", "CREATE UPDATE"),
            (DELETIONS, "pods", "DELETE"),
            (EVICTIONS, "pods/eviction", "CREATE"),
        )
    }
    if has_cel:
        fields[GPUS]["rules"] = []
        fields[SLIPS] = _submitted_with_gpus()
        fields[DELETIONS] |= {"failurePolicy": "Fail", "matchConditions": _finished(namespace)}
        fields[EVICTIONS]["matchConditions"] = conditions(
            numbered="request.name.matches('-[0-9]+$')"
        )
    return fields


def _submitted_with_gpus() -> Json:
    """Pods and workloads that have no owner, and so a user who reads warnings, and name a GPU."""
    rules = [
        match("", "v1", "pods", "CREATE"),
        *(match("apps", "v1", kind, "CREATE UPDATE") for kind in ("deployments", "statefulsets")),
        *(match("batch", "v1", kind, "CREATE UPDATE") for kind in ("jobs", "cronjobs")),
    ]
    pod = "object.spec.?jobTemplate.orValue(object).spec.?template.orValue(object)"
    names_a_gpu = "name.matches('(?i)gpu') && name != 'nvidia.com/gpu'"
    expression = (
        f"!has(object.metadata.ownerReferences) && {pod}.spec.containers.exists("
        f"each, each.?resources.?limits.orValue({{}}).exists(name, {names_a_gpu}))"
    )
    return {
        "rules": rules,
        "failurePolicy": "Ignore",
        "matchConditions": conditions(submitted=expression),
    }


def _finished(namespace: str) -> list[Json]:
    """The controllers have counted what they delete, and the other two delete the Job as well."""
    accounts = (
        f"{namespace}:{CONTROLLERS}",
        "kube-system:generic-garbage-collector",
        "kube-system:namespace-controller",
    )
    users = json.dumps([f"system:serviceaccount:{each}" for each in accounts])
    return conditions(
        finished="oldObject.?status.?phase.orValue('') in ['Succeeded', 'Failed']"
        " && !has(oldObject.metadata.deletionTimestamp)",
        needed=f"!(request.userInfo.username in {users})",
    )
