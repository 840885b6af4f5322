"""Which of a CronJob's new Jobs may start.

The API has no preconditions on a create, so a former leader's request may be stored at any time,
even after the webhook has passed it. A status write does have one, the resource version. So a run
starts only once the CronJob's `status.active` lists it, and that is decided here, where every
earlier run is known.
"""

from dataclasses import dataclass, field
from datetime import datetime

from pyroclast.api.cronjob import SCHEDULED_TIMESTAMP, Concurrency, CronJob
from pyroclast.api.job import FINISHED_PHASES, Job
from pyroclast.api.meta import moment


@dataclass
class Arrivals:
    """The new runs to keep out of `status.active` for now. All others are added to it."""

    refused: list[Job] = field(default_factory=list)
    """To be deleted before they start. One that `Forbid` refused is created again later."""
    waiting: list[Job] = field(default_factory=list)
    replaced: list[Job] = field(default_factory=list)
    """Started runs that must be deleted before the one in `waiting` may start."""


def due_time(job: Job) -> datetime | None:
    """When the run was scheduled. Users can edit that, so a time well after creation is ignored."""
    try:
        due = datetime.fromisoformat(job.metadata.annotations[SCHEDULED_TIMESTAMP]).timestamp()
    except (KeyError, ValueError, OverflowError):
        return None
    return moment(due) if 0 < due < job.metadata.created + 3600 else None


def is_new_run(cron_job: CronJob, job: Job) -> bool:
    if job.status.state.phase or due_time(job) is None:
        return False
    return all(each.uid != job.metadata.uid for each in cron_job.status.active)


def judge(cron_job: CronJob, jobs: list[Job]) -> Arrivals:
    """`jobs` are those that it controls and that are not being deleted."""
    policy, last = cron_job.spec.concurrency_policy, cron_job.status.last_schedule_time
    new = [(due, job) for job in jobs if is_new_run(cron_job, job) and (due := due_time(job))]
    started = [j for j in jobs if j.phase not in FINISHED_PHASES and not is_new_run(cron_job, j)]
    only_one = policy in (Concurrency.FORBID, Concurrency.REPLACE)
    result = Arrivals()
    for rank, (due, job) in enumerate(sorted(new, key=lambda each: each[0], reverse=True)):
        superseded = (last and due <= last) or (rank > 0 and only_one)
        if superseded or (started and policy == Concurrency.FORBID):
            result.refused.append(job)
        elif started and policy == Concurrency.REPLACE:
            result.waiting, result.replaced = [job], started
    return result
