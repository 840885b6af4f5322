"""The kinds of workload whose annotations shape their pods' PodGroup."""

import msgspec

from pyroclast.api.meta import Model, Object, Resource


class OwnerSpec(Model):
    replicas: int | None = None


class Owner(Object):
    spec: OwnerSpec = msgspec.field(default_factory=OwnerSpec)


OWNER_KINDS = (
    Resource("apps/v1", "ReplicaSet", "replicasets", Owner),
    Resource("apps/v1", "StatefulSet", "statefulsets", Owner),
    Resource("apps/v1", "DaemonSet", "daemonsets", Owner),
    Resource("batch/v1", "Job", "jobs", Owner),
)
