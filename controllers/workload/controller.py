"""Gives plain workloads their PodGroups. The unit of work is the group, not the pod."""

import asyncio
import contextlib
import time
from collections.abc import Sequence

from controllers.pacing import revisit
from controllers.workload.owners import OWNER_KINDS, Owner
from controllers.workload.plan import (
    Observed,
    Plan,
    generated_name,
    group_key_for,
    ignored_settings,
    plan,
)
from pyroclast.api import names
from pyroclast.api.meta import Object, object_key, rfc3339
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.podgroup import POD_GROUPS, PodGroup
from pyroclast.kube.errors import AlreadyExistsError, ApiError, ConflictError, NotFoundError
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime

_BATCH = 64
_REFUSED = "PodGroupError"


class WorkloadController:
    def __init__(self, runtime: Runtime, *, inherit_owner_annotations: bool) -> None:
        self._client = runtime.client
        self._events = runtime.events
        self._served = runtime.options.scheduler_names
        self._inherit = inherit_owner_annotations
        self._work = WorkQueue("workloads", first_retry=0.1, longest_retry=15)
        self._sizes: dict[str, int] = {}
        self._owners: dict[str, Owner] = {}
        self._groups = runtime.informer(POD_GROUPS)
        self._groups.subscribe(self._group_changed)
        self._pods = runtime.informer(PODS)
        self._members = self._pods.index(self._group_of)
        self._pods.subscribe(self._pod_changed)
        for kind in OWNER_KINDS:
            runtime.informer(kind).subscribe(self._owner_changed)

    async def run(self) -> None:
        await self._work.run(self._reconcile, workers=8)

    def _group_of(self, pod: Pod) -> str | None:
        """The key of the group made for `pod`, unless it names another or is not ours."""
        if pod.spec.scheduler_name not in self._served:
            return None
        name = generated_name(pod)
        if (pod.metadata.annotations.get(names.GROUP_NAME) or name) != name:
            return None
        return object_key(pod.metadata.namespace, name)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        for pod in (old, new):
            if pod and (key := self._group_of(pod)):
                revisit(self._work, key, self._sizes.get(key, 0))

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        group = new or old
        if group and not (old and new) and group.metadata.name.startswith("podgroup-"):
            self._work.add(group.key)

    def _owner_changed(self, old: Owner | None, new: Owner | None) -> None:
        if new is None:
            if old:
                del self._owners[group_key_for(old)]
            return
        key = group_key_for(new)
        self._owners[key] = new
        if not old or (old.spec, old.metadata.annotations) != (new.spec, new.metadata.annotations):
            self._work.add(key)

    async def _reconcile(self, key: str) -> None:
        self._sizes.pop(key, None)
        pods, owner = self._members[key], self._owners.get(key)
        if pods:
            self._sizes[key] = len(pods)
        if pods and owner is None and self._groups.get(key) is None:
            owner, gone = await self._fetch_owner(pods[0])
            if gone:
                return
        group = self._groups.get(key)
        steps = plan(Observed(pods, group, owner, self._inherit))
        try:
            await self._write_group(group, steps)
        except (AlreadyExistsError, ConflictError):
            raise
        except ApiError as error:
            await self._explain(pods, f"Its PodGroup was refused: {error}")
            raise
        if steps.create:
            for warning in ignored_settings(pods[0], owner):
                self._events.warning(PODS, pods[0], "SettingIgnored", warning)
        await asyncio.gather(*(self._enrol(pod) for pod in steps.enrol[:_BATCH]))

    async def _fetch_owner(self, pod: Pod) -> tuple[Owner | None, bool]:
        """Read an owner that is not in the cache yet. Also returns whether it has been deleted."""
        named = pod.metadata.controller
        kind = next((kind for kind in OWNER_KINDS if named and kind.is_target_of(named)), None)
        if named is None or kind is None:
            return None, False
        owner = await self._client.get(kind, pod.metadata.namespace, named.name)
        return owner, owner is None or owner.metadata.uid != named.uid

    async def _write_group(self, group: Object | None, steps: Plan) -> None:
        if steps.create:
            self._groups.remember(await self._client.create(POD_GROUPS, steps.create))
        elif group and steps.patch:
            self._groups.remember(await self._client.patch(POD_GROUPS, group, steps.patch))
        elif group and steps.delete:
            await self._client.delete(POD_GROUPS, group)

    async def _enrol(self, pod: Pod) -> None:
        body = {"metadata": {"annotations": {names.GROUP_NAME: generated_name(pod)}}}
        with contextlib.suppress(NotFoundError, ConflictError):
            self._pods.remember(await self._client.patch(PODS, pod, body))

    async def _explain(self, pods: Sequence[Pod], message: str) -> None:
        """Say why on the waiting pods, since there is no group to carry the reason."""
        waiting = [pod for pod in pods if not pod.spec.node_name and not pod.terminating]
        for pod in waiting[:_BATCH]:
            self._events.warning(PODS, pod, _REFUSED, message)
            said = pod.condition("PodScheduled")
            if said is None or (said.reason == _REFUSED and said.message != message):
                condition = {"type": "PodScheduled", "status": "False", "reason": _REFUSED}
                condition |= {"message": message, "lastTransitionTime": rfc3339(time.time())}
                body = {"status": {"conditions": [condition]}}
                written = await self._client.patch(
                    PODS, pod, body, sub="status", kind="strategic-merge", unchanged=True
                )
                self._pods.remember(written)


def register(runtime: Runtime, *, inherit_owner_annotations: bool) -> None:
    controller = WorkloadController(runtime, inherit_owner_annotations=inherit_owner_annotations)
    runtime.add_worker(controller.run)
