"""`pyroclast why`: why something waits, from what the scheduler and controllers have stored.

It reads nothing outside the namespace, so a tenant's own rights are enough.
"""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Annotated, Literal

import typer

from cli import output
from cli.common import CliError, Cluster, Names, Namespace, say, with_cluster
from pyroclast.api.job import JOBS, Job, JobPhase
from pyroclast.api.meta import Object, OwnerReference, Resource, T
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.podgroup import POD_GROUPS, GroupCondition, GroupPhase, PodGroup, Verdict
from pyroclast.api.stored_waits import from_condition
from pyroclast.api.waits import Cause
from pyroclast.kube.errors import ApiError

app = typer.Typer()

_NO_REASON_YET = "The scheduler has not said why yet. If that lasts, check that it is running."


@dataclass(frozen=True)
class Answer:
    subject: str
    state: str
    reason: str = ""
    explanation: str = ""
    advice: str = ""


def _answer(subject: str, state: str, condition: GroupCondition) -> Answer:
    if wait := from_condition(condition):
        return Answer(subject, state, condition.reason, wait.explanation(), wait.advice)
    return Answer(subject, state, condition.reason, condition.message)


def about_pod(pod: Pod, group: PodGroup | None) -> Answer:
    subject = f"Pod {pod.key}"
    if pod.spec.node_name:
        statuses = (*pod.status.init_container_statuses, *pod.status.container_statuses)
        held = [each.state.waiting.reason for each in statuses if each.state.waiting]
        state = f"is {pod.status.phase} on node {pod.spec.node_name}"
        if pod.status.phase == "Pending":
            return Answer(
                subject, state, next(iter(held), ""), "It waits for its node to start it."
            )
        return Answer(subject, state, pod.status.reason, pod.status.message)
    if group and (condition := group.verdict(Verdict.UNSCHEDULABLE)):
        return _answer(subject, "waits for a node", condition)
    if own := pod.condition("PodScheduled"):
        return Answer(subject, "waits for a node", own.reason, own.message)
    return Answer(subject, "waits for a node", explanation=_NO_REASON_YET)


def about_group(subject: str, group: PodGroup, pods: list[Pod]) -> Answer:
    pods = [pod for pod in pods if pod.group_key == group.key and not pod.terminating]
    place = f"{group.phase} in queue {group.queue}"
    if condition := group.verdict(Verdict.UNSCHEDULABLE):
        return _answer(subject, f"waits ({place})", condition)
    waiting = [pod for pod in pods if pod.status.phase == "Pending"]
    if waiting:
        first = about_pod(min(waiting, key=lambda pod: bool(pod.spec.node_name)), None)
        state = f"is {place}, and {len(waiting)} of its {len(pods)} pods have not started"
        return Answer(subject, state, first.reason, first.explanation, first.advice)
    if group.phase == GroupPhase.PENDING:
        return Answer(subject, f"waits ({place})", explanation=_NO_REASON_YET)
    counts = Counter(pod.status.phase for pod in pods)
    listed = ", ".join(f"{count} {phase}" for phase, count in counts.items()) or "none"
    return Answer(subject, f"is {place}, and waits for nothing (pods: {listed})")


def about_job(job: Job, group: PodGroup | None, pods: list[Pod]) -> Answer:
    """A problem that the Job controller reports, such as a refused pod, takes precedence."""
    subject, state = f"Job {job.key}", job.status.state
    live = job.phase in (JobPhase.PENDING, JobPhase.RUNNING)
    own_trouble = state.message and state.reason not in set(Cause)
    if live and group and not own_trouble:
        return about_group(subject, group, pods)
    if live and not state.message:
        no_group = "It has no PodGroup yet. If that lasts, check that the controllers are running."
        return Answer(subject, f"is {job.phase}", explanation=no_group)
    return Answer(subject, f"is {job.phase}", state.reason, state.message)


class Finder:
    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self._client = cluster.client
        self._namespace = namespace
        self.refusal: ApiError | None = None

    def answers(self, kind: str, name: str) -> list[Answer]:
        if _is(kind, JOBS) and (job := self._get(JOBS, name)):
            return [about_job(job, self._group_of_job(job), self._list(PODS))]
        if _is(kind, POD_GROUPS) and (group := self._get(POD_GROUPS, name)):
            return [about_group(f"PodGroup {group.key}", group, self._list(PODS))]
        if _is(kind, PODS) and (pod := self._get(PODS, name)):
            return [about_pod(pod, self._group_of_pod(pod))]
        owned = self._owned(kind, name)
        pods = self._list(PODS) if owned else []
        return [about_group(f"{o.kind} {self._namespace}/{o.name}", g, pods) for g, o in owned]

    def groups(self, kind: str, name: str) -> list[PodGroup]:
        """The PodGroups of whatever has that name."""
        if _is(kind, JOBS) and (job := self._get(JOBS, name)):
            return list(filter(None, [self._group_of_job(job)]))
        if _is(kind, POD_GROUPS) and (group := self._get(POD_GROUPS, name)):
            return [group]
        if _is(kind, PODS) and (pod := self._get(PODS, name)):
            return list(filter(None, [self._group_of_pod(pod)]))
        return [group for group, _ in self._owned(kind, name)]

    def _group_of_job(self, job: Job) -> PodGroup | None:
        return self._get(POD_GROUPS, job.group_name) or self._get(POD_GROUPS, job.metadata.name)

    def _group_of_pod(self, pod: Pod) -> PodGroup | None:
        name = (pod.group_key or "").partition("/")[2]
        return self._get(POD_GROUPS, name) if name else None

    def _owned(self, kind: str, name: str) -> list[tuple[PodGroup, OwnerReference]]:
        return [(g, o) for g in self._list(POD_GROUPS) if (o := _owner_named(g, kind, name))]

    def _get(self, resource: Resource[T], name: str) -> T | None:
        try:
            return self._client.get(resource, self._namespace, name)
        except ApiError as error:
            self.refusal = error
            return None

    def _list(self, resource: Resource[T]) -> list[T]:
        try:
            return self._client.list(resource, self._namespace)
        except ApiError as error:
            self.refusal = error
            return []


def kind_and_name(text: str) -> tuple[str, str]:
    """From `NAME` or `KIND/NAME`. A name that no object could have is given as empty."""
    kind, _, name = text.rpartition("/")
    return kind.lower().partition(".")[0], name if name.strip(".") else ""


def _is(kind: str, resource: Resource[T]) -> bool:
    return kind in ("", resource.kind.lower(), resource.plural, *resource.short_names)


def _owner_named(group: Object, kind: str, name: str) -> OwnerReference | None:
    """A Deployment's groups belong to its ReplicaSets, whose names add a hash to its own."""
    for owner in group.metadata.owner_references:
        if owner.name == name and kind in ("", owner.kind.lower(), f"{owner.kind.lower()}s"):
            return owner
        of_deployment = owner.kind == "ReplicaSet" and owner.name.rpartition("-")[0] == name
        if of_deployment and kind in ("", "deployment", "deployments", "deploy"):
            return owner
    return None


@app.command()
@with_cluster
def why(
    cluster: Cluster,
    name: Annotated[
        str,
        typer.Argument(
            help="A Job, a PodGroup, a pod or a group's owner; or KIND/NAME.",
            autocompletion=Names(JOBS).complete,
        ),
    ],
    namespace: Namespace = None,
    form: Annotated[
        Literal["json", "yaml"] | None, typer.Option("--output", "-o", help="Print data instead.")
    ] = None,
) -> None:
    """Say why something waits, and what would help."""
    kind, usable = kind_and_name(name)
    name, namespace = name.rpartition("/")[2], cluster.namespace(namespace)
    finder = Finder(cluster, namespace)
    answers = finder.answers(kind, usable) if usable else []
    if not answers:
        missing = f"no Job, PodGroup, pod or owner of a PodGroup is named {name!r} in {namespace}"
        raise finder.refusal or CliError(missing)
    if form:
        output.dump({"answers": [asdict(answer) for answer in answers]}, form)
        return
    for answer in answers:
        say(f"{answer.subject} {answer.state}.")
        if answer.explanation or answer.reason:
            say("  " + ": ".join(filter(None, (answer.reason, answer.explanation))))
        if answer.advice:
            say(f"  What would help: {answer.advice}")
