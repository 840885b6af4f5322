"""Whether a placed pod's claim is ready for the pod to be bound."""

from pyroclast.api import wording
from pyroclast.api.resource_claims import AllocatedDevice, ResourceClaim
from scheduler.devices.dra.allocator.used import Used
from scheduler.devices.dra.holdings import Holding
from scheduler.devices.dra.inventory import Inventory
from scheduler.devices.dra.ledger import ClaimUse, Ledger
from scheduler.devices.dra.overuse import overused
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
    for chosen in (grant.device for grant in holding.grants):
        # A driver may move a device to another pool while it meets its binding conditions.
        if not (chosen.spec.binding_conditions or inventory.reach(member.row).find(chosen.id)):
            return Progress(failure=f"its driver no longer offers device {chosen.id}")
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
    return overused(holding.holds, stored, inventory.reach(row), counted=bool(use.stored))
