"""Where claims fit. It is kept for each node, and worked out again only for nodes that change."""

from collections import deque
from collections.abc import Sequence
from functools import partial

import numpy as np

from pyroclast.api.resource_slices import DEVICE_CLASSES
from scheduler.arrays import EVERY_ROW, Mask
from scheduler.devices.dra import extended
from scheduler.devices.dra.allocator.bounds import UNLIMITED, most_copies
from scheduler.devices.dra.allocator.errors import AllocationError, SearchLimitError
from scheduler.devices.dra.allocator.reach import Reach
from scheduler.devices.dra.allocator.requests import Wanted, options_of, resolve
from scheduler.devices.dra.allocator.search import Solution, solve
from scheduler.devices.dra.allocator.used import Used
from scheduler.devices.dra.extended import Extended
from scheduler.devices.dra.host import Host
from scheduler.devices.dra.inventory import NONE_USED, ByRow, Inventory
from scheduler.devices.dra.plenty import Plenty
from scheduler.devices.dra.requests import Needs

COPIES, PREFERENCE, FAILS = range(3)
"""For each node: at most how many such pods fit, how early the options that the next would get
come in their `firstAvailable`, and whether a selector fails on a device that would be tried."""
_FEWEST_KEPT = 256
_MOST_OPTIONS = 8
_CELLS_KEPT = 2**20
_SEARCHES_GIVEN_UP, _WITHIN = 3, 60.0
"""After so many in so many seconds, the nodes that are left count as having no solution."""


class Fit:
    """For one `Needs`."""

    def __init__(self, host: Host, inventory: Inventory, plenty: Plenty, needs: Needs) -> None:
        self.now = ByRow(inventory, 3, partial(self._judge, inventory.used))
        self.empty = ByRow(inventory, 3, partial(self._judge, NONE_USED), empty=True)
        self._traits = ByRow(inventory, 3, self._find_traits, empty=True)
        self._host = host
        self._inventory = inventory
        self._plenty = plenty
        self._needs = needs
        self._extended: dict[tuple[Extended, ...], Wanted] = {}
        self.given_up = ""
        """Why a search was given up on some node, if one ever was."""
        self.looks_ahead_from = 0.0
        """Until then, its devices are not chosen together with those of other pods."""
        self._given_up_at: deque[float] = deque(maxlen=_SEARCHES_GIVEN_UP)
        self._spans_nodes = 0, False

    def claims_on(self, row: int) -> tuple[Wanted, ...]:
        """The last is for any extended resources that the node has no device plugin for.

        Raises `AllocationError`.
        """
        claims, asked = self._needs
        if not (
            asked and (asked := extended.needing_a_claim(asked, self._host.nodes.objects[row]))
        ):
            return claims
        if asked not in self._extended:
            classes = self._host.objects(DEVICE_CLASSES)
            self._extended[asked] = resolve(extended.claim_spec(asked), classes)
        return (*claims, self._extended[asked])

    def solve(self, row: int) -> Solution | None:
        try:
            claims = self.claims_on(row)
            if (solution := self._solve(claims, row, self._inventory.used)) is None:
                self._plenty.left_to_judge(claims, row)  # a pool may have run short
        except AllocationError:
            return None
        return solution

    def solve_within(self, claims: Sequence[Wanted], devices: Reach) -> Solution | None:
        """For some of the options, or some of a node's devices. Raises `AllocationError`."""
        return solve(claims, devices, self._inventory.used, self._spend)

    def spans_nodes(self) -> bool:
        """Whether its fit on a node can depend on other nodes.

        That is so if several nodes reach one of its devices, or if a selector fails on some node.
        """
        if self._spans_nodes[0] != (version := self._inventory.described):
            self._spans_nodes = version, bool(self._traits[EVERY_ROW][:, :2].any())
        return self._spans_nodes[1]

    def devices_differ(self) -> bool:
        """Whether some node has devices for it that overlap others in different ways."""
        return bool(self._traits[EVERY_ROW][:, 2].any())

    def error(self, nodes: Mask, *, even_if_taken: bool) -> str:
        """The error that a search on these nodes meets now, or else would if they were empty."""
        if even_if_taken and self.given_up and not self.now[EVERY_ROW][nodes, COPIES].any():
            return self.given_up
        if not self._traits[EVERY_ROW][:, 1].any():
            return ""
        failing = np.flatnonzero(nodes & (self.now[EVERY_ROW][:, FAILS] > 0))
        used = self._inventory.used
        if even_if_taken and not len(failing):
            empty = self.empty[EVERY_ROW][nodes]
            if not ((empty[:, COPIES] > 0) & (empty[:, FAILS] == 0)).any():
                failing, used = np.flatnonzero(nodes)[empty[:, FAILS] > 0], NONE_USED
        try:
            for row in failing[:1].tolist():
                self._solve(self.claims_on(row), row, used)
        except AllocationError as error:
            return str(error)
        return ""

    def _judge(self, used: Used, row: int) -> tuple[int, int, bool]:
        if self._host.nodes.objects[row] is None:
            return 0, 0, False
        self._host.pacer.spend(0.1)
        try:
            every_claim = self.claims_on(row)
        except AllocationError:
            return 0, 0, False
        devices = self._inventory.reach(row)
        claims = self._plenty.left_to_judge(every_claim, row)
        copies = most_copies(claims, devices, used)
        simple = is_one_device(claims) or (_is_one_request(claims) and not devices.own.has_counters)
        if not (copies and claims) or (copies < UNLIMITED and simple):
            return copies, 0, False
        try:
            solution = self._solve(claims, row, used)
        except AllocationError as error:
            # With other devices in use, the search may succeed before it meets the error.
            return (copies if used is NONE_USED else 0), 0, not isinstance(error, SearchLimitError)
        if solution is None:
            return 0, 0, False
        options = {grant.option for grants in solution for grant in grants}
        ranks = [_MOST_OPTIONS - each.rank for each in options if each.rank is not None]
        return copies, 100 * sum(ranks) // (_MOST_OPTIONS * len(ranks) or 1), False

    def _solve(self, claims: Sequence[Wanted], row: int, used: Used) -> Solution | None:
        times = self._given_up_at
        if len(times) == _SEARCHES_GIVEN_UP and self._host.now < times[0] + _WITHIN:
            raise SearchLimitError(self.given_up)
        try:
            return solve(claims, self._inventory.reach(row), used, self._spend)
        except SearchLimitError as error:
            self.given_up = str(error)
            times.append(self._host.now)
            raise

    def _spend(self, steps: int) -> None:
        self._host.pacer.spend(steps / 100)

    def _find_traits(self, row: int) -> tuple[bool, bool, bool]:
        inventory = self._inventory
        try:
            claims = self.claims_on(row) if row in inventory.reaches else ()
        except AllocationError:
            claims = ()
        options = options_of(claims)
        devices = inventory.reach(row)
        own = [each for option in options for each in devices.own.candidates(option)]
        common = [devices.common.matches(option) for option in options if devices.common.devices]
        counters = {tuple(sorted(value for _, value in each.device.counters)) for each in own}
        return (
            any(some for some, _ in common) or not all(inventory.is_local(c.device) for c in own),
            any(fails for _, fails in common) or any(each.error for each in own),
            len(counters) > 1,
        )


def _is_one_request(claims: Sequence[Wanted]) -> bool:
    """Whether any free devices that match will do, if they do not overlap."""
    options = options_of(claims)
    return len(options) == 1 and options[0].count is not None and not options[0].constraints


def is_one_device(claims: Sequence[Wanted]) -> bool:
    """Whether any free device that matches will do, so that no search is needed."""
    return _is_one_request(claims) and options_of(claims)[0].count == 1


class Fits:
    def __init__(self, host: Host, inventory: Inventory) -> None:
        self._host = host
        self._inventory = inventory
        self._plenty = Plenty(inventory)
        self._known: dict[Needs, Fit] = {}

    def __getitem__(self, needs: Needs) -> Fit:
        if (fit := self._known.get(needs)) is None:
            rows = max(len(self._inventory.changed_at), _FEWEST_KEPT)
            if len(self._known) >= max(_FEWEST_KEPT, _CELLS_KEPT // rows):
                del self._known[next(iter(self._known))]
            fit = self._known[needs] = Fit(self._host, self._inventory, self._plenty, needs)
        return fit

    def clear(self) -> None:
        self._known.clear()
