"""Running the planner a slice at a time, and keeping unfinished plans between steps."""

from collections.abc import Hashable, Sequence

from scheduler.engine.actions.planning.node_search import Progress, UnfinishedError
from scheduler.engine.actions.planning.planner import Planner
from scheduler.engine.actions.planning.victims import Candidates
from scheduler.engine.placement.placer import Placer
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Plan, Reservation, Reservations
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodGroupInfo, PodInfo

_ABANDONED_AFTER = 10.0
"""An unfinished plan that nobody has asked for again in this time is forgotten."""


class Plans:
    def __init__(
        self, cluster: Cluster, placer: Placer, quota: Quota, reservations: Reservations
    ) -> None:
        self.slices = 0
        """How many have been run, so that a step can count them against its budget."""
        self.unfinished: dict[Hashable, Progress] = {}
        self._cluster = cluster
        self._placer = placer
        self._quota = quota
        self._reservations = reservations
        self._turn: PodGroupInfo | None = None
        self._in_vain: set[Hashable] = set()
        self._paused: dict[PodGroupInfo, set[Hashable]] = {}

    def begin_turn(self, group: PodGroupInfo) -> None:
        """A turn that was paused starts over, so the plans that failed in it are remembered."""
        self._turn, self._in_vain = group, self._paused.pop(group, set())

    def end_turn(self, *, paused: bool) -> None:
        if paused and self._turn:
            self._paused[self._turn] = self._in_vain
        self._turn = None

    def make(
        self,
        group: PodGroupInfo,
        batch: Sequence[PodInfo],
        candidates: Candidates,
        lifted: Sequence[Reservation],
    ) -> Plan | None:
        """Raises `UnfinishedError` if it must be asked for again."""
        cluster = self._cluster
        key = group, type(candidates).__name__, len(batch), *batch[:1]
        if self._turn is group and key in self._in_vain:
            return None
        progress = self.unfinished.pop(key, None)
        if progress is None or progress.batch != list(batch):
            progress = Progress(list(batch), cluster.now)
        self.slices += 1
        self._quota.divide()  # before the trial takes away pods that the shares depend on
        try:
            with cluster.trial():
                for reservation in lifted:
                    self._reservations.lift(reservation)
                plan = Planner(
                    cluster, self._placer, self._quota, group, candidates, progress
                ).plan()
        except UnfinishedError:
            progress.last_slice, self.unfinished[key] = cluster.now, progress
            raise
        if plan is None and self._turn is group:
            self._in_vain.add(key)
        return plan

    def tidy(self) -> None:
        since, groups = self._cluster.now - _ABANDONED_AFTER, self._cluster.groups
        self.unfinished = {key: p for key, p in self.unfinished.items() if p.last_slice > since}
        self._paused = {g: keys for g, keys in self._paused.items() if g.key in groups}
