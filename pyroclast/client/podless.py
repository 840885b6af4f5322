"""Kubernetes' own workloads that want no pods, as when they are suspended or have failed."""

import msgspec

from pyroclast.api.meta import Model, Object, Resource
from pyroclast.api.pod import Condition
from pyroclast.client.cluster import Cluster
from pyroclast.client.explaining import Explanation
from pyroclast.client.finder import Subject, is_kind
from pyroclast.kube.errors import ApiError


class _Spec(Model):
    suspend: bool = False
    replicas: int | None = None


class _Status(Model):
    conditions: list[Condition] = []


class _Workload(Object):
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


_BATCH_JOBS = Resource("batch/v1", "Job", "jobs", _Workload)
_KINDS = (
    _BATCH_JOBS,
    Resource("apps/v1", "Deployment", "deployments", _Workload, short_names=("deploy",)),
    Resource("apps/v1", "StatefulSet", "statefulsets", _Workload),
)


def explain_podless(cluster: Cluster, namespace: str, kind: str, name: str) -> Explanation | None:
    """For one without a PodGroup. None if there is none such, or if the user may not read it."""
    for resource in _KINDS:
        wanted = is_kind(kind, resource.api_version, resource.kind, *resource.short_names)
        if wanted and (found := _read(cluster, resource, namespace, name)):
            command = f"kubectl describe {resource.kind.lower()} {name} -n {namespace}"
            text = f"It has no pods, or they are for another scheduler. `{command}` shows which."
            title = f"{resource.kind} {found.key}"
            return _stopped(title, found) or Explanation(title, "has no PodGroup", explanation=text)
    return None


def explain_stopped_owner(cluster: Cluster, subject: Subject) -> Explanation | None:
    """A PodGroup does not show that its `batch/v1` Job is suspended, or has failed."""
    owner = subject.group.metadata.controller if subject.group and not subject.pod else None
    if not (subject.group and owner and _BATCH_JOBS.is_target_of(owner)):
        return None
    found = _read(cluster, _BATCH_JOBS, subject.group.metadata.namespace, owner.name)
    return _stopped(f"Job {found.key}", found) if found else None


def _read(
    cluster: Cluster, resource: Resource[_Workload], namespace: str, name: str
) -> _Workload | None:
    try:
        return cluster.client.get(resource, namespace, name)
    except ApiError:
        return None


def _stopped(title: str, found: _Workload) -> Explanation | None:
    for condition in found.status.conditions:
        if (condition.type, condition.status) == ("Failed", "True"):
            return Explanation(title, "is Failed", condition.reason, condition.message)
    if found.spec.suspend:
        return Explanation(title, "is suspended", advice="set its spec.suspend to false.")
    if found.spec.replicas == 0:
        return Explanation(title, "is scaled to 0", advice="raise its spec.replicas.")
    return None
