"""What a Job's or PodGroup's page says of its wait: the scheduler's answer, or the stored one."""

import time

from dashboard import rows
from dashboard.pages import scheduler, why
from dashboard.rows import PodRow
from dashboard.sight import Sight
from pyroclast.api.arrays import is_array
from pyroclast.api.job import Job, JobPhase
from pyroclast.api.meta import Json
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import PodGroup, Verdict
from pyroclast.api.questions import Question, Silence
from pyroclast.api.waits import Cause

_CAUSES = frozenset(Cause)


def waiting(sight: Sight, job: Job | None, group: PodGroup | None, pods: list[PodRow]) -> Json:
    if job and is_array(job):  # the scheduler knows only its trials
        reason = rows.job_row(job).reason
        own = why.from_text(reason, job.status.state.message, "controllers") if reason else None
        return {"why": own, "place": None, "scheduler": None}
    unbound = [pod for pod in pods if pod.unbound]
    if not _may_wait(job, group, unbound):
        return {"why": None, "place": None, "scheduler": None}
    named = job.spec.scheduler_name if job else next((pod.scheduler for pod in unbound), "")
    question, name = Question(), group.metadata.name if group else ""
    if group:
        question = Question(group.metadata.namespace, {name: group.metadata.uid})
    answer = sight.ask(question, named)
    live = answer.groups.get(name) if answer else None
    panel = _jobs_own(job) or (why.live(live) if live else _stored(sight, job, group, unbound))
    if answer and answer.silence is Silence.NOT_SERVED:  # what is stored would only mislead
        panel = _jobs_own(job)
    if panel and 0 < len(unbound) < len(pods):
        panel["rest"] = {"waiting": len(unbound), "of": len(pods)}
    return {
        "why": panel,
        "heldBack": live and live.wait is not None,
        "place": live and live.place,
        "answeredAt": answer and answer.at,
        "scheduler": scheduler.state(answer),
    }


def _may_wait(job: Job | None, group: PodGroup | None, unbound: list[PodRow]) -> bool:
    if job and job.phase not in (JobPhase.PENDING, JobPhase.RUNNING):
        return False
    states = job and rows.job_row(job), group and rows.group_row(group)
    return bool(unbound) or any(each.waiting for each in states if each)


def _jobs_own(job: Job | None) -> Json | None:
    """A problem such as a refused pod, which keeps a Job from reaching the scheduler."""
    reason = rows.job_row(job).reason if job else ""
    if job and reason and reason not in _CAUSES:
        return why.from_text(reason, job.status.state.message, "controllers")
    return None


def _stored(
    sight: Sight, job: Job | None, group: PodGroup | None, unbound: list[PodRow]
) -> Json | None:
    if condition := group and group.verdict(Verdict.UNSCHEDULABLE):
        return why.stored(condition, time.time())
    if job and job.status.state.reason in _CAUSES:
        return why.from_text(job.status.state.reason, job.status.state.message)
    for row in unbound[:1]:  # the viewer may list pods, but perhaps not get one
        selector = f"metadata.name={row.name}"
        for pod in sight.viewer.client.list(PODS, row.namespace, fieldSelector=selector):
            if (own := pod.condition("PodScheduled")) and own.message:
                return why.from_text(own.reason, own.message)
    return None
