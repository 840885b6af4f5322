"""Kubernetes' own workloads that have no PodGroup, as when they are suspended or have no pods."""

import msgspec

from cli.common import Cluster
from cli.explaining import Explanation
from cli.finder import is_kind
from pyroclast.api.meta import Model, Object, Resource
from pyroclast.kube.errors import ApiError


class _Spec(Model):
    suspend: bool = False
    replicas: int | None = None


class _Workload(Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)


_KINDS = (
    Resource("batch/v1", "Job", "jobs", _Workload),
    Resource("apps/v1", "Deployment", "deployments", _Workload, short_names=("deploy",)),
    Resource("apps/v1", "StatefulSet", "statefulsets", _Workload),
)


def explain_podless(cluster: Cluster, namespace: str, kind: str, name: str) -> Explanation | None:
    """None if there is no such workload, or if the user may not read it."""
    for resource in _KINDS:
        if is_kind(kind, resource.api_version, resource.kind, *resource.short_names):
            try:
                found = cluster.client.get(resource, namespace, name)
            except ApiError:
                continue
            if found:
                return _explain(resource, found)
    return None


def _explain(resource: Resource[_Workload], found: _Workload) -> Explanation:
    title, metadata = f"{resource.kind} {found.key}", found.metadata
    if found.spec.suspend:
        return Explanation(title, "is suspended", advice="set its spec.suspend to false.")
    if found.spec.replicas == 0:
        return Explanation(title, "is scaled to 0", advice="raise its spec.replicas.")
    command = f"kubectl describe {resource.kind.lower()} {metadata.name} -n {metadata.namespace}"
    text = f"It has no pods, or they are for another scheduler. `{command}` shows which."
    return Explanation(title, "has no PodGroup", explanation=text)
