"""When each waiting group's last failure is put into words. That is slow, so it is done seldom."""

from collections import OrderedDict
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from scheduler.engine.explain.diagnosis import Diagnosis
from scheduler.engine.explain.forecast import Forecasts
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import ReasonDue, ReasonReviewDue
from scheduler.engine.state.work import NO_ROOM, PodGroupInfo

_SOON = 1.0
_STEADY = (5.0, 60.0)
"""A reason of the same sort is worked out again after a tenth of the wait, within these bounds."""
_ROUTINE_A_REVIEW = 4
"""How many reasons are renewed in one review, only because pods have come and gone."""
_URGENT_A_REVIEW = 64
"""How many are renewed because nodes or plugins' objects have changed."""


class _Told(NamedTuple):
    at: float
    sort: object
    version: int


class PendingReasons:
    def __init__(
        self,
        cluster: Cluster,
        reservations: Reservations,
        diagnosis: Diagnosis,
        forecasts: Forecasts,
    ) -> None:
        self.review_due = False
        self.due: OrderedDict[PodGroupInfo, None] = OrderedDict()
        self._cluster = cluster
        self._reservations = reservations
        self._diagnosis = diagnosis
        self._forecasts = forecasts
        self._told: OrderedDict[PodGroupInfo, _Told] = OrderedDict()
        """Oldest first."""
        self._version = 0
        """Counts the changes to the cluster."""
        self._urgent_version = 0
        """The version at the last change after which a reason may be plainly wrong."""
        self._reviewed = 0.0

    def schedule(self, group: PodGroupInfo, *, after: float = 0, at_once: bool = False) -> None:
        """The group has a new failure, or its reservation has changed."""
        told = self._told.get(group)
        due = self._cluster.now + after if told is None or at_once else self._due_again(group, told)
        self._cluster.timers.set(ReasonDue(group), due)

    def forget(self, group: PodGroupInfo) -> None:
        self._told.pop(group, None)
        self.due.pop(group, None)
        self._forecasts.postponed.pop(group, None)
        self._cluster.timers.cancel(ReasonDue(group))

    def cluster_changed(self, *, urgent: bool) -> None:
        """Every reason may be out of date now. They are renewed a few at a time, oldest first."""
        self._version += 1
        if urgent:
            self._urgent_version = self._version
        self.review_soon()

    def review_soon(self) -> None:
        if self._told:
            self._cluster.timers.set(ReasonReviewDue(), self._reviewed + _SOON)

    def is_fresh(self, group: PodGroupInfo) -> bool:
        """Whether the group's failure is recent, because this is the first time that it is told."""
        return group not in self._told

    def review(self) -> None:
        now = self._reviewed = self._cluster.now
        self.review_due, routine = False, _ROUTINE_A_REVIEW
        if postponed := self._forecasts.postponed:
            self.review_soon()
            if self._forecasts.allowed():
                self.due[postponed.popitem(last=False)[0]] = None
        for group, told in islice(self._told.items(), _URGENT_A_REVIEW):
            if told.version == self._version:
                break
            urgent = told.version < self._urgent_version
            due = self._due_again(group, told)
            if due <= now and (urgent or routine):
                self.due[group] = None
                routine -= not urgent
            self._cluster.timers.set(ReasonReviewDue(), max(due, now + _SOON))

    def tell(self, group: PodGroupInfo) -> bool:
        """Work the group's reason out now. Returns whether its cause has changed."""
        failure, now = group.failure, self._cluster.now
        if failure is None:
            return False
        self.forget(group)
        self._told[group] = _Told(now, self._sort(group), self._version)
        if not gangs.still_waiting(group, failure.batch):
            return False  # its pods have changed, so it has another attempt coming
        old, wait = group.wait, self._diagnosis.reason(group, failure)
        start = self._forecasts.start(group, failure.batch, wait)
        group.wait = wait if start is None else replace(wait, start=start)
        if self._forecasts.postponed:
            self.review_soon()
        return old is None or old.gist != group.wait.gist

    def _due_again(self, group: PodGroupInfo, told: _Told) -> float:
        if told.sort != self._sort(group) or told.version < self._urgent_version:
            return told.at + _SOON
        waited = self._cluster.now - group.waiting_since
        return told.at + min(max(waited / 10, _STEADY[0]), _STEADY[1])

    def _sort(self, group: PodGroupInfo) -> object:
        """What must change for the reason to be worked out again soon."""
        reservation, refusal = (
            self._reservations.by_group.get(group),
            group.failure and group.failure.refusal,
        )
        return refusal and refusal.gist, refusal is NO_ROOM, reservation and reservation.purpose
