"""What the scheduler tells a pod that it evicts or moves, and how to read that back."""

import re

import msgspec

from pyroclast.api.meta import Model, Object

NOTES = "pyroclast.io/evictions"
"""On the PodGroup of a Job: the latest evictions of its pods."""
_MOST_NOTES = 4
_MOST_PODS = 32

_WHO = r"(?:a job in|(\w{1,63}) ([\w.:/-]{1,320}) of) queue ([\w.-]{0,253})"
_EVICTED = re.compile(rf"Evicted \(\w+\) for {_WHO}", re.ASCII)
_MOVED = re.compile(rf"Moved \(\w+\) so that {_WHO} fits\.", re.ASCII)


class Evictor(msgspec.Struct, frozen=True, omit_defaults=True):
    """The work that a pod made room for. Work in another namespace shows only its queue."""

    queue: str = ""
    kind: str = ""
    name: str = ""

    def __str__(self) -> str:
        if self.name:
            return f"{self.kind} {self.name} of queue {self.queue}"
        return f"a job in queue {self.queue}"


class Note(Model):
    at: int = 0
    by: Evictor | None = None
    pods: list[str] = []
    """Empty if they are too many to name."""

    @classmethod
    def of(cls, at: int, by: Evictor, pods: list[str]) -> "Note":
        return cls(at, by, pods if len(pods) <= _MOST_PODS else [])


def with_notes(group: Object, notes: list[Note]) -> dict[str, str]:
    """The annotation that adds `notes` to those of the PodGroup."""
    return {NOTES: msgspec.json.encode([*_notes(group), *notes][-_MOST_NOTES:]).decode()}


def note_about(group: Object, pod: str) -> Note | None:
    notes = reversed(_notes(group))
    return next((each for each in notes if pod in each.pods or not each.pods), None)


def _notes(group: Object) -> list[Note]:
    """Whoever may edit the PodGroup can damage them."""
    try:
        notes = msgspec.json.decode(group.metadata.annotations.get(NOTES, "[]"), type=list[Note])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return []
    return [
        each
        for each in notes[-_MOST_NOTES:]
        if 0 < each.at < 2**32 and each.by and evicted_for(evicted_message("preempt", each.by))
    ]


def evicted_message(action: str, purpose: Evictor | str) -> str:
    """`purpose` is the work that the pod makes way for, or else the cause in words."""
    return f"Evicted ({action}) {'because' if isinstance(purpose, str) else 'for'} {purpose}"


def moved_message(action: str, purpose: Evictor | str, node: str) -> str:
    why = f"because {purpose}" if isinstance(purpose, str) else f"so that {purpose} fits"
    return f"Moved ({action}) {why}. A place on node {node} is reserved for its replacement."


def evicted_for(message: str) -> Evictor | None:
    return _evictor(_EVICTED.fullmatch(message))


def is_move(message: str) -> bool:
    return message.startswith("Moved (")


def moved_for(message: str) -> Evictor | None:
    return _evictor(_MOVED.match(message))


def _evictor(found: re.Match[str] | None) -> Evictor | None:
    return Evictor(found[3], found[1] or "", found[2] or "") if found else None
