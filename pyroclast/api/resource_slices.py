"""What drivers and administrators publish for dynamic resource allocation (DRA)."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from pyroclast.api.core import Taint
from pyroclast.api.meta import Json, Model, Object, Resource
from pyroclast.api.pod import NodeSelector
from pyroclast.api.quantity import Quantity

API_VERSION = "resource.k8s.io/v1"

Attribute = dict[str, int | bool | str | list[int | bool | str]]
"""One entry, whose key is the type: `int`, `bool`, `string`, `version`, or a plural of those."""


def device_id(driver: str, pool: str, name: str) -> str:
    """Only the pool's name may have slashes, so no two devices have the same ID."""
    return f"{driver}/{pool}/{name}"


class ValidRange(Model):
    min: Quantity | None = None
    max: Quantity | None = None
    step: Quantity | None = None


class RequestPolicy(Model):
    default: Quantity | None = None
    valid_values: list[Quantity] = []
    valid_range: ValidRange | None = None


class Capacity(Model):
    value: Quantity = 0
    request_policy: RequestPolicy | None = None


class Counter(Model):
    value: Quantity = 0


class CounterSet(Model):
    name: str = ""
    counters: dict[str, Counter] = {}


class CounterConsumption(Model):
    counter_set: str = ""
    counters: dict[str, Counter] = {}


class NodeAccess(Model):
    """Which nodes can use a slice's devices, or one device."""

    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False


class DeviceSpec(NodeAccess):
    name: str = ""
    attributes: dict[str, Attribute] = {}
    capacity: dict[str, Capacity] = {}
    consumes_counters: list[CounterConsumption] = []
    taints: list[Taint] = []
    binds_to_node: bool = False
    binding_conditions: list[str] = []
    binding_failure_conditions: list[str] = []
    allow_multiple_allocations: bool = False


class PoolVersion(Model):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 0


class SliceSpec(NodeAccess):
    driver: str = ""
    pool: PoolVersion = msgspec.field(default_factory=PoolVersion)
    per_device_node_selection: bool = False
    devices: list[DeviceSpec] = []
    shared_counters: list[CounterSet] = []


class ResourceSlice(Object):
    spec: SliceSpec = msgspec.field(default_factory=SliceSpec)


def current_pools(slices: Iterable[ResourceSlice]) -> dict[tuple[str, str], list[ResourceSlice]]:
    """By driver and pool, the slices of its newest generation."""
    pools: defaultdict[tuple[str, str], list[ResourceSlice]] = defaultdict(list)
    for each in slices:
        pools[each.spec.driver, each.spec.pool.name].append(each)
    newest = {key: max(each.spec.pool.generation for each in pool) for key, pool in pools.items()}
    return {key: [s for s in pools[key] if s.spec.pool.generation == newest[key]] for key in pools}


class Cel(Model):
    expression: str = ""


class DeviceSelector(Model):
    cel: Cel = msgspec.field(default_factory=Cel)


class DeviceClassSpec(Model):
    selectors: list[DeviceSelector] = []
    config: list[Json] = []
    extended_resource_name: str = ""


class DeviceClass(Object):
    spec: DeviceClassSpec = msgspec.field(default_factory=DeviceClassSpec)


class TaintSelector(Model):
    driver: str = ""
    pool: str = ""
    device: str = ""
    device_class_name: str = ""
    """This and `selectors` exist until Kubernetes 1.34."""
    selectors: list[DeviceSelector] = []


class TaintRuleSpec(Model):
    device_selector: TaintSelector | None = None
    """A rule without one taints nothing."""
    taint: Taint = msgspec.field(default_factory=Taint)


class DeviceTaintRule(Object):
    spec: TaintRuleSpec = msgspec.field(default_factory=TaintRuleSpec)


RESOURCE_SLICES = Resource(
    API_VERSION, "ResourceSlice", "resourceslices", ResourceSlice, namespaced=False, optional=True
)
DEVICE_CLASSES = Resource(
    API_VERSION, "DeviceClass", "deviceclasses", DeviceClass, namespaced=False, optional=True
)
DEVICE_TAINT_RULES = Resource(
    API_VERSION,
    "DeviceTaintRule",
    "devicetaintrules",
    DeviceTaintRule,
    namespaced=False,
    optional=True,
    older_versions=("resource.k8s.io/v1beta2", "resource.k8s.io/v1alpha3"),
)
