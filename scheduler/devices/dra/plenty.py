"""Tells when so many common devices are free that it cannot matter which of them are in use.

That is the rule for a large pool on the network. While it holds, a claim that takes or frees such a
device outdates no node, and wakes no waiting pod.
"""

from collections.abc import Sequence

from scheduler.devices.dra.allocator.bounds import most_copies
from scheduler.devices.dra.allocator.requests import Wanted, options_of
from scheduler.devices.dra.inventory import Inventory
from scheduler.devices.dra.node_devices import Section
from scheduler.devices.dra.requests import Request

_PLENTY = 256
"""More pods than a node runs."""


class Plenty:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._as_of = 0, 0
        self._known: dict[tuple[Section, tuple[Wanted, ...]], bool] = {}

    def left_to_judge(self, claims: Sequence[Wanted], row: int) -> Sequence[Wanted]:
        """The claims that might not fit on the node. Pools that may run short are noted."""
        devices = self._inventory.reach(row)
        common = devices.common
        if not common.devices:
            return claims
        wide = tuple([c for c in claims if any(map(common.candidates, options_of([c])))])
        if not wide:
            return claims
        mixed = any(devices.own.candidates(each) for each in options_of(wide))
        if mixed:
            self._inventory.scarce |= common.pools
        if mixed or not self._has_plenty(common, wide):
            return claims
        return [claim for claim in claims if claim not in wide]

    def _has_plenty(self, common: Section, claims: tuple[Wanted, ...]) -> bool:
        inventory = self._inventory
        if self._as_of != (now := (inventory.described, inventory.common_changes)):
            self._as_of, self._known = now, {}
        if (known := self._known.get((common, claims))) is None:
            options = options_of(claims)
            found = [each for option in options for each in common.candidates(option)]
            known = self._known[common, claims] = (
                all(each.count and each.rank is None and not each.constraints for each in options)
                and not any(each.error for each in found)
                and most_copies(claims, common, inventory.used) >= _PLENTY * len(options)
            )
            if not known:
                inventory.scarce |= {f"{each.device.driver}/{each.device.pool}" for each in found}
        return known


def is_predictable(request: Request, inventory: Inventory) -> bool:
    """A pod's fit depends on other nodes if it shares a node's devices or needs scarce ones."""
    for entry in request.entries:
        options = options_of([entry.wanted]) if entry.wanted else []
        sections = (s for s in inventory.common_sections() if any(s.matches(o)[0] for o in options))
        pools = {pool for section in sections for pool in section.pools}
        if pools & inventory.scarce or (entry.shared and not pools):
            return False
    return True
