"""The physical GPUs behind the devices in ResourceSlices, and the claims that hold them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from pyroclast.api.gpu_models import short_name
from pyroclast.api.gpu_pools import GpuPool, GpuResources, PluginKind
from pyroclast.api.quantity import QuantityError, parse_quantity
from pyroclast.api.resource_claims import ResourceClaim
from pyroclast.api.resource_slices import (
    DeviceSpec,
    DeviceTaintRule,
    ResourceSlice,
    SliceSpec,
    current_pools,
    device_id,
)
from pyroclast.api.wording import ONE_GPU
from pyroclast.gpus.claimed import (
    ClaimedGpu,
    card_of,
    gpus_of_pool,
    is_gpu_driver,
    memory_of,
    text_of,
)

_MIB = 2**20


class Card(NamedTuple):
    driver: str
    pool: str
    name: str
    """That of the device which is all of it, or else what its partitions have in common."""
    node: str
    """Empty if several nodes can use it."""
    model: str
    memory: int
    """In MiB; 0 if the driver does not say."""
    devices: Mapping[str, ClaimedGpu]
    """By name: itself, or its partitions, or both."""
    taints: Mapping[str, str]
    """By device, a taint from its driver that keeps claims away."""

    @property
    def id(self) -> str:
        return device_id(self.driver, self.pool, self.name)

    @property
    def short_model(self) -> str:
        return short_name(self.model).replace(" ", "-")

    def taint(self, rules: Iterable[DeviceTaintRule] = ()) -> str:
        """One of its taints, if all its devices have one."""
        found = dict(self.taints)
        for rule in rules:
            chosen, taint = rule.spec.device_selector, rule.spec.taint
            if chosen is None or chosen.device_class_name or chosen.selectors:
                continue
            here = chosen.driver in ("", self.driver) and chosen.pool in ("", self.pool)
            if here and taint.repels:
                found |= {name: taint.key for name in self.devices if chosen.device in ("", name)}
        return min(found.values()) if len(found) == len(self.devices) else ""


class Holder(NamedTuple):
    """A claim with one of a card's devices."""

    claim: ResourceClaim
    device: str
    part: float
    """Of the card, from 0 to 1."""

    @property
    def pods(self) -> list[str]:
        """Their names. They are in the claim's namespace."""
        return [each.name for each in self.claim.status.reserved_for if each.resource == "pods"]


def gpu_pools_in(slices: Iterable[ResourceSlice]) -> list[list[ResourceSlice]]:
    """For each pool of a GPU driver, the slices of its newest generation."""
    pools = current_pools(each for each in slices if is_gpu_driver(each.spec.driver))
    return [sorted(pools[key], key=lambda each: each.key) for key in sorted(pools)]


def cards_in(slices: Iterable[ResourceSlice]) -> list[Card]:
    return [card for pool in gpu_pools_in(slices) for card in cards_of_pool(pool)]


def models_in(slices: Iterable[ResourceSlice]) -> set[str]:
    """Those that drivers name, as in `A100-SXM4-40GB`."""
    return {card.short_model for card in cards_in(slices) if card.model}


def cards_of_pool(slices: Sequence[ResourceSlice]) -> list[Card]:
    gpus = gpus_of_pool(each.spec for each in slices)
    members: defaultdict[str, list[tuple[SliceSpec, DeviceSpec]]] = defaultdict(list)
    for spec in (each.spec for each in slices):
        for device in spec.devices:
            members[card_of(device, spec.driver)].append((spec, device))
    cards = []
    for common, listed in members.items():
        spec, largest = max(listed, key=lambda pair: gpus[pair[1].name].worth)
        gpu, own = gpus[largest.name], [device for _, device in listed]
        cards.append(
            Card(
                spec.driver,
                spec.pool.name,
                largest.name if gpu.worth == ONE_GPU else common.rpartition(" ")[2],
                spec.node_name or largest.node_name,
                gpu.model,
                round(memory_of(largest) * ONE_GPU / gpu.worth / _MIB),
                {each.name: gpus[each.name] for each in own},
                {d.name: t.key for d in own for t in d.taints if t.repels},
            )
        )
    return cards


class Cards:
    def __init__(self, cards: Iterable[Card]) -> None:
        self._by_device = {(c.driver, c.pool, name): c for c in cards for name in c.devices}

    def held_by(self, claim: ResourceClaim) -> Iterator[tuple[Card, Holder]]:
        """Administrative access holds nothing."""
        for each in claim.allocated:
            card = self._by_device.get((each.driver, each.pool, each.device))
            if card and not each.admin_access:
                with suppress(QuantityError):
                    consumed = {n: parse_quantity(v) for n, v in each.consumed_capacity.items()}
                    part = card.devices[each.device].share(consumed) / ONE_GPU
                    yield card, Holder(claim, each.device, part)


def holders(cards: Iterable[Card], claims: Iterable[ResourceClaim]) -> dict[str, list[Holder]]:
    """By the card's ID."""
    index, found = Cards(cards), defaultdict[str, list[Holder]](list)
    for claim in claims:
        for card, holder in index.held_by(claim):
            found[card.id].append(holder)
    return found


def is_whole_gpu(driver: str, device: DeviceSpec) -> bool:
    """Whether a claim that asks for nothing but this device gets all of a GPU."""
    policies = (each.request_policy for each in device.capacity.values())
    rationed = any(each and each.default is not None for each in policies)
    partition = text_of(device, driver, "parentUUID") or text_of(device, driver, "parentPciAddr")
    return is_gpu_driver(driver) and not (rationed or partition)


def pools_of(
    device_class: str, devices: Iterable[tuple[str, DeviceSpec, bool]]
) -> Iterator[GpuPool]:
    """For one node. Each device comes with its driver, and with whether it is free."""
    alike: defaultdict[GpuPool, list[bool]] = defaultdict(list)
    for driver, device, free in devices:
        named = "productName" if text_of(device, driver, "productName") else "model"
        resources = GpuResources(
            PluginKind.DRA, "", device_class=device_class, driver=driver, model_attribute=named
        )
        model, memory = text_of(device, driver, named), memory_of(device) // _MIB
        alike[GpuPool(resources, model, memory)].append(free)
    for pool, states in alike.items():
        yield GpuPool(
            pool.resources, pool.type, pool.memory, 1, len(states), sum(states), len(states)
        )
