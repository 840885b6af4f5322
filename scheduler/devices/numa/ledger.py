"""The exclusive CPUs of every node, as arrays by node and NUMA node."""

from operator import add

import numpy as np

from scheduler.arrays import EVERY_ROW, Ints, Mask, Rows, Scores, enlarged
from scheduler.devices.kind import Usage
from scheduler.devices.numa.kubelet import Counts, Machine, Policy, admit, admitted_in_turn
from scheduler.devices.numa.reports import Report
from scheduler.devices.numa.requests import CpuRequest

UNREADABLE = -1
"""In place of the policy of a node whose Numatopology cannot be read."""
_NO_LIMIT = 2**31
_POLICY, _LARGEST, _FREE = range(3)
"""A node's state: its policy, the size of its largest NUMA node, and what is free on each."""
_SIZES_COMPARED = 3


class CpuLedger:
    """It is also the kind's `SlotCounter`. A device's id is `numa-` and the NUMA node's."""

    def __init__(self) -> None:
        self.machines: dict[int, Machine] = {}
        """Of the nodes whose kubelet aligns CPUs."""
        self.reported: Mask = np.zeros(0, np.bool_)
        """The nodes that have a Numatopology."""
        self.policy: Ints = np.zeros(0, np.int64)
        self.largest: Ints = np.zeros(0, np.int64)
        self._layout: Ints = np.zeros(0, np.int64)
        """A hash that is equal for nodes with the same machine and capacity."""
        self.capacity: Ints = np.zeros((0, 1), np.int64)
        self.unexplained = self.capacity.copy()
        self.taken = self.capacity.copy()
        self.reserved = self.capacity.copy()
        """For waiting pods. Kubelet knows nothing of this."""

    def grow(self, rows: int, width: int = 0) -> None:
        shape = rows, max(width, self.capacity.shape[1])
        if shape != self.capacity.shape:
            self.reported = enlarged(self.reported, (rows,))
            self.policy = enlarged(self.policy, (rows,))
            self.largest = enlarged(self.largest, (rows,))
            self._layout = enlarged(self._layout, (rows,))
            self.capacity = enlarged(self.capacity, shape)
            self.unexplained = enlarged(self.unexplained, shape)
            self.taken = enlarged(self.taken, shape)
            self.reserved = enlarged(self.reserved, shape)

    def clear(self, row: int) -> None:
        self.machines.pop(row, None)
        self.policy[row] = self.largest[row] = self.capacity[row] = self.unexplained[row] = 0

    def describe(self, row: int, report: Report, unexplained: Counts) -> None:
        self.clear(row)
        self.machines[row] = report.machine
        self.policy[row], self.largest[row] = report.machine.policy, max(report.machine.sizes)
        self._layout[row] = hash((report.machine, report.capacity))
        self.grow(len(self.policy), width := len(unexplained))
        self.capacity[row, :width], self.unexplained[row, :width] = report.capacity, unexplained

    def take(self, row: int, cpus: Counts, sign: int) -> None:
        for node, count in enumerate(cpus):
            if count:
                self.taken[row, node] += sign * count

    def free(self, rows: Rows) -> Ints:
        """What is neither used nor reserved. It can be negative."""
        return self.capacity[rows] - self.unexplained[rows] - self.taken[rows] - self.reserved[rows]

    def choose(self, request: CpuRequest, row: int) -> Counts | None:
        """What kubelet would give the pod. None if it would refuse, or take reserved CPUs."""
        if (machine := self.machines.get(row)) is None:
            return None if request.policy or self.policy.item(row) == UNREADABLE else ()
        if request.policy not in (Policy.NONE, machine.policy):
            return None
        width = len(machine.sizes)
        free = self.free(slice(row, row + 1))[0, :width].tolist()
        idle = tuple(map(add, free, self.reserved[row, :width].tolist()))
        if not (cpus := admit(machine, idle, request.containers)) or not request.total:
            return cpus
        if machine.policy is Policy.BEST_EFFORT:  # any CPUs will do for the waiting pods
            return cpus if sum(cpus) <= sum(free) else None
        return cpus if all(n <= have for n, have in zip(cpus, free, strict=True) if n) else None

    def admits(self, request: CpuRequest, rows: Rows) -> Mask:
        """`choose` for many nodes. It is asked only where counting leaves a doubt."""
        numbers = np.arange(len(self.policy))[rows]
        passes: Mask = self.copies(request, numbers) > 0
        doubtful = passes & (self.policy[rows] > 0)
        if len(request.containers) == 1:
            doubtful &= (self.largest[rows] < request.total) | self.reserved[rows].any(axis=1)
            doubtful |= passes & (self.free(rows) < 0).any(axis=1)
        for at in np.flatnonzero(doubtful).tolist():
            passes[at] = self.choose(request, numbers.item(at)) is not None
        return passes

    def copies(self, request: CpuRequest, rows: Rows = EVERY_ROW, *, empty: bool = False) -> Ints:
        slots = self.slots(self.state(rows, empty=empty), np.array([self.need(request)], float))
        return slots[:, 0].astype(np.int64)

    def copies_if_empty(self, request: CpuRequest) -> Ints:
        """Kubelet places a pod's containers one by one, and so can fit fewer than counting does."""
        most = self.copies(request, empty=True)
        doubtful = (most > 0) & (self.policy > Policy.BEST_EFFORT)
        if len(request.containers) <= 1:
            doubtful &= self.largest < request.total
        for layout in np.unique(self._layout[doubtful]).tolist():
            row = int((alike := doubtful & (self._layout == layout)).argmax())
            machine = self.machines[row]
            capacity = tuple(self.capacity[row, : len(machine.sizes)].tolist())
            most[alike] = admitted_in_turn(machine, capacity, request.containers)
        return most

    # Counting slots.

    def state(self, rows: Rows, *, empty: bool = False) -> Scores:
        free = self.capacity[rows] if empty else self.free(rows)
        return np.column_stack((self.policy[rows], self.largest[rows], free)).astype(float)

    def give_back(self, state: Scores, row: int, device: str, usage: Usage) -> None:
        if (column := _FREE + numa_node(device)) < len(state):
            state[column] += usage[0]

    def suitable_nodes(self, request: CpuRequest) -> Mask:
        suits: Mask = self.policy == request.policy if request.policy else self.policy >= 0
        return suits

    def need(self, request: CpuRequest) -> tuple[int, ...]:
        """The policy, the total, and a few sizes of container with how many are that large."""
        sizes = sorted({each.cpus for each in request.containers}, reverse=True) or [0]
        compared = (sizes + sizes[-1:] * _SIZES_COMPARED)[:_SIZES_COMPARED]
        return int(request.policy), request.total, *compared, *map(request.at_least, compared)

    def slots(self, state: Scores, needs: Scores) -> Scores:
        policy, largest = state[:, _POLICY, None], state[:, _LARGEST, None]
        asked, total = needs[:, 0], needs[:, 1]
        free = np.maximum(state[:, _FREE:], 0)
        slots = free.sum(axis=1, keepdims=True) // np.maximum(total, 1)
        sizes, counts = np.split(needs[:, 2:].T, 2)
        for index, (size, count) in enumerate(zip(sizes, counts, strict=True)):
            if index and np.array_equal(size, sizes[index - 1]):
                break
            within_one = (policy == Policy.SINGLE_NUMA_NODE) | (
                (policy == Policy.RESTRICTED) & (size <= largest)
            )
            np.minimum(slots, _containers(free, size) // count, out=slots, where=within_one)
        slots = np.where((policy == Policy.NONE) | (total == 0), _NO_LIMIT, slots)
        suits = np.where(asked > 0, policy == asked, policy != UNREADABLE)
        result: Scores = slots * suits
        return result


def device_id(node: int) -> str:
    return f"numa-{node}"


def numa_node(device: str) -> int:
    return int(device.removeprefix("numa-"))


def _containers(free: Scores, sizes: Scores) -> Scores:
    """By node and size, how many containers fit if each stays within one NUMA node."""
    fitting = np.zeros((len(free), len(sizes)))
    rows, nodes = np.nonzero(free)  # so that one very wide machine does not slow down the rest
    np.add.at(fitting, rows, free[rows, nodes, None] // np.maximum(sizes, 1))
    return fitting
