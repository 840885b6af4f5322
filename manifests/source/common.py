"""Names and pieces that the installed objects share."""

from collections.abc import Sequence

from certs.secret import SERVICE
from pyroclast.api import names
from pyroclast.api.meta import Json

ADMISSION = "volcano-admission"
ADMISSION_INIT = "volcano-admission-init"
CONTROLLERS = "volcano-controllers"
SCHEDULER = "volcano-scheduler"
PART_OF = {"app.kubernetes.io/part-of": "pyroclast"}

KEEP = "pyroclast.io/keep"
"""Labels what an uninstall must leave: the namespace, the CRDs and the configuration."""

DEFAULTS = "pyroclast.io/defaults"
"""Labels a scheduler's ConfigMap that an earlier installer applied, and that a prune would take."""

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


def match(group: str, version: str, resource: str, operations: str) -> Json:
    """A webhook's rule."""
    return {
        "apiGroups": [group],
        "apiVersions": [version],
        "resources": [resource],
        "operations": operations.split(),
        "scope": "*",
    }


def hook(name: str, path: str, **fields: object) -> Json:
    """A webhook. Defaults are spelt out, so that applying it again finds nothing to change."""
    service = {"name": SERVICE, "namespace": names.SYSTEM_NAMESPACE, "path": path, "port": 443}
    return {
        "name": name,
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": service},
        "sideEffects": "None",
        "timeoutSeconds": 10,
        **fields,
    }


def conditions(**expressions: str) -> list[Json]:
    """A webhook's `matchConditions`, by name."""
    return [{"name": name, "expression": text} for name, text in expressions.items()]


def outside_system_namespaces(ours: str = names.SYSTEM_NAMESPACE) -> Json:
    """An expression for a namespace selector."""
    key = "kubernetes.io/metadata.name"
    return {"key": key, "operator": "NotIn", "values": [ours, "kube-system"]}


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
