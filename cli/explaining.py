"""What `pyroclast why` says of one subject, given what is stored and what the scheduler answers."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

from cli.finder import Subject
from pyroclast.api.job import JobPhase
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import GroupPhase, PodGroup, Verdict
from pyroclast.api.questions import GroupAnswer, Place
from pyroclast.api.stored_waits import from_condition
from pyroclast.api.waits import Cause, Wait

_NO_REASON_YET = "The scheduler has not said why yet."
_NO_GROUP_YET = "It has no PodGroup yet. If that lasts, check that the controllers are running."
_NOT_HELD_BACK = "The scheduler holds nothing back: it waits for its pods to be made, or bound."


@dataclass(frozen=True)
class Explanation:
    subject: str
    state: str
    reason: str = ""
    explanation: str = ""
    advice: str = ""
    source: Literal["", "scheduler", "stored"] = ""
    """Whether a pending reason is the scheduler's answer of this moment, or the stored one."""
    wait: Wait | None = None
    place: Place | None = None


def may_be_waiting(subject: Subject, pods: list[Pod]) -> bool:
    """Whether the scheduler could have anything to say about it."""
    if subject.job and subject.job.phase not in (JobPhase.PENDING, JobPhase.RUNNING):
        return False
    if _unbound(pods) or subject.pod:
        return bool(_unbound(pods))
    unstarted = GroupPhase.PENDING, GroupPhase.INQUEUE
    group = subject.group
    return group is None or group.phase in unstarted or bool(group.verdict(Verdict.UNSCHEDULABLE))


def explain(subject: Subject, pods: list[Pod], live: GroupAnswer | None, now: float) -> Explanation:
    """A problem that the Job controller reports, such as a refused pod, takes precedence."""
    title, group, job = subject.title, subject.group, subject.job
    if subject.pod and not _unbound(pods):
        return _about_bound_pod(title, subject.pod)
    if job:
        state, active = job.status.state, job.phase in (JobPhase.PENDING, JobPhase.RUNNING)
        own_trouble = state.message and state.reason not in set(Cause)
        if own_trouble or not (active and group):
            message = state.message or (_NO_GROUP_YET if active else "")
            return Explanation(title, f"is {job.phase}", state.reason, message)
    waits = Explanation(
        title, _state(group, pods) if group and not subject.pod else "waits for a node"
    )
    if live and live.wait:
        forecast = live.place.forecast(live.wait.at) if live.place else ""
        return replace(_with_wait(waits, live.wait, forecast), source="scheduler", place=live.place)
    if not live and (stored := _stored(waits, group, pods, now)):
        return replace(stored, source="stored")
    if may_be_waiting(subject, pods) and (not pods or _unbound(pods) or not live):
        return replace(waits, explanation=_NOT_HELD_BACK if live else _NO_REASON_YET)
    return _about_placed(waits, group, pods)


def _state(group: PodGroup, pods: list[Pod]) -> str:
    place, unbound = f"{group.phase} in queue {group.queue}", len(_unbound(pods))
    if 0 < unbound < len(pods):
        verb = "waits" if unbound == 1 else "wait"
        return f"is {place}, and {unbound} of its {len(pods)} pods {verb} for a node"
    return f"waits ({place})"


def _with_wait(waits: Explanation, wait: Wait, forecast: str = "") -> Explanation:
    text = wait.explanation(forecast)
    return replace(waits, reason=wait.cause, explanation=text, advice=wait.advice, wait=wait)


def _stored(
    waits: Explanation, group: PodGroup | None, pods: list[Pod], now: float
) -> Explanation | None:
    if condition := group and group.verdict(Verdict.UNSCHEDULABLE):
        if wait := from_condition(condition):
            return _with_wait(waits, wait.without_a_past_start(now))
        return replace(waits, reason=condition.reason, explanation=condition.message)
    own = next(filter(None, (pod.condition("PodScheduled") for pod in _unbound(pods))), None)
    return replace(waits, reason=own.reason, explanation=own.message) if own else None


def _about_placed(waits: Explanation, group: PodGroup | None, pods: list[Pod]) -> Explanation:
    place = f"{group.phase} in queue {group.queue}" if group else "placed"
    if pending := [pod for pod in pods if pod.status.phase == "Pending"]:
        state = f"is {place}, and {len(pending)} of its {len(pods)} pods have not started"
        return replace(_about_bound_pod(waits.subject, pending[0]), state=state)
    counts = Counter(pod.status.phase for pod in pods)
    listed = ", ".join(f"{count} {phase}" for phase, count in counts.items()) or "none"
    return replace(waits, state=f"is {place}, and waits for nothing (pods: {listed})")


def _about_bound_pod(title: str, pod: Pod) -> Explanation:
    where = f" on node {pod.spec.node_name}" if pod.spec.node_name else ""
    state = f"is {pod.status.phase}{where}"
    if pod.status.phase != "Pending":
        return Explanation(title, state, pod.status.reason, pod.status.message)
    statuses = (*pod.status.init_container_statuses, *pod.status.container_statuses)
    held = [each.state.waiting.reason for each in statuses if each.state.waiting]
    return Explanation(title, state, next(iter(held), ""), "It waits for its node to start it.")


def _unbound(pods: list[Pod]) -> list[Pod]:
    return [pod for pod in pods if not (pod.spec.node_name or pod.finished)]
