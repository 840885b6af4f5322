"""What `pyroclast why` says of one subject, given what is stored and what the scheduler answers."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from pyroclast.api import names, wording
from pyroclast.api.arrays import held_by
from pyroclast.api.job import DependsOn, Job, JobPhase
from pyroclast.api.pod import Condition, ContainerStatus, Pod
from pyroclast.api.podgroup import GroupPhase, PodGroup, Verdict
from pyroclast.api.questions import Answer, Place, Silence
from pyroclast.api.stored_waits import from_condition
from pyroclast.api.waits import Cause, Wait
from pyroclast.client.finder import Subject

STORED = "That is the stored reason, which may be out of date."
_NO_REASON_YET = "The scheduler has not said why yet."
_NO_GROUP_YET = "It has no PodGroup yet. If that lasts, check that the controllers are running."
_NOT_HELD_BACK = "The scheduler holds nothing back: it waits for its pods to be made, or bound."


@dataclass(frozen=True)
class Explanation:
    """How something stands, and why. `str` gives what `pyroclast why` prints."""

    subject: str
    state: str
    reason: str = ""
    explanation: str = ""
    advice: str = ""
    source: Literal["", "scheduler", "stored"] = ""
    """Whether a pending reason is the scheduler's answer of this moment, or the stored one."""
    wait: Wait | None = None
    place: Place | None = None

    def lines(self) -> Iterator[str]:
        """All but the subject and its state."""
        if self.explanation or self.reason:
            yield ": ".join(filter(None, (self.reason, self.explanation)))
        if self.advice:
            yield f"What would help: {self.advice}"
        if self.source == "stored":
            yield STORED

    def __str__(self) -> str:
        return "\n  ".join([f"{self.subject} {self.state}.", *self.lines()])

    def __repr__(self) -> str:
        return f"<Explanation: {self}>"


def may_be_waiting(subject: Subject, pods: list[Pod]) -> bool:
    """Whether the scheduler could have anything to say about it."""
    if subject.job and subject.job.phase not in (JobPhase.PENDING, JobPhase.RUNNING):
        return False
    if _unbound(pods) or subject.pod:
        return bool(_unbound(pods))
    unstarted = GroupPhase.PENDING, GroupPhase.INQUEUE
    group = subject.group
    return group is None or group.phase in unstarted or bool(group.verdict(Verdict.UNSCHEDULABLE))


def explain(subject: Subject, pods: list[Pod], answer: Answer, now: float) -> Explanation:
    """A problem that the Job controller reports, such as a refused pod, takes precedence."""
    title, group, job = subject.title, subject.group, subject.job
    if subject.pod and not _unbound(pods):
        return _about_bound_pod(title, subject.pod)
    if job and (own := about_job(title, job, has_group=group is not None)):
        return own
    waits = Explanation(
        title, _state(group, pods) if group and not subject.pod else "waits for a node"
    )
    if answer.silence is Silence.NOT_SERVED:
        return _of_another_scheduler(waits, answer.detail, pods)
    live = answer.groups.get(group.metadata.name) if group else None
    if live and live.wait:
        says_when = live.wait.evicts_at is not None
        forecast = live.place.forecast(live.wait.at) if live.place and not says_when else ""
        return replace(_with_wait(waits, live.wait, forecast), source="scheduler", place=live.place)
    if not live and (stored := _stored(waits, group, pods, now)):
        just_seen = subject.lacks_its_group and stored.reason == Cause.MISSING_GROUP
        return stored if just_seen else replace(stored, source="stored")
    if subject.pod and not subject.pod.group_key:
        return replace(waits, explanation=_NO_GROUP_YET)
    if may_be_waiting(subject, pods) and (not pods or _unbound(pods) or not live):
        return replace(waits, explanation=_NOT_HELD_BACK if live else _NO_REASON_YET)
    return _about_placed(waits, group, pods, _held_back_tasks(job) if job else "")


def about_job(title: str, job: Job, *, has_group: bool) -> Explanation | None:
    """None if it is for the scheduler to say."""
    state, active = job.status.state, job.phase in (JobPhase.PENDING, JobPhase.RUNNING)
    if active and not job.spec.total_replicas:
        return Explanation(title, f"is {job.phase}", explanation="All its tasks have 0 replicas.")
    if active and has_group and not (state.message and state.reason not in set(Cause)):
        return None
    message = state.message or (_NO_GROUP_YET if active else "")
    found = Explanation(title, f"is {job.phase}", state.reason, message)
    if job.phase in (JobPhase.ABORTING, JobPhase.ABORTED):
        command = f"pyroclast job resume {job.metadata.name} -n {job.metadata.namespace}"
        text = sentences("It is suspended", message)
        if array := held_by(job):
            command = f"pyroclast why {array} -n {job.metadata.namespace}"
            advice = f"only its array can resume it, so see `{command}`."
            return replace(found, explanation=text, advice=advice)
        return replace(found, explanation=text, advice=f"resume it with `{command}`.")
    if job.phase == JobPhase.RESTARTING and (left := job.status.terminating):
        text = sentences(message, f"It waits for {wording.count(left, 'old pod')} to terminate")
        return replace(found, explanation=text)
    return found


def _of_another_scheduler(waits: Explanation, scheduler: str, pods: list[Pod]) -> Explanation:
    text = f"Its schedulerName is {scheduler}, which Pyroclast does not serve."
    if said := _pod_condition(pods):
        text = f"{text} That scheduler says: {said.message}"
        return replace(waits, reason=said.reason, explanation=text)
    advice = f"start that scheduler, or submit it with the schedulerName {names.SCHEDULER_NAME}."
    return replace(waits, explanation=text, advice=advice)


def _held_back_tasks(job: Job) -> str:
    """A sentence for each task that has no pod yet because it depends on others."""
    return sentences(
        *(
            f"Task {task.name} waits for {_awaited(needs)} to be ready (dependsOn)"
            for task in job.spec.tasks
            if (needs := task.depends_on) and needs.name and task.replicas
            if task.name not in job.status.task_status_count
        )
    )


def _awaited(needs: DependsOn) -> str:
    tasks = [f"task {name}" for name in needs.name]
    return wording.listed(tasks, " or " if needs.iteration == "any" else " and ")


def sentences(*parts: str) -> str:
    return " ".join(f"{part.rstrip('.')}." for part in parts if part)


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
    if own := _pod_condition(pods):
        return replace(waits, reason=own.reason, explanation=own.message)
    return None


def _pod_condition(pods: list[Pod]) -> Condition | None:
    return next(filter(None, (pod.condition("PodScheduled") for pod in _unbound(pods))), None)


def _about_placed(
    waits: Explanation, group: PodGroup | None, pods: list[Pod], held_back: str
) -> Explanation:
    place = f"{group.phase} in queue {group.queue}" if group else "placed"
    if pending := [pod for pod in pods if pod.status.phase == "Pending"]:
        verb = "has" if len(pending) == 1 else "have"
        some = f"{len(pending)} of its {len(pods)} pods" if len(pods) > 1 else "its pod"
        found = _about_bound_pod(waits.subject, pending[0])
        text = sentences(found.explanation, held_back)
        return replace(found, state=f"is {place}, and {some} {verb} not started", explanation=text)
    counts = Counter(pod.status.phase for pod in pods)
    listed = ", ".join(f"{count} {phase}" for phase, count in counts.items()) or "none"
    state = f"is {place}{'' if held_back else ', and waits for nothing'} (pods: {listed})"
    live = [pod for pod in pods if not pod.finished]
    if counts["Failed"] and not live and group:
        ended = "has ended" if group.phase == GroupPhase.COMPLETED else "has no pod running"
        state = f"{ended} in queue {group.queue} (pods: {listed})"
    crashes = map(_crash, live or sorted(pods, key=lambda pod: -pod.metadata.created))
    text = sentences(held_back, next(filter(None, crashes), ""))
    return replace(waits, state=state, explanation=text)


def _about_bound_pod(title: str, pod: Pod) -> Explanation:
    where = f" on node {pod.spec.node_name}" if pod.spec.node_name else ""
    state = f"is {pod.status.phase}{where}"
    if pod.status.phase != "Pending":
        text = sentences(pod.status.message, _crash(pod))
        return Explanation(title, state, pod.status.reason, text)
    held = [each.state.waiting.reason for each in _containers(pod) if each.state.waiting]
    text = sentences("It waits for its node to start it", _crash(pod))
    return Explanation(title, state, next(iter(held), ""), text)


def _crash(pod: Pod) -> str:
    """How a container of the pod last failed, if one has."""
    for each in _containers(pod) if pod.status.phase != "Succeeded" else ():
        end = each.state.terminated or (each.last_state and each.last_state.terminated)
        if end and end.exit_code:
            text = f"Container {each.name} of pod {pod.metadata.name} exited with code "
            text += f"{end.exit_code}{' (OOMKilled)' if end.reason == 'OOMKilled' else ''}"
            restarts = wording.count(each.restart_count, "time")
            return f"{text}, and has been restarted {restarts}" if each.restart_count else text
    return ""


def _containers(pod: Pod) -> list[ContainerStatus]:
    return [*pod.status.container_statuses, *pod.status.init_container_statuses]


def _unbound(pods: list[Pod]) -> list[Pod]:
    return [pod for pod in pods if not (pod.spec.node_name or pod.finished)]
