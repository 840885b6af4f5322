"""Usage as a bill: rows of hours, grouped by some of queue, user, namespace and GPU model."""

from collections.abc import Iterable, Sequence
from typing import Any

from pyroclast.spelling import did_you_mean
from pyroclast.usage.periods import HOUR
from pyroclast.usage.tables import Account, Table

KEYS = Account._fields
FIGURES = (
    *("gpuHours", "cpuHours", "memoryGibHours"),
    *("lostGpuHours", "lostCpuHours", "lostMemoryGibHours"),
)
Row = dict[str, Any]


class UsageError(Exception):
    """A request for usage that cannot be met. Its text is fit to show a user."""


def checked_keys(by: str | Iterable[str]) -> tuple[str, ...]:
    """The keys to group by, from a list or from text such as `queue,user`."""
    given = (each.strip().lower() for each in (by.split(",") if isinstance(by, str) else by))
    keys = tuple(dict.fromkeys(filter(None, given)))
    for key in keys:
        if key not in KEYS:
            hint = did_you_mean(key, KEYS)
            raise UsageError(f"{key[:40]!r} is not one of the keys {', '.join(KEYS)}{hint}")
    return keys


def grouped(table: Table, keys: Sequence[str]) -> list[Row]:
    """Each row has those keys and all of `FIGURES`. With no keys, one row has the total."""
    sums: dict[tuple[str, ...], list[float]] = {}
    for account, seconds in table.items():
        total = sums.setdefault(tuple(getattr(account, key) for key in keys), [0.0] * len(FIGURES))
        for at, value in enumerate(seconds):
            total[at] += value
    hours = {names: [max(0.0, round(s / HOUR, 8)) for s in total] for names, total in sums.items()}
    return [
        dict(zip((*keys, *FIGURES), (*names, *hours[names]), strict=True))
        for names in sorted(hours)
        if any(hours[names])
    ]
