"""At most how many pods a node's GPUs could take, for many different requests at once."""

from collections.abc import Sequence

import numpy as np

from scheduler.arrays import EVERY_ROW, Ints, Mask, Scores
from scheduler.devices.kind import Usage
from scheduler.devices.vgpu.ledger import GpuLedger
from scheduler.devices.vgpu.requests import CardRequest

_PLUGIN, _SIZE, _MEMORY, _CORES, _SLOTS, _TENANTS = range(6)
"""The fields of a GPU's state: its device plugin, its memory, and what is free or in use."""


class GpuSlots:
    """A *state* is an array by node, field and GPU. The engine keeps states, and reads none."""

    def __init__(self, ledger: GpuLedger) -> None:
        self._ledger = ledger

    def state(self, rows: Ints, *, empty: bool = False) -> Scores:
        """The GPUs of these nodes as they are now, or with no pod on them."""
        ledger = self._ledger
        state = np.empty((len(rows), 6, ledger.memory.shape[1]))
        state[:, _PLUGIN] = ledger.speaks[rows, None]
        state[:, _SIZE] = ledger.memory[rows]
        state[:, _MEMORY] = state[:, _SIZE] if empty else ledger.free_memory[rows]
        state[:, _CORES] = 100 if empty else ledger.free_cores[rows]
        state[:, _TENANTS] = 0 if empty else ledger.tenants[rows]
        state[:, _SLOTS] = ledger.slots[rows] - state[:, _TENANTS]
        return state

    def give_back(self, state: Scores, row: int, device: str, usage: Usage) -> None:
        """Add some memory, cores and slots of one GPU to one node's state."""
        if (column := self._ledger.column(row, device)) is not None:
            state[_MEMORY:, column] += (*usage, -usage[2])

    def suitable_nodes(self, request: CardRequest) -> Mask:
        """The nodes that have a GPU which the pod's selectors allow."""
        served = self._ledger.served(request, EVERY_ROW)
        allowed = self._ledger.eligible(request, EVERY_ROW).any(axis=1)
        return np.where(served, allowed, request.plain)

    def need(self, request: CardRequest) -> tuple[int, ...]:
        """The request as numbers. Its largest container stands for all of them."""
        if not request.containers:
            return ()
        main = max(request.conditions, key=lambda c: (c.number, c.percent, c.memory, c.cores))
        plugin = self._ledger.number_of(request.dialect)
        most_per_gpu = 1 if request.shuns and len(request.containers) == 1 else 2**31
        sizes = main.number, main.memory, main.percent, main.cores
        return plugin, request.plain, *sizes, most_per_gpu

    def slots(self, state: Scores, needs: Sequence[Sequence[int]] | Scores) -> Scores:
        """An upper bound for each node and need."""
        plugin, plain, number, memory, percent, cores, most = np.asarray(needs).T[:, :, None]
        served = state[:, _PLUGIN, :1] == plugin.T
        elsewhere = np.where(plain.T, np.inf, 0)
        if not served.any():
            return elsewhere.repeat(len(state), axis=0)
        size, free_memory, free_cores, free_slots, tenants = (
            state[:, None, field] for field in range(_SIZE, 6)
        )
        if percent.any():
            memory = np.where(memory > 0, memory, np.maximum(np.floor(size * percent / 100), 1))
        usable = np.where((free_cores > 0) & (size > 0), free_slots, 0)
        each = np.minimum(np.minimum(free_memory / memory, most), usable)
        if cores.any():
            each = np.minimum(each, np.where(cores > 0, free_cores / np.maximum(cores, 1), np.inf))
            each = np.where((cores == 100) & (tenants > 0), 0, each)
        pods = _on_different_gpus(np.floor(np.maximum(each, 0)), number)
        return np.where(served, pods, elsewhere)


def _on_different_gpus(slices: Scores, number: Scores) -> Scores:
    """How many pods get `number` slices each, if no pod may have two slices of one GPU.

    The j GPUs with the most slices give each pod at most j, so the others must give the rest.
    """
    if (number == 1).all():
        total: Scores = slices.sum(axis=2)
        return total
    gpus = slices.shape[2]
    the_rest = number - np.arange(gpus - 1, -1, -1)
    given = np.sort(slices, axis=2).cumsum(axis=2)
    bounds = np.where(the_rest > 0, given / np.maximum(the_rest, 1), np.inf)
    pods: Scores = np.floor(bounds.min(axis=2)) * (gpus >= number.T)
    return pods
