"""Builds the parts that move pods."""

from collections.abc import Callable

from scheduler.engine.actions.consolidate.action import Consolidate
from scheduler.engine.actions.consolidate.consolidations import Consolidations
from scheduler.engine.actions.consolidate.search import Search
from scheduler.engine.actions.moving.budget import MoveBudget
from scheduler.engine.actions.moving.movable import Movable
from scheduler.engine.actions.moving.moves import Moves
from scheduler.engine.actions.moving.stand_ins import StandIns
from scheduler.engine.actions.takeover import Takeover
from scheduler.engine.decisions import Decision
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.quota.order import QueueRanks
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.state.cluster import Cluster


def build_consolidate(
    cluster: Cluster,
    profile: Profile,
    placer: Placer,
    quota: Quota,
    ranks: QueueRanks,
    reservations: Reservations,
    takeover: Takeover,
    decide: Callable[[Decision], None],
) -> Consolidate:
    budget = MoveBudget(cluster, profile.settings)
    moves = Moves(cluster, budget, StandIns(cluster, profile), decide)
    movable = Movable(cluster, profile, quota, budget, moves)
    consolidations = Consolidations(cluster, placer, reservations, movable, moves)
    search = Search(cluster, placer, quota, reservations, takeover, movable, budget, consolidations)
    return Consolidate(cluster, profile, ranks, budget, moves, consolidations, search)
