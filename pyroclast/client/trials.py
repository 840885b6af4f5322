"""An array's trials, as a user asks about them."""

import contextlib
from collections.abc import Generator, Iterable

import msgspec

from pyroclast.api import arrays
from pyroclast.api.array_record import ArrayRecord, read_record
from pyroclast.api.attempts import Attempt
from pyroclast.api.job import JOBS, Job
from pyroclast.api.meta import Json
from pyroclast.api.pod import Pod
from pyroclast.client import objects
from pyroclast.client.attempts import attempt_data, attempt_lines
from pyroclast.client.cluster import Cluster
from pyroclast.client.errors import InvalidError
from pyroclast.client.info import JobInfo
from pyroclast.kube import calls
from pyroclast.kube.errors import KubeError, NotFoundError

_BRIEF, _FULL = 3, 20
"""How many failed trials have their last attempt shown."""
_MOST_RANGES = 200


class TrialAttempt(Attempt):
    trial: int | None = None
    """The index of the trial, or None if the Job is no trial."""


def trial_indexes(job: Job) -> arrays.Indexes:
    try:
        return arrays.parse_indexes_of(job)
    except arrays.ArrayError as error:
        raise InvalidError(f"metadata.annotations[{arrays.ARRAY}]", str(error)) from None


def trial_has_ended(job: Job, index: int) -> bool:
    """A failed one has not while a retry is on its way."""
    record, at = _record_after_retry(job), trial_indexes(job).position(index)
    return at is not None and bool(record.ended >> at & 1)


def retried_pods(array: Job, pods: Iterable[Pod]) -> set[str]:
    """The UIDs of the pods of failed runs that a retry replaces. Read `pods` before `array`.

    A trial starts only once the record lists it, so any pod of one that has yet to start is old.
    """
    record, indexes = _record_after_retry(array), trial_indexes(array)
    begun = record.active | record.ended
    found = ((pod, arrays.index_of(pod.metadata.labels)) for pod in pods)
    places = ((pod, indexes.position(index)) for pod, index in found if index is not None)
    return {pod.metadata.uid for pod, at in places if at is not None and not begun >> at & 1}


def _record_after_retry(array: Job) -> ArrayRecord:
    record = read_record(array.status) or ArrayRecord("")
    if arrays.retry_pending(array) and array.phase not in arrays.STOPPED_PHASES:
        record.ended &= ~record.failed
    return record


def trial_jobs(cluster: Cluster, array: Job) -> list[JobInfo]:
    """The trials that have a Job now, by index."""
    meta = array.metadata
    selector = f"{arrays.NAME}={meta.name}"
    jobs = map(JobInfo, objects.read_all(cluster, JOBS, meta.namespace, labelSelector=selector))
    own = (j for j in jobs if (owner := j.model.metadata.controller) and owner.uid == meta.uid)
    return sorted((job for job in own if job.index is not None), key=lambda job: job.index or 0)


def missing_trial(cluster: Cluster, namespace: str, name: str) -> NotFoundError | None:
    """The error for a Job that does not exist, if its name is that of an array's trial."""
    array_name, _, digits = name.rpartition("-")
    index = arrays.index_of({arrays.INDEX: digits})
    if index is None or name != arrays.trial_name(array_name, index):
        return None
    try:
        array = JobInfo(objects.read(cluster, JOBS, namespace, array_name)).model
    except KubeError:
        return None
    if not (arrays.is_array(array) and index in arrays.indexes_of(array)):
        return None
    if trial_has_ended(array, index):
        outcome = "failed" if index in arrays.progress(array).failed_indexes else "succeeded"
        state = f"has {outcome}, and its Job was deleted"
    elif array.phase in arrays.STOPPED_PHASES:
        state = "was cancelled, and has no Job"
    else:
        state = f"has no Job yet; `pyroclast why {array_name} -n {namespace}` says why"
    return objects.not_found(f"trial {index} of array {array_name} {state}")


@contextlib.contextmanager
def naming_trials(cluster: Cluster, namespace: str, name: str) -> Generator[None]:
    """If no Job has this name, tell what became of the trial that has."""
    try:
        yield
    except NotFoundError as error:
        raise missing_trial(cluster, namespace, name) or error from None


def attempts_of(cluster: Cluster, job: JobInfo) -> list[TrialAttempt]:
    """For an array, those of its trials."""
    return [
        TrialAttempt(**msgspec.structs.asdict(attempt), trial=each.index)
        for each in (trial_jobs(cluster, job.model) if job.progress else [job])
        for attempt in each.attempts
    ]


def retry_failed(cluster: Cluster, job: Job) -> arrays.Indexes:
    """Returns the indexes that will run again."""
    name, owner = job.metadata.name, job.metadata.controller
    if owner and arrays.is_trial(job):
        raise KubeError(f"job {name} is a trial; retry its array, {owner.name}")
    if not arrays.is_array(job):
        raise KubeError(
            f"job {name} is not an array, and only an array's failed trials can be retried. "
            "To run it again, submit it again"
        )
    failed = arrays.progress(job).failed_indexes
    if failed and job.phase in arrays.STOPPED_PHASES:
        raise KubeError(
            f"job {name} is {job.phase}, and starts no more trials. "
            f"Submit a new array of the failed ones: {failed.brief(_MOST_RANGES)}"
        )
    if failed:
        objects.send(cluster, calls.patch(JOBS, job, arrays.retry_patch(job), "", "merge", False))
    return failed


def history_lines(cluster: Cluster, job: Job, *, brief: bool = False) -> list[str]:
    """A Job's attempts; for an array, the last attempts of its first few failed trials."""
    if not arrays.is_array(job):
        return attempt_lines(job, brief=brief)
    if not (failed := arrays.progress(job).failed_indexes):
        return []
    lines = [f"Indexes of the failed trials: {failed.brief()}."]
    for trial in _failed_trials(cluster, job)[: _BRIEF if brief else _FULL]:
        said = attempt_lines(trial.model, brief=True, latest=1)
        lines += [f"Trial {trial.name} is {trial.phase}.", *(f"  {line}" for line in said)]
    return lines


def history_data(cluster: Cluster, job: Job) -> Json:
    """The same for `-o json`."""
    if not arrays.is_array(job):
        return attempt_data(job)
    progress = arrays.progress(job)
    counts = ("total", "waiting", "running", "succeeded", "failed", "cancelled")
    failed = [
        {"name": trial.name, "index": trial.index} | attempt_data(trial.model)
        for trial in _failed_trials(cluster, job)
    ]
    about = {"failedIndexes": str(progress.failed_indexes), "failedTrials": failed}
    return attempt_data(job) | {"array": {name: getattr(progress, name) for name in counts} | about}


def _failed_trials(cluster: Cluster, array: Job) -> list[JobInfo]:
    failed = arrays.progress(array).failed_indexes
    jobs = trial_jobs(cluster, array) if failed else []
    return [job for job in jobs if job.index is not None and job.index in failed]
