"""Chooses a pod's devices together with those of the pods that will follow it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from scheduler.devices.dra.allocator.bounds import most_copies
from scheduler.devices.dra.allocator.errors import AllocationError, SearchLimitError
from scheduler.devices.dra.allocator.requests import options_of
from scheduler.devices.dra.allocator.search import Solution
from scheduler.devices.dra.fit import Fit, Fits
from scheduler.devices.dra.host import Host
from scheduler.devices.dra.inventory import Inventory
from scheduler.devices.dra.requests import Needs

_REST_FOR = 20.0
"""After a search that was too long, no other is made for the same claims for so many seconds."""


class LookAhead:
    def __init__(self, host: Host, inventory: Inventory, fits: Fits) -> None:
        self._following: Sequence[Needs] = ()
        self._host = host
        self._inventory = inventory
        self._fits = fits

    @contextmanager
    def expecting(self, following: Sequence[Needs]) -> Iterator[None]:
        self._following = following
        try:
            yield
        finally:
            self._following = ()

    def matters(self, needs: Sequence[Needs]) -> bool:
        """It does not if all the devices that they could get are as good as each other."""
        distinct = [each for each in dict.fromkeys(needs) if each.claims or each.extended]
        claims = [claim for each in distinct for claim in each.claims]
        options = options_of(claims)
        if len(distinct) > 1 or len(options) > 1 or any(claim.constraints for claim in claims):
            return True
        return any(self._fits[each].devices_differ() for each in distinct)

    def improved(self, fit: Fit, row: int, solution: Solution) -> Solution:
        """The solution that leaves room on the node for as many following pods as are found."""
        devices, used = self._inventory.reach(row), self._inventory.used
        claims, left_out = fit.claims_on(row), set[Needs]()
        for needs in self._following:
            if needs in left_out or self._host.now < fit.looks_ahead_from:
                continue
            found = None
            try:
                more = (*claims, *self._fits[needs].claims_on(row))
                if most_copies(more, devices, used):
                    found = fit.solve_within(more, devices)
            except SearchLimitError:
                fit.looks_ahead_from = self._host.now + _REST_FOR
            except AllocationError:
                pass
            if found:
                claims, solution = more, found[: len(solution)]
            else:
                left_out.add(needs)
        return solution
