"""Kubernetes' own kinds other than pods, as far as Pyroclast reads them."""

from collections.abc import Sequence

import msgspec

from pyroclast.api.meta import Model, Object, Resource
from pyroclast.api.pod import Condition, Toleration
from pyroclast.api.quantity import ResourceList


class Taint(Model):
    key: str = ""
    value: str = ""
    effect: str = ""

    @property
    def repels(self) -> bool:
        """Whether it keeps off what does not tolerate it."""
        return self.effect in ("NoSchedule", "NoExecute")

    def tolerated_by(self, tolerations: Sequence[Toleration]) -> bool:
        return any(
            each.effect in ("", self.effect)
            and each.key in ("", self.key)
            and each.accepts(self.value)
            for each in tolerations
        )


class NodeSpec(Model):
    unschedulable: bool = False
    taints: list[Taint] = []


class NodeImage(Model):
    names: list[str] = []
    size_bytes: int = 0


class NodeStatus(Model):
    allocatable: ResourceList = {}
    capacity: ResourceList = {}
    conditions: list[Condition] = []
    images: list[NodeImage] = []


class Node(Object):
    spec: NodeSpec = msgspec.field(default_factory=NodeSpec)
    status: NodeStatus = msgspec.field(default_factory=NodeStatus)


class PriorityClass(Object):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


class QuotaSpec(Model):
    scopes: list[str] = []
    scope_selector: Model | None = None


class QuotaStatus(Model):
    hard: ResourceList = {}
    used: ResourceList = {}


class ResourceQuota(Object):
    spec: QuotaSpec = msgspec.field(default_factory=QuotaSpec)
    status: QuotaStatus = msgspec.field(default_factory=QuotaStatus)


class Data(Object):
    """A ConfigMap, or a Secret with its values still in base64."""

    data: dict[str, str] = {}


class ObjectReference(Model):
    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""


class Event(Object):
    involved_object: ObjectReference = msgspec.field(default_factory=ObjectReference)
    type: str = ""
    reason: str = ""
    message: str = ""
    count: int = 0


NODES = Resource("v1", "Node", "nodes", Node, namespaced=False)
NAMESPACES = Resource("v1", "Namespace", "namespaces", Object, namespaced=False)
CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps", Data)
SECRETS = Resource("v1", "Secret", "secrets", Data)
SERVICES = Resource("v1", "Service", "services", Object)
EVENTS = Resource("v1", "Event", "events", Event)
RESOURCE_QUOTAS = Resource("v1", "ResourceQuota", "resourcequotas", ResourceQuota)
PRIORITY_CLASSES = Resource(
    "scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", PriorityClass, namespaced=False
)
