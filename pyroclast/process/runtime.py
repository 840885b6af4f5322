"""The life of a leader-elected process: connect, lead, list, work, and leave cleanly."""

import asyncio
import contextlib
import gc
import logging
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any

import uvloop
from aiohttp import web

from pyroclast.api.meta import Resource, T
from pyroclast.kube.client import Client
from pyroclast.kube.connection import Connection
from pyroclast.kube.errors import KubeError
from pyroclast.kube.events import Recorder
from pyroclast.kube.informer import Informer
from pyroclast.kube.lease import Elector, LeaseTimes
from pyroclast.process import logs, probes
from pyroclast.process.options import ProcessOptions
from pyroclast.process.side_loop import SideLoop, side_loop

log = logging.getLogger(__name__)

Worker = Callable[[], Coroutine[Any, Any, None]]


class Runtime:
    """What a process's parts share. They ask for informers and add workers before it runs."""

    def __init__(self, client: Client, component: str, options: ProcessOptions) -> None:
        self.client = client
        self.options = options
        self.events = Recorder(client, component)
        self.found_loose_ends = False
        """Whether a write of the last leader's may still land."""
        self.leaves_loose_ends: Callable[[], bool] = lambda: False
        """Asked on a clean exit, for the next leader's `found_loose_ends`."""
        self.routes: list[web.RouteDef] = []
        """What the process serves besides its probes and metrics."""
        self._informers: dict[object, Informer[Any]] = {}
        self._workers: list[Worker] = [self.events.run]
        self._scrape_waits: list[Callable[[], Awaitable[None]]] = []
        self._readiness: list[Callable[[], bool]] = []

    def informer(self, resource: Resource[T], namespace: str = "", **query: str) -> Informer[T]:
        """The one informer for these objects. It reports unreadable ones in an event."""
        key = (resource, namespace, frozenset(query.items()))
        if key not in self._informers:
            informer = Informer(self.client, resource, namespace, stalled_after=60, **query)
            informer.on_unreadable = lambda about, error: self.events.warning(
                resource, about, "Unreadable", f"Set aside until it is corrected: {error}"
            )
            self._informers[key] = informer
        return self._informers[key]

    def add_worker(self, worker: Worker) -> None:
        """Run `worker` once every informer has listed. If it raises, the process ends."""
        self._workers.append(worker)

    def ready_when(self, working: Callable[[], bool]) -> None:
        """Fail the leader's `/readyz` while `working` is false. A standby is ready regardless."""
        self._readiness.append(working)

    def scrape_after(self, wait: Callable[[], Awaitable[None]]) -> None:
        """Have each scrape of `/metrics` await this before it reads any value."""
        self._scrape_waits.append(wait)

    async def until_scrapable(self) -> None:
        for wait in self._scrape_waits:
            await wait()

    def ready(self) -> bool:
        return self.synced() and all(working() for working in self._readiness)

    def synced(self) -> bool:
        return all(informer.synced.is_set() for informer in self._informers.values())

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for informer in self._informers.values():
                group.create_task(informer.run())
            for informer in self._informers.values():
                await informer.synced.wait()
            log.info("working")
            for worker in self._workers:
                group.create_task(worker())


def serve(
    component: str, lease: str, options: ProcessOptions, set_up: Callable[[Runtime], None]
) -> int:
    """Run a process until SIGTERM or SIGINT, and return its exit code."""
    logs.configure(options.verbosity)
    collect_seldom()
    code = 0
    try:
        uvloop.run(_until_signalled(_lead(component, lease, options, set_up)))
    except* (KubeError, OSError) as failures:
        log.error("cannot go on", extra={"error": str(first_cause(failures))})
        code = 1
    except* Exception as failures:
        log.exception("crashed", extra={"error": repr(first_cause(failures))})
        code = 1
    return code


def collect_seldom() -> None:
    """The heap is mostly long-lived objects without cycles.

    They are moved to the oldest generation in small lots, so that no one collection takes long.
    """
    gc.set_threshold(15_000, 0, 700)


def first_cause(failure: BaseException) -> BaseException:
    """The first error inside however many task groups have wrapped it."""
    while isinstance(failure, BaseExceptionGroup):
        failure = failure.exceptions[0]
    return failure


async def _until_signalled(main: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(main)
    for each in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(each, task.cancel)
    await asyncio.wait([task])
    if task.cancelled():
        log.info("stopped")
    else:
        task.result()


async def _lead(
    component: str, lease: str, options: ProcessOptions, set_up: Callable[[Runtime], None]
) -> None:
    """List only after winning the lease, so that all the last leader's writes are in view."""
    connection = Connection(options.kubeconfig, master=options.master, agent=component)
    times = LeaseTimes(
        options.lease_duration, options.lease_renew_deadline, options.lease_retry_period
    )
    async with Client(connection) as client, side_loop("lease") as side:
        runtime = Runtime(client, component, options)
        set_up(runtime)
        async with _client_on(side, connection) as lease_client:
            elector = Elector(lease_client, options.lease_namespace, lease, times)

            def ready() -> bool:
                return runtime.ready() or (options.leader_elect and elector.standing_by())

            addresses = options.healthz_address, options.listen_address
            async with probes.serving(addresses, ready, runtime.until_scrapable, runtime.routes):
                await (
                    _run_as_leader(runtime, elector, side)
                    if options.leader_elect
                    else runtime.run()
                )


async def _run_as_leader(runtime: Runtime, elector: Elector, side: SideLoop) -> None:
    """The lease is renewed in another thread, so that no long computation can cost it.

    A process that hangs for good is ended by its liveness probe, which the main loop answers.
    """
    runtime.client.may_write = elector.leading
    try:
        await side.run(elector.acquire())
        runtime.found_loose_ends = elector.found_loose_ends
        async with asyncio.TaskGroup() as group:
            group.create_task(side.run(elector.keep()))
            group.create_task(runtime.run())
    finally:
        await side.run(elector.release(loose_ends=runtime.leaves_loose_ends()))


@contextlib.asynccontextmanager
async def _client_on(side: SideLoop, connection: Connection) -> AsyncIterator[Client]:
    async def connect() -> Client:
        return Client(connection)

    client = await side.run(connect())
    try:
        yield client
    finally:
        await side.run(client.__aexit__())
