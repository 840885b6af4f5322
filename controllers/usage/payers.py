"""Works out who pays for a pod, and for how much."""

from collections import deque
from typing import Any, NamedTuple

from controllers.job.policies import eviction_spreads
from controllers.usage.claims import Claims, from_device_plugins
from pyroclast.api import names
from pyroclast.api.core import Node
from pyroclast.api.job import JOBS, Job
from pyroclast.api.meta import Object
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import PodGroup
from pyroclast.api.quantity import Amounts, QuantityError
from pyroclast.api.queue import Queue
from pyroclast.api.requests import pod_request
from pyroclast.api.resource_claims import ResourceClaim
from pyroclast.api.resource_slices import ResourceSlice
from pyroclast.api.submitter import NAMESPACE_PREFIX, charged_to
from pyroclast.gpus.shares import NodeGpus, gpus_by_model, node_gpus, slices_of
from pyroclast.usage.record import Charge
from pyroclast.usage.tables import Account

_REMEMBERED = 900
"""Seconds for which a deleted object is remembered, since its pods can outlast it."""
_LONGEST_NAME = 253


class Payer(NamedTuple):
    queue: str
    user: str
    gang: bool = False
    restarts_whole: bool = False
    """Whether its owner may delete the other pods when one is evicted."""


class Payers:
    def __init__(self) -> None:
        self.parents: dict[str, str] = {}
        """Of queues."""
        self._groups: dict[str, Payer] = {}
        self._jobs: dict[str, Payer] = {}
        self._nodes: dict[str, NodeGpus] = {}
        self.claims = Claims()
        self._deleted: deque[tuple[int, dict[str, Any], str, object]] = deque()

    def changed(self, old: Object | None, new: Object | None, now: int) -> None:
        """Take a change to a PodGroup, Job, node, queue, ResourceClaim or ResourceSlice."""
        table: dict[str, Any]
        match each := new or old:
            case PodGroup():
                table, key, gang = self._groups, each.key, each.spec.min_member > 1
                table[key] = Payer(each.queue, charged_to(each.metadata), gang, gang)
            case Job():
                table, key = self._jobs, each.metadata.uid
                if not (isinstance(old, Job) and new and key in table and old.spec == each.spec):
                    user = charged_to(each.metadata)
                    table[key] = Payer(each.queue, user, restarts_whole=eviction_spreads(each))
            case Node():
                table, key, gpus = self._nodes, each.key, node_gpus(each)
                before = table.get(key, gpus).listed  # a pod may still have a GPU that has gone
                table[key] = gpus._replace(listed={**before, **gpus.listed})
            case Queue():
                self.parents[each.key] = each.parent or ""
                return
            case ResourceClaim():
                before_it = old if isinstance(old, ResourceClaim) else None
                self.claims.changed(before_it, each if new else None, now)
                return
            case ResourceSlice():
                self.claims.gpus.changed(each, each if new else None)
                return
            case _:
                return
        if new is None:
            self._deleted.append((now, table, key, table[key]))

    def forget_deleted(self, now: int) -> None:
        self.claims.forget_released(now)
        while self._deleted and self._deleted[0][0] < now - _REMEMBERED:
            _, table, key, last = self._deleted.popleft()
            if table.get(key) is last:
                del table[key]

    def knows(self, pod: Pod) -> bool:
        """Whether the pod's charge is certain. Its watch can be ahead of the others."""
        known = pod.spec.node_name in self._nodes and self.payer(pod) is not None
        return known and self.claims.knows(pod)

    def payer(self, pod: Pod) -> Payer | None:
        group, owner = self._groups.get(pod.group_key or ""), pod.metadata.controller
        job = self._jobs.get(owner.uid) if owner and JOBS.is_target_of(owner) else None
        if group and job:
            return group._replace(restarts_whole=job.restarts_whole)
        return group or job

    def charge(self, pod: Pod) -> Charge:
        """CPU and memory are listed under the pod's GPU model; if it has several, the first."""
        request, node = _request(pod), self._nodes.get(pod.spec.node_name, NodeGpus())
        node = _with_removed_gpus(node, pod)
        gpus = gpus_by_model(pod, node, from_device_plugins(pod, request))
        own, shared = self.claims.of(pod)
        for model, count in own.items():
            gpus[model] = gpus.get(model, 0.0) + count
        listed = gpus or {model: 0.0 for each in shared.values() for model in each}
        return self._by_model(pod, listed, _cpus_and_memory(request))

    def shared_charges(self, pod: Pod) -> dict[str, Charge]:
        """By claim, the GPUs that `charge` leaves out because other pods may have them too."""
        shared = self.claims.of(pod).shared
        return {key: self._by_model(pod, gpus, (0.0, 0.0)) for key, gpus in shared.items()}

    def _by_model(self, pod: Pod, gpus: dict[str, float], rest: tuple[float, float]) -> Charge:
        meta, queue = pod.metadata, pod.stated_queue
        payer = self.payer(pod) or Payer(
            queue if queue and queue in self.parents else names.DEFAULT_QUEUE,
            NAMESPACE_PREFIX + meta.namespace,
        )
        who = payer.queue[:_LONGEST_NAME], payer.user[:_LONGEST_NAME], meta.namespace
        return tuple(
            (Account(*who, model[:_LONGEST_NAME]), (count, *(rest if at == 0 else (0.0, 0.0))))
            for at, (model, count) in enumerate(sorted(gpus.items()) or [("", 0.0)])
        )


def _with_removed_gpus(node: NodeGpus, pod: Pod) -> NodeGpus:
    """A GPU that went before this leader saw it is taken to be like the node's others, if they
    are all alike."""
    if len({(gpu.model, gpu.memory) for gpu in node.listed.values()}) != 1:
        return node
    other = next(iter(node.listed.values()))
    removed = {part.uuid: other for part in slices_of(pod) if part.uuid not in node.listed}
    return node._replace(listed={**node.listed, **removed}) if removed else node


def cpus_and_memory(pod: Pod) -> tuple[float, float]:
    return _cpus_and_memory(_request(pod))


def _cpus_and_memory(request: Amounts) -> tuple[float, float]:
    return request.get("cpu", 0) / 1000, request.get("memory", 0) / 2**30


def _request(pod: Pod) -> Amounts:
    try:
        return pod_request(pod.spec, pod.status)
    except QuantityError:
        return {}
