"""For benchmarks on a real control plane: a sandbox of their own, and times from its watches."""

import asyncio
import contextlib
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Generic, NamedTuple

import uvloop

from benchmarks.report import BenchmarkError
from pyroclast.api.meta import Json, Resource, T
from pyroclast.api.pod import PODS, Pod
from pyroclast.kube import calls
from pyroclast.kube.client import Client
from pyroclast.kube.connection import Connection
from pyroclast.kube.informer import Informer
from sandbox import launch
from sandbox.folder import Sandbox

_POLL = 0.05


@contextlib.contextmanager
def own_sandbox(*, bare: bool) -> Iterator[Sandbox]:
    """A new cluster without nodes, of which nothing is left afterwards."""
    with tempfile.TemporaryDirectory(prefix="pyroclast-") as folder, launch.exit_on_termination():
        sandbox = launch.up(Path(folder), launch.Options(nodes=0, bare=bare))
        try:
            yield sandbox
            if died := [name for name, times in sandbox.restarts().items() if times]:
                raise BenchmarkError(f"{', '.join(died)} exited during the run")
        finally:
            sandbox.down()


def connect(sandbox: Sandbox) -> Client:
    """It has at most 32 calls under way."""
    return Client(Connection(sandbox.kubeconfig, agent="benchmark"))


def create_all(sandbox: Sandbox, resource: Resource[Any], bodies: Iterable[Json]) -> None:
    async def create() -> None:
        async with connect(sandbox) as client:
            await asyncio.gather(*(client.create(resource, body) for body in bodies))

    uvloop.run(create())


async def bind(client: Client, pod: str, node: str) -> None:
    body = {"metadata": {"name": pod}, "target": {"name": node}}
    await client.send(calls.Call("POST", calls.path(PODS, "default", pod, "binding"), body))


def is_bound(pod: Pod) -> bool:
    return bool(pod.spec.node_name)


class Change(NamedTuple, Generic[T]):
    at: float
    """When the watch brought it, by `time.monotonic`."""
    old: T | None
    new: T | None


class Recording(Generic[T]):
    """Every change to one kind of object, in the API server's order."""

    def __init__(self, informer: Informer[T]) -> None:
        self.objects = informer.objects
        self.changes: list[Change[T]] = []
        self._plural = f"{informer.resource.kind}s"
        informer.subscribe(self._note)

    def times(self, reached: Callable[[T], object]) -> list[float]:
        """When each object was first seen in some state, earliest first."""
        first: dict[str, float] = {}
        for at, _, new in self.changes:
            if new and reached(new):
                first.setdefault(new.key, at)
        return list(first.values())

    async def until(self, count: int, reached: Callable[[T], object], patience: float) -> float:
        """When `count` objects had reached a state. Gives up once none has for `patience` s."""
        done: set[str] = set()
        read, latest = 0, time.monotonic()
        while time.monotonic() < latest + patience:
            for at, _, new in self.changes[read:]:
                if new and new.key not in done and reached(new):
                    done.add(new.key)
                    latest = at
                    if len(done) == count:
                        return at
            read = len(self.changes)
            await asyncio.sleep(_POLL)
        raise BenchmarkError(
            f"stalled: {len(done)} of {count} {self._plural} got there, and none for {patience:g} s"
        )

    def _note(self, old: T | None, new: T | None) -> None:
        self.changes.append(Change(time.monotonic(), old, new))


@contextlib.asynccontextmanager
async def recording(client: Client, resource: Resource[T]) -> AsyncIterator[Recording[T]]:
    informer = Informer(client, resource)
    made = Recording(informer)
    task = asyncio.create_task(informer.run())
    try:
        await informer.synced.wait()
        yield made
    finally:
        task.cancel()
        await asyncio.wait([task])
