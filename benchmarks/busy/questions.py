"""What `why` costs the engine on a full cluster, and how true its expected starts turn out."""

import argparse
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from benchmarks.busy.cluster import Cluster
from benchmarks.busy.workload import Scenario, Workload
from benchmarks.report import BenchmarkError, Report, positive
from pyroclast.api.meta import Json
from pyroclast.api.podgroup import PodGroup
from pyroclast.api.questions import Answer, Question
from pyroclast.process.runtime import collect_seldom
from scheduler.engine.explain.live import Asked

_SAMPLE = 200
_BACKLOG_AGE = 600.0


class _Answered(NamedTuple):
    answer: Answer
    pieces: list[float]
    """The CPU seconds of each piece of the work."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--nodes", type=positive, default=100, help="of 8 GPUs each")
    add("--waiting", type=positive, default=500, help="how many jobs wait")
    add("--queues", type=positive, default=5, help="at most one for every ten nodes")
    add("--vgpu", action="store_true", help="jobs ask for slices of GPUs")
    add("--warm-up", type=positive, default=100, help="how many jobs finish before the questions")
    add("--cost-only", action="store_true", help="do not wait for the jobs to start")
    add("--seed", type=int, default=0, help="chooses the gangs")


def run(options: argparse.Namespace) -> Report:
    collect_seldom()
    scenario = Scenario(vgpu=options.vgpu, exact_run_times=True)
    workload = Workload(scenario, options.nodes, options.seed)
    del workload.queues[options.queues :]
    cluster = Cluster(workload)
    cluster.fill()
    for at, gang in enumerate(workload.backlog(options.waiting)):
        cluster.submit(gang, age=_BACKLOG_AGE * (2 - at / options.waiting))
    for _ in range(options.warm_up):
        _turn_over(cluster, workload)
    cluster.run()

    waiting = cluster.waiting_groups()
    sample = workload.chance.sample(waiting, min(_SAMPLE, len(waiting)))
    whys = [_why(cluster, group) for group in sample]
    line = _ask(cluster, Question("default", queue=workload.queues[0], limit=50))
    expected = {
        name: found.place.start
        for why in whys
        for name, found in why.answer.groups.items()
        if found.place and found.place.start
    }
    figures: Json = {
        "first_why_ms": _ms(sum(whys[0].pieces)),
        "why_median_ms": _ms(statistics.median(sum(why.pieces) for why in whys)),
        "line_ms": _ms(sum(line.pieces)),
        "longest_piece_ms": _ms(max(max(each.pieces) for each in (*whys, line))),
        "with_a_start": round(len(expected) / len(sample), 3),
    }
    if not options.cost_only:
        figures |= _accuracy(cluster, workload, expected)
    return Report(figures | {"nodes": options.nodes, "waiting": len(waiting)}, [])


def _accuracy(cluster: Cluster, workload: Workload, expected: dict[str, float]) -> Json:
    """Jobs keep arriving, one for each that ends, and the forecast knew none of those."""
    asked_at, left = cluster.now, set(expected)
    for _ in range(10 * cluster.waiting):
        if not (left := left - cluster.started.keys()):
            break
        _turn_over(cluster, workload)
    ratios = [
        (at - asked_at + 1) / (cluster.started[name] - asked_at + 1) if name not in left else 0
        for name, at in expected.items()
    ]
    if not ratios:
        raise BenchmarkError("no job was given an expected start")
    return {
        "expected_over_true_wait_median": round(statistics.median(ratios), 2),
        "within_a_quarter": round(statistics.mean(0.75 <= each <= 1.25 for each in ratios), 3),
        "within_a_factor_of_two": round(statistics.mean(0.5 <= each <= 2 for each in ratios), 3),
        "never_started": len(left),
    }


def _turn_over(cluster: Cluster, workload: Workload) -> None:
    cluster.run_to_next_end()
    cluster.submit(workload.gang())


def _why(cluster: Cluster, group: PodGroup) -> _Answered:
    return _ask(cluster, Question("default", {group.metadata.name: group.metadata.uid}))


def _ask(cluster: Cluster, question: Question) -> _Answered:
    answers: list[Answer] = []
    pieces: list[float] = []

    @contextmanager
    def stopwatch(_: bool) -> Iterator[None]:
        began = time.process_time()
        yield
        pieces.append(time.process_time() - began)

    cluster.engine.ask(Asked(question, answers.append, stopwatch=stopwatch))
    cluster.run()
    return _Answered(answers[0], pieces)


def _ms(seconds: float) -> float:
    return round(1000 * seconds, 1)
