"""How much of a device's capacities a request consumes."""

from collections.abc import Mapping

from pyroclast.api.resource_slices import Capacity, ValidRange
from scheduler.devices.dra.allocator.devices import Consumption, Device, exact


def consumption(device: Device, asked: Mapping[str, int]) -> Consumption | None:
    """None if the device could never serve the request.

    A share of a device consumes some of every capacity. Any other device is taken whole, so its
    capacities only have to be large enough.
    """
    capacities = device.spec.capacity
    if not asked.keys() <= capacities.keys():
        return None
    if not device.shared:
        large_enough = all(value <= exact(capacities[name].value) for name, value in asked.items())
        return () if large_enough else None
    consumed = []
    for name, capacity in capacities.items():
        value = _rounded(capacity, asked.get(name))
        if value is None or value > exact(capacity.value):
            return None
        consumed.append((name, value))
    return tuple(consumed)


def _rounded(capacity: Capacity, asked: int | None) -> int | None:
    policy = capacity.request_policy
    if asked is None:
        return exact(capacity.value if policy is None or policy.default is None else policy.default)
    if policy and policy.valid_range:
        return _within(policy.valid_range, asked)
    if policy and policy.valid_values:
        return min(
            (each for each in map(exact, policy.valid_values) if each >= asked), default=None
        )
    return asked


def _within(valid: ValidRange, asked: int) -> int | None:
    least, step = exact(valid.min or 0), exact(valid.step or 0)
    value = max(asked, least)
    if step > 0:
        value += (least - value) % step
    return value if valid.max is None or value <= exact(valid.max) else None
