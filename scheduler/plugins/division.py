"""The arithmetic that the queue plugins share: dominant shares, and division by weight."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from pyroclast.api.quantity import Amounts
from scheduler.engine.state.queues import QueueNode


class Want(NamedTuple):
    weight: float
    floor: int
    ceiling: int


def dominant_share(used: Mapping[str, float], of: Amounts) -> float:
    shares = (value / of[name] for name, value in used.items() if name != "pods" and of.get(name))
    return max(shares, default=0.0)


def want_of(queue: QueueNode, resource: str) -> Want:
    """Its demand, capped by its own and its descendants' limits, with its guarantee as floor."""
    if queue.children:
        _, floor, demand = together(1, [want_of(child, resource) for child in queue.children])
    else:
        floor, demand = 0, queue.demand(resource)
    ceiling = max(0, min(demand, queue.capability.get(resource, demand)))
    return Want(queue.weight, min(max(floor, queue.guarantee.get(resource, 0)), ceiling), ceiling)


def together(weight: float, wants: Sequence[Want]) -> Want:
    return Want(weight, sum(want.floor for want in wants), sum(want.ceiling for want in wants))


def water_fill(available: int, wants: Sequence[Want]) -> list[int]:
    """Raise one level until all is given out; each gets level x weight, within its bounds."""
    level = water_level(available, wants)
    return [share_at(level, want) for want in wants]


def share_at(level: float, want: Want) -> int:
    weight, floor, ceiling = want
    return ceiling if level == math.inf else min(max(round(level * weight), floor), ceiling)


def water_level(available: int, wants: Collection[Want]) -> float:
    """The share per unit of weight that uses up `available`; infinite if all wants are met."""
    if sum(want.ceiling for want in wants) <= available:
        return math.inf
    bends = sorted(
        bend
        for weight, floor, ceiling in wants
        for bend in ((floor / weight, weight), (ceiling / weight, -weight))
    )
    given, level, slope = float(sum(want.floor for want in wants)), 0.0, 0.0
    for at, change in bends:
        if given >= available:
            break
        if slope > 0 and given + slope * (at - level) >= available:
            level += (available - given) / slope
            break
        given, level, slope = given + slope * (at - level), at, slope + change
    return level
