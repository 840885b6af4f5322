"""How busy days of a shared cluster keep its GPUs, who waits, and what evictions lose."""

import argparse
from collections import defaultdict
from pathlib import Path

from benchmarks.busy import setup
from benchmarks.busy.workload import Scenario
from benchmarks.contenders import Figures, Pyroclast
from benchmarks.report import BenchmarkError, Report, progress
from benchmarks.sharing import figures, objects, references, workload
from benchmarks.sharing.figures import History, Run
from benchmarks.sharing.workload import Workload
from pyroclast.api.core import NODES, PRIORITY_CLASSES
from pyroclast.api.job import JOBS
from pyroclast.api.queue import QUEUES
from simulator.errors import InputError
from simulator.input import reading
from simulator.input.scenario import Document
from simulator.input.scenario import Scenario as Simulation
from simulator.report.results import Fate, Work
from simulator.run import simulate

_SOURCE = "the benchmark"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--seeds", type=int, nargs="+", default=[1, 2, 3], help="report the mean over these")
    workload.add_arguments(parser, days=4)
    add("--priorities", action="store_true", help="three priorities, with preempt and reclaim on")
    add("--conf", type=Path, metavar="FILE", help="the scheduler's configuration")


def run(options: argparse.Namespace) -> Report:
    scenario = Scenario(vgpu=options.vgpu, eviction=options.priorities)
    runs: defaultdict[str, list[Figures]] = defaultdict(list)
    for seed in options.seeds:
        jobs = workload.make(options, seed)
        progress(f"seed {seed}: {len(jobs.jobs)} jobs on {jobs.nodes} nodes")
        histories = {
            Pyroclast.name: replay(jobs, scenario, options.conf),
            "greedy": references.greedy(jobs),
            "easy": references.easy(jobs),
        }
        for name, history in histories.items():
            lost = figures.evictions(jobs, history) if options.priorities else {}
            runs[name].append(figures.sharing(jobs, history) | lost)
    rows = [figures.row(name, each) for name, each in runs.items()]
    headline = ("gpus_used_percent", "lost_gpu_hours", "finished_gpu_hours")
    asked = ("days", "load", "queues", "declared", "vgpu", "priorities", "seeds")
    return Report(
        {key: rows[0][key] for key in headline if key in rows[0]}
        | {"nodes": jobs.nodes}
        | {key: getattr(options, key) for key in asked},
        rows,
    )


def replay(jobs: Workload, scenario: Scenario, configuration: Path | None = None) -> History:
    """What Pyroclast's simulator does with the jobs."""
    documents = [
        *(Document(NODES, body, _SOURCE) for body in objects.nodes(jobs, scenario)),
        *(Document(PRIORITY_CLASSES, body, _SOURCE) for body in objects.priority_classes()),
        *(Document(QUEUES, {"metadata": {"name": name}}, _SOURCE) for name in jobs.queues),
        *(Document(JOBS, objects.job(job, scenario), _SOURCE, job.submitted) for job in jobs.jobs),
    ]
    simulation = Simulation(
        documents=documents, configuration=setup.configuration(scenario), until=jobs.seconds
    )
    try:
        if configuration:
            reading.read_configuration(simulation, configuration)
        result = simulate(simulation)
    except InputError as error:
        raise BenchmarkError(str(error)) from None
    return {work.name: _runs(work) for work in result.jobs}


def _runs(work: Work) -> list[Run]:
    if work.fate in (Fate.REFUSED, Fate.FAILED):
        raise BenchmarkError(f"{work.name} {work.fate}: {work.reason and work.reason.message}")
    evicted = len(work.runs) - (work.fate in (Fate.COMPLETED, Fate.RUNNING))
    return [Run(began, ended, at < evicted) for at, (began, ended) in enumerate(work.runs)]
