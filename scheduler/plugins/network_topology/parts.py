"""The sets of pods that must be close to each other: a group, and each of its subgroups."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from pyroclast.api.podgroup import NetworkTopology, PodGroupSpec
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodGroupInfo, PodInfo, SubGroup


@dataclass(eq=False)
class Part:
    topology: NetworkTopology | None
    """None for pods that may go anywhere."""
    title: str = ""
    """The subgroup's name in messages."""
    batch: list[PodInfo] = field(default_factory=list)
    anchors: set[int] = field(default_factory=set)
    """The node rows of its pods that are placed already, not counting terminating pods."""
    waiting: Counter[Shape] = field(default_factory=Counter)
    """All its pods that lack a node, in the batch or not."""

    @property
    def shapes(self) -> Counter[Shape]:
        return Counter(member.shape for member in self.batch)


def of_group(group: PodGroupInfo, spec: PodGroupSpec, batch: Sequence[PodInfo]) -> Part:
    anchors = {member.row for member in group.placed.values() if not member.leaving}
    return Part(spec.network_topology, "", list(batch), anchors, group.waiting_shapes)


def pieces(group: PodGroupInfo, spec: PodGroupSpec, batch: Sequence[PodInfo]) -> list[Part]:
    """Split the batch by subgroup, most constrained first. Pods without a topology come last."""
    members: defaultdict[SubGroup | None, list[PodInfo]] = defaultdict(list)
    for member in batch:
        subgroup = member.subgroup
        bound = subgroup and spec.sub_group_policy[subgroup[0]].network_topology
        members[subgroup if bound else None].append(member)
    parts = {key: _subgroup(spec, key, pods) for key, pods in members.items() if key}
    for member in group.members.values() if parts else ():
        if member.subgroup and (part := parts.get(member.subgroup)):
            if member.uid in group.waiting:
                part.waiting[member.shape] += 1
            elif member.uid in group.placed and not member.leaving:
                part.anchors.add(member.row)
    ordered = sorted(parts.values(), key=lambda part: (not part.anchors, -len(part.batch)))
    return [*ordered, Part(None, batch=members[None])] if None in members else ordered


def _subgroup(spec: PodGroupSpec, subgroup: SubGroup, batch: list[PodInfo]) -> Part:
    policy = spec.sub_group_policy[subgroup[0]]
    title = "/".join(filter(None, (policy.name, *subgroup[1])))
    return Part(policy.network_topology, f"subgroup {title}".strip(), batch)
