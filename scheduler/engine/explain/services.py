"""Where the services are, and how many pods would fit beside them once all other work has ended."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from pyroclast.api.references import MOST_NAMED
from scheduler.arrays import Ints, Mask, Scores, enlarged
from scheduler.devices.kind import AnyKind
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodInfo, total

_NO_ROWS: Ints = np.zeros(0, np.int64)


class _Sample(NamedTuple):
    """A few nodes that have slots for a shape beside their services."""

    version: object
    rows: Ints
    slots: Ints


class Services:
    def __init__(self, cluster: Cluster) -> None:
        self.on_node: dict[int, frozenset[PodInfo]] = {}
        self._cluster = cluster
        self._version = 0
        self._used: dict[str, Ints] = {}
        self._samples: WeakKeyDictionary[Shape, _Sample] = WeakKeyDictionary()
        self._devices: dict[AnyKind, tuple[object, Ints, Scores]] = {}

    def __iter__(self) -> Iterator[PodInfo]:
        self._cluster.pacer.spend(len(self.on_node) / 200)
        return (member for members in self.on_node.values() for member in members)

    def refresh(self) -> object:
        """Call this before reading. It returns a value that changes with services and nodes."""
        cluster = self._cluster
        while cluster.rows_with_new_services:
            row = cluster.rows_with_new_services.pop()
            cluster.pacer.spend(0.02)
            now = frozenset(
                m for m in cluster.on_node[row].values() if m.is_service and not m.leaving
            )
            if now != self.on_node.get(row, frozenset()):
                self._count(row, now)
        return self._version, cluster.nodes.described, cluster.nodes.size

    def in_the_way(self, shape: Shape, eligible: Mask, count: int) -> list[PodInfo]:
        """The services without which so many pods would fit, or more of them than are named."""
        version = self.refresh()
        known = self._samples.get(shape)
        if known and known.version == version and known.slots.dot(eligible[known.rows]) >= count:
            return []
        empty = self._cluster.copies(shape, empty=True) * eligible
        beside = self._slots(shape, empty, version)
        if (lacking := count - int(beside.sum())) <= 0:
            rows = np.flatnonzero(beside)[:count].copy()
            self._samples[shape] = _Sample(version, rows, beside[rows])
            return []
        gains, found = empty - beside, []
        rows = np.flatnonzero(gains)
        fewest_first = enlarged(self._used["pods"], eligible.shape)[rows].argsort(kind="stable")
        for row in rows[fewest_first[: MOST_NAMED + 1]].tolist():
            gain = min(lacking, gains.item(row))
            found += self._to_remove(shape, row, beside.item(row) + gain)
            if (lacking := lacking - gain) <= 0 or len(found) > MOST_NAMED:
                break
        return found

    def _slots(self, shape: Shape, empty: Ints, version: object) -> Ints:
        """At most how many such pods each node could take beside its services."""
        most, nodes = empty.copy(), self._cluster.nodes
        for resource, value in shape.request.items():
            if resource in self._used and resource in nodes.allocatable:
                used = enlarged(self._used[resource], (nodes.size,))
                most = np.minimum(most, (nodes.allocatable[resource] - used).clip(0) // value)
        for kind in shape.devices:
            rows, state = self._device_state(kind, version)
            most[rows] = np.minimum(most[rows], _device_slots(kind, shape, state))
        return most

    def _to_remove(self, shape: Shape, row: int, slots: int) -> list[PodInfo]:
        """Each may stay if it leaves enough slots. The smallest are asked first."""
        need = self._cluster.least_charge(shape)

        def size(member: PodInfo) -> tuple[float, str]:
            return sum(member.charge.get(r, 0) / (v or 1) for r, v in need.items()), member.pod.key

        staying: list[PodInfo] = []
        going: list[PodInfo] = []
        for member in sorted(self.on_node[row], key=size):
            self._cluster.pacer.spend(0.2)
            fits = self._fits_beside(shape, row, [*staying, member], slots)
            (staying if fits else going).append(member)
        return going

    def _fits_beside(self, shape: Shape, row: int, pods: Sequence[PodInfo], slots: int) -> bool:
        used, offered = total(m.shape.request for m in pods), self._cluster.nodes.allocatable
        if any(offered[r].item(row) - used.get(r, 0) < v * slots for r, v in shape.request.items()):
            return False
        for kind in shape.devices:
            state = kind.slots.state(np.array([row]), empty=True)
            _take(kind, state[0], row, pods)
            if _device_slots(kind, shape, state)[0] < slots:
                return False
        return True

    def _count(self, row: int, services: frozenset[PodInfo]) -> None:
        self._version += 1
        self.on_node.pop(row, None)
        if services:
            self.on_node[row] = services
        used, size = total(member.shape.request for member in services), self._cluster.nodes.size
        for resource in used.keys() | self._used.keys():
            if len(column := self._used.get(resource, _NO_ROWS)) != size:
                column = self._used[resource] = enlarged(column, (size,))
            column[row] = used.get(resource, 0)

    def _device_state(self, kind: AnyKind, version: object) -> tuple[Ints, Scores]:
        """The nodes whose services use such devices, and those devices with only them on it."""
        known = self._devices.get(kind)
        if known is None or known[0] != version:
            users = {member.row for member in self if kind in member.shape.devices}
            rows = np.array(sorted(users), np.int64)
            state = kind.slots.state(rows, empty=True)
            for at, row in enumerate(rows.tolist()):
                _take(kind, state[at], row, list(self.on_node[row]))
            known = self._devices[kind] = version, rows, state
        return known[1], known[2]


def _take(kind: AnyKind, state: Scores, row: int, pods: Sequence[PodInfo]) -> None:
    for member in pods:
        if kind in member.shape.devices and (assignment := kind.assignment_of(member)):
            for device, usage in kind.usage(assignment):
                kind.slots.give_back(state, row, device, tuple(-each for each in usage))


def _device_slots(kind: AnyKind, shape: Shape, state: Scores) -> Ints:
    need = kind.slots.need(shape.devices[kind])
    if not (need and len(state)):
        return np.full(len(state), 2**31)
    slots = kind.slots.slots(state, np.array([need], float))[:, 0]
    return slots.clip(0, 2**31).astype(np.int64)
