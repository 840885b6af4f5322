"""How long one Job takes on an idle cluster, from its submission until every pod is bound."""

import argparse
import asyncio
import random
import statistics
from functools import partial

import uvloop

from benchmarks import contenders, jobs, live, work
from benchmarks.contenders import BareApi, Contender, Figures
from benchmarks.report import Report, positive
from pyroclast.api.pod import PODS
from sandbox.folder import Sandbox

_JOB = jobs.Burst(1, 8)
_NODES = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--samples", type=positive, default=7, help="Jobs in a run, one at a time")
    contenders.add_arguments(parser)


def run(options: argparse.Namespace) -> Report:
    field = contenders.chosen(options, BareApi())
    results = contenders.compare(field, options.runs, partial(_one_run, options.samples))
    figures = contenders.ratios(results, "milliseconds", "time")
    return Report(figures | {"samples": options.samples, "runs": options.runs}, [*results.values()])


def _one_run(samples: int, contender: Contender) -> Figures:
    with contender.cluster(work.nodes(_NODES)) as sandbox:
        seconds = uvloop.run(_measure(sandbox, contender, samples))
    return {"milliseconds": 1000 * statistics.median(seconds)}


async def _measure(sandbox: Sandbox, contender: Contender, samples: int) -> list[float]:
    """The pauses vary, so that a scheduler with a period is met at every point of it."""
    chance, found = random.Random(0), []
    async with live.connect(sandbox) as client, live.recording(client, PODS) as seen:
        await jobs.start(client, seen, contender, _JOB, _NODES)  # the first of anything is slow
        for _ in range(samples):
            await asyncio.sleep(chance.uniform(1, 2))
            found.append(await jobs.start(client, seen, contender, _JOB, _NODES))
    return found
