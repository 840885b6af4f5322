"""Writes each PodGroup's phase at once and its counts later.

While calls to the API server are piling up, `Inqueue` is written first.
"""

import time

from controllers.pacing import Coalescer, revisit
from controllers.podgroup.plan import plan
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.podgroup import POD_GROUPS, GroupPhase, PodGroup
from pyroclast.kube.deferral import Deferral
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime


class PodGroupController:
    def __init__(self, runtime: Runtime) -> None:
        self._client = runtime.client
        self._work = WorkQueue("podgroups")
        self._counts = Coalescer(1.0, Deferral(runtime.client.rushed, self._work.add))
        self._sizes: dict[str, int] = {}
        self._groups = runtime.informer(POD_GROUPS)
        self._groups.subscribe(self._group_changed)
        pods = runtime.informer(PODS)
        self._members = pods.index(lambda pod: pod.group_key)
        pods.subscribe(self._pod_changed)

    async def run(self) -> None:
        await self._work.run(self._reconcile, workers=16)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if group := new or old:
            self._work.add(group.key)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and new and _standing(old) == _standing(new):
            return
        for key in {pod.group_key for pod in (old, new) if pod}:
            if key:
                revisit(self._work, key, self._sizes.get(key, 0))

    async def _reconcile(self, key: str) -> float | None:
        group = self._groups.get(key)
        if group is None or group.metadata.deletion_timestamp:
            self._sizes.pop(key, None)
            self._counts.settle(key)
            return None
        pods = self._members[key]
        self._sizes[key] = len(pods)
        if change := plan(group, pods):
            phase = change.get("phase")
            minor = phase in (None, GroupPhase.RUNNING, GroupPhase.COMPLETED)
            if minor and (wait := self._counts.wait(key, time.time(), prompt=bool(phase))):
                return wait
            self._groups.remember(await self._client.patch(POD_GROUPS, group, {"status": change}))
        self._counts.settle(key)
        return None


def _standing(pod: Pod) -> object:
    return pod.group_key, pod.spec.node_name, pod.status.phase


def register(runtime: Runtime) -> None:
    runtime.add_worker(PodGroupController(runtime).run)
