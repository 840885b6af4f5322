"""Shared GPUs as a `DeviceKind`. That Protocol says what each method does.

Plugins read this kind's state as `cluster.cards`, `shape.cards`, `member.assignment` and
`member.tags`, so that is where it is kept.
"""

from collections.abc import Callable, Hashable, Iterator
from itertools import chain
from typing import Protocol

import numpy as np

from pyroclast.api.core import Node
from pyroclast.api.pod import Pod
from pyroclast.api.quantity import Amounts
from pyroclast.gpus.annotations import (
    AnnotationError,
    Assignment,
    DevicePlugin,
    Gpu,
    decode_assignment,
)
from scheduler.arrays import EVERY_ROW, Ints, Mask, Rows
from scheduler.devices.kind import Misfit, Parsed, UnreadableAssignmentError, Usage, Warn
from scheduler.devices.vgpu import requests
from scheduler.devices.vgpu.binding import GpuHandshake, bind_writes
from scheduler.devices.vgpu.choice import GpuChoice, GpuScorer
from scheduler.devices.vgpu.cordons import GpuCordons
from scheduler.devices.vgpu.fit_errors import GpuMisfits
from scheduler.devices.vgpu.ledger import GpuLedger
from scheduler.devices.vgpu.nodes import read_gpus
from scheduler.devices.vgpu.requests import GpuRequest
from scheduler.devices.vgpu.settings import Sharing
from scheduler.devices.vgpu.slots import GpuSlots

_NO_LIMIT = 2**31


class _Member(Protocol):
    pod: Pod
    assignment: Assignment
    tags: tuple[str, ...]


class SharedGpus(GpuChoice):
    """The usage of a GPU is its memory, its cores and its number of slices."""

    before_bind = staticmethod(bind_writes)

    def __init__(
        self,
        ledger: GpuLedger,
        sharing: Sharing,
        policy: GpuScorer,
        smallest_gpu: Callable[[DevicePlugin], int],
    ) -> None:
        super().__init__(ledger, policy)
        self.slots = GpuSlots(ledger)
        self.handshake = GpuHandshake(ledger, node_lock=sharing.node_lock)
        self.cordons = GpuCordons(ledger)
        self._sharing = sharing
        self._smallest_gpu = smallest_gpu
        self._plugins = ledger.dialects if sharing.enabled else ()
        self._annotations = requests.annotations_read(self._plugins)

    # Reading nodes.

    def grow(self, rows: int) -> None:
        self.ledger.grow(rows)

    def node_key(self, node: Node) -> object:
        registers = [node.metadata.annotations.get(plugin.register) for plugin in self._plugins]
        return registers, self.cordons.node_key(node)

    def update_node(self, row: int, node: Node | None, offered: Amounts, warn: Warn) -> bool:
        ledger = self.ledger
        factor = ledger.config.gpu_memory_factor or 1
        found = read_gpus(node, self._plugins, factor, offered, warn) if node else (None, ())
        found = found[0], self.cordons.apply(row, node, found[1], warn)
        if changed := found != (ledger.dialect_of(row), ledger.listed.get(row, ())):
            ledger.register(row, *found)
        return changed

    def devices_on(self, row: int) -> dict[str, Gpu]:
        return {gpu.uuid: gpu for gpu in self.ledger.listed.get(row, ())}

    def suspend(self, row: int, change: int) -> None:
        self.ledger.closed[row] += change

    # Reading pods.

    def pod_key(self, pod: Pod) -> Hashable:
        annotations, sharing = pod.metadata.annotations, self._sharing
        if not sharing.exclusive_rules and annotations.keys().isdisjoint(self._annotations):
            return None
        return requests.avoided_tags(pod, sharing), *map(annotations.get, self._annotations)

    def parse(self, pod: Pod, resources: Amounts) -> Parsed | None:
        if (request := requests.gpu_request(pod, resources, self._plugins, self._sharing)) is None:
            return None
        plugin = request.dialect
        unadvertised = (plugin.memory, plugin.cores) if plugin.hami else ()
        return Parsed(request, request.problem, (plugin.percentage, *unadvertised))

    def note_pod(self, member: _Member) -> None:
        member.tags = requests.gpu_tags(member.pod, self._sharing)

    def read_assignment(self, pod: Pod, request: GpuRequest, row: int) -> Assignment | None:
        if (text := pod.metadata.annotations.get(key := request.dialect.assigned)) is None:
            return None
        try:
            return self.reread(row, decode_assignment(text))
        except AnnotationError as error:
            message = f"Its node's GPUs are out of use while it runs. {key}: {error}."
            raise UnreadableAssignmentError(message) from None

    def reread(self, row: int, assignment: Assignment) -> Assignment:
        return self.ledger.as_charged(row, assignment)

    # Placing. `assign` is inherited.

    def check(self, request: GpuRequest, rows: Rows) -> Iterator[tuple[str, Mask, bool]]:
        ledger = self.ledger
        served = ledger.served(request, rows)
        if not request.plain:
            yield "without shared GPUs", served, True
        elif not served.any():
            return
        exempt = ~served
        yield "with GPUs out of use", (ledger.closed[rows] == 0) | exempt, True
        for ask in request.containers:
            enough = ledger.fitting(request, ask, rows).sum(axis=1) >= ask.number
            yield "with too little free on its GPUs", enough | exempt, False

    def fits(self, request: GpuRequest, row: int) -> bool:
        ledger = self.ledger
        if ledger.speaks.item(row) != ledger.number_of(request.dialect):
            return request.plain
        for ask in request.containers:
            if len(ledger.fitting_on(request, ask, row)) < ask.number:
                return False
        return not ledger.closed.item(row)

    def copies(self, request: GpuRequest, *, empty: bool) -> Ints:
        served = self.ledger.served(request, EVERY_ROW)
        most = np.full(len(served), _NO_LIMIT, np.int64)
        for ask in request.containers if served.any() or not request.plain else ():
            on_gpus = self.ledger.copies(request, ask, EVERY_ROW, empty=empty)
            most = np.where(served, np.minimum(most, on_gpus), most * request.plain)
        return most

    def takes_one_device(self, request: GpuRequest) -> bool:
        return sum(ask.number for ask in request.containers) == 1

    def take(self, member: _Member, row: int, assignment: Assignment) -> None:
        member.assignment = assignment
        self.ledger.take(row, chain(*assignment), member.tags, 1)

    def assignment_of(self, member: _Member) -> Assignment:
        return member.assignment

    def give_back(self, member: _Member, row: int) -> None:
        """Trackers still read `member.assignment` after this, so the engine clears it."""
        if member.assignment:
            self.ledger.take(row, chain(*member.assignment), member.tags, -1)

    # Reserving and evicting.

    def usage(self, assignment: Assignment) -> list[tuple[str, Usage]]:
        return [(part.uuid, (part.memory, part.cores, 1)) for part in chain(*assignment)]

    def reserve(self, row: int, device: str, usage: Usage, sign: int) -> None:
        memory, cores, slots = usage
        self.ledger.hold(row, device, memory, cores, slots, sign)

    def may_restore(self, row: int, assignment: Assignment) -> bool:
        memory = sum(part.memory for part in chain(*assignment))
        return bool(memory <= self.ledger.free_memory[row].clip(0).sum())

    # Charging queues.

    def offered(self, rows: Ints, *, free: bool) -> dict[str, Ints]:
        return self.ledger.totals_by_node(rows, free=free)

    def amounts(self, usage: Usage) -> Amounts:
        result = {}
        for plugin in self.ledger.dialects:
            result[plugin.memory], result[plugin.cores], _ = usage
        return result

    def charge(self, request: GpuRequest, assignment: Assignment) -> Amounts:
        return request.charge(assignment) if any(assignment) else {}

    def least_charge(self, request: GpuRequest) -> Amounts:
        return request.least_charge(self._smallest_gpu(request.dialect))

    def least_minimum(self, minimum: Amounts, pods: int) -> Amounts:
        for plugin in self._plugins:
            minimum = requests.least_gpu_charge(minimum, pods, plugin, self._smallest_gpu(plugin))
        return minimum

    def count(self, minimum: Amounts) -> int:
        return sum(minimum.get(plugin.number, 0) for plugin in self._plugins)

    def minimum_key(self) -> object:
        return [self._smallest_gpu(plugin) for plugin in self._plugins]

    # Explaining.

    def too_large(self, request: GpuRequest, nodes: Mask) -> Misfit | None:
        misfits = self._misfits(request, nodes)
        return misfits.too_large() if misfits else None

    def shortage(self, request: GpuRequest, nodes: Mask, pods: int) -> Misfit | None:
        misfits = self._misfits(request, nodes)
        return misfits.shortage(pods) if misfits else None

    def fragmentation(self, request: GpuRequest, nodes: Mask) -> Misfit | None:
        misfits = self._misfits(request, nodes)
        return misfits.fragmentation() if misfits else None

    def _misfits(self, request: GpuRequest, nodes: Mask) -> GpuMisfits | None:
        """Where a node gives whole GPUs as a count, they are explained like any other resource."""
        if request.plain and (nodes & ~self.ledger.served(request, EVERY_ROW)).any():
            return None
        return GpuMisfits(self.ledger, request, nodes)
