"""A node's devices, split into its own and those that it has in common with other nodes.

All the nodes that reach the same common devices share one `Section` for them. So a large pool on
the network is judged once, and not once for each node.
"""

from collections.abc import Sequence
from functools import cached_property
from weakref import WeakKeyDictionary, WeakValueDictionary

from scheduler.devices.dra.allocator.devices import Device
from scheduler.devices.dra.allocator.reach import Candidate, Pool, Reach
from scheduler.devices.dra.allocator.requests import Option


def pool_of(device: str) -> str:
    return device.rpartition("/")[0]


class Section(Reach):
    def __init__(self, devices: Sequence[tuple[Device, Pool]]) -> None:
        super().__init__(devices, ())
        self.by_id = {device.id: (device, pool) for device, pool in devices}
        self.pools = frozenset(map(pool_of, self.by_id))
        self.has_counters = any(device.counters for device in self.devices)
        self._matches: WeakKeyDictionary[Option, tuple[bool, bool]] = WeakKeyDictionary()

    def matches(self, option: Option) -> tuple[bool, bool]:
        """Whether the option has candidates here, and whether a selector fails on one."""
        if option not in self._matches:
            found = self.candidates(option)
            self._matches[option] = bool(found), any(each.error for each in found)
        return self._matches[option]


_EMPTY = Section(())
_common: WeakValueDictionary[tuple[Device, ...], Section] = WeakValueDictionary()


class NodeDevices(Reach):
    def __init__(self, whole: Reach) -> None:
        super().__init__((), whole.problems)
        self.devices = whole.devices
        own: list[tuple[Device, Pool]] = []
        common: list[tuple[Device, Pool]] = []
        for each in zip(whole.devices, whole._pools, strict=True):
            (own if each[0].access.node_name or each[0].counters else common).append(each)
        self.own = Section(own) if own else _EMPTY
        """A device that consumes counters is listed here, whichever nodes reach it."""
        key = tuple([device for device, _ in common])
        self.common = _common.get(key) or _common.setdefault(key, Section(common))

    def find(self, device: str) -> tuple[Device, Pool] | None:
        return self.own.by_id.get(device) or self.common.by_id.get(device)

    def candidates(self, option: Option) -> Sequence[Candidate]:
        own = self.own.candidates(option)
        common = self.common.candidates(option) if self.common.devices else ()
        if not (own and common):
            return own or common
        return sorted((*own, *common), key=lambda each: self._positions[each.device])

    @cached_property
    def _positions(self) -> dict[Device, int]:
        return {device: at for at, device in enumerate(self.devices)}
