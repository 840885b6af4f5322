"""Devices that come through dynamic resource allocation, for the pages of GPUs and of a Job."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from dashboard.mirror import CLAIMS, SLICES, TAINT_RULES, TEMPLATES
from dashboard.rows import PodRow
from dashboard.sight import Sight
from pyroclast.api import wording
from pyroclast.api.pod import PodClaim
from pyroclast.api.resource_claims import DeviceRequest, ExactRequest, ResourceClaim
from pyroclast.api.resource_slices import ResourceSlice
from pyroclast.client.claimed_devices import devices_by_pod
from pyroclast.gpus.claimed_cards import Card, Holder, cards_of_pool, gpu_pools_in, holders


class HeldCard(NamedTuple):
    card: Card
    taint: str
    holders: Sequence[Holder]


class Claimed(NamedTuple):
    by_node: dict[str, list[HeldCard]] = {}
    """Those that several nodes can use are under the empty name."""
    complete: bool = True
    """Whether all their holders are known."""
    hidden: bool = False
    """Whether the viewer may not see if there are any."""


class ClaimedUse(NamedTuple):
    gpus: int
    held: dict[str, float]
    """By namespace, in GPUs. The empty name has the total."""


class _Pool(list[ResourceSlice]):
    """The mirror replaces a slice when it changes, so the same objects mean the same cards."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(map(id, self)))


_cards_of = lru_cache(maxsize=8192)(cards_of_pool)


def _cards(slices: Iterable[ResourceSlice]) -> list[Card]:
    return [card for pool in gpu_pools_in(slices) for card in _cards_of(_Pool(pool))]


def claimed_use(slices: Iterable[ResourceSlice], claims: Iterable[ResourceClaim]) -> ClaimedUse:
    cards, held = _cards(slices), defaultdict[str, float](float)
    for each in chain(*holders(cards, claims).values()):
        for namespace in ("", each.claim.metadata.namespace):
            held[namespace] += each.part
    return ClaimedUse(len(cards), dict(held))


def claimed_gpus(sight: Sight, namespace: str) -> Claimed:
    """If the viewer may not list all claims, the holders are those of this namespace."""
    if (slices := sight.rows_if_served(SLICES)) is None:
        return Claimed(hidden=True)
    if not (cards := _cards(slices)):
        return Claimed()
    everywhere = sight.rows_if_served(CLAIMS)
    claims = sight.rows_if_served(CLAIMS, namespace) if everywhere is None else everywhere
    held, rules = holders(cards, claims or ()), sight.rows_if_served(TAINT_RULES) or ()
    by_node: defaultdict[str, list[HeldCard]] = defaultdict(list)
    for card in cards:
        by_node[card.node].append(HeldCard(card, card.taint(rules), held[card.id]))
    return Claimed(by_node, everywhere is not None)


def devices_of(sight: Sight, namespace: str, pods: Iterable[PodRow]) -> dict[str, list[str]]:
    """By UID, the IDs of the devices that these pods hold."""
    if not (uids := [pod.uid for pod in pods if pod.has_claims]):
        return {}
    devices = devices_by_pod(sight.rows_if_served(CLAIMS, namespace) or ())
    return {uid: devices[uid] for uid in uids if uid in devices}


def asked_for(sight: Sight, namespace: str, named: Sequence[PodClaim]) -> list[str]:
    """In words, what each of a pod's claims asks for; or its name, if it cannot be read."""
    if not named:
        return []
    templates = sight.rows_if_served(TEMPLATES, namespace) or ()
    specs = {each.metadata.name: each.spec.spec for each in templates}
    said = []
    for each in named:
        if each.resource_claim_name:
            said.append(f"ResourceClaim {each.resource_claim_name}")
        elif spec := specs.get(each.resource_claim_template_name):
            said += map(_request, spec.devices.requests)
        else:
            said.append(f"ResourceClaimTemplate {each.resource_claim_template_name}")
    return said


def _request(request: DeviceRequest) -> str:
    return " or ".join(dict.fromkeys(map(_option, request.options)))


def _option(option: ExactRequest) -> str:
    noun = "matching device" if option.selectors or option.capacity else "device"
    number = (
        f"every {noun}" if option.allocation_mode == "All" else wording.count(option.count, noun)
    )
    return f"{number} of class {option.device_class_name}"
