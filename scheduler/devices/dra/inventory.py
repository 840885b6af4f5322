"""The devices that each node reaches, and which of them are in use."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from pyroclast.api.core import Node
from scheduler.arrays import Ints, Rows, enlarged, sole
from scheduler.devices.dra.allocator.devices import Device
from scheduler.devices.dra.allocator.pools import Pools
from scheduler.devices.dra.allocator.reach import Reach
from scheduler.devices.dra.allocator.used import Hold, Used
from scheduler.devices.dra.host import Host
from scheduler.devices.dra.node_devices import NodeDevices, Section, pool_of

NO_DEVICES = NodeDevices(Reach((), ()))
NONE_USED = Used()
_FEW_ROWS = 16


class Inventory:
    """Each change stamps the rows that it concerns, so that a `ByRow` redoes only those."""

    def __init__(self, host: Host) -> None:
        self.pools = Pools()
        self.used = Used()
        """What claims, placed pods and reservations hold."""
        self.reaches: dict[int, NodeDevices] = {}
        self.version = self.described = 1
        self.changed_at: Ints = np.zeros(0, np.int64)
        self.described_at = self.changed_at.copy()
        """When a row's devices or its Node last changed."""
        self.scarce: set[str] = set()
        """The pools of common devices that have ever run short. See `plenty.py`."""
        self.common_changes = 0
        """It grows when a common device is taken or freed."""
        self._rows_of_common: Counter[Section] = Counter()
        self._common: Counter[str] = Counter()
        """By ID, in how many of those sections each device is."""
        self._nodes = host.nodes
        self._rows_of_pool: defaultdict[str, set[int]] = defaultdict(set)
        self._row_of: dict[str, int] = {}
        """For the devices whose use concerns only one node."""

    def grow(self, rows: int) -> None:
        self.version = self.described = self.version + 1
        self.changed_at = enlarged(self.changed_at, (rows,), self.version)
        self.described_at = enlarged(self.described_at, (rows,), self.version)

    def reach(self, row: int) -> NodeDevices:
        return self.reaches.get(row, NO_DEVICES)

    def read_node(self, row: int, node: Node | None) -> bool:
        """Returns whether it reaches other devices than before."""
        old = self.reach(row)
        read = self.pools.reach(node.key, node.metadata.labels) if node else NO_DEVICES
        self.version = self.described = self.version + 1
        self.changed_at[row] = self.described_at[row] = self.version
        if (old.devices, old.problems) == (read.devices, read.problems):
            return False
        new = self.reaches[row] = NodeDevices(read)
        for pool in old.own.pools | old.common.pools:
            self._rows_of_pool[pool].remove(row)
            if not self._rows_of_pool[pool]:
                del self._rows_of_pool[pool]
        for device in old.own.devices:
            if self._row_of.get(device.id) == row:
                del self._row_of[device.id]
        for pool in new.own.pools | new.common.pools:
            self._rows_of_pool[pool].add(row)
        self._row_of.update((each.id, row) for each in new.own.devices if not each.counters)
        self._count_common(new.common, 1)
        self._count_common(old.common, -1)
        if not (new.devices or new.problems):
            del self.reaches[row]
        return True

    def _count_common(self, section: Section, sign: int) -> None:
        if not section.devices:
            return
        if not (before := self._rows_of_common[section]):
            self._common.update(section.by_id.keys())
        self._rows_of_common[section] = before + sign
        if not before + sign:
            del self._rows_of_common[section]
            self._common -= Counter(section.by_id.keys())

    def is_local(self, device: Device) -> bool:
        """Whether only pods on one node can make it unavailable."""
        if not device.access.node_name:
            return False
        return not device.counters or len(self._rows_of_pool.get(pool_of(device.id), ())) < 2

    def common_sections(self) -> Collection[Section]:
        return self._rows_of_common.keys()

    def a_row_with(self, device: str) -> int:
        """Some node that reaches the device, or -1."""
        rows = self._rows_of_pool.get(pool_of(device), ())
        return next((row for row in rows if self.reaches[row].find(device)), -1)

    def rows_of(self, holds: Iterable[Hold]) -> set[int]:
        """The nodes on which these holds can keep a pod from getting devices."""
        rows: set[int] = set()
        for device, _ in holds:
            if device in self._common and pool_of(device) not in self.scarce:
                continue
            if (row := self._row_of.get(device)) is None:
                rows.update(self._rows_of_pool.get(pool_of(device), ()))
            else:
                rows.add(row)
        return rows

    def hold(self, holds: Sequence[Hold], sign: int, placed_on: int | None = None) -> None:
        """Count the holds (+1), or take them back (-1).

        When a pod takes a device that many nodes reach, only its own node is looked at again.
        What is known of the others is then too hopeful, until a search on one of them fails.
        """
        self.used.add(holds, sign)
        rows = self.rows_of(holds)
        if self._common and any(device in self._common for device, _ in holds):
            self.common_changes += 1
        if placed_on is not None and sign > 0 and not 0 < len(rows) <= _FEW_ROWS:
            rows = {placed_on}
        self.touch(rows, besides=placed_on)

    def touch(self, rows: Collection[int], besides: int | None = None) -> None:
        """`besides` is a row that the engine is about to mark as changed itself."""
        self.version += 1
        if len(rows) > _FEW_ROWS:
            self.changed_at[list(rows)] = self.version
            self._nodes.touch(slice(None))
            return
        for row in rows:
            self.changed_at[row] = self.version
            if row != besides:
                self._nodes.touch(row)


class ByRow:
    """Some numbers for each node. They are worked out when read, if the node has changed."""

    def __init__(
        self,
        inventory: Inventory,
        width: int,
        work_out: Callable[[int], Sequence[int]],
        *,
        empty: bool = False,
    ) -> None:
        """With `empty`, the numbers do not depend on what is in use."""
        self._inventory = inventory
        self._work_out = work_out
        self._empty = empty
        self._values: Ints = np.zeros((0, width), np.int64)
        self._seen: Ints = np.zeros(0, np.int64)

    def of(self, row: int) -> Ints:
        if self._stamps().item(row) > self._seen.item(row):
            self._redo(row)
        values: Ints = self._values[row]
        return values

    def __getitem__(self, rows: Rows) -> Ints:
        """By node and number. Do not change it."""
        if (only := sole(rows)) is not None:
            return self.of(only)[None]
        stamps = self._stamps()
        if (stale := stamps[rows] > self._seen[rows]).any():
            for row in np.arange(len(stamps))[rows][stale].tolist():
                self._redo(row)
        return self._values[rows]

    def _redo(self, row: int) -> None:
        self._values[row] = self._work_out(row)
        self._seen[row] = self._inventory.version

    def _stamps(self) -> Ints:
        stamps = self._inventory.described_at if self._empty else self._inventory.changed_at
        if len(stamps) != len(self._seen):
            self._seen = enlarged(self._seen, stamps.shape)
            self._values = enlarged(self._values, (len(stamps), self._values.shape[1]))
        return stamps
