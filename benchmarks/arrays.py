"""What an array costs, and how soon one trial follows another, on a full cluster with a backlog."""

import argparse
import asyncio
import random
import statistics
import time
from collections.abc import Callable

import uvloop

from benchmarks import live, meters, work
from benchmarks.contenders import Pyroclast
from benchmarks.report import BenchmarkError, Report, positive, progress
from pyroclast.api import arrays
from pyroclast.api.core import PRIORITY_CLASSES
from pyroclast.api.job import JOBS, Job, JobPhase
from pyroclast.api.meta import Json
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.kube.client import Client
from sandbox.folder import Sandbox
from sandbox.nodes import builder, keys

_NODES, _GPUS, _LIMIT = 8, 8, 8
_GPU = "nvidia.com/gpu"
_FAILING = ("3", "7")
_PATIENCE = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--size", type=positive, default=200, help="trials in the array")
    parser.add_argument("--trials", type=positive, default=200, help="stop after so many")
    parser.add_argument("--backlog", type=positive, default=300, help="Jobs of a lower priority")


def run(options: argparse.Namespace) -> Report:
    nodes = [builder.node(f"node-{at}", cpu=work.NODE_CPUS) for at in range(_NODES)]
    for node in nodes:
        for amounts in ("capacity", "allocatable"):
            node["status"][amounts][_GPU] = str(_GPUS)
    with Pyroclast().cluster(nodes) as sandbox:
        return Report(uvloop.run(_measure(sandbox, options)))


async def _measure(sandbox: Sandbox, options: argparse.Namespace) -> Json:
    async with (
        live.connect(sandbox) as client,
        live.recording(client, PODS) as pods,
        live.recording(client, JOBS) as jobs,
    ):
        array = await _fill(client, pods, options)
        before = await asyncio.to_thread(meters.writes_at_rest, sandbox)
        progress("running the trials")
        began, count = time.monotonic(), min(options.trials, options.size)
        await _end_trials(client, pods, count, _FAILING)
        figures: Json = {"trials": count}
        if count == options.size:
            await jobs.until(1, lambda job: _is_array_in(job, JobPhase.FAILED), _PATIENCE)
        figures["seconds"] = round(time.monotonic() - began, 1)
        written = await asyncio.to_thread(meters.writes_at_rest, sandbox) - before
        array = jobs.objects[array.key]
        groups = await client.list(POD_GROUPS, "default", labelSelector=arrays.NAME)
        gaps = sorted(_gaps(pods))
        figures |= {
            "writes_per_trial": round(written.total() / count, 1),
            "array_writes_per_trial": round(_writes_to(array, jobs, began) / count, 2),
            "gap_median_ms": round(1000 * statistics.median(gaps)),
            "gap_p95_ms": round(1000 * gaps[len(gaps) * 95 // 100]),
            "overtaken_by": _overtaken(pods),
            "trial_jobs": sum(map(arrays.is_trial, jobs.objects.values())),
            "trial_pods": sum(map(_is_of_trial, pods.objects.values())),
            "trial_groups": len(groups),
            "record_bytes": sum(map(len, array.status.controlled_resources.values())),
        }
        if count == options.size:
            figures |= await _retry(client, array, pods, jobs)
        return figures


async def _fill(client: Client, pods: live.Recording[Pod], options: argparse.Namespace) -> Job:
    """The array's first trials take the last free GPUs, and a backlog that never ends waits."""
    urgent = {"metadata": {"name": "high"}, "value": 100, "preemptionPolicy": "Never"}
    await client.create(PRIORITY_CLASSES, urgent)
    one = work.template({_GPU: 1})
    await client.create(JOBS, work.job("others", _NODES * _GPUS - _LIMIT, one))
    body = work.job("sweep", 1, one)
    body["metadata"]["annotations"] = {arrays.ARRAY: f"0-{options.size - 1}%{_LIMIT}"}
    body["spec"]["priorityClassName"] = "high"
    array = await client.create(JOBS, body)
    await pods.until(_NODES * _GPUS, lambda pod: pod.status.phase == "Running", _PATIENCE)
    chance = random.Random(1)
    for at in range(options.backlog):
        pod = work.template({_GPU: chance.choice((1, 1, 2, 4, 8)), "cpu": chance.randint(1, 4)})
        await client.create(JOBS, work.job(f"backlog-{at}", chance.choice((1, 1, 2, 4)), pod))
    return array


async def _end_trials(
    client: Client, pods: live.Recording[Pod], count: int, failing: tuple[str, ...]
) -> None:
    """End a running trial every 0.25 s, oldest first, so that each runs for about 2 s."""
    ended: set[str] = set()

    def running() -> list[Pod]:
        own = (pod for pod in pods.objects.values() if _is_of_trial(pod))
        return [p for p in own if p.status.phase == "Running" and p.metadata.uid not in ended]

    while len(ended) < count:
        await _until(running, f"only {len(ended)} trials ran")
        pod = running()[0]
        ended.add(pod.metadata.uid)
        code = str(int(pod.metadata.labels[arrays.INDEX] in failing))
        await client.patch(PODS, pod, {"metadata": {"annotations": {keys.EXIT_NOW: code}}})
        await asyncio.sleep(0.25)


async def _retry(
    client: Client, array: Job, pods: live.Recording[Pod], jobs: live.Recording[Job]
) -> Json:
    """The backlog has the array's GPUs by now, so make room once the two trials are in line."""
    began = time.monotonic()
    await client.patch(JOBS, array, arrays.retry_patch(array))

    def in_line() -> bool:
        own = filter(_is_of_trial, pods.objects.values())
        return sum(not pod.finished for pod in own) == len(_FAILING)

    await _until(in_line, "the failed trials got no pods")
    seconds = time.monotonic() - began
    await client.delete(JOBS, jobs.objects["default/others"])
    await _end_trials(client, pods, len(_FAILING), ())
    await jobs.until(1, lambda job: _is_array_in(job, JobPhase.COMPLETED), _PATIENCE)
    return {"first_ending": array.status.state.message, "retry_in_line_ms": round(1000 * seconds)}


async def _until(reached: Callable[[], object], otherwise: str) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not reached():
        if time.monotonic() > deadline:
            raise BenchmarkError(f"stalled: {otherwise}")
        await asyncio.sleep(0.01)


def _gaps(pods: live.Recording[Pod]) -> list[float]:
    """From the end of each trial's pod to the binding of the next trial's."""
    ends = pods.times(lambda pod: _is_of_trial(pod) and pod.finished)
    binds = pods.times(lambda pod: _is_of_trial(pod) and live.is_bound(pod))
    return [bind - end for end, bind in zip(ends, binds[_LIMIT:], strict=False)]


def _overtaken(pods: live.Recording[Pod]) -> int:
    """The backlog's pods that were bound before the array's last trial was."""
    last = pods.times(lambda pod: _is_of_trial(pod) and live.is_bound(pod))[-1]
    others = pods.times(lambda pod: pod.metadata.name.startswith("backlog") and live.is_bound(pod))
    return sum(at < last for at in others)


def _writes_to(array: Job, jobs: live.Recording[Job], since: float) -> int:
    return sum(at > since for at, _, new in jobs.changes if new and new.key == array.key)


def _is_of_trial(pod: Pod) -> bool:
    return arrays.NAME in pod.metadata.labels


def _is_array_in(job: Job, phase: str) -> bool:
    return arrays.is_array(job) and job.phase == phase
