"""Writes conditions and queue status. Writes are coalesced, and binds go ahead of them."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable

from pyroclast.api.job import JOBS
from pyroclast.api.meta import Json, to_json
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS, GroupCondition, GroupPhase, PodGroup, Verdict
from pyroclast.api.quantity import QuantityError, amounts, resource_list
from pyroclast.api.queue import QUEUES
from pyroclast.api.scheduler_state import RESERVED_IDLE_GPUS, SHARES, USERS
from pyroclast.kube.deferral import Deferral
from pyroclast.kube.errors import ConflictError, NotFoundError
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime
from scheduler.engine.loop import Engine
from scheduler.engine.state.queues import is_requested
from scheduler.runtime import conditions, queue_use
from scheduler.runtime.gauges.reserved_gpus import idle_by_purpose
from scheduler.runtime.side_by_side import SideBySide
from scheduler.runtime.store import Store

_REASON_DELAY = 0.3
"""Seconds to wait before writing a pending reason, in case the group starts first."""
_QUEUE_PERIOD = 0.5
_FIGURES_PERIOD = 5.0
_ALL_QUEUES = "all"
_CLEAR_MANAGED_FIELDS: Json = {"managedFields": [{}]}
"""Ends field tracking, which is nearly half of what each write to a PodGroup costs the API server.
Only server-side apply needs it, and that is not used on a PodGroup that a Job owns."""


class Reports:
    def __init__(
        self,
        runtime: Runtime,
        store: Store,
        engine: Callable[[], Awaitable[Engine]],
        side_by_side: SideBySide | None,
        writes_queues: Callable[[], bool],
    ) -> None:
        self._runtime = runtime
        self._store = store
        self._engine = engine
        self._side_by_side = side_by_side
        self._writes_queues = writes_queues
        self._groups = runtime.informer(POD_GROUPS)
        self._pods = runtime.informer(PODS)
        self._queues = runtime.informer(QUEUES)
        self._group_work = WorkQueue("verdicts")
        self._reason_work = WorkQueue("waits")
        self._pod_work = WorkQueue("pod-conditions")
        self._queue_work = WorkQueue("queue-use")
        self._figure_work = WorkQueue("shares")
        self._written_gists: dict[str, str] = {}
        self._use = queue_use.QueueUse()
        self._use_is_pruned = False
        """Whether the Queue CRD is Volcano's, which drops `status.use`."""
        self._deferred_groups = Deferral(runtime.client.rushed, self._group_work.add)
        self._deferred_queues = Deferral(runtime.client.rushed, self._queue_work.add)

    def changed(self, keys: set[str]) -> None:
        """Call this after every step, with the groups whose status may have changed."""
        self._figure_work.add_after(_ALL_QUEUES, _FIGURES_PERIOD)
        for key in keys:
            self._group_work.add(key)
        if keys:
            self._queue_work.add_after(_ALL_QUEUES, _QUEUE_PERIOD)

    async def run(self) -> None:
        self._groups.subscribe(self._on_group_change)
        self._queues.subscribe(lambda *_: self._queue_work.add_after(_ALL_QUEUES, _QUEUE_PERIOD))
        async with asyncio.TaskGroup() as group:
            group.create_task(self._group_work.run(self._write_group, workers=8))
            group.create_task(self._reason_work.run(self._write_reason))
            group.create_task(self._pod_work.run(self._write_pods, workers=2))
            group.create_task(self._figure_work.run(self._write_figures))
            group.create_task(self._queue_work.run(self._write_queues))

    def _on_group_change(self, old: PodGroup | None, new: PodGroup | None) -> None:
        """A client's full update may have wiped the conditions."""
        if old and new:
            sent_back = self._side_by_side and new.phase == GroupPhase.PENDING
            if sent_back or old.status.conditions != new.status.conditions:
                self._group_work.add(new.key)

    async def _write_reason(self, key: str) -> None:
        """Reasons are written one at a time while the client is idle, so they delay no bind."""
        await self._runtime.client.lull(at_most=0.25)
        await self._write_group(key, with_reason=True)

    async def _write_group(self, key: str, *, with_reason: bool = False) -> None:
        engine = await self._engine()
        status, podgroup, now = engine.status(key), self._groups.get(key), time.time()
        if status and status.waiting and (status.wait or key in self._written_gists):
            self._pod_work.add_after(key, _REASON_DELAY)
        else:
            self._written_gists.pop(key, None)
        if status is None or podgroup is None:
            self._deferred_groups.settle(key)
            return
        if self._side_by_side:
            group = engine.cluster.groups[key]
            if not self._side_by_side.may_write_conditions(group, status):
                return
            podgroup = await self._set_inqueue(podgroup) if status.admitted else podgroup
        stored = podgroup.status.conditions
        wanted = conditions.group_conditions(stored, status, now)
        changed = [condition for condition in wanted if condition not in stored]
        if changed and conditions.can_wait(changed, status) and self._deferred_groups.wait(key):
            return
        self._deferred_groups.settle(key)
        if not changed:
            return
        only_a_reason = all(condition.type == Verdict.UNSCHEDULABLE for condition in changed)
        if only_a_reason and status.wait and not with_reason:
            self._reason_work.add_after(key, _REASON_DELAY)
            return
        body: Json = {"status": {"conditions": [to_json(condition) for condition in wanted]}}
        owner, guarded = podgroup.metadata.controller, with_reason
        if owner and JOBS.is_target_of(owner):
            if not stored:
                body["metadata"] = _CLEAR_MANAGED_FIELDS
            if status.admitted and podgroup.phase == GroupPhase.PENDING:
                # The Job's pods wait for this phase. The controllers would need one more write.
                body["status"]["phase"], guarded = GroupPhase.INQUEUE, True
        self._groups.remember(
            await self._runtime.client.patch(POD_GROUPS, podgroup, body, unchanged=guarded)
        )
        self._emit_events(podgroup, changed)

    async def _set_inqueue(self, podgroup: PodGroup) -> PodGroup:
        """Set the phase, which Volcano's controllers wait for before they create pods.

        Volcano's scheduler would set it only if the group fitted on Volcano's own nodes.
        """
        if podgroup.phase == GroupPhase.PENDING:
            body = {"status": {"phase": GroupPhase.INQUEUE}}
            podgroup = await self._runtime.client.patch(POD_GROUPS, podgroup, body, unchanged=True)
            self._groups.remember(podgroup)
        return podgroup

    def _emit_events(self, podgroup: PodGroup, changed: list[GroupCondition]) -> None:
        events = self._runtime.events
        for condition in changed:
            if (condition.type, condition.status) == (Verdict.UNSCHEDULABLE, "True"):
                events.warning(POD_GROUPS, podgroup, "Unschedulable", condition.message)
            elif (condition.type, condition.status) == (Verdict.SCHEDULED, "True"):
                events.normal(POD_GROUPS, podgroup, "Scheduled", "The gang is bound.")

    async def _write_pods(self, key: str) -> None:
        status = (await self._engine()).status(key)
        if status is None:
            return
        if self._side_by_side:
            status = self._side_by_side.status_for_pods(status, self._groups.get(key))
        client, written_gist = self._runtime.client, self._written_gists.get(key)
        for pod in status.waiting:
            change = conditions.pod_status(pod, status, written_gist, time.time())
            if change is None:
                continue
            await client.lull(at_most=0.05)
            member = (await self._engine()).cluster.members.get(pod.metadata.uid)
            if member is None or member.row >= 0 or member.bound:
                continue
            # The version guard keeps a late write from marking a pod that was just bound.
            with contextlib.suppress(NotFoundError):
                body = {"status": change}
                self._pods.remember(
                    await client.patch(
                        PODS, member.pod, body, sub="status", kind="strategic-merge", unchanged=True
                    )
                )
            if status.wait and "conditions" in change:
                self._runtime.events.warning(PODS, pod, "FailedScheduling", status.wait.message())
        if status.wait and status.waiting:
            self._written_gists[key] = status.wait.gist

    async def _write_figures(self, _: str) -> None:
        """Store what the dashboard shows, if it has changed."""
        engine = await self._engine()
        queues = engine.cluster.queues.by_name.values()
        shown = {q.name: {r: v for r, v in q.deserved.items() if is_requested(r)} for q in queues}
        shares = {name: deserved for name, deserved in shown.items() if any(deserved.values())}
        self._store.put(SHARES.record(shares) | RESERVED_IDLE_GPUS.record(idle_by_purpose(engine)))
        self._queue_work.add(_ALL_QUEUES)  # a node's new labels change no group, but may change use
        users = queue_use.largest_users(engine.cluster)
        if users or USERS.key in self._store.records:
            self._store.put(USERS.record(users))
        await self._store.flush()

    async def _write_queues(self, _: str) -> None:
        if self._deferred_queues.wait(_ALL_QUEUES):
            return
        self._deferred_queues.settle(_ALL_QUEUES)
        for name in list(self._queues.objects) if self._writes_queues() else ():
            engine = await self._engine()
            queue, node = self._queues.get(name), engine.cluster.queues.by_name.get(name)
            if queue is None or node is None:
                continue
            allocated, stored = node.allocated(), queue.status.allocated
            use = self._use.of(engine.cluster, node)
            with contextlib.suppress(QuantityError):
                if allocated == amounts(stored) and (
                    self._use_is_pruned or use == queue.status.use
                ):
                    continue
            status: Json = {"allocated": dict.fromkeys(stored) | resource_list(allocated)}
            if use != queue.status.use:
                status["use"] = queue_use.as_patch(use, queue.status.use)
            with contextlib.suppress(NotFoundError, ConflictError):
                body = {"status": status}
                written = await self._runtime.client.patch(QUEUES, queue, body, sub="status")
                self._queues.remember(written)
                if use is not None:
                    self._use_is_pruned = written.status.use is None
