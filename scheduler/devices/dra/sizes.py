"""Measures claims in a driver's physical devices, so that queues can share those.

Counting by class misleads where devices overlap, are shared, are reached by several nodes or belong
to several classes. A partition or a share counts as 1/n of a device, if n of its like fill one.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from pyroclast.api.quantity import Amounts, add_amounts
from scheduler.arrays import Ints, Mask
from scheduler.devices.dra.allocator.devices import Consumption, Device, exact
from scheduler.devices.dra.allocator.reach import Pool
from scheduler.devices.dra.allocator.requests import Option, Wanted, requests_of
from scheduler.devices.dra.allocator.used import Hold
from scheduler.devices.dra.extended import Extended
from scheduler.devices.dra.inventory import Inventory
from scheduler.devices.dra.node_devices import Section
from scheduler.devices.dra.totals import Totals
from scheduler.devices.shared_out import PHYSICAL

ONE = 10**6


class _Measured(NamedTuple):
    sizes: dict[str, int]
    """By device ID."""
    physical: dict[Hashable, str]
    """The driver of each counter set, and of each device that has none."""
    sorts: frozenset[tuple[str, int, bool]]
    """A driver, a size, and whether counting such devices by class misleads."""
    not_by_node: set[str]
    """The drivers of devices that are shared, or that other nodes may reach."""


class Sizes:
    def __init__(self, inventory: Inventory, totals: Totals) -> None:
        self.version = 0
        """It grows when a sort of device comes or goes, and so `least` may have changed."""
        self._inventory = inventory
        self._totals = totals
        self._measured: WeakKeyDictionary[Section, _Measured] = WeakKeyDictionary()
        self._of_row: dict[int, frozenset[tuple[str, int, bool]]] = {}
        self._sorts: Counter[tuple[str, int, bool]] = Counter()
        self._drivers: set[str] = set()
        """Those whose devices are shared out in this measure."""
        self._least: WeakKeyDictionary[Option, tuple[int, Amounts]] = WeakKeyDictionary()

    def classes_changed(self) -> None:
        """Every node with devices must then be read again."""
        self._measured.clear()
        self._least.clear()

    def read_node(self, row: int) -> None:
        devices, old = self._inventory.reach(row), self._of_row.pop(row, frozenset())
        if new := self._measure(devices.own).sorts | self._measure(devices.common).sorts:
            self._of_row[row] = new
        if new != old:
            before = set(self._sorts)
            self._sorts += Counter(new)
            self._sorts -= Counter(old)
            if before != set(self._sorts):
                drivers = {driver for driver, _, misleads in self._sorts if misleads}
                self.version += bool(drivers or self._drivers)
                self._drivers = drivers
                self._least.clear()

    def total(self, nodes: Mask) -> Amounts:
        """What these nodes reach. Each device counts once."""
        physical: dict[Hashable, str] = {}
        for section in self._sections(nodes) if self._drivers else ():
            physical |= self._measure(section).physical
        counts = Counter(physical.values())
        return {PHYSICAL + driver: ONE * counts[driver] for driver in sorted(self._drivers)}

    def by_node(self, size: int) -> dict[str, Ints]:
        """Shares are left out, as the totals of their capacities are more exact."""
        columns = {driver: np.zeros(size, np.int64) for driver in self._drivers}
        reaches = self._inventory.reaches if columns else {}
        for row, devices in reaches.items():
            for driver in self._measure(devices.own).physical.values():
                if driver in columns and row < size:
                    columns[driver][row] += ONE
        for section in self._sections() if columns else ():
            for driver in self._measure(section).not_by_node:
                columns.pop(driver, None)
        return {PHYSICAL + driver: column for driver, column in columns.items()}

    def of_holds(self, holds: Iterable[Hold], row: int) -> Amounts:
        devices, charge = self._inventory.reach(row), Counter[str]()
        for name, share in holds:
            section = devices.own if name in devices.own.by_id else devices.common
            if found := section.by_id.get(name):
                charge[PHYSICAL + found[0].driver] += self._size(section, found[0], share)
        return charge

    def least(self, claims: Iterable[Wanted], extended: Iterable[Extended]) -> Amounts:
        """What they will be charged at least, on whichever node."""
        if not self._drivers:
            return {}
        charge: Amounts = {}
        classes = self._totals.classes
        requests = [(options, 1) for options in requests_of(claims)]
        for asked in (each for each in extended if each.device_class in classes):
            requests.append(([classes[asked.device_class]], asked.number))
        for options, times in requests:
            each = [self._least_of(option) for option in options]
            add_amounts(charge, {n: min(one.get(n, 0) for one in each) for n in each[0]}, times)
        return {name: value for name, value in charge.items() if value}

    def _least_of(self, option: Option) -> Amounts:
        """An option that nothing matches is looked at again whenever a node has changed."""
        seen, least = self._least.get(option, (0, {}))
        if not (least or seen == self._inventory.described or option.admin_access):
            found = {
                (each.device.driver, self._size(section, each.device, each.consumption or None))
                for section in self._sections()
                for each in section.candidates(option)
            }
            if len({driver for driver, _ in found}) == 1 and min(found)[0] in self._drivers:
                least = {PHYSICAL + min(found)[0]: min(found)[1] * (option.count or 1)}
            elif found:
                least = {PHYSICAL: 0}
            self._least[option] = self._inventory.described, least
        return least

    def _sections(self, nodes: Mask | None = None) -> set[Section]:
        reaches = self._inventory.reaches.items()
        chosen = (each for row, each in reaches if nodes is None or nodes[row])
        return {section for each in chosen for section in (each.own, each.common)}

    def _size(self, section: Section, device: Device, share: Consumption | None) -> int:
        size, has = self._measure(section).sizes[device.id], device.spec.capacity
        if not (device.shared and (share or not has)):
            return size
        fit = [exact(has[name].value) // v for name, v in share or () if v > 0 and name in has]
        return size // max(1, min(fit)) if fit else 0

    def _measure(self, section: Section) -> _Measured:
        if (known := self._measured.get(section)) is not None:
            return known
        sizes, physical = dict.fromkeys(section.by_id, ONE), dict[Hashable, str]()
        alike: defaultdict[Hashable, list[tuple[Device, Pool]]] = defaultdict(list)
        for device, pool in section.by_id.values():
            sets = frozenset((device.driver, device.pool, key[0]) for key, _ in device.counters)
            physical |= dict.fromkeys(sets or [device.id], device.driver)
            if sets:
                alike[sets, *sorted(value for _, value in device.counters)].append((device, pool))
        for devices in alike.values():
            spans = len({key[0] for key, _ in devices[0][0].counters})
            size = ONE * spans // _most_at_once(devices)
            sizes |= {device.id: size for device, _ in devices}
        names = self._totals.names_of(section)
        sorts = frozenset((d.driver, sizes[d.id], _misleads(d, names)) for d in section.devices)
        others = {d.driver for d in section.devices if d.shared or not d.access.node_name}
        known = self._measured[section] = _Measured(sizes, physical, sorts, others)
        return known


def _misleads(device: Device, names: Mapping[str, int]) -> bool:
    plain = device.access.node_name and not (device.counters or device.shared)
    return not plain or names.get(device.id, 0) > 1


def _most_at_once(devices: list[tuple[Device, Pool]]) -> int:
    used, most = Counter[Hashable](), 0
    for device, pool in devices:
        if all(used[key] + value <= pool.counters[key] for key, value in device.counters):
            used.update(dict(device.counters))
            most += 1
    return max(1, most)
