"""The reasons of groups that lack pods, or a usable PodGroup."""

from pyroclast.api.meta import split_key
from pyroclast.api.references import Ref
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import NOWHERE, PodGroupInfo

_CREATE_PODS = Remedy(Action.CREATE_PODS)
SUBGROUP = Wait(Cause.MISSING_PODS, "Its subgroup lacks pods.", remedies=(_CREATE_PODS,))


def missing_pods(cluster: Cluster, group: PodGroupInfo) -> Wait:
    unbound = (member for member in group.members.values() if not member.bound)
    if foreign := next((member for member in unbound if not member.ours), None):
        summary = f"Pod {foreign.pod.metadata.name} has the schedulerName "
        summary += f"{foreign.pod.spec.scheduler_name}, which this scheduler does not serve."
        return Wait(Cause.MISSING_PODS, summary, remedies=(Remedy(Action.CORRECT_TEMPLATE),))
    kept_out = (member for member in group.members.values() if member.uid not in group.waiting)
    gated = sum(bool(member.pod.spec.scheduling_gates) for member in kept_out)
    if gated:
        wait = "waits" if gated == 1 else "wait"
        summary = f"It has {gangs.shortfall(group)}; {gated} more {wait} on scheduling gates."
        return Wait(Cause.MISSING_PODS, summary, remedies=(Remedy(Action.LIFT_GATES),))
    for member in group.members.values():
        if member.row == NOWHERE and not member.bound and (awaited := cluster.awaited_by(member)):
            name = member.pod.metadata.name
            events = Remedy(Action.SEE_EVENTS, (Ref("Pod", name),))
            return Wait(Cause.DEVICES, f"Pod {name} waits for {awaited}.", remedies=(events,))
    pods = group.ready + len(group.waiting)
    fewer = [Remedy(Action.FEWER_PODS, amount=pods)] if 0 < pods < group.min_member else []
    summary = f"It has only {gangs.shortfall(group)}." if pods else "It has no pods yet."
    return Wait(Cause.MISSING_PODS, summary, remedies=(_CREATE_PODS, *fewer))


def missing_group(group: PodGroupInfo) -> Wait:
    ref = _podgroup(group)
    remedies = Remedy(Action.CREATE, (ref,)), Remedy(Action.CORRECT_TEMPLATE)
    summary = f"It names PodGroup {ref.name}, which does not exist."
    return Wait(Cause.MISSING_GROUP, summary, remedies=remedies)


def unreadable(group: PodGroupInfo) -> Wait:
    summary = f"Its PodGroup cannot be read: {group.problem}."
    return Wait(Cause.UNSUPPORTED, summary, remedies=(Remedy(Action.CORRECT, (_podgroup(group),)),))


def _podgroup(group: PodGroupInfo) -> Ref:
    return Ref("PodGroup", split_key(group.key)[1])
