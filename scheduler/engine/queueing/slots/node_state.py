"""Copies of some nodes' free resources, as they are or as they would be without some pods."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.arrays import Ints, Mask, Scores, enlarged
from scheduler.devices.kind import AnyKind
from scheduler.engine.reservations.resources import Reserved
from scheduler.engine.state.cluster import Cluster


class NodeState(NamedTuple):
    rows: Ints
    resources: Scores
    """By node and resource."""
    devices: tuple[Scores, ...]
    """For each of the reader's `kinds`, an array by node, in a layout that the kind chooses."""

    def only(self, which: Mask | Ints | slice) -> "NodeState":
        devices = tuple([each[which] for each in self.devices])
        return NodeState(self.rows[which], self.resources[which], devices)

    def differs_from(self, other: "NodeState") -> Mask:
        differs: Mask = (self.resources != other.resources).any(axis=1)
        for mine, theirs in zip(self.devices, other.devices, strict=True):
            if mine.size:
                differs |= (mine != theirs).reshape(len(differs), -1).any(axis=1)
        return differs

    def update(self, some: "NodeState") -> None:
        """Copy some nodes into this state, which must be that of every node."""
        self.resources[some.rows] = some.resources
        for mine, theirs in zip(self.devices, some.devices, strict=True):
            mine[some.rows] = theirs

    def grown(self, size: int, like: "NodeState") -> "NodeState":
        """This state with `size` nodes and as many devices as `like`; itself if it has those."""
        shapes = [(size, *each.shape[1:]) for each in like.devices]
        if len(self.rows) == size and shapes == [each.shape for each in self.devices]:
            return self
        resources = enlarged(self.resources, (size, self.resources.shape[1]))
        return NodeState(np.arange(size), resources, tuple(map(enlarged, self.devices, shapes)))


class NodeReader:
    """Reads only the resources and devices that some waiting pod asks for."""

    def __init__(self, cluster: Cluster) -> None:
        self.resources: list[str] = []
        self.kinds: list[AnyKind] = []
        self._nodes = cluster.nodes

    def read(self, rows: Ints, *, empty: bool = False) -> NodeState:
        """The nodes as they are now, or with no pod on them."""
        columns = self._nodes.allocatable if empty else self._nodes.free
        resources = np.zeros((len(rows), len(self.resources)))
        for at, name in enumerate(self.resources):
            if name in columns:
                resources[:, at] = columns[name][rows]
        devices = tuple([kind.slots.state(rows, empty=empty) for kind in self.kinds])
        return NodeState(rows, resources, devices)

    def read_without(self, rows: Sequence[int], freed: Iterable[Reserved]) -> NodeState:
        """The nodes as they would be if these resources were free as well."""
        state = self.read(np.array(rows, np.int64))
        position = {row: at for at, row in enumerate(rows)}
        for each in freed:
            if here := [row for row in each.nodes if row in position]:
                more = [[each.nodes[row].get(name, 0) for name in self.resources] for row in here]
                state.resources[[position[row] for row in here]] += more
            for (kind, row, device), usage in each.devices.items():
                if row in position and kind in self.kinds:
                    of_node = state.devices[self.kinds.index(kind)][position[row]]
                    kind.slots.give_back(of_node, row, device, usage)
        return state
