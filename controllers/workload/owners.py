"""The kinds of workload whose annotations shape their pods' PodGroup."""

import msgspec

from pyroclast.api.meta import Model, Object, Resource


class OwnerSpec(Model):
    replicas: int | None = None


class OwnerCondition(Model):
    type: str = ""
    status: str = ""


class OwnerStatus(Model):
    conditions: list[OwnerCondition] = []


class Owner(Object):
    spec: OwnerSpec = msgspec.field(default_factory=OwnerSpec)
    status: OwnerStatus = msgspec.field(default_factory=OwnerStatus)

    @property
    def finished(self) -> bool:
        """Whether it is a `batch/v1` Job that will make no more pods."""
        conditions = self.status.conditions
        return any(c.type in ("Complete", "Failed") and c.status == "True" for c in conditions)


BATCH_JOBS = Resource("batch/v1", "Job", "jobs", Owner)
OWNER_KINDS = (
    Resource("apps/v1", "ReplicaSet", "replicasets", Owner),
    Resource("apps/v1", "StatefulSet", "statefulsets", Owner),
    Resource("apps/v1", "DaemonSet", "daemonsets", Owner),
    BATCH_JOBS,
)
