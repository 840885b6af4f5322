"""The free room that a claim keeps.

A claim is a placement that will be possible once some pods, the *awaited*, are gone. It keeps
only what those pods will not hand over, so whatever fits beside both them and the claim still runs.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from pyroclast.api.quantity import Amounts, add_amounts
from scheduler.devices.dialects import Assignment
from scheduler.engine.cluster import Cluster
from scheduler.engine.queues import QueueNode
from scheduler.engine.quota import path_of
from scheduler.engine.shapes import Shape
from scheduler.engine.work import Group, Member, excess, total


class Spot(NamedTuple):
    """Where one pod will go."""

    uid: str
    shape: Shape
    row: int
    assignment: Assignment


@dataclass
class Hold:
    nodes: dict[int, Amounts] = field(default_factory=dict)
    cards: dict[tuple[int, str], tuple[int, int, int]] = field(default_factory=dict)
    quota: dict[QueueNode, Amounts] = field(default_factory=dict)
    promised: Amounts = field(default_factory=dict)

    def apply(self, cluster: Cluster, sign: int) -> None:
        for row, request in self.nodes.items():
            cluster.nodes.take(row, request, sign)
        for (row, uuid), (memory, cores, slots) in self.cards.items():
            cluster.cards.hold(row, uuid, memory, cores, slots, sign)
        for queue, values in self.quota.items():
            add_amounts(queue.held, values, sign)
        add_amounts(cluster.promised, self.promised, sign)


def hold_for(group: Group, spots: list[Spot], growth: Amounts, awaited: Iterable[Member]) -> Hold:
    """What must be kept, on nodes, cards and queues, for the group to fit once these are gone."""
    awaited = list(awaited)
    nodes: defaultdict[int, Amounts] = defaultdict(dict)
    cards: dict[tuple[int, str], tuple[int, int, int]] = {}
    for sign, places in ((1, spots), (-1, awaited)):
        for each in places:
            if sign > 0 or each.row in nodes:
                add_amounts(nodes[each.row], each.shape.request, sign)
            for part in chain(*each.assignment):
                at = each.row, part.uuid
                if sign > 0 or at in cards:
                    memory, cores, slots = cards.get(at, (0, 0, 0))
                    cards[at] = memory + sign * part.memory, cores + sign * part.cores, slots + sign
    returns = _returns(awaited)
    in_spots = total(spot.shape.charge(spot.assignment) for spot in spots)
    spare = excess(total(values for _, values in returns), in_spots)
    return Hold(
        nodes={row: excess(request, {}) for row, request in nodes.items()},
        cards={at: (max(0, m), max(0, c), max(0, s)) for at, (m, c, s) in cards.items()},
        quota={
            queue: excess(growth, total(values for path, values in returns if queue in path))
            for queue in path_of(group)
        },
        promised=excess(excess(growth, in_spots), spare) if spots else {},
    )


def _returns(awaited: list[Member]) -> list[tuple[list[QueueNode], Amounts]]:
    """By how much each group's charge will fall, and on which queues."""
    by_group: defaultdict[Group | None, list[Member]] = defaultdict(list)
    for member in awaited:
        by_group[member.group].append(member)
    result = []
    for group, members in by_group.items():
        freed = total(member.charge for member in members)
        if group:
            change = {resource: -value for resource, value in freed.items()}
            live = sum(not member.leaving for member in members)
            freed = excess(group.charge, group.charge_with(change, -len(members), -live))
        result.append((path_of(group) if group else [], freed))
    return result
