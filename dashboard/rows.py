"""What the pages need of each object, worked out once when it changes and not at each request."""

import contextlib
import time
from collections.abc import Mapping

import msgspec

from pyroclast.api import arrays, names
from pyroclast.api.cordons import Cordon, gpu_cordons, quarantine_of
from pyroclast.api.core import Node
from pyroclast.api.job import JOBS, Job, JobPhase
from pyroclast.api.maintenance import Window, schedule_of
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import GroupPhase, PodGroup, Verdict
from pyroclast.api.quantity import Amounts, Quantity, QuantityError, amount
from pyroclast.api.requests import pod_request
from pyroclast.api.waits import Cause
from pyroclast.gpus import gpu_share, nvidia
from pyroclast.gpus.annotations import (
    HAMI,
    VOLCANO,
    AnnotationError,
    Gpu,
    Slice,
)
from pyroclast.gpus.node_plugin import plugin_of, renamed_counts
from pyroclast.gpus.shares import slices_of

CARD_MEMORY = "card-memory"
"""The memory of shared GPUs, under either device plugin."""
WHOLE_CARDS = HAMI.number
"""Also the name under which NVIDIA's own plugin counts unshared GPUs."""

_CAUSES = frozenset(Cause)
_SUSPENSIONS = ("CommandIssued", arrays.HELD)
_DEVICE_PLUGINS = (VOLCANO, HAMI)


class WorkRow(msgspec.Struct):
    """A Job or a PodGroup."""

    namespace: str
    name: str
    phase: str
    queue: str
    priority: str
    running: int
    size: int
    created: float
    reason: str
    """Why it waits, if it does."""
    suspended: bool = False
    """Whether somebody aborted it with a Command, as opposed to one of its policies."""
    pending: int = 0
    """How many of a Job's pods have not started."""
    uid: str = ""
    job: str = ""
    """The Job that made this PodGroup, if one did."""
    progress: str = ""
    """Only an array has one. Its `running`, `pending` and `size` count trials."""
    array: str = ""
    """The array that this Job is a trial of, if it is one."""

    @property
    def waiting(self) -> bool:
        return bool(self.reason) or self.phase in (GroupPhase.PENDING, GroupPhase.INQUEUE)


class PodRow(msgspec.Struct):
    namespace: str
    name: str
    uid: str
    group: str
    job: str
    task: str
    scheduler: str
    node: str
    phase: str
    reason: str
    restarts: int
    created: float
    containers: list[str]
    holds: Amounts
    """The resources that it uses on its node. Empty until it is bound, and once it has finished."""
    slices: list[Slice]
    """Its GPU slices, or those that it had if it has finished."""
    wants: int | None
    """While it waits for GPU slices: the memory of the smallest, or 0 if that is not fixed."""
    array: str = ""
    has_claims: bool = False

    @property
    def unbound(self) -> bool:
        return self.phase == "Pending" and not self.node


class NodeRow(msgspec.Struct):
    name: str
    offers: Amounts
    shared: Amounts
    """Its shared GPUs, counted as queues are charged for them."""
    cards: tuple[Gpu, ...]
    model: str
    """The model of its unshared GPUs."""
    closed: str
    """Why it takes no pods, if so."""
    problem: str
    cordons: dict[str, Cordon] = {}
    """By GPU ID. Those GPUs are not `healthy` in `cards`."""
    maintenance: list[Window] = []
    replicas: int = 1
    """How many of `nvidia.com/gpu` each GPU is offered as, if it is time-sliced."""


def readable_amounts(resources: Mapping[str, Quantity]) -> Amounts:
    """Parse the quantities, leaving out any that is invalid."""
    result = {}
    for resource, quantity in resources.items():
        with contextlib.suppress(QuantityError):
            result[resource] = amount(resource, quantity)
    return result


def job_row(job: Job) -> WorkRow:
    meta, reason = job.metadata, job.status.state.reason
    trials = arrays.progress(job) if arrays.is_array(job) else None
    waits = job.phase == JobPhase.PENDING or (job.phase == JobPhase.RUNNING and trials is not None)
    return WorkRow(
        namespace=meta.namespace,
        name=meta.name,
        phase=job.phase,
        queue=job.queue,
        priority=job.spec.priority_class_name,
        running=job.status.running,
        size=trials.total if trials else job.spec.total_replicas,
        created=meta.created,
        reason=reason if reason in _CAUSES or waits else "",
        suspended=job.phase in (JobPhase.ABORTING, JobPhase.ABORTED) and reason in _SUSPENSIONS,
        pending=job.status.pending,
        progress=str(trials) if trials else "",
        array=meta.labels.get(arrays.NAME, "") if arrays.is_trial(job) else "",
        uid=meta.uid,
    )


def group_row(group: PodGroup) -> WorkRow:
    meta, condition = group.metadata, group.verdict(Verdict.UNSCHEDULABLE)
    return WorkRow(
        namespace=meta.namespace,
        name=meta.name,
        phase=group.phase,
        queue=group.queue,
        priority=group.spec.priority_class_name,
        running=group.status.running,
        size=group.spec.min_member,
        created=meta.created,
        reason=condition.reason if condition and group.phase != GroupPhase.COMPLETED else "",
        uid=meta.uid,
        job=owner.name if (owner := meta.controller) and JOBS.is_target_of(owner) else "",
    )


def pod_row(pod: Pod) -> PodRow:
    meta, spec = pod.metadata, pod.spec
    placed = bool(spec.node_name) and not pod.finished
    slices = slices_of(pod) if spec.node_name else []
    return PodRow(
        namespace=meta.namespace,
        name=meta.name,
        uid=meta.uid,
        group=meta.annotations.get(names.GROUP_NAME, ""),
        job=meta.labels.get(names.JOB_NAME, ""),
        task=meta.annotation_or_label(names.TASK_SPEC) or "",
        scheduler=spec.scheduler_name,
        node=spec.node_name,
        phase="Terminating" if pod.terminating else pod.status.phase,
        reason=_problem(pod),
        restarts=sum(status.restart_count for status in pod.status.container_statuses),
        created=meta.created,
        containers=[each.name for each in (*spec.containers, *spec.init_containers)],
        holds=_allocated(pod, slices) if placed else {},
        slices=slices,
        wants=None if spec.node_name or pod.finished else _wanted_slice(pod),
        array=arrays.array_of_part(meta) or "",
        has_claims=pod.has_claims,
    )


def node_row(node: Node) -> NodeRow:
    meta = node.metadata
    cards: tuple[Gpu, ...] = ()
    problem = ""
    renamed = (each for each, _ in renamed_counts(node, _DEVICE_PLUGINS))
    plugin = plugin_of(node, _DEVICE_PLUGINS) or next(renamed, None)
    offers = readable_amounts(node.status.allocatable)
    if plugin:
        offers.pop(WHOLE_CARDS, None)
        try:
            cards = plugin.cards(meta.annotations[plugin.register])
        except AnnotationError as error:
            problem = f"Annotation {plugin.register} cannot be read: {error}"
    else:
        try:
            cards = _indexed_gpus(node, offers)
        except AnnotationError as error:
            problem = f"Its GPUs are out of use: {error}"
    cordons, schedule = gpu_cordons(node), schedule_of(node, time.time())
    cards = tuple(c._replace(healthy=False) if c.uuid in cordons else c for c in cards)
    healthy = [card for card in cards if card.healthy]
    offers[CARD_MEMORY] = sum(card.memory for card in healthy)
    shared = {}
    if plugin:
        shared[plugin.number] = sum(card.slots for card in healthy)
        shared[plugin.memory] = offers[CARD_MEMORY]
        shared[plugin.cores] = 100 * len(healthy)
    ready = any(each.type == "Ready" and each.status == "True" for each in node.status.conditions)
    closed = "cordoned" if node.spec.unschedulable else "" if ready else "not ready"
    closed = closed or ("" if quarantine_of(node) is None else "quarantined")
    problem = problem or schedule.problem
    model = meta.labels.get("nvidia.com/gpu.product", "")
    return NodeRow(
        meta.name,
        offers,
        shared,
        cards,
        model,
        closed,
        problem,
        cordons,
        schedule.windows,
        nvidia.labels_of(node).replicas,
    )


def _indexed_gpus(node: Node, offers: Amounts) -> tuple[Gpu, ...]:
    """Under gpu-number they are shown like other unshared GPUs, with no memory."""
    cards = gpu_share.gpus_on(node)
    if not cards or gpu_share.shares_memory(node):
        return cards
    offers[WHOLE_CARDS] = offers.get(gpu_share.NUMBER, 0)
    return tuple(card._replace(memory=0) for card in cards)


def _allocated(pod: Pod, slices: list[Slice]) -> Amounts:
    request = pod_request(pod.spec, pod.status)
    indexed = 0 if request.get(gpu_share.MEMORY) else request.get(gpu_share.NUMBER, 0)
    return {
        "cpu": request.get("cpu", 0),
        "memory": request.get("memory", 0),
        CARD_MEMORY: sum(part.memory for part in slices),
        WHOLE_CARDS: indexed or (0 if slices else request.get(WHOLE_CARDS, 0)),
    }


def _wanted_slice(pod: Pod) -> int | None:
    limits = [readable_amounts(each.resources.limits) for each in pod.spec.containers]
    sizes = (
        limit.get(plugin.memory, 0)
        for limit in limits
        for plugin in (*_DEVICE_PLUGINS, gpu_share.BY_MEMORY)
        if limit.get(plugin.number) or limit.get(plugin.memory)
    )
    return min(sizes, default=None)


def _problem(pod: Pod) -> str:
    """What keeps the pod from running, or ended it badly."""
    if pod.status.reason:
        return pod.status.reason
    for status in (*pod.status.init_container_statuses, *pod.status.container_statuses):
        if waiting := status.state.waiting:
            return waiting.reason
        if (ended := status.state.terminated) and ended.exit_code:
            return f"{ended.reason or 'Error'}, exit code {ended.exit_code}"
    return ""
