"""Exclusive CPUs as a `DeviceKind`. That Protocol says what each method does.

A device is a NUMA node, and its usage is a number of CPUs. Queues pay for those as for any CPUs.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from pyroclast.api.core import Node
from pyroclast.api.meta import Object, Resource
from pyroclast.api.numatopology import POD_POLICY, Numatopology
from pyroclast.api.pod import Pod
from pyroclast.api.quantity import Amounts
from scheduler.arrays import Ints, Mask, Rows
from scheduler.devices.abilities import Outdated
from scheduler.devices.kind import Parsed, PodRecord, PodShape, Usage, Warn, Write
from scheduler.devices.numa import holders, requests
from scheduler.devices.numa.fit_errors import CpuMisfits
from scheduler.devices.numa.kubelet import Policy
from scheduler.devices.numa.ledger import UNREADABLE, CpuLedger, device_id, numa_node
from scheduler.devices.numa.nodes import NumaNodes, Pinned
from scheduler.devices.numa.requests import CpuRequest


class ExclusiveCpus(CpuMisfits):
    handshake = None

    def __init__(self, rows: Mapping[str, int]) -> None:
        """`rows` has the engine's row for each node's name."""
        super().__init__(CpuLedger())
        self.slots = self.ledger
        self._nodes = NumaNodes(self.ledger, rows)

    # Reading nodes.

    def object_changed(
        self, resource: Resource[Any], old: Object | None, new: Object | None
    ) -> Outdated | None:
        if not isinstance(subject := new or old, Numatopology):
            return None
        return self._nodes.changed(subject.key, subject if new else None)

    def grow(self, rows: int) -> None:
        self.ledger.grow(rows)

    def node_key(self, node: Node) -> object:
        return None

    def update_node(self, row: int, node: Node | None, offered: Amounts, warn: Warn) -> bool:
        before = self.devices_on(row)
        self._nodes.describe(row, node.key if node else None, warn)
        return self.devices_on(row) != before

    def devices_on(self, row: int) -> dict[str, object]:
        if (machine := self.ledger.machines.get(row)) is None:
            return {}
        capacity = self.ledger.capacity[row].tolist()
        return {device_id(n): (machine, capacity) for n, size in enumerate(machine.sizes) if size}

    def suspend(self, row: int, change: int) -> None:
        """It is never called, since every assignment can be read and there is no handshake."""

    # Reading pods.

    def pod_key(self, pod: Pod) -> Hashable:
        return pod.metadata.annotations.get(POD_POLICY)

    def parse(self, pod: Pod, resources: Amounts) -> Parsed | None:
        return requests.parse(pod)

    def note_pod(self, member: PodRecord) -> None:
        if member.pod.finished:
            self._nodes.note_ended(member.pod)

    def read_assignment(self, pod: Pod, request: CpuRequest, row: int) -> Pinned:
        return self._nodes.read(pod, request, row)

    def reread(self, row: int, assignment: Pinned) -> Pinned:
        return self._nodes.reread(row, assignment)

    # Placing.

    def check(self, request: CpuRequest, rows: Rows) -> Iterator[tuple[str, Mask, bool]]:
        ledger = self.ledger
        policy = ledger.policy[rows]
        yield "with an unreadable Numatopology", policy != UNREADABLE, True
        if request.policy:
            yield "without a Numatopology", ledger.reported[rows], True
            yield "whose kubelet does not align CPUs", policy != Policy.NONE, True
            other = f"whose topology policy is not {request.policy.spelling}"
            yield other, policy == request.policy, True
        yield "short of CPUs on their NUMA nodes", ledger.admits(request, rows), False

    def fits(self, request: CpuRequest, row: int) -> bool:
        return self.ledger.choose(request, row) is not None

    def copies(self, request: CpuRequest, *, empty: bool) -> Ints:
        return self.ledger.copies_if_empty(request) if empty else self.ledger.copies(request)

    def takes_one_device(self, request: CpuRequest) -> bool:
        """Kubelet chooses, so a search has no other way to try."""
        return True

    def assign(self, shape: PodShape, request: CpuRequest, row: int, limit: int) -> list[Pinned]:
        cpus = self.ledger.choose(request, row)
        return [] if cpus is None else [Pinned(cpus)]

    def take(self, member: PodRecord, row: int, assignment: Pinned) -> None:
        self._nodes.take(member, member.shape.devices[self], row, assignment.cpus)

    def assignment_of(self, member: PodRecord) -> Pinned | None:
        return self._nodes.held_by(member)

    def give_back(self, member: PodRecord, row: int) -> None:
        self._nodes.give_back(member, row)

    # Reserving and evicting.

    def usage(self, assignment: Pinned) -> list[tuple[str, Usage]]:
        return [(device_id(node), (cpus,)) for node, cpus in enumerate(assignment.cpus) if cpus]

    def reserve(self, row: int, device: str, usage: Usage, sign: int) -> None:
        self.ledger.reserved[row, numa_node(device)] += sign * usage[0]

    def may_restore(self, row: int, assignment: Pinned) -> bool:
        return True

    # Charging queues.

    def offered(self, rows: Ints, *, free: bool) -> dict[str, Ints]:
        return {}

    def amounts(self, usage: Usage) -> Amounts:
        """Nobody is charged this. It shows that a reservation of only such CPUs keeps something."""
        return {"exclusive CPUs": usage[0]} if usage[0] else {}

    def charge(self, request: CpuRequest, assignment: Pinned) -> Amounts:
        return {}

    def least_charge(self, request: CpuRequest) -> Amounts:
        return {}

    def least_minimum(self, minimum: Amounts, pods: int) -> Amounts:
        return minimum

    def count(self, minimum: Amounts) -> int:
        return 0

    def minimum_key(self) -> object:
        return None

    # Binding. The methods that explain are inherited.

    def before_bind(
        self, pod: Pod, request: CpuRequest, assignment: Pinned, node: str, now: float
    ) -> tuple[dict[str, str], Sequence[Write]]:
        text = holders.encode(assignment.cpus)
        return {holders.EXPECTED: text} if text else {}, ()
