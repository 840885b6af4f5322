"""An array's status. Its counts are of trials, where an ordinary Job's are of pods."""

from msgspec.structs import replace

from controllers.array.orders import ACTIVE_PHASES, UNFINISHED_PHASES
from controllers.array.trials import Trials
from controllers.job.lifecycle import gang_size
from controllers.job.problem import Notice
from controllers.job.status import claim_entries, note_phase
from pyroclast.api import arrays
from pyroclast.api.array_record import RECORD_KEY, ArrayRecord, positions, write_record
from pyroclast.api.job import Job, JobPhase, JobState, JobStatus

INVALID = "InvalidJob"


def array_status(
    array: Job, state: JobState, trials: Trials, record: ArrayRecord, now: float
) -> JobStatus:
    before = array.status
    ended, failed = record.ended.bit_count(), record.failed.bit_count()
    running = len(trials.in_phase(JobPhase.RUNNING))
    goes_on = state.phase in UNFINISHED_PHASES
    kept = claim_entries(array) | {RECORD_KEY: write_record(record)}
    status = replace(
        before,
        state=replace(state, last_transition_time=before.state.last_transition_time),
        min_available=gang_size(array),
        pending=max(0, len(trials.indexes) - ended - running) if goes_on else 0,
        running=running,
        succeeded=ended - failed,
        failed=failed,
        controlled_resources=before.controlled_resources | kept,
    )
    note_phase(array, status, now, stopped=state.phase not in ACTIVE_PHASES)
    return status


def failures(trials: Trials, record: ArrayRecord) -> str:
    return arrays.Indexes.of(trials.indexes[at] for at in positions(record.failed)).brief()


def ending(trials: Trials, record: ArrayRecord) -> JobState:
    if not record.failed:
        return JobState(JobPhase.COMPLETED)
    count = f"{record.failed.bit_count()} of {len(trials.indexes)} trials failed"
    return JobState(JobPhase.FAILED, arrays.TRIALS_FAILED, f"{count}: {failures(trials, record)}")


def why_it_waits(trials: Trials) -> Notice:
    """Empty while a trial runs, unless one needs to be resumed."""
    for at in trials.suspended_alone():
        if trials.jobs[at].status.state.reason != arrays.HELD:
            return Notice("TrialSuspended", f"Trial {trials.name(at)} waits to be resumed")
    if trials.in_phase(JobPhase.RUNNING):
        return Notice("", "")
    for at in trials.waiting():
        if (state := trials.jobs[at].status.state).reason:
            return Notice(state.reason, f"Trial {trials.name(at)}: {state.message}")
    leaving = trials.with_pods.union(
        at for at, job in trials.jobs.items() if job.metadata.deletion_timestamp
    )
    if leaving and not trials.active:
        message = f"Trial {trials.name(min(leaving))} or its pods are still being deleted"
        return Notice("TrialTerminating", message)
    return Notice("", "")
