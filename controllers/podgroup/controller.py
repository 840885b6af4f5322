"""Writes each PodGroup's phase at once and its counts later.

In a rush, only the `Inqueue` that pods may be waiting for is written at once.
"""

import time
from collections.abc import Sequence

from controllers.pacing import Coalescer, revisit
from controllers.podgroup.makers import makers, never_done
from controllers.podgroup.plan import can_wait, plan
from controllers.workload.owners import BATCH_JOBS, Owner
from controllers.workload.plan import group_key_for
from pyroclast.api.meta import OwnerReference, object_key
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
        self._of_batch_job = pods.index(_batch_job_uid)
        pods.subscribe(self._pod_changed)
        self._batch_jobs = runtime.informer(BATCH_JOBS)
        self._batch_jobs.subscribe(self._batch_job_changed)

    async def run(self) -> None:
        await self._work.run(self._reconcile, workers=16)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if group := new or old:
            self._work.add(group.key)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and new and _standing(old) == _standing(new):
            return
        if old and new and new.group_key and new.spec.node_name != old.spec.node_name:
            self._client.rush.note()  # the scheduler is binding pods
        for key in {pod.group_key for pod in (old, new) if pod}:
            if key:
                revisit(self._work, key, self._sizes.get(key, 0))

    def _batch_job_changed(self, old: Owner | None, new: Owner | None) -> None:
        job = new or old
        if job and (new is None or new.finished != bool(old and old.finished)):
            keys = {pod.group_key for pod in self._of_batch_job[job.metadata.uid]}
            for key in filter(None, keys | {group_key_for(job)}):
                self._work.add(key)

    async def _reconcile(self, key: str) -> float | None:
        group = self._groups.get(key)
        if group is None or group.metadata.deletion_timestamp:
            self._sizes.pop(key, None)
            self._counts.settle(key)
            return None
        pods = self._members[key]
        self._sizes[key] = len(pods)
        if change := plan(group, pods, await self._more_pods(group, pods)):
            minor, prompt = can_wait(change, pods), "phase" in change
            if minor and (wait := self._counts.wait(key, time.time(), prompt=prompt)):
                return wait
            self._groups.remember(await self._client.patch(POD_GROUPS, group, {"status": change}))
            if change.get("phase") == GroupPhase.INQUEUE:
                return 0  # if `Running` is next, it has already been held back long enough
        self._counts.settle(key)
        return None

    async def _more_pods(self, group: PodGroup, pods: Sequence[Pod]) -> bool | None:
        """Whether the group will get more pods. Only some kinds of owner tell."""
        if not all(pod.finished for pod in pods):
            return None
        owners = makers(group, pods)
        if any(map(never_done, owners)):
            return True
        jobs = [owner for owner in owners if BATCH_JOBS.is_target_of(owner)]
        for job in jobs:
            if await self._goes_on(group.metadata.namespace, job):
                return True
        # A group that belongs to no such Job may be waiting for the pods of another.
        own = group.metadata.controller
        return False if own and BATCH_JOBS.is_target_of(own) else None

    async def _goes_on(self, namespace: str, named: OwnerReference) -> bool:
        job = self._batch_jobs.get(object_key(namespace, named.name))
        if job is None or job.metadata.uid != named.uid:  # deleted, or not in the cache yet
            job = await self._client.get(BATCH_JOBS, namespace, named.name)
        return job is not None and job.metadata.uid == named.uid and not job.finished


def _batch_job_uid(pod: Pod) -> str | None:
    owner = pod.metadata.controller if pod.group_key else None
    return owner.uid if owner and BATCH_JOBS.is_target_of(owner) else None


def _standing(pod: Pod) -> object:
    return pod.group_key, pod.spec.node_name, pod.status.phase


def register(runtime: Runtime) -> None:
    runtime.add_worker(PodGroupController(runtime).run)
