"""Times and lengths of time as people type them, and as they are shown back."""

import re
import time as clock
from datetime import UTC, datetime, timedelta

from cli.common import CliError
from pyroclast.api.duration import DurationError, parse_length

_FORMS = "now, +2h, 08:00, 2027-01-05 08:00 or 2027-01-05T08:00:00Z"
_SHORT_HOUR = re.compile(r"(^|[ T])([0-9]:)")
_CLOCK = re.compile(r"[0-9]{2}:[0-9]{2}(:[0-9]{2})?")


def read_length(flag: str, text: str) -> int:
    """In seconds."""
    try:
        seconds = int(parse_length(text))
    except DurationError as error:
        raise CliError(f"{flag}: {error}") from None
    if seconds < 1:
        raise CliError(f"{flag} must be at least one second")
    return seconds


def read_time(flag: str, text: str, now: float) -> int:
    """A Unix time. Without a zone it is this machine's, and a time of day is the next such."""
    typed = _SHORT_HOUR.sub(r"\g<1>0\2", " ".join(text.upper().split()))
    if typed == "NOW":
        return int(now)
    if typed.startswith("+"):
        return int(now) + read_length(flag, text.strip()[1:])
    today = datetime.fromtimestamp(now).date()
    clock_only = _CLOCK.fullmatch(typed)
    if (zone := typed.rpartition(" ")[2]) in set(clock.tzname) - {"UTC", "GMT"}:
        typed = typed.removesuffix(f" {zone}")  # as `with_zone` writes it
    typed = re.sub(r" ?(UTC|GMT|Z)$", "Z", re.sub(r" ([-+][0-9:]+)$", r"\1", typed))
    try:
        time = datetime.fromisoformat(f"{today} {typed}" if clock_only else typed)
        if clock_only and time.timestamp() < now - 60:
            time += timedelta(days=1)
        seconds, other = time.timestamp(), time.replace(fold=1).timestamp()
    except (ValueError, OverflowError):
        raise CliError(f"{flag}: {text[:40]!r} is not a time, such as {_FORMS}") from None
    if seconds != other:
        raise CliError(f"{flag}: the clocks change at {text[:40]!r}, so add a zone, as in +01:00")
    if not 1970 < time.year < 3000:
        raise CliError(f"{flag}: the year {time.year} is out of range")
    return int(seconds)


def with_zone(seconds: float) -> str:
    """As `2027-01-05 08:00:00 CET`, in this machine's zone."""
    return datetime.fromtimestamp(seconds, UTC).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")
