"""Copies of some nodes' free resources, as they are or as they would be without some pods."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.arrays import Ints, Mask, Scores
from scheduler.devices.vgpu.slots import GpuSlots
from scheduler.engine.reservations.resources import Reserved
from scheduler.engine.state.cluster import Cluster


class NodeState(NamedTuple):
    rows: Ints
    resources: Scores
    """By node and resource."""
    devices: Scores
    """By node. The rest of its layout is the device's own business."""

    def only(self, which: Mask | Ints | slice) -> "NodeState":
        return NodeState(self.rows[which], self.resources[which], self.devices[which])

    def differs_from(self, other: "NodeState") -> Mask:
        differs: Mask = (self.resources != other.resources).any(axis=1)
        if self.devices.size:
            differs |= (self.devices != other.devices).reshape(len(differs), -1).any(axis=1)
        return differs


class NodeReader:
    """Reads only the resources and devices that some waiting pod asks for."""

    def __init__(self, cluster: Cluster) -> None:
        self.resources: list[str] = []
        self.reads_devices = False
        self.devices = GpuSlots(cluster.cards)
        self._nodes = cluster.nodes

    def read(self, rows: Ints, *, empty: bool = False) -> NodeState:
        """The nodes as they are now, or with no pod on them."""
        columns = self._nodes.allocatable if empty else self._nodes.free
        resources = np.zeros((len(rows), len(self.resources)))
        for at, name in enumerate(self.resources):
            if name in columns:
                resources[:, at] = columns[name][rows]
        devices = self.devices.state(rows, empty=empty) if self.reads_devices else resources[:, :0]
        return NodeState(rows, resources, devices)

    def read_without(self, rows: Sequence[int], freed: Iterable[Reserved]) -> NodeState:
        """The nodes as they would be if these resources were free as well."""
        state = self.read(np.array(rows, np.int64))
        position = {row: at for at, row in enumerate(rows)}
        for each in freed:
            if here := [row for row in each.nodes if row in position]:
                more = [[each.nodes[row].get(name, 0) for name in self.resources] for row in here]
                state.resources[[position[row] for row in here]] += more
            for (row, uuid), part in each.cards.items() if self.reads_devices else ():
                if row in position:
                    self.devices.give_back(state.devices[position[row]], row, uuid, part)
        return state
