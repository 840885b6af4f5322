"""Finds the Job, PodGroup, pod or owner of a PodGroup that a user names.

It reads nothing outside the namespace, so a tenant's own rights are enough.
"""

from dataclasses import dataclass
from functools import cached_property

from pyroclast.api import names
from pyroclast.api.job import JOBS, Job
from pyroclast.api.meta import Object, OwnerReference, Resource, T
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.podgroup import POD_GROUPS, PodGroup
from pyroclast.client.cluster import Cluster
from pyroclast.kube.errors import ApiError


@dataclass(frozen=True)
class Subject:
    title: str
    """As `Job team/train`."""
    group: PodGroup | None
    job: Job | None = None
    pod: Pod | None = None
    lacks_its_group: bool = False
    """Whether it is a pod whose PodGroup was looked for, and does not exist."""


class Finder:
    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self._client = cluster.client
        self.namespace = namespace
        self.refusal: ApiError | None = None

    def subjects(self, kind: str, name: str) -> list[Subject]:
        """An owner gives one for each of its PodGroups."""
        if _is(kind, JOBS) and (job := self.get(JOBS, name)):
            return [self.of_job(job)]
        if _is(kind, POD_GROUPS) and (group := self.get(POD_GROUPS, name)):
            return [Subject(f"PodGroup {group.key}", group)]
        if _is(kind, PODS) and (pod := self.get(PODS, name)):
            self.refusal = None
            group = self._group_of_pod(pod)
            lacks = group is None and self.refusal is None
            return [Subject(f"Pod {pod.key}", group, pod=pod, lacks_its_group=lacks)]
        return [
            Subject(f"{owner.kind} {self.namespace}/{owner.name}", group)
            for group in self.every(POD_GROUPS)
            if (owner := _owner_named(group, kind, name))
        ]

    def of_job(self, job: Job) -> Subject:
        return Subject(f"Job {job.key}", self._group_of_job(job), job=job)

    def pods(self, subject: Subject) -> list[Pod]:
        """The subject's pods that are not terminating."""
        if subject.pod or not subject.group:
            return [subject.pod] if subject.pod else []
        if subject.job:
            pods = self.every(PODS, labelSelector=f"{names.JOB_NAME}={subject.job.metadata.name}")
        else:
            pods = self._every_pod
        return [pod for pod in pods if pod.group_key == subject.group.key and not pod.terminating]

    @cached_property
    def _every_pod(self) -> list[Pod]:
        return self.every(PODS)

    def _group_of_job(self, job: Job) -> PodGroup | None:
        return self.get(POD_GROUPS, job.group_name) or self.get(POD_GROUPS, job.metadata.name)

    def _group_of_pod(self, pod: Pod) -> PodGroup | None:
        name = (pod.group_key or "").partition("/")[2]
        return self.get(POD_GROUPS, name) if name else None

    def get(self, resource: Resource[T], name: str) -> T | None:
        try:
            return self._client.get(resource, self.namespace, name)
        except ApiError as error:
            self.refusal = error
            return None

    def every(self, resource: Resource[T], **query: str) -> list[T]:
        try:
            return self._client.list(resource, self.namespace, **query)
        except ApiError as error:
            self.refusal = error
            return []


def kind_and_name(text: str) -> tuple[str, str]:
    """From `NAME` or `KIND/NAME`. A name that no object could have is given as empty."""
    kind, _, name = text.rpartition("/")
    return kind.lower(), name if name.strip(".") else ""


def is_kind(wanted: str, api_version: str, kind: str, *other_names: str) -> bool:
    """`wanted` is empty, or spelt as for kubectl: `job`, `jobs.batch` or `job.v1.batch`."""
    word, _, rest = wanted.partition(".")
    group, _, version = api_version.rpartition("/")
    words = "", kind.lower(), f"{kind.lower()}s", *other_names
    return word in words and rest in ("", group, f"{version}.{group}")


def _is(kind: str, resource: Resource[T]) -> bool:
    return is_kind(kind, resource.api_version, resource.kind, *resource.short_names)


def _owner_named(group: Object, kind: str, name: str) -> OwnerReference | None:
    """A Deployment's groups belong to its ReplicaSets, whose names add a hash to its own."""
    for owner in group.metadata.owner_references:
        if owner.name == name and is_kind(kind, owner.api_version, owner.kind):
            return owner
        of_deployment = owner.kind == "ReplicaSet" and owner.name.rpartition("-")[0] == name
        if of_deployment and is_kind(kind, owner.api_version, "Deployment", "deploy"):
            return owner
    return None
