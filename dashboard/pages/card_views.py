"""A node's GPUs and their tenants, as the page draws them."""

from collections.abc import Iterator, Mapping

import msgspec

from dashboard.pages.claims import HeldCard
from dashboard.rows import PodRow
from pyroclast.api.resource_slices import device_id


class Tenant(msgspec.Struct):
    namespace: str
    pod: str
    job: str
    group: str
    memory: int
    cores: int
    instance: str
    claim: str = ""
    """Under DRA, the ResourceClaim, with the device if that is a partition."""


class CardView(msgspec.Struct):
    """An unshared GPU has no id and no memory: only how many are in use is known."""

    id: str
    model: str
    memory: int
    healthy: bool
    tenants: list[Tenant]
    claims: list[str]
    """The PodGroups for which it is reserved."""
    free: int = 0
    stranded: str = ""
    """Why its free memory is of no use, if so."""
    cordon: str = ""
    """As `cordoned: Xid 79`, if it is cordoned or quarantined. It is then not `healthy`."""


class NodeView(msgspec.Struct):
    name: str
    closed: str
    problem: str
    cards: list[CardView]
    maintenance: str = ""
    """When its next maintenance is, in words."""


def claimed_view(
    held: HeldCard,
    node: str,
    pods: Mapping[str, PodRow],
    reserved_for: Mapping[tuple[str, str], list[str]],
    *,
    complete: bool,
) -> CardView:
    """For a GPU that comes through DRA. `pods` are those that the viewer may see, by UID."""
    card = held.card
    ids = (device_id(card.driver, card.pool, name) for name in card.devices)
    groups = dict.fromkeys(group for each in ids for group in reserved_for.get((node, each), ()))
    tenants = list(_claim_tenants(held, pods))
    view = CardView(card.id, card.model, card.memory, not held.taint, tenants, list(groups))
    view.cordon = held.taint and f"tainted: {held.taint}"
    if complete and view.healthy:
        view.free = max(0, int(card.memory * (1 - sum(each.part for each in held.holders))))
    return view


def _claim_tenants(held: HeldCard, pods: Mapping[str, PodRow]) -> Iterator[Tenant]:
    """Pods that share a claim are shown side by side. A claim with no pod stands for itself."""
    for claim, device, part in held.holders:
        meta = claim.metadata
        users = [each for each in claim.status.reserved_for if each.resource == "pods"]
        about = meta.name if device == held.card.name else f"{meta.name}, device {device}"
        each = part / max(1, len(users))
        size = round(each * held.card.memory), round(each * 100)
        for name, pod in [(user.name, pods.get(user.uid)) for user in users] or [(meta.name, None)]:
            work = (pod.job, pod.group) if pod else ("", "")
            yield Tenant(meta.namespace, name, *work, *size, "", about)
