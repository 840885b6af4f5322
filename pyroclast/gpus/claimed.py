"""Which devices of dynamic resource allocation (DRA) are GPUs, and how much of a GPU each is.

A device is a GPU if its driver's name begins with `gpu.`. Its model is its attribute `productName`,
or else `model`. A partition, such as a MIG instance, and a share count as their part of the card's
memory. Amounts are in millionths, rounded down, so that three thirds fit in one GPU.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

from pyroclast.api.quantity import Quantity, QuantityError, parse_quantity
from pyroclast.api.resource_claims import Allocation
from pyroclast.api.resource_slices import DeviceSpec, ResourceSlice, SliceSpec
from pyroclast.api.wording import ONE_GPU

_MEMORY = "memory"
_PARENTS = "parentUUID", "resource.kubernetes.io/pciBusID"
"""Attributes that are equal for the partitions of one card."""
_SIZE_IN_NAME = re.compile(r"\b([0-9]{1,4})GB\b")
_GONE_POOLS_KEPT = 5000

_PoolKey = tuple[str, str]


class ClaimedGpu(NamedTuple):
    model: str = ""
    """As the driver writes it. It is empty if the driver does not say."""
    worth: int = ONE_GPU
    """What all of the device counts."""
    capacity: Mapping[str, Fraction] = {}

    def share(self, consumed: Mapping[str, Fraction]) -> int:
        """A share that uses up any one capacity is the whole device, as nothing else fits on it."""
        sizes = self.capacity
        parts = {name: value / sizes[name] for name, value in consumed.items() if sizes.get(name)}
        largest = max(parts.values(), default=Fraction(1))
        if largest >= 1:
            return self.worth
        memory = next((parts[name] for name in parts if _is_memory(name)), largest)
        return max(1, int(self.worth * memory))


def is_gpu_driver(driver: str) -> bool:
    return driver.startswith("gpu.")


def gpus_of_pool(slices: Iterable[SliceSpec]) -> dict[str, ClaimedGpu]:
    """By name, the devices in these slices of one pool of a GPU driver."""
    specs = list(slices)
    devices = [(device, spec.driver) for spec in specs for device in spec.devices]
    cards: Counter[str] = Counter()
    for counters in (each for spec in specs for each in spec.shared_counters):
        memory = counters.counters.get(_MEMORY)
        cards[counters.name] = int(_number(memory.value)) if memory else 0
    for device, driver in devices:
        card, size = card_of(device, driver), memory_of(device)
        # Partitions that consume counters overlap each other. The others lie side by side.
        cards[card] = max(cards[card], size) if device.consumes_counters else cards[card] + size
    found = {}
    for device, driver in devices:
        model = text_of(device, driver, "productName") or text_of(device, driver, "model")
        size, whole = memory_of(device), cards[card_of(device, driver)]
        if text_of(device, driver, _PARENTS[0]) and not device.consumes_counters:
            named = _SIZE_IN_NAME.search(model)  # the card itself is not listed
            whole = max(whole, int(named[1]) * 2**30 if named else 0)
        worth = max(1, size * ONE_GPU // whole) if 0 < size < whole else ONE_GPU
        shared = device.capacity.items() if device.allow_multiple_allocations else ()
        found[device.name] = ClaimedGpu(model, worth, {n: _number(c.value) for n, c in shared})
    return found


class ClaimedGpus:
    """The GPUs in a cluster's ResourceSlices.

    It remembers devices that are withdrawn, as while a driver restarts, since pods keep them.
    """

    def __init__(self, slices: Iterable[ResourceSlice] = ()) -> None:
        self._slices: defaultdict[_PoolKey, dict[str, SliceSpec]] = defaultdict(dict)
        self._known: dict[_PoolKey, dict[str, ClaimedGpu]] = {}
        self._cards: dict[_PoolKey, int] = {}
        self._gone: dict[_PoolKey, None] = {}
        for each in slices:
            self.changed(None, each)

    def changed(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        if (each := new or old) is None or not is_gpu_driver(each.spec.driver):
            return
        slices = self._slices[key := (each.spec.driver, each.spec.pool.name)]
        if new:
            slices[new.key] = new.spec
            newest = max(spec.pool.generation for spec in slices.values())
            specs = [spec for spec in slices.values() if spec.pool.generation == newest]
            self._cards[key] = len({card_of(d, s.driver) for s in specs for d in s.devices})
            self._known.setdefault(key, {}).update(gpus_of_pool(specs))
            self._gone.pop(key, None)
            return
        slices.pop(each.key, None)
        if not slices:
            del self._slices[key]
            self._cards.pop(key, None)
            self._gone[key] = None
        if len(self._gone) > _GONE_POOLS_KEPT:
            del self._gone[oldest := next(iter(self._gone))]
            self._known.pop(oldest, None)

    def cards(self) -> int:
        """How many physical GPUs are published."""
        return sum(self._cards.values())

    def get(self, driver: str, pool: str, device: str) -> ClaimedGpu | None:
        """None if it is no GPU. One that no slice has listed is a whole GPU of no model."""
        if not is_gpu_driver(driver):
            return None
        return self._known.get((driver, pool), {}).get(device, ClaimedGpu())

    def held_by(self, allocation: Allocation) -> Iterator[tuple[str, int]]:
        """The model and the amount of each GPU. Administrative access holds none."""
        for each in allocation.devices.results:
            if not each.admin_access and (gpu := self.get(each.driver, each.pool, each.device)):
                consumed = each.consumed_capacity.items()
                yield gpu.model, gpu.share({name: _number(value) for name, value in consumed})


def card_of(device: DeviceSpec, driver: str) -> str:
    if device.consumes_counters:
        return device.consumes_counters[0].counter_set
    parent = next(filter(None, (text_of(device, driver, name) for name in _PARENTS)), "")
    return f"parent {parent}" if parent else f"device {device.name}"


def text_of(device: DeviceSpec, driver: str, name: str) -> str:
    found = device.attributes.get(name) or device.attributes.get(f"{driver}/{name}") or {}
    return text if isinstance(text := found.get("string"), str) else ""


def _is_memory(capacity: str) -> bool:
    return capacity.rpartition("/")[2] == _MEMORY


def memory_of(device: DeviceSpec) -> int:
    sizes = (each.value for name, each in device.capacity.items() if _is_memory(name))
    return int(_number(next(sizes, 0)))


def _number(quantity: Quantity) -> Fraction:
    with suppress(QuantityError):
        return parse_quantity(quantity)
    return Fraction()
