"""The rules for the annotations of an array, on a Job or on a template of Jobs."""

import contextlib

from admission.problems import Problem, Problems, quoted
from pyroclast.api import arrays
from pyroclast.api.job import Job

_ARRAY = f"metadata.annotations[{arrays.ARRAY}]"
_RETRY = f"metadata.annotations[{arrays.RETRY}]"


def longest_job_name(name: str, annotations: dict[str, str]) -> str:
    """The name that its pods' names begin with: for an array, that of its last trial."""
    indexes = _indexes(annotations)
    return arrays.trial_name(name, indexes[-1]) if indexes else name


def array_problems(annotations: dict[str, str]) -> Problems:
    if arrays.ARRAY in annotations:
        try:
            arrays.parse(annotations[arrays.ARRAY])
        except arrays.ArrayError as error:
            yield Problem(_ARRAY, str(error))
    if arrays.requested_retry(annotations) is None:
        yield Problem(_RETRY, f"{quoted(annotations[arrays.RETRY])} must be a whole number")


def copy_problems(job: Job) -> Problems:
    """For a Job that a user creates. An array would delete a trial that it has not asked for."""
    if (owner := job.metadata.controller) and arrays.is_trial(job):
        yield Problem(
            "metadata.ownerReferences",
            f"only array {quoted(owner.name)} makes its trials; run a failed one again with "
            f"`pyroclast job retry --failed {owner.name}`, or give this copy another name",
        )


def update_problems(old: Job, new: Job) -> Problems:
    """Only what an update changes is checked, so that any stored Job can still be deleted."""
    before, after = old.metadata.annotations, new.metadata.annotations
    changed = {
        key: text
        for key in (arrays.ARRAY, arrays.RETRY)
        if (text := after.get(key)) is not None and text != before.get(key)
    }
    if not arrays.is_array(old):
        if arrays.ARRAY in changed:
            yield Problem(_ARRAY, "cannot be added once the Job exists; submit a new Job")
        if arrays.RETRY in changed:
            yield Problem(_RETRY, "does nothing here, since this Job is not an array")
    elif malformed := list(array_problems(changed)):
        yield from malformed
    elif before.get(arrays.ARRAY) != after.get(arrays.ARRAY) and (
        (indexes := arrays.indexes_of(old)) and indexes != _indexes(after)
    ):
        rule = "only the limit after % can change once the array exists"
        yield Problem(_ARRAY, f"the indexes must stay {indexes.brief()}; {rule}")
    elif arrays.retry_pending(old) and not arrays.retry_pending(new):
        yield Problem(_RETRY, "cannot be lowered or removed while that retry is on its way")


def _indexes(annotations: dict[str, str]) -> arrays.Indexes:
    with contextlib.suppress(KeyError, arrays.ArrayError):
        return arrays.parse(annotations[arrays.ARRAY]).indexes
    return arrays.Indexes()
