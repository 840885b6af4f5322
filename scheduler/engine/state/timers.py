"""Things that are due at a time. Of two times for one thing, the earlier stands."""

import heapq
from collections.abc import Hashable, Iterator
from itertools import count
from typing import Generic, TypeVar

Subject = TypeVar("Subject", bound=Hashable)


class Timers(Generic[Subject]):
    def __init__(self) -> None:
        self._due: dict[Subject, float] = {}
        self._heap: list[tuple[float, int, Subject]] = []
        self._order = count()

    def set(self, subject: Subject, at: float) -> None:
        if at < self._due.get(subject, float("inf")):
            self._due[subject] = at
            heapq.heappush(self._heap, (at, next(self._order), subject))

    def cancel(self, subject: Subject) -> None:
        self._due.pop(subject, None)

    def next(self) -> float | None:
        while self._heap and self._due.get(self._heap[0][2]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def expired(self, now: float) -> Iterator[Subject]:
        while (at := self.next()) is not None and at <= now:
            subject = heapq.heappop(self._heap)[2]
            del self._due[subject]
            yield subject
