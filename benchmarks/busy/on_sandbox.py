"""How soon a full cluster with a long, varied backlog refills freed GPUs, and for how much CPU."""

import argparse
import asyncio
import time
from functools import partial
from itertools import count

import uvloop

from benchmarks import contenders, live, meters
from benchmarks.busy import bodies, layout
from benchmarks.busy.refills import Refills, quantile, total_gpus
from benchmarks.busy.turnover import Turnover
from benchmarks.busy.usage import check_kept_busy
from benchmarks.busy.workload import GPU_MEMORY, GPUS_PER_NODE, SCENARIOS, Gang, Workload
from benchmarks.contenders import Contender, Figures, Pyroclast
from benchmarks.peers import kai
from benchmarks.report import BenchmarkError, Report, positive, progress
from pyroclast.api.meta import Json
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.podgroup import POD_GROUPS, PodGroup
from pyroclast.kube.client import Client
from sandbox.folder import Sandbox
from sandbox.process import Process

_KINDS = ["whole", "vgpu"]
_SMALL_JOBS_AT_ONCE = 5
_QUIET = 3
_FULL = 0.8
"""The cluster counts as full with this share of its GPUs in use, and no bind for `_QUIET` s."""
_STALLED = 15
"""A rival that has bound nothing for so many seconds is measured with what it has started."""
_PATIENCE = 180


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--scenarios", nargs="+", choices=_KINDS, default=_KINDS, help="the kinds of GPU")
    add("--nodes", type=positive, default=100, help="of 8 GPUs each")
    add("--waiting", type=positive, default=1000, help="the Jobs in the backlog")
    add("--seconds", type=positive, default=30, help="for how long Jobs finish")
    add("--rate", type=positive, default=5, help="how many Jobs finish each second")
    add("--age", type=positive, default=30, help="the oldest Job's wait, in seconds, before that")
    add("--seed", type=int, default=0, help="chooses the Jobs")
    contenders.add_arguments(parser, runs=1)
    kai.add_argument(parser)


def run(options: argparse.Namespace) -> Report:
    figures: Json = {}
    rows: list[Json] = []
    for name in dict.fromkeys(options.scenarios):
        vgpu = SCENARIOS[name].vgpu  # KAI Scheduler does not take Volcano's vGPU requests
        field = contenders.chosen(options, *([] if vgpu else kai.if_given(options)), vgpu=vgpu)
        results = contenders.compare(field, options.runs, partial(_one_run, name, options))
        figures |= contenders.ratios(results, "refill_ms", f"{name}_refill")
        figures |= contenders.ratios(results, "percent_of_a_core", f"{name}_cpu")
        if ours := results.get(Pyroclast.name):
            figures[f"{name}_cost_in_small_jobs"] = ours["cost_in_small_jobs"]
        rows += [{"scenario": name, **row} for row in results.values()]
    asked = "nodes", "waiting", "seconds", "rate", "seed", "runs"
    return Report(figures | {key: getattr(options, key) for key in asked}, rows)


def _one_run(name: str, options: argparse.Namespace, contender: Contender) -> Figures:
    workload = Workload(SCENARIOS[name], options.nodes, options.seed)
    nodes = (bodies.node(at, workload.scenario) for at in range(options.nodes))
    with contender.cluster(nodes) as sandbox:
        return uvloop.run(_measure(sandbox, contender, workload, options))


async def _measure(
    sandbox: Sandbox, contender: Contender, workload: Workload, options: argparse.Namespace
) -> Figures:
    """A rival that leaves GPUs idle is reported as it is. Pyroclast's run fails."""
    schedulers, ours = contender.schedulers(sandbox), isinstance(contender, Pyroclast)
    after, rate = options.seconds / 3, options.rate
    async with live.connect(sandbox) as client, live.recording(client, PODS) as pods:
        jobs = Turnover(client, contender, pods, workload.scenario)
        await contender.open_queues(client, workload.queues)
        small = await _small_job(jobs, pods, schedulers[0], workload, after, rate) if ours else None
        await _fill(client, jobs, pods, workload, options, contender)

        progress(f"  finishing Jobs for {options.seconds} s")
        began, cpu = time.monotonic(), sum(map(meters.cpu_seconds, schedulers))
        finished = await jobs.run(options.seconds, rate, workload.gang)
        ended, cpu = time.monotonic(), sum(map(meters.cpu_seconds, schedulers)) - cpu
        await asyncio.sleep(after)  # for the GPUs that were freed last

    refills = Refills(pods.changes, jobs.gangs, began, ended)
    if not (delays := refills.refilled + refills.still_idle(ended + after)):
        raise BenchmarkError(f"{contender.name} had no Job running that could finish")
    freed, refilled = total_gpus(delays), total_gpus(refills.refilled)
    busy = refills.mean_in_use / (workload.nodes * GPUS_PER_NODE)
    if ours:
        check_kept_busy(busy, freed, refilled)
    figures = {
        "refill_ms": 1000 * quantile(delays, 0.5),
        "refill_p90_ms": 1000 * quantile(delays, 0.9),
        "percent_of_a_core": 100 * cpu / (ended - began),
        "job_cpu_ms": 1000 * cpu / finished,
        "gpus_busy": busy,
        "gpus_refilled": refilled / freed,
        "finished_jobs": finished,
        "bound_pods": sum(began <= at <= ended for at in pods.times(live.is_bound)),
        "failed_pods": len(pods.times(lambda pod: pod.status.phase == "Failed")),
    }
    if small:
        figures |= {"small_job_cpu_ms": 1000 * small, "cost_in_small_jobs": cpu / finished / small}
    return figures


async def _small_job(
    jobs: Turnover,
    pods: live.Recording[Pod],
    scheduler: Process,
    workload: Workload,
    seconds: float,
    rate: int,
) -> float:
    """The scheduler's CPU seconds for a Job of one pod and one GPU, on the empty cluster."""
    progress("  small Jobs, with no backlog")
    memory = GPU_MEMORY // 2 if workload.scenario.vgpu else GPU_MEMORY
    small = (Gang(f"small-{at}", workload.queues[0], 1, 1, memory) for at in count())

    async def all_started() -> None:
        await pods.until(len(jobs.gangs), lambda pod: pod.status.phase != "Pending", _PATIENCE)

    await jobs.submit(next(small) for _ in range(_SMALL_JOBS_AT_ONCE))
    await all_started()
    cpu = meters.cpu_seconds(scheduler)
    finished = await jobs.run(seconds, rate, partial(next, small))
    await all_started()
    cpu = meters.cpu_seconds(scheduler) - cpu
    await jobs.finish_all()
    if not cpu:
        raise BenchmarkError("the small Jobs took too little CPU to measure: raise --seconds")
    return cpu / finished


async def _fill(
    client: Client,
    jobs: Turnover,
    pods: live.Recording[Pod],
    workload: Workload,
    options: argparse.Namespace,
    contender: Contender,
) -> None:
    """Returns once every Job has been taken in, the cluster is full and the backlog is old."""
    progress(f"  filling the cluster, with {options.waiting} Jobs to wait")
    gangs = [gang for gang, _ in layout.fill(workload)] + workload.backlog(options.waiting)
    old_enough = time.monotonic() + options.age
    await jobs.submit(gangs)
    wanted, ours = {gang.name for gang in gangs}, isinstance(contender, Pyroclast)

    def taken_in(group: PodGroup) -> bool:
        """Pyroclast writes why each group waits. Volcano leaves many without a condition."""
        job = group.metadata.controller
        return bool(job and job.name in wanted and (group.status.conditions or not ours))

    if not isinstance(contender, kai.Kai):  # whose groups the benchmark has made itself
        async with live.recording(client, POD_GROUPS) as groups:
            await groups.until(len(gangs), taken_in, _PATIENCE)
    await asyncio.sleep(old_enough - time.monotonic())
    for _ in range(_PATIENCE):
        busy = jobs.gpus_in_use() / (workload.nodes * GPUS_PER_NODE)
        quiet = time.monotonic() - max(pods.times(live.is_bound), default=old_enough)
        if (busy >= _FULL and quiet > _QUIET) or (not ours and quiet > _STALLED):
            return
        await asyncio.sleep(1)
    raise BenchmarkError(f"the cluster did not fill: {busy:.0%} of its GPUs are in use")
