"""Finds the bound pods of ours whose devices another scheduler has given out again."""

from collections.abc import Iterator

from scheduler.devices.abilities import PodWarning
from scheduler.devices.dra.inventory import Inventory
from scheduler.devices.dra.ledger import ClaimUse, Ledger
from scheduler.devices.dra.overuse import overlap, overused


def conflicts(key: str, ledger: Ledger, inventory: Inventory) -> Iterator[PodWarning]:
    """For a claim whose allocation has just been seen, and is not this scheduler's."""
    new = ledger.uses[key]
    for hold in new.stored.holds if new.stored else ():
        devices = inventory.reach(inventory.a_row_with(hold.device))
        if not overused([hold], ledger.stored, devices, counted=True):
            continue
        for use in ledger.uses.values():
            for device in _devices(use) if use is not new else ():
                if overlap(device, hold.device, devices):
                    yield from _warnings(use, device, hold.device)


def _devices(use: ClaimUse) -> list[str]:
    return [each.device for each in use.stored.holds] if use.stored else []


def _warnings(use: ClaimUse, own: str, taken: str) -> Iterator[PodWarning]:
    """The other claim is not named, as it may be in another namespace."""
    what = f"its device {own}" if own == taken else f"{taken}, which overlaps its device {own},"
    message = f"Another scheduler has allocated {what} to another ResourceClaim. "
    message += "The two may disturb each other, or one of them may fail to start."
    for member in use.users.values():
        if member.ours and (member.bound or member.sent) and not member.leaving:
            yield PodWarning(member.pod, "DeviceAllocatedTwice", message)
