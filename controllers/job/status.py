"""A Job's status, put together from its working state."""

from msgspec.structs import replace

from controllers.job.job_pods import TERMINATING, JobPods
from controllers.job.lifecycle import STALE, Lifecycle, by_phase, gang_size, is_phase_written
from controllers.job.record import RECORD_KEY, write_record
from controllers.job.volumes import claims
from pyroclast.api import outcomes
from pyroclast.api.duration import format_duration
from pyroclast.api.job import Job, JobCondition, JobState, JobStatus, TaskState
from pyroclast.api.meta import moment

PLUGIN_KEY = "plugin-"


def job_status(job_pods: JobPods, life: Lifecycle) -> JobStatus:
    job, before = job_pods.job, job_pods.job.status
    tally = job_pods.tally()
    counts = by_phase(tally)
    tasks: dict[str, TaskState] = {}
    for (task, phase), count in tally.items():
        if phase != TERMINATING:
            tasks.setdefault(task, TaskState()).phase[phase] = count
    status = replace(
        before,
        state=JobState(life.phase, life.reason, life.message, before.state.last_transition_time),
        min_available=gang_size(job),
        pending=counts["Pending"],
        running=counts["Running"],
        succeeded=counts["Succeeded"],
        failed=counts["Failed"],
        terminating=counts[TERMINATING],
        unknown=counts["Unknown"],
        version=life.version,
        retry_count=life.retries,
        task_status_count=tasks,
        controlled_resources=_controlled(job_pods, life),
    )
    note_phase(job, status, job_pods.now, stopped=not life.active)
    return status


def note_phase(job: Job, status: JobStatus, now: float, *, stopped: bool) -> None:
    """If the Job's new `status` has another phase, add the time of that change to it."""
    phase = status.state.phase
    if phase != job.status.state.phase or is_phase_written(job):
        status.state.last_transition_time = entered = moment(now)
        earlier = [each for each in job.status.conditions if each.status != phase]
        status.conditions = [*earlier, JobCondition(phase, entered)]
        if stopped:
            status.running_duration = format_duration(entered.timestamp() - job.metadata.created)


def claim_entries(job: Job) -> dict[str, str]:
    return {f"volume-pvc-{claim.name}": claim.name for claim in claims(job)}


def _controlled(job_pods: JobPods, life: Lifecycle) -> dict[str, str]:
    job, supplied = job_pods.job, job_pods.record.supplied
    stored = job.status.controlled_resources
    held = {key: value for key, value in stored.items() if not key.startswith(outcomes.KEY_PREFIX)}
    if not supplied:
        held = {key: value for key, value in held.items() if not key.startswith(PLUGIN_KEY)}
    elif supplied != STALE:
        held |= {PLUGIN_KEY + name: name for name in job.spec.plugins if name != "hcclrank"}
        held |= claim_entries(job)
    return held | {RECORD_KEY: write_record(job_pods.record, life.version)}
