"""When declared run times say that a waiting group can start."""

import math
from collections import OrderedDict
from collections.abc import Iterable, Sequence

from pyroclast.api.waits import Cause, Wait
from scheduler.engine.actions.planning.node_search import LARGE_BATCH, UnfinishedError
from scheduler.engine.actions.reserve import Reserve
from scheduler.engine.actions.starvation import CURED_BY_WAITING
from scheduler.engine.queueing.waiting import WaitingLines
from scheduler.engine.reservations.reservations import Reservations, expected_start
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import ReasonDue
from scheduler.engine.state.work import PodGroupInfo, PodInfo

_PLACES = 8
"""A start is forecast only for the first so many of each queue."""
_AT_ONCE = 64
_ONE_EVERY = 1.0
"""A forecast takes a whole plan. So after a first burst of them, one is made every so often."""
_NEXT_SLICE = 0.1


class Forecasts:
    def __init__(
        self, cluster: Cluster, reservations: Reservations, lines: WaitingLines, reserve: Reserve
    ) -> None:
        self.postponed: OrderedDict[PodGroupInfo, None] = OrderedDict()
        """The groups that were due a forecast when too many had just been made."""
        self._cluster = cluster
        self._reservations = reservations
        self._lines = lines
        self._reserve = reserve
        self._paid_until = -math.inf
        """When the forecasts so far would end, had they been made at the steady rate."""

    def start(self, group: PodGroupInfo, batch: Sequence[PodInfo], wait: Wait) -> float | None:
        """If it cannot be worked out now, the group keeps the forecast that it has."""
        if reservation := self._reservations.by_group.get(group):
            return self._after(reservation.plan.awaited.values())
        if wait.cause is Cause.IN_LINE:
            first = self._lines.unstarted.first(group.queue)
            return first.wait.start if first and first.wait else None
        near_front = (wait.ahead or 0) < _PLACES and len(batch) <= LARGE_BATCH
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
        self._paid_until = max(self._paid_until, now) + _ONE_EVERY
        return self._after(plan.awaited.values()) if plan else None

    def allowed(self) -> bool:
        """Whether another forecast may be made now."""
        return self._paid_until < self._cluster.now + _AT_ONCE * _ONE_EVERY

    def _after(self, awaited: Iterable[PodInfo]) -> float | None:
        awaited = list(awaited)
        running = any(not member.leaving for member in awaited)
        return expected_start(awaited, self._cluster.now) if running else None
