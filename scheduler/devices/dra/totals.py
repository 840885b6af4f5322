"""How many devices of each class a node has, and has free: for queues, scores and slots."""

from collections import Counter
from contextlib import suppress
from weakref import WeakKeyDictionary

import numpy as np

from pyroclast.api.quantity import Amounts
from pyroclast.api.resource_slices import DEVICE_CLASSES
from scheduler.arrays import EVERY_ROW, Ints, Rows, Scores
from scheduler.devices.dra import extended
from scheduler.devices.dra.allocator.devices import UNIT, exact
from scheduler.devices.dra.allocator.errors import AllocationError
from scheduler.devices.dra.allocator.requests import Option, resolve
from scheduler.devices.dra.allocator.supply import Supply
from scheduler.devices.dra.allocator.used import Used
from scheduler.devices.dra.holdings import class_resource
from scheduler.devices.dra.host import Host
from scheduler.devices.dra.inventory import NONE_USED, ByRow, Inventory
from scheduler.devices.dra.node_devices import Section

ANY_DEVICE = 0
"""The column that counts the devices of all classes."""
PLENTY = 2**50
_SHARES_OF_A_DEVICE = 1024
_ANY_CLAIM = extended.claim_spec([extended.Extended("any", 0, "", "", 1)])

_Columns = list[tuple[int, str, int]]
"""For one device: each column that counts it, the capacity counted there if any, and how much."""


class Totals:
    """There is a column for each resource by which queues are charged."""

    def __init__(self, host: Host, inventory: Inventory) -> None:
        self.columns: dict[str, int] = {"": ANY_DEVICE}
        self._host = host
        self._inventory = inventory
        self._classes: dict[str, Option] = {}
        self._of_section: WeakKeyDictionary[Section, dict[str, _Columns]] = WeakKeyDictionary()
        self._of_common: WeakKeyDictionary[Section, dict[int, int]] = WeakKeyDictionary()
        self._tables: tuple[int, ByRow, ByRow] | None = None
        self._countable: tuple[int, dict[str, int]] = 0, {}

    @property
    def classes(self) -> dict[str, Option]:
        """For each class, a request for any one of its devices."""
        return self._classes

    def column(self, resource: str) -> int:
        return self.columns.setdefault(resource, len(self.columns))

    def classes_changed(self) -> None:
        """Every node with devices must then be read again."""
        classes, self._classes = self._host.objects(DEVICE_CLASSES), {}
        for name in classes:
            with suppress(AllocationError):
                self._classes[name] = resolve(_ANY_CLAIM, {"": classes[name]}).requests[0][0]
        self._of_section.clear()
        self._of_common.clear()

    def read_node(self, row: int) -> None:
        """Make the columns that its devices need."""
        self.of_devices(self._inventory.reach(row).own)
        self.of_devices(self._inventory.reach(row).common)

    def names_of(self, section: Section) -> Counter[str]:
        """By ID, under how many classes and extended resources pods can ask for each device."""
        classes, names = self._host.objects(DEVICE_CLASSES), Counter[str]()
        for name, option in self._classes.items():
            for each in section.candidates(option):
                names[each.device.id] += 1 + bool(classes[name].spec.extended_resource_name)
        return names

    def of_devices(self, reach: Section) -> dict[str, _Columns]:
        """By ID. A device on which a class's selector fails counts as one of the class."""
        if (found := self._of_section.get(reach)) is None:
            found = self._of_section[reach] = {
                each.id: [(ANY_DEVICE, "", 1)] for each in reach.devices
            }
            for name, option in self._classes.items():
                for device, *_ in reach.candidates(option):
                    found[device.id].append((self.column(class_resource(name)), "", 1))
                    for dimension, capacity in device.spec.capacity.items():
                        size = min(-(-exact(capacity.value) // UNIT), PLENTY)
                        column = self.column(class_resource(name, dimension))
                        found[device.id].append((column, dimension, size))
        return found

    def as_extended_resource(self, row: int, device_class: str) -> int:
        """At most how many of the class's devices the node's pods could get."""
        option = self._classes.get(device_class)
        found = self._inventory.reach(row).candidates(option) if option else ()
        return sum(_SHARES_OF_A_DEVICE if each.device.shared else 1 for each in found)

    def offered(self, rows: Ints, *, free: bool) -> dict[str, Ints]:
        """At most. A shared device counts as many, since each of its shares is charged as one."""
        if not self._inventory.reaches:
            return {}
        if self._countable[0] != self._inventory.described:
            self._countable = self._inventory.described, self._find_countable()
        amounts = self._read(rows, empty=not free)[0]
        return {name: amounts[:, column] for name, column in self._countable[1].items()}

    def bounds(self, rows: Rows, *, empty: bool) -> Ints:
        """By node and column, at most how much new claims could get."""
        return self._read(rows, empty=empty)[1]

    def part_in_use(self, rows: Rows) -> Scores:
        """Of each node's own devices."""
        have = self._read(rows, empty=True)[0][:, ANY_DEVICE]
        free = self._read(rows, empty=False)[0][:, ANY_DEVICE]
        part: Scores = (have - free) / np.maximum(have, 1)
        return part

    def amounts(self, devices: int, capacity: int) -> Amounts:
        """At most how much of each resource so many devices and so much of a capacity are."""
        counts = {class_resource(name): devices for name in self._classes}
        whole = PLENTY if devices else capacity
        return {name: whole for name in self.columns if name} | counts

    def _find_countable(self) -> dict[str, int]:
        have = self._read(EVERY_ROW, empty=True)[0]
        some = have.max(axis=0) > 0
        return {name: at for name, at in self.columns.items() if name and some[at]}

    def _read(self, rows: Rows, *, empty: bool) -> tuple[Ints, Ints]:
        width, inventory = len(self.columns), self._inventory
        if self._tables is None or self._tables[0] != width:
            now = ByRow(inventory, 2 * width, lambda row: self._count(row, inventory.used))
            new = ByRow(inventory, 2 * width, lambda row: self._count(row, NONE_USED), empty=True)
            self._tables = width, now, new
        both = (self._tables[2] if empty else self._tables[1])[rows]
        return both[:, :width], both[:, width:]

    def _count(self, row: int, used: Used) -> list[int]:
        """What is free, and then the bounds."""
        width, inventory = len(self.columns), self._inventory
        free, bounds = [0] * width, [0] * width
        own, common = inventory.reach(row).own, inventory.reach(row).common
        columns = self._of_section.get(own, {})
        blocked = _short_of_counters(own, used) if own.has_counters else ()
        for column, size in self._count_common(common).items():
            free[column], bounds[column] = size, PLENTY
        for device in own.devices:
            local = inventory.is_local(device)
            usable = device.id not in used.whole and device.id not in blocked
            for column, dimension, size in columns.get(device.id, ()):
                left = size if usable else 0
                if device.id in used.shares:
                    taken = used.consumed(device.id).get(dimension, 0) // UNIT if dimension else 1
                    left = max(0, left - taken)
                if device.shared and not dimension and column != ANY_DEVICE:
                    free[column] += max(0, _SHARES_OF_A_DEVICE - used.shares.get(device.id, 0))
                elif local or column != ANY_DEVICE:
                    free[column] += left
                unbounded = not local or (usable and device.shared and not dimension)
                bounds[column] = min(PLENTY, bounds[column] + (PLENTY if unbounded else left))
        return [min(each, PLENTY) for each in free] + bounds

    def _count_common(self, common: Section) -> dict[int, int]:
        """By column. They count as free even in use, so that their use outdates no node."""
        if common not in self._of_section:
            return {}
        if (sums := self._of_common.get(common)) is None:
            sums = self._of_common[common] = Counter()
            for name, columns in self._of_section[common].items():
                shares = _SHARES_OF_A_DEVICE if common.by_id[name][0].shared else 1
                for column, dimension, size in columns:
                    sums[column] += 0 if column == ANY_DEVICE else size if dimension else shares
        return sums


def _short_of_counters(section: Section, used: Used) -> set[str]:
    """The unused devices that overlap one which is in use."""
    supply = Supply(used)
    return {
        name
        for name, (device, pool) in section.by_id.items()
        if not used.in_use(name)
        and any(value > supply.counters(device, pool)[key] for key, value in device.counters)
    }
