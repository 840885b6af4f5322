"""Keeps bursts cheap: minor writes are folded together, and big groups are reread less often."""

from pyroclast.kube.deferral import Deferral
from pyroclast.kube.workqueue import WorkQueue

_SECONDS_PER_POD = 1e-4
_TICK = 0.002
"""The shortest wait that is worth a timer."""


class Coalescer:
    """Holds back a write that is not urgent, so that the changes soon after it share it."""

    def __init__(self, window: float, deferral: Deferral) -> None:
        self._window = window
        self._deferral = deferral
        self._due: dict[str, float] = {}

    def wait(self, key: str, now: float, *, prompt: bool = False) -> float:
        """Seconds until `key` should be written. The window starts at the first call for that key.

        A `prompt` write skips the window, and waits only in a rush.
        """
        left = self._due.setdefault(key, now + self._window) - now
        return left if left >= _TICK and not prompt else self._deferral.wait(key)

    def settle(self, key: str) -> None:
        """Nothing is left to write for `key`."""
        self._due.pop(key, None)
        self._deferral.settle(key)


def revisit(work: WorkQueue, key: str, pods: int) -> None:
    """Queue `key` after a change to one of its `pods`, which will all be read again.

    The delay grows with the number of pods, as the cost of reading them does. So a burst of changes
    takes a fixed share of a core, whatever the group's size.
    """
    if (delay := min(pods * _SECONDS_PER_POD, 5.0)) < _TICK:
        work.add(key)
    else:
        work.add_after(key, delay)


def soonest(*delays: float | None) -> float | None:
    return min((max(delay, _TICK) for delay in delays if delay is not None), default=None)
