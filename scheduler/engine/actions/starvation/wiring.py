"""Builds the parts that prevent starvation."""

from typing import NamedTuple

from scheduler.engine.actions.eviction_delay import EvictionDelay
from scheduler.engine.actions.reserve import Reserve
from scheduler.engine.actions.stages import Stages
from scheduler.engine.actions.starvation.brief import BriefReservations
from scheduler.engine.actions.starvation.budget import IdleBudget
from scheduler.engine.actions.starvation.evictors import Evictors
from scheduler.engine.actions.starvation.freed import FreedResources
from scheduler.engine.actions.starvation.large_gangs import LargeGangs
from scheduler.engine.actions.starvation.order import Order
from scheduler.engine.actions.starvation.review import Review
from scheduler.engine.actions.starvation.small_jobs import SmallJobs
from scheduler.engine.actions.starvation.starving import StarvingGroups
from scheduler.engine.actions.takeover import Takeover
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.queueing.unschedulable import Unschedulable
from scheduler.engine.queueing.waiting import WaitingLines
from scheduler.engine.quota.order import QueueRanks
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.state.cluster import Cluster


class Starvation(NamedTuple):
    groups: StarvingGroups
    budget: IdleBudget
    review: Review
    freed: FreedResources


def build_starvation(
    cluster: Cluster,
    profile: Profile,
    placer: Placer,
    quota: Quota,
    ranks: QueueRanks,
    reservations: Reservations,
    takeover: Takeover,
    reserve: Reserve,
    stages: Stages,
    delay: EvictionDelay,
    lines: WaitingLines,
    unschedulable: Unschedulable,
) -> Starvation:
    settings = profile.settings
    groups = StarvingGroups(cluster, profile, quota, reservations)
    order = Order(cluster, profile, quota.shares, ranks, groups, delay)
    budget = IdleBudget(cluster, settings, reservations, lines)
    review = Review(cluster, settings, placer, reservations, reserve, groups, order, budget)
    brief = BriefReservations(cluster, reservations, takeover, reserve, groups, unschedulable)
    freed = FreedResources(
        cluster,
        settings,
        placer,
        reservations,
        stages,
        groups,
        order,
        unschedulable,
        Evictors(reservations, groups, order, brief),
        SmallJobs(cluster, reservations, takeover, reserve, groups, unschedulable, brief),
        LargeGangs(cluster, placer, reservations, groups, order, brief),
    )
    return Starvation(groups, budget, review, freed)
