"""Offers resources that have just been freed to starving groups, before any other is tried.

None of this keeps anything idle for long, so it goes on while the idle budget is used up.
"""

from scheduler.engine.actions.stages import Stages
from scheduler.engine.actions.starvation.evictors import Evictors
from scheduler.engine.actions.starvation.large_gangs import LargeGangs
from scheduler.engine.actions.starvation.order import Order
from scheduler.engine.actions.starvation.small_jobs import SmallJobs
from scheduler.engine.actions.starvation.starving import StarvingGroups
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Settings
from scheduler.engine.queueing.unschedulable import Unschedulable
from scheduler.engine.reservations.reservations import (
    Reservations,
)
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import PodEnded
from scheduler.engine.state.sizes import SMALL
from scheduler.engine.state.work import PodGroupInfo


class FreedResources:
    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        placer: Placer,
        reservations: Reservations,
        stages: Stages,
        starving: StarvingGroups,
        order: Order,
        unschedulable: Unschedulable,
        evictors: Evictors,
        small_jobs: SmallJobs,
        large: LargeGangs,
    ) -> None:
        self._cluster = cluster
        self._settings = settings
        self._placer = placer
        self._reservations = reservations
        self._stages = stages
        self._starving = starving
        self._order = order
        self._unschedulable = unschedulable
        self._evictors = evictors
        self._small_jobs = small_jobs
        self._large = large
        self._rows: set[int] = set()
        self._finishing: set[PodGroupInfo] = set()
        """The gangs of several nodes of which a pod has just ended."""
        self._ended: set[bool] = set()
        """Whether small pods have ended, and whether larger ones have."""
        self._small_job_due = {False: 0.0, True: 0.0}
        """When a small job may next go first, after each of these."""

    def node_freed(self, row: int) -> None:
        if self._starving and self._settings.most_reservations:
            self._rows.add(row)

    def pod_ended(self, event: PodEnded) -> None:
        self.node_freed(event.row)
        if not self._rows:
            return
        member, group, sizes = event.member, event.member.group, self._cluster.sizes
        self._ended.add(sizes.in_nodes(member.charge) > SMALL)
        if group and group not in self._finishing:
            first_to_succeed = len(group.succeeded) == 1 and member.uid in group.succeeded
            nodes = max(
                sizes.in_nodes(member.charge) * group.min_member, sizes.in_nodes(group.used)
            )
            if (first_to_succeed or not group.live) and nodes > 1:
                self._finishing.add(group)

    def offer(self) -> bool:
        """Returns False if nothing has been freed since the last call."""
        if not self._rows:
            return False
        rows, finishing = self._rows, self._finishing
        for_small = [kind for kind in self._ended if self._cluster.now >= self._small_job_due[kind]]
        self._rows, self._finishing, self._ended = set(), set(), set()
        collecting = [each for each in self._reservations.lasting() if each.movable]
        collecting = [each for each in collecting if self._large.could_use(each, rows)]
        evictors = self._order.evictors()
        if not (for_small or finishing or collecting or evictors):
            return True
        if any(self._stage_could_use(group, rows) for group in self._unschedulable.special()):
            return True  # a running Job's later stage goes first
        self._evictors.start(evictors, finishing)
        candidates = self._order.candidates()
        if for_small:
            due = self._cluster.now + self._settings.reserve_after
            self._small_job_due |= dict.fromkeys(for_small, due)
            self._small_jobs.start_one(candidates, takes_a_node=True in for_small)
        goes_next = any(self._order.describe(each.group).goes_next for each in collecting)
        if (finishing or collecting) and not goes_next:
            self._large.start(candidates, finishing)
        for each in collecting:
            with self._cluster.guarded(each.group):
                self._large.move(each, rows)
        return True

    def _stage_could_use(self, group: PodGroupInfo, rows: set[int]) -> bool:
        with self._cluster.guarded(group):
            pods = (pod for stage in group.later.values() for pod in stage.stand_ins[:1])
            return self._stages.lacks_reservation(group) and any(
                self._placer.eligible(pod)[list(rows)].any() for pod in pods
            )
        return False
