"""The agent's process: take a sample, or hear of a change, and wake the appliers."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial

from colocation import config
from colocation.appliers.cgroups import CgroupApplier
from colocation.appliers.evictions import Evictor
from colocation.appliers.network import NetworkApplier
from colocation.appliers.report import Reporter
from colocation.host.cgroups import Tree
from colocation.host.meter import Meter
from colocation.options import AgentOptions, Feature
from colocation.plan.features import Kernel
from colocation.view import View
from pyroclast.api import agent
from pyroclast.api.core import CONFIG_MAPS
from pyroclast.kube.errors import AlreadyExistsError, KubeError
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.options import ProcessOptions
from pyroclast.process.runtime import Runtime, serve

_FIRST_SAMPLE = 1.0
_PARTING = 3.0


def run(process: ProcessOptions, options: AgentOptions) -> int:
    """Run the agent until signalled, and return the exit code."""
    return serve(agent.NAME, "", process, partial(_set_up, options=options))


def _set_up(runtime: Runtime, options: AgentOptions) -> None:
    tree = Tree(options.sys_fs / "cgroup", options.kube_cgroup_root, options.driver)
    view = View(runtime, options, Kernel(tree.v2, tree.files()))
    runtime.add_worker(Agent(view, tree).run)


class Agent:
    def __init__(self, view: View, tree: Tree) -> None:
        self._view = view
        self._meter = Meter(tree, view.options)
        self._cgroups = CgroupApplier(view, tree)
        self._network = NetworkApplier(view)
        self._reporter = Reporter(view)
        self._evictor = Evictor(view)
        self._work = WorkQueue("agent", first_retry=0.2, longest_retry=view.options.period)
        self._appliers: dict[str, Callable[[], Awaitable[float | None]]] = {
            "cgroups": self._cgroups.apply,
            "network": self._network.apply,
            "report": self._reporter.apply,
            "evictions": self._evictor.apply,
            "configmap": self._create_config_map,
        }

    async def run(self) -> None:
        view = self._view
        view.start()
        self._meter.sample(list(view.pods.values()), view.allocatable)  # the counters start here
        await self._sample(after=min(_FIRST_SAMPLE, view.options.period))
        view.after_pods.append(self._pods_changed)
        view.after_features.append(self._wake_all)
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._work.run(self._apply, workers=len(self._appliers)))
                while True:
                    await self._sample(after=view.options.period)
        finally:
            await self._part()

    async def _sample(self, after: float) -> None:
        await asyncio.sleep(after)
        view = self._view
        view.usage = self._meter.sample(list(view.pods.values()), view.allocatable)
        for applier in (self._cgroups, self._reporter, self._evictor):
            applier.sampled()
        self._wake_all()

    async def _apply(self, name: str) -> float | None:
        return await self._appliers[name]()

    def _wake_all(self) -> None:
        for name in self._appliers:
            self._work.add(name)

    def _pods_changed(self) -> None:
        self._cgroups.pods_changed()
        self._network.pods_changed()
        self._work.add("cgroups")
        self._work.add("network")

    async def _create_config_map(self) -> None:
        view = self._view
        if not view.config_maps.objects:
            metadata = {"namespace": view.options.namespace, "name": agent.CONFIG_MAP}
            body = {"metadata": metadata, "data": {agent.CONFIG_KEY: config.default_text()}}
            with contextlib.suppress(AlreadyExistsError):
                view.config_maps.remember(await view.client.create(CONFIG_MAPS, body))

    async def _part(self) -> None:
        """Lift the two settings that would hold online pods back with no agent to end them.

        The others stay, so that an upgrade of the agent changes nothing for the pods.
        """
        self._cgroups.lift_throttle()
        if Feature.EVICTION in self._view.on:
            with contextlib.suppress(KubeError, TimeoutError):
                async with asyncio.timeout(_PARTING):
                    await self._evictor.set_taint(False)
