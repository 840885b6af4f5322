"""How fast 32 clients can create Jobs when only the API server and the webhook are running."""

import argparse
import asyncio
import statistics
import time
from collections.abc import Iterator
from functools import partial

import uvloop

from benchmarks import contenders, live, work
from benchmarks.contenders import Contender, Figures
from benchmarks.report import Report, positive, progress
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Json
from pyroclast.kube.client import Client
from pyroclast.kube.errors import KubeError
from sandbox.folder import Sandbox

_CLIENTS = 32
_PATIENCE = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=positive, default=3000, help="how many to create")
    parser.add_argument(
        "--templates", type=positive, default=20, help="how many different pod templates they have"
    )
    contenders.add_arguments(parser)


def run(options: argparse.Namespace) -> Report:
    measure = partial(_one_run, options.jobs, options.templates)
    results = contenders.compare(contenders.chosen(options), options.runs, measure)
    figures = {
        **contenders.ratios(results, "jobs_per_second", "rate"),
        "errors": sum(run["errors"] for row in results.values() for run in row["runs"]),
        "jobs": options.jobs,
        "templates": options.templates,
        "runs": options.runs,
    }
    return Report(figures, list(results.values()))


def _one_run(jobs: int, templates: int, contender: Contender) -> Figures:
    pods = [work.template({"cpu": 1, "memory": f"{1024 + at}Mi"}) for at in range(templates)]
    with contender.cluster(()) as sandbox:
        live.create_all(sandbox, JOBS, [work.job("first", 1, work.template(work.SMALL))])
        for name in (contender.scheduler, contender.controllers):
            sandbox.stop(name)
        bodies = [work.job(f"job-{at}", 8, pods[at % templates]) for at in range(jobs)]
        return uvloop.run(_measure(sandbox, bodies))


async def _measure(sandbox: Sandbox, bodies: list[Json]) -> Figures:
    left = iter(bodies)
    async with live.connect(sandbox) as client, live.recording(client, JOBS) as seen:
        began, before = time.monotonic(), len(seen.objects)
        clients = await asyncio.gather(*(_submit(client, left) for _ in range(_CLIENTS)))
        times = sorted(seconds for each in clients for seconds in each)
        ended = await seen.until(before + len(times), bool, _PATIENCE)
    return {
        "jobs_per_second": len(times) / (ended - began),
        "median_ms": 1000 * statistics.median(times),
        "slowest_ms": 1000 * times[-1],
        "errors": len(bodies) - len(times),
    }


async def _submit(client: Client, bodies: Iterator[Json]) -> list[float]:
    """How long each creation that succeeded took."""
    times = []
    for body in bodies:
        began = time.monotonic()
        try:
            await client.create(JOBS, body)
        except KubeError as error:
            progress(f"Refused: {error}")
        else:
            times.append(time.monotonic() - began)
    return times
