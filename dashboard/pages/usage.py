"""The usage record as a table and as charts. It is read with the viewer's own credentials."""

import functools
import time
from typing import Literal

import msgspec
from werkzeug.exceptions import BadRequest, Forbidden

from dashboard.access import Viewer
from dashboard.pages.paging import page_of
from dashboard.sight import Sight
from pyroclast.api.meta import Json
from pyroclast.usage import periods
from pyroclast.usage.periods import Unit
from pyroclast.usage.reading import ForbiddenError, Usage, checked_month, read_usage
from pyroclast.usage.rows import FIGURES, Row, UsageError, grouped
from pyroclast.usage.tables import OTHER, summed

_MOST_SERIES = 7
_KEPT_FOR = 5
"""Seconds for which a viewer's copy of the record is used again."""


class Choice(msgspec.Struct):
    month: str | None = None
    by: Literal["queue", "user", "namespace", "model"] = "queue"
    figure: Literal["gpuHours", "cpuHours", "memoryGibHours", "lostGpuHours"] | None = None
    step: Literal["day", "hour"] = "day"
    queue: str = ""
    page: int = 1


def usage(sight: Sight, choice: Choice, now: float) -> Json:
    unit = Unit.HOUR if choice.step == "hour" else Unit.DAY
    try:
        month = checked_month(choice.month, now)
        name, turn = periods.month_name(month), int(time.monotonic() / _KEPT_FOR)
        whole, over_time = (_read(sight.viewer, name, each, turn) for each in (Unit.MONTH, unit))
        queues = sorted(whole.queues())
        if choice.queue:
            whole, over_time = whole.under(choice.queue), over_time.under(choice.queue)
    except ForbiddenError as error:
        raise Forbidden(_sentence(error)) from None
    except UsageError as error:
        raise BadRequest(_sentence(error)) from None
    total = next(iter(whole.rows(())), dict.fromkeys(FIGURES, 0))
    figure = choice.figure or (
        "cpuHours" if total["cpuHours"] and not total["gpuHours"] else "gpuHours"
    )
    latest = periods.month_number(int(now))
    start, end = Unit.MONTH.around(month)
    if unit is Unit.HOUR:
        start, end = unit.oldest_kept(int(now)), unit.around(int(now))[1]
    return {
        "month": name,
        "months": [
            periods.month_name(periods.month_start(latest - back))
            for back in range(periods.MONTHS_KEPT)
        ],
        "queues": queues,
        "figure": figure,
        "sums": total,
        "staleSince": whole.stale_since,
        "chart": chart(over_time, [at for at, _ in unit.parts(start, end)], choice.by, figure),
        **page_of(_largest_first(whole.rows(choice.by), figure), choice.page),
    }


def chart(over_time: Usage, starts: list[int], by: str, figure: str) -> Json:
    """A value for each period, in a series for each of the largest and one for all the rest."""
    ranked = _largest_first(grouped(summed(over_time.periods.values()), [by]), figure)
    named = [row[by] for row in ranked if row[figure] and row[by] != OTHER][:_MOST_SERIES]
    series = {name: [0.0] * len(starts) for name in (*named, OTHER)}
    for at, start in enumerate(starts):
        for row in grouped(over_time.periods.get(start, {}), [by]):
            series.get(row[by], series[OTHER])[at] += row[figure]
    shown = [{"name": name, "values": values} for name, values in series.items() if any(values)]
    return {"starts": starts, "series": shown}


def _largest_first(rows: list[Row], figure: str) -> list[Row]:
    return sorted(rows, key=lambda row: -row[figure])


@functools.lru_cache(maxsize=8)
def _read(viewer: Viewer, month: str, unit: Unit, _turn: int) -> Usage:
    return read_usage(viewer.client, month, unit=unit)


def _sentence(error: UsageError) -> str:
    text = str(error)
    return text[0].upper() + text[1:] + ("" if text.endswith("?") else ".")
