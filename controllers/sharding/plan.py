"""Which nodes each shard should have, and the next write that brings one shard closer to that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from controllers.sharding.policies import Candidate, NodeLimit
from controllers.sharding.settings import Shard
from pyroclast.api.nodeshard import NodeShard

RELEASE_TIME = 60.0
"""How long the scheduler of a dropped shard is given to release its nodes."""

Assignment = Mapping[str, frozenset[str]]


def assign(
    shards: Sequence[Shard], nodes: Mapping[str, Candidate], stored: Mapping[str, NodeShard]
) -> Assignment:
    """Each shard in turn takes from the nodes that are left."""
    assignment = {}
    for shard in shards:
        held = stored[shard.name].spec.nodes_desired if shard.name in stored else ()
        taken = assignment[shard.name] = _choose(shard, nodes, frozenset(held))
        nodes = {name: node for name, node in nodes.items() if name not in taken}
    return assignment


def _choose(shard: Shard, nodes: Mapping[str, Candidate], held: frozenset[str]) -> frozenset[str]:
    """Of nodes that score alike the shard keeps its own, so that none changes hands for nothing."""
    totals, room = dict.fromkeys(nodes, 0.0), len(nodes)
    for policy, weight in shard.policies:
        if isinstance(policy, NodeLimit):
            room = min(room, policy.max_nodes or room)
        else:
            scores = policy.scores(nodes)
            totals = {n: total + weight * scores[n] for n, total in totals.items() if n in scores}
    if len(totals) <= room:
        return frozenset(totals)
    return frozenset(sorted(totals, key=lambda n: (-totals[n], n not in held, n))[:room])


@dataclass(frozen=True)
class Step:
    desire: list[str] | None = None
    """The `nodesDesired` to write. A shard that does not exist is created with them."""
    delete: bool = False
    again_after: float | None = None


def next_step(
    name: str, assignment: Assignment, stored: Mapping[str, NodeShard], dropped_for: float = 0
) -> Step:
    """A shard gains a node only once no other desires it, so no node is ever in two.

    `dropped_for` is how long ago the shard was first seen to be missing from the assignment.
    """
    shard = stored.get(name)
    held = frozenset(shard.spec.nodes_desired if shard else ())
    if name in assignment:
        others = (each.spec.nodes_desired for key, each in stored.items() if key != name)
        wanted = assignment[name].difference(*others) | (assignment[name] & held)
        return Step() if shard and wanted == held else Step(desire=sorted(wanted))
    if held:
        return Step(desire=[])
    if shard is None or shard.metadata.deletion_timestamp:
        return Step()
    if shard.status.nodes_in_use and dropped_for < RELEASE_TIME:
        return Step(again_after=RELEASE_TIME - dropped_for)
    return Step(delete=True)
