"""The engine's parts, built in the order in which they depend on each other."""

from collections.abc import Callable

from scheduler.engine.actions.allocate import Allocate
from scheduler.engine.actions.enqueue import Enqueue
from scheduler.engine.actions.oversized import Oversized
from scheduler.engine.actions.reserve import Reserve
from scheduler.engine.actions.stages import Stages
from scheduler.engine.binding.binder import Binder
from scheduler.engine.binding.repair import Repair
from scheduler.engine.decisions import Decision
from scheduler.engine.explain.pending_reasons import PendingReasons
from scheduler.engine.placement.fit_errors import FitErrors
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.queueing.active import ActiveQueue
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Purpose, Reservations
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodGroupInfo


class Parts:
    def __init__(self, cluster: Cluster, profile: Profile, decide: Callable[[Decision], None]):
        self.cluster = cluster
        self.profile = profile
        self.decide = decide
        self.quota = quota = Quota(cluster, profile)
        self.placer = placer = Placer(cluster, profile)
        self.reservations = reservations = Reservations(cluster, profile.settings)
        self.admission = Enqueue(cluster, profile, quota)
        self.allocation = Allocate(cluster, profile, quota, placer, reservations, decide)
        self.binder = Binder(cluster, profile, decide)
        self.repair = Repair(cluster, profile.settings, self.binder, decide)
        fit_errors = FitErrors(cluster, profile, placer)
        self.stages = Stages(cluster, quota, placer, reservations, self.allocation, fit_errors)
        self.oversized = Oversized(cluster, placer, fit_errors)
        self.active = ActiveQueue(cluster, profile, quota, self._urgent)
        self.reasons = PendingReasons(
            cluster, profile, placer, self.admission, self.allocation, reservations, fit_errors
        )
        self.reserve = Reserve(
            cluster, profile, self.active, self.allocation, reservations, self.reasons
        )

    def _urgent(self, group: PodGroupInfo) -> bool:
        reservation = self.reservations.by_group.get(group)
        evicted = reservation is not None and reservation.purpose is Purpose.EVICTION
        return evicted or gangs.is_broken(group) or self.stages.lacks_room(group)
