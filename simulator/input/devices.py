"""The objects of dynamic resource allocation as input: checking them, and copying a node's."""

from collections import Counter, defaultdict

from pyroclast.api.meta import Json, Object, Resource, parse, to_json
from pyroclast.api.quantity import QuantityError
from pyroclast.api.resource_claims import ResourceClaim, ResourceClaimTemplate
from pyroclast.api.resource_slices import (
    API_VERSION,
    DEVICE_TAINT_RULES,
    RESOURCE_SLICES,
    DeviceClass,
    ResourceSlice,
    current_pools,
)
from scheduler.devices.dra.holdings import allocated
from simulator.errors import InputError
from simulator.input.scenario import Document, Scenario

_SAME_FIELDS = (API_VERSION, "resource.k8s.io/v1beta2")


def drop_parameters(typed: Object) -> None:
    """A driver's parameters are opaque, so they may be secret. They never bear on placement."""
    if isinstance(typed, DeviceClass):
        typed.spec.config = []
    elif isinstance(typed, ResourceClaim):
        typed.spec.devices.config = []
    elif isinstance(typed, ResourceClaimTemplate):
        typed.spec.spec.devices.config = []


def check(document: Document) -> None:
    """Raises `InputError` for what an API server would not have stored."""
    resource: Resource[Object] = document.resource
    if resource.group != RESOURCE_SLICES.group or resource is DEVICE_TAINT_RULES:
        return
    if document.body["apiVersion"] not in _SAME_FIELDS:
        raise InputError(f"{document}: apiVersion: must be {API_VERSION}, which has other fields")
    typed = parse(document.body, resource.model)
    if isinstance(typed, ResourceSlice):
        _check_slice(document, typed)
    elif isinstance(typed, ResourceClaim) and typed.status.allocation:
        try:
            allocated(typed, typed.status.allocation)
        except QuantityError as error:
            raise InputError(f"{document}: a capacity: {error}") from None


def _check_slice(document: Document, typed: ResourceSlice) -> None:
    spec = typed.spec
    for field, value in (("driver", spec.driver), ("pool.name", spec.pool.name)):
        if not value:
            raise InputError(f"{document}: spec.{field}: is required")
    if spec.pool.resource_slice_count < 1:
        problem = "must be the number of slices in the pool"
        raise InputError(f"{document}: spec.pool.resourceSliceCount: {problem}")
    where = spec.node_name or spec.node_selector or spec.all_nodes or spec.per_device_node_selection
    if spec.devices and not where:
        fields = "nodeName, nodeSelector, allNodes or perDeviceNodeSelection"
        raise InputError(f"{document}: spec: needs one of {fields}")


def slices_by_node(scenario: Scenario) -> dict[str, list[ResourceSlice]]:
    """Each node's own slices of the newest generation, with those that hold their counters."""
    documents = scenario.latest(RESOURCE_SLICES).values()
    found: defaultdict[str, list[ResourceSlice]] = defaultdict(list)
    for current in current_pools(parse(each.body, ResourceSlice) for each in documents).values():
        counters = [each for each in current if not (each.spec.devices or each.spec.node_name)]
        for each in (each for each in current if each.spec.node_name):
            found[each.spec.node_name].append(each)
        for node in {each.spec.node_name for each in current} - {""}:
            found[node] += counters
    return found


def device_counts(slices: list[ResourceSlice]) -> Counter[str]:
    """By driver."""
    return Counter(each.spec.driver for each in slices for _ in each.spec.devices)


def copies(slices: list[ResourceSlice], node: str) -> list[Json]:
    """A node's slices as another would have them: in pools of its own, with no taints."""
    sizes = Counter((each.spec.driver, each.spec.pool.name) for each in slices)
    names = list(dict.fromkeys(name for _, name in sizes))
    made = []
    for at, each in enumerate(slices):
        spec, old = to_json(each.spec), each.spec.pool.name
        pool = f"{node}/{names.index(old)}" if len(names) > 1 else node
        spec["pool"] = {"name": pool, "resourceSliceCount": sizes[each.spec.driver, old]}
        if each.spec.node_name:
            spec["nodeName"] = node
        for device in spec.get("devices", ()):
            device.pop("taints", None)
            for name, value in device.get("attributes", {}).items():
                if name.lower().endswith("uuid") and "string" in value:
                    value["string"] = f"{value['string']}-{node}"
        made.append({"metadata": {"name": f"{node}-copied-slice-{at}"}, "spec": spec})
    return made
