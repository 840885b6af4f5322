"""gpu-share and gpu-number as a `DeviceKind`. That Protocol says what each method does.

The GPUs are kept in `cluster.cards`, beside vGPU's, so policies, limits and metrics cover them.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from pyroclast.api.core import Node
from pyroclast.api.pod import Pod
from pyroclast.api.quantity import Amounts
from pyroclast.gpus import gpu_share
from pyroclast.gpus.annotations import AnnotationError, Assignment, DevicePlugin, Slice
from pyroclast.gpus.gpu_share import BY_MEMORY, BY_NUMBER, INDEX, MEMORY, NUMBER, SERVED
from scheduler.arrays import Ints
from scheduler.devices.gpu_share.requests import index_request
from scheduler.devices.kind import Parsed, PodShape, Usage, Warn
from scheduler.devices.vgpu.binding import GpuHandshake, bind_writes
from scheduler.devices.vgpu.cards import unreadable
from scheduler.devices.vgpu.choice import GpuScorer
from scheduler.devices.vgpu.cordons import GpuCordons
from scheduler.devices.vgpu.kind import ClusterGpus, Member
from scheduler.devices.vgpu.ledger import GpuLedger
from scheduler.devices.vgpu.requests import CardRequest, ContainerRequest
from scheduler.devices.vgpu.settings import Sharing


class LowestIndex:
    """Volcano's choice among the GPUs that fit."""

    def __init__(self, ledger: GpuLedger) -> None:
        self._ledger = ledger

    def score_cards(self, shape: PodShape, ask: ContainerRequest, row: int) -> Sequence[float]:
        return range(len(self._ledger.listed[row]), 0, -1)


class _Handshake(GpuHandshake):
    """The plugin serves the oldest Pending pod of its node that it has not marked as served."""

    def stale(self, pod: Pod) -> Iterator[tuple[str, dict[str, str]]]:
        """A pod that kubelet has admitted stays Pending while its images are pulled."""
        annotations, status = pod.metadata.annotations, pod.status
        unmarked = INDEX in annotations and annotations.get(SERVED, "false") == "false"
        if unmarked and status.phase == "Pending" and status.start_time and not pod.terminating:
            yield pod.spec.node_name, BY_MEMORY.cleared_annotations()


class IndexedGpus(ClusterGpus):
    """It must come after the kind for vGPU, which has the first claim on a node and on a pod."""

    before_bind = staticmethod(bind_writes)

    def __init__(
        self,
        ledger: GpuLedger,
        enabled: Sequence[DevicePlugin],
        sharing: Sharing,
        policy: GpuScorer,
        smallest_gpu: Callable[[DevicePlugin], int],
    ) -> None:
        super().__init__(ledger, enabled, policy, smallest_gpu)
        ledger.add_plugins((BY_MEMORY, BY_NUMBER))
        self.handshake = _Handshake(ledger, enabled, node_lock=sharing.node_lock)
        self.cordons = GpuCordons(ledger)
        self._several_containers = sharing.several_containers
        vgpu = ledger.dialects if sharing.enabled else ()
        self._rivals = [name for p in vgpu for name in (p.number, p.memory, p.percentage)]

    # Reading nodes.

    def node_key(self, node: Node) -> object:
        return node.metadata.annotations.get(gpu_share.UNHEALTHY), self.cordons.node_key(node)

    def update_node(self, row: int, node: Node | None, offered: Amounts, warn: Warn) -> bool:
        plugin = self._plugin_of(node) if node and not self._is_foreign(row) else None
        try:
            gpus = gpu_share.gpus_on(node) if node and plugin else ()
        except AnnotationError as error:
            warn("BadDeviceAnnotation", f"Its GPUs are out of use: {error}.")
            gpus = ()
        gpus = self.cordons.apply(row, node if gpus else None, gpus, warn)
        return self._register(row, plugin, gpus)

    def _plugin_of(self, node: Node) -> DevicePlugin | None:
        if not gpu_share.count_on(node):
            return None
        if BY_MEMORY in self._plugins and gpu_share.shares_memory(node):
            return BY_MEMORY
        return BY_NUMBER if BY_NUMBER in self._plugins else None

    # Reading pods.

    def pod_key(self, pod: Pod) -> Hashable:
        return None

    def parse(self, pod: Pod, resources: Amounts) -> Parsed | None:
        several = self._several_containers
        request = index_request(pod, resources, self._plugins, several_containers=several)
        if request and (rival := next(filter(resources.get, self._rivals), None)):
            own = request.dialect.memory or NUMBER
            problem = f"it asks for both {own} and {rival}, which different device plugins serve"
            request = replace(request, problem=problem)
        return Parsed(request, request.problem) if request else None

    def note_pod(self, member: Member) -> None:
        """No pod avoids another's GPU here."""

    def read_assignment(self, pod: Pod, request: CardRequest, row: int) -> Assignment | None:
        annotations, (ask,) = pod.metadata.annotations, request.containers
        if INDEX not in annotations and annotations.get(SERVED) != "true":
            return None
        try:
            if len(ids := gpu_share.indexes(annotations.get(INDEX, ""))) < ask.number:
                raise AnnotationError(f"it names {len(ids)} of the pod's {ask.number} GPUs")
        except AnnotationError as error:
            raise unreadable(request.dialect, error) from None
        return self.reread(row, (tuple(Slice(each, ask.memory, ask.cores) for each in ids),))

    def reread(self, row: int, assignment: Assignment) -> Assignment:
        """A pod that has a whole GPU has all of its memory, whatever that now is."""
        sizes = {gpu.uuid: gpu.memory for gpu in self.ledger.listed.get(row, ())}
        whole = (p._replace(memory=sizes.get(p.uuid, 0)) if p.cores else p for p in assignment[0])
        return (tuple(whole),)

    # Charging queues.

    def offered(self, rows: Ints, *, free: bool) -> dict[str, Ints]:
        """Unlike a node's own amounts, these leave out unhealthy and cordoned GPUs."""
        ledger = self.ledger
        result = ledger.totals_by_node(rows, (BY_MEMORY,), free=free)
        result.pop(BY_MEMORY.cores, None)
        if np.count_nonzero(served := ledger.speaks[rows] == BY_NUMBER.position):
            usable = (ledger.memory[rows] > 0) & ((ledger.tenants[rows] == 0) | (not free))
            result[NUMBER] = usable.sum(axis=1) * served
        return result

    def amounts(self, usage: Usage) -> Amounts:
        memory, cores, _ = usage
        return {MEMORY: memory, NUMBER: cores // 100}

    def least_minimum(self, minimum: Amounts, pods: int) -> Amounts:
        return minimum

    def count(self, minimum: Amounts) -> int:
        return minimum.get(NUMBER, 0)
