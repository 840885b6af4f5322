"""Months, days and hours in UTC. A period is known by its start, in Unix seconds."""

import calendar
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from enum import StrEnum
from functools import lru_cache

HOUR = 3600
DAY = 24 * HOUR
MONTHS_KEPT = 14
"""This month and the 13 before it."""
HOURS_KEPT = 48


class Unit(StrEnum):
    MONTH = "months"
    DAY = "days"
    HOUR = "hours"

    def around(self, at: int) -> tuple[int, int]:
        """The start and end of the period that contains this time."""
        if self is Unit.MONTH:
            return _month_of_day(at // DAY)
        length = DAY if self is Unit.DAY else HOUR
        return at - at % length, at - at % length + length

    def parts(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Each period from `start` to `end`, with how many of those seconds lie in it."""
        while start < end:
            period, following = self.around(start)
            yield period, min(end, following) - start
            start = following

    def oldest_kept(self, now: int) -> int:
        if self is Unit.HOUR:
            return self.around(now)[0] - (HOURS_KEPT - 1) * HOUR
        return _oldest_month(now // DAY)


def month_number(at: int) -> int:
    """Months since the year 0."""
    date = datetime.fromtimestamp(at, UTC)
    return date.year * 12 + date.month - 1


def month_start(number: int) -> int:
    return calendar.timegm((number // 12, number % 12 + 1, 1, 0, 0, 0))


def month_name(at: int) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m}"


def parse_month(text: str) -> int | None:
    """The start of a month such as `2026-12`. None if the text is no month."""
    found = re.fullmatch(r"([2-8][0-9]{3})-(0?[1-9]|1[0-2])", text.strip())
    return month_start(int(found[1]) * 12 + int(found[2]) - 1) if found else None


@lru_cache(maxsize=1024)
def _month_of_day(day: int) -> tuple[int, int]:
    number = month_number(day * DAY)
    return month_start(number), month_start(number + 1)


@lru_cache(maxsize=4)
def _oldest_month(day: int) -> int:
    return month_start(month_number(day * DAY) - MONTHS_KEPT + 1)
