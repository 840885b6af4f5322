"""An array's status. Its counts are of trials, where an ordinary Job's are of pods."""

from msgspec.structs import replace

from controllers.array.orders import ACTIVE_PHASES, UNFINISHED_PHASES
from controllers.array.trials import Trials
from controllers.job.lifecycle import gang_size
from controllers.job.problem import Notice
from controllers.job.status import claim_entries, note_phase
from pyroclast.api import arrays
from pyroclast.api.array_record import RECORD_KEY, ArrayRecord, positions, write_record
from pyroclast.api.job import START_FAILED, Job, JobPhase, JobState, JobStatus

INVALID = "InvalidJob"
_FAILED_STARTS = 3
"""How many trials must fail to start before the fault is taken to be the array's."""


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


def none_starts(trials: Trials, record: ArrayRecord) -> Notice | None:
    """Why to suspend an array whose other trials would only hold GPUs and fail to start too."""
    if record.ended != record.failed or trials.in_phase(JobPhase.RUNNING):
        return None
    if record.ended.bit_count() + len(trials.active) == len(trials.indexes):
        return None  # no more trials are to come
    states = [job.status.state for at, job in sorted(trials.jobs.items()) if trials.has_ended(at)]
    if len(states) < _FAILED_STARTS or any(each.reason != START_FAILED for each in states):
        return None
    message = f"No trial has run, and {len(states)} could not start: {states[-1].message}"
    return Notice(START_FAILED, message)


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
