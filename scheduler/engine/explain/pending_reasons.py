"""Decides when to turn a group's last failure into a pending reason, which is slow to do."""

from collections import OrderedDict
from itertools import islice
from typing import NamedTuple

from scheduler.engine.explain.diagnosis import Diagnosis
from scheduler.engine.explain.forecast import Forecasts
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import ReasonDue, ReasonReviewDue
from scheduler.engine.state.work import NO_NODES, PodGroupInfo

_MIN_INTERVAL = 1.0
_STEADY_INTERVAL = (5.0, 60.0)
"""If the failure is unchanged, its reason is renewed after a tenth of the wait, within these."""
_ROUTINE_PER_REVIEW = 4
"""How many reasons one review renews when only pods have changed."""
_URGENT_PER_REVIEW = 64
"""How many are renewed because nodes or plugins' objects have changed."""


class _Computed(NamedTuple):
    at: float
    signature: object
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
        self._computed: OrderedDict[PodGroupInfo, _Computed] = OrderedDict()
        """When each group's reason was last computed, oldest first."""
        self._version = 0
        """Counts the changes to the cluster."""
        self._urgent_version = 0
        """The version at the last change after which a reason may be plainly wrong."""
        self._reviewed = 0.0

    def schedule(self, group: PodGroupInfo, *, after: float = 0, at_once: bool = False) -> None:
        """The group has a new failure, or its reservation has changed."""
        computed = self._computed.get(group)
        due = (
            self._cluster.now + after
            if computed is None or at_once
            else self._due_again(group, computed)
        )
        self._cluster.timers.set(ReasonDue(group), due)

    def forget(self, group: PodGroupInfo) -> None:
        self._computed.pop(group, None)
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
        if self._computed:
            self._cluster.timers.set(ReasonReviewDue(), self._reviewed + _MIN_INTERVAL)

    def is_fresh(self, group: PodGroupInfo) -> bool:
        """Whether the group has no reason yet, which means that its failure is recent."""
        return group not in self._computed

    def review(self) -> None:
        now = self._reviewed = self._cluster.now
        self.review_due, routine = False, _ROUTINE_PER_REVIEW
        if postponed := self._forecasts.postponed:
            self.review_soon()
            if self._forecasts.allowed():
                self.due[postponed.popitem(last=False)[0]] = None
        for group, computed in islice(self._computed.items(), _URGENT_PER_REVIEW):
            if computed.version == self._version:
                break
            urgent = computed.version < self._urgent_version
            due = self._due_again(group, computed)
            if due <= now and (urgent or routine):
                self.due[group] = None
                routine -= not urgent
            self._cluster.timers.set(ReasonReviewDue(), max(due, now + _MIN_INTERVAL))

    def leader(self, group: PodGroupInfo) -> PodGroupInfo | None:
        """The group whose reason this one's is made from, if there is one."""
        return self._diagnosis.in_line.leader(group)

    def update(self, group: PodGroupInfo) -> bool:
        """Compute the group's pending reason now. Returns whether it must be stored again."""
        failure, now = group.failure, self._cluster.now
        if failure is None:
            return False
        self.forget(group)
        self._computed[group] = _Computed(now, self._signature(group), self._version)
        if not gangs.still_waiting(group, failure.batch):
            return False  # its pods have changed, so it has another attempt coming
        old, wait = group.wait, self._diagnosis.reason(group, failure)
        group.wait = self._forecasts.with_start(group, failure.batch, wait)
        if self._forecasts.postponed:
            self.review_soon()
        other_holders = (old.reserved_for if old else ()) != wait.reserved_for
        if other_holders and self._diagnosis.in_line.is_quoted(group):
            self.cluster_changed(urgent=False)
        return old is None or old.gist != group.wait.gist

    def _due_again(self, group: PodGroupInfo, computed: _Computed) -> float:
        if computed.signature != self._signature(group) or computed.version < self._urgent_version:
            return computed.at + _MIN_INTERVAL
        waited = self._cluster.now - group.waiting_since
        return computed.at + min(max(waited / 10, _STEADY_INTERVAL[0]), _STEADY_INTERVAL[1])

    def _signature(self, group: PodGroupInfo) -> object:
        """The parts of a failure that, if they change, call for a new reason soon."""
        reservation, refusal = (
            self._reservations.by_group.get(group),
            group.failure and group.failure.refusal,
        )
        return refusal and refusal.gist, refusal is NO_NODES, reservation and reservation.purpose
