"""Who is compared. Each run of each has a new sandbox, and they take turns."""

import argparse
import asyncio
import contextlib
import json
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks import live, work
from benchmarks.report import BenchmarkError, positive, progress
from pyroclast.api import names
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Json
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue import QUEUES
from pyroclast.kube.client import Client
from sandbox import volcano
from sandbox.folder import VOLCANO, Sandbox
from sandbox.nodes.builder import add_node
from sandbox.process import Process

Figures = dict[str, float]
UNLIMITED = 100_000
"""A rate limit that is never reached."""
_PATIENCE = 180


class Contender:
    name = ""
    bare = True
    """Whether its sandbox has nothing of Pyroclast."""
    scheduler_name = names.SCHEDULER_NAME
    scheduler = "scheduler"
    """The sandbox's name for that process, as `controllers` is for the other."""
    controllers = "controllers"

    @contextlib.contextmanager
    def cluster(self, nodes: Iterable[Json]) -> Iterator[Sandbox]:
        """With all running. Nodes come last: Volcano misses the cards of those already there."""
        with live.own_sandbox(bare=self.bare) as sandbox, contextlib.ExitStack() as stack:
            for process in self.own_processes(sandbox):
                stack.callback(process.stop)
            self.install(sandbox)
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(partial(add_node, sandbox.client), nodes))
            yield sandbox

    def install(self, sandbox: Sandbox) -> None:
        """Whatever a new sandbox lacks."""

    def own_processes(self, sandbox: Sandbox) -> list[Process]:
        """Those that the sandbox does not know, and so would not stop."""
        return []

    def schedulers(self, sandbox: Sandbox) -> list[Process]:
        """The processes that place and bind pods."""
        return [sandbox.process(self.scheduler)]

    async def open_queues(self, client: Client, queues: Sequence[str]) -> None:
        """Make queues with equal shares."""
        bodies = ({"metadata": {"name": name}, "spec": {"weight": 1}} for name in queues)
        await asyncio.gather(*(client.create(QUEUES, body) for body in bodies))
        async with live.recording(client, QUEUES) as seen:
            await seen.until(len(queues), lambda q: q.key in queues and q.status.state, _PATIENCE)

    async def submit_job(self, client: Client, gang: work.Gang) -> None:
        """Submit a gang as its users would."""
        body = work.job(gang.name, gang.size, gang.template)
        body["spec"]["queue"] = gang.queue
        await client.create(JOBS, body)

    async def submit_pods(self, client: Client, gang: work.Gang) -> None:
        """Create a gang's group and its pods, as an operator would."""
        metadata = await self._create_group(client, gang)
        pods = gang.pods(self.scheduler_name, metadata)
        await asyncio.gather(*(client.create(PODS, pod) for pod in pods))

    async def _create_group(self, client: Client, gang: work.Gang) -> Json:
        """Returns the metadata by which a pod joins it."""
        if self.scheduler_name == names.SCHEDULER_NAME:
            spec = {"minMember": gang.size, "queue": gang.queue}
            await client.create(POD_GROUPS, {"metadata": gang.metadata, "spec": spec})
        return {"annotations": {names.GROUP_NAME: gang.name}}


class Pyroclast(Contender):
    name, bare = "pyroclast", False


class BareApi(Contender):
    """The benchmark itself makes only the calls that no scheduler can do without."""

    name, scheduler_name = "bare", "nobody"


class KubeScheduler(Contender):
    name = scheduler = "kube-scheduler"
    scheduler_name = "default-scheduler"

    def install(self, sandbox: Sandbox) -> None:
        connection = {"kubeconfig": str(sandbox.kubeconfig), "qps": UNLIMITED, "burst": UNLIMITED}
        configuration = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            "clientConnection": connection,
        }
        path = sandbox.state / "kube-scheduler.json"
        path.write_text(json.dumps(configuration))
        process = sandbox.process(self.scheduler)
        process.define([str(sandbox.bin / self.scheduler), f"--config={path}", "--secure-port=0"])
        process.start()


class Volcano(Contender):
    """As its installer sets it up, but with no rate limits, more workers and quiet logs."""

    name, scheduler, controllers = "volcano", volcano.SCHEDULER, volcano.CONTROLLERS

    def __init__(self, programs: Path, *, vgpu: bool) -> None:
        volcano.installed_objects(programs)  # a wrong folder is refused before anything is run
        self._programs = programs
        flags = {name: ["-v=0"] for name in VOLCANO}
        flags[self.controllers].append("--worker-threads=16")
        self._options = volcano.Options(vgpu=vgpu, lift_rate_limits=True, flags=flags)

    def install(self, sandbox: Sandbox) -> None:
        volcano.start(sandbox, self._programs, self._options)


def add_arguments(parser: argparse.ArgumentParser, runs: int = 3) -> None:
    parser.add_argument("--runs", type=positive, default=runs, help="report the median of so many")
    parser.add_argument(
        "--volcano", type=Path, metavar="FOLDER", help="also run the Volcano that is in this folder"
    )
    parser.add_argument("--only", nargs="+", metavar="NAME", help="run just these contenders")


def chosen(options: argparse.Namespace, *rivals: Contender, vgpu: bool = False) -> list[Contender]:
    everyone = [Pyroclast(), *rivals]
    if options.volcano:
        everyone.append(Volcano(options.volcano, vgpu=vgpu))
    known = [each.name for each in everyone]
    if unknown := [name for name in options.only or () if name not in known]:
        raise BenchmarkError(f"--only takes {', '.join(known)}, not {unknown[0]!r}")
    return [each for each in everyone if each.name in (options.only or known)]


def compare(
    contenders: Sequence[Contender], runs: int, measure: Callable[[Contender], Figures]
) -> dict[str, Json]:
    """By contender: the median of each figure, and under `runs` every run's figures."""
    found: dict[str, list[Figures]] = {each.name: [] for each in contenders}
    for run in range(runs):
        for each in contenders:
            progress(f"{each.name}, run {run + 1} of {runs}")
            found[each.name].append({name: round(v, 3) for name, v in measure(each).items()})
    return {name: {"name": name, **medians(each), "runs": each} for name, each in found.items()}


def medians(runs: Sequence[Figures]) -> Figures:
    """Of the figures that every run has."""
    shared = (name for name in runs[0] if all(name in run for run in runs))
    return {name: round(statistics.median(run[name] for run in runs), 3) for name in shared}


def ratios(results: dict[str, Json], figure: str, label: str) -> Figures:
    """Pyroclast's figure over each rival's, as `<label>_over_<rival>`."""
    ours = results.get(Pyroclast.name, {}).get(figure)
    return {
        f"{label}_over_{name.replace('-', '_')}": round(ours / row[figure], 3)
        for name, row in results.items()
        if ours and name != Pyroclast.name and row.get(figure)
    }
