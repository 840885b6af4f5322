"""Whether a placed pod's claim is ready for the pod to be bound."""

from pyroclast.api import wording
from pyroclast.api.resource_claims import AllocatedDevice, ResourceClaim
from scheduler.devices.dra.allocator.supply import Supply
from scheduler.devices.dra.allocator.used import Hold, Used
from scheduler.devices.dra.holdings import Holding
from scheduler.devices.dra.inventory import Inventory
from scheduler.devices.dra.ledger import ClaimUse, Ledger
from scheduler.devices.dra.totals import EVERY_DEVICE
from scheduler.devices.kind import PodRecord
from scheduler.devices.recording import READY, WRITING, Progress

BINDING_TIMEOUT = 600.0
"""How long devices may take to meet their binding conditions, as in kube-scheduler."""


def progress_of(
    member: PodRecord,
    holding: Holding,
    claim: ResourceClaim | None,
    ledger: Ledger,
    inventory: Inventory,
) -> Progress:
    use, name = ledger.use(holding.claim), holding.claim.partition("/")[2]
    if (claim is None and not use.pending) or (claim and claim.metadata.deletion_timestamp):
        return Progress(failure=f"its ResourceClaim {name} was deleted")
    if holding != (use.stored or use.pending):
        return Progress(failure=f"something else changed the allocation of ResourceClaim {name}")
    if not any(each.bound for each in use.users.values()) and (
        device := _given_twice(use, holding, member.row, ledger.stored, inventory)
    ):
        return Progress(failure=f"another scheduler allocated device {device} at the same time")
    allocation = claim and claim.status.allocation
    if not (claim and allocation and any(c.uid == member.uid for c in claim.status.reserved_for)):
        return WRITING
    waiting = READY
    for result in allocation.devices.results:
        if not (result.binding_conditions or result.binding_failure_conditions):
            continue
        met, device = (
            _true_conditions(claim, result),
            f"device {result.device} of pool {result.pool}",
        )
        if failed := [each for each in result.binding_failure_conditions if each in met]:
            return Progress(failure=f"{device} reports {failed[0]}")
        if unmet := [each for each in result.binding_conditions if each not in met]:
            began = allocation.allocation_timestamp
            until = began.timestamp() + BINDING_TIMEOUT if began else None
            waiting = Progress(False, f"{device} to report {wording.listed(unmet)}", until)
    return waiting


def _true_conditions(claim: ResourceClaim, result: AllocatedDevice) -> set[str]:
    return {
        condition.type
        for each in claim.status.devices
        if (each.driver, each.pool, each.device) == (result.driver, result.pool, result.device)
        and each.share_id in ("", result.share_id)
        for condition in each.conditions or ()
        if condition.status == "True"
    }


def _given_twice(
    use: ClaimUse, holding: Holding, row: int, stored: Used, inventory: Inventory
) -> str:
    """A device of the claim that cannot serve it besides the other claims in the API.

    The watch shows claims in the order in which they were written. So once it has shown this
    claim's allocation, every earlier one is known.
    """
    unstored = () if use.stored else holding.holds
    stored.add(unstored)
    try:
        return next(
            (h.device for h in holding.holds if _is_overused(h, row, stored, inventory)), ""
        )
    finally:
        stored.add(unstored, -1)


def _is_overused(hold: Hold, row: int, stored: Used, inventory: Inventory) -> bool:
    whole = stored.whole.get(hold.device, 0)
    if whole > 1 or (whole and hold.device in stored.shares):
        return True
    reach = inventory.reach(row)
    device = next((each for each in reach.devices if each.id == hold.device), None)
    if device is None:
        return False
    if device.shared and hold.share:
        asked = tuple((name, 0) for name, _ in hold.share if name in device.spec.capacity)
        if not device.has_room(asked, stored.consumed(device.id)):
            return True
    if not device.counters:
        return False
    pool = next(each.pool for each in reach.candidates(EVERY_DEVICE) if each.device is device)
    left = Supply(stored).counters(device, pool)
    return any(left[key] < 0 for key, _ in device.counters)
