"""Dynamic resource allocation as a `DeviceKind`. That Protocol says what each method does."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from pyroclast.api.core import Node
from pyroclast.api.gpu_pools import GpuPool
from pyroclast.api.meta import Object, Resource
from pyroclast.api.pod import Pod
from pyroclast.api.quantity import Amounts, add_amounts
from pyroclast.api.resource_slices import ResourceSlice
from scheduler.arrays import EVERY_ROW, Ints, Mask, Rows
from scheduler.devices.abilities import Outdated
from scheduler.devices.dra import extended, queue_keys
from scheduler.devices.dra.allocator.results import node_selector
from scheduler.devices.dra.allocator.search import Solution
from scheduler.devices.dra.choices import MOST_CHOICES, choices, other_solutions
from scheduler.devices.dra.fit import COPIES, Fits, is_one_device
from scheduler.devices.dra.fit_errors import Misfits
from scheduler.devices.dra.gpu_pools import gpu_pools
from scheduler.devices.dra.gpus import GpuCounter
from scheduler.devices.dra.holdings import (
    CLASS_PREFIX,
    Assignment,
    Holding,
    class_resource,
    granted,
    least_charge,
)
from scheduler.devices.dra.host import Host
from scheduler.devices.dra.inventory import Inventory
from scheduler.devices.dra.ledger import Ledger
from scheduler.devices.dra.recorder import ClaimRecorder
from scheduler.devices.dra.requests import Needs, Request, Requests, keys_in_use
from scheduler.devices.dra.slots import ClassSlots, as_holds, usage_of
from scheduler.devices.dra.totals import Totals
from scheduler.devices.dra.watching import Watches
from scheduler.devices.kind import Misfit, Parsed, PodRecord, PodShape, Usage, Warn, Write


class ClaimedDevices:
    """`check` and `copies` leave shared claims out, as `predicates` checks those for each pod."""

    handshake = None
    usage = staticmethod(usage_of)

    def __init__(self, host: Host) -> None:
        self._host = host
        self._inventory = inventory = Inventory(host)
        self.ledger = Ledger(host, inventory)
        self.totals = Totals(host, inventory)
        self.fit = Fits(host, inventory)
        self.slots = ClassSlots(inventory, self.totals, self.fit)
        self.misfits = Misfits(host, inventory, self.fit)
        self._requests = Requests(host, self.ledger)
        self.recorder = ClaimRecorder(host, inventory, self.ledger, self._requests)
        self.gpus = GpuCounter(host, inventory, self.ledger, self._requests)
        self._watches = Watches(
            host, inventory, self.ledger, self._requests, self.totals, self.fit, self.recorder
        )

    def object_changed(
        self, resource: Resource[Any], old: Object | None, new: Object | None
    ) -> Outdated | None:
        if isinstance(subject := new or old, ResourceSlice):
            self.gpus.known.changed(subject, subject if new else None)
        return self._watches.changed(old, new)

    # Reading nodes.

    def grow(self, rows: int) -> None:
        self._inventory.grow(rows)

    def node_key(self, node: Node) -> object:
        return None

    def update_node(self, row: int, node: Node | None, offered: Amounts, warn: Warn) -> bool:
        changed = self._inventory.read_node(row, node)
        self.recorder.node_changed()
        if row in self._inventory.reaches:
            self.totals.of_devices(row)
            for name, device_class in self._requests.served.items():
                explicit = not (name.startswith(extended.IMPLICIT) or offered.get(name))
                if explicit and (number := self.totals.as_extended_resource(row, device_class)):
                    offered[name] = number
        return changed

    def devices_on(self, row: int) -> dict[str, object]:
        return {
            device.id + suffix: (device.spec, device.taints)
            for device in self._inventory.reach(row).devices
            for suffix in ("", *(f"#{name}" for name in device.spec.capacity))
        }

    def suspend(self, row: int, change: int) -> None:
        """Nothing calls for it: no assignment is unreadable, and there is no handshake."""

    # Reading pods.

    def pod_key(self, pod: Pod) -> Hashable:
        return self._requests.of(pod)

    def parse(self, pod: Pod, resources: Amounts) -> Parsed | None:
        return self._requests.of(pod)

    def note_pod(self, member: PodRecord) -> None:
        """The recorder follows pods instead."""

    def read_assignment(self, pod: Pod, request: Request, row: int) -> Assignment:
        uses = filter(None, map(self.ledger.uses.get, keys_in_use(pod)))
        return tuple([use.stored for use in uses if use.stored])

    def reread(self, row: int, assignment: Assignment) -> Assignment:
        return assignment

    # Placing.

    def check(self, request: Request, rows: Rows) -> Iterator[tuple[str, Mask, bool]]:
        return self.check_needs(request.own, rows)

    def check_needs(self, needs: Needs, rows: Rows) -> Iterator[tuple[str, Mask, bool]]:
        if needs.claims or needs.extended:
            yield (
                "with too few free devices for it",
                self.fit[needs].now[rows][:, COPIES] > 0,
                False,
            )

    def fits(self, request: Request, row: int) -> bool:
        return bool(self.fit[request.own].now.of(row)[COPIES])

    def copies(self, request: Request, *, empty: bool) -> Ints:
        fit = self.fit[request.own]
        return (fit.empty if empty else fit.now)[EVERY_ROW][:, COPIES].copy()

    def takes_one_device(self, request: Request) -> bool:
        own = request.own
        return not (request.shares or own.extended) and is_one_device(own.claims)

    def unmet(self, request: Request) -> Needs:
        """The claims that have no devices yet, the shared ones included."""
        if not request.shares:
            return request.own
        entries = (e for e in request.entries if not (e.shared and self.ledger.holding(e.shared)))
        return Needs(tuple([e.wanted for e in entries if e.wanted]), request.own.extended)

    def assign(self, shape: PodShape, request: Request, row: int, limit: int) -> list[Assignment]:
        """First the way that kube-scheduler would choose, then those that are charged otherwise."""
        held = [self.ledger.holding(e.shared) if e.shared else None for e in request.entries]
        for entry, holding in zip(request.entries, held, strict=True):
            if not (self._may_join(holding, row) if holding else entry.wanted):
                return []
        fit = self.fit[self.unmet(request)]
        if (solution := fit.solve(row)) is None:
            if fit.now.of(row)[COPIES]:  # another node's pod has taken the devices
                self._inventory.touch([row])
            return []

        def way(solution: Solution) -> Assignment:
            found = iter(map(granted, fit.claims_on(row), solution))
            holdings = []
            for entry, holding in zip(request.entries, held, strict=True):
                holdings.append(holding or self._named(next(found), entry.shared, row))
            return *holdings, *found

        solutions = {solution: None}
        if limit > 1:
            for other in other_solutions(fit, row, self._inventory.reach(row), self.gpus):
                solutions[other] = None
                if len(solutions) == limit:
                    break
        return list(map(way, solutions))

    def _named(self, holding: Holding, key: str, row: int) -> Holding:
        if not key:
            return holding
        nodes = node_selector(holding.grants, self._host.nodes.names[row])
        return replace(holding, claim=key, nodes=nodes)

    def _may_join(self, holding: Holding, row: int) -> bool:
        """A trial may have removed the claim's pods, and given their devices to another."""
        node = self._host.nodes.objects[row]
        if node is None or self.ledger.is_full(holding.claim):
            return False
        if holding.nodes and not holding.nodes.matches(node.key, node.metadata.labels):
            return False
        in_use = self._inventory.used.in_use
        return self.ledger.is_counted(holding) or not any(in_use(h.device) for h in holding.holds)

    def take(self, member: PodRecord, row: int, assignment: Assignment) -> None:
        self.ledger.take(member, row, assignment)

    def assignment_of(self, member: PodRecord) -> Assignment | None:
        return self.ledger.assignments.get(member)

    def give_back(self, member: PodRecord, row: int) -> None:
        self.ledger.give_back(member, row)

    # Reserving and evicting.

    def reserve(self, row: int, device: str, usage: Usage, sign: int) -> None:
        if holds := as_holds(device, usage):
            self._inventory.hold(holds, sign)

    def may_restore(self, row: int, assignment: Assignment) -> bool:
        return True

    # Charging queues.

    def offered(self, rows: Ints, *, free: bool) -> dict[str, Ints]:
        return self.totals.offered(np.asarray(rows), free=free)

    def amounts(self, usage: Usage) -> Amounts:
        return self.totals.amounts(usage[0], -(-usage[1] // 1000))

    def charge(self, request: Request, assignment: Assignment) -> Amounts:
        """The recorder adds the claims that have a name, since pods may share those."""
        charge: Amounts = {}
        for holding in assignment:
            if not holding.claim:
                add_amounts(charge, holding.charge)
        return charge

    def least_charge(self, request: Request) -> Amounts:
        return least_charge(request.own.claims)

    def least_minimum(self, minimum: Amounts, pods: int) -> Amounts:
        return queue_keys.as_charged(minimum)

    def charges(self, resource: str) -> bool:
        return queue_keys.is_count(resource) or queue_keys.is_capacity(resource)

    def least_charges(self, request: Request) -> list[Amounts]:
        claims, asked = self.unmet(request)
        found = list(map(least_charge, islice(choices(claims), MOST_CHOICES)))
        for each in (each for each in asked if not self.gpus.is_advertised(each.resource)):
            for charge in found:
                add_amounts(charge, {class_resource(each.device_class): each.number})
        return found

    def least_shared_charge(self, request: Request) -> Amounts:
        return least_charge(self.unmet(request).claims) if request.shares else {}

    def charge_if_taken(self, member: PodRecord, assignment: Assignment) -> Amounts:
        return self.ledger.charge_of(member, assignment)

    def count(self, minimum: Amounts) -> int:
        return sum(value for name, value in minimum.items() if name.startswith(CLASS_PREFIX))

    def minimum_key(self) -> object:
        return None

    # Binding.

    def before_bind(
        self, pod: Pod, request: Request, assignment: Assignment, node: str, now: float
    ) -> tuple[dict[str, str], Sequence[Write]]:
        """The recorder has written all that is needed."""
        return {}, ()

    # Explaining.

    def gpu_pools(self, row: int) -> Iterator[GpuPool]:
        return gpu_pools(self._inventory.reach(row), self.totals.classes, self._inventory.used)

    def too_large(self, request: Request, nodes: Mask) -> Misfit | None:
        return self.misfits.too_large(request.own, nodes)

    def shortage(self, request: Request, nodes: Mask, pods: int) -> Misfit | None:
        short = self.misfits.shortage(request.own, nodes, pods)
        if short or not request.shares:
            return short
        return self.misfits.shortage(self.unmet(request), nodes, 1)

    def fragmentation(self, request: Request, nodes: Mask) -> Misfit | None:
        return self.misfits.fragmentation(request.own, nodes)
