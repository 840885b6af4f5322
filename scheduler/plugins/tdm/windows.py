"""The hours of each day during which a revocable zone is open."""

import re
from datetime import datetime, tzinfo
from typing import NamedTuple

_TIME = r"\s*([01]?[0-9]|2[0-3]):([0-5][0-9])\s*"
_WINDOW = re.compile(f"{_TIME}-{_TIME}")
_DAY = 24 * 60
_SEARCHED = 3 * _DAY
"""On the day that clocks go forward, a window may be skipped altogether."""


class Window(NamedTuple):
    """In minutes of the local day. It may cross midnight, and equal ends mean the whole day."""

    start: int
    end: int

    @classmethod
    def parse(cls, text: str) -> "Window | None":
        if (found := _WINDOW.fullmatch(text)) is None:
            return None
        hours, minutes, end_hours, end_minutes = map(int, found.groups())
        return cls(60 * hours + minutes, 60 * end_hours + end_minutes)

    def is_open(self, at: float, zone: tzinfo) -> bool:
        local = datetime.fromtimestamp(at, zone)
        since_start = (60 * local.hour + local.minute - self.start) % _DAY
        return since_start < ((self.end - self.start) % _DAY or _DAY)

    def next_change(self, after: float, zone: tzinfo) -> float | None:
        """It tries minute after minute, which is right however the clocks are changed."""
        if self.start == self.end:
            return None
        was_open, first = self.is_open(after, zone), int(after // 60) + 1
        times = (60.0 * minute for minute in range(first, first + _SEARCHED))
        return next((at for at in times if self.is_open(at, zone) != was_open), None)
