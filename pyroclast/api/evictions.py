"""What the scheduler tells a pod that it evicts or moves, and how to read that back."""

import re

from pyroclast.api.meta import Model

_WHO = r"(?:a job in|(\w{1,63}) (\S{1,320}) of) queue (\S{0,253})"
_EVICTED = re.compile(rf"Evicted \(\w+\) for {_WHO}")
_MOVED = re.compile(rf"Moved \(\w+\) so that {_WHO} fits\.")


class Evictor(Model):
    """The work that a pod made room for. Work in another namespace shows only its queue."""

    queue: str = ""
    kind: str = ""
    name: str = ""

    def __str__(self) -> str:
        if self.name:
            return f"{self.kind} {self.name} of queue {self.queue}"
        return f"a job in queue {self.queue}"


def evicted_message(action: str, evictor: Evictor) -> str:
    return f"Evicted ({action}) for {evictor}"


def moved_message(action: str, evictor: Evictor, node: str) -> str:
    return (
        f"Moved ({action}) so that {evictor} fits."
        f" A place on node {node} is reserved for its replacement."
    )


def evicted_for(message: str) -> Evictor | None:
    return _evictor(_EVICTED.fullmatch(message))


def moved_for(message: str) -> Evictor | None:
    return _evictor(_MOVED.match(message))


def _evictor(found: re.Match[str] | None) -> Evictor | None:
    return Evictor(found[3], found[1] or "", found[2] or "") if found else None
