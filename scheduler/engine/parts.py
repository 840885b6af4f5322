"""The engine's parts, built in the order in which they depend on each other."""

from collections.abc import Callable

from scheduler.engine import gangs
from scheduler.engine.admission import Admission
from scheduler.engine.agenda import Agenda
from scheduler.engine.allocation import Allocation
from scheduler.engine.claims import Claims, Purpose
from scheduler.engine.cluster import Cluster
from scheduler.engine.decisions import Decision
from scheduler.engine.dispatch import Dispatch
from scheduler.engine.misfits import Misfits
from scheduler.engine.oversized import Oversized
from scheduler.engine.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.quota import Quota
from scheduler.engine.reasons import Reasons
from scheduler.engine.repair import Repair
from scheduler.engine.seniority import Seniority
from scheduler.engine.stages import Stages
from scheduler.engine.work import Group


class Parts:
    def __init__(self, cluster: Cluster, profile: Profile, decide: Callable[[Decision], None]):
        self.cluster = cluster
        self.profile = profile
        self.decide = decide
        self.quota = quota = Quota(cluster, profile)
        self.placer = placer = Placer(cluster, profile)
        self.claims = claims = Claims(cluster, profile.settings)
        self.admission = Admission(cluster, profile, quota)
        self.allocation = Allocation(cluster, profile, quota, placer, claims, decide)
        self.dispatch = Dispatch(cluster, profile, decide)
        self.repair = Repair(cluster, profile.settings, self.dispatch, decide)
        misfits = Misfits(cluster, profile, placer)
        self.stages = Stages(cluster, quota, placer, claims, self.allocation, misfits)
        self.oversized = Oversized(cluster, placer, misfits)
        self.agenda = Agenda(cluster, profile, quota, self._urgent)
        self.reasons = Reasons(
            cluster, profile, placer, self.admission, self.allocation, claims, misfits
        )
        self.seniority = Seniority(
            cluster, profile, self.agenda, self.allocation, claims, self.reasons
        )

    def _urgent(self, group: Group) -> bool:
        claim = self.claims.by_group.get(group)
        evicted = claim is not None and claim.purpose is Purpose.EVICTION
        return evicted or gangs.is_broken(group) or self.stages.lacks_room(group)
