"""The geometry of the report's charts. Positions are percentages of a chart's width and height."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from simulator.report.results import Result, Work
from simulator.report.tabulation import is_stuck, resource_title, span

_TICKS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400)
_MOST_TICKS = 8


class Line(NamedTuple):
    path: str
    area: str


class Chart(NamedTuple):
    title: str
    top: str
    """The label at the top of its scale."""
    lines: list[Line]
    """One for each set-up."""


class Bar(NamedTuple):
    kind: str
    left: float
    width: float
    title: str


def horizon(results: Sequence[Result]) -> float:
    """The length of the time axis that all charts share."""
    return max(1.0, *(each.duration for each in results))


def ticks(end: float) -> list[tuple[float, str]]:
    least = end / _MOST_TICKS
    step = next((each for each in _TICKS if each >= least), math.ceil(least / 86_400) * 86_400)
    return [(round(100 * at / end, 2), span(at)) for at in range(0, int(end * 0.97) + 1, step)]


def charts(results: Sequence[Result]) -> list[Chart]:
    timelines = [each.timeline for each in results]
    resources = dict.fromkeys(name for each in timelines for name in each.use)
    fragmented = resource_title(results[0].fragmented)
    return [
        _chart("Jobs waiting", results, [each.waiting for each in timelines]),
        _chart("Jobs running", results, [each.running for each in timelines]),
        *(
            _chart(
                f"Use of {resource_title(n)}", results, [t.use.get(n, [0]) for t in timelines], 1
            )
            for n in resources
        ),
        _chart(f"Fragmentation of {fragmented}", results, [t.fragmentation for t in timelines], 1),
    ]


def bars(work: Work, result: Result, end: float) -> list[Bar]:
    """A job's row of the timeline: its waits and its runs, in order."""
    found, since = [], max(0.0, work.submitted)
    for began, ended in work.runs:
        if began > since:
            found.append(_bar("wait", since, began, end, f"waited {span(began - since)}"))
        found.append(_bar("run", began, ended, end, f"ran from {span(began)} to {span(ended)}"))
        since = ended
    if is_stuck(work):
        found.append(_bar("stuck", since, end, end, work.fate.value))
    elif work.finished is None and not result.cut_short and found:
        found.append(_bar("run", since, end, end, "runs on"))
    return found


def _bar(kind: str, since: float, until: float, end: float, title: str) -> Bar:
    return Bar(kind, round(100 * since / end, 2), round(100 * (until - since) / end, 2), title)


def _chart(
    title: str, results: Sequence[Result], series: Sequence[Sequence[float]], whole: int = 0
) -> Chart:
    """`whole` is 1 for shares; counts are scaled to their highest."""
    top, end = whole or max(1, math.ceil(max(map(max, series)))), horizon(results)
    lines = []
    for result, values in zip(results, series, strict=True):
        step = 100 * (result.duration or end) / end / len(values)
        heights = [f"{100 - 100 * value / top:.1f}" for value in values]
        steps = "".join(f"V{y}H{step * at:.2f}" for at, y in enumerate(heights, 1))
        lines.append(Line(f"M0 {heights[0]}{steps}", f"M0 100{steps}V100Z"))
    return Chart(title, "100%" if whole else f"{top:,}", lines)
