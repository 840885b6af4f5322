"""KAI Scheduler's scheduler and binder. The benchmark makes its PodGroups and pods."""

import argparse
import asyncio
import contextlib
import json
from collections.abc import Sequence
from pathlib import Path

from benchmarks import work
from benchmarks.contenders import UNLIMITED, Contender
from benchmarks.peers.folder import Folder
from pyroclast.api import names
from pyroclast.api.meta import Json, Object, Resource
from pyroclast.kube.client import Client
from sandbox import ports
from sandbox.folder import Sandbox
from sandbox.process import Process

_PROGRAMS = ("scheduler", "binder")
_QUEUES = Resource("scheduling.run.ai/v2", "Queue", "queues", Object, namespaced=False)
_POD_GROUPS = Resource("scheduling.run.ai/v2alpha2", "PodGroup", "podgroups", Object)
_PARENT = "all"


def add_argument(parser: argparse.ArgumentParser) -> None:
    text = "also run KAI Scheduler, from a folder with its scheduler, binder and CRDs"
    parser.add_argument("--kai", type=Path, metavar="FOLDER", help=text)


def if_given(options: argparse.Namespace) -> list[Contender]:
    return [Kai(Folder(options.kai, *_PROGRAMS))] if options.kai else []


class Kai(Contender):
    """It has its default plugins and no rate limits. Like the others, it evicts nothing."""

    name, scheduler_name = "kai", "kai-scheduler"

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def own_processes(self, sandbox: Sandbox) -> list[Process]:
        return [Process(f"kai-{name}", sandbox.state, sandbox.logs) for name in _PROGRAMS]

    def schedulers(self, sandbox: Sandbox) -> list[Process]:
        return self.own_processes(sandbox)

    def install(self, sandbox: Sandbox) -> None:
        self._folder.install_kinds(sandbox)
        sandbox.client.create(_QUEUES, _queue(_PARENT, parent=""))
        sandbox.client.create(_QUEUES, _queue(names.DEFAULT_QUEUE))
        configuration = sandbox.state / "kai.json"
        configuration.write_text(json.dumps({"actions": "allocate"}))
        with contextlib.ExitStack() as held:
            scheduler_flags = [
                f"--scheduler-conf={configuration}",
                f"--listen-address={ports.HOST}:{ports.reserve(held)}",
                f"--plugin-server-port={ports.reserve(held)}",
                "--v=0",
            ]
        binder_flags = [
            "--metrics-bind-address=0",
            "--health-probe-bind-address=0",
            "--max-concurrent-reconciles=32",
            "--zap-log-level=error",
        ]
        for program, process, flags in zip(
            _PROGRAMS, self.own_processes(sandbox), (scheduler_flags, binder_flags), strict=True
        ):
            command = ["env", f"KUBECONFIG={sandbox.kubeconfig}", str(self._folder.path / program)]
            process.define([*command, f"--qps={UNLIMITED}", f"--burst={UNLIMITED}", *flags])
            process.start()

    async def open_queues(self, client: Client, queues: Sequence[str]) -> None:
        await asyncio.gather(*(client.create(_QUEUES, _queue(name)) for name in queues))

    async def submit_job(self, client: Client, gang: work.Gang) -> None:
        await self.submit_pods(client, gang)

    async def _create_group(self, client: Client, gang: work.Gang) -> Json:
        spec = {"minMember": gang.size, "queue": gang.queue}
        await client.create(_POD_GROUPS, {"metadata": gang.metadata, "spec": spec})
        labels = {"kai.scheduler/queue": gang.queue, names.JOB_NAME: gang.name}
        return {"annotations": {"pod-group-name": gang.name}, "labels": labels}


def _queue(name: str, parent: str = _PARENT) -> Json:
    """It is promised nothing, and has an equal share of everything."""
    share = {"quota": 0, "limit": -1, "overQuotaWeight": 1}
    resources = dict.fromkeys(("cpu", "memory", "gpu"), share)
    return {"metadata": {"name": name}, "spec": {"parentQueue": parent, "resources": resources}}
