"""Each process's memory on a large, full cluster, and its time from a restart to the first bind."""

import argparse
import asyncio
import contextlib
import random
import time
from collections.abc import Iterator
from itertools import count

import uvloop

from benchmarks import live, meters, work
from benchmarks.contenders import Pyroclast
from benchmarks.report import BenchmarkError, Report, positive, progress
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Json
from pyroclast.api.pod import PODS
from pyroclast.kube.errors import KubeError
from sandbox.folder import COMPONENTS, Sandbox
from sandbox.nodes import builder

_GPU = "nvidia.com/gpu"
_GPUS_PER_NODE = 8
_SIZES = range(1, 65)
_NODES_PER_QUEUE = 50
_SPARE = "spare"
"""The name of one more node, of its taint, and of the queue of the Jobs that tolerate it."""
_AHEAD = 5000
"""The most pods that are submitted but not yet bound, while the cluster fills."""
_FULL = 0.99
_PATIENCE = 600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--nodes", type=positive, default=5000, help=f"of {_GPUS_PER_NODE} GPUs each")
    add("--pods-per-node", type=positive, default=26, help="so many fill a node's CPUs")
    add("--waiting", type=positive, default=2000, help="the Jobs in the backlog")


def run(options: argparse.Namespace) -> Report:
    gpus = {_GPU: _GPUS_PER_NODE}
    nodes = [
        builder.node(f"node-{at}", cpu=options.pods_per_node, memory="1Ti", resources=gpus)
        for at in range(options.nodes)
    ]
    nodes.append(builder.node(_SPARE, cpu=len(COMPONENTS), taints=[_SPARE]))
    with Pyroclast().cluster(nodes) as sandbox:
        figures = uvloop.run(_fill(sandbox, options))
        figures["pods"] = meters.writes_at_rest(sandbox)["pods"]
        rows = [_restart(sandbox, name) for name in COMPONENTS]
        figures["api_server_megabytes"] = round(meters.peak_megabytes(sandbox.process("apiserver")))
    return Report(figures | {"nodes": options.nodes, "waiting": options.waiting}, rows)


def _gangs(queues: list[str]) -> Iterator[work.Gang]:
    """Most are small. Each pod takes a CPU, and those of every fifth gang also take a GPU."""
    chance, weights = random.Random(0), [1 / size for size in _SIZES]
    for at in count():
        limits = {"cpu": 1, "memory": f"{chance.randint(1, 16)}Gi"} | ({} if at % 5 else {_GPU: 1})
        size = chance.choices(_SIZES, weights)[0]
        yield work.Gang(f"job-{at}", size, work.template(limits), chance.choice(queues))


async def _fill(sandbox: Sandbox, options: argparse.Namespace) -> Json:
    """Submit Jobs until the cluster is full, and then the backlog."""
    queues = [f"queue-{at}" for at in range(max(1, options.nodes // _NODES_PER_QUEUE))]
    room, gangs, ours = options.nodes * options.pods_per_node, _gangs(queues), Pyroclast()
    jobs = submitted = bound = 0
    async with live.connect(sandbox) as client:
        await ours.open_queues(client, [*queues, _SPARE])
        began = last_bind = time.monotonic()
        while submitted < room or bound < _FULL * room - _SIZES[-1]:
            batch = []
            while submitted < min(room, bound + _AHEAD):
                batch.append(next(gangs))
                submitted += batch[-1].size
            jobs += len(batch)
            await asyncio.gather(asyncio.sleep(3), *(ours.submit_job(client, g) for g in batch))
            if (now := _binds(sandbox)) > bound:
                bound, last_bind = now, time.monotonic()
                progress(f"{bound} of {room} pods are bound")
            elif time.monotonic() > last_bind + _PATIENCE:
                raise BenchmarkError(f"stalled with {bound} of {room} pods bound")
        rate = bound / (last_bind - began)
        progress(f"submitting {options.waiting} Jobs that wait")
        backlog = (next(gangs) for _ in range(options.waiting))
        await asyncio.gather(*(ours.submit_job(client, gang) for gang in backlog))
    jobs += options.waiting
    return {"bound_pods": _binds(sandbox), "jobs": jobs, "pods_per_second": round(rate)}


def _binds(sandbox: Sandbox) -> int:
    return meters.writes(sandbox)["pods/binding"]


def _restart(sandbox: Sandbox, name: str) -> Json:
    """Time from the process's launch until a Job that is submitted then has its pod bound."""
    progress(f"restarting {name}")
    process = sandbox.process(name)
    peak = meters.peak_megabytes(process)
    process.stop(grace=30)
    template = work.template(work.SMALL)
    template["spec"]["tolerations"] = [{"key": _SPARE, "operator": "Exists"}]
    job = work.job(name, 1, template)
    job["spec"]["queue"] = _SPARE

    def accepted() -> bool:
        with contextlib.suppress(KubeError):  # the webhook may not be up yet
            return bool(sandbox.client.create(JOBS, job))
        return False

    def bound() -> bool:
        pod = sandbox.client.get(PODS, "default", f"{name}-main-0")
        return pod is not None and live.is_bound(pod)

    began = time.monotonic()
    process.start()
    for step in (accepted, bound):
        while not step():
            if not process.running or time.monotonic() > began + _PATIENCE:
                raise process.failure("did not get a Job bound after its restart")
            time.sleep(0.05)
    seconds = time.monotonic() - began
    meters.writes_at_rest(sandbox)
    return {
        "process": name,
        "peak_megabytes": round(peak),
        "peak_megabytes_after_restart": round(meters.peak_megabytes(process)),
        "seconds_to_first_bind": round(seconds, 1),
    }
