"""A day of a shared cluster, sped up and run live, beside what the simulator makes of it."""

import argparse
import asyncio
import math
import time
from collections import Counter
from collections.abc import Iterable

import uvloop

from benchmarks import contenders, live
from benchmarks.busy.refills import holds_gpus
from benchmarks.busy.workload import Scenario
from benchmarks.contenders import Contender, Figures, Pyroclast
from benchmarks.report import Report, positive, progress
from benchmarks.sharing import figures, objects, references, simulated, workload
from benchmarks.sharing.figures import History, Run
from benchmarks.sharing.workload import Job, Workload
from pyroclast.api import names
from pyroclast.api.job import JOBS
from pyroclast.api.pod import PODS, Pod
from sandbox.folder import Sandbox


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=1, help="chooses the Jobs")
    workload.add_arguments(parser, days=1)
    parser.add_argument("--seconds", type=positive, default=180, help="what --days shrink to")
    contenders.add_arguments(parser, runs=1)


def run(options: argparse.Namespace) -> Report:
    scenario, field = Scenario(vgpu=options.vgpu), contenders.chosen(options, vgpu=options.vgpu)
    original = workload.make(options, options.seed)
    jobs, speed = original.compressed(options.seconds), original.seconds / options.seconds
    progress(f"{len(jobs.jobs)} Jobs on {jobs.nodes} nodes, {speed:g} times as fast")

    def at_original_speed(history: History) -> Figures:
        stretched = {
            name: [Run(run.began * speed, run.ended * speed) for run in runs]
            for name, runs in history.items()
        }
        return figures.sharing(original, stretched) | {"started": sum(map(bool, history.values()))}

    def one_run(contender: Contender) -> Figures:
        with contender.cluster(objects.nodes(jobs, scenario)) as sandbox:
            return at_original_speed(uvloop.run(_replay(sandbox, contender, jobs, scenario)))

    results = contenders.compare(field, options.runs, one_run)
    virtual = {
        "simulator": simulated.replay(jobs, scenario),
        "greedy": references.greedy(jobs),
        "easy": references.easy(jobs),
    }
    results |= {name: figures.row(name, [at_original_speed(h)]) for name, h in virtual.items()}
    used = {name: row["gpus_used_percent"] for name, row in results.items()}
    headline = {"gpus_used_percent": used[Pyroclast.name]} if Pyroclast.name in used else {}
    asked = ("days", "seconds", "load", "queues", "declared", "vgpu", "seed", "runs")
    return Report(
        headline
        | {"simulated_percent": used["simulator"], "jobs": len(jobs.jobs), "nodes": jobs.nodes}
        | {key: getattr(options, key) for key in asked},
        list(results.values()),
    )


def history_of(changes: Iterable[live.Change[Pod]], jobs: Workload, began: float) -> History:
    """A Job runs from when all its pods are bound until none holds GPUs."""
    sizes = {job.gang.name: job.gang.pods for job in jobs.jobs}
    holding: Counter[str] = Counter()
    history: History = {}
    for at, old, new in changes:
        if (pod := new or old) is None or at - began >= jobs.seconds:
            continue
        name = pod.metadata.labels[names.JOB_NAME]
        holding[name] += holds_gpus(new) - holds_gpus(old)
        runs = history.setdefault(name, [])
        running = bool(runs) and runs[-1].ended == math.inf
        if not running and holding[name] == sizes[name]:
            runs.append(Run(at - began, math.inf))
        elif running and not holding[name]:
            runs[-1] = Run(runs[-1].began, at - began)
    return history


async def _replay(
    sandbox: Sandbox, contender: Contender, jobs: Workload, scenario: Scenario
) -> History:
    async with live.connect(sandbox) as client, live.recording(client, PODS) as pods:
        await contender.open_queues(client, jobs.queues)
        began = time.monotonic()

        async def submit(job: Job) -> None:
            await asyncio.sleep(began + job.submitted - time.monotonic())
            await client.create(JOBS, objects.job(job, scenario))

        await asyncio.gather(asyncio.sleep(jobs.seconds), *map(submit, jobs.jobs))
    return history_of(pods.changes, jobs, began)
