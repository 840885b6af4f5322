"""What each user has used lately, in each queue that has per-user limits.

Usage is a moving average of the user's dominant share of the cluster, in which the past fades by
half in a day. Between two changes it follows a known curve, so nothing need be sampled.
"""

import hashlib
import heapq
import math
from functools import lru_cache
from typing import NamedTuple

import msgspec

from pyroclast.api.meta import Json
from pyroclast.api.quantity import Amounts
from scheduler.engine.state.accounts import Account
from scheduler.engine.state.cluster import Cluster

PAST_USAGE = "user-usage"
"""The key of its record in the scheduler's ConfigMap."""
HALF_LIFE = 24 * 3600.0

_MOST_STORED = 2000
"""The users who have used least are forgotten, and then count as having used nothing."""
_WRITE_EVERY = 10.0
_STORED_A_SECOND = 20


class Usage(NamedTuple):
    """The average at one moment, and the share that the user has had ever since."""

    at: float = 0.0
    average: float = 0.0
    holding: float = 0.0

    def as_of(self, now: float) -> float:
        kept = math.exp2(-max(0, now - self.at) / HALF_LIFE)
        return self.average * kept + self.holding * (1 - kept)


class PastUsage:
    """It is a `Historian`. The record names users only by a hash, so its size is bounded."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._usage: dict[str, Usage] = {}
        self._unwritten = False
        self._next_write = 0.0

    def of(self, account: Account) -> Usage:
        return self._usage.get(_key(account.queue.name, account.user), Usage())

    def update(self, account: Account) -> bool:
        """Note what the account is charged now. Returns whether its share has changed."""
        cluster, old, holding = self._cluster, self.of(account), self._share(account.charged)
        if holding == old.holding:
            return False
        key = _key(account.queue.name, account.user)
        self._usage[key] = Usage(cluster.now, old.as_of(cluster.now), holding)
        self._unwritten = True
        return True

    def add(self, account: Account, charge: Amounts, seconds: float) -> None:
        """Count work that had run for so long when the user's history began."""
        now, old = self._cluster.now, self.of(account)
        earlier = Usage(now - seconds, 0, self._share(charge)).as_of(now)
        key = _key(account.queue.name, account.user)
        self._usage[key] = Usage(now, old.as_of(now) + earlier, old.holding)
        self._unwritten = True

    def record(self) -> Json | None:
        if not self._unwritten:
            return None
        now = self._cluster.now
        if now < self._next_write:
            self._cluster.step_at(self._next_write)
            return None
        kept = self._usage
        if len(kept) > _MOST_STORED:
            kept = dict(heapq.nlargest(_MOST_STORED, kept.items(), key=lambda e: e[1].as_of(now)))
            self._usage = kept | {key: each for key, each in self._usage.items() if each.holding}
        self._unwritten = False
        self._next_write = now + max(_WRITE_EVERY, len(kept) / _STORED_A_SECOND)
        return {
            key: [round(at, 1), float(f"{average:.5g}"), float(f"{holding:.5g}")]
            for key, (at, average, holding) in kept.items()
        }

    def recall(self, record: Json) -> None:
        """Each user is taken to have kept their share until now. A damaged entry is left out."""
        now = self._cluster.now
        for key, entry in record.items():
            try:
                usage = msgspec.convert(entry, Usage)
            except msgspec.ValidationError:
                continue
            if all(0 <= each < 1e30 for each in usage):
                self._usage[key] = Usage(now, usage.as_of(now))
                self._unwritten |= usage.holding > 0

    def _share(self, charge: Amounts) -> float:
        """Pods that ask for nothing still count for a little."""
        capacity = self._cluster.capacity_with_gpus()
        shares = (v / capacity[r] for r, v in charge.items() if r != "pods" and capacity.get(r))
        return max(shares, default=0.0) or charge.get("pods", 0) * 1e-9


@lru_cache(maxsize=16384)
def _key(queue: str, user: str) -> str:
    return hashlib.sha256(f"{queue}/{user}".encode(errors="replace")).hexdigest()[:16]
