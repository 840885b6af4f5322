"""Finds devices for all of a pod's claims on one node, by backtracking.

It finds the solution that kube-scheduler would: requests in order, options in order, devices in
order. It gets there sooner by skipping choices that cannot succeed.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from scheduler.devices.dra.allocator.devices import Consumption, Device
from scheduler.devices.dra.allocator.errors import AllocationError, SearchLimitError
from scheduler.devices.dra.allocator.reach import Candidate, Reach
from scheduler.devices.dra.allocator.requests import MOST_DEVICES, Option, Wanted
from scheduler.devices.dra.allocator.supply import Supply
from scheduler.devices.dra.allocator.used import Hold, Used

MOST_STEPS = 100_000
"""How often one search may look at a device."""

_Values = frozenset[tuple[str, object]]
_Seen = tuple[_Values | None, ...]
"""For each constraint of a claim, the values that all its devices have, or that any has."""
_Step = Iterator["_Step | None"]
"""Makes each possible choice in turn and yields what follows it. None means that all is chosen."""


class Grant(NamedTuple):
    option: Option
    device: Device
    consumption: Consumption

    @property
    def hold(self) -> Hold | None:
        """None for administrative access."""
        if self.option.admin_access:
            return None
        return Hold(self.device.id, self.consumption if self.device.shared else None)


Solution = tuple[tuple[Grant, ...], ...]
"""The grants of each claim."""


def solve(
    claims: Sequence[Wanted],
    reach: Reach,
    used: Used,
    spend: Callable[[int], None] | None = None,
) -> Solution | None:
    """None if the claims do not fit. It changes nothing.

    `spend` is told how many devices were looked at. Raises `AllocationError` if a selector fails
    on a free device that comes before the solution, and `SearchLimitError`.
    """
    search = _Search(claims, reach, used)
    try:
        return search.run()
    finally:
        if spend:
            spend(search.steps)


class _Search:
    def __init__(self, claims: Sequence[Wanted], reach: Reach, used: Used) -> None:
        self.steps = 0
        self._claims, self._reach = claims, reach
        self._supply = Supply(used)
        self._requests = [(at, each) for at, claim in enumerate(claims) for each in claim.requests]
        self._grants: list[list[Grant]] = [[] for _ in claims]
        self._chosen: Counter[Device] = Counter()
        self._candidates = {
            option: self._supply.suitable(option, reach)
            for _, options in self._requests
            for option in options
        }
        self._no_errors = not any(c.error for each in self._candidates.values() for c in each)
        self._likeness: dict[Device, Hashable] | None = None
        self._dead_ends: set[Hashable] = set()
        self._narrowed: dict[tuple[Option, _Seen], list[Candidate]] = {}

    def run(self) -> Solution | None:
        for option in self._candidates:
            errors = (c.error for c in self._candidates[option] if option.count is None)
            if error := next(filter(None, errors), ""):
                raise AllocationError(error)
        stack = [self._request(0, ())]
        while stack:
            for following in stack[-1]:
                if following is None:
                    return tuple(map(tuple, self._grants))
                stack.append(following)
                break
            else:
                stack.pop()
        return None

    def _request(self, at: int, seen: _Seen) -> _Step:
        if at == len(self._requests):
            yield None
            return
        claim, options = self._requests[at]
        if at == 0 or self._requests[at - 1][0] != claim:
            seen = (None,) * len(self._claims[claim].constraints)
        if self._dead_ends and self._state(at, seen) in self._dead_ends:
            return
        if self._no_errors and at + 1 < len(self._requests) and not self._may_be_met(at, seen):
            return
        for option in options:
            candidates = self._open(claim, option, seen)
            count = option.count or len(candidates)
            if 0 < count <= MOST_DEVICES - len(self._grants[claim]):
                yield self._device(at, option, candidates, count, seen)
        self._dead_ends.add(self._state(at, seen))

    def _state(self, at: int, seen: _Seen) -> Hashable:
        """All that bears on the requests from this one on. The order of the choices does not."""
        grants = Counter(
            (
                claim == self._requests[at][0],
                each.device,
                each.consumption,
                each.option.admin_access,
            )
            for claim, grants in enumerate(self._grants)
            for each in grants
        )
        return at, seen, frozenset(grants.items())

    def _device(
        self, at: int, option: Option, candidates: Sequence[Candidate], count: int, seen: _Seen
    ) -> _Step:
        """Choose the next of the `count` devices that an option still needs."""
        claim, failed = self._requests[at][0], set[Hashable]()
        pruned = self._no_errors or option.count is None
        for index in range(len(candidates) - (count - 1 if pruned else 0)):
            candidate, device = candidates[index], candidates[index].device
            self._spend(1)
            if candidate.error:
                raise AllocationError(candidate.error)
            if failed and self._like(device) in failed:
                continue
            after = self._constrained(claim, option, device, seen)
            if after is None or not self._supply.allows(option, candidate):
                continue
            self._choose(claim, option, candidate, 1)
            if count > 1:
                yield self._device(at, option, candidates[index + 1 :], count - 1, after)
            else:
                yield self._request(at + 1, after)
            self._choose(claim, option, candidate, -1)
            failed.add(self._like(device))

    def _open(self, claim: int, option: Option, seen: _Seen | None) -> Sequence[Candidate]:
        """The devices that the option could get now. `All` gets every one of them, or none."""
        suitable = candidates = self._candidates[option]
        if seen and any(seen) and self._no_errors:
            if (option, seen) not in self._narrowed:
                self._spend(len(candidates))
                self._narrowed[option, seen] = [
                    each
                    for each in candidates
                    if self._constrained(claim, option, each.device, seen)
                ]
            candidates = self._narrowed[option, seen]
        self._spend(len(candidates))
        own = {grant.device for grant in self._grants[claim] if not grant.device.shared}
        allows = self._supply.allows
        free = [each for each in candidates if each.device not in own and allows(option, each)]
        if option.count is None and (self._reach.problems or len(free) < len(suitable)):
            return ()
        return free

    def _may_be_met(self, first: int, seen: _Seen) -> bool:
        """Whether there are enough devices for the remaining requests that need the same ones."""
        needed: Counter[frozenset[Device]] = Counter()
        for claim, options in self._requests[first:]:
            known = seen if claim == self._requests[first][0] else None
            found = [(option, self._open(claim, option, known)) for option in options]
            found = [(option, each) for option, each in found if len(each) >= (option.count or 1)]
            if not found:
                return False
            devices = frozenset(each.device for _, candidates in found for each in candidates)
            if not any(o.admin_access for o, _ in found) and not any(d.shared for d in devices):
                needed[devices] += min(option.count or 1 for option, _ in found)
        return all(count <= len(devices) for devices, count in needed.items())

    def _constrained(self, claim: int, option: Option, device: Device, seen: _Seen) -> _Seen | None:
        """What the constraints have seen once the device is added; None if it breaks one."""
        if not option.constraints:
            return seen
        after = list(seen)
        for at in option.constraints:
            attribute, distinct = self._claims[claim].constraints[at]
            values, before = device.values(attribute), seen[at]
            if before is not None and values:
                if values.isdisjoint(before) != distinct:
                    return None
                values = values | before if distinct else values & before
            if not values:
                return None
            after[at] = values
        return tuple(after)

    def _choose(self, claim: int, option: Option, candidate: Candidate, sign: int) -> None:
        self._supply.choose(option, candidate, sign)
        self._chosen[candidate.device] += sign
        if sign > 0:
            self._grants[claim].append(Grant(option, candidate.device, candidate.consumption))
        else:
            self._grants[claim].pop()

    def _like(self, device: Device) -> Hashable:
        """Equal for devices that could swap places in any solution. If one fails, so do all."""
        if self._chosen[device] or not self._no_errors:
            return device
        if self._likeness is None:
            uses: dict[Device, list[object]] = {}
            for option, candidates in self._candidates.items():
                for each in candidates:
                    uses.setdefault(each.device, []).append(
                        (option, each.consumption, each.tainted)
                    )
            self._likeness = {each: self._traits(each, tuple(uses[each])) for each in uses}
        return self._likeness[device]

    def _traits(self, device: Device, uses: Hashable) -> Hashable:
        attributes = [each.attribute for claim in self._claims for each in claim.constraints]
        return (
            uses,
            tuple(map(device.values, attributes)),
            device.counters and (device.driver, device.pool, device.counters),
            self._supply.held_before(device),
            device.shared and tuple((name, c.value) for name, c in device.spec.capacity.items()),
        )

    def _spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MOST_STEPS:
            raise SearchLimitError(
                "its requests and constraints allow too many combinations of devices to try"
            )
