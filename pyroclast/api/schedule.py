"""A CronJob's schedule, in the syntax of robfig/cron v3, which Kubernetes and Volcano use.

Times are whole Unix seconds. When clocks change, a schedule with a fixed hour and minute runs
once: just after a skipped hour, and in the first pass of a repeated one. Others follow real time.
"""

import functools
import re
import zoneinfo
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from cronsim import CronSim, CronSimError

from pyroclast.api.duration import DurationError, parse_duration

_NAMED = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_FIELDS = ("minute", "hour", "day-of-month", "month", "day-of-week")
_DAY_RANGES = {"day-of-month": "1-31", "day-of-week": "0-6"}
_VALUE = "(?:[0-9]{1,9}|[A-Za-z]{3})"
_TERM = re.compile(rf"([*?]|{_VALUE}(?:-{_VALUE})?)(?:/([0-9]{{1,9}}))?")
_MAX_LENGTH = 1024


class ScheduleError(ValueError):
    """A schedule or a time zone that cannot be used."""


@dataclass(frozen=True)
class Interval:
    """`@every`: counted from the last run."""

    seconds: int

    def next_after(self, time: int) -> int | None:
        return time + self.seconds

    def latest(self, since: int, now: int) -> int | None:
        """The last due time in (since, now]."""
        due = now - (now - since) % self.seconds
        return due if due > since else None


@dataclass(frozen=True)
class Calendar:
    expression: str
    """In cronsim's syntax."""
    zone: tzinfo

    def next_after(self, time: int) -> int | None:
        # During the second pass of a repeated hour, cronsim first offers times of the first.
        times = CronSim(self.expression, datetime.fromtimestamp(time, self.zone))
        return next((int(each.timestamp()) for each in times if each.timestamp() > time), None)

    def latest(self, since: int, now: int) -> int | None:
        """The last due time in (since, now], by bisection: years may have been missed."""
        found = None
        low, high = since, now
        while low < high:
            probe = low if found is None else (low + high) // 2
            due = self.next_after(probe)
            if due is not None and due <= now:
                found = low = due
            else:
                high = probe
        return found


Schedule = Interval | Calendar


def parse_zone(name: str | None) -> tzinfo:
    if name is None:
        return UTC
    if name not in zone_names():
        raise ScheduleError(f"{name[:40]!r} is not a time zone, such as Europe/Paris or UTC")
    return zoneinfo.ZoneInfo(name)


@functools.cache
def zone_names() -> frozenset[str]:
    return frozenset(zoneinfo.available_timezones() - {"localtime"})


def parse_schedule(text: str, zone: tzinfo = UTC) -> Schedule:
    text = text.strip()
    if len(text) > _MAX_LENGTH:
        raise ScheduleError(f"must be at most {_MAX_LENGTH} characters")
    if "TZ" in text:
        raise ScheduleError("must not name a time zone; use spec.timeZone")
    if text.startswith("@every "):
        return _interval(text.removeprefix("@every ").strip())
    if text.startswith("@") and text not in _NAMED:
        raise ScheduleError(f"{text[:40]!r} is not one of {', '.join(_NAMED)} or @every DURATION")
    fields = _NAMED.get(text, text).split()
    if len(fields) != len(_FIELDS):
        raise ScheduleError(f"needs 5 fields ({', '.join(_FIELDS)}), but has {len(fields)}")
    calendar = Calendar(" ".join(map(_field, _FIELDS, fields)), zone)
    try:
        calendar.next_after(0)
    except CronSimError as error:
        raise ScheduleError(f"has a {str(error).lower()}: out of range, or never due") from None
    return calendar


def _interval(text: str) -> Interval:
    try:
        seconds = int(parse_duration(text))
    except DurationError as error:
        raise ScheduleError(str(error)) from None
    if seconds < 1:
        raise ScheduleError("@every needs at least 1s")
    return Interval(seconds)


def _field(name: str, text: str) -> str:
    """One field, rewritten so that cronsim reads it as robfig/cron does.

    A day matches both day fields if either is a plain `*`, and otherwise either of them. Unlike
    cronsim, robfig/cron does not count `*/2` as plain, and ends the week at 6.
    """
    terms = []
    for term in filter(None, text.split(",")):
        found = _TERM.fullmatch(term)
        if found is None:
            raise ScheduleError(f"has a bad {name}: {term[:40]!r}")
        span, step = found[1].replace("?", "*"), found[2]
        if name == "day-of-week" and "7" in span:
            raise ScheduleError("has a bad day-of-week: days are 0 to 6, and Sunday is 0")
        if span == "*" and int(step or 1) == 1:
            step = None
        elif span == "*":
            span = _DAY_RANGES.get(name, span)
        elif step and name == "day-of-week" and "-" not in span:
            span += "-6"
        terms.append(f"{span}/{step}" if step else span)
    if not terms:
        raise ScheduleError(f"has an empty {name}")
    return ",".join(sorted(terms, key=lambda term: term != "*"))


def job_name(cron_job: str, schedule: Schedule, due: int) -> str:
    """Named by its Unix minute; by its second, if several can fall in one minute."""
    frequent = isinstance(schedule, Interval) and schedule.seconds < 60
    return f"{cron_job}-{due if frequent else due // 60}"
