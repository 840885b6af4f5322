"""Usage by account and period, and how a table is kept within a size."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pyroclast.usage.periods import Unit

OTHER = "(other)"
"""Stands for the names of rows that were merged to save space."""


class Account(NamedTuple):
    queue: str
    user: str
    namespace: str
    model: str
    """Of the GPUs. Empty for pods that have none."""


Size = tuple[float, float, float]
"""Whole GPUs, CPUs, and GiB of memory."""
Seconds = list[float]
"""A `Size` times seconds, and then the three parts of that which were lost to eviction."""
Table = dict[Account, Seconds]
Periods = dict[int, Table]

_MERGED_FIRST = (("user",), ("user", "namespace"), ("user", "namespace", "queue"), Account._fields)


def add(table: Table, account: Account, seconds: Sequence[float], times: float = 1) -> None:
    total = table.get(account) or table.setdefault(account, [0.0] * 6)
    for at, value in enumerate(seconds):
        total[at] += value * times


def add_periods(total: Periods, more: Periods) -> None:
    for period, table in more.items():
        into = total.setdefault(period, {})
        for account, seconds in table.items():
            add(into, account, seconds)


def summed(tables: Iterable[Table]) -> Table:
    total: Table = {}
    for table in tables:
        for account, seconds in table.items():
            add(total, account, seconds)
    return total


def shrunk(table: Table, most: int) -> Table:
    """At most that many rows, with the same totals.

    The smallest rows lose their user. Only if that is not enough do they lose their namespace, and
    then their queue.
    """
    if len(table) <= most:
        return table
    ranked = sorted(table, key=table.__getitem__, reverse=True)
    for fields in _MERGED_FIRST:
        blank = dict.fromkeys(fields, OTHER)
        for kept in (most * 9 // 10, most // 2):
            result = {account: list(table[account]) for account in ranked[:kept]}
            for account in ranked[kept:]:
                add(result, account._replace(**blank), table[account])
            if len(result) <= most:
                return result
    return result


class Ledger:
    """The same usage by month, by day and by hour."""

    def __init__(self) -> None:
        self.periods: dict[Unit, Periods] = {unit: {} for unit in Unit}

    def accrue(
        self, account: Account, rate: Sequence[float], start: int, end: int, now: int
    ) -> None:
        """Add `rate` for each second. If `end` is before `start`, take that much back."""
        first, last, sign = (start, end, 1) if start <= end else (end, start, -1)
        for unit, periods in self.periods.items():
            kept = first if unit is Unit.MONTH else max(first, unit.oldest_kept(now))
            for period, seconds in unit.parts(kept, last):
                add(periods.setdefault(period, {}), account, rate, seconds * sign)


def ancestors(queue: str, parents: Mapping[str, str]) -> list[str]:
    """The queue itself and every queue above it."""
    found = [queue]
    while (queue := parents.get(queue, "")) and queue not in found:
        found.append(queue)
    return found
