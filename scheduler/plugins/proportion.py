"""Shares by weight. What a queue does not want, or may not have, goes to its siblings."""

from collections.abc import Sequence
from typing import NamedTuple

from pyroclast.api.quantity import Amounts
from scheduler.engine.protocols import Plugin
from scheduler.engine.queues import QueueNode
from scheduler.engine.work import Rank
from scheduler.plugins.drf import dominant_share


class Want(NamedTuple):
    weight: float
    floor: int
    ceiling: int


def water_fill(available: int, wants: Sequence[Want]) -> list[int]:
    """Raise one level until all is given out; each gets level x weight, within its bounds."""
    if sum(want.ceiling for want in wants) <= available:
        return [want.ceiling for want in wants]
    bends = sorted(
        bend
        for weight, floor, ceiling in wants
        for bend in ((floor / weight, weight), (ceiling / weight, -weight))
    )
    given, level, slope = float(sum(want.floor for want in wants)), 0.0, 0.0
    for at, change in bends:
        if slope > 0 and given + slope * (at - level) >= available:
            level += max(0.0, available - given) / slope
            break
        given, level, slope = given + slope * (at - level), at, slope + change
    return [min(max(round(level * weight), floor), ceiling) for weight, floor, ceiling in wants]


def want_of(queue: QueueNode, resource: str) -> int:
    """Its demand, as far as its own limits and its descendants' let it be met."""
    if queue.children:
        demand = sum(want_of(child, resource) for child in queue.children)
    else:
        demand = queue.demand(resource)
    return min(demand, queue.capability.get(resource, demand))


class Proportion(Plugin):
    reclaim_levels = 64

    def divide(self, parent: QueueNode, available: Amounts) -> None:
        for child in parent.children:
            child.deserved = {}
        for resource, amount in available.items():
            if resource != "pods":
                wants = [self._want(child, resource) for child in parent.children]
                for child, share in zip(parent.children, water_fill(amount, wants), strict=True):
                    child.deserved[resource] = share

    def rank_queue(self, queue: QueueNode) -> Rank:
        """By what it holds of the cluster for each unit of weight."""
        return (dominant_share(queue.taken(), self.cluster.capacity()) / queue.weight,)

    def _want(self, queue: QueueNode, resource: str) -> Want:
        want = want_of(queue, resource)
        return Want(queue.weight, min(queue.guarantee.get(resource, 0), want), want)
