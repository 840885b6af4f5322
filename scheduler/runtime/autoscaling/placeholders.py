"""Pods that no scheduler binds. They make an autoscaler count what no real pod asks for."""

import contextlib
import socket
import time
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from pyroclast.api.meta import Json, rfc3339
from pyroclast.api.pod import PODS, Pod
from pyroclast.kube.errors import NotFoundError
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime
from scheduler.engine.autoscaling.growth import MOST_PODS
from scheduler.engine.autoscaling.pod_sets import PodSet
from scheduler.engine.decisions import UNSCHEDULABLE
from scheduler.runtime.autoscaling import pod_specs

LABEL = "pyroclast.io/placeholder-of"
"""Its value is the name of the scheduler that made the pod."""
_SCHEDULER_NAME = "pyroclast-placeholder"
_MESSAGE = "This pod never runs. It asks an autoscaler for resources that waiting work needs."


class Placeholders:
    def __init__(self, runtime: Runtime, owner: str) -> None:
        self._client = runtime.client
        self._owner = owner
        self._namespace = runtime.options.lease_namespace
        self._pods = runtime.informer(PODS, self._namespace, labelSelector=f"{LABEL}={owner}")
        self._every_pod = runtime.informer(PODS)
        self._wanted: dict[str, Json] = {}
        """Each one's spec, by its key."""
        self._work = WorkQueue("placeholders")

    async def run(self) -> None:
        self._pods.subscribe(self._pod_changed)
        await self._work.run(self._reconcile, workers=4)

    def want(self, pod_sets: Sequence[PodSet]) -> None:
        """Equal pods have the same names whatever they are for, so few change from time to time."""
        specs, replicas = {}, Counter[str]()
        for each in pod_sets:
            spec = pod_specs.anywhere(each)
            specs[digest := pod_specs.digest(self._owner, spec)] = spec
            replicas[digest] += each.replicas
        every = ((digest, index) for digest, count in replicas.items() for index in range(count))
        self._wanted = {
            f"{self._namespace}/placeholder-{digest}-{index}": specs[digest]
            for digest, index in islice(every, MOST_PODS)
        }
        existing = self._pods.objects.keys()
        for key in (*(existing - self._wanted.keys()), *(self._wanted.keys() - existing)):
            self._work.add(key)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if pod := new or old:
            self._work.add(pod.key)

    async def _reconcile(self, key: str) -> None:
        pod, spec = self._pods.get(key), self._wanted.get(key)
        if spec is None:
            if pod:
                await self._client.delete(PODS, pod)
            return
        if pod is None:
            metadata = self._metadata(key.partition("/")[2])
            body = {"metadata": metadata, "spec": spec | {"schedulerName": _SCHEDULER_NAME}}
            self._pods.remember(await self._client.create(PODS, body))
        elif pod.condition("PodScheduled") is None:
            condition = {"type": "PodScheduled", "status": "False", "reason": UNSCHEDULABLE}
            condition |= {"message": _MESSAGE, "lastTransitionTime": rfc3339(time.time())}
            with contextlib.suppress(NotFoundError):
                body = {"status": {"conditions": [condition]}}
                self._pods.remember(await self._client.patch(PODS, pod, body, sub="status"))

    def _metadata(self, name: str) -> Json:
        """They belong to the scheduler's own pod, so that none outlasts an uninstall."""
        metadata: Json = {"name": name, "namespace": self._namespace}
        if own := self._every_pod.get(f"{self._namespace}/{socket.gethostname()}"):
            owner = PODS.owner_reference(own) | {"controller": False, "blockOwnerDeletion": False}
            metadata["ownerReferences"] = [owner]
        return metadata | {"labels": {LABEL: self._owner}}
