"""CronJob: Jobs made from a template on a schedule."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

import msgspec

from pyroclast.api.job import JobSpec
from pyroclast.api.meta import AGE, Column, Model, Object, Resource, doc

SCHEDULED_TIMESTAMP = "volcano.sh/cronjob-scheduled-timestamp"
"""On a CronJob's Job: the time for which it was due."""


class Concurrency(StrEnum):
    ALLOW = "Allow"
    FORBID = "Forbid"
    REPLACE = "Replace"


class TemplateMeta(Model):
    name: Annotated[str, doc("Ignored: a Job is named after its CronJob and its time.")] = ""
    namespace: Annotated[str, doc("Ignored: a Job is in its CronJob's namespace.")] = ""
    labels: Annotated[dict[str, str], doc("Labels of each Job.")] = {}
    annotations: Annotated[dict[str, str], doc("Annotations of each Job.")] = {}
    finalizers: Annotated[list[str], doc("Ignored.")] = []


class CronTemplate(Model):
    metadata: Annotated[TemplateMeta, doc("Labels and annotations of each Job.")] = msgspec.field(
        default_factory=TemplateMeta
    )
    spec: Annotated[JobSpec, doc("What each Job runs.")] = msgspec.field(default_factory=JobSpec)


class CronJobSpec(Model):
    schedule: Annotated[
        str, doc("Five cron fields, a name such as @daily, or @every 90m.", required=True)
    ] = ""
    time_zone: Annotated[
        str | None, doc("The schedule's time zone, such as Europe/Paris. UTC by default.")
    ] = None
    starting_deadline_seconds: Annotated[
        int | None, doc("Skip a run that cannot start within this time.", minimum=0)
    ] = None
    concurrency_policy: Annotated[
        str,
        doc(
            "While a Job is active, `Allow` starts another, `Forbid` waits, `Replace` deletes it.",
            enum=[policy.value for policy in Concurrency],
            default="Allow",
        ),
    ] = "Allow"
    suspend: Annotated[bool, doc("Start no Jobs. Active ones run on.", default=False)] = False
    job_template: Annotated[CronTemplate, doc("The Job to create.", required=True)] = msgspec.field(
        default_factory=CronTemplate
    )
    successful_jobs_history_limit: Annotated[
        int, doc("How many completed Jobs to keep.", minimum=0, default=3)
    ] = 3
    failed_jobs_history_limit: Annotated[
        int, doc("How many failed or terminated Jobs to keep.", minimum=0, default=1)
    ] = 1


class ActiveJob(Model):
    api_version: Annotated[str, doc("API version of the Job.")] = ""
    kind: Annotated[str, doc("Always Job.")] = ""
    namespace: Annotated[str, doc("Namespace of the Job.")] = ""
    name: Annotated[str, doc("Name of the Job.")] = ""
    uid: Annotated[str, doc("UID of the Job.")] = ""
    resource_version: Annotated[str, doc("Kept for Volcano's clients; unset.")] = ""
    field_path: Annotated[str, doc("Kept for Volcano's clients; unset.")] = ""


class CronJobStatus(Model):
    active: Annotated[list[ActiveJob], doc("Its Jobs that have not finished.")] = []
    last_schedule_time: Annotated[datetime | None, doc("When the latest run was due.")] = None
    last_successful_time: Annotated[datetime | None, doc("When a Job last completed.")] = None


class CronJob(Object):
    """Creates a Job each time its schedule comes due."""

    spec: Annotated[CronJobSpec, doc("What to run, and when.")] = msgspec.field(
        default_factory=CronJobSpec
    )
    status: Annotated[CronJobStatus, doc("Where the CronJob stands.")] = msgspec.field(
        default_factory=CronJobStatus
    )


CRON_JOBS = Resource(
    "batch.volcano.sh/v1alpha1",
    "CronJob",
    "cronjobs",
    CronJob,
    short_names=("cronvcjob", "cronvj"),
    columns=(
        AGE,
        Column("SCHEDULE", "string", ".spec.schedule", wide=True),
        Column("SUSPEND", "boolean", ".spec.suspend", wide=True),
        Column("LAST SCHEDULE", "date", ".status.lastScheduleTime", wide=True),
    ),
    status_subresource=True,
)
