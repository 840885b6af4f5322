"""What is allocated, by device ID. It needs no slices, so it stays right while they change."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pyroclast.api.resource_claims import Allocation
from scheduler.devices.dra.allocator.devices import Consumption, exact


class Hold(NamedTuple):
    """One device, or a share of one, that a claim keeps from the others."""

    device: str
    share: Consumption | None = None
    """None for the whole device."""


def holds_of(allocation: Allocation) -> tuple[Hold, ...]:
    """Administrative access keeps nothing from the others. Raises `QuantityError`."""
    return tuple(
        Hold(
            each.id,
            tuple((name, exact(value)) for name, value in each.consumed_capacity.items())
            if each.share_id
            else None,
        )
        for each in allocation.devices.results
        if not each.admin_access
    )


class Used:
    """Holds are counted, so a device that two claims hold is free only once both let go."""

    def __init__(self, holds: Iterable[Hold] = ()) -> None:
        self.whole: dict[str, int] = {}
        """How many claims hold all of each device."""
        self.shares: dict[str, int] = {}
        """How many shares of each device are held."""
        self._consumed: dict[str, dict[str, int]] = {}
        self.add(holds)

    def add(self, holds: Iterable[Hold], sign: int = 1) -> None:
        """With a `sign` of -1, it takes back holds that were added."""
        for device, share in holds:
            counts = self.whole if share is None else self.shares
            counts[device] = counts.get(device, 0) + sign
            if share is not None:
                consumed = self._consumed.setdefault(device, {})
                for name, value in share:
                    consumed[name] = consumed.get(name, 0) + value * sign
            if not counts[device]:
                del counts[device]
                if share is not None:
                    del self._consumed[device]

    def in_use(self, device: str) -> bool:
        return device in self.whole or device in self.shares

    def consumed(self, device: str) -> Mapping[str, int]:
        return self._consumed.get(device, {})
