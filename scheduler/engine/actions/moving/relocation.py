"""Finds new places for pods that a trial has taken off their nodes."""

from collections.abc import Sequence

from pyroclast.api.quantity import add_amounts
from scheduler.engine.actions.moving.moves import Relocation
from scheduler.engine.placement.placer import Placer
from scheduler.engine.protocols import Settle
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.resources import placement_of
from scheduler.engine.state.work import PodGroupInfo, PodInfo, excess


def relocate(
    placer: Placer, quota: Quota, group: PodGroupInfo, pods: Sequence[PodInfo], settle: Settle
) -> list[Relocation]:
    """Empty if they do not all fit within their queue's limits. Roll the trial back then."""
    before = group.charge
    if not placer.arrange(group, pods, settle) or quota.overdrawn(group, pods, before):
        return []
    quotas = [dict(member.charge) for member in pods]
    beyond_pods = excess(group.charge, before)
    for each in quotas:
        beyond_pods = excess(beyond_pods, each)
    add_amounts(quotas[0], beyond_pods)
    return list(map(Relocation, map(placement_of, pods), quotas))
