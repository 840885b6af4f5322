"""How fast a scheduler that starts on a backlog of waiting pods binds them."""

import argparse
import asyncio
import time
from collections import Counter
from functools import partial

import uvloop

from benchmarks import contenders, live, meters, work
from benchmarks.contenders import BareApi, Contender, Figures, KubeScheduler
from benchmarks.report import BenchmarkError, Report, positive
from pyroclast.api import names
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from sandbox.folder import Sandbox

_GANG = 10
_PATIENCE = 120


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--gangs", type=positive, default=300, help=f"of {_GANG} pods each")
    parser.add_argument("--nodes", type=positive, default=1000, help=f"of {work.NODE_CPUS} CPUs")
    contenders.add_arguments(parser)


def run(options: argparse.Namespace) -> Report:
    field = contenders.chosen(options, BareApi(), KubeScheduler())
    results = contenders.compare(
        field, options.runs, partial(_one_run, options.gangs, options.nodes)
    )
    figures = {
        **contenders.ratios(results, "pods_per_second", "rate"),
        **contenders.ratios(results, "peak_megabytes", "memory"),
        "pods": options.gangs * _GANG,
        "nodes": options.nodes,
        "runs": options.runs,
    }
    return Report(figures, list(results.values()))


def _one_run(gangs: int, nodes: int, contender: Contender) -> Figures:
    with contender.cluster(work.nodes(nodes)) as sandbox:
        sandbox.process(contender.scheduler).stop(grace=10)
        groups = [f"gang-{at}" for at in range(gangs)]
        if contender.scheduler_name == names.SCHEDULER_NAME:
            spec = {"minMember": _GANG, "queue": names.DEFAULT_QUEUE}
            bodies = (
                {"metadata": {"name": g, "namespace": "default"}, "spec": spec} for g in groups
            )
            live.create_all(sandbox, POD_GROUPS, bodies)
        members = {f"{group}-{at}": group for group in groups for at in range(_GANG)}
        pods = (work.pod(name, contender.scheduler_name, group) for name, group in members.items())
        live.create_all(sandbox, PODS, pods)
        meters.writes_at_rest(sandbox, quiet=1)
        return uvloop.run(_measure(sandbox, contender, list(members), nodes))


async def _measure(sandbox: Sandbox, contender: Contender, pods: list[str], nodes: int) -> Figures:
    scheduler = sandbox.process(contender.scheduler)
    async with live.connect(sandbox) as client, live.recording(client, PODS) as seen:
        began = time.monotonic()
        if isinstance(contender, BareApi):
            spots = ((pod, f"node-{at % nodes}") for at, pod in enumerate(pods))
            await asyncio.gather(*(live.bind(client, *spot) for spot in spots))
        else:
            scheduler.start()
        ended = await seen.until(len(pods), live.is_bound, _PATIENCE)
    if max(Counter(pod.spec.node_name for pod in seen.objects.values()).values()) > work.NODE_CPUS:
        raise BenchmarkError(f"{contender.name} overfilled a node")
    figures = {
        "pods_per_second": len(pods) / max(ended - seen.times(live.is_bound)[0], 1e-3),
        "seconds_from_launch": ended - began,
    }
    if scheduler.running:
        figures["peak_megabytes"] = meters.peak_megabytes(scheduler)
    return figures
