"""The jobs to replay: drawn at random, or read from a trace of a real cluster."""

import argparse
import math
import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.busy.workload import GPUS_PER_NODE, PRIORITIES, Gang
from benchmarks.report import BenchmarkError, positive
from benchmarks.sharing.trace import Arrival, read_arrivals

HOUR = 3600
DAY = 24 * HOUR
_SIZES = {1: 85, 8: 11, 32: 3, 64: 1}
"""The percentage of jobs that take so many GPUs."""
_MEDIAN_RUN, _RUN_SIGMA = HOUR, 1.6
_SHORTEST_RUN, _LONGEST_RUN = 120, 2 * DAY
_NODES = 32
_CPUS_PER_GPU = 4


class Job(NamedTuple):
    gang: Gang
    submitted: float
    declared: float | None = None
    """The run time that the scheduler is told. The true one is `gang.run_time`."""


class Workload(NamedTuple):
    jobs: list[Job]
    """In the order of submission."""
    nodes: int
    seconds: float

    @property
    def queues(self) -> list[str]:
        return sorted({job.gang.queue for job in self.jobs})

    def compressed(self, seconds: float) -> "Workload":
        """The same jobs, with every time shrunk so that the whole takes this long."""
        scale = seconds / self.seconds
        jobs = [
            Job(gang._replace(run_time=gang.run_time * scale), at * scale, told and told * scale)
            for gang, at, told in self.jobs
        ]
        return Workload(jobs, self.nodes, seconds)


def add_arguments(parser: argparse.ArgumentParser, *, days: float) -> None:
    add = parser.add_argument
    add("--days", type=_above_zero, default=days, help="for how long jobs arrive")
    add("--load", type=_above_zero, default=0.9, help="the GPU time asked for, over all there is")
    add("--queues", type=positive, default=5, help="of equal weight; each job takes one at random")
    add("--declared", action="store_true", help="jobs declare 1 to 3 times their run time")
    add("--vgpu", action="store_true", help="ask for all of a vGPU, and not for nvidia.com/gpu")
    add("--nodes", type=positive, help=f"of 8 GPUs, if not {_NODES} or what gives a trace --load")
    add("--trace", type=Path, metavar="CSV", help="replay these jobs, and not random ones")
    add("--from-day", type=float, default=0, help="where in the trace to begin")


def make(options: argparse.Namespace, seed: int) -> Workload:
    """The seed also gives each job its queue, its priority and its declared run time."""
    chance, seconds = random.Random(seed), options.days * DAY
    if options.trace:
        arrivals = read_arrivals(options.trace, options.from_day * DAY, seconds)
        nodes = options.nodes or _nodes_for(arrivals, seconds, options.load)
    else:
        nodes = options.nodes or _NODES
        arrivals = sorted(_draw(chance, nodes, seconds, options.load))
    if (largest := max(each.gpus for each in arrivals)) > nodes * GPUS_PER_NODE:
        raise BenchmarkError(f"--nodes: {nodes} are too few for a job of {largest} GPUs")
    jobs = []
    for number, (at, run_time, gpus) in enumerate(arrivals):
        pods = math.ceil(gpus / GPUS_PER_NODE)
        gang = Gang(
            name=f"job-{number}",
            queue=f"queue-{math.floor(chance.random() * options.queues)}",
            pods=pods,
            gpus=math.ceil(gpus / pods),
            cpus_per_gpu=_CPUS_PER_GPU,
            priority=chance.choice(PRIORITIES),
            run_time=run_time,
        )
        declared = run_time * chance.uniform(1, 3)
        jobs.append(Job(gang, at, declared if options.declared else None))
    return Workload(jobs, nodes, seconds)


def _draw(chance: random.Random, nodes: int, seconds: float, load: float) -> Iterator[Arrival]:
    """Run times are log-normal. Sizes that the cluster cannot hold are left out."""
    sizes = [gpus for gpus in _SIZES if gpus <= nodes * GPUS_PER_NODE]
    wanted = load * nodes * GPUS_PER_NODE * seconds
    while wanted > 0:
        (gpus,) = chance.choices(sizes, [_SIZES[each] for each in sizes])
        run_time = round(_MEDIAN_RUN * math.exp(chance.gauss(0, _RUN_SIGMA)))
        run_time = min(max(run_time, _SHORTEST_RUN), _LONGEST_RUN)
        yield Arrival(math.floor(chance.random() * seconds), run_time, gpus)
        wanted -= gpus * run_time


def _nodes_for(arrivals: list[Arrival], seconds: float, load: float) -> int:
    """The cluster on which the work that falls within the replay makes this load."""
    asked = sum(each.gpus * min(each.run_time, seconds - each.at) for each in arrivals)
    gpus = max(asked / seconds / load, *(each.gpus for each in arrivals))
    return math.ceil(gpus / GPUS_PER_NODE)


def _above_zero(text: str) -> float:
    if not 0 < (value := float(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above zero")
    return value
