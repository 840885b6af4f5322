"""The scheduler's answers. Pages that want the same one share it, and none waits long for it."""

import threading
import time
from concurrent import futures
from dataclasses import dataclass

from msgspec.structs import replace

from dashboard import failures
from dashboard.access import Viewer
from pyroclast.api.questions import Answer, Question, Silence, encode
from pyroclast.kube.asking import NotAllowedError, ask

_FRESH = 2.0
"""Seconds after an answer before its question is asked again."""
_USABLE = 8.0
"""Seconds for which an answer is still shown while the next one is awaited."""
_PATIENCE = 0.25
"""Seconds for which a page waits for a new answer. A later one is left to its next refresh."""


@dataclass
class _Entry:
    wanted_at: float
    asking: futures.Future[None] | None = None
    asked_at: float = 0.0
    last: tuple[Answer, float] | None = None
    """The latest answer, and when it came."""

    def within(self, seconds: float) -> Answer | None:
        last = self.last
        return last[0] if last and time.monotonic() - last[1] < seconds else None


class Answers:
    def __init__(self) -> None:
        self._entries: dict[tuple[bytes, str], _Entry] = {}
        self._lock = threading.Lock()

    def get(self, viewer: Viewer, question: Question, scheduler: str) -> Answer | None:
        """None while it is awaited. The caller must have checked that the viewer may ask."""
        key, now = (encode(question), scheduler), time.monotonic()
        with self._lock:
            if key not in self._entries:
                self._entries = {k: e for k, e in self._entries.items() if _is_wanted(e)}
            entry = self._entries.setdefault(key, _Entry(now))
            entry.wanted_at = now
            if entry.asking is None or (entry.asking.done() and not entry.within(_FRESH)):
                entry.asking = viewer.background.submit(_ask, entry, viewer, question, scheduler)
                entry.asked_at = now
            asking = entry.asking
        if futures.wait([asking], max(0, entry.asked_at + _PATIENCE - now)).done:
            asking.result()  # raises if asking failed in an unforeseen way
        return entry.within(_USABLE)


def _is_wanted(entry: _Entry) -> bool:
    return time.monotonic() - entry.wanted_at < _USABLE


def _ask(entry: _Entry, viewer: Viewer, question: Question, scheduler: str) -> None:
    if not _is_wanted(entry):  # its pages were closed while it waited for its turn
        return
    try:
        answer = ask(viewer.client, question, scheduler)
    except NotAllowedError:
        answer = Answer(silence=Silence.UNREACHABLE, detail="the question was not allowed")
    if failures.is_from_the_network(answer.detail):
        answer = replace(answer, detail="the API server is not ready")
    entry.last = answer, time.monotonic()
