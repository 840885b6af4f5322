"""Keeps Queues in the planned state. Group counts are tallied as they change, never recounted."""

import time
from collections import Counter

from controllers import metrics
from controllers.commands import Inbox
from controllers.pacing import Coalescer
from controllers.queue.plan import BUILT_IN, Observed, plan
from pyroclast.api.command import CLOSE_QUEUE, COMMANDS, OPEN_QUEUE, Command
from pyroclast.api.meta import Json
from pyroclast.api.podgroup import POD_GROUPS, PodGroup
from pyroclast.api.queue import QUEUES, Queue
from pyroclast.kube.deferral import Deferral
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime


class QueueController:
    def __init__(self, runtime: Runtime) -> None:
        self._client = runtime.client
        self._events = runtime.events
        self._work = WorkQueue("queues", longest_retry=2)
        self._recounts = Coalescer(1.0, Deferral(runtime.client.rushed, self._work.add))
        self._counts: dict[str, Counter[str]] = {}
        self._commands = Inbox(runtime, QUEUES, self._work)
        self._queues = runtime.informer(QUEUES)
        self._children = self._queues.index(lambda queue: queue.parent)
        self._queues.subscribe(self._queue_changed)
        runtime.informer(POD_GROUPS).subscribe(self._group_changed)

    async def run(self) -> None:
        for name in BUILT_IN:
            self._work.add(name)
        await self._work.run(self._reconcile, workers=4)

    def _queue_changed(self, old: Queue | None, new: Queue | None) -> None:
        if queue := new or old:
            self._work.add(queue.key)
            if not (old and new and old.state == new.state):
                for child in self._children[queue.key]:
                    self._work.add(child.key)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if old and new and (old.queue, old.phase) == (new.queue, new.phase):
            return
        for group, change in ((old, -1), (new, 1)):
            if group:
                counts = self._counts.setdefault(group.queue, Counter())
                counts[group.phase] += change
                if not counts.total():
                    del self._counts[group.queue]
                self._work.add(group.queue)

    async def _reconcile(self, name: str) -> float | None:
        queue = self._queues.get(name)
        if queue is None:
            await self._missing(name)
            return None
        counts = self._counts.get(name, Counter())
        metrics.count_groups(name, counts)
        command = next(iter(self._commands[queue]), None)
        steps = plan(Observed(queue, self._queues.get(queue.parent or ""), counts, command))
        if steps.annotations:
            queue = await self._patch(queue, {"metadata": {"annotations": steps.annotations}})
        if steps.status:
            urgent = command or "state" in steps.status
            if not urgent and (wait := self._recounts.wait(name, time.time())):
                return wait
            queue = await self._patch(queue, {"status": steps.status}, sub="status")
        self._recounts.settle(name)
        if command and await self._client.delete(COMMANDS, command):
            self._report(queue, command, steps.refusal)
        if steps.spec:
            await self._patch(queue, {"spec": steps.spec})
        return None

    async def _patch(self, queue: Queue, body: Json, sub: str = "") -> Queue:
        stored = await self._client.patch(QUEUES, queue, body, sub=sub, unchanged=True)
        self._queues.remember(stored)
        return stored

    async def _missing(self, name: str) -> None:
        metrics.forget_queue(name)
        self._recounts.settle(name)
        if name in BUILT_IN:
            body = {"metadata": {"name": name}, "spec": BUILT_IN[name]}
            self._queues.remember(await self._client.create(QUEUES, body))

    def _report(self, queue: Queue, command: Command, refusal: str) -> None:
        reason = command.action if command.action in (OPEN_QUEUE, CLOSE_QUEUE) else "CommandIgnored"
        if refusal:
            self._events.warning(QUEUES, queue, reason, refusal)
        else:
            self._events.normal(QUEUES, queue, reason, f"The queue is now {queue.state}")


def register(runtime: Runtime) -> None:
    runtime.add_worker(QueueController(runtime).run)
