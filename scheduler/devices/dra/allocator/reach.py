"""The devices that one node can use, and those of them that suit a request."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from scheduler.devices.dra.allocator.capacity import consumption
from scheduler.devices.dra.allocator.devices import Consumption, CounterKey, Device
from scheduler.devices.dra.allocator.requests import Option


class Pool(NamedTuple):
    """The newest generation of a pool's slices."""

    devices: tuple[Device, ...]
    counters: dict[CounterKey, int]
    problem: str
    """Why none of its devices can be allocated, if that is so."""


class Candidate(NamedTuple):
    device: Device
    pool: Pool
    consumption: Consumption
    tainted: bool = False
    """Whether it has a taint that the request does not tolerate."""
    error: str = ""
    """Set if a selector fails on the device, so that it is unknown whether it matches."""


class Reach:
    """It never changes. `Pools.reach` makes a new one."""

    def __init__(self, devices: Sequence[tuple[Device, Pool]], problems: Sequence[str]) -> None:
        self.devices = tuple(device for device, _ in devices)
        """In the order in which they are tried."""
        self.problems = tuple(problems)
        """A sentence for each pool of the node that is incomplete or invalid."""
        self._pools = [pool for _, pool in devices]
        self._candidates: WeakKeyDictionary[Option, list[Candidate]] = WeakKeyDictionary()

    def candidates(self, option: Option) -> Sequence[Candidate]:
        """The devices that match the selectors and are large enough, whether free or not."""
        if (found := self._candidates.get(option)) is not None:
            return found
        found = []
        for device, pool in zip(self.devices, self._pools, strict=True):
            verdict = option.judge(device)
            if isinstance(verdict, str):
                found.append(Candidate(device, pool, (), error=verdict))
            elif verdict and (consumed := consumption(device, option.capacity)) is not None:
                tolerated = all(taint.tolerated_by(option.tolerations) for taint in device.taints)
                found.append(Candidate(device, pool, consumed, not tolerated))
        self._candidates[option] = found
        return found
