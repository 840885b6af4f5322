"""How much of the scheduler's time users' questions may take, in all and for each namespace."""

from typing import NamedTuple


class _Rate(NamedTuple):
    share: float
    """The part of all time that may be spent, in the long run."""
    burst: float
    """How many seconds may be spent at once, after a rest."""


_IN_ALL = _Rate(share=0.1, burst=5.0)
_PER_NAMESPACE = _Rate(share=0.05, burst=2.0)


class Allowances:
    """Token buckets. Each is kept as the time at which it will be full again."""

    def __init__(self) -> None:
        self._all_full_at = 0.0
        self._full_at: dict[str, float] = {}

    def delay(self, namespace: str, now: float) -> float:
        """How long a question about that namespace must wait."""
        buckets = (_IN_ALL, self._all_full_at), (_PER_NAMESPACE, self._full_at.get(namespace, now))
        return max(0, *(full_at - rate.burst / rate.share - now for rate, full_at in buckets))

    def charge(self, namespace: str | None, seconds: float, now: float) -> None:
        """Work that serves every namespace is charged to none of them."""
        self._all_full_at = max(self._all_full_at, now) + seconds / _IN_ALL.share
        if namespace is None:
            return
        if namespace not in self._full_at:
            self._full_at = {name: at for name, at in self._full_at.items() if at > now}
        full_at = max(self._full_at.get(namespace, now), now)
        self._full_at[namespace] = full_at + seconds / _PER_NAMESPACE.share
