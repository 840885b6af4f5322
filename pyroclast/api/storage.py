"""Volumes, claims and what CSI drivers publish, as far as placement reads them."""

import msgspec

from pyroclast.api.core import ObjectReference
from pyroclast.api.meta import LabelSelector, Model, Object, Resource
from pyroclast.api.pod import DiskSources, NodeSelector, Resources
from pyroclast.api.quantity import Quantity, ResourceList

SELECTED_NODE = "volume.kubernetes.io/selected-node"
"""On a claim: the node to provision for. A provisioner that cannot do so removes it."""
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
_OLD_CLASS = "volume.beta.kubernetes.io/storage-class"


class Phased(Model):
    phase: str = ""


class ClaimSpec(Model):
    access_modes: list[str] = []
    selector: LabelSelector | None = None
    resources: Resources = msgspec.field(default_factory=Resources)
    volume_name: str = ""
    storage_class_name: str = ""
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str = ""


class VolumeClaim(Object):
    spec: ClaimSpec = msgspec.field(default_factory=ClaimSpec)
    status: Phased = msgspec.field(default_factory=Phased)

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(_OLD_CLASS, self.spec.storage_class_name)

    @property
    def bound(self) -> bool:
        return bool(self.spec.volume_name) and BIND_COMPLETED in self.metadata.annotations

    @property
    def selected_node(self) -> str | None:
        return self.metadata.annotations.get(SELECTED_NODE)


class CsiSource(Model):
    driver: str = ""
    volume_handle: str = ""


class VolumeAffinity(Model):
    required: NodeSelector | None = None


class VolumeSpec(DiskSources):
    capacity: ResourceList = {}
    access_modes: list[str] = []
    claim_ref: ObjectReference | None = None
    storage_class_name: str = ""
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str = ""
    node_affinity: VolumeAffinity | None = None
    csi: CsiSource | None = None


class PersistentVolume(Object):
    spec: VolumeSpec = msgspec.field(default_factory=VolumeSpec)
    status: Phased = msgspec.field(default_factory=Phased)

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(_OLD_CLASS, self.spec.storage_class_name)

    def reserved_for(self, claim: VolumeClaim) -> bool:
        ref, meta = self.spec.claim_ref, claim.metadata
        return (
            ref is not None
            and (ref.namespace, ref.name) == (meta.namespace, meta.name)
            and ref.uid in ("", meta.uid)
        )


class TopologyLabel(Model):
    key: str = ""
    values: list[str] = []


class TopologyTerm(Model):
    match_label_expressions: list[TopologyLabel] = []

    def matches(self, labels: dict[str, str]) -> bool:
        tests = self.match_label_expressions
        return bool(tests) and all(labels.get(test.key) in test.values for test in tests)


class StorageClass(Object):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: list[TopologyTerm] = []

    @property
    def waits_for_consumer(self) -> bool:
        return self.volume_binding_mode == "WaitForFirstConsumer"


class AttachLimit(Model):
    count: int | None = None


class NodeDriver(Model):
    name: str = ""
    topology_keys: list[str] | None = None
    allocatable: AttachLimit | None = None


class CsiNodeSpec(Model):
    drivers: list[NodeDriver] | None = None


class CsiNode(Object):
    spec: CsiNodeSpec = msgspec.field(default_factory=CsiNodeSpec)

    def driver(self, name: str) -> NodeDriver | None:
        return next((each for each in self.spec.drivers or () if each.name == name), None)


class CsiDriverSpec(Model):
    storage_capacity: bool = False


class CsiDriver(Object):
    spec: CsiDriverSpec = msgspec.field(default_factory=CsiDriverSpec)


class StorageCapacity(Object):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


class AttachmentSource(Model):
    persistent_volume_name: str = ""


class AttachmentSpec(Model):
    attacher: str = ""
    node_name: str = ""
    source: AttachmentSource = msgspec.field(default_factory=AttachmentSource)


class VolumeAttachment(Object):
    spec: AttachmentSpec = msgspec.field(default_factory=AttachmentSpec)


_STORAGE = "storage.k8s.io/v1"
VOLUME_CLAIMS = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims", VolumeClaim)
VOLUMES = Resource(
    "v1", "PersistentVolume", "persistentvolumes", PersistentVolume, namespaced=False
)
STORAGE_CLASSES = Resource(
    _STORAGE, "StorageClass", "storageclasses", StorageClass, namespaced=False
)
CSI_NODES = Resource(_STORAGE, "CSINode", "csinodes", CsiNode, namespaced=False)
CSI_DRIVERS = Resource(_STORAGE, "CSIDriver", "csidrivers", CsiDriver, namespaced=False)
STORAGE_CAPACITIES = Resource(
    _STORAGE,
    "CSIStorageCapacity",
    "csistoragecapacities",
    StorageCapacity,
    older_versions=("storage.k8s.io/v1beta1",),  # until Kubernetes 1.23
)
VOLUME_ATTACHMENTS = Resource(
    _STORAGE, "VolumeAttachment", "volumeattachments", VolumeAttachment, namespaced=False
)
