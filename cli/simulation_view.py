"""Simulations in a terminal: their progress, and their results."""

import gc
import sys
import time
from collections.abc import Sequence

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bars

from cli.common import say
from cli.output import print_table
from cli.usage import print_usage
from pyroclast.terminal import printable
from simulator.cluster.scheduling import build_engine
from simulator.input.scenario import Scenario
from simulator.report import tabulation
from simulator.report.results import Result, Work
from simulator.report.tabulation import full_name, span, start_of
from simulator.report.usage import KEYS
from simulator.run import Progress, simulate

_MOST_JOBS = 20
_MOST_REASONS = 8
_SECONDS_PER_LINE = 5.0
_SECONDS_PER_FRAME = 0.1


class _Meter:
    """A bar on a terminal; in a log, a line now and then."""

    def __init__(self, bars: Bars, name: str) -> None:
        self._bars = bars
        self._name = printable(name)
        self._task = bars.add_task(self._name, total=None, state="loading")
        self._pause = _SECONDS_PER_LINE if bars.disable else _SECONDS_PER_FRAME
        self._due = time.monotonic() + self._pause

    def __call__(self, progress: Progress) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + self._pause
        clock, over, running, waiting, to_come = progress
        state = f"at {span(clock)}: {over} over, {running} running, {waiting} waiting"
        if self._bars.disable:
            print(f"{self._name}, {state}, {to_come} to come", file=sys.stderr)
        total = over + running + waiting + to_come
        self._bars.update(self._task, total=total, completed=over, state=state)


def run_all(scenarios: Sequence[Scenario]) -> list[Result]:
    for scenario in scenarios[1:]:
        build_engine(scenario)  # a bad configuration should not wait for the first run's end
    gc.set_threshold(50_000)  # a run keeps most of its objects to the end, and leaves few cycles
    console = Console(stderr=True)
    texts = [
        TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[state]}")
    ]
    columns = (texts[0], BarColumn(), texts[1])
    with Bars(*columns, console=console, transient=True, disable=not console.is_terminal) as bars:
        return [simulate(scenario, _Meter(bars, scenario.name)) for scenario in scenarios]


def show(results: Sequence[Result]) -> None:
    compared = len(results) > 1
    for result in results:
        say(f"{result.name}: " * compared + tabulation.headline(result))
    say()
    if compared:
        rows = [
            [each.title, *each.values, each.change or " "] for each in tabulation.overview(results)
        ]
        print_table(["", "BEFORE", "AFTER", "CHANGE"], rows)
    else:
        print_table(["OVERALL", ""], [[f.title, *f.values] for f in tabulation.overview(results)])
    if not any(result.jobs for result in results):
        return
    _show_queues(results)
    if compared:
        _show_moves(*results)
    else:
        _show_jobs(results[0].jobs)
    for result in results:
        _show_usage(result, f" ({result.name})" * compared)
    for result in results:
        _show_stuck(result, f" ({result.name})" * compared)


def _show_queues(results: Sequence[Result]) -> None:
    queues = tabulation.by_queue(results)
    titles = [figure.title.upper() for figure in next(iter(queues.values()))]
    rows = [
        [name, *(" -> ".join(dict.fromkeys(figure.values)) for figure in figures)]
        for name, figures in queues.items()
    ]
    say()
    print_table(["QUEUE", *titles], rows)


def _show_jobs(jobs: Sequence[Work]) -> None:
    rows = [
        [
            *(full_name(work), work.queue, span(work.submitted), start_of(work)),
            *(span(work.finished), work.fate, work.reason.cause if work.reason else "-"),
        ]
        for work in tabulation.notable(jobs, _MOST_JOBS)
    ]
    say()
    print_table(["JOB", "QUEUE", "SUBMITTED", "STARTS", "ENDS", "OUTCOME", "HELD BY"], rows)
    _more(len(jobs) - len(rows), "that wait less")


def _show_moves(before: Result, after: Result) -> None:
    moves = tabulation.moves(before, after)
    say()
    if not moves:
        say("No job's start changes.")
        return
    rows = [[full_name(old), old.queue, start_of(old), start_of(new)] for old, new in moves]
    print_table(["JOB", "QUEUE", "STARTS BEFORE", "STARTS AFTER"], rows[:_MOST_JOBS])
    _more(len(rows) - _MOST_JOBS, "that move less")


def _show_usage(result: Result, setup: str) -> None:
    if rows := tabulation.largest_users(result, _MOST_JOBS):
        say()
        say(f"Usage{setup}:")
        print_usage(rows, KEYS)
        _more(len(result.usage) - len(rows), "that use less")


def _show_stuck(result: Result, setup: str) -> None:
    """Jobs that wait for the same reason are listed together."""
    alike: dict[tuple[str, str], list[Work]] = {}
    for work in filter(tabulation.is_stuck, result.jobs):
        words = (work.reason.message, work.reason.advice) if work.reason else ("", "")
        alike.setdefault(words, []).append(work)
    if alike:
        say()
        say(f"Left waiting{setup}:")
    groups = list(alike.items())
    for (message, advice), (first, *others) in groups[:_MOST_REASONS]:
        who = full_name(first) + f" and {len(others)} more" * bool(others)
        say(f"  {who}: {message or first.fate}")
        if advice:
            say(f"    What would help: {advice}")
    _more(sum(len(jobs) for _, jobs in groups[_MOST_REASONS:]), "with other reasons")


def _more(count: int, which: str) -> None:
    if count > 0:
        say(f"... and {count} more {which}; --json has all.")
