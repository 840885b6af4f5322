"""Durations in Go's notation, such as `90s` or `1h30m`."""

import operator
import re

_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60}
_SECONDS["h"] = 3600
_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})")
_WHOLE = re.compile(rf"[+-]?(?:0|(?:{_PART.pattern})+)")
_LONGEST = (2**63 - 1) / 1e9
_MAX_LENGTH = 128
_DAYS = re.compile(r"([0-9]{1,5}(?:\.[0-9]{1,6})?)d(?![-+])(.*)")
_SLURM = re.compile(r"(?:([0-9]{1,5})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})")
_DAY = 86400


class DurationError(ValueError):
    """Text that is not a duration."""


def parse_duration(text: str) -> float:
    """The duration in seconds."""
    if len(text) > _MAX_LENGTH or not _WHOLE.fullmatch(text):
        days = _DAYS.fullmatch(text)
        hours = f"; for days, write hours: {float(days[1]) * 24:g}h" if days and not days[2] else ""
        raise DurationError(f"{text[:40]!r} is not a duration, such as 30s, 5m or 1h30m{hours}")
    seconds: float = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))
    if seconds > _LONGEST:
        raise DurationError(f"{text[:40]!r} is longer than 292 years")
    return -seconds if text.startswith("-") else seconds


def parse_length(text: str) -> float:
    """A duration that may have spaces, and may begin with days, as `7d` or `1d 12h`."""
    typed = re.sub(r"(?<=[a-z]) +| +(?=[a-z])", "", text.strip())
    days = _DAYS.fullmatch(typed)
    try:
        return (
            float(days[1]) * _DAY + parse_duration(days[2] or "0")
            if days
            else parse_duration(typed)
        )
    except DurationError:
        raise DurationError(f"{text[:40]!r} is not a duration, such as 30m, 4h or 2d") from None


def parse_time_limit(text: str) -> float:
    """As `parse_length`, or in one of Slurm's forms.

    Those are minutes, `M:S`, `H:M:S`, `D-H`, `D-H:M` and `D-H:M:S`.
    """
    if (found := _SLURM.fullmatch(text.strip())) is None:
        try:
            return parse_length(text)
        except DurationError:
            examples = "4h, 2d, 90 (minutes), 4:00:00 or 1-12:00:00"
            raise DurationError(f"{text[:40]!r} is not a time, such as {examples}") from None
    parts = [int(each) for each in found[2].split(":")]
    units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
    return int(found[1] or 0) * _DAY + sum(map(operator.mul, parts, units))


def short_length(seconds: float) -> str:
    """As `short_duration`, but with days from two on: `36h`, `7d`, `2d12h`."""
    days, rest = divmod(round(seconds), _DAY)
    return f"{days}d{short_duration(rest) if rest else ''}" if days > 1 else short_duration(seconds)


def format_duration(seconds: float) -> str:
    """Whole seconds as Go prints them: `45s`, `2m0s`, `1h0m5s`."""
    minutes, rest = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes}m{rest}s"
    return f"{minutes}m{rest}s" if minutes else f"{rest}s"


def short_duration(seconds: float) -> str:
    """Without the parts that are zero: `45s`, `2m`, `1h5s`."""
    return re.sub(r"(?<=[hm])0[ms]", "", format_duration(seconds))
