"""How long Jobs take from their submission until every pod is bound, and how many writes."""

import argparse
import asyncio
import time
from functools import partial
from typing import NamedTuple

import uvloop

from benchmarks import contenders, live, meters, work
from benchmarks.contenders import BareApi, Contender, Figures
from benchmarks.peers import kueue
from benchmarks.report import Report, positive
from pyroclast.api.meta import Json
from pyroclast.api.pod import PODS, Pod
from pyroclast.kube.client import Client
from sandbox.folder import Sandbox

_PATIENCE = 180


class Burst(NamedTuple):
    jobs: int
    size: int

    def __str__(self) -> str:
        return f"{self.jobs}x{self.size}"

    @classmethod
    def parse(cls, text: str) -> "Burst":
        jobs, _, size = text.partition("x")
        return cls(positive(jobs), positive(size))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bursts",
        type=Burst.parse,
        nargs="+",
        default=[Burst(100, 8), Burst(1000, 1), Burst(1, 2000)],
        metavar="JOBSxPODS",
        help="each is measured apart",
    )
    parser.add_argument("--nodes", type=positive, default=100, help=f"of {work.NODE_CPUS} CPUs")
    contenders.add_arguments(parser)
    kueue.add_argument(parser)


def run(options: argparse.Namespace) -> Report:
    field = contenders.chosen(options, BareApi(), *kueue.if_given(options))
    figures: Json = {}
    rows: list[Json] = []
    for burst in options.bursts:
        results = contenders.compare(field, options.runs, partial(_one_run, burst, options.nodes))
        figures |= contenders.ratios(results, "seconds", f"time_{burst}")
        rows += [{"burst": str(burst), **row} for row in results.values()]
    return Report(figures | {"nodes": options.nodes, "runs": options.runs}, rows)


async def start(
    client: Client, seen: live.Recording[Pod], contender: Contender, burst: Burst, nodes: int
) -> float:
    """Submit a burst, and return the seconds until its last pod is bound."""
    before, pod = len(seen.objects), work.template(work.SMALL)

    async def by_hand(at: int) -> None:
        await client.create(PODS, work.pod(f"pod-{at}", contender.scheduler_name))
        await live.bind(client, f"pod-{at}", f"node-{at % nodes}")

    total, began = before + burst.jobs * burst.size, time.monotonic()
    if isinstance(contender, BareApi):
        await asyncio.gather(*map(by_hand, range(before, total)))
    else:
        gangs = (work.Gang(f"job-{before + at}", burst.size, pod) for at in range(burst.jobs))
        await asyncio.gather(*(contender.submit_job(client, gang) for gang in gangs))
    return await seen.until(total, live.is_bound, _PATIENCE) - began


def _one_run(burst: Burst, nodes: int, contender: Contender) -> Figures:
    with contender.cluster(work.nodes(nodes)) as sandbox:
        return uvloop.run(_measure(sandbox, contender, burst, nodes))


async def _measure(sandbox: Sandbox, contender: Contender, burst: Burst, nodes: int) -> Figures:
    pods = burst.jobs * burst.size
    async with live.connect(sandbox) as client, live.recording(client, PODS) as seen:
        await start(client, seen, contender, Burst(1, 1), nodes)  # the first of anything is slow
        before = await asyncio.to_thread(meters.writes_at_rest, sandbox, 1.5)
        seconds = await start(client, seen, contender, burst, nodes)
    written = meters.writes_at_rest(sandbox) - before
    return {
        "seconds": seconds,
        "pods_per_second": pods / seconds,
        "writes_per_pod": written.total() / pods,
    }
