"""Results as formatted table rows, for both the terminal and the HTML report."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pyroclast.api import names
from pyroclast.gpus.annotations import HAMI
from pyroclast.usage.rows import Row
from simulator.report.claimed_gpus import CLAIMED_GPUS
from simulator.report.results import Fate, Result, Summary, Work

_RESOURCES = {
    "cpu": "CPU",
    "card memory": "GPU memory",  # as `Result.fragmented` calls it
    CLAIMED_GPUS: "GPUs (DRA)",
    names.VGPU_MEMORY: "GPU memory",
    names.VGPU_CORES: "GPU cores",
    HAMI.memory: "GPU memory (HAMi)",
    HAMI.cores: "GPU cores (HAMi)",
}
_UNITS = ((86_400, "d"), (3600, "h"), (60, "m"), (1, "s"))
NOTHING = "-"


class Figure(NamedTuple):
    title: str
    values: list[str]
    """One for each set-up."""
    change: str = ""
    trend: str = ""
    """`better` or `worse` for a figure where lower is better, if the change means that."""


class Starts(NamedTuple):
    """How many jobs start only in the first set-up, and how many only in the last."""

    lost: int
    gained: int


class Move(NamedTuple):
    before: Work
    after: Work


def span(seconds: float | None) -> str:
    """A time in its two largest units: `45s`, `3m20s`, `2d4h`."""
    if seconds is None:
        return NOTHING
    left = round(abs(seconds))
    parts: list[str] = []
    for size, unit in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return ("-" if seconds <= -0.5 else "") + ("".join(parts[:2]) or "0s")


def percent(share: float) -> str:
    return f"{share:.1%}"


def resource_title(name: str) -> str:
    return _RESOURCES.get(name, name)


def full_name(work: Work) -> str:
    return work.name if work.namespace == "default" else f"{work.namespace}/{work.name}"


def is_stuck(work: Work) -> bool:
    return work.fate in (Fate.NEVER_STARTS, Fate.REFUSED, Fate.STALLED, Fate.WAITING)


def headline(result: Result) -> str:
    summary = result.summary
    if not summary.jobs:
        return "There is no work to run."
    latest = max((work.started or 0 for work in result.jobs), default=0)
    when = f"within {span(latest)}" if latest > 0 else "at once"
    if not summary.unstarted:
        return (
            f"{'The job starts' if summary.jobs == 1 else f'All {summary.jobs} jobs start'} {when}."
        )
    some = f"{summary.started} of {summary.jobs} jobs start {when}" if summary.started else ""
    fate = f"still waiting after {span(result.duration)}" if result.cut_short else "never"
    return f"{some}; {summary.unstarted} {fate}." if some else "No job starts."


def overview(results: Sequence[Result]) -> list[Figure]:
    resources = dict.fromkeys(name for each in results for name in each.use)
    cut = any(each.cut_short for each in results)
    return [
        _figure("Nodes", [each.nodes for each in results], _count),
        *([_figure("GPUs", [r.cards for r in results], _count)] if results[-1].cards else []),
        *_of_summaries([each.summary for each in results], cut, starts(results)),
        _figure("Simulated time", [each.duration for each in results], span),
        *(
            _figure(
                f"Use of {resource_title(n)}", [each.use.get(n, 0) for each in results], percent
            )
            for n in resources
        ),
        _figure(
            f"Fragmentation of {resource_title(results[0].fragmented)}",
            [each.fragmentation for each in results],
            percent,
        ),
    ]


def by_queue(results: Sequence[Result]) -> dict[str, list[Figure]]:
    empty = Summary(0, 0, 0, 0, 0, None, None, None, None)
    cut = any(each.cut_short for each in results)
    changed = starts(results)
    return {
        name: _of_summaries([each.queues.get(name, empty) for each in results], cut, changed)
        for name in sorted({name for each in results for name in each.queues})
    }


def starts(results: Sequence[Result]) -> Starts:
    before, after = (
        Counter((work.namespace, work.name) for work in each.jobs if work.started is not None)
        for each in (results[0], results[-1])
    )
    return Starts((before - after).total(), (after - before).total())


def moves(before: Result, after: Result) -> list[Move]:
    """The jobs whose start time differs.

    Those that start in only one of the results come first, then the largest differences.
    """
    others: dict[tuple[str, str], list[Work]] = {}
    for work in reversed(after.jobs):
        others.setdefault((work.namespace, work.name), []).append(work)
    pairs = [
        Move(work, namesakes.pop())
        for work in before.jobs
        if (namesakes := others.get((work.namespace, work.name)))
    ]
    return sorted((pair for pair in pairs if _shift(pair)), key=_shift, reverse=True)


def start_of(work: Work) -> str:
    if work.started is None:
        return "not yet" if work.fate is Fate.WAITING else "never"
    return span(work.started)


def notable(jobs: Sequence[Work], most: int) -> list[Work]:
    """Up to `most` jobs, in their given order. Stuck jobs are chosen first, then the longest
    waits."""
    ranked = sorted(
        range(len(jobs)),
        key=lambda at: (not is_stuck(jobs[at]), -(jobs[at].waited or 0), jobs[at].waited is None),
    )
    return [jobs[at] for at in sorted(ranked[:most])]


def _shift(move: Move) -> float:
    before, after = (work.started for work in move)
    if before is None or after is None:
        return 0 if before is after else float("inf")
    return abs(after - before)


def _of_summaries(summaries: Sequence[Summary], cut_short: bool, changed: Starts) -> list[Figure]:
    unstarted = "Not started" if cut_short else "Never start"
    of_started = [
        _figure("Mean wait", [each.mean_wait for each in summaries], span, cost=True),
        _figure("95% wait", [each.p95_wait for each in summaries], span, cost=True),
        _figure("Longest wait", [each.longest_wait for each in summaries], span, cost=True),
        _figure("Evictions", [each.evictions for each in summaries], _count, cost=True),
    ]
    # These can fall just because fewer jobs start, in any queue, and rise just because more do.
    doubtful = {"better": changed.lost, "worse": changed.gained}
    return [
        _figure("Jobs", [each.jobs for each in summaries], _count),
        _figure(unstarted, [each.unstarted for each in summaries], _count, cost=True),
        *(each._replace(trend="") if doubtful.get(each.trend) else each for each in of_started),
    ]


def _count(value: float) -> str:
    return f"{value:,.0f}"


def _figure(
    title: str, values: Sequence[float | None], words: Callable[[float], str], *, cost: bool = False
) -> Figure:
    shown = [NOTHING if value is None else words(value) for value in values]
    first, last = values[0], values[-1]
    if first is None or last is None or shown[0] == shown[-1]:
        return Figure(title, shown)
    change = ("+" if last > first else "-") + words(abs(last - first))
    return Figure(title, shown, change, ("worse" if last > first else "better") if cost else "")


def largest_users(result: Result, most: int) -> list[Row]:
    return sorted(result.usage, key=lambda row: (-row["gpuHours"], -row["cpuHours"]))[:most]
