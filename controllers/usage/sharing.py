"""Bills once the GPUs of a ResourceClaim that several pods may use.

At each moment, the pod that pays is the one that started first among those that run. That follows
from the pods' timestamps alone, so it does not matter in which order their changes are seen.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import NamedTuple

from pyroclast.usage.record import Charge, ClaimUser, SharedClaim

_REMEMBERED = 900
"""Seconds for which a pod that has ended can still change who paid."""


class Span(NamedTuple):
    start: int
    end: int | None
    """None while the pod runs."""


Shift = Callable[[Charge, Span | None, Span | None], None]
"""Is told the time for which a pod has paid so far, and the time for which it pays instead."""


class SharedClaims:
    """Claims and pods go by the ends of their UIDs."""

    def __init__(self, stored: dict[str, SharedClaim], shift: Shift) -> None:
        self._claims = deepcopy(stored)
        self._shift = shift
        self._of_pod: dict[str, list[str]] = {}
        """For the pods that have not ended."""
        for key, claim in self._claims.items():
            for pod in (pod for pod, user in claim.users.items() if user.end is None):
                self._of_pod.setdefault(pod, []).append(key)

    def running(self) -> Iterator[Charge]:
        for claim in self._claims.values():
            yield from (charge for charge, span in _paid(claim).values() if span.end is None)

    def use(self, pod: str, charges: Mapping[str, Charge], start: int) -> None:
        """Say what the pod would pay for each of its claims. `start` is 0 until it has started."""
        for key, charge in charges.items():
            with self._changing(key) as claim:
                if pod not in claim.users:
                    self._of_pod.setdefault(pod, []).append(key)
                claim.users[pod] = ClaimUser(charge, start)

    def start(self, pod: str, at: int) -> None:
        for key in self._of_pod.get(pod, ()):
            with self._changing(key) as claim:
                claim.users[pod].start = at

    def end(self, pod: str, at: int) -> list[tuple[Charge, int]]:
        """Returns what it has paid for, and since when."""
        paid = []
        for key in self._of_pod.pop(pod, ()):
            with self._changing(key) as claim:
                claim.users[pod].end = at
            if own := _paid(claim).get(pod):
                paid.append((own[0], own[1].start))
        return paid

    def checkpoint(self, now: int) -> dict[str, SharedClaim]:
        for key, claim in list(self._claims.items()):
            paid = _paid(claim)
            for pod, user in list(claim.users.items()):
                if user.end is not None and user.end < now - _REMEMBERED:
                    claim.paid_until = max(claim.paid_until, user.end if pod in paid else 0)
                    del claim.users[pod]
            if not claim.users:
                del self._claims[key]
        return deepcopy(self._claims)

    @contextmanager
    def _changing(self, key: str) -> Iterator[SharedClaim]:
        before = _paid(claim := self._claims.setdefault(key, SharedClaim()))
        yield claim
        after = _paid(claim)
        for pod in before | after:
            old, new = before.get(pod), after.get(pod)
            if old and new and old[0] == new[0]:
                if old != new:
                    self._shift(old[0], old[1], new[1])
                continue
            if old:
                self._shift(old[0], old[1], None)
            if new:
                self._shift(new[0], None, new[1])


def _paid(claim: SharedClaim) -> dict[str, tuple[Charge, Span]]:
    """By pod, the time for which it pays, if there is any."""
    paid, until = {}, claim.paid_until
    for pod, user in sorted(claim.users.items(), key=lambda each: (each[1].start, each[0])):
        start = max(user.start, until)
        if user.start and start < (math.inf if user.end is None else user.end):
            paid[pod] = user.charge, Span(start, user.end)
            if user.end is None:
                break
            until = user.end
    return paid
