"""What a CronJob needs now.

A run is counted by its due time. That time is in the Job's name and annotation as well as in the
CronJob's status, so a crash between creating the Job and writing the status repeats nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, tzinfo

from controllers.cronjob import arrivals
from pyroclast.api.cronjob import (
    CRON_JOBS,
    SCHEDULED_TIMESTAMP,
    ActiveJob,
    Concurrency,
    CronJob,
    CronJobStatus,
)
from pyroclast.api.job import FINISHED_PHASES, JOBS, Job, JobPhase
from pyroclast.api.meta import Json, moment, to_json
from pyroclast.api.schedule import Schedule, ScheduleError, job_name, parse_schedule, parse_zone
from pyroclast.api.submitter import handed_on

_MANY_MISSES = 100


@dataclass(frozen=True)
class Observed:
    cron_job: CronJob
    jobs: list[Job]
    """The Jobs that it controls."""
    name_taken: Callable[[str], bool]
    """Whether any Job in its namespace has a name."""


@dataclass
class Plan:
    """To be carried out in this order. The status counts `create` on the pass after it exists."""

    status: CronJobStatus
    refuse: list[Job] = field(default_factory=list)
    """Runs that came too late to start."""
    trim: list[Job] = field(default_factory=list)
    replace: list[Job] = field(default_factory=list)
    create: Json | None = None
    warnings: list[tuple[str, str]] = field(default_factory=list)
    """Reasons and messages."""
    wake_at: int | None = None


def plan(observed: Observed, now: float) -> Plan:
    cron_job = observed.cron_job
    jobs = sorted(
        (job for job in observed.jobs if job.metadata.deletion_timestamp is None),
        key=lambda job: (job.metadata.created, job.metadata.name),
    )
    new = arrivals.judge(cron_job, jobs)
    unlisted = {job.metadata.name for job in (*new.refused, *new.waiting)}
    counted = [job for job in observed.jobs if job.metadata.name not in unlisted]
    active = [j for j in jobs if j.phase not in FINISHED_PHASES and j.metadata.name not in unlisted]
    result = Plan(_status(cron_job, counted, active), trim=_beyond_history(cron_job, jobs))
    if unlisted:
        result.refuse, result.replace = new.refused, new.replaced
    elif not cron_job.spec.suspend and cron_job.metadata.deletion_timestamp is None:
        try:
            _schedule(result, observed, active, int(now))
        except ScheduleError as error:
            result.warnings.append(("InvalidSchedule", f"No Job will start: {error}"))
    return result


def _status(cron_job: CronJob, jobs: list[Job], active: list[Job]) -> CronJobStatus:
    stored = cron_job.status
    due = [stored.last_schedule_time, *map(arrivals.due_time, jobs)]
    completed = [job for job in jobs if job.phase == JobPhase.COMPLETED]
    ended = [stored.last_successful_time, *(j.status.state.last_transition_time for j in completed)]
    return CronJobStatus(
        active=[
            ActiveJob(JOBS.api_version, JOBS.kind, meta.namespace, meta.name, meta.uid)
            for meta in (job.metadata for job in active)
        ],
        last_schedule_time=max(filter(None, due), default=None),
        last_successful_time=max(filter(None, ended), default=None),
    )


def _beyond_history(cron_job: CronJob, jobs: list[Job]) -> list[Job]:
    completed = [job for job in jobs if job.phase == JobPhase.COMPLETED]
    failed = [job for job in jobs if job.phase in (JobPhase.FAILED, JobPhase.TERMINATED)]
    return [
        *completed[: max(0, len(completed) - cron_job.spec.successful_jobs_history_limit)],
        *failed[: max(0, len(failed) - cron_job.spec.failed_jobs_history_limit)],
    ]


def _schedule(result: Plan, observed: Observed, active: list[Job], now: int) -> None:
    cron_job, spec = observed.cron_job, observed.cron_job.spec
    zone = parse_zone(spec.time_zone)
    schedule = parse_schedule(spec.schedule, zone)
    last = result.status.last_schedule_time
    since = int(last.timestamp() if last else cron_job.metadata.created)
    due = schedule.latest(since, now)
    result.wake_at = schedule.next_after(due or since)
    if due is None:
        return
    name = job_name(cron_job.metadata.name, schedule, due)
    when = _timestamp(due, zone)
    if spec.starting_deadline_seconds is not None and now - due > spec.starting_deadline_seconds:
        result.warnings.append(("MissSchedule", f"The run due at {when} missed its deadline"))
    elif active and spec.concurrency_policy == Concurrency.FORBID:
        message = f"Waiting for Job {active[0].metadata.name}, as concurrencyPolicy is Forbid"
        result.warnings.append(("JobAlreadyActive", message))
    elif observed.name_taken(name):
        result.status.last_schedule_time = moment(due)
        result.warnings.append(("NameTaken", f"Skipped the run due at {when}: Job {name} exists"))
    else:
        if _missed_many(schedule, since, due):
            message = f"More than {_MANY_MISSES} runs were missed; only the latest starts"
            result.warnings.append(("TooManyMissedTimes", message))
        result.replace = active if spec.concurrency_policy == Concurrency.REPLACE else []
        result.create = _job(cron_job, name, when)


def _missed_many(schedule: Schedule, since: int, due: int) -> bool:
    for _ in range(_MANY_MISSES + 1):
        since = schedule.next_after(since) or due
        if since >= due:
            return False
    return True


def _timestamp(time: int, zone: tzinfo) -> str:
    return datetime.fromtimestamp(time, zone).isoformat().replace("+00:00", "Z")


def _job(cron_job: CronJob, name: str, when: str) -> Json:
    template = cron_job.spec.job_template
    annotations = handed_on(cron_job.metadata, template.metadata.annotations)
    return {
        "metadata": {
            "name": name,
            "namespace": cron_job.metadata.namespace,
            "labels": template.metadata.labels,
            "annotations": annotations | {SCHEDULED_TIMESTAMP: when},
            "ownerReferences": [CRON_JOBS.owner_reference(cron_job)],
        },
        "spec": to_json(template.spec),
    }
