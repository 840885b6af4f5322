"""Sums of the resources that nodes and their devices have, or have free."""

from collections.abc import Sequence

import numpy as np

from pyroclast.api.quantity import Amounts
from scheduler.arrays import Ints, Mask
from scheduler.devices.kind import AnyKind
from scheduler.devices.shared_out import SharedOut
from scheduler.engine.state.nodes import Nodes


def sum_over(nodes: Nodes, kinds: Sequence[AnyKind], mask: Mask, *, free: bool) -> Amounts:
    """All that these nodes have, or the part of it that is free."""
    columns = nodes.free if free else nodes.allocatable
    sums = {name: int(each.sum(where=mask & (each > 0))) for name, each in columns.items()}
    rows = np.flatnonzero(mask)
    for kind in kinds:
        sums |= {name: int(each.sum()) for name, each in kind.offered(rows, free=free).items()}
        if not free and isinstance(kind, SharedOut):
            sums |= kind.physical_totals(mask)
    return sums


class FreeTotals:
    """What is free on the schedulable nodes. Only the nodes that have changed are read again."""

    def __init__(self, nodes: Nodes, kinds: Sequence[AnyKind]) -> None:
        self._nodes = nodes
        self._kinds = kinds
        self._version = self._described = -1
        self._totals: Amounts = {}
        self._of_nodes: list[str] = []
        """The resources that are read from the nodes' own columns."""
        self._of_devices: dict[AnyKind, list[str]] = {}
        """Those that are read from devices. Kinds that no node has are left out."""
        self._names: list[str] = []
        self._counted: Ints = np.zeros((0, 0), np.int64)
        """By resource and node, what is counted in the sums."""
        self._sums: Ints = np.zeros(0, np.int64)

    def get(self) -> Amounts:
        nodes = self._nodes
        if self._version == nodes.version:
            return self._totals
        if self._described != nodes.described or self._counted.shape[1] != nodes.size:
            self._start_over()
        rows = ((nodes.changed_at > self._version) & nodes.schedulable).nonzero()[0]
        now = self._read(rows)
        self._sums += (now - self._counted[:, rows]).sum(axis=1)
        self._counted[:, rows] = now
        self._totals = dict(zip(self._names, self._sums.tolist(), strict=True))
        self._version = nodes.version
        return self._totals

    def _start_over(self) -> None:
        """A Node object has changed, so there may be other resources or other nodes to count."""
        nodes = self._nodes
        rows = np.flatnonzero(nodes.schedulable)
        offered = ((kind, list(kind.offered(rows, free=False))) for kind in self._kinds)
        self._of_devices = {kind: names for kind, names in offered if names}
        self._of_nodes = list(nodes.free)
        # A device's resource comes later, so it replaces a node's of the same name in the totals.
        self._names = self._of_nodes + [n for names in self._of_devices.values() for n in names]
        self._counted = np.zeros((len(self._names), nodes.size), np.int64)
        self._sums = np.zeros(len(self._names), np.int64)
        self._version, self._described = -1, nodes.described

    def _read(self, rows: Ints) -> Ints:
        free = np.zeros((len(self._names), len(rows)), np.int64)
        for at, name in enumerate(self._of_nodes):
            free[at] = self._nodes.free[name][rows]
        at = len(self._of_nodes)
        for kind, names in self._of_devices.items():
            offered = kind.offered(rows, free=True)
            for name in names:
                free[at] = offered.get(name, 0)
                at += 1
        return np.maximum(free, 0)
