"""Carrying out the engine's decisions about pods.

A write that keeps failing is given up, and the engine is told, so that it can decide again.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from pyroclast.api import names, queue_gate
from pyroclast.api.evictions import Evictor, evicted_message, moved_message
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Json, Object, rfc3339, split_key
from pyroclast.api.pod import PODS, Pod
from pyroclast.kube import calls
from pyroclast.kube.errors import KubeError
from pyroclast.process.runtime import Runtime
from scheduler.engine.decisions import Bind, ClearAnnotations, Evict, Move, Patch, PodWrite, Release
from scheduler.runtime import metrics
from scheduler.runtime.eviction_notes import EvictionNotes
from scheduler.runtime.fence import fence
from scheduler.runtime.writes import retry_write, write_at_latest_version

log = logging.getLogger(__name__)


class Executor:
    def __init__(
        self,
        runtime: Runtime,
        failed: Callable[[PodWrite, KubeError], None],
        *,
        our_controllers: bool,
    ) -> None:
        self._runtime = runtime
        self._client = runtime.client
        self._events = runtime.events
        self._pods = runtime.informer(PODS)
        self._failed = failed
        self._our_controllers = our_controllers
        self._notes = EvictionNotes(runtime)

    async def bind(self, bind: Bind) -> None:
        """Make the preparing writes, then bind.

        Each is retried separately. Repeating them all could take a node's device lock again, when
        it already belongs to the next pod.
        """
        pod, tries = bind.pod, 0

        async def send() -> None:
            nonlocal tries
            tries += 1
            seen = self._pods.get(pod.key)
            latest = seen if seen and seen.metadata.uid == pod.metadata.uid else pod
            await write_at_latest_version(
                self._client, PODS, latest, partial(self._send_binding, bind)
            )

        try:
            for patch in bind.first:
                await retry_write(partial(self._prepare, patch), through_refusals=False)
            await retry_write(send, through_refusals=False)
        except KubeError as error:
            if tries > 1:  # an earlier try that got no answer may still take effect
                await fence(self._runtime, [pod])
            await self._handle_failed_bind(bind, error)
            return
        metrics.bound(time.time() - pod.metadata.created)
        self._events.normal(
            PODS, pod, "Scheduled", f"Successfully assigned {pod.key} to {bind.node}"
        )

    async def clear_annotations(self, clear_annotations: ClearAnnotations) -> None:
        with self._reporting_failure(
            clear_annotations, "Its device annotations could not be cleared"
        ):
            await self._annotate(clear_annotations.pod, clear_annotations.annotations)

    async def ungate(self, pod: Pod) -> None:
        """The pod keeps its part of its queue's limit meanwhile, so this is never given up."""
        while True:
            try:
                return await retry_write(partial(self._client.patch, PODS, pod, queue_gate.LIFT))
            except KubeError as error:
                self._events.warning(PODS, pod, "WriteFailed", f"Its gate is not lifted: {error}")

    async def release(self, releases: list[Release], request_rebuild: Callable[[], None]) -> None:
        """Reread pending pods first: a stalled watch looks like a node that does not start them."""
        for pod in (each.pod for each in releases if each.pod.status.phase == "Pending"):
            now = await self._read_pod(pod)
            if now and _progress(now) != _progress(pod):
                log.warning("release called off: the watch is behind", extra={"pod": pod.key})
                self._pods.remember(now)
                request_rebuild()
                return
        await asyncio.gather(*map(self._release, releases))

    async def _release(self, release: Release) -> None:
        pod = release.pod
        self._events.warning(PODS, pod, "Released", f"To be replaced: {release.reason}.")
        with self._reporting_failure(release, "It could not be released"):
            await self._have_replaced(pod, release.reason)

    async def _have_replaced(self, pod: Pod, reason: str) -> None:
        """Our Job controller deletes its own pods, so that no PodEvicted policy fires."""
        owner = pod.metadata.controller
        if owner and JOBS.is_target_of(owner) and self._our_controllers:
            await self._annotate(pod, {names.RELEASED: reason})
        else:
            await self._mark_and_delete(pod, reason)

    async def move(self, move: Move, after: Callable[[], Awaitable[None]]) -> None:
        message = moved_message(move.action, move.cause or beneficiary_of(move), move.node)
        with self._reporting_failure(move, "It could not be moved"):
            await after()
            await self._have_replaced(move.pod, message)
            self._events.warning(PODS, move.pod, "Moved", message)
            metrics.MOVES.labels(move.action).inc()

    async def evict(self, evict: Evict, after: Callable[[], Awaitable[None]]) -> None:
        purpose = evict.cause or beneficiary_of(evict)
        message, noted = evicted_message(evict.action, purpose), None
        if self._our_controllers and isinstance(purpose, Evictor):
            noted = self._notes.add(evict.pod, purpose)
        with self._reporting_failure(evict, "It could not be evicted"):
            await after()
            if noted:
                await noted
            await self._mark_and_delete(evict.pod, message)
            self._events.warning(PODS, evict.pod, "Evict", message)
            metrics.EVICTIONS.labels(evict.action).inc()

    @contextlib.contextmanager
    def _reporting_failure(self, write: PodWrite, what: str) -> Iterator[None]:
        try:
            yield
        except KubeError as error:
            self._events.warning(PODS, write.pod, "WriteFailed", f"{what}: {error}")
            self._failed(write, error)

    async def _prepare(self, patch: Patch) -> None:
        async def write(target: Object) -> None:
            await self._client.patch(patch.resource, target, patch.body, unchanged=True)

        if patch.unchanged:
            await write(patch.target)
        else:
            await write_at_latest_version(self._client, patch.resource, patch.target, write)

    async def _send_binding(self, bind: Bind, pod: Object) -> None:
        meta = pod.metadata
        guard = {"uid": meta.uid, "resourceVersion": meta.resource_version}
        body = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": meta.name, "annotations": bind.annotations, **guard},
            "target": {"kind": "Node", "name": bind.node},
        }
        where = calls.path(PODS, meta.namespace, meta.name, "binding")
        with self._client.rush.starting_work():
            await self._client.send(calls.Call("POST", where, body))

    async def _handle_failed_bind(self, bind: Bind, error: KubeError) -> None:
        """A conflict may only mean that an earlier try worked and its answer was lost."""
        pod = await self._read_pod(bind.pod)
        if pod and pod.spec.node_name == bind.node:
            return
        for patch in bind.first:
            if patch.undo:
                with contextlib.suppress(KubeError):
                    await self._client.patch(patch.resource, patch.target, patch.undo, kind="json")
        if pod and not pod.spec.node_name:
            self._events.warning(PODS, pod, "FailedScheduling", f"Binding refused: {error}")
            self._failed(bind, error)

    async def _read_pod(self, pod: Pod) -> Pod | None:
        """The pod as the API server has it now. None if it is gone or has been replaced."""
        meta = pod.metadata
        found: list[Pod | None] = []

        async def get() -> None:
            found.append(await self._client.get(PODS, meta.namespace, meta.name))

        await retry_write(get, within=math.inf)
        return next((each for each in found if each and each.metadata.uid == meta.uid), None)

    async def _annotate(self, pod: Pod, annotations: dict[str, str]) -> None:
        await retry_write(
            partial(self._client.patch, PODS, pod, {"metadata": {"annotations": annotations}})
        )

    async def _mark_and_delete(self, pod: Pod, message: str) -> None:
        condition: Json = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": message,
            "lastTransitionTime": rfc3339(time.time()),
        }
        body = {"status": {"conditions": [condition]}}

        async def attempt() -> None:
            """A pod that has just finished is kept: it uses nothing, and its result is needed."""
            while True:
                now = await self._client.patch(
                    PODS, pod, body, sub="status", kind="strategic-merge"
                )
                guard = {"uid": now.metadata.uid, "resourceVersion": now.metadata.resource_version}
                if now.finished or await self._client.delete(PODS, now, preconditions=guard):
                    return

        await retry_write(attempt)


def _progress(pod: Pod) -> object:
    return pod.spec.node_name, pod.status.phase, pod.status.start_time


def beneficiary_of(evict: Evict) -> Evictor:
    """The pod's owner reads this, and may not see names in other namespaces."""
    namespace, group = split_key(evict.beneficiary)
    if namespace != evict.pod.metadata.namespace:
        return Evictor(evict.queue)
    if owner := evict.owner:
        return Evictor(evict.queue, owner.kind, owner.name)
    return Evictor(evict.queue, "PodGroup", group)
