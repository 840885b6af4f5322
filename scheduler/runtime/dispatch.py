"""Starts the writes and calls that a step has decided on, and tells the engine how they end."""

import asyncio
import logging
import time
from collections.abc import Callable

from pyroclast.api.pod import PODS, Pod
from pyroclast.kube.errors import ConflictError, KubeError, NotFoundError
from pyroclast.process.runtime import Runtime
from scheduler.devices.recording import ObjectWrite
from scheduler.engine.calls import Call
from scheduler.engine.decisions import (
    Bind,
    ClearAnnotations,
    Evict,
    Move,
    Notice,
    Outcome,
    PodWrite,
    Release,
    Ungate,
)
from scheduler.engine.loop import Engine
from scheduler.runtime.calls import Sender
from scheduler.runtime.executor import Executor
from scheduler.runtime.object_writes import ObjectWriter
from scheduler.runtime.store import Store
from scheduler.runtime.writes import is_refusal

log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(
        self,
        runtime: Runtime,
        store: Store,
        engine: Callable[[], Engine],
        changed: Callable[[], None],
        request_rebuild: Callable[[], None],
        *,
        our_controllers: bool,
    ) -> None:
        """`changed` causes a step."""
        self.unconfirmed: dict[str, Bind] = {}
        """By pod UID, the binds that have not failed and that the watch has not shown yet."""
        self.object_writer = ObjectWriter(runtime, self._object_write_failed)
        self.sender = Sender(runtime.client)
        self._executor = Executor(runtime, self._write_failed, our_controllers=our_controllers)
        self._events = runtime.events
        self._store = store
        self._engine = engine
        self._changed = changed
        self._request_rebuild = request_rebuild
        runtime.informer(PODS).subscribe(self._pod_changed)

    @property
    def has_loose_ends(self) -> bool:
        return bool(self.unconfirmed) or self.object_writer.has_loose_ends

    def carry_out(self, outcome: Outcome, tasks: asyncio.TaskGroup) -> None:
        if releases := [each for each in outcome.decisions if isinstance(each, Release)]:
            tasks.create_task(self._executor.release(releases, self._request_rebuild))
        for write in outcome.writes:
            self.object_writer.start(write, tasks)
        for call in outcome.calls:
            tasks.create_task(self._call(call))
        for decision in outcome.decisions:
            match decision:
                case Bind():
                    if decision.pod.metadata.uid in self._engine().cluster.members:
                        self.unconfirmed[decision.pod.metadata.uid] = decision
                        tasks.create_task(self._executor.bind(decision))
                case ClearAnnotations():
                    tasks.create_task(self._executor.clear_annotations(decision))
                case Ungate():
                    tasks.create_task(self._executor.ungate(decision.pod))
                case Move():
                    tasks.create_task(self._executor.move(decision, after=self._store.flush))
                case Evict():
                    tasks.create_task(self._executor.evict(decision, after=self._store.flush))
                case Notice(resource, about, reason, message):
                    self._events.warning(resource, about, reason, message)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if (pod := new or old) and (new is None or pod.spec.node_name):
            self.unconfirmed.pop(pod.metadata.uid, None)

    def _write_failed(self, write: PodWrite, error: KubeError) -> None:
        uid, engine = write.pod.metadata.uid, self._engine()
        match write:
            case Bind():
                self.unconfirmed.pop(uid, None)
                refused = is_refusal(error) and not isinstance(error, ConflictError | NotFoundError)
                engine.bind_failed(uid, str(error), time.time(), refused=refused)
            case ClearAnnotations():
                engine.clearing_failed(uid, time.time())
            case Evict() | Release():
                engine.removal_failed(uid, time.time())
        self._changed()

    def _object_write_failed(self, write: ObjectWrite, error: str) -> None:
        log.warning("write given up", extra={"object": write.target.key, "error": error})
        self._engine().write_failed(write, error, time.time())
        self._changed()

    async def _call(self, call: Call) -> None:
        reply = await self.sender.send(call)
        self._engine().replied(call, reply, time.time())
        self._changed()
