"""Says why a pod does not fit on the GPUs of some nodes."""

import numpy as np

from pyroclast.api import wording
from pyroclast.api.gpu_models import short_name
from pyroclast.api.measures import Measure
from pyroclast.api.remedies import Action, Remedy
from pyroclast.gpus.annotations import HAMI
from scheduler.arrays import EVERY_ROW, Ints, Mask
from scheduler.devices.kind import Misfit
from scheduler.devices.vgpu.ledger import GpuLedger
from scheduler.devices.vgpu.requests import CardRequest, ContainerRequest, GpuSelector

_MIB = 2**20

_SURELY_BYTES = 10**6
"""No GPU has so many MiB."""


class GpuMisfits:
    """For one request, on the healthy GPUs of some nodes that its selectors allow."""

    def __init__(self, ledger: GpuLedger, request: CardRequest, nodes: Mask) -> None:
        self._ledger = ledger
        self._request = request
        self._suitable = ledger.eligible(request, EVERY_ROW)
        if not nodes.all():
            self._suitable &= nodes[:, None]
        self._device = request.dialect.device
        self._memory = Measure(request.dialect.memory, ledger.scale(request.dialect.memory))

    def too_large(self) -> Misfit | None:
        request, sizes = self._request, self._ledger.memory * self._suitable
        device = self._device
        if not sizes.any():
            loosen = (Remedy(Action.LOOSEN_GPU_SELECTOR),)
            if request.selector == GpuSelector():
                return Misfit(f"a healthy {device}", "there is none")
            return Misfit(
                _selected(request.selector, device), "there is no healthy one", remedies=loosen
            )
        for ask in request.conditions:
            if ask.memory > (largest := int(sizes.max())):
                return Misfit(
                    f"{self._size(ask.memory)} of {device} memory on one {device}"
                    + self._slip(ask.memory),
                    f"the largest has {self._size(largest)}",
                    self._memory.resource,
                    ask.memory - largest,
                    self._memory.at_most(Action.ASK_LESS_PER_GPU, largest),
                )
            if ask.number > (most := int((sizes >= max(1, ask.memory)).sum(axis=1).max())):
                return Misfit(
                    f"{self._number(ask.number)} on one node",
                    f"no node has more than {most} that would do",
                    request.dialect.number,
                    ask.number - most,
                    Measure(request.dialect.number).at_most(Action.ASK_LESS_PER_POD, most),
                )
        return None

    def shortage(self, pods: int) -> Misfit | None:
        """A GPU that can take no further slice is full, whatever it has left."""
        ledger, asks, plugin = self._ledger, self._request.containers, self._request.dialect
        if not self._suitable.any():
            return None
        device = self._device
        usable = self._suitable & (ledger.room > 0)
        smallest = int(ledger.memory[self._suitable].min()) if any(a.percent for a in asks) else 0
        memory = pods * sum(ask.number * ask.memory_on(smallest) for ask in asks)
        cores = pods * sum(ask.number * ask.cores for ask in asks)
        if memory > (free := _sum(ledger.free_memory, usable)):
            resource, short = plugin.memory, memory - free
            needs = f"{self._size(memory)} of {device} memory"
            verb = "is" if plugin.counts_mib or free == 1 else "are"
            but = f"{self._size(free)} {verb} free" if free else ""
        elif cores and cores > (free := _sum(ledger.free_cores, usable)):
            resource, short = plugin.cores, cores - free
            needs = f"{cores}% of {_one(device)}'s cores"
            but = f"{free}% is free" if free else ""
        else:
            return None
        if all(map(_is_whole, asks)):
            number = pods * sum(ask.number for ask in asks)
            empty = np.count_nonzero(usable & (ledger.tenants == 0))
            needs = wording.count(number, f"empty {self._model()}")
            but = wording.state("pods", int(empty), 1, "empty")
            if not plugin.memory:
                resource, short = plugin.number, number - int(empty)
        elif self._request.selector != GpuSelector() or not but:
            full = f"every {device} that suits it is full"
            but = f"{but} on the {device}s that suit it" if but else full
        return Misfit(needs, but, resource, short)

    def fragmentation(self) -> Misfit | None:
        ledger = self._ledger
        for ask in self._request.conditions:
            fitting = ledger.fitting(self._request, ask, EVERY_ROW) & self._suitable
            most = int(fitting.sum(axis=1).max(initial=0)) if fitting.any() else 0
            if most >= ask.number:
                continue
            if _is_whole(ask):
                needs = wording.count(ask.number, f"empty {self._model()}")
                but = f"no node has more than {most}" if most else "none is empty"
                return Misfit(f"{needs} on one node" if ask.number > 1 else needs, but)
            return Misfit(self._slices(ask), self._instead(ask, most))
        return None

    def _slices(self, ask: ContainerRequest) -> str:
        device = self._device
        part = f"{self._size(ask.memory)} of {device}" if ask.memory else f"{ask.percent}% of the"
        cores = f" and {ask.cores}% of the cores" if ask.cores else ""
        where = (
            f"one {device}" if ask.number == 1 else f"each of {ask.number} {device}s of one node"
        )
        return f"{part} memory{cores} on {where}"

    def _instead(self, ask: ContainerRequest, most: int) -> str:
        if most:
            return f"no node has more than {most} with that much free"
        room = int((self._ledger.room * self._suitable).max(initial=0))
        if 0 < room < ask.memory:
            return f"the most free on one is {self._size(room)}"
        return f"no {self._device} that it may use has that much free"

    def _slip(self, memory: int) -> str:
        if memory < _SURELY_BYTES:
            return ""
        return f" ({self._memory.resource} is a number of MiB: for 4Gi, write 4096)"

    def _number(self, number: int) -> str:
        return wording.amount(HAMI.number, number).replace("GPU", self._device)

    def _size(self, units: int) -> str:
        if not self._request.dialect.counts_mib:
            return wording.count(units, "unit")
        return wording.size(units * self._memory.scale * _MIB)

    def _model(self) -> str:
        """As `H100` if all the GPUs that suit it are of one model, and else `GPU`."""
        return short_name(self._ledger.only_model(self._suitable)) or self._device


def _is_whole(ask: ContainerRequest) -> bool:
    return ask.percent == 100 or ask.cores == 100


def _sum(values: Ints, where: Mask) -> int:
    return int(values[where].sum())


def _one(device: str) -> str:
    return f"an {device}" if device == "NPU" else f"a {device}"


def _selected(selector: GpuSelector, device: str) -> str:
    if selector == GpuSelector(use_models=selector.use_models):
        return f"a GPU of type {wording.listed(selector.use_models[:5], ' or ')[:100]}"
    return f"{_one(device)} of the type, id and mode that its annotations allow"
