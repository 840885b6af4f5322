"""When declared run times say that a waiting group can start."""

import math
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from pyroclast.api.waits import Cause, Wait
from scheduler.engine.actions.planning.node_search import LARGE_BATCH, UnfinishedError
from scheduler.engine.actions.reserve import Reserve
from scheduler.engine.actions.starvation.starving import CURED_BY_WAITING
from scheduler.engine.queueing.waiting import WaitingLines
from scheduler.engine.reservations.reservations import Reservations, expected_start
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import ReasonDue
from scheduler.engine.state.work import PodGroupInfo, PodInfo

_GROUPS_PER_QUEUE = 8
"""A start time is forecast only for this many groups at the front of each queue."""
_BURST = 64
_INTERVAL = 1.0
"""A forecast costs a full plan, so after a burst of `_BURST` they are this far apart."""
_NEXT_SLICE = 0.1


class Forecasts:
    def __init__(
        self, cluster: Cluster, reservations: Reservations, lines: WaitingLines, reserve: Reserve
    ) -> None:
        self.postponed: OrderedDict[PodGroupInfo, None] = OrderedDict()
        """The groups whose forecast was put off by the rate limit."""
        self._cluster = cluster
        self._reservations = reservations
        self._lines = lines
        self._reserve = reserve
        self._busy_until = -math.inf
        """When the forecasts made so far would have ended at the limited rate."""

    def with_start(self, group: PodGroupInfo, batch: Sequence[PodInfo], wait: Wait) -> Wait:
        start = self._start(group, batch, wait)
        return wait if start is None else replace(wait, start=start)

    def _start(self, group: PodGroupInfo, batch: Sequence[PodInfo], wait: Wait) -> float | None:
        """The expected start time. If it cannot be computed now, the old forecast is kept."""
        if reservation := self._reservations.by_group.get(group):
            return self._after(reservation.plan.awaited.values())
        if wait.cause is Cause.IN_LINE or (wait.cause is Cause.ROOM_HELD and not batch):
            first = self._lines.unstarted.first(group.queue)
            return first.wait.start if first and first.wait else None
        near_front = (wait.ahead or 0) < _GROUPS_PER_QUEUE and len(batch) <= LARGE_BATCH
        if not (wait.cause in CURED_BY_WAITING and near_front and self._cluster.timed):
            return None
        now, old = self._cluster.now, group.wait.start if group.wait else None
        if not self.allowed():
            self.postponed[group] = None
            return old
        self.postponed.pop(group, None)
        try:
            plan = self._reserve.plan(group, batch)
        except UnfinishedError:
            self._cluster.timers.set(ReasonDue(group), now + _NEXT_SLICE)
            return old
        self._busy_until = max(self._busy_until, now) + _INTERVAL
        return self._after(plan.awaited.values()) if plan else None

    def allowed(self) -> bool:
        """Whether another forecast may be made now."""
        return self._busy_until < self._cluster.now + _BURST * _INTERVAL

    def _after(self, awaited: Iterable[PodInfo]) -> float | None:
        awaited = list(awaited)
        running = any(not member.leaving for member in awaited)
        return expected_start(awaited, self._cluster.now) if running else None
