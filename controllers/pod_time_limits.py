"""Applies a queue's time limit to pods that belong to no Job, such as those of operators.

Each gets an `activeDeadlineSeconds`, which kubelet enforces. Nobody can raise that again, so it is
set only once the pod has a node.
"""

import contextlib
import math
import time

from controllers.job.job_pods import by_slot
from pyroclast.api.duration import short_duration
from pyroclast.api.job import JOBS
from pyroclast.api.meta import object_key
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.podgroup import POD_GROUPS, PodGroup
from pyroclast.api.queue import QUEUES, Queue, time_limit
from pyroclast.kube.errors import NotFoundError
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime

_LONGEST = 2**31 - 1


def deadline_for(pod: Pod, limit: float, now: float) -> int | None:
    """The deadline that leaves the pod at most `limit` from now; None if it has that already."""
    age = max(0, now - pod.status.start_time.timestamp()) if pod.status.start_time else 0
    wanted = min(math.ceil(age) + math.ceil(limit), _LONGEST)
    return (
        None if pod.finished or (pod.spec.active_deadline_seconds or math.inf) <= wanted else wanted
    )


class PodTimeLimits:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._work = WorkQueue("pod-time-limits")
        self._limited: set[str] = set()
        """The queues that set a limit."""
        self._queues, self._groups = runtime.informer(QUEUES), runtime.informer(POD_GROUPS)
        self._jobs, self._pods = runtime.informer(JOBS), runtime.informer(PODS)
        self._members = self._pods.index(lambda pod: pod.group_key)
        self._queues.subscribe(self._queue_changed)
        self._groups.subscribe(self._group_changed)
        self._pods.subscribe(self._pod_changed)

    async def run(self) -> None:
        await self._work.run(self._reconcile, workers=4)

    def _queue_changed(self, old: Queue | None, new: Queue | None) -> None:
        if new and new.policy.max_run_time:
            self._limited.add(new.key)
        elif old:
            self._limited.discard(old.key)
        if self._limited and new and not (old and old.has_time_limit_of(new)):
            for pod in self._pods.objects.values():
                self._pod_changed(None, pod)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if self._limited and new and not (old and old.queue == new.queue):
            for pod in self._members[new.key]:
                self._pod_changed(None, pod)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not (self._limited and new and new.group_key and new.spec.node_name):
            return
        if not (old and old.group_key == new.group_key and old.spec.node_name):
            self._work.add(new.key)

    async def _reconcile(self, key: str) -> None:
        pod = self._pods.get(key)
        group = self._groups.get(pod.group_key or "") if pod else None
        if pod is None or group is None or self._is_someone_elses(pod):
            return
        limit = time_limit(self._queues.objects, group.queue)
        if limit and (seconds := deadline_for(pod, limit, time.time())):
            with contextlib.suppress(NotFoundError):
                body = {"spec": {"activeDeadlineSeconds": seconds}}
                self._pods.remember(await self._runtime.client.patch(PODS, pod, body))
                message = (
                    f"It has {short_duration(limit)} to run, the limit of queue {group.queue}."
                )
                self._runtime.events.normal(PODS, pod, "TimeLimit", message)

    def _is_someone_elses(self, pod: Pod) -> bool:
        """Whether it names another scheduler, or the Job controller will end it with its Job."""
        if pod.spec.scheduler_name not in self._runtime.options.scheduler_names:
            return True
        owner = pod.metadata.controller
        job = self._jobs.get(object_key(pod.metadata.namespace, owner.name)) if owner else None
        if job is None or owner is None or job.metadata.uid != owner.uid:
            return False
        own_group = pod.group_key in (object_key(job.metadata.namespace, job.group_name), job.key)
        return own_group and bool(by_slot(job, [pod]))


def register(runtime: Runtime) -> None:
    runtime.add_worker(PodTimeLimits(runtime).run)
