"""How fast a scheduler that starts on a backlog of waiting pods binds them."""

import argparse
import asyncio
import time
from collections import Counter
from functools import partial

import uvloop

from benchmarks import claims, contenders, live, meters, work
from benchmarks.contenders import BareApi, Contender, Figures, KubeScheduler
from benchmarks.peers import kai
from benchmarks.report import BenchmarkError, Report, positive
from pyroclast.api.pod import PODS
from pyroclast.api.resource_claims import RESOURCE_CLAIMS, ResourceClaim
from pyroclast.kube.client import Client
from sandbox.folder import Sandbox

_GANG = 10
_PATIENCE = 120
_CALLS_AT_ONCE = 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--gangs", type=positive, default=300, help=f"of {_GANG} pods each")
    parser.add_argument("--nodes", type=positive, default=1000, help=f"of {work.NODE_CPUS} CPUs")
    parser.add_argument("--claims", action="store_true", help="each pod claims a GPU through DRA")
    contenders.add_arguments(parser)
    kai.add_argument(parser)


def run(options: argparse.Namespace) -> Report:
    if options.claims and options.gangs * _GANG > options.nodes * claims.GPUS_PER_NODE:
        raise BenchmarkError(
            f"--nodes are too few for the pods, at {claims.GPUS_PER_NODE} GPUs each"
        )
    field = contenders.chosen(options, BareApi(), KubeScheduler(), *kai.if_given(options))
    results = contenders.compare(field, options.runs, partial(_one_run, options))
    figures = {
        **contenders.ratios(results, "pods_per_second", "rate"),
        **contenders.ratios(results, "peak_megabytes", "memory"),
        "pods": options.gangs * _GANG,
        "nodes": options.nodes,
        "runs": options.runs,
    }
    return Report(figures, list(results.values()))


def _one_run(options: argparse.Namespace, contender: Contender) -> Figures:
    nodes, template = options.nodes, work.template(work.SMALL)
    if options.claims:
        template["spec"]["resourceClaims"] = claims.POD_CLAIMS
    gangs = [work.Gang(f"gang-{at}", _GANG, template) for at in range(options.gangs)]
    pods = [f"{gang.name}-{at}" for gang in gangs for at in range(_GANG)]
    with contender.cluster(work.nodes(nodes)) as sandbox:
        for process in contender.schedulers(sandbox):
            process.stop(grace=10)
        if options.claims:
            claims.publish(sandbox, (f"node-{at}" for at in range(nodes)))
        uvloop.run(_submit(sandbox, contender, gangs))
        made = uvloop.run(_claims_made(sandbox, len(pods))) if options.claims else {}
        meters.writes_at_rest(sandbox, quiet=1)
        figures = uvloop.run(_measure(sandbox, contender, pods, made, nodes))
        if options.claims:
            claims.check(sandbox.client.list(RESOURCE_CLAIMS), sandbox.client.list(PODS))
        return figures


async def _submit(sandbox: Sandbox, contender: Contender, gangs: list[work.Gang]) -> None:
    async with live.connect(sandbox) as client:
        await asyncio.gather(*(contender.submit_pods(client, gang) for gang in gangs))


async def _claims_made(sandbox: Sandbox, count: int) -> dict[str, ResourceClaim]:
    """Wait for kube-controller-manager. Returns each pod's claim, by the pod's name."""
    async with live.connect(sandbox) as client, live.recording(client, PODS) as seen:
        await seen.until(count, claims.has_its_claim, _PATIENCE)
        made = await client.list(RESOURCE_CLAIMS)
    return {claim.metadata.owner_references[0].name: claim for claim in made}


async def _bare_calls(
    client: Client, pods: list[str], made: dict[str, ResourceClaim], nodes: int
) -> None:
    remaining = enumerate(pods)

    async def place() -> None:
        for at, pod in remaining:
            node = f"node-{at % nodes}"
            if pod in made:
                await claims.allocate(client, made[pod], node, at // nodes)
            await live.bind(client, pod, node)

    await asyncio.gather(*(place() for _ in range(_CALLS_AT_ONCE)))


async def _measure(
    sandbox: Sandbox,
    contender: Contender,
    pods: list[str],
    made: dict[str, ResourceClaim],
    nodes: int,
) -> Figures:
    schedulers = contender.schedulers(sandbox)
    async with live.connect(sandbox) as client, live.recording(client, PODS) as seen:
        began = time.monotonic()
        if isinstance(contender, BareApi):
            await _bare_calls(client, pods, made, nodes)
        else:
            for process in schedulers:
                process.start()
        ended = await seen.until(len(pods), live.is_bound, _PATIENCE)
    if max(Counter(pod.spec.node_name for pod in seen.objects.values()).values()) > work.NODE_CPUS:
        raise BenchmarkError(f"{contender.name} overfilled a node")
    figures = {
        "pods_per_second": len(pods) / max(ended - seen.times(live.is_bound)[0], 1e-3),
        "seconds_from_launch": ended - began,
    }
    if not isinstance(contender, BareApi):
        figures["peak_megabytes"] = sum(map(meters.peak_megabytes, schedulers))
    return figures
