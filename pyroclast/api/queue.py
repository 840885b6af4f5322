"""Queue: a share of the cluster, in one tree under `root`.

The scheduler writes the status's `allocated`, `use` and `warnings`; the controllers write the state
and the counts.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated

import msgspec

from pyroclast.api import names
from pyroclast.api.meta import Column, Model, Object, Resource, doc
from pyroclast.api.pod import REQUIRED_AND_PREFERRED
from pyroclast.api.policy import Policy, read_policy
from pyroclast.api.quantity import ResourceList

HIERARCHY = "volcano.sh/hierarchy"
HIERARCHY_WEIGHTS = "volcano.sh/hierarchy-weights"
NODE_GROUP_LIMITS = "volcano.sh/nodegroup-resource-limits"

# Settings beyond Volcano's are annotations, which its typed clients carry through an update.
MAX_RUNNING_JOBS = "pyroclast.io/max-running-jobs"
ALLOWED_NAMESPACES = "pyroclast.io/allowed-namespaces"


class QueueState(StrEnum):
    OPEN = "Open"
    CLOSING = "Closing"
    CLOSED = "Closed"
    UNKNOWN = "Unknown"


class Guarantee(Model):
    resource: Annotated[ResourceList, doc("The amounts kept for this queue.")] = {}


class NodeGroups(Model, rename=REQUIRED_AND_PREFERRED):
    required: Annotated[list[str], doc("Node groups to which the rule always applies.")] = []
    preferred: Annotated[list[str], doc("Node groups to which it applies if it can.")] = []


class QueueAffinity(Model):
    node_group_affinity: Annotated[NodeGroups | None, doc("Node groups to use.")] = None
    node_group_anti_affinity: Annotated[NodeGroups | None, doc("Node groups to avoid.")] = None


class ExtendedCluster(Model):
    name: Annotated[str, doc("Name of the cluster.")] = ""
    weight: Annotated[int, doc("Its weight among the clusters.")] = 0
    capacity: Annotated[ResourceList, doc("What it offers.")] = {}


class QueueSpec(Model):
    weight: Annotated[
        int, doc("Share relative to sibling queues.", minimum=1, maximum=65535, default=1)
    ] = 1
    capability: Annotated[ResourceList, doc("The most that the queue may hold.")] = {}
    deserved: Annotated[ResourceList, doc("Its share under the capacity plugin.")] = {}
    guarantee: Annotated[Guarantee | None, doc("What other queues may not keep from it.")] = None
    reclaimable: Annotated[bool, doc("Whether other queues may take back what it borrowed.")] = True
    priority: Annotated[int, doc("Queues of higher priority are served first.", minimum=0)] = 0
    parent: Annotated[str, doc("The queue above this one; root if empty.", maxLength=253)] = ""
    affinity: Annotated[QueueAffinity | None, doc("Which node groups it uses.")] = None
    dequeue_strategy: Annotated[
        str,
        doc(
            "`traverse` lets later groups pass one that does not fit; `fifo` does not.",
            enum=["fifo", "traverse"],
            default="traverse",
        ),
    ] = "traverse"
    type: Annotated[str, doc("A free-form type. Scheduling ignores it.", maxLength=253)] = ""
    extend_clusters: Annotated[
        list[ExtendedCluster], doc("Other clusters to which its Jobs may be forwarded.")
    ] = []


class Reservation(Model):
    nodes: Annotated[list[str], doc("Names of the nodes.")] = []
    resource: Annotated[ResourceList, doc("The amounts.")] = {}


class Use(Model):
    """What counts against a queue's policy now, in the queue and its descendants."""

    gpus: Annotated[
        dict[str, float], doc("Whole GPUs: `gpus` in all, and each model that its quota names.")
    ] = {}
    most_by_one_user: Annotated[
        dict[str, float], doc("For each per-user limit, the most that any one user has.")
    ] = {}


class QueueStatus(Model):
    state: Annotated[str, doc("Open, Closing or Closed. Only an open queue takes work.")] = ""
    pending: Annotated[int, doc("PodGroups that are Pending.", minimum=0)] = 0
    inqueue: Annotated[int, doc("PodGroups that are Inqueue.", minimum=0)] = 0
    running: Annotated[int, doc("PodGroups that are Running.", minimum=0)] = 0
    unknown: Annotated[int, doc("PodGroups that are Unknown.", minimum=0)] = 0
    completed: Annotated[int, doc("PodGroups that are Completed.", minimum=0)] = 0
    allocated: Annotated[ResourceList, doc("What its pods, and its descendants', hold.")] = {}
    use: Annotated[Use | None, doc("What counts against its GPU quota and per-user limits.")] = None
    warnings: Annotated[list[str], doc("Settings that have no effect, and why.")] = []
    reservation: Annotated[Reservation | None, doc("Kept for Volcano's clients; unset.")] = None


class Queue(Object):
    """A share of the cluster to which PodGroups are charged."""

    spec: Annotated[QueueSpec, doc("The queue's share and limits.")] = msgspec.field(
        default_factory=QueueSpec
    )
    status: Annotated[QueueStatus, doc("Where the queue stands.")] = msgspec.field(
        default_factory=QueueStatus
    )

    @property
    def state(self) -> str:
        return self.status.state or QueueState.OPEN

    @property
    def parent(self) -> str | None:
        """The parent's name; None for the root."""
        if self.metadata.name == names.ROOT_QUEUE:
            return None
        return self.spec.parent or names.ROOT_QUEUE

    @property
    def policy(self) -> Policy:
        """Its own settings, without any that cannot be read."""
        return read_policy(self.metadata.annotations)[0]

    def has_time_limit_of(self, other: "Queue") -> bool:
        """Whether nothing differs that decides the time limit here or in the queues below."""
        return (self.parent, self.policy.max_run_time) == (other.parent, other.policy.max_run_time)

    def allows_namespace(self, namespace: str) -> bool:
        """Whether this queue's own list lets the namespace in. Ancestors' lists apply too."""
        listed = self.metadata.annotations.get(ALLOWED_NAMESPACES)
        return listed is None or namespace in (name.strip() for name in listed.split(","))


def queue_path(queues: Mapping[str, Queue], name: str) -> list[Queue]:
    """The queue, then its ancestors up to the root. It ends early at a missing queue or a loop."""
    path: dict[str, Queue] = {}
    while name in queues and name not in path:
        path[name] = queues[name]
        name = queues[name].parent or ""
    return list(path.values())


def time_limit(queues: Mapping[str, Queue], *queue_names: str) -> float | None:
    """The shortest limit of these queues and their ancestors."""
    limits = [
        limit
        for name in dict.fromkeys(queue_names)
        for each in queue_path(queues, name)
        if each.metadata.annotations and (limit := each.policy.max_run_time)
    ]
    return min(limits) if limits else None


QUEUES = Resource(
    "scheduling.volcano.sh/v1beta1",
    "Queue",
    "queues",
    Queue,
    namespaced=False,
    short_names=("q", "queue-v1beta1"),
    columns=(Column("PARENT", "string", ".spec.parent"),),
    status_subresource=True,
)
