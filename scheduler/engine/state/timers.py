"""The engine's only timers: events that are due at a time."""

import heapq
from itertools import count

from scheduler.engine.state.events import Event


class Timers:
    def __init__(self) -> None:
        self._due: dict[Event, float] = {}
        self._heap: list[tuple[float, int, Event]] = []
        self._order = count()

    def set(self, event: Event, at: float) -> None:
        """Of two times for one event only the earlier is kept, so its handler must look again."""
        if at < self._due.get(event, float("inf")):
            self._due[event] = at
            heapq.heappush(self._heap, (at, next(self._order), event))

    def cancel(self, event: Event) -> None:
        self._due.pop(event, None)

    def next(self) -> float | None:
        """When the earliest is due."""
        while self._heap and self._due.get(self._heap[0][2]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def pop_due(self, now: float) -> Event | None:
        if (at := self.next()) is None or at > now:
            return None
        event = heapq.heappop(self._heap)[2]
        del self._due[event]
        return event
