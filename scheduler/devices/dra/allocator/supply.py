"""What is left of a node's devices during one search: all that is neither allocated nor chosen."""

from collections import Counter
from collections.abc import Hashable, Sequence

from scheduler.devices.dra.allocator.devices import CounterKey, Device
from scheduler.devices.dra.allocator.reach import Candidate, Pool, Reach
from scheduler.devices.dra.allocator.requests import Option
from scheduler.devices.dra.allocator.used import Hold, Used


class Supply:
    def __init__(self, used: Used) -> None:
        self._used = used
        self._chosen = Used()
        self._counters: dict[tuple[str, str], Counter[CounterKey]] = {}

    def is_taken(self, device: Device) -> bool:
        """Shares count too, if the driver has since stopped sharing the device."""
        if device.id in self._used.whole or device.id in self._chosen.whole:
            return True
        return not device.shared and device.id in self._used.shares

    def suitable(self, option: Option, reach: Reach) -> Sequence[Candidate]:
        """As in kube-scheduler, `All` leaves out a shared device that has too little left."""
        candidates = reach.candidates(option)
        return candidates if option.count else [c for c in candidates if self.has_room(c)]

    def allows(self, option: Option, candidate: Candidate) -> bool:
        """A device that a selector fails on passes while it is free, so that the error is seen."""
        device = candidate.device
        if not option.admin_access and self.is_taken(device):
            return False
        if candidate.error:
            return True
        if candidate.tainted or (device.shared and not self.has_room(candidate)):
            return False
        if not self._needs_counters(device):
            return True
        left = self.counters(device, candidate.pool)
        return all(value <= left[key] for key, value in device.counters)

    def has_room(self, candidate: Candidate) -> bool:
        return candidate.device.has_room(candidate.consumption, self.consumed(candidate.device))

    def consumed(self, device: Device) -> dict[str, int]:
        consumed = dict(self._used.consumed(device.id))
        for name, value in self._chosen.consumed(device.id).items():
            consumed[name] = consumed.get(name, 0) + value
        return consumed

    def held_before(self, device: Device) -> Hashable:
        """Equal for devices of which the same was allocated before the search."""
        used, key = self._used, device.id
        return key in used.whole, key in used.shares, tuple(used.consumed(key).items())

    def counters(self, device: Device, pool: Pool) -> Counter[CounterKey]:
        """What is left of the counters of the device's pool."""
        if (left := self._counters.get((device.driver, device.pool))) is None:
            left = self._counters[device.driver, device.pool] = Counter(pool.counters)
            for each in pool.devices:
                if each.counters and self._used.in_use(each.id):
                    left.subtract(dict(each.counters))
        return left

    def choose(self, option: Option, candidate: Candidate, sign: int) -> None:
        """Take the device (+1), or undo the last choice (-1)."""
        device = candidate.device
        holds = []
        if device.shared or not option.admin_access:
            holds = [Hold(device.id, candidate.consumption if device.shared else None)]
        if sign < 0:
            self._chosen.add(holds, -1)
        if self._needs_counters(device):
            left = self.counters(device, candidate.pool)
            for key, value in device.counters:
                left[key] -= value * sign
        if sign > 0:
            self._chosen.add(holds)

    def _needs_counters(self, device: Device) -> bool:
        """A shared device consumes its counters once, however many shares it has."""
        if not device.shared:
            return bool(device.counters)
        in_use = self._used.in_use(device.id) or self._chosen.in_use(device.id)
        return bool(device.counters) and not in_use
