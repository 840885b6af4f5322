"""Turns the engine's status of a group into conditions for its PodGroup and its waiting pods."""

from pyroclast.api.meta import Json, moment, rfc3339
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import GroupCondition, Verdict
from pyroclast.api.stored_waits import stored_gist, to_condition
from pyroclast.api.waits import AS_OF, Cause
from scheduler.engine.decisions import UNSCHEDULABLE, GroupStatus


def group_conditions(
    stored: list[GroupCondition], status: GroupStatus, now: float
) -> list[GroupCondition]:
    """The conditions to store. Each is replaced only if its status or its cause has changed."""
    by_type = {condition.type: condition for condition in stored}

    def set_condition(
        kind: Verdict, true: bool, reason: str = "", message: str = "", transition_id: str = ""
    ) -> None:
        old, value = by_type.get(kind), str(true)
        if old is None and not true:
            return
        if old is None or (old.status, old.transition_id) != (value, transition_id):
            by_type[kind] = GroupCondition(kind, value, transition_id, moment(now), reason, message)

    if status.admitted:
        set_condition(Verdict.ADMITTED, True, "Admitted", "Its pods may be created.")
    if (limit := status.pod_limit) is None:
        set_condition(Verdict.PODS_LIMITED, False)
    else:
        message = f"Until it can fit, a Job creates only {limit} pods, for an autoscaler to see."
        set_condition(Verdict.PODS_LIMITED, True, Cause.NEVER_FITS, message, str(limit))
    reason = "tasks in gang are ready to be scheduled" if status.scheduled else "NotWhole"
    set_condition(Verdict.SCHEDULED, status.scheduled, reason, transition_id=status.ready_attempt)
    if status.wait and not status.ready:
        old = by_type.get(Verdict.UNSCHEDULABLE)
        if old is None or old.status != "True" or stored_gist(old) != status.wait.gist:
            by_type[Verdict.UNSCHEDULABLE] = to_condition(status.wait, now)
    elif status.ready or not status.undecided:
        set_condition(Verdict.UNSCHEDULABLE, False)
    return list(by_type.values())


def can_wait(changed: list[GroupCondition], status: GroupStatus) -> bool:
    """Whether these conditions may be written late, because the group's pods are placed.

    The end of `Unschedulable` may not: a gang whose pods start one by one would turn `Unknown`.
    """
    return status.ready and all(each.type != Verdict.UNSCHEDULABLE for each in changed)


def pod_status(pod: Pod, status: GroupStatus, written_gist: str | None, now: float) -> Json | None:
    """The status patch that a waiting pod needs, if any.

    `written_gist` is the `Wait.gist` of the reason last written to the group's pods. Autoscalers
    react to the reason `Unschedulable`, so it is used only where more nodes would help.
    """
    wait, patch = status.wait, {}
    nominated = status.nominated.get(pod.metadata.uid, "")
    if nominated != pod.status.nominated_node_name:
        patch["nominatedNodeName"] = nominated or None
    if wait is None:
        return patch or None
    reason = UNSCHEDULABLE if wait.needs_nodes else wait.cause.value
    if status.pod_reasons is not None:
        reason = status.pod_reasons.get(pod.metadata.uid, "" if wait.needs_nodes else reason)
    reason = "SchedulingGated" if pod.spec.scheduling_gates else reason
    if not reason:  # it has yet to be counted against its queue's limits
        return patch or None
    old = pod.condition("PodScheduled")
    ours = old is not None and old.reason == reason and AS_OF in old.message
    if not ours or written_gist not in (None, wait.gist):
        condition = {"type": "PodScheduled", "status": "False", "reason": reason}
        condition["message"] = wait.message()
        if old is None or old.status != "False":
            condition["lastTransitionTime"] = rfc3339(now)
        return patch | {"conditions": [condition]}
    return patch or None
