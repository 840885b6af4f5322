"""What the kinds of device that keep their accounts in a `GpuLedger` have in common.

The Protocol `DeviceKind` says what each method does. A subclass reads nodes and pods, remembers
what each pod has taken, and writes what its device plugin expects.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np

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
from scheduler.devices.kind import Misfit, UnreadableAssignmentError, Usage
from scheduler.devices.vgpu.choice import GpuChoice, GpuScorer
from scheduler.devices.vgpu.fit_errors import GpuMisfits
from scheduler.devices.vgpu.ledger import GpuLedger
from scheduler.devices.vgpu.requests import CardRequest
from scheduler.devices.vgpu.slots import GpuSlots

_NO_LIMIT = 2**31


def unreadable(plugin: DevicePlugin, error: AnnotationError) -> UnreadableAssignmentError:
    return UnreadableAssignmentError(
        f"Its node's {plugin.device}s are out of use while it runs. {plugin.assigned}: {error}."
    )


class Cards(GpuChoice):
    """The usage of a device is its memory, its cores and its number of slices.

    Several kinds may share a ledger. A node then belongs to the one whose device plugin it runs.
    """

    def __init__(
        self,
        ledger: GpuLedger,
        plugins: Sequence[DevicePlugin],
        policy: GpuScorer,
        smallest: Callable[[DevicePlugin], int],
    ) -> None:
        """`smallest` gives the memory of a device plugin's smallest healthy device."""
        super().__init__(ledger, policy)
        self.slots = GpuSlots(ledger)
        self._plugins = plugins
        self._smallest = smallest

    # Reading nodes.

    def _register(self, row: int, plugin: DevicePlugin | None, cards: tuple[Gpu, ...]) -> bool:
        """Replace a node's devices. Returns whether that changed them."""
        ledger = self.ledger
        if plugin is None and self._is_foreign(row):
            return False
        if changed := (plugin, cards) != (ledger.dialect_of(row), ledger.listed.get(row, ())):
            ledger.register(row, plugin, cards)
        return changed

    def _is_foreign(self, row: int) -> bool:
        """Whether the node belongs to another kind."""
        plugin = self.ledger.dialect_of(row)
        return plugin is not None and plugin not in self._plugins

    def grow(self, rows: int) -> None:
        self.ledger.grow(rows)

    def devices_on(self, row: int) -> dict[str, Gpu]:
        listed = self.ledger.listed.get(row, ())
        return {gpu.uuid: gpu for gpu in listed} if listed and not self._is_foreign(row) else {}

    def suspend(self, row: int, change: int) -> None:
        self.ledger.closed[row] += change

    # Reading pods.

    def read_assignment(self, pod: Pod, request: CardRequest, row: int) -> Assignment | None:
        if (text := pod.metadata.annotations.get(request.dialect.assigned)) is None:
            return None
        try:
            return self.reread(row, decode_assignment(text))
        except AnnotationError as error:
            raise unreadable(request.dialect, error) from None

    def reread(self, row: int, assignment: Assignment) -> Assignment:
        return self.ledger.as_charged(row, assignment)

    # Placing. `assign` is inherited.

    def check(self, request: CardRequest, rows: Rows) -> Iterator[tuple[str, Mask, bool]]:
        ledger = self.ledger
        served, device = ledger.served(request, rows), request.dialect.device
        if not request.plain:
            yield f"without shared {device}s", served, True
        elif not served.any():
            return
        exempt = ~served
        yield f"with {device}s out of use", (ledger.closed[rows] == 0) | exempt, True
        for ask in request.conditions:
            enough = ledger.fitting(request, ask, rows).sum(axis=1) >= ask.number
            yield f"with too little free on its {device}s", enough | exempt, False

    def fits(self, request: CardRequest, row: int) -> bool:
        ledger = self.ledger
        if ledger.speaks.item(row) != ledger.number_of(request.dialect):
            return request.plain
        for ask in request.conditions:
            if len(ledger.fitting_on(request, ask, row)) < ask.number:
                return False
        return not ledger.closed.item(row)

    def copies(self, request: CardRequest, *, empty: bool) -> Ints:
        served = self.ledger.served(request, EVERY_ROW)
        most = np.full(len(served), _NO_LIMIT, np.int64)
        for ask in request.conditions if served.any() or not request.plain else ():
            on_gpus = self.ledger.copies(request, ask, EVERY_ROW, empty=empty)
            most = np.where(served, np.minimum(most, on_gpus), most * request.plain)
        return most

    def takes_one_device(self, request: CardRequest) -> bool:
        return sum(ask.number for ask in request.containers) == 1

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
        return self.ledger.totals_by_node(rows, self._plugins, free=free)

    def amounts(self, usage: Usage) -> Amounts:
        result = {}
        for plugin in self._plugins:
            result[plugin.memory], result[plugin.cores], _ = usage
        return result

    def charge(self, request: CardRequest, assignment: Assignment) -> Amounts:
        return request.charge(assignment) if any(assignment) else {}

    def least_charge(self, request: CardRequest) -> Amounts:
        return request.least_charge(self._smallest(request.dialect))

    def count(self, minimum: Amounts) -> int:
        return sum(minimum.get(plugin.number, 0) for plugin in self._plugins)

    def minimum_key(self) -> object:
        return [self._smallest(plugin) for plugin in self._plugins]

    # Explaining.

    def too_large(self, request: CardRequest, nodes: Mask) -> Misfit | None:
        misfits = self._misfits(request, nodes)
        return misfits.too_large() if misfits else None

    def shortage(self, request: CardRequest, nodes: Mask, pods: int) -> Misfit | None:
        misfits = self._misfits(request, nodes)
        return misfits.shortage(pods) if misfits else None

    def fragmentation(self, request: CardRequest, nodes: Mask) -> Misfit | None:
        misfits = self._misfits(request, nodes)
        return misfits.fragmentation() if misfits else None

    def _misfits(self, request: CardRequest, nodes: Mask) -> GpuMisfits | None:
        """Where a node gives whole GPUs as a count, they are explained like any other resource."""
        if request.plain and (nodes & ~self.ledger.served(request, EVERY_ROW)).any():
            return None
        return GpuMisfits(self.ledger, request, nodes)
