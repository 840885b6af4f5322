"""A queue's line. The scheduler names nobody: names are those that the viewer may list."""

from operator import attrgetter

from dashboard.rows import WorkRow
from pyroclast.api.meta import Json
from pyroclast.api.questions import Answer, fingerprint

SHOWN = 50


def default_queue(groups: list[WorkRow]) -> str:
    """The queue of the group that has waited longest, if any waits."""
    waiting = (group for group in groups if group.waiting)
    oldest = min(waiting, key=attrgetter("created", "name"), default=None)
    return oldest.queue if oldest else ""


def line(answer: Answer | None, groups: list[WorkRow]) -> Json | None:
    if answer is None or answer.line is None:
        return None
    queues = {entry.place.queue for entry in answer.line.entries}
    partly = set(answer.line.partly_started)
    started = [row for row in groups if partly and row.running and fingerprint(row.uid) in partly]
    known = {fingerprint(group.uid): group for group in groups if group.queue in queues}
    items = [
        {
            "row": known[entry.fingerprint],
            "queue": entry.place.queue,
            "place": entry.place.position,
            "reason": entry.cause or "",
            "start": entry.place.start,
        }
        for entry in answer.line.entries
        if entry.fingerprint in known
    ]
    return {
        "items": items,
        "partlyStarted": started[:SHOWN],
        "at": answer.at,
        "own": answer.line.own,
        "length": answer.line.length,
    }
