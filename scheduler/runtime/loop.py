"""The scheduler's main loop: step the engine whenever an object changes or a timer is due."""

import asyncio
import contextlib
import logging
import time
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web
from prometheus_client import REGISTRY

from pyroclast.api.endpoint import ANSWER_PATH
from pyroclast.api.meta import Object, Resource
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.provisioning import PROVISIONING_REQUESTS
from pyroclast.api.queue import QUEUES
from pyroclast.kube.errors import KubeError
from pyroclast.process.runtime import Runtime
from scheduler.config.assembly import assemble
from scheduler.config.flags import Flags, ShardingMode
from scheduler.engine.decisions import (
    Outcome,
)
from scheduler.engine.explain.live import Asked
from scheduler.engine.faults import Fault
from scheduler.engine.loop import KINDS, Engine
from scheduler.plugins import catalogue
from scheduler.runtime import agent, metrics
from scheduler.runtime.autoscaling.link import Autoscalers
from scheduler.runtime.defrag_requests import DefragRequests
from scheduler.runtime.dispatch import Dispatcher
from scheduler.runtime.fence import bindable, fence, fence_claims
from scheduler.runtime.handovers import Handovers, waiting_for_array
from scheduler.runtime.load_source import LoadSource
from scheduler.runtime.questions import Questions
from scheduler.runtime.queue_warnings import QueueWarnings
from scheduler.runtime.reports import Reports
from scheduler.runtime.sharding import Sharding
from scheduler.runtime.side_by_side import SideBySide
from scheduler.runtime.sources import Sources
from scheduler.runtime.store import Store

log = logging.getLogger(__name__)

_PAUSE_AFTER_FAILURE = 1.0


class Loop:
    """New settings get a new engine, filled from the informers exactly as after a restart."""

    def __init__(
        self,
        runtime: Runtime,
        conf: Path | None,
        selector: dict[str, set[str]],
        side_by_side: SideBySide | None,
        flags: Flags,
        lease: str,
    ) -> None:
        """`lease` is the key of the scheduler's Lease, or empty without leader election."""
        self._runtime = runtime
        self._selector = selector
        self._flags = flags
        self._side_by_side = side_by_side
        self._engine: Engine | None = None
        self._needs_rebuild = True
        self._wakeup = asyncio.Event()
        self._between_steps = asyncio.Event()
        self._informers = [runtime.informer(kind) for kind in (*catalogue.watched(), *KINDS)]
        self._autoscalers = None
        if side_by_side is None and not flags.agent:
            self._autoscalers = Autoscalers(runtime, flags.shard_name, self._wakeup.set)
            self._informers.append(runtime.informer(PROVISIONING_REQUESTS))
        self._store = Store(runtime)
        self._sources = Sources(
            runtime, self._store, conf, self._request_rebuild, agent=flags.agent
        )
        self._defrag_requests = DefragRequests(runtime, self._store, self._wakeup.set)
        self._dispatcher = Dispatcher(
            runtime,
            self._store,
            self._built_engine,
            self._wakeup.set,
            self._request_rebuild,
            our_controllers=side_by_side is None,
        )
        self._load_source = LoadSource(None, self._sources.warn)
        self._reports = Reports(
            runtime, self._store, self.engine, side_by_side, self._writes_queues
        )
        self._queue_warnings = QueueWarnings(runtime, self.engine, self._writes_queues)
        self._sharding = None
        if flags.sharding_mode is not ShardingMode.NONE:
            self._sharding = Sharding(runtime, flags, lease, self.engine, self._wakeup.set)
        runtime.routes.append(web.post(ANSWER_PATH, Questions(self._ask).handle))
        waiting = runtime.informer(POD_GROUPS).index(waiting_for_array)
        self._handovers = Handovers(partial(self._tell, PODS), waiting.__getitem__)
        for informer in dict.fromkeys(self._informers):
            informer.subscribe(partial(self._observe, informer.resource))
        REGISTRY.register(metrics.EngineCollector(lambda: self._engine, agent=flags.agent))
        runtime.scrape_after(self._until_readable)
        runtime.ready_when(lambda: self._engine is not None)
        runtime.leaves_loose_ends = self._has_unconfirmed_binds

    async def engine(self) -> Engine:
        """The engine, once it may be read. That holds until the caller's next `await`."""
        await self._until_readable()
        return self._built_engine()

    async def _until_readable(self) -> None:
        while self._engine and self._engine.paused:
            await self._between_steps.wait()

    def _built_engine(self) -> Engine:
        if self._engine is None:
            raise RuntimeError("the engine is not built yet")
        return self._engine

    async def run(self) -> None:
        if self._runtime.found_loose_ends:
            served = self._runtime.options.scheduler_names
            await fence(self._runtime, bindable(self._runtime, served))
            await fence_claims(self._runtime, bindable(self._runtime, served))
        await self._store.load()
        await self._sources.start()
        if self._sharding:
            await self._sharding.nodes.start()
        self._rebuild()
        async with self._dispatcher.sender, asyncio.TaskGroup() as tasks:
            tasks.create_task(self._sources.follow())
            tasks.create_task(self._reports.run())
            tasks.create_task(self._defrag_requests.follow())
            tasks.create_task(self._queue_warnings.run())
            if self._sharding:
                self._sharding.start(tasks)
            if self._autoscalers:
                tasks.create_task(self._autoscalers.run())
            while True:
                self._wakeup.clear()
                due = await self._step_or_rebuild(tasks)
                await asyncio.sleep(0)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(None if due is None else due - time.time()):
                        await self._wakeup.wait()

    async def _step_or_rebuild(self, tasks: asyncio.TaskGroup) -> float | None:
        """An error that escapes the engine may have corrupted its state, so build a new one."""
        try:
            if self._needs_rebuild:
                await self._dispatcher.object_writer.until_seen()
                self._rebuild()
            return await self._step(tasks)
        except Exception:
            log.exception("the engine failed; building a new one")
            await asyncio.sleep(_PAUSE_AFTER_FAILURE)
            self._request_rebuild()
            return None

    def _writes_queues(self) -> bool:
        """Only one of a cluster's schedulers writes the queues' status."""
        shard = self._built_engine().profile.shard
        return not (self._side_by_side or self._flags.agent) and (shard is None or shard.is_first)

    def _has_unconfirmed_binds(self) -> bool:
        """Whether a write may still take effect: ours, or an earlier leader's before fencing."""
        if self._engine is None:
            return self._runtime.found_loose_ends
        return self._dispatcher.has_loose_ends

    def _observe(self, resource: Resource[Any], old: Object | None, new: Object | None) -> None:
        if self._side_by_side:
            old, new = self._side_by_side.visible(old), self._side_by_side.visible(new)
        if self._engine and (new or old):
            self._wakeup.set()
            if not self._handovers.holds_back(old, new, time.time()):
                self._tell(resource, old, new)

    def _tell(self, resource: Resource[Any], old: Object | None, new: Object | None) -> None:
        self._show(self._built_engine(), resource, old, new, time.time())

    def _show(
        self,
        engine: Engine,
        resource: Resource[Any],
        old: Object | None,
        new: Object | None,
        now: float,
    ) -> None:
        if not self._flags.agent:
            engine.observe(resource, old, new, now)
            return
        for change in agent.as_seen(self._runtime.options.scheduler_names, resource, old, new):
            engine.observe(*change, now)

    def _ask(self, asked: Asked) -> bool:
        """Returns False if there is no engine to ask yet."""
        if self._engine:
            self._engine.ask(asked)
            self._wakeup.set()
        return self._engine is not None

    def _request_rebuild(self) -> None:
        self._needs_rebuild = True
        self._wakeup.set()

    async def _flush(self) -> None:
        try:
            await self._store.flush()
        except KubeError as error:
            log.warning("state not stored; retrying", extra={"error": str(error)})
            self._wakeup.set()

    def _rebuild(self) -> None:
        names = self._runtime.options.scheduler_names
        text, devices = self._sources.text, self._sources.devices
        assembled = assemble(
            text, devices, names, self._selector, _log_fault, self._sources.time_zone, self._flags
        )
        engine = assembled.engine
        engine.cluster.unserved = {each.resource for each in self._informers if not each.is_served}
        now = time.time()
        if self._sharding:
            self._sharding.nodes.tell(engine)
        if self._flags.agent:
            engine.observe(QUEUES, None, agent.QUEUE, now)
        for informer in dict.fromkeys(self._informers):
            for each in sorted(informer.objects.values(), key=lambda o: o.metadata.created):
                if self._side_by_side and not self._side_by_side.visible(each):
                    continue
                try:
                    self._show(engine, informer.resource, None, each, now)
                except Exception:
                    log.exception("object set aside", extra={"object": each.key})
        for bind in self._dispatcher.unconfirmed.values():
            engine.assume(bind, now)
        engine.restore(self._store.records)
        self._engine, self._needs_rebuild = engine, False
        self._load_source = LoadSource(assembled.sampler, self._sources.warn)
        if self._sharding:
            self._sharding.rebuilt(assembled)
        self._handovers.forget()
        self._sources.in_force()
        self._queue_warnings.review()

    async def _step(self, tasks: asyncio.TaskGroup) -> float | None:
        requests = self._defrag_requests.unanswered()
        self._built_engine().parts.consolidate.keep_requests(requests)
        for key, request in requests.items():
            self._built_engine().defragment(key, request, time.time())
        overdue_at = self._handovers.release_overdue(time.time())
        if self._autoscalers:
            self._autoscalers.before_step(self._built_engine(), time.time())
        outcome = await self._run_step(self._built_engine())
        if self._autoscalers:
            self._autoscalers.after_step(self._built_engine())
        metrics.decided(self._built_engine().cluster, outcome.decisions, time.time())
        self._store.put(outcome.records)
        if self._store.unflushed():
            tasks.create_task(self._flush())
        self._dispatcher.carry_out(outcome, tasks)
        self._load_source.report(tasks)
        if self._sharding:
            self._sharding.after_step()
        self._reports.changed(outcome.changed_groups)
        return min((at for at in (outcome.due, overdue_at) if at is not None), default=None)

    async def _run_step(self, engine: Engine) -> Outcome:
        """While the engine pauses in a long step, watches and writes under way are served."""
        try:
            while True:
                started = time.perf_counter()
                outcome = engine.step(time.time())
                metrics.STEP.observe((time.perf_counter() - started) * 1000)
                if not engine.paused:
                    return outcome
                self._between_steps.clear()
                await asyncio.sleep(0)
        finally:
            self._between_steps.set()


def _log_fault(fault: Fault) -> None:
    about = {"group": fault.group, "plugin": fault.plugin}
    log.error("scheduling failed; retrying", extra=about, exc_info=fault.error)
