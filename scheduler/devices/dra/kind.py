"""Dynamic resource allocation as a `DeviceKind`. That Protocol says what each method does."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any

import numpy as np

from pyroclast.api.core import Node
from pyroclast.api.gpu_pools import GpuPool
from pyroclast.api.meta import Object, Resource
from pyroclast.api.names import DEVICE_CLASS
from pyroclast.api.pod import Pod
from pyroclast.api.quantity import Amounts, add_amounts
from pyroclast.api.resource_slices import ResourceSlice
from scheduler.arrays import EVERY_ROW, Ints, Mask, Rows
from scheduler.devices.abilities import Outdated
from scheduler.devices.dra import extended, queue_keys
from scheduler.devices.dra.assigning import Assigner
from scheduler.devices.dra.choices import MOST_CHOICES, choices
from scheduler.devices.dra.fit import COPIES, Fits, is_one_device
from scheduler.devices.dra.fit_errors import Misfits
from scheduler.devices.dra.gpu_pools import gpu_pools
from scheduler.devices.dra.gpus import GpuCounter
from scheduler.devices.dra.holdings import (
    Assignment,
    class_resource,
    least_charge,
)
from scheduler.devices.dra.host import Host
from scheduler.devices.dra.inventory import Inventory
from scheduler.devices.dra.ledger import Ledger
from scheduler.devices.dra.looking_ahead import LookAhead
from scheduler.devices.dra.plenty import is_predictable
from scheduler.devices.dra.recorder import ClaimRecorder
from scheduler.devices.dra.requests import Needs, Request, Requests, keys_in_use
from scheduler.devices.dra.sizes import Sizes
from scheduler.devices.dra.slots import ClassSlots, as_holds, usage_of
from scheduler.devices.dra.totals import Totals
from scheduler.devices.dra.watching import Watches
from scheduler.devices.kind import Misfit, Parsed, PodRecord, PodShape, Usage, Warn, Write


class ClaimedDevices:
    """`check` and `copies` leave shared claims out, as `predicates` checks those for each pod."""

    handshake = None
    usage = staticmethod(usage_of)

    def __init__(self, host: Host) -> None:
        self._inventory = inventory = Inventory(host)
        self.totals = Totals(host, inventory)
        self._sizes = sizes = Sizes(inventory, self.totals)
        self.ledger = Ledger(host, inventory, sizes)
        self.fit = Fits(host, inventory)
        self.slots = ClassSlots(inventory, self.totals, self.fit)
        self.misfits = Misfits(host, inventory, self.fit)
        self._requests = Requests(host, self.ledger)
        self.recorder = ClaimRecorder(host, inventory, self.ledger, self._requests)
        self.gpus = GpuCounter(host, inventory, self.ledger, self._requests)
        ledger, requests, fits = self.ledger, self._requests, self.fit
        look_ahead = LookAhead(host, inventory, fits)
        self._assigner = Assigner(host, inventory, ledger, fits, self.gpus, look_ahead)
        self._watches = Watches(
            host, inventory, ledger, requests, self.totals, sizes, fits, self.recorder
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
        self._sizes.read_node(row)
        if row in self._inventory.reaches:
            self.totals.read_node(row)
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
        one = not (request.shares or own.extended) and is_one_device(own.claims)
        return one and not self.fit[own].devices_differ()

    def unmet(self, request: Request) -> Needs:
        return self._assigner.unmet(request)

    def assign(self, shape: PodShape, request: Request, row: int, limit: int) -> list[Assignment]:
        return self._assigner.ways(request, row, limit)

    def choice_matters(self, requests: Sequence[Request]) -> bool:
        return self._assigner.look_ahead.matters([self.unmet(each) for each in set(requests)])

    def leaving_room_for(self, requests: Sequence[Request]) -> AbstractContextManager[None]:
        return self._assigner.look_ahead.expecting([each.own for each in requests])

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
        return self._least(request.own)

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
        return self._least(self.unmet(request)) if request.shares else {}

    def _least(self, needs: Needs) -> Amounts:
        asked = (each for each in needs.extended if not self.gpus.is_advertised(each.resource))
        return least_charge(needs.claims) | self._sizes.least(needs.claims, asked)

    def physical_totals(self, nodes: Mask) -> Amounts:
        return self._sizes.total(nodes)

    def physical_by_node(self, size: int) -> dict[str, Ints]:
        return self._sizes.by_node(size)

    def is_predictable(self, request: Request) -> bool:
        return is_predictable(request, self._inventory)

    def charge_if_taken(self, member: PodRecord, assignment: Assignment) -> Amounts:
        return self.ledger.charge_of(member, assignment)

    def count(self, minimum: Amounts) -> int:
        return sum(value for name, value in minimum.items() if name.startswith(DEVICE_CLASS))

    def minimum_key(self) -> object:
        return self._sizes.version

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
