"""Whether a device has been given out beyond what it can serve."""

from collections.abc import Sequence

from scheduler.devices.dra.allocator.supply import Supply
from scheduler.devices.dra.allocator.used import Hold, Used
from scheduler.devices.dra.node_devices import NodeDevices


def overused(holds: Sequence[Hold], used: Used, devices: NodeDevices, *, counted: bool) -> str:
    """The first such device among the holds. `counted` is whether `used` includes them."""
    more = () if counted else holds
    used.add(more)
    try:
        supply = Supply(used)
        return next((h.device for h in holds if _is_overused(h, used, supply, devices)), "")
    finally:
        used.add(more, -1)


def overlap(first: str, second: str, devices: NodeDevices) -> bool:
    """Whether these are one device, or consume the same counter."""
    one, other = devices.find(first), devices.find(second)
    if first == second or not (one and other and one[1] is other[1]):
        return first == second
    return not dict(one[0].counters).keys().isdisjoint(dict(other[0].counters))


def _is_overused(hold: Hold, used: Used, supply: Supply, devices: NodeDevices) -> bool:
    whole = used.whole.get(hold.device, 0)
    if whole > 1 or (whole and hold.device in used.shares):
        return True
    if (found := devices.find(hold.device)) is None:
        return False
    device, pool = found
    if device.shared and hold.share:
        asked = tuple((name, 0) for name, _ in hold.share if name in device.spec.capacity)
        if not device.has_room(asked, used.consumed(device.id)):
            return True
    return any(supply.counters(device, pool)[key] < 0 for key, _ in device.counters)
