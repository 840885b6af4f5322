"""A trace's column of arrivals: times after the start, or dates, which count from the earliest.

One date seldom shows whether its day or its month comes first, so the column is read as a whole.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from simulator.input import cells
from simulator.input.tables import Row

_DATE = re.compile(r"[0-9]{1,4}[-/. ]([0-9]{1,2}|[A-Za-z]{3})[-/. ][0-9]{1,4}(?![.,0-9])")
_ORDERS = (("%d/%m/%Y", "%d/%m/%y", "%d.%m.%Y", "%d %b %Y", "%d-%b-%y"), ("%m/%d/%Y", "%m/%d/%y"))
_CLOCKS = (" %H:%M:%S", " %H:%M", "", " %I:%M:%S %p", " %I:%M %p")
_WRITE_AS = "write it as 2025-03-31 14:05:00"
_UNIX_SINCE = 946_684_800
_SERIAL_DAYS = (36_526, 55_153)
"""The years 2000 to 2050, in the days by which spreadsheets count."""


def arrivals(rows: Sequence[Row], column: str) -> list[float]:
    if any(_DATE.match(row.text(column)) for row in rows):
        return _from_first(_dates(rows, column))
    times = [cells.seconds(row, column) if row.has(column) else 0 for row in rows]
    serial = all(_SERIAL_DAYS[0] <= each <= _SERIAL_DAYS[1] for each in times)
    for row, seconds in zip(rows, times, strict=True):
        if serial and seconds % 1 and row.text(column)[-1].isdigit():
            cause = f"could be seconds or a spreadsheet's date; add the unit s, or {_WRITE_AS}"
            raise row.error(column, cause)
    return _from_first(times) if min(times) >= _UNIX_SINCE else times


def _from_first(times: list[float]) -> list[float]:
    first = min(times)
    return [each - first for each in times]


def _dates(rows: Sequence[Row], column: str) -> list[float]:
    readings: dict[tuple[str, ...], list[float]] = {order: [] for order in _ORDERS}
    for row in rows:
        for order in list(readings):
            if (seconds := _date(row.text(column), order)) is None:
                del readings[order]
            else:
                readings[order].append(seconds)
        if not readings:
            raise row.error(column, f"is not a date like the column's others; {_WRITE_AS}")
    for row, *candidates in zip(rows, *readings.values(), strict=True):
        if len(set(candidates)) > 1:
            raise row.error(column, f"could have the day or the month first; {_WRITE_AS}")
    return next(iter(readings.values()))


def _date(text: str, days: tuple[str, ...]) -> float | None:
    """Unix seconds. A date without a zone is taken as UTC."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(text.replace("/", "-"))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    for clock in _CLOCKS:
        for day in days:
            with suppress(ValueError):
                return datetime.strptime(text, day + clock).replace(tzinfo=UTC).timestamp()
    return None
