"""A Job's history: its attempts, and how each pod's run in them ended.

An attempt begins when one of the Job's pods gets a node. It ends when the Job stops or restarts,
or has lost every pod that had one. The Job controller keeps the history in
`status.controlledResources`, a map that Volcano's schema and typed clients preserve.

Every text here may be a user's own, so escape it for the page or terminal that shows it.
"""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

import msgspec
from msgspec.structs import replace

from pyroclast.api.evictions import Evictor
from pyroclast.api.job import JobStatus
from pyroclast.api.meta import Model

HISTORY_KEY = "pyroclast.io/attempts"
_Time = Annotated[datetime, msgspec.Meta(tz=True)]


class Reason(StrEnum):
    """Why a pod's run, or an attempt, ended."""

    COMPLETED = "Completed"
    ERROR = "Error"
    OOM_KILLED = "OOMKilled"
    DEADLINE_EXCEEDED = "DeadlineExceeded"
    TIME_LIMIT = "TimeLimitExceeded"
    """Its Job reached the time limit of its queue."""
    PREEMPTED = "Preempted"
    """A scheduler evicted it for other work: preemption or reclaim."""
    MOVED = "Moved"
    EVICTED = "Evicted"
    """Its node was drained, or kubelet evicted it."""
    NODE_LOST = "NodeLost"
    REFUSED = "Refused"
    """Kubelet turned it away before any container ran."""
    RELEASED = "Released"
    """The scheduler gave it up, as when the rest of its gang did not start."""
    DELETED = "Deleted"
    SUSPENDED = "Suspended"
    RESTARTED = "Restarted"
    STOPPED = "Stopped"
    """The Job ended or was scaled down."""


FAILURES = frozenset({Reason.ERROR, Reason.OOM_KILLED, Reason.DEADLINE_EXCEEDED})
UNEVENTFUL = frozenset({Reason.COMPLETED, Reason.SUSPENDED, Reason.RESTARTED, Reason.STOPPED})
"""The pod succeeded, or went along with the rest of its Job."""

_PHRASES: dict[str, str] = {
    "": "is running",
    Reason.COMPLETED: "completed",
    Reason.ERROR: "failed",
    Reason.OOM_KILLED: "ran out of memory",
    Reason.DEADLINE_EXCEEDED: "ran past its activeDeadlineSeconds",
    Reason.TIME_LIMIT: "reached the time limit of its queue",
    Reason.PREEMPTED: "was preempted",
    Reason.MOVED: "was moved",
    Reason.EVICTED: "was evicted",
    Reason.NODE_LOST: "lost its node",
    Reason.REFUSED: "was refused by kubelet",
    Reason.RELEASED: "was given up by the scheduler",
    Reason.DELETED: "was deleted",
    Reason.SUSPENDED: "was suspended",
    Reason.RESTARTED: "was restarted",
    Reason.STOPPED: "was stopped",
}


class Outcome(Model):
    """What an attempt and a pod's run both have."""

    started: _Time | None = None
    ended: _Time | None = None
    reason: str = ""
    """A `Reason`. Empty while an attempt goes on."""
    exit_code: int | None = None
    message: str = ""
    """The end of the container's termination message, or what kubelet or a Command said."""
    message_left_out: int = 0
    """How many bytes were cut from the start of `message`."""
    evicted_by: Evictor | None = None
    gpus: list[str] = []
    """The IDs of its GPUs. NVIDIA's own device plugin does not tell them."""
    gpu_count: int = 0
    """How many GPUs it had, including those that `gpus` leaves out."""

    @property
    def phrase(self) -> str:
        """What happened, to follow a subject: `ran out of memory (OOMKilled, exit code 137)`."""
        text = _PHRASES.get(self.reason, f"ended as {self.reason}")
        if self.evicted_by:
            verb = "to make room for" if self.reason == Reason.MOVED else "by"
            return f"{text} {verb} {self.evicted_by}"
        if self.reason == Reason.ERROR and self.exit_code:
            return f"exited with code {self.exit_code}"
        if self.reason == Reason.OOM_KILLED and self.exit_code:
            return f"{text} ({self.reason}, exit code {self.exit_code})"
        return f"{text} ({self.reason})" if self.reason == Reason.DEADLINE_EXCEEDED else text


class PodRun(Outcome):
    """One pod, from its start on a node to its end. Its name is `<job>-<task>-<index>`."""

    task: str = ""
    index: int = 0
    node: str = ""
    """Empty if the pod went while no controller ran."""
    container: str = ""
    """The container that failed."""
    restarts: int = 0
    """How often kubelet restarted its containers in place."""

    def pod_name(self, job_name: str) -> str:
        return f"{job_name}-{self.task}-{self.index}"


class Attempt(Outcome):
    number: int = 0
    """Counted from 1, including attempts that were left out."""
    nodes: list[str] = []
    node_count: int = 0
    """How many nodes it had. If `nodes` or `gpus` leaves some out, their count is a lower bound."""
    pods: list[PodRun] = []
    """Runs that have ended, earliest first. Uneventful ones are the first to be left out."""
    counts: dict[str, int] = {}
    """All runs that have ended, by reason."""
    cause: int | None = None
    """The position in `pods` of the run that ended the attempt, if one did."""

    @property
    def culprit(self) -> PodRun | None:
        """The run that the attempt has its reason, exit code and message from."""
        known = self.cause is not None and 0 <= self.cause < len(self.pods)
        return self.pods[self.cause or 0] if known else None

    @property
    def pods_left_out(self) -> int:
        return sum(self.counts.values()) - len(self.pods)


class History(Model):
    attempts: list[Attempt] = []
    """Earliest first. When there are too many, the first and the latest are kept."""
    left_out: dict[str, int] = {}
    """The attempts that are not kept, counted by reason."""

    @property
    def total(self) -> int:
        return len(self.attempts) + sum(self.left_out.values())


_DECODER = msgspec.json.Decoder(History)


def read_history(status: JobStatus) -> History:
    """Empty for a Job that has not run, ended before histories were kept, or has a damaged one."""
    try:
        history = _DECODER.decode(status.controlled_resources.get(HISTORY_KEY, "{}"))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return History()
    for attempt in history.attempts:
        if run := attempt.culprit:
            attempt.message, attempt.message_left_out = run.message, run.message_left_out
    return history


def encode_history(history: History) -> bytes:
    """A message that an attempt has from a pod is stored once."""
    attempts = [
        replace(each, message="", message_left_out=0) if each.culprit else each
        for each in history.attempts
    ]
    return msgspec.json.encode(History(attempts, history.left_out))


def message_end(text: str, limit: int) -> tuple[str, int]:
    """The last `limit` bytes of a message, where the error usually is, and how many came before."""
    whole = text.encode(errors="replace")
    end = whole[-limit:].decode(errors="ignore")
    return end, len(whole) - len(end.encode())
