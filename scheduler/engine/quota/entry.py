"""Why a queue's policy refuses a group: its user is no member, or it would run too long."""

from pyroclast.api.duration import short_duration
from pyroclast.api.references import Ref
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.submitter import NAMESPACE_PREFIX, submitter_of
from pyroclast.api.waits import Cause, Wait
from scheduler.engine.state.work import PodGroupInfo, path_of

_ANOTHER_QUEUE = Remedy(Action.USE_QUEUE)


def refusal(group: PodGroupInfo, declared: float | None) -> Wait | None:
    """`declared` is the run time that the group itself states."""
    for node in path_of(group):
        own, queue = node.policy, (Ref("Queue", node.name),)
        has_members = own.users is not None or own.groups is not None
        if has_members and group.podgroup and not own.admits(submitter_of(group.podgroup.metadata)):
            whose = f"its user {group.user[:100]} is not one"
            if group.user.startswith(NAMESPACE_PREFIX):
                whose = f"this work has no user: it is charged to {group.user}, which is not listed"
            summary = f"Queue {node.name} is open only to its members, and {whose}."
            remedies = Remedy(Action.ALLOW_USER, queue), _ANOTHER_QUEUE
            return Wait(Cause.NOT_A_MEMBER, summary, queue=node.name, remedies=remedies)
    limit = group.rules.max_run_time
    if limit and declared and declared > limit and not group.has_run:
        node = next(each for each in path_of(group) if each.policy.max_run_time == limit)
        summary = (
            f"Queue {node.name} ends work after {short_duration(limit)}, "
            f"and it is declared to run for {short_duration(declared)}."
        )
        longer = Remedy(Action.RAISE_TIME_LIMIT, (Ref("Queue", node.name),), amount=round(declared))
        ways = Remedy(Action.DECLARE_LESS, amount=int(limit)), longer, _ANOTHER_QUEUE
        return Wait(Cause.OVER_TIME_LIMIT, summary, queue=node.name, remedies=ways)
    return None
