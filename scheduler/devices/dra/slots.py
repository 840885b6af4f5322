"""Bounds how many pods a node's devices could serve, from how much of each class is free.

Selectors count only in which nodes suit a request. Shared claims may need nothing new, and devices
that several nodes reach may come free anywhere, so neither sets a bound.
"""

from collections.abc import Iterator

import numpy as np

from scheduler.arrays import EVERY_ROW, Ints, Mask, Scores
from scheduler.devices.dra.allocator.devices import UNIT
from scheduler.devices.dra.allocator.requests import requests_of
from scheduler.devices.dra.allocator.used import Hold
from scheduler.devices.dra.fit import COPIES, Fits
from scheduler.devices.dra.holdings import Assignment, least_charge
from scheduler.devices.dra.inventory import Inventory
from scheduler.devices.dra.requests import Request
from scheduler.devices.dra.totals import ANY_DEVICE, PLENTY, Totals
from scheduler.devices.kind import Usage

_BOUNDS = 4
"""A need is so many pairs of a column and an amount."""
_THOUSANDTH = UNIT // 1000


def usage_of(assignment: Assignment) -> Iterator[tuple[str, Usage]]:
    """Whole devices, and thousandths of a capacity. A capacity has the ID `device#name`."""
    for holding in assignment:
        for device, share in holding.holds:
            if share is None:
                yield device, (1, 0)
            for name, value in share or ():
                yield f"{device}#{name}", (0, -(-value // _THOUSANDTH))


def as_holds(device: str, usage: Usage) -> list[Hold]:
    device, _, dimension = device.partition("#")
    if not any(usage):
        return []
    return [Hold(device, ((dimension, usage[1] * _THOUSANDTH),) if dimension else None)]


class ClassSlots:
    """A state is by node and by the columns of `Totals`."""

    def __init__(self, inventory: Inventory, totals: Totals, fits: Fits) -> None:
        self._inventory = inventory
        self._totals = totals
        self._fits = fits

    def state(self, rows: Ints, *, empty: bool = False) -> Scores:
        return self._totals.bounds(rows, empty=empty).astype(float)

    def give_back(self, state: Scores, row: int, device: str, usage: Usage) -> None:
        name, _, dimension = device.partition("#")
        own = self._inventory.reach(row).own
        if not (any(usage) and name in own.by_id):
            return
        found = own.by_id[name][0]
        if found.counters and sum(usage) > 0:  # the devices that overlap it may come free too
            state[:] = np.maximum(state, self.state(np.array([row]), empty=True)[0, : len(state)])
            return
        for column, counted, size in self._totals.of_devices(own)[name]:
            if column >= len(state):
                continue
            if not dimension:
                more = PLENTY if found.shared and not counted else size
                state[column] += more if usage[0] > 0 else -size
            elif counted == dimension:
                state[column] += -(-usage[1] // 1000)

    def suitable_nodes(self, request: Request) -> Mask:
        suitable: Mask = self._fits[request.own].empty[EVERY_ROW][:, COPIES] > 0
        return suitable

    def need(self, request: Request) -> tuple[int, ...]:
        requests = requests_of(request.own.claims)
        devices = sum(
            min(0 if each.admin_access else each.count or 1 for each in options)
            for options in requests
        )
        if not devices:
            return ()
        charge = least_charge(request.own.claims)
        columns = self._totals.columns
        pairs = [(columns[name], min(PLENTY, v)) for name, v in charge.items() if name in columns]
        pairs += [(ANY_DEVICE, devices)] * _BOUNDS
        return tuple([number for pair in pairs[:_BOUNDS] for number in pair])

    def slots(self, state: Scores, needs: Scores) -> Scores:
        columns, amounts = needs[:, ::2].astype(np.int64), needs[:, 1::2]
        free = np.where(columns < state.shape[1], state.take(columns, axis=1, mode="clip"), 0)
        slots: Scores = np.floor(free / amounts).min(axis=2).clip(0)
        return np.where((free >= PLENTY).all(axis=2), np.inf, slots)
