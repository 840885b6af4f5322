"""The distinct shapes of the waiting pods as arrays, to test a node against all at once."""

import numpy as np

from scheduler.arrays import Ints, Mask, Scores, enlarged
from scheduler.devices.kind import AnyKind
from scheduler.engine.queueing.slots.node_state import NodeReader, NodeState
from scheduler.engine.state.shapes import Shape

Entries = slice | Ints


class NodeBits:
    """A set of nodes for each entry, at one bit a node."""

    def __init__(self) -> None:
        self._bits = np.zeros((0, 0), np.uint8)

    def resize(self, nodes: int, entries: int) -> None:
        self._bits = enlarged(self._bits, (-(-nodes // 8), entries))

    def put(self, entry: int, nodes: Mask | None) -> None:
        self._bits[:, entry] = 0 if nodes is None else np.packbits(nodes, bitorder="little")

    def put_for_all(self, row: int, *, value: bool) -> None:
        if value:
            self._bits[row >> 3] |= 1 << (row & 7)
        else:
            self._bits[row >> 3] &= 0xFF ^ 1 << (row & 7)

    def leave_out(self, row: int, entry: int) -> None:
        self._bits[row >> 3, entry] &= 0xFF ^ 1 << (row & 7)

    def get(self, rows: Ints, entries: Entries) -> Mask:
        """By node and entry."""
        bit = (1 << (rows & 7)).astype(np.uint8)[:, None]
        found: Mask = (self._bits[:, entries][rows >> 3] & bit) != 0
        return found


class _DeviceNeeds:
    """What each entry needs of one kind of device.

    Many shapes differ only in CPU or memory, so each distinct need is worked out once.
    """

    def __init__(self, kind: AnyKind) -> None:
        self.of_entry: Ints = np.zeros(0, np.int64)
        """For each entry, the number of its need; 0 if it needs no such device."""
        self._kind = kind
        self._numbers: dict[tuple[int, ...], int] = {(): 0}
        self._needs: Scores = np.zeros((0, 0))
        """One row for each number from 1 on."""

    def put(self, entry: int, shape: Shape) -> None:
        kind = self._kind
        need = kind.slots.need(shape.devices[kind]) if kind in shape.devices else ()
        if need not in self._numbers:
            self._add(need)
        self.of_entry[entry] = self._numbers[need]

    def limit(self, slots: Scores, state: Scores, entries: Entries) -> None:
        """Lower `slots`, which is by node and entry, to what the nodes' devices allow."""
        if (numbers := self.of_entry[entries]).any():
            wanted = np.zeros(len(self._numbers), np.bool_)
            wanted[numbers] = True
            wanted[0] = False
            column = wanted.cumsum()
            by_need = np.full((len(slots), column[-1] + 1), np.inf)
            by_need[:, 1:] = self._kind.slots.slots(state, self._needs[wanted[1:]])
            np.minimum(slots, by_need[:, column[numbers]], out=slots)

    def _add(self, need: tuple[int, ...]) -> None:
        """Number a new need. Those that no entry has any more are dropped from time to time."""
        if len(self._numbers) > 2 * len(self.of_entry):
            old = list(self._numbers)
            kept = np.union1d(self.of_entry, 0)
            self._numbers = {old[number]: at for at, number in enumerate(kept.tolist())}
            self.of_entry = np.searchsorted(kept, self.of_entry)
            self._needs = self._needs[kept[1:] - 1]
        self._numbers[need] = len(self._numbers)
        self._needs = np.vstack((self._needs.reshape(-1, len(need)), need))


class WaitingShapes:
    """Each shape is an *entry*: an index into every array here."""

    def __init__(self, reader: NodeReader) -> None:
        self.suitable = NodeBits()
        """The nodes that selectors, taints and the like allow."""
        self.one_per_node = NodeBits()
        """The nodes that can take at most one of the gang's pods."""
        self.size = 0
        self._reader = reader
        self._per_unit: Scores = np.zeros((0, 0))
        """By resource and entry, one divided by the request; infinite if there is none."""
        self._devices: list[_DeviceNeeds] = []
        """One for each of the reader's `kinds`."""
        self._any_limited = False

    def resize(self, nodes: int, entries: int) -> None:
        self.size = entries
        self.suitable.resize(nodes, entries)
        self.one_per_node.resize(nodes, entries)
        self._devices += map(_DeviceNeeds, self._reader.kinds[len(self._devices) :])
        for each in self._devices:
            each.of_entry = enlarged(each.of_entry, (entries,))
        per_unit = np.full((len(self._reader.resources), entries), np.inf)
        per_unit[: len(self._per_unit), : self._per_unit.shape[1]] = self._per_unit
        self._per_unit = per_unit

    def put(self, entry: int, shape: Shape, suitable: Mask, one_per_node: Mask | None) -> None:
        request, reader = shape.request, self._reader
        self._per_unit[:, entry] = [
            1 / request[name] if name in request else np.inf for name in reader.resources
        ]
        for each in self._devices:
            each.put(entry, shape)
        self.suitable.put(entry, suitable)
        self.one_per_node.put(entry, one_per_node)
        self._any_limited |= one_per_node is not None

    def slots(self, nodes: NodeState, entries: Entries) -> Scores:
        """By node and entry, at most how many such pods fit."""
        per_unit = self._per_unit[:, entries]
        # The half keeps rounding from losing a pod that fits exactly, and zero from meeting inf.
        free = np.maximum(nodes.resources, 0) + 0.5
        slots = np.full((len(nodes.rows), per_unit.shape[1]), 2.0**31)
        for at, each in enumerate(per_unit):
            np.minimum(slots, free[:, at, None] * each, out=slots)
        np.floor(slots, out=slots)
        for needs, state in zip(self._devices, nodes.devices, strict=True):
            needs.limit(slots, state, entries)
        if self._any_limited:
            np.minimum(slots, 1, out=slots, where=self.one_per_node.get(nodes.rows, entries))
        slots *= self.suitable.get(nodes.rows, entries)
        return slots
