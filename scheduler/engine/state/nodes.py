"""Nodes as columns of integers, updated in place."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyroclast.api.core import Node
from pyroclast.api.quantity import Amounts
from scheduler.arrays import Ints, Mask, enlarged

LARGEST = 2**50
"""Amounts are clipped here, so that sums over thousands of nodes stay within 64 bits."""
_FIRST_SIZE = 8
_MEMOS_KEPT = 1024


class Nodes:
    """A node keeps its row for as long as it, or a pod on it, exists.

    Each change stamps the row with the next `version`, so that whoever caches something about
    nodes need only redo the rows stamped since.
    """

    def __init__(self) -> None:
        self.size = 0
        self.rows: dict[str, int] = {}
        self.names: list[str] = []
        self.objects: list[Node | None] = []
        self.present: Mask = np.zeros(0, np.bool_)
        """The rows on which this scheduler may place pods."""
        self.schedulable = self.present.copy()
        """Those of them that are not cordoned."""
        self.shunned = self.present.copy()
        """The nodes in back-off: their kubelet has just refused a pod, so they are used last."""
        self.allocatable: dict[str, Ints] = {}
        self.free: dict[str, Ints] = {}
        self.version = 0
        self.changed_at: Ints = np.zeros(0, np.int64)
        """When anything about a row last changed, what is on it included."""
        self.latest: int | slice = 0
        """The row stamped last."""
        self.described = 0
        """The `version` at which any Node object last changed."""
        self.described_at = self.changed_at.copy()
        """The same for each row."""
        self._spare: list[int] = []

    def row(self, name: str) -> int:
        """The row of that name, made if need be."""
        if name not in self.rows:
            if not self._spare:
                self._grow()
            self.rows[name] = row = self._spare.pop()
            self.names[row] = name
        return self.rows[name]

    def forget(self, row: int) -> None:
        """Give up the row of a node that is gone and has nothing on it."""
        del self.rows[self.names[row]]
        self.shunned[row] = False
        self._spare.append(row)

    def describe(self, row: int, node: Node | None, allocatable: Amounts, *, usable: bool) -> None:
        """Set what a node is and offers. Each resource must have its column."""
        self.objects[row] = node
        self.present[row] = usable
        self.schedulable[row] = usable and node is not None and not node.spec.unschedulable
        for resource, column in self.allocatable.items():
            offered = max(0, min(allocatable.get(resource, 0), LARGEST))
            self.free[resource][row] += offered - column[row]
            column[row] = offered
        self.redescribe(row)

    def redescribe(self, row: int) -> None:
        """Mark the row's Node object as changed."""
        self.touch(row)
        self.described = self.described_at[row] = self.version

    def add_column(self, resource: str) -> None:
        self.allocatable[resource] = np.zeros(self.size, np.int64)
        self.free[resource] = np.zeros(self.size, np.int64)

    def take(self, row: int, request: Amounts, sign: int) -> None:
        for resource, value in request.items():
            if (column := self.free.get(resource)) is not None:
                column[row] = column.item(row) - value * sign
        self.touch(row)

    def touch(self, row: int | slice) -> None:
        """Mark rows as changed, so that cached fits and scores are worked out again."""
        self.version += 1
        self.changed_at[row] = self.version
        self.latest = row

    def _grow(self) -> None:
        old, self.size = self.size, max(_FIRST_SIZE, self.size + self.size // 4 + 1)
        shape = (self.size,)
        self.names += [""] * (self.size - old)
        self.objects += [None] * (self.size - old)
        self._spare = list(reversed(range(old, self.size)))
        self.present = enlarged(self.present, shape)
        self.schedulable = enlarged(self.schedulable, shape)
        self.shunned = enlarged(self.shunned, shape)
        self.changed_at = enlarged(self.changed_at, shape)
        self.described_at = enlarged(self.described_at, shape)
        for columns in (self.allocatable, self.free):
            for resource, column in columns.items():
                columns[resource] = enlarged(column, shape)


class NodeMemo:
    """Columns worked out from Node objects one by one, and again only for nodes that change."""

    def __init__(self, nodes: Nodes, dtype: type = np.bool_) -> None:
        self._nodes = nodes
        self._dtype = dtype
        self._columns: dict[Hashable, tuple[int, NDArray[Any]]] = {}

    def column(self, key: Hashable, value_of: Callable[[Node], Any]) -> NDArray[Any]:
        """`value_of` each node, zero for an empty row. Equal keys must mean equal functions."""
        nodes = self._nodes
        seen, column = self._columns.get(key, (0, None))
        if column is None or len(column) != nodes.size:
            seen, column = 0, np.zeros(nodes.size, self._dtype)
        elif seen == nodes.described:
            return column
        for row in np.flatnonzero(nodes.described_at > seen).tolist():
            node = nodes.objects[row]
            column[row] = value_of(node) if node else 0
        if key not in self._columns and len(self._columns) >= _MEMOS_KEPT:
            del self._columns[next(iter(self._columns))]
        self._columns[key] = nodes.described, column
        return column
