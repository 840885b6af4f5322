"""Sends the writes with which a kind of device records its assignments."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

import msgspec

from pyroclast.api.meta import Object, Resource
from pyroclast.api.pod import PODS
from pyroclast.kube import calls, nesting
from pyroclast.kube.errors import (
    AlreadyExistsError,
    ApiError,
    ConflictError,
    KubeError,
    NotFoundError,
)
from pyroclast.process.runtime import Runtime
from scheduler.devices.recording import ObjectWrite
from scheduler.runtime.writes import retry_write

_BEGUN_AT_ONCE = 16
_LONGEST_WAIT = 60.0
_POLL = 0.01


class _Version(msgspec.Struct, rename="camel"):
    resource_version: str = ""


class _Written(msgspec.Struct):
    metadata: _Version = msgspec.field(default_factory=_Version)


class ObjectWriter:
    """The engine learns of a write that has worked only from the watch."""

    def __init__(self, runtime: Runtime, failed: Callable[[ObjectWrite, str], None]) -> None:
        self._runtime = runtime
        self._failed = failed
        self._beginning = asyncio.Semaphore(_BEGUN_AT_ONCE)
        self._under_way: set[asyncio.Task[None]] = set()
        self._unanswered = 0
        """Unlike `_under_way`, this keeps the writes that are cancelled as the process stops."""
        self._newest: dict[Resource[Any], int] = {}

    @property
    def has_loose_ends(self) -> bool:
        return self._unanswered > 0

    def start(self, write: ObjectWrite, tasks: asyncio.TaskGroup) -> None:
        self._unanswered += 1
        task = tasks.create_task(self._carry_out(write))
        self._under_way.add(task)
        task.add_done_callback(self._under_way.discard)

    async def until_seen(self) -> None:
        """Wait until the informers show every write, so that a new engine knows of them all."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_WAIT):
                while self._under_way or self._watch_is_behind():  # noqa: ASYNC110
                    await asyncio.sleep(_POLL)

    def _watch_is_behind(self) -> bool:
        return any(self._runtime.informer(kind).version < at for kind, at in self._newest.items())

    async def _carry_out(self, write: ObjectWrite) -> None:
        try:
            async with self._beginning if write.first else contextlib.nullcontext():
                await retry_write(lambda: self._send(write), through_refusals=False)
        except KubeError as error:
            self._failed(write, str(error))
        self._unanswered -= 1

    async def _send(self, write: ObjectWrite) -> None:
        for pod in write.unless_bound:
            now = await self._runtime.client.get(PODS, pod.metadata.namespace, pod.metadata.name)
            if now and now.metadata.uid == pod.metadata.uid and now.spec.node_name:
                self._runtime.informer(PODS).remember(now)
                self._failed(write, f"pod {pod.metadata.name} has been bound meanwhile")
                return
        try:
            answer = await self._runtime.client.send(_call(write))
        except ApiError as error:
            if await self._is_outdated(write, error):
                return
            raise
        if write.problem:
            if problem := write.problem(nesting.decode(answer, write.resource.model)):
                self._failed(write, problem)
        elif version := nesting.decode(answer, _Written).metadata.resource_version:
            self._newest[write.resource] = max(int(version), self._newest.get(write.resource, 0))

    async def _is_outdated(self, write: ObjectWrite, error: ApiError) -> bool:
        """Whether the watch will bring a newer object. A webhook or a proxy can answer 409 too."""
        if write.verb == "create":
            return isinstance(error, AlreadyExistsError)
        if not isinstance(error, ConflictError):
            return isinstance(error, NotFoundError)
        meta = write.target.metadata
        now = await self._runtime.client.get(write.resource, meta.namespace, meta.name)
        return now is None or now.metadata.resource_version != meta.resource_version


def _call(write: ObjectWrite) -> calls.Call:
    target: Object = write.target
    if write.verb == "create":
        return calls.create(write.resource, write.body, {})
    if write.verb == "delete":
        guard = {"uid": target.metadata.uid, "resourceVersion": target.metadata.resource_version}
        return calls.delete(write.resource, target, {"preconditions": guard})
    return calls.patch(write.resource, target, write.body, write.sub, "merge", unchanged=True)
