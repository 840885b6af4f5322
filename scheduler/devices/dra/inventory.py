"""The devices that each node reaches, and which of them are in use."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from pyroclast.api.core import Node
from scheduler.arrays import Ints, Rows, enlarged, sole
from scheduler.devices.dra.allocator.devices import Device
from scheduler.devices.dra.allocator.pools import Pools
from scheduler.devices.dra.allocator.reach import Reach
from scheduler.devices.dra.allocator.used import Hold, Used
from scheduler.devices.dra.host import Host

NO_DEVICES = Reach((), ())
NONE_USED = Used()
_FEW_ROWS = 16


def pool_of(device: str) -> str:
    return device.rpartition("/")[0]


class Inventory:
    """Each change stamps the rows that it concerns, so that a `ByRow` redoes only those."""

    def __init__(self, host: Host) -> None:
        self.pools = Pools()
        self.used = Used()
        """What claims, placed pods and reservations hold."""
        self.reaches: dict[int, Reach] = {}
        self.version = self.described = 1
        self.changed_at: Ints = np.zeros(0, np.int64)
        self.described_at = self.changed_at.copy()
        """When a row's devices or its Node last changed."""
        self._nodes = host.nodes
        self._rows_of_pool: defaultdict[str, set[int]] = defaultdict(set)
        self._row_of: dict[str, int] = {}
        """For the devices whose use concerns only one node."""

    def grow(self, rows: int) -> None:
        self.version = self.described = self.version + 1
        self.changed_at = enlarged(self.changed_at, (rows,), self.version)
        self.described_at = enlarged(self.described_at, (rows,), self.version)

    def reach(self, row: int) -> Reach:
        return self.reaches.get(row, NO_DEVICES)

    def read_node(self, row: int, node: Node | None) -> bool:
        """Returns whether it reaches other devices than before."""
        old = self.reach(row)
        new = self.pools.reach(node.key, node.metadata.labels) if node else NO_DEVICES
        self.version = self.described = self.version + 1
        self.changed_at[row] = self.described_at[row] = self.version
        if (old.devices, old.problems) == (new.devices, new.problems):
            return False
        for pool in {pool_of(device.id) for device in old.devices}:
            self._rows_of_pool[pool].remove(row)
            if not self._rows_of_pool[pool]:
                del self._rows_of_pool[pool]
        for device in old.devices:
            if self._row_of.get(device.id) == row:
                del self._row_of[device.id]
        for device in new.devices:
            self._rows_of_pool[pool_of(device.id)].add(row)
            if device.access.node_name and not device.counters:
                self._row_of[device.id] = row
        self.reaches[row] = new
        if not (new.devices or new.problems):
            del self.reaches[row]
        return True

    def is_local(self, device: Device) -> bool:
        """Whether only pods on one node can make it unavailable."""
        if not device.access.node_name:
            return False
        return not device.counters or len(self._rows_of_pool.get(pool_of(device.id), ())) < 2

    def rows_of(self, holds: Iterable[Hold]) -> set[int]:
        """The nodes on which these holds can keep a pod from getting devices."""
        rows: set[int] = set()
        for device, _ in holds:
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
        if placed_on is not None and sign > 0 and len(rows) > _FEW_ROWS:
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
