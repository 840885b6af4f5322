"""Keeps bursts cheap: minor writes are folded together, and big groups are reread less often."""

_SECONDS_PER_POD = 1e-4


class Coalescer:
    """Holds back a write that is not urgent, so that the changes soon after it share it."""

    def __init__(self, window: float) -> None:
        self._window = window
        self._due: dict[str, float] = {}

    def wait(self, key: str, now: float) -> float:
        """Seconds until `key` should be written, counted from the first time of asking."""
        return max(0.0, self._due.setdefault(key, now + self._window) - now)

    def settle(self, key: str) -> None:
        """Nothing is left to write for `key`."""
        self._due.pop(key, None)


def breather(pods: int) -> float:
    """How long pod changes may gather before all `pods` are read again.

    It grows as that reading does, so a burst takes a fixed share of a core at any size.
    """
    return min(pods * _SECONDS_PER_POD, 5.0)


def soonest(*delays: float | None) -> float | None:
    return min((delay for delay in delays if delay is not None), default=None)
