"""In a rush the API server is the bottleneck, so writes that start no pod stand back."""

import asyncio
from collections.abc import Callable
from itertools import islice, takewhile

_LOOK_EVERY = 0.01
_AT_A_TIME = 4
"""After a rush, so many keys are woken at each look. New work then never queues behind them all."""


class Deferral:
    """Holds keys while `rushed`, though never for longer than `longest`, and then wakes them."""

    def __init__(
        self, rushed: Callable[[], bool], wake: Callable[[str], None], longest: float = 10.0
    ) -> None:
        self._rushed = rushed
        self._wake = wake
        self._longest = longest
        self._held: dict[str, float] = {}
        """Until when at the latest, soonest first."""
        self._released: set[str] = set()
        self._looking = False

    def wait(self, key: str) -> float:
        """At most how many seconds the key's write must wait. It is woken when its time comes."""
        if key in self._released or not self._rushed():
            return 0.0
        self._held.setdefault(key, asyncio.get_running_loop().time() + self._longest)
        self._look_again()
        return self._longest

    def settle(self, key: str) -> None:
        """Nothing is left to write for `key`."""
        self._held.pop(key, None)
        self._released.discard(key)

    def _look_again(self) -> None:
        if self._held and not self._looking:
            self._looking = True
            asyncio.get_running_loop().call_later(_LOOK_EVERY, self._look)

    def _look(self) -> None:
        now = asyncio.get_running_loop().time()
        due = list(takewhile(lambda key: self._held[key] <= now, self._held))
        if not due and not self._rushed():
            due = list(islice(self._held, _AT_A_TIME))
        for key in due:
            del self._held[key]
            self._released.add(key)  # or the rush that these make would hold most of them again
            self._wake(key)
        self._looking = False
        self._look_again()
