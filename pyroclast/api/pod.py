"""Pods, as far as Pyroclast reads them."""

import re
from datetime import datetime

import msgspec

from pyroclast.api import names
from pyroclast.api.meta import (
    LabelSelector,
    Model,
    Object,
    ObjectMeta,
    Requirement,
    Resource,
    object_key,
)
from pyroclast.api.quantity import ResourceList

# The reasons with which kubelet fails a pod that it never started, besides `OutOf<resource>`.
_REFUSALS = frozenset({"UnexpectedAdmissionError", "NodeAffinity", "NodePorts", "NodeName"}) | {
    "SMTAlignmentError",
    "TaintToleration",
    "TopologyAffinityError",
}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


class Resources(Model):
    requests: ResourceList = {}
    limits: ResourceList = {}


class ContainerPort(Model):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = msgspec.field(default="", name="hostIP")
    protocol: str = "TCP"


class Container(Model):
    name: str = ""
    image: str = ""
    resources: Resources = msgspec.field(default_factory=Resources)
    ports: list[ContainerPort] = []
    restart_policy: str = ""


class Toleration(Model):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def accepts(self, value: str) -> bool:
        """Whether its operator holds for a taint's value.

        The API server stores `Gt` and `Lt` only while their feature gate is on.
        """
        match self.operator:
            case "" | "Equal":
                return value == self.value
            case "Exists":
                return True
            case "Gt" | "Lt" if _is_int64(value) and _is_int64(self.value):
                difference = int(value) - int(self.value)
                return difference > 0 if self.operator == "Gt" else difference < 0
        return False


def _is_int64(text: str) -> bool:
    """In the one spelling that Kubernetes compares: no plus sign, and no leading zero."""
    return _INTEGER.fullmatch(text) is not None and -(2**63) <= int(text) < 2**63


class NodeSelectorTerm(Model):
    match_expressions: list[Requirement] = []
    match_fields: list[Requirement] = []

    def matches(self, name: str, labels: dict[str, str]) -> bool:
        return (
            bool(self.match_expressions or self.match_fields)
            and all(test.matches(labels) for test in self.match_expressions)
            and all(test.matches({"metadata.name": name}) for test in self.match_fields)
        )


class NodeSelector(Model):
    node_selector_terms: list[NodeSelectorTerm] = []

    def matches(self, name: str, labels: dict[str, str]) -> bool:
        return any(term.matches(name, labels) for term in self.node_selector_terms)


class PreferredNodeTerm(Model):
    weight: int = 0
    preference: NodeSelectorTerm = msgspec.field(default_factory=NodeSelectorTerm)


REQUIRED_AND_PREFERRED = {
    "required": "requiredDuringSchedulingIgnoredDuringExecution",
    "preferred": "preferredDuringSchedulingIgnoredDuringExecution",
}


class NodeAffinity(Model, rename=REQUIRED_AND_PREFERRED):
    required: NodeSelector | None = None
    preferred: list[PreferredNodeTerm] = []


class PodAffinityTerm(Model):
    label_selector: LabelSelector | None = None
    namespaces: list[str] = []
    namespace_selector: LabelSelector | None = None
    topology_key: str = ""


class PreferredPodTerm(Model):
    weight: int = 0
    pod_affinity_term: PodAffinityTerm = msgspec.field(default_factory=PodAffinityTerm)


class PodAffinity(Model, rename=REQUIRED_AND_PREFERRED):
    required: list[PodAffinityTerm] = []
    preferred: list[PreferredPodTerm] = []


class Affinity(Model):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class SpreadConstraint(Model):
    max_skew: int = 1
    topology_key: str = ""
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    match_label_keys: list[str] = []
    min_domains: int | None = None
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


class Named(Model):
    name: str = ""


class ClaimSource(Model):
    claim_name: str = ""


class Disk(Model):
    """An in-tree volume source. Each kind fills the fields that name its disk."""

    volume_id: str = msgspec.field(default="", name="volumeID")
    pd_name: str = ""
    disk_uri: str = msgspec.field(default="", name="diskURI")
    iqn: str = ""
    monitors: list[str] = []
    pool: str = ""
    image: str = ""
    read_only: bool = False


class DiskSources(Model):
    """The in-tree sources that bear on placement, in a pod or in a PersistentVolume."""

    aws_elastic_block_store: Disk | None = None
    azure_disk: Disk | None = None
    cinder: Disk | None = None
    gce_persistent_disk: Disk | None = None
    iscsi: Disk | None = None
    rbd: Disk | None = None


class Volume(DiskSources):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Model | None = None


class PodClaim(Model):
    """It names either a ResourceClaim or a template for one."""

    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class PodSpec(Model):
    node_name: str = ""
    scheduler_name: str = ""
    priority: int | None = None
    priority_class_name: str = ""
    preemption_policy: str = ""
    restart_policy: str = "Always"
    active_deadline_seconds: int | None = None
    host_network: bool = False
    containers: list[Container] = []
    init_containers: list[Container] = []
    overhead: ResourceList = {}
    resources: Resources | None = None
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: list[Toleration] = []
    topology_spread_constraints: list[SpreadConstraint] = []
    scheduling_gates: list[Named] = []
    resource_claims: list[PodClaim] = []
    volumes: list[Volume] = []


class Condition(Model):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class StateDetail(Model):
    reason: str = ""
    exit_code: int = 0
    started_at: datetime | None = None
    finished_at: datetime | None = None
    message: str = ""


class ContainerState(Model):
    waiting: StateDetail | None = None
    running: StateDetail | None = None
    terminated: StateDetail | None = None


class ContainerStatus(Model):
    name: str = ""
    ready: bool = False
    restart_count: int = 0
    state: ContainerState = msgspec.field(default_factory=ContainerState)
    resources: Resources | None = None
    allocated_resources: ResourceList = {}
    last_state: ContainerState | None = None


class RequestMapping(Model):
    container_name: str = ""
    resource_name: str = ""
    request_name: str = ""


class ExtendedClaimStatus(Model):
    """The ResourceClaim that a scheduler has made for the pod's extended resources."""

    resource_claim_name: str = ""
    request_mappings: list[RequestMapping] = []


class PodStatus(Model):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    pod_ip: str = msgspec.field(default="", name="podIP")
    start_time: datetime | None = None
    nominated_node_name: str = ""
    conditions: list[Condition] = []
    container_statuses: list[ContainerStatus] = []
    init_container_statuses: list[ContainerStatus] = []
    resources: Resources | None = None
    allocated_resources: ResourceList = {}
    resize: str = ""
    resource_claim_statuses: list[PodClaim] = []
    """The claims made from templates. An entry without a claim's name needs none."""
    extended_resource_claim_status: ExtendedClaimStatus | None = None

    @property
    def resize_infeasible(self) -> bool:
        """Whether kubelet has refused the size in the spec. Before 1.33, `resize` said so."""
        for each in self.conditions:
            if each.type == "PodResizePending":
                return each.reason == "Infeasible"
        return self.resize == "Infeasible"


class PodTemplate(Model):
    metadata: ObjectMeta = msgspec.field(default_factory=ObjectMeta)
    spec: PodSpec = msgspec.field(default_factory=PodSpec)


class Pod(Object):
    spec: PodSpec = msgspec.field(default_factory=PodSpec)
    status: PodStatus = msgspec.field(default_factory=PodStatus)

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def terminating(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def refused_by_kubelet(self) -> bool:
        """Whether the node turned the pod away before any container ran."""
        reason = self.status.reason
        return self.status.phase == "Failed" and (reason in _REFUSALS or reason.startswith("OutOf"))

    @property
    def has_claims(self) -> bool:
        """Whether it names ResourceClaims, or has been given one for its extended resources."""
        return bool(self.spec.resource_claims or self.status.extended_resource_claim_status)

    @property
    def group_key(self) -> str | None:
        """The key of the PodGroup that the pod names."""
        name = self.metadata.annotations.get(names.GROUP_NAME)
        return object_key(self.metadata.namespace, name) if name else None

    @property
    def stated_queue(self) -> str:
        """The queue that its annotations name. Its PodGroup's queue is the one that counts."""
        annotations = self.metadata.annotations
        return annotations.get(names.QUEUE_NAME) or annotations.get(names.GROUP_QUEUE, "")

    def condition(self, kind: str) -> Condition | None:
        return next((each for each in self.status.conditions if each.type == kind), None)


PODS = Resource("v1", "Pod", "pods", Pod)
