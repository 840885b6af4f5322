"""Arrays: a Job that stands for many independent trials, each an ordinary Job of its own."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from pyroclast.api.array_indexes import ArrayError as ArrayError
from pyroclast.api.array_indexes import Indexes as Indexes
from pyroclast.api.array_indexes import parse_indexes, whole_number
from pyroclast.api.array_record import RECORD_KEY, positions, read_record
from pyroclast.api.job import FINISHED_PHASES, JOBS, Job, JobPhase, JobSpec
from pyroclast.api.limits import MAX_ARRAY_LENGTH
from pyroclast.api.meta import Json, ObjectMeta

ARRAY = "pyroclast.io/array"
"""The annotation that makes a Job an array. `parse` reads it."""
RETRY = "pyroclast.io/array-retry"
"""An annotation with a whole number. Raising it reruns the array's failed trials, once."""
NAME = "pyroclast.io/array-name"
INDEX = "pyroclast.io/array-index"
"""With `NAME`, the labels of a trial and of its pods."""
HANDS_OVER = "pyroclast.io/array-hands-over"
"""A label of a trial's pods if the array's limit may keep another trial waiting for its end."""
INDEX_VARIABLE = "PYROCLAST_ARRAY_INDEX"
TRIALS_FAILED = "TrialsFailed"
"""The reason of an array that is `Failed`."""
HELD = "HeldByArray"
"""The reason of a trial that its array has suspended, and will resume."""
FEWEST_WAITING, MOST_WAITING = 4, 64
"""The trials that an array keeps in line, if its limit allows: the larger its gangs, the fewer.
As each gets a node another joins, so any free room still fills."""
STOPPED_PHASES = frozenset({JobPhase.TERMINATING, JobPhase.TERMINATED, JobPhase.COMPLETED})
"""An array in one of these never starts another trial, not even after a request to retry."""

_LABEL_LENGTH = 63
_NUMBER = re.compile(r"[0-9]{1,9}")


class ArraySpec(NamedTuple):
    indexes: Indexes
    limit: int | None = None
    """The most trials that run at once."""


@lru_cache(maxsize=256)
def parse(text: str) -> ArraySpec:
    """Read Slurm's syntax, such as `0-199%8`. Raises `ArrayError`."""
    if len(text) > MAX_ARRAY_LENGTH:
        raise ArrayError(f"has {len(text)} characters; the limit is {MAX_ARRAY_LENGTH}")
    listed, percent, digits = text.partition("%")
    indexes, digits = parse_indexes(listed), digits.strip()
    if not percent:
        return ArraySpec(indexes)
    if not (digits.isascii() and digits.isdigit() and (limit := whole_number(digits))):
        raise ArrayError(
            "% must be followed by how many trials may run at once, at least 1, as in 0-199%8"
        )
    return ArraySpec(indexes, limit)


def is_array(job: Job) -> bool:
    """A Job stays what it began as, even if the annotation is changed while the webhook is off."""
    if RECORD_KEY in job.status.controlled_resources:
        return True
    return ARRAY in job.metadata.annotations and not job.status.state.phase


def is_trial(job: Job) -> bool:
    """A copy of one under another name is an ordinary Job, though it has its labels and owner."""
    meta = job.metadata
    if INDEX not in meta.labels or (owner := meta.controller) is None:
        return False
    return JOBS.is_target_of(owner) and _array_name(meta.labels, meta.name) == owner.name


def held_by(job: Job) -> str | None:
    """The name of the array that keeps this trial suspended. Nothing else can resume it."""
    owner = job.metadata.controller
    return owner.name if owner and job.status.state.reason == HELD and is_trial(job) else None


def array_of_part(meta: ObjectMeta) -> str | None:
    """The name of the array, if this is a pod or the PodGroup of a trial."""
    owner = meta.controller if NAME in meta.labels else None
    return _array_name(meta.labels, owner.name) if owner else None


def _array_name(labels: Mapping[str, str], job_name: str) -> str | None:
    name, index = labels.get(NAME), index_of(labels)
    return name if name and index is not None and job_name == trial_name(name, index) else None


def indexes_of(job: Job) -> Indexes:
    """Those that an array began with, or will begin with. Empty if they are not valid."""
    with contextlib.suppress(ArrayError):
        return parse_indexes_of(job)
    return Indexes()


def parse_indexes_of(job: Job) -> Indexes:
    """As `indexes_of`, but raises `ArrayError` if they are not valid."""
    record = read_record(job.status)
    return parse(record.indexes if record else job.metadata.annotations.get(ARRAY, "")).indexes


def index_of(labels: Mapping[str, str]) -> int | None:
    """The index in the labels of a trial, or of one of its pods."""
    text = labels.get(INDEX, "")
    return int(text) if _NUMBER.fullmatch(text) else None


def trial_name(array: str, index: int) -> str:
    return f"{array}-{index}"


def longest_name(indexes: Indexes, spec: JobSpec) -> int:
    """The most characters in an array's name. Its pods are `<array>-<index>-<task>-<replica>`."""
    endings = (
        f"-{task.name or f'default{at}'}-{max(task.replicas - 1, 0)}"
        for at, task in enumerate(spec.tasks)
    )
    return _LABEL_LENGTH - len(trial_name("", indexes[-1])) - max(map(len, endings), default=0)


def requested_retry(annotations: Mapping[str, str]) -> int | None:
    """The number in `RETRY`: 0 if there is none, and None if it is not a number."""
    text = annotations.get(RETRY, "0").strip()
    return int(text) if _NUMBER.fullmatch(text) else None


def retry_patch(job: Job) -> Json:
    """The merge patch that reruns an array's failed trials. Sending it twice does no more."""
    record = read_record(job.status)
    number = max(record.retry + 1 if record else 0, requested_retry(job.metadata.annotations) or 0)
    return {"metadata": {"annotations": {RETRY: str(number)}}}


def retry_pending(job: Job) -> bool:
    """Whether a retry was asked for that the status does not show yet."""
    asked = requested_retry(job.metadata.annotations)
    record = read_record(job.status) if asked else None
    return bool(asked and record and asked > record.retry)


def has_ended(job: Job) -> bool:
    """Whether any Job has finished. An array has not while a retry is on its way."""
    return job.phase in FINISHED_PHASES and not retry_pending(job)


@dataclass(frozen=True)
class Progress:
    """An array's trials, counted. `str` gives a short text, such as `120/200 done, 2 failed`."""

    total: int = 0
    waiting: int = 0
    """Not started yet, in line, or suspended."""
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    cancelled: int = 0
    """Never to finish, because the array was stopped."""
    _indexes: Indexes = field(default=Indexes(), repr=False)
    _failures: int = field(default=0, repr=False)

    @cached_property
    def failed_indexes(self) -> Indexes:
        return Indexes.of(self._indexes[at] for at in positions(self._failures))

    def __str__(self) -> str:
        counts = {"running": self.running, "failed": self.failed, "cancelled": self.cancelled}
        others = (f"{count} {word}" for word, count in counts.items() if count)
        return ", ".join([f"{self.succeeded}/{self.total} done", *others])


def progress(job: Job) -> Progress:
    """All zero for a Job that is no valid array. Trials that are to be retried count as waiting."""
    record, indexes = read_record(job.status), indexes_of(job)
    total = len(indexes)
    if record is None:
        return Progress(total, waiting=total)
    ended, stopped = record.ended & ((1 << total) - 1), job.phase in STOPPED_PHASES
    failures = 0 if retry_pending(job) and not stopped else record.failed & ended
    succeeded, failed = (ended & ~record.failed).bit_count(), failures.bit_count()
    running = job.status.running
    rest = total - succeeded - failed - running
    waiting, cancelled = (0, rest) if stopped or has_ended(job) else (rest, 0)
    return Progress(total, waiting, running, succeeded, failed, cancelled, indexes, failures)
