"""Job lists in the columns of Microsoft's `elasticflow-traces`."""

from pathlib import Path
from typing import NamedTuple

from benchmarks.report import BenchmarkError
from benchmarks.trace import read_rows
from simulator.input.tables import Row


class Arrival(NamedTuple):
    at: float
    run_time: float
    gpus: int


def read_arrivals(path: Path, since: float, seconds: float) -> list[Arrival]:
    """The GPU jobs that arrive in that period, in order, with times counted from its start."""
    found = [
        each._replace(at=each.at - since)
        for each in read_rows(path, ("submission_time", "duration", "num_gpu"), _arrival)
        if each.gpus and each.run_time and since <= each.at < since + seconds
    ]
    if not found:
        raise BenchmarkError(f"{path}: no GPU job arrives within --days of --from-day")
    return sorted(found)


def _arrival(row: Row) -> Arrival:
    return Arrival(row.number("submission_time"), row.number("duration"), row.integer("num_gpu"))
