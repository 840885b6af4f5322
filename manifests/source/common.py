"""Names and pieces that the installed objects share."""

from collections.abc import Sequence

from pyroclast.api import names
from pyroclast.api.meta import Json

ADMISSION = "volcano-admission"
ADMISSION_INIT = "volcano-admission-init"
CONTROLLERS = "volcano-controllers"
SCHEDULER = "volcano-scheduler"
PART_OF = {"app.kubernetes.io/part-of": "pyroclast"}

KEEP = "pyroclast.io/keep"
"""Labels what an uninstall must leave: the namespace, and the CRDs with every Job."""

DEFAULTS = "pyroclast.io/defaults"
"""Labels the default configuration, so that an apply can leave a cluster's own in place."""

READ = "get list watch"

RESTRICTED_POD = {
    "runAsNonRoot": True,
    "runAsUser": 65532,
    "runAsGroup": 65532,
    "seccompProfile": {"type": "RuntimeDefault"},
}
RESTRICTED_CONTAINER = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "readOnlyRootFilesystem": True,
}


def rule(group: str, resources: str, verbs: str, only: Sequence[str] = ()) -> Json:
    """An RBAC rule, from space-separated words. `only` narrows it to objects of those names."""
    granted = {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}
    return granted | ({"resourceNames": list(only)} if only else {})


def cluster_object(api_version: str, kind: str, name: str, /, **fields: object) -> Json:
    metadata = {"name": name, "labels": dict(PART_OF)}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def kept(body: Json) -> Json:
    """Mark an object so that neither Helm, Argo CD nor Flux ever deletes it."""
    body["metadata"]["labels"][KEEP] = "true"
    body["metadata"]["annotations"] = {
        "helm.sh/resource-policy": "keep",
        "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
        "kustomize.toolkit.fluxcd.io/prune": "disabled",
    }
    return body


def system_object(api_version: str, kind: str, name: str, /, **fields: object) -> Json:
    """An object in the installation's namespace."""
    made = cluster_object(api_version, kind, name, **fields)
    made["metadata"]["namespace"] = names.SYSTEM_NAMESPACE
    return made
