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
"""An unfinished plan is dropped if it is not resumed within this time."""


class Plans:
    def __init__(
        self, cluster: Cluster, placer: Placer, quota: Quota, reservations: Reservations
    ) -> None:
        self.slices = 0
        """How many slices of planning have been run."""
        self.unfinished: dict[Hashable, Progress] = {}
        self._cluster = cluster
        self._placer = placer
        self._quota = quota
        self._reservations = reservations
        self._attempting: PodGroupInfo | None = None
        self._tidied = 0.0
        self._failed: set[Hashable] = set()
        self._paused: dict[PodGroupInfo, set[Hashable]] = {}

    def begin_attempt(self, group: PodGroupInfo) -> None:
        """An unfinished attempt starts over, so the plans that failed in it are remembered."""
        self._attempting, self._failed = group, self._paused.pop(group, set())

    def end_attempt(self, *, unfinished: bool) -> None:
        if unfinished and self._attempting:
            self._paused[self._attempting] = self._failed
        self._attempting = None
        self._forget_abandoned()

    def make(
        self,
        group: PodGroupInfo,
        batch: Sequence[PodInfo],
        candidates: Candidates,
        lifted: Sequence[Reservation],
        *,
        foreseen: bool = False,
    ) -> Plan | None:
        """Raises `UnfinishedError` if it must be asked for again.

        A `foreseen` plan is only for a pending reason, and no real plan goes on from its slices.
        """
        cluster = self._cluster
        key = group, type(candidates).__name__, foreseen, len(batch), *batch[:1]
        if self._attempting is group and key in self._failed:
            return None
        self._forget_abandoned()
        progress = self.unfinished.pop(key, None)
        if progress is None or progress.batch != list(batch):
            progress = Progress(list(batch), cluster.now)
        self.slices += 1
        cluster.pacer.spend(5)
        try:
            with cluster.trial():
                for reservation in lifted:
                    self._reservations.lift(reservation)
                plan = self._plan(group, candidates, progress)
        except UnfinishedError:
            cluster.pacer.end_step()
            progress.last_slice, self.unfinished[key] = cluster.now, progress
            raise
        if plan is None and self._attempting is group:
            self._failed.add(key)
        return plan

    def _plan(self, group: PodGroupInfo, candidates: Candidates, progress: Progress) -> Plan | None:
        """Models that have quota left come first, and then those whose quota must be freed."""
        budgets = self._placer.gpu_budgets
        if progress.ways_left is None:
            progress.ways_left = budgets.ways_to_free(group, progress.batch)
        while progress.ways_left:
            with budgets.as_if_freed(progress.ways_left[0]):
                planner = Planner(
                    self._cluster, self._placer, self._quota, group, candidates, progress
                )
                if plan := planner.plan():
                    return plan
            del progress.ways_left[0], progress.searches[:]
        return None

    def _forget_abandoned(self) -> None:
        if self._cluster.now < self._tidied + _ABANDONED_AFTER:
            return
        self._tidied = self._cluster.now
        since, groups = self._cluster.now - _ABANDONED_AFTER, self._cluster.groups
        self.unfinished = {key: p for key, p in self.unfinished.items() if p.last_slice > since}
        self._paused = {g: keys for g, keys in self._paused.items() if g.key in groups}
