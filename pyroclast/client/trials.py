"""An array's trials, as a user asks about them."""

from pyroclast.api import arrays
from pyroclast.api.array_record import read_record
from pyroclast.api.job import Job
from pyroclast.client.errors import InvalidError


def trial_indexes(job: Job) -> arrays.Indexes:
    record = read_record(job.status)
    text = record.indexes if record else job.metadata.annotations.get(arrays.ARRAY, "")
    try:
        return arrays.parse(text).indexes
    except arrays.ArrayError as error:
        raise InvalidError(f"metadata.annotations[{arrays.ARRAY}]", str(error)) from None


def trial_has_ended(job: Job, index: int) -> bool:
    """It has not while a retry is on its way."""
    record, at = read_record(job.status), trial_indexes(job).position(index)
    if record is None or at is None or arrays.retry_pending(job):
        return False
    return bool(record.ended >> at & 1)
