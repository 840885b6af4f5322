"""Finds Jobs with a pod that holds a node, but that kubelet fails to start again and again.

A pod's status cannot tell: it shows no volume that fails to mount, and it still shows the last
failed pull while a download is under way. So kubelet's events are read, and only once a pod has
had its node for as long as the Job allows.
"""

import random
import time
from collections.abc import Callable, Sequence
from datetime import datetime

from controllers.job.problem import Notice
from pyroclast.api import names
from pyroclast.api.core import Event
from pyroclast.api.duration import short_duration
from pyroclast.api.job import START_FAILED, Job
from pyroclast.api.meta import Resource
from pyroclast.api.pod import Pod
from pyroclast.api.run_times import estimated_seconds
from pyroclast.kube.client import Client
from pyroclast.kube.workqueue import WorkQueue

_ERRORS = frozenset({"Failed", "InspectFailed", "ErrImageNeverPull"}) | {
    "FailedMount",
    "FailedAttachVolume",
    "FailedCreatePodSandBox",
}
_PROGRESS = ("Pulling", "Started")
_LONGEST_RETRY = 150
"""Seconds. Kubelet repeats an error sooner than this, so a longer gap was spent on a download."""
_BETWEEN_LOOKS = 60
_PODS_IN_A_LOOK = 4
_LONGEST_CAUSE = 800


class RepeatedEvent(Event):
    first_timestamp: datetime | None = None
    last_timestamp: datetime | None = None

    @property
    def last(self) -> float:
        return self.last_timestamp.timestamp() if self.last_timestamp else 0

    @property
    def lasted(self) -> float:
        span = self.last - self.first_timestamp.timestamp() if self.first_timestamp else 0
        return min(span, (self.count - 1) * _LONGEST_RETRY)

    @property
    def is_error(self) -> bool:
        """Kubelet limits a pod's events, and those of a back-off may be the only ones it sends."""
        return self.reason in _ERRORS or (self.reason == "BackOff" and "pulling" in self.message)


_EVENTS = Resource("v1", "Event", "events", RepeatedEvent)


def lasting_error(pod: Pod, events: Sequence[RepeatedEvent], timeout: float) -> str | None:
    """What kubelet has kept saying for `timeout` seconds, unless it has got further since."""
    progress = max((each.last for each in events if each.reason in _PROGRESS), default=0)
    errors = [e for e in events if e.is_error and e.lasted >= timeout and e.last >= progress]
    if not errors:
        return None
    containers = (*pod.status.init_container_statuses, *pod.status.container_statuses)
    states = filter(None, (each.state.waiting for each in containers))
    shown = next((f"{each.reason}: {each.message}" for each in states if each.message), None)
    return (shown or max(errors, key=lambda each: each.last).message)[:_LONGEST_CAUSE]


def _is_starting(pod: Pod) -> bool:
    return bool(pod.spec.node_name) and pod.status.phase == "Pending" and not pod.terminating


class StartErrors:
    """`pods_of` and `job_at` read the caches. `wake` is called with the key of a Job to fail."""

    def __init__(
        self,
        client: Client,
        job_at: Callable[[str], Job | None],
        pods_of: Callable[[Job], Sequence[Pod]],
        wake: Callable[[str], None],
    ) -> None:
        self._client, self._job_at, self._pods_of, self._wake = client, job_at, pods_of, wake
        self._work = WorkQueue("start-errors", first_retry=5, longest_retry=_BETWEEN_LOOKS)
        self._watched: dict[str, float] = {}
        """By the Job's key, its timeout."""
        self._found: dict[str, tuple[str, Notice]] = {}
        """By the Job's key, the UID of the pod and what to say."""

    async def run(self) -> None:
        await self._work.run(self._look)

    def failure(self, job: Job) -> Notice | None:
        """Why the Job must fail, if it must. Asking also begins to watch its pods."""
        if not (timeout := _timeout(job)):
            return None
        starting = {pod.metadata.uid for pod in self._pods_of(job) if _is_starting(pod)}
        if starting and self._watched.get(job.key) != timeout:
            self._watched[job.key] = timeout
            self._work.add(job.key)
        uid, notice = self._found.get(job.key, ("", None))
        return notice if uid in starting else None

    async def _look(self, key: str) -> float | None:
        self._found.pop(key, None)
        job = self._job_at(key)
        pods = list(filter(_is_starting, self._pods_of(job))) if job else []
        if not (job and pods and (timeout := _timeout(job))):
            self._watched.pop(key, None)
            return None
        since = time.time() - timeout
        late = [p for p in pods if p.status.start_time and p.status.start_time.timestamp() <= since]
        for pod in random.sample(late, min(len(late), _PODS_IN_A_LOOK)):
            about = f"involvedObject.uid={pod.metadata.uid}"
            events = await self._client.list(_EVENTS, pod.metadata.namespace, fieldSelector=about)
            if cause := lasting_error(pod, events, timeout):
                where = f"Pod {pod.metadata.name} could not start on node {pod.spec.node_name}"
                message = f"{where} for {short_duration(timeout)}: {cause}"
                self._found[key] = pod.metadata.uid, Notice(START_FAILED, message)
                self._wake(key)
                break
        return min(max(timeout, 1), _BETWEEN_LOOKS)


def _timeout(job: Job) -> float | None:
    text = job.metadata.annotations.get(names.START_ERROR_TIMEOUT)
    return estimated_seconds(text) if text else None
