"""What the controller must remember of a Job, kept in `status.controlledResources`.

The record is written in the same patch as the phase and the retry count, and before anything is
done about them. So a restarted controller can tell a pod that vanished from one never created or
one that it dropped itself, and meets each cause once. Per-pod letters are run-length encoded:
2,000 live pods are `2000L`.
"""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import msgspec

from pyroclast.api.job import JobStatus
from pyroclast.api.limits import MAX_REPLICAS
from pyroclast.api.meta import Model

RECORD_KEY = "pyroclast.io/record"
BACK_OFF = "BackOff"
"""The event name of a timer that delays the replacement of a pod that kubelet refused."""

_RUN = re.compile(r"([0-9]{0,10})([^0-9])")
_GAP = "-"
_TALLY = "abcdefgh"


class Slot(NamedTuple):
    """A task and an index in it. A replacement pod has the same slot, and the same name."""

    task: str
    ordinal: int


WHOLE_JOB = Slot("", 0)


class Mark(StrEnum):
    LIVE = "L"
    SUCCEEDED = "S"
    FAILED = "F"
    DROPPED = "D"
    """The controller is deleting the pod, which therefore raises no event."""


class Timer(NamedTuple):
    action: str
    due: float


class Clock(Model):
    """A Job's running time, in a queue that limits it."""

    limit: float
    spent: float = 0
    """The seconds that it ran before `since`."""
    since: float | None = None
    """When it last began to run, if it is running."""

    @property
    def deadline(self) -> float | None:
        return None if self.since is None else self.since + self.limit - self.spent


@dataclass
class Record:
    marks: dict[Slot, Mark] = field(default_factory=dict)
    """A slot without a mark has no pod."""
    replacing: dict[Slot, int] = field(default_factory=dict)
    """Slots whose pod the scheduler released or kubelet refused, with the count of refusals. An
    entry lasts until a pod runs in that slot."""
    timers: dict[tuple[Slot, str], Timer] = field(default_factory=dict)
    """Deferred actions, by slot and event."""
    command: str = ""
    """The UID of the last Command carried out."""
    unknown: bool = False
    """Whether the PodGroup was Unknown in the last pass, so that the event is raised only once."""
    clearing: bool = False
    """Whether the PodGroup and the plugins' objects must go before the Job runs again."""
    supplied: str = ""
    """The version of the PVCs and plugin objects that exist; empty if none do."""
    clock: Clock | None = None

    def commitments(self) -> object:
        """The parts, besides marks, that must be stored before they are acted on."""
        return dict(self.timers), self.command, self.unknown, self.clearing


class _Timers(Model, array_like=True):
    event: str
    action: str
    due: float
    slots: dict[str, str]


class _Stored(Model):
    version: int = 0
    pods: dict[str, str] = {}
    setbacks: dict[str, str] = {}
    """`Record.replacing`, under its stored key."""
    timers: list[_Timers] = []
    command: str = ""
    unknown: bool = False
    clearing: bool = False
    supplied: str = ""
    clock: Clock | None = None


def read_record(status: JobStatus) -> Record | None:
    """None if there is none, it is unreadable, or another controller has run the Job since."""
    try:
        stored = msgspec.json.decode(status.controlled_resources.get(RECORD_KEY, ""), type=_Stored)
        record = Record(
            {slot: Mark(letter) for slot, letter in _expand(stored.pods).items()},
            {slot: _TALLY.index(letter) for slot, letter in _expand(stored.setbacks).items()},
            {},
            stored.command,
            stored.unknown,
            stored.clearing,
            stored.supplied,
            stored.clock,
        )
        for each in stored.timers:
            for slot in _expand(each.slots):
                record.timers[slot, each.event] = Timer(each.action, each.due)
            if len(record.timers) > 4 * MAX_REPLICAS:
                return None
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    return record if stored.version == status.version else None


def write_record(record: Record, version: int) -> str:
    alike: dict[tuple[str, Timer], dict[Slot, str]] = {}
    for (slot, event), timer in record.timers.items():
        alike.setdefault((event, timer), {})[slot] = "T"
    tallies = {
        slot: _TALLY[min(count, len(_TALLY) - 1)] for slot, count in record.replacing.items()
    }
    stored = _Stored(
        version,
        _compress(record.marks),
        _compress(tallies),
        [_Timers(event, *timer, _compress(alike[event, timer])) for event, timer in sorted(alike)],
        record.command,
        record.unknown,
        record.clearing,
        record.supplied,
        record.clock,
    )
    return msgspec.json.encode(stored).decode()


def _compress(letters: Mapping[Slot, str]) -> dict[str, str]:
    tasks: dict[str, str] = {}
    if not letters:
        return tasks
    for task, slots in itertools.groupby(sorted(letters), key=lambda slot: slot.task):
        runs: list[tuple[int, str]] = []
        position = 0
        for slot in slots:
            if slot.ordinal > position:
                runs.append((slot.ordinal - position, _GAP))
            length = runs.pop()[0] if runs and runs[-1][1] == letters[slot] else 0
            runs.append((length + 1, letters[slot]))
            position = slot.ordinal + 1
        tasks[task] = "".join(f"{length if length > 1 else ''}{letter}" for length, letter in runs)
    return tasks


def _expand(tasks: Mapping[str, str]) -> dict[Slot, str]:
    letters: dict[Slot, str] = {}
    for task, text in tasks.items():
        position = 0
        for digits, letter in _RUN.findall(text):
            end = position + int(digits or 1)
            if letter != _GAP:
                if len(letters) + end - position > 2 * MAX_REPLICAS:
                    raise ValueError("more pods than a Job can have")
                letters.update((Slot(task, ordinal), letter) for ordinal in range(position, end))
            position = end
    return letters
