"""One device, as the allocator reads it."""

from collections.abc import Iterable, Mapping

from pyroclast.api.core import Taint
from pyroclast.api.quantity import Quantity, parse_quantity
from pyroclast.api.resource_slices import Attribute, DeviceSpec, NodeAccess, SliceSpec, device_id

UNIT = 10**9
"""Capacities and counters are whole numbers of billionths, which keeps every quantity exact."""

CounterKey = tuple[str, str]
"""A counter set's name and a counter's name, within one pool."""
Consumption = tuple[tuple[str, int], ...]
"""Amounts by the name of a capacity."""


def exact(quantity: Quantity) -> int:
    value = parse_quantity(quantity)
    return value.numerator * UNIT // value.denominator


class Device:
    """It never changes: a new description of the device, or a new taint, makes a new object."""

    __slots__ = ("access", "counters", "driver", "id", "pool", "shared", "spec", "taints")

    def __init__(self, within: SliceSpec, spec: DeviceSpec, taints: Iterable[Taint] = ()) -> None:
        self.driver, self.pool, self.spec = within.driver, within.pool.name, spec
        self.id = device_id(self.driver, self.pool, spec.name)
        self.access: NodeAccess = spec if within.per_device_node_selection else within
        self.shared = spec.allow_multiple_allocations
        self.taints = [each for each in (*spec.taints, *taints) if each.repels]
        self.counters: tuple[tuple[CounterKey, int], ...] = tuple(
            ((each.counter_set, name), exact(counter.value))
            for each in spec.consumes_counters
            for name, counter in each.counters.items()
        )

    def __repr__(self) -> str:
        return f"Device({self.id})"

    def reaches(self, node: str, labels: dict[str, str]) -> bool:
        access = self.access
        if access.node_name:
            return access.node_name == node
        selector = access.node_selector
        return selector.matches(node, labels) if selector else access.all_nodes

    def attribute(self, domain: str, name: str) -> Attribute | None:
        """A name without a domain belongs to the driver's."""
        attributes = self.spec.attributes
        found = attributes.get(f"{domain}/{name}")
        return attributes.get(name) if found is None and domain == self.driver else found

    def capacity(self, domain: str, name: str) -> Quantity | None:
        capacities = self.spec.capacity
        found = capacities.get(f"{domain}/{name}")
        if found is None and domain == self.driver:
            found = capacities.get(name)
        return None if found is None else found.value

    def values(self, qualified_name: str) -> frozenset[tuple[str, object]]:
        """An attribute's values, each with its type. It is empty if the device lacks it."""
        domain, _, name = qualified_name.partition("/")
        return frozenset(
            (kind.removesuffix("s"), each)
            for kind, value in (self.attribute(domain, name) or {}).items()
            for each in (value if isinstance(value, list) else [value])
        )

    def has_room(self, consumption: Consumption, consumed: Mapping[str, int]) -> bool:
        capacities = self.spec.capacity
        return all(
            consumed.get(name, 0) + value <= exact(capacities[name].value)
            for name, value in consumption
        )

    def check_quantities(self) -> None:
        """Raises `QuantityError`. Only a file can have a bad one, as the API server stores none."""
        for capacity in self.spec.capacity.values():
            written: list[Quantity | None] = [capacity.value]
            if policy := capacity.request_policy:
                written += [policy.default, *policy.valid_values]
                if valid := policy.valid_range:
                    written += [valid.min, valid.max, valid.step]
            for each in written:
                parse_quantity(each or 0)
