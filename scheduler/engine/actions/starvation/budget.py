"""The limit on how much of the cluster's time reservations for starving gangs may leave idle.

It is a token bucket, counted in seconds of the whole cluster. A reservation that has begun is
finished even if the bucket runs empty, since giving it up would waste all that it has kept idle.
The next one waits until that debt is paid. Each priority has its own bucket, so that low
priorities cannot hold up high ones.
"""

from collections import defaultdict

from scheduler.engine.profile import Settings
from scheduler.engine.queueing.waiting import WaitingLines
from scheduler.engine.reservations.reservations import Purpose, Reservations
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodGroupInfo

_FULL = 300.0
_LONGEST_PAUSE = 12 * 3600.0
"""A debt that would take longer than this to pay is forgiven, so that no gang starves."""

_Priority = tuple[int, int]


class IdleBudget:
    def __init__(
        self, cluster: Cluster, settings: Settings, reservations: Reservations, lines: WaitingLines
    ) -> None:
        self._cluster = cluster
        self._rate = settings.reserved_idle_percent / 100
        self._reservations = reservations
        self._lines = lines
        self._left: dict[_Priority, float] = {}
        """The buckets that are not full."""
        self._idle: dict[_Priority, float] = {}
        """The part of the cluster that has been idle and reserved since `_counted_at`."""
        self._counted_at = 0.0
        self._as_of = (0, False)

    def paused_until(self, group: PodGroupInfo) -> float | None:
        """When the group may have a new reservation; None if it may have one now."""
        self._settle()
        left = self._left.get(_priority(group), _FULL)
        return self._cluster.now + 1 - left / self._rate if left < 0 else None

    def count(self) -> None:
        """Note what is idle now. It costs nothing while no other group that could start waits."""
        reservations = self._reservations
        others_wait = self._lines.by_size.groups > len(reservations.by_group)
        if self._as_of == (as_of := (reservations.version, others_wait)):
            return
        self._settle()
        self._as_of, self._idle = as_of, defaultdict(float)
        capacity = self._cluster.capacity()
        for group, each in reservations.by_group.items() if others_wait else ():
            if each.purpose is Purpose.STARVATION:
                amounts = each.reserved.amounts(self._cluster).items()
                parts = (value / capacity[name] for name, value in amounts if capacity.get(name))
                self._idle[_priority(group)] += max(parts, default=0)

    def _settle(self) -> None:
        seconds, self._counted_at = self._cluster.now - self._counted_at, self._cluster.now
        for priority in {*self._left, *self._idle}:
            left = self._left.pop(priority, _FULL)
            left += seconds * (self._rate - self._idle.get(priority, 0))
            if left < _FULL:
                self._left[priority] = max(left, -_LONGEST_PAUSE * self._rate)


def _priority(group: PodGroupInfo) -> _Priority:
    return group.queue.priority if group.queue else 0, group.priority
