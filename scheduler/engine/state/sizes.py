"""How large a request is, measured in nodes."""

import math
from collections.abc import Sequence

import numpy as np

from pyroclast.api.quantity import Amounts
from scheduler.devices.kind import AnyKind
from scheduler.engine.state.nodes import Nodes

SMALL = 0.25
"""A job is small if it needs no more than this part of a node."""


class Sizes:
    def __init__(self, nodes: Nodes, kinds: Sequence[AnyKind]) -> None:
        self._nodes = nodes
        self._kinds = kinds
        self._described = -1
        self._largest: Amounts = {}

    def in_nodes(self, amounts: Amounts) -> float:
        """How many of the largest nodes these amounts would fill."""
        if self._described != self._nodes.described:
            self._described, self._largest = self._nodes.described, self._find_largest()
        largest = self._largest
        return max((v / most for r, v in amounts.items() if (most := largest.get(r))), default=0)

    def class_of_minimum(self, minimum: Amounts) -> tuple[int, int]:
        """`minResources` can understate the size of shared devices, so their number counts too."""
        devices = sum(kind.count(minimum) for kind in self._kinds)
        return size_class(self.in_nodes(minimum)), devices.bit_length()

    def _find_largest(self) -> Amounts:
        rows = np.flatnonzero(self._nodes.schedulable)
        columns = {name: column[rows] for name, column in self._nodes.allocatable.items()}
        for kind in self._kinds:
            columns |= kind.offered(rows, free=False)
        return {name: int(column.max(initial=0)) for name, column in columns.items()}


def size_class(nodes: float) -> int:
    """0 for a small job, 1 for up to a node, and one more for each doubling after that."""
    return 0 if nodes <= SMALL else 1 + (math.ceil(nodes) - 1).bit_length()
