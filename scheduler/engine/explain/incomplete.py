"""The reasons of groups that lack pods, or a usable PodGroup."""

from pyroclast.api.waits import Cause, Wait
from scheduler.engine.state import gangs
from scheduler.engine.state.work import PodGroupInfo

SUBGROUP = Wait(Cause.MISSING_PODS, "Its subgroup lacks pods.", "create the rest of them.")


def missing_pods(group: PodGroupInfo) -> Wait:
    gated = sum(bool(member.pod.spec.scheduling_gates) for member in group.members.values())
    if gated:
        summary = f"It has {gangs.shortfall(group)}; {gated} more wait on scheduling gates."
        return Wait(Cause.MISSING_PODS, summary, "whatever set those gates must lift them.")
    advice = "see why their controller has not made them (its events), or lower minMember."
    return Wait(Cause.MISSING_PODS, f"It has only {gangs.shortfall(group)}.", advice)


def missing_group(group: PodGroupInfo) -> Wait:
    summary = f"It names PodGroup {group.key.partition('/')[2]}, which does not exist."
    return Wait(Cause.MISSING_GROUP, summary, "create that PodGroup, or correct the annotation.")


def unreadable(group: PodGroupInfo) -> Wait:
    summary = f"Its PodGroup cannot be read: {group.problem}."
    return Wait(Cause.UNSUPPORTED, summary, "correct that field.")
