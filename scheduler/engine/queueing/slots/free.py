"""A running count of the free slots of each waiting shape.

A slot is room for one pod. The count is an upper bound, so a gang with more pods than its shape
has slots cannot fit, and needs no scheduling attempt. When a node changes, only its own part of
each count is worked out again.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np

from scheduler.arrays import EVERY_ROW, Ints, Mask, Scores, enlarged
from scheduler.devices.gpu_types import GpuType
from scheduler.engine.queueing.slots.hints import PlacementHints, SlotRequest
from scheduler.engine.queueing.slots.node_state import NodeReader, NodeState
from scheduler.engine.queueing.slots.shapes import Entries, WaitingShapes
from scheduler.engine.state.cluster import Cluster

NO_SHAPE = 0
"""The entry of a group that needs no particular node. It has no slots, and every node suits it."""
_UNUSED_KEPT = 8
"""A group gives its entry up for each attempt, and wants it back if that fails."""
_CELLS_AT_ONCE = 2**16
"""Nodes times entries. Larger arrays would fall out of the processor's cache."""


@dataclass
class _Entry:
    number: int
    other_than: frozenset[GpuType]
    users: int = 0
    nodes_version: int = -1


@dataclass
class _Domains:
    """A division of the nodes into topology domains, of which a gang must stay within one."""

    of_node: Ints
    """Zero for a node that is in none."""
    slots: Scores
    """By domain and entry."""
    used_by: Mask
    """The entries that are confined in this way."""


class FreeSlots:
    def __init__(self, cluster: Cluster, hints: PlacementHints) -> None:
        self.reader = NodeReader(cluster)
        self.counts: Scores = np.zeros(0)
        """For each entry, its slots; with domains, those of its best domain."""
        self.stamps: Ints = np.zeros(0, np.int64)
        """For each entry, the `version` at which it was last given a shape or its nodes."""
        self.version = 0
        self.changes = 0
        """Goes up whenever the counts change because a node has."""
        self._nodes = cluster.nodes
        self._pacer = cluster.pacer
        self._gpu_types = cluster.gpu_types
        self._hints = hints
        self._shapes = WaitingShapes(self.reader)
        self._entries: dict[Hashable, _Entry] = {}
        self._keys: dict[int, Hashable] = {}
        self._spare: list[int] = []
        self._unused: dict[int, None] = {}
        self._totals: Scores = np.zeros(0)
        self._domains: dict[bytes, _Domains] = {}
        self._counted = self.reader.read(np.zeros(0, np.int64))
        """Every node as it was when it was last counted."""
        self._counted_at = 0
        self._nodes_version = 0
        self._changed_rows: set[int] = set()
        self._grow()

    def acquire(self, request: SlotRequest) -> int:
        """The entry that counts slots for such pods, until it is released as often."""
        self._start_reading(request)
        self._update()
        if (entry := self._entries.get(key := request.key())) is None:
            if not self._spare:
                self._grow()
            entry = self._entries[key] = _Entry(self._spare.pop(), request.other_than)
            self._keys[entry.number] = key
        if entry.nodes_version != self._nodes_version:
            self._count_afresh(entry.number, request)
            entry.nodes_version = self._nodes_version
        entry.users += 1
        self._unused.pop(entry.number, None)
        return entry.number

    def release(self, number: int) -> None:
        if number == NO_SHAPE:
            return
        entry = self._entries[self._keys[number]]
        entry.users -= 1
        if not entry.users:
            self._unused[number] = None
            if len(self._unused) > _UNUSED_KEPT:
                self._drop(next(iter(self._unused)))

    def queues_changed(self) -> None:
        """Queues may be kept to other nodes now, so each entry learns its nodes again when used."""
        self._nodes_version += 1

    def refresh(self) -> set[int]:
        """Bring the counts up to date. Returns the rows that have changed since the last call."""
        self._update()
        changed, self._changed_rows = self._changed_rows, set()
        return changed

    def current_counts(self) -> Scores:
        self._update()
        return self.counts

    def node_changed(self, row: int, *, more_usable: bool) -> None:
        """Asking again which shapes the node suits would be slow, so it may now suit them all.

        An entry learns its nodes again when a scheduling attempt that it let through has failed.
        """
        self._nodes_version += 1
        if more_usable and self._entries:
            self._update()
            node = self._counted.only(np.array([row]))
            self._add(node, -1)
            self._shapes.suitable.put_for_all(row, value=True)
            for entry in self._entries.values():
                if entry.other_than and self._gpu_types.on(row) <= entry.other_than:
                    self._shapes.suitable.leave_out(row, entry.number)
            self._shapes.one_per_node.put_for_all(row, value=False)
            self._add(node, 1)
            self._take_best_domains()
            self._changed_rows.add(row)

    def suited_by(self, rows: Iterable[int]) -> Mask:
        """The entries that one of these nodes suits."""
        self._update()
        suited = np.zeros(len(self.counts), np.bool_)
        if self._entries:
            suited |= self._shapes.suitable.get(np.fromiter(rows, np.int64), EVERY_ROW).any(axis=0)
        suited[NO_SHAPE] = True
        return suited

    def gain(self, freer: NodeState, entries: Entries = EVERY_ROW) -> Scores:
        """How many more slots the entries would have, if these nodes were in this state."""
        gain = np.zeros_like(self.counts[entries])
        for chunk in _chunks(len(freer.rows), len(gain)) if self._entries else ():
            self._pacer.spend(1)
            after = freer.only(chunk)
            before = self._shapes.slots(self._counted.only(after.rows), entries)
            gain += (self._shapes.slots(after, entries) - before).sum(axis=0)
        return gain

    def confined(self) -> list[tuple[Ints, Mask]]:
        """Each division into domains that is in use, and the entries that use it."""
        return [(domains.of_node, domains.used_by) for domains in self._domains.values()]

    def _drop(self, number: int) -> None:
        del self._unused[number], self._entries[self._keys.pop(number)]
        self._spare.append(number)
        for key, domains in list(self._domains.items()):
            domains.used_by[number] = False
            if not domains.used_by.any():
                del self._domains[key]

    def _update(self) -> None:
        nodes, counted = self._nodes, self._counted
        if self._counted_at == nodes.version and len(counted.rows) == nodes.size:
            return
        if not self._entries:
            return  # nothing is counted, so catching up can wait until something is
        self._catch_up()

    def _catch_up(self) -> None:
        nodes = self._nodes
        now = self.reader.read(np.flatnonzero(nodes.changed_at > self._counted_at))
        self._counted_at = nodes.version
        self._make_space(now)
        before = self._counted.only(now.rows)
        if not (differs := now.differs_from(before)).any():
            return
        before, now = before.only(differs), now.only(differs)
        if self._entries:
            self._add(before, -1)
            self._add(now, 1)
            self._take_best_domains()
        self._counted.update(now)
        self._changed_rows.update(now.rows.tolist())

    def _add(self, nodes: NodeState, sign: int) -> None:
        self.changes += 1
        for chunk in _chunks(len(nodes.rows), len(self.counts)):
            self._pacer.spend(2)
            some = nodes.only(chunk)
            slots = self._shapes.slots(some, EVERY_ROW)
            self._totals += sign * slots.sum(axis=0)
            for domains in self._domains.values():
                for domain, each in zip(domains.of_node[some.rows].tolist(), slots, strict=True):
                    domains.slots[domain] += sign * each

    def _take_best_domains(self) -> None:
        self.counts[:] = self._totals
        for domains in self._domains.values():
            np.copyto(self.counts, domains.slots[1:].max(axis=0, initial=0), where=domains.used_by)
        self.counts[NO_SHAPE] = 0

    def _count_afresh(self, number: int, request: SlotRequest) -> None:
        self._catch_up()
        suitable = self._hints.suitable_nodes(request)
        self._shapes.put(number, request.shape, suitable, request.one_per_node)
        nodes = self._counted.only(suitable & self._has_enough(request))
        slots = self._shapes.slots(nodes, slice(number, number + 1))[:, 0]
        self.counts[number] = self._totals[number] = slots.sum()
        if request.domains is not None:
            if (domains := self._domains.get(key := request.domains.tobytes())) is None:
                by_domain = np.zeros((request.domains.max(initial=0) + 1, len(self.counts)))
                used_by = np.zeros(len(self.counts), np.bool_)
                domains = self._domains[key] = _Domains(request.domains, by_domain, used_by)
            sums = np.bincount(domains.of_node[nodes.rows], slots, len(domains.slots))
            domains.slots[:, number], domains.used_by[number] = sums, True
            self.counts[number] = sums[1:].max(initial=0)
        self.version += 1
        self.stamps[number] = self.version

    def _has_enough(self, request: SlotRequest) -> Mask:
        """The nodes with enough of each resource for one pod. On a full cluster they are few."""
        enough = np.ones(self._nodes.size, np.bool_)
        for name, value in request.shape.request.items():
            enough &= self._nodes.free.get(name, 0) >= value
        return enough

    def _start_reading(self, request: SlotRequest) -> None:
        """Follow the resources and devices that no shape has asked for until now."""
        reader, shape = self.reader, request.shape
        new = [name for name in shape.request if name not in reader.resources]
        kinds = [kind for kind in shape.devices if kind not in reader.kinds]
        if new or kinds:
            self._catch_up()
            reader.resources += new
            reader.kinds += kinds
            self._shapes.resize(self._nodes.size, len(self.counts))
            self._counted = reader.read(np.arange(self._nodes.size))

    def _make_space(self, like: NodeState) -> None:
        """Make room for new nodes, and for nodes with more devices."""
        size, old = self._nodes.size, self._counted
        self._counted = old.grown(size, like)
        if self._counted is not old:
            self._shapes.resize(size, len(self.counts))
            for domains in self._domains.values():
                domains.of_node = enlarged(domains.of_node, (size,))

    def _grow(self) -> None:
        old = len(self.counts)
        size = old + old // 4 + 8
        self._spare = list(reversed(range(max(old, NO_SHAPE + 1), size)))
        self.counts = enlarged(self.counts, (size,))
        self.stamps = enlarged(self.stamps, (size,))
        self._totals = enlarged(self._totals, (size,))
        self._shapes.resize(self._nodes.size, size)
        for domains in self._domains.values():
            domains.slots = enlarged(domains.slots, (len(domains.slots), size))
            domains.used_by = enlarged(domains.used_by, (size,))


def _chunks(rows: int, entries: int) -> list[slice]:
    step = max(1, _CELLS_AT_ONCE // max(1, entries))
    return [slice(start, start + step) for start in range(0, rows, step)]
