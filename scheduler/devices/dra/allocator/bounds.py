"""How many pods a node's devices could serve at most, without a search."""

from collections.abc import Sequence

from scheduler.devices.dra.allocator.devices import exact
from scheduler.devices.dra.allocator.reach import Candidate, Reach
from scheduler.devices.dra.allocator.requests import (
    MOST_DEVICES,
    Option,
    Wanted,
    requests_of,
)
from scheduler.devices.dra.allocator.supply import Supply
from scheduler.devices.dra.allocator.used import Used

UNLIMITED = 2**31


def most_copies(claims: Sequence[Wanted], reach: Reach, used: Used) -> int:
    """For pods that each have claims like these of their own. It is never too low.

    A free device that a selector fails on counts as suitable, so a search is made, and fails.
    """
    supply = Supply(used)
    most, whole_needed = UNLIMITED, 0
    whole: set[str] = set()
    for options in requests_of(claims):
        copies, devices, only_whole = 0, set[str](), True
        for option in options:
            free = [each for each in reach.candidates(option) if supply.allows(option, each)]
            if any(each.error for each in free):
                return UNLIMITED
            count = option.count or sum(not c.device.shared for c in reach.candidates(option)) or 1
            if len(free) >= count:
                uses = sum(_uses(option, each, supply) for each in free)
                copies += uses
                if len(options) == 1:
                    copies //= count
                devices.update(each.device.id for each in free)
                only_whole &= not (option.admin_access or any(c.device.shared for c in free))
        least = min(option.count or 1 for option in options)
        most = min(most, copies // least if len(options) > 1 else copies)
        if only_whole:
            whole, whole_needed = whole | devices, whole_needed + least
            most = min(most, len(devices) // least, len(whole) // whole_needed)
        if not most:
            return 0
    return most


def _uses(option: Option, candidate: Candidate, supply: Supply) -> int:
    """How often the option could be given this device."""
    device = candidate.device
    if option.admin_access:
        return UNLIMITED * MOST_DEVICES
    if not device.shared:
        return 1
    consumed = supply.consumed(device)
    times = (
        (exact(device.spec.capacity[name].value) - consumed.get(name, 0)) // value
        for name, value in candidate.consumption
        if value > 0
    )
    return min(times, default=UNLIMITED * MOST_DEVICES)
