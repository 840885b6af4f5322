"""Asks the scheduler about waiting work, for `why`, `job view` and `job wait`."""

import time
from typing import NamedTuple

import msgspec

from pyroclast.api.arrays import is_array
from pyroclast.api.job import Job, JobPhase
from pyroclast.api.pod import Pod
from pyroclast.api.questions import MOST_GROUPS, Answer, GroupAnswer, Question, Silence
from pyroclast.client.array_reasons import explain_array
from pyroclast.client.cluster import Cluster
from pyroclast.client.explaining import STORED, Explanation, explain, may_be_waiting
from pyroclast.client.finder import Finder, Subject
from pyroclast.client.trials import trial_jobs
from pyroclast.kube.asking import NotAllowedError, ask

_KUBERNETES_SCHEDULER = "default-scheduler"


class Findings(NamedTuple):
    answer: Answer
    explanations: list[Explanation]
    """One for each subject."""

    @property
    def notice(self) -> str:
        """Why the scheduler did not answer, unless the explanations say so."""
        return "" if self.answer.silence is Silence.NOT_SERVED else self.answer.notice


def look_into(cluster: Cluster, finder: Finder, subjects: list[Subject]) -> Findings:
    """An array is explained by its next trial."""
    if not any(subject.job and is_array(subject.job) for subject in subjects):
        return _look_into(cluster, finder, subjects)
    parts = [
        _look_into_array(cluster, finder, subject.job)
        if subject.job and is_array(subject.job)
        else _look_into(cluster, finder, [subject])
        for subject in subjects
    ]
    answer = next((part.answer for part in parts if part.notice), parts[0].answer)
    return Findings(answer, [part.explanations[0] for part in parts])


def _look_into_array(cluster: Cluster, finder: Finder, array: Job) -> Findings:
    active = array.phase in (JobPhase.PENDING, JobPhase.RUNNING)
    waiting = (
        [t for t in trial_jobs(cluster, array) if t.phase == JobPhase.PENDING] if active else []
    )
    # A trial that has its nodes is Pending until its containers start, and has no reason.
    waiting.sort(key=lambda trial: not trial.reason)
    answer, trials = _look_into(cluster, finder, [finder.of_job(t.model) for t in waiting[:1]])
    return Findings(answer, [explain_array(array, trials[0] if trials else None)])


def _look_into(cluster: Cluster, finder: Finder, subjects: list[Subject]) -> Findings:
    found = [(subject, finder.pods(subject)) for subject in subjects]
    answer = _ask(cluster, finder.namespace, [each for each in found if may_be_waiting(*each)])
    return Findings(answer, [explain(*each, answer, time.time()) for each in found])


def why_job_waits(cluster: Cluster, job: Job) -> list[str]:
    """Lines on what holds the Job or some of its pods back now. Empty if nothing does."""
    partly_started = job.phase == JobPhase.RUNNING and job.status.pending
    if not (job.phase == JobPhase.PENDING or partly_started):
        return []
    finder = Finder(cluster, job.metadata.namespace)
    subject = finder.of_job(job)
    if finder.refusal:  # The user may not read PodGroups, which leaves the Job's own message.
        message = job.status.state.message
        return [message, STORED] if message else []
    findings = look_into(cluster, finder, [subject])
    return list(filter(None, (findings.notice, *findings.explanations[0].lines())))


def _ask(cluster: Cluster, namespace: str, waiting: list[tuple[Subject, list[Pod]]]) -> Answer:
    if not waiting:
        return Answer()
    first, pods = waiting[0]
    scheduler = first.job.spec.scheduler_name if first.job else ""
    scheduler = pods[0].spec.scheduler_name if pods else scheduler
    if first.pod and not first.pod.group_key and scheduler == _KUBERNETES_SCHEDULER:
        return Answer(silence=Silence.NOT_SERVED, detail=scheduler)
    groups = [(s.group.metadata.name, s.group.metadata.uid) for s, _ in waiting if s.group]
    answered: dict[str, GroupAnswer] = {}
    for at in range(0, len(groups) or 1, MOST_GROUPS):
        question = Question(namespace, dict(groups[at : at + MOST_GROUPS]))
        try:
            answer = ask(cluster.client, question, scheduler)
        except NotAllowedError as error:
            answer = Answer(silence=Silence.UNREACHABLE, detail=str(error))
        answered |= answer.groups
        if answer.silence:
            break
    return msgspec.structs.replace(answer, groups=answered)
