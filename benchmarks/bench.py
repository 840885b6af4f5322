"""The engine on a bench: no API server, a clock that stands still, and binds that succeed."""

import time
from itertools import count
from typing import Any

from msgspec.structs import replace

from pyroclast.api import names
from pyroclast.api.meta import Json, Resource, T, moment, parse
from pyroclast.api.pod import PODS, Pod, PodStatus
from pyroclast.api.podgroup import POD_GROUPS, PodGroup
from pyroclast.api.queue import QUEUES
from pyroclast.gpus.annotations import VOLCANO
from scheduler.config.assembly import assemble
from scheduler.engine.decisions import Bind, Evict

_NOW = 1_800_000_000.0
_SERVED = {VOLCANO.to_allocate: "", f"{VOLCANO.prefix}bind-phase": "success"}


class Bench:
    def __init__(self, configuration: str) -> None:
        self.engine = assemble(configuration).engine
        self.evictions = 0
        self.stepping = 0.0
        """The CPU seconds spent in the engine's steps."""
        self._serial = count()
        self.add_queue(names.DEFAULT_QUEUE)

    def make(self, resource: Resource[T], body: Json) -> T:
        """The object as the API server would store it. The engine is not yet told."""
        made = parse(body, resource.model)
        made.metadata.namespace = "default" if resource.namespaced else ""
        made.metadata.uid = f"uid-{next(self._serial)}"
        made.metadata.creation_timestamp = moment(_NOW)
        return made

    def add(self, resource: Resource[Any], body: Json) -> None:
        self.engine.observe(resource, None, self.make(resource, body), _NOW)

    def add_queue(self, name: str, **spec: Any) -> None:
        self.add(QUEUES, {"metadata": {"name": name}, "spec": spec, "status": {"state": "Open"}})

    def gang(self, name: str, size: int, template: Json, **spec: Any) -> tuple[PodGroup, list[Pod]]:
        spec = {"queue": names.DEFAULT_QUEUE, "minMember": size, **spec}
        group = self.make(POD_GROUPS, {"metadata": {"name": name}, "spec": spec})
        annotations = template["metadata"]["annotations"] | {names.GROUP_NAME: name}
        metadata = ({"name": f"{name}-{at}", "annotations": annotations} for at in range(size))
        return group, [self.make(PODS, template | {"metadata": each}) for each in metadata]

    def submit(self, group: PodGroup, pods: list[Pod]) -> None:
        self.engine.observe(POD_GROUPS, None, group, _NOW)
        for pod in pods:
            self.engine.observe(PODS, None, pod, _NOW)

    def withdraw(self, group: PodGroup, pods: list[Pod]) -> None:
        for pod in pods:
            self.engine.observe(PODS, pod, None, _NOW)
        self.engine.observe(POD_GROUPS, group, None, _NOW)

    def settle(self) -> list[Pod]:
        """Step until the engine rests, with evicted pods gone at once. Returns those it bound."""
        started: list[Pod] = []
        while True:
            began = time.process_time()
            outcome = self.engine.step(_NOW)
            self.stepping += time.process_time() - began
            for decision in outcome.decisions:
                if isinstance(decision, Bind):
                    started.append(self._start(decision))
                elif isinstance(decision, Evict):
                    self.evictions += 1
                    self.engine.observe(PODS, decision.pod, None, _NOW)
            if not outcome.decisions and (outcome.due is None or outcome.due > _NOW):
                return started

    def _start(self, bind: Bind) -> Pod:
        pod = bind.pod
        annotations = pod.metadata.annotations | bind.annotations
        if VOLCANO.to_allocate in annotations:
            annotations |= _SERVED
        running = replace(
            pod,
            metadata=replace(pod.metadata, annotations=annotations),
            spec=replace(pod.spec, node_name=bind.node),
            status=PodStatus("Running", start_time=moment(_NOW)),
        )
        self.engine.observe(PODS, pod, running, _NOW)
        return running
