"""Copies the newest ColocationConfiguration that selects a pod into that pod's annotations."""

from collections.abc import Sequence

import msgspec

from pyroclast.api.colocation import (
    COLOCATION_CONFIGURATIONS,
    CONFIG,
    CONFIG_NAME,
    ColocationConfiguration,
    PodSettings,
)
from pyroclast.api.meta import split_key
from pyroclast.api.pod import PODS, Pod
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime


def plan(pod: Pod, configurations: Sequence[ColocationConfiguration]) -> dict[str, str | None]:
    """The annotations to change. None removes one."""
    annotations = pod.metadata.annotations
    matching = [
        each
        for each in configurations
        if each.spec.selector is not None and each.spec.selector.matches(pod.metadata.labels)
    ]
    wanted: dict[str, str | None] = {}
    if matching:
        newest = max(matching, key=lambda each: (each.metadata.created, each.metadata.name))
        settings = msgspec.json.encode(PodSettings(newest.spec.memory_qos)).decode()
        wanted = {CONFIG_NAME: newest.metadata.name, CONFIG: settings}
    elif CONFIG_NAME in annotations:
        wanted = {CONFIG_NAME: None, CONFIG: "{}"}
    return {key: value for key, value in wanted.items() if annotations.get(key) != value}


class ColocationController:
    """A key is a pod's, or `namespace/` for all the pods there."""

    def __init__(self, runtime: Runtime) -> None:
        self._client = runtime.client
        self._work = WorkQueue("colocation")
        self._pods = runtime.informer(PODS)
        configurations = runtime.informer(COLOCATION_CONFIGURATIONS)
        self._any = configurations.objects
        self._in_namespace = configurations.index(lambda each: each.metadata.namespace)
        configurations.subscribe(self._configuration_changed)
        self._pods.subscribe(self._pod_changed)

    async def run(self) -> None:
        await self._work.run(self._reconcile, workers=4)

    def _configuration_changed(
        self, old: ColocationConfiguration | None, new: ColocationConfiguration | None
    ) -> None:
        if changed := new or old:
            self._work.add(f"{changed.metadata.namespace}/")

    def _pod_changed(self, _: Pod | None, pod: Pod | None) -> None:
        if pod and (self._any or CONFIG_NAME in pod.metadata.annotations):
            self._work.add(pod.key)

    async def _reconcile(self, key: str) -> None:
        namespace, name = split_key(key)
        if not name:
            for each in self._pods.objects:
                if each.startswith(key):
                    self._work.add(each)
            return
        pod = self._pods.get(key)
        if pod and not pod.finished and (change := plan(pod, self._in_namespace[namespace])):
            body = {"metadata": {"annotations": change}}
            self._pods.remember(await self._client.patch(PODS, pod, body))


def register(runtime: Runtime) -> None:
    runtime.add_worker(ColocationController(runtime).run)
