"""Refuses a CronJob's Job if that run, or a later one, has already started.

A former leader's create request may arrive after the new leader has made that run. The API has no
preconditions on a create, so the webhook checks instead.
"""

from datetime import datetime

from admission.problems import Problem, Problems, quoted
from admission.review import Context
from pyroclast.api.cronjob import CRON_JOBS, SCHEDULED_TIMESTAMP
from pyroclast.api.job import Job


def late_run_problems(job: Job, namespace: str, context: Context) -> Problems:
    owner = job.metadata.controller
    if owner is None or not owner.name or not CRON_JOBS.is_target_of(owner):
        return
    try:
        due = datetime.fromisoformat(job.metadata.annotations[SCHEDULED_TIMESTAMP]).timestamp()
    except (KeyError, ValueError, OverflowError):
        return
    cron_job = context.cron_job(namespace, owner.name)
    if cron_job is None or cron_job.metadata.uid != owner.uid:
        return
    if (last := cron_job.status.last_schedule_time) and due <= last.timestamp():
        message = f"CronJob {quoted(owner.name)} has already started this run or a later one"
        yield Problem(f"metadata.annotations[{SCHEDULED_TIMESTAMP}]", message)
