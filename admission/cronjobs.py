"""The hook for CronJobs. A template is checked now, rather than when its first run is refused."""

from admission import arrays, jobs
from admission.problems import Problem, Problems, hint, label_problems, stray_keys, under
from admission.queue_access import check_queue, job_work, policy_problems
from admission.review import Context, Request, Verdict
from pyroclast.api import schedule
from pyroclast.api.cronjob import CronJob, CronJobSpec
from pyroclast.api.known_keys import stray_job_keys
from pyroclast.api.meta import ObjectMeta

_NAME_LENGTH = 52
_TEMPLATE = "spec.jobTemplate.spec"
_SOME_TIME = 2_000_000_000  # gives a Job's name its real length


def validate(request: Request, context: Context) -> Verdict:
    """An update is checked only in what it changes, so a CronJob can always be suspended."""
    if request.keeps("spec"):
        return Verdict()
    cron_job, old = request.new(CronJob), request.old(CronJob)
    name, spec = cron_job.metadata.name, cron_job.spec
    verdict = Verdict()
    if old is None or (old.spec.job_template, old.spec.schedule) != (
        spec.job_template,
        spec.schedule,
    ):
        job = jobs.filled_in(spec.job_template.spec, context)
        meta = spec.job_template.metadata
        job_name = arrays.longest_job_name(_job_name(name, spec), meta.annotations)
        verdict = jobs.check_spec(_TEMPLATE, job, job_name, request, context)
        verdict.problems += under("spec.jobTemplate", arrays.array_problems(meta.annotations))
        verdict.problems += label_problems("spec.jobTemplate.metadata.labels", meta.labels)
        field = "spec.jobTemplate.metadata.annotations"
        verdict.problems += label_problems(field, meta.annotations, values=False)
        strays = stray_keys(
            ObjectMeta(labels=meta.labels, annotations=meta.annotations), stray_job_keys
        )
        verdict.warnings += under("spec.jobTemplate", strays)
        work, lookups = job_work(job, request, context), context.lookups
        if old is None or jobs.filled_in(old.spec.job_template.spec, context).queue != job.queue:
            verdict.problems += under(_TEMPLATE, check_queue(lookups, work))
        elif old.spec.job_template != spec.job_template:
            problems = policy_problems(lookups.queues(exact=True), work, lookups)
            verdict.problems += under(_TEMPLATE, problems)
    if old is None and len(name) > _NAME_LENGTH:
        message = f"must be at most {_NAME_LENGTH} characters, as each Job adds its time to it"
        verdict.problems.append(Problem("metadata.name", message))
    verdict.problems += _timing(spec, old.spec if old else None)
    return verdict


def _job_name(name: str, spec: CronJobSpec) -> str:
    try:
        when = schedule.parse_schedule(spec.schedule)
    except schedule.ScheduleError:
        when = schedule.Interval(3600)
    return schedule.job_name(name, when, _SOME_TIME)


def _timing(spec: CronJobSpec, old: CronJobSpec | None) -> Problems:
    try:
        if old is None or old.schedule != spec.schedule:
            schedule.parse_schedule(spec.schedule)
    except schedule.ScheduleError as error:
        yield Problem("spec.schedule", str(error))
    try:
        if old is None or old.time_zone != spec.time_zone:
            schedule.parse_zone(spec.time_zone)
    except schedule.ScheduleError as error:
        near = hint(spec.time_zone or "", schedule.zone_names())
        yield Problem("spec.timeZone", f"{error}{near}")
