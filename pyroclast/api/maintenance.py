"""A node's maintenance windows, as its annotation gives them."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from pyroclast.api.cordons import LONGEST_REASON, one_line
from pyroclast.api.core import Node
from pyroclast.api.duration import DurationError, parse_length
from pyroclast.api.meta import rfc3339

MAINTENANCE = "pyroclast.io/maintenance"
"""On a Node. Each line is `START/END` or `START/DURATION`, and may go on with a reason."""
MOST_WINDOWS = 32
_EXAMPLE = "2027-01-05T08:00:00Z/4h"
_EARLIEST, _LATEST = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (1971, 9000))


class WindowError(ValueError):
    """Text that is no maintenance window."""


class Window(NamedTuple):
    start: float
    end: float
    reason: str = ""

    def __str__(self) -> str:
        return f"{rfc3339(self.start)}/{rfc3339(self.end)} {one_line(self.reason)}".strip()


class Schedule(NamedTuple):
    windows: list[Window]
    """Those that have not ended, earliest first."""
    unreadable: dict[str, str]
    """Each line that has no effect, with what is wrong."""

    @property
    def problem(self) -> str:
        """A sentence about the first such line; empty if there is none."""
        for line, why in self.unreadable.items():
            return f"Annotation {MAINTENANCE}: {line[:80]!r} has no effect: {why}."
        return ""


def schedule_of(node: Node, now: float) -> Schedule:
    windows: list[Window] = []
    unreadable = {}
    for line in node.metadata.annotations.get(MAINTENANCE, "").splitlines():
        try:
            if line.strip() and (window := _window(line)).end > now:
                windows.append(window)
        except WindowError as error:
            unreadable[line.strip()] = str(error)
    windows.sort()
    too_many = f"a node has at most {MOST_WINDOWS} windows"
    unreadable |= dict.fromkeys(map(str, windows[MOST_WINDOWS:]), too_many)
    return Schedule(windows[:MOST_WINDOWS], unreadable)


def write_schedule(windows: Iterable[Window], unreadable: Iterable[str] = ()) -> str | None:
    """None if nothing is left, so that a merge patch removes the annotation."""
    return "\n".join([*map(str, sorted(windows)), *unreadable]) or None


def _window(line: str) -> Window:
    interval, *reason = line.split(None, 1)
    first, slash, second = interval.removesuffix(":").partition("/")
    if not slash:
        raise WindowError(f"write a window as {_EXAMPLE}")
    start = _time(first)
    try:
        end = _time(second) if second[4:5] == "-" else start + parse_length(second)
    except DurationError as error:
        raise WindowError(str(error)) from None
    if int(end) <= int(start):  # it is written back in whole seconds
        raise WindowError("it must end after it starts")
    if end >= _LATEST:
        raise WindowError("its end is out of range")
    if reason and "/" in (more := reason[0].split()[0]) and more[:4].isdecimal():
        raise WindowError("give each window a line of its own")
    return Window(start, end, "".join(reason).strip()[:LONGEST_REASON])


def _time(text: str) -> float:
    try:
        time = datetime.fromisoformat(text.upper())
    except ValueError:
        raise WindowError(f"{text[:40]!r} is not a time, as in {_EXAMPLE}") from None
    if time.tzinfo is None:
        raise WindowError(f"{text[:40]!r} has no time zone, such as Z or +01:00")
    if not _EARLIEST <= time.timestamp() < _LATEST:
        raise WindowError(f"the year {time.year} is out of range")
    return time.timestamp()
