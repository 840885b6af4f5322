"""Claims for devices under dynamic resource allocation (DRA), and what is allocated to them."""

from datetime import datetime

import msgspec

from pyroclast.api.meta import Json, Model, Object, ObjectMeta, Resource
from pyroclast.api.pod import Condition, NodeSelector, Toleration
from pyroclast.api.quantity import Quantity
from pyroclast.api.resource_slices import API_VERSION, DeviceSelector, device_id

FINALIZER = "resource.kubernetes.io/delete-protection"


class DeviceToleration(Toleration):
    toleration_seconds: int | None = None


class CapacityRequests(Model):
    requests: dict[str, Quantity] = {}


class ExactRequest(Model):
    """The value of `exactly`, or an entry of `firstAvailable`, which has a name."""

    name: str = ""
    device_class_name: str = ""
    selectors: list[DeviceSelector] = []
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: list[DeviceToleration] = []
    capacity: CapacityRequests | None = None


class DeviceRequest(Model):
    name: str = ""
    exactly: ExactRequest | None = None
    first_available: list[ExactRequest] = []

    @property
    def options(self) -> list[ExactRequest]:
        """In the order of preference."""
        return [self.exactly] if self.exactly else self.first_available


class DeviceConstraint(Model):
    requests: list[str] = []
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(Model):
    requests: list[DeviceRequest] = []
    constraints: list[DeviceConstraint] = []
    config: list[Json] = []


class ResourceClaimSpec(Model):
    devices: DeviceClaim = msgspec.field(default_factory=DeviceClaim)


class AllocatedDevice(Model):
    request: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool = False
    tolerations: list[DeviceToleration] = []
    binding_conditions: list[str] = []
    binding_failure_conditions: list[str] = []
    share_id: str = msgspec.field(default="", name="shareID")
    consumed_capacity: dict[str, Quantity] = {}

    @property
    def id(self) -> str:
        return device_id(self.driver, self.pool, self.device)


class AllocatedDevices(Model):
    results: list[AllocatedDevice] = []


class Allocation(Model):
    devices: AllocatedDevices = msgspec.field(default_factory=AllocatedDevices)
    node_selector: NodeSelector | None = None
    allocation_timestamp: datetime | None = None


class Consumer(Model):
    api_group: str = ""
    resource: str = ""
    name: str = ""
    uid: str = ""


class DeviceStatus(Model):
    driver: str = ""
    pool: str = ""
    device: str = ""
    share_id: str = msgspec.field(default="", name="shareID")
    conditions: list[Condition] | None = None


class ResourceClaimStatus(Model):
    allocation: Allocation | None = None
    reserved_for: list[Consumer] = []
    devices: list[DeviceStatus] = []


class ClaimMeta(ObjectMeta):
    finalizers: list[str] = []


class ResourceClaim(Object):
    metadata: ClaimMeta = msgspec.field(default_factory=ClaimMeta)
    spec: ResourceClaimSpec = msgspec.field(default_factory=ResourceClaimSpec)
    status: ResourceClaimStatus = msgspec.field(default_factory=ResourceClaimStatus)

    @property
    def allocated(self) -> list[AllocatedDevice]:
        return self.status.allocation.devices.results if self.status.allocation else []


class ClaimTemplateSpec(Model):
    spec: ResourceClaimSpec = msgspec.field(default_factory=ResourceClaimSpec)


class ResourceClaimTemplate(Object):
    spec: ClaimTemplateSpec = msgspec.field(default_factory=ClaimTemplateSpec)


RESOURCE_CLAIMS = Resource(
    API_VERSION, "ResourceClaim", "resourceclaims", ResourceClaim, optional=True
)
CLAIM_TEMPLATES = Resource(
    API_VERSION,
    "ResourceClaimTemplate",
    "resourceclaimtemplates",
    ResourceClaimTemplate,
    optional=True,
)
