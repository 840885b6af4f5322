"""Questions to the running scheduler about waiting work, and its answers.

A question names a PodGroup by its UID, which only those who may read the group know. An answer
about a queue's line has no names at all: the asker matches `fingerprint`s with its own PodGroups.
"""

import hashlib
from enum import StrEnum
from typing import Annotated

import msgspec

from pyroclast.api import wording
from pyroclast.api.gpu_pools import GpuPool
from pyroclast.api.meta import Json, Model, rfc3339
from pyroclast.api.waits import Cause, Wait

MOST_GROUPS = 20
"""How many PodGroups one question may ask about."""
MOST_IN_LINE = 5000
"""How many entries of a line one answer may hold."""
MOST_BYTES = 16_384
"""The size of the largest question."""

_Name = Annotated[str, msgspec.Meta(max_length=253)]


class Question(Model):
    """Without `groups`, `queue` or `gpus`, it only asks whether a scheduler is running."""

    namespace: _Name = ""
    """The asker must be allowed to read its PodGroups. Empty means every namespace."""
    groups: Annotated[dict[_Name, _Name], msgspec.Meta(max_length=MOST_GROUPS)] = {}
    """The UID of each PodGroup to explain, by its name."""
    queue: _Name = ""
    """The queue whose line is wanted, with the lines of the queues under it."""
    limit: Annotated[int, msgspec.Meta(ge=0, le=MOST_IN_LINE)] = 100
    """At most how many of the namespace's groups to list."""
    gpus: bool = False
    """Whether to say which GPUs the cluster has."""

    @property
    def is_empty(self) -> bool:
        return not (self.groups or self.queue or self.gpus)


class Place(Model):
    """Where a group stands in its queue's line."""

    queue: str
    position: int
    """The first has 1."""
    length: int
    """How many groups wait in that queue."""
    start: float | None = None
    """When it is expected to start, going by declared run times. It is never in the past."""

    def forecast(self, now: float) -> str:
        """A sentence on the expected start; empty if there is none."""
        if self.start is None:
            return ""
        when = f"in about {wording.period(self.start - now)}, at {rfc3339(self.start)}"
        return f"By declared run times, it is expected to start {when}."


class GroupAnswer(Model):
    wait: Wait | None = None
    """None if the scheduler holds none of its pods back. Its `start` is left to `place`."""
    place: Place | None = None
    """None if it is in no line, as when only the pods above its minimum wait."""


class LineEntry(Model):
    fingerprint: str
    place: Place
    cause: Cause | None = None
    current: bool = False
    """Whether the cause was worked out for this answer. If not, it is the last one known."""


class Line(Model):
    entries: list[LineEntry] = []
    """The first groups of the namespace that was asked about, by queue and then position."""
    own: int = 0
    """How many groups of that namespace wait there."""
    length: int = 0
    """How many groups of all namespaces do."""
    partly_started: list[str] = []
    """The fingerprints of the namespace's groups that run there, and have more pods waiting."""


class Silence(StrEnum):
    """Why the scheduler gave no answer."""

    NOT_RUNNING = "NotRunning"
    UNREACHABLE = "Unreachable"
    BUSY = "Busy"
    NOT_SERVED = "NotServed"


_NOTICES = {
    Silence.NOT_RUNNING: "No scheduler is running, so no waiting work can start",
    Silence.UNREACHABLE: "The scheduler cannot be reached",
    Silence.BUSY: "The scheduler is too busy to answer",
    Silence.NOT_SERVED: "Pyroclast does not serve that schedulerName",
}


class Answer(Model):
    at: float = 0.0
    """When it was true, by the scheduler's clock."""
    groups: dict[str, GroupAnswer] = {}
    """By name. A group that the scheduler has not heard of is left out."""
    line: Line | None = None
    """None if no line was asked for, or if there is no such queue."""
    silence: Silence | None = None
    """If this is set, the answer has nothing but `detail`."""
    detail: str = ""
    gpus: list[GpuPool] | None = None
    """None if they were not asked for, or if the scheduler is of a release that cannot tell."""

    @property
    def notice(self) -> str:
        """A sentence that says why there is no answer. It is empty if there is one."""
        if self.silence is None:
            return ""
        return _NOTICES[self.silence] + (f": {self.detail}." if self.detail else ".")

    def silence_data(self) -> Json:
        """The same for `-o json`."""
        return {"silence": self.silence and self.silence.value, "notice": self.notice}


def fingerprint(uid: str) -> str:
    """Identifies a PodGroup to those who know its UID, and gives nothing away to others."""
    return hashlib.sha256(uid.encode()).hexdigest()[:16]


def encode(value: Question | Answer) -> bytes:
    """A plugin's numbers may be NumPy's, which are turned into Python's."""
    return msgspec.json.encode(value, enc_hook=lambda number: number.item())
