"""One process that plays kubelet for every node labelled as simulated, and for no other."""

import asyncio
import logging
import math
import time
from dataclasses import replace

from pyroclast.api.core import NODES, Node
from pyroclast.api.meta import Json, to_json
from pyroclast.api.pod import PODS, Pod
from pyroclast.kube.informer import Informer
from pyroclast.kube.workqueue import WorkQueue
from pyroclast.process.runtime import Runtime
from sandbox.nodes import keys, status
from sandbox.nodes.admission import Admission, Refusal
from sandbox.nodes.lifecycle import Clock, next_step
from sandbox.nodes.script import Script, ScriptError, read_script

log = logging.getLogger(__name__)

_WORKERS = 16
_CLAIMS_READ_EVERY = 1.0


class Kubelet:
    """A node admits its pods one at a time, oldest first. After that each runs on its own."""

    def __init__(self, runtime: Runtime) -> None:
        self._client = runtime.client
        self._nodes = runtime.informer(NODES, labelSelector=f"{keys.SIMULATED}=true")
        self._pods = Informer(self._client, PODS)
        self._unfinished = self._pods.index(
            lambda pod: None if pod.finished and not pod.terminating else pod.spec.node_name or None
        )
        self._admission = Admission(self._client, self._pods)
        self._any_node = asyncio.Event()
        self._registrations = WorkQueue("registrations")
        self._arrivals = WorkQueue("arrivals")
        self._steps = WorkQueue("steps")
        self._clocks: dict[str, Clock] = {}
        self._refusals: dict[str, Refusal] = {}
        self._nodes.subscribe(self._node_changed)
        self._pods.subscribe(self._pod_changed)
        runtime.add_worker(self._run)

    async def _run(self) -> None:
        await self._any_node.wait()  # until then, watching pods would only slow a benchmark
        async with asyncio.TaskGroup() as group:
            group.create_task(self._pods.run())
            group.create_task(self._registrations.run(self._register, _WORKERS))
            group.create_task(self._arrivals.run(self._admit_next, _WORKERS))
            group.create_task(self._steps.run(self._step, _WORKERS))

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new is None:
            return
        self._any_node.set()
        if old is None:
            # Wait a moment, as the node's creator may be about to remove the not-ready taint
            # itself.
            self._registrations.add_after(new.key, 0.5)
        if not _serves(old):
            self._arrivals.add(new.key)
            for pod in self._unfinished[new.key]:
                self._steps.add(pod.key)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is None and old is not None:
            self._clocks.pop(old.metadata.uid, None)
            self._refusals.pop(old.metadata.uid, None)
        elif new is not None and self._nodes.get(new.spec.node_name):
            if self._awaits_admission(new):
                self._arrivals.add(new.spec.node_name)
            else:
                self._steps.add(new.key)

    async def _register(self, name: str) -> None:
        """Lift the taint of a new node that is ready, as the node-lifecycle controller would."""
        node = self._nodes.get(name)
        if node and any((c.type, c.status) == ("Ready", "True") for c in node.status.conditions):
            kept = [to_json(each) for each in node.spec.taints if each.key != keys.NOT_READY_TAINT]
            if len(kept) < len(node.spec.taints):
                await self._client.patch(NODES, node, {"spec": {"taints": kept}}, unchanged=True)

    def _admitted(self, pod: Pod) -> bool:
        if pod.metadata.uid in self._refusals:
            return False
        begun = pod.status.start_time is not None or pod.status.phase != "Pending"
        return begun or pod.metadata.uid in self._clocks

    def _awaits_admission(self, pod: Pod) -> bool:
        return not (self._admitted(pod) or pod.terminating or pod.metadata.uid in self._refusals)

    async def _admit_next(self, name: str) -> float | None:
        waiting = [pod for pod in self._unfinished[name] if self._awaits_admission(pod)]
        if not waiting or not _serves(self._nodes.get(name)):
            return None
        oldest = min(waiting, key=lambda each: (each.metadata.created, each.key))
        # A lock, pause or refusal written just before the bind may not have reached our watch.
        node = await self._client.get(NODES, "", name)
        if node is None or not _serves(node):
            return 0.5
        pod = self._pods.get(oldest.key)
        if not pod or pod.metadata.uid != oldest.metadata.uid or not self._awaits_admission(pod):
            return 0
        here = [each for each in self._unfinished[name] if not each.finished]
        if refusal := await self._admission.judge(node, pod, filter(self._admitted, here)):
            self._refusals[pod.metadata.uid] = refusal
        else:
            self._clocks[pod.metadata.uid] = Clock.of(pod, time.time())
        self._steps.add(pod.key)
        self._arrivals.add(name)
        return None

    async def _step(self, key: str) -> float | None:
        pod = self._pods.get(key)
        if not (pod and (node := self._nodes.get(pod.spec.node_name)) and _serves(node)):
            return None
        now = time.time()
        if not pod.finished and (refusal := self._refusals.get(pod.metadata.uid)):
            await self._write(pod, {"status": status.refused(*refusal, now)})
            return None
        if self._awaits_admission(pod):
            return None
        clock = self._clocks.setdefault(pod.metadata.uid, Clock.of(pod, now))
        if pod.terminating:
            clock.deleted = clock.deleted or now
        script, held = _script(pod), False
        if pod.status.phase == "Pending" and pod.has_claims and not pod.terminating:
            held = not await self._admission.prepare_claims(node, pod)
            if self._pods.get(key) is not pod:
                return 0
            script = replace(script, start_after=math.inf) if held else script
        step = next_step(pod, script, clock, now)
        if step.remove:
            await self._client.delete(PODS, pod, gracePeriodSeconds=0)
        elif step.status:
            obeyed = script.exit_now is not None and pod.status.phase == "Running"
            annotations = {keys.EXIT_NOW: None} if obeyed else {}
            await self._write(
                pod, {"metadata": {"annotations": annotations}, "status": step.status}
            )
            clock.started = now
        return _CLAIMS_READ_EVERY if held else step.wait

    async def _write(self, pod: Pod, body: Json) -> None:
        self._pods.remember(
            await self._client.patch(
                PODS, pod, body, sub="status", kind="strategic-merge", unchanged=True
            )
        )


def _serves(node: Node | None) -> bool:
    return node is not None and keys.PAUSED not in node.metadata.annotations


def _script(pod: Pod) -> Script:
    try:
        return read_script(pod)
    except ScriptError as error:
        if not pod.finished:
            log.warning("annotations ignored", extra={"pod": pod.key, "error": str(error)})
        return Script()
