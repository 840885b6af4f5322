"""The rules on which pods may be moved.

A refusal is a clause about the pod, such as `has no controller that would replace it`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from pyroclast.api import names
from pyroclast.api.booleans import parse_bool
from scheduler.engine.actions.moving.budget import MoveBudget, owner_of
from scheduler.engine.actions.moving.moves import Moves
from scheduler.engine.actions.moving.stateful_sets import waits_for_an_earlier_pod
from scheduler.engine.profile import Profile
from scheduler.engine.quota.quota import Quota
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodGroupInfo, PodInfo, preemptable

_SERVICES = {
    ("apps/v1", "Deployment"),  # only in a simulation does one own its pods itself
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("v1", "ReplicationController"),
}
_TIED_TO_THEIR_NODE = ("DaemonSet", "Node")
_OPT_IN = f'{names.MOVABLE}: "true"'


def is_service(member: PodInfo) -> bool:
    """Whether its controller is known to replace it, and it has no progress to lose."""
    owner = member.pod.metadata.controller
    return owner is not None and (owner.api_version, owner.kind) in _SERVICES


def moves_with(member: PodInfo) -> list[PodInfo]:
    """The pod alone if its gang can do without it; otherwise its subgroup or its whole gang."""
    group = member.group
    if group is None or group.podgroup is None:
        return [member]
    if group.podgroup.metadata.annotations.get(names.ELASTIC) == "false":
        return [each for each in group.placed.values() if not each.leaving]
    return gangs.smallest_loss(member)


def _protection(member: PodInfo) -> str:
    group = member.group
    if group and group.rules.preemptible is False:
        return "is in a queue that is not preemptible"
    marked = (member.pod, group.podgroup) if group and group.podgroup else (member.pod,)
    return (
        "" if all(preemptable(each, group) for each in marked) else "is marked as not preemptable"
    )


@dataclass
class Movable:
    cluster: Cluster
    profile: Profile
    quota: Quota
    budget: MoveBudget
    moves: Moves

    def refusal(self, member: PodInfo, priority: int | None) -> str:
        """Why the pod may not be moved for work of this priority, or for none; empty if it may."""
        group, owner = member.group, member.pod.metadata.controller
        if not (member.ours and group and group.podgroup):
            return "belongs to another scheduler"
        if owner is None or owner.kind in _TIED_TO_THEIR_NODE:
            return "has no controller that would replace it elsewhere"
        stated = member.pod.metadata.annotation_or_label(names.MOVABLE)
        if stated is None:
            stated = group.podgroup.metadata.annotation_or_label(names.MOVABLE)
        if stated is not None and not parse_bool(stated):
            return f"is marked {names.MOVABLE}: {stated[:20]!r}"
        if refusal := _protection(member):
            return refusal
        for approver in self.profile.eviction_approvers:
            if approver.pins(member):
                return (
                    f"has its node approved by the plugin {self.profile.plugin_names[id(approver)]}"
                )
        if stated is None and not is_service(member):
            return f"is batch work without {_OPT_IN}"
        if stated is None and priority is not None and group.priority > priority:
            return f"has a higher priority, and lacks {_OPT_IN}"
        return self._refusal_for_now(member, group)

    def eviction_refusal(self, member: PodInfo) -> str:
        """Why the pod may not be evicted, with no new place for it; empty if it may."""
        if not (member.ours and member.bound):
            return "has not been bound by this scheduler"
        if self.cluster.now < member.spared_until:
            return "could not be deleted a short while ago"
        return _protection(member)

    def refusal_together(self, pods: Sequence[PodInfo]) -> str:
        """Why these pods may not all go, on top of those that the open trial has removed."""
        for guard in self.profile.guards if pods else ():
            if guard.spares(pods):
                return f"is protected by the plugin {self.profile.plugin_names[id(guard)]}"
        for group in {member.group for member in pods if member.group}:
            own = [member for member in pods if member.group is group]
            if len(own) < group.live and not gangs.is_ready(group, without=own):
                return "is needed by its gang"
        return ""

    def _refusal_for_now(self, member: PodInfo, group: PodGroupInfo) -> str:
        if member.leaving or member.pod.status.phase != "Running" or not gangs.is_ready(group):
            return "is not running, or its gang is not"
        if group.later:
            return "belongs to a Job with a stage still to start"
        if self.quota.barred(group):
            return "is in a queue that would not start it again"
        if self.cluster.now < member.spared_until or self.budget.is_cooling_down(member):
            return "took part in a move a short while ago"
        if self.moves.involve(owner_of(member)):
            return "has a controller that is still replacing another moved pod"
        if waits_for_an_earlier_pod(member.pod.key, owner_of(member), group):
            return "would not be replaced until the earlier pods of its StatefulSet are ready"
        return ""
