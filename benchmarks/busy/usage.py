"""How many GPUs are in use, counted from the pods and not from the engine's own books."""

from collections import Counter

from benchmarks.audit import CardAudit
from benchmarks.busy.limits import LimitAudit
from benchmarks.busy.workload import GPU_MEMORY, GPUS_PER_NODE, Gang, Workload
from benchmarks.report import BenchmarkError
from pyroclast.api.pod import Pod

_LEAST_BUSY = 0.6
_LEAST_REFILLED = 0.5
_RESERVED_GPUS = 64
"""Reservations rightly keep some GPUs idle. In a short run, those may be all that were freed."""


def check_kept_busy(busy: float, freed: float, refilled: float) -> None:
    """`busy` is a share, and the others count GPUs. Leaving GPUs idle is cheap, but no result."""
    if busy < _LEAST_BUSY:
        raise BenchmarkError(f"only {busy:.0%} of the GPUs were in use")
    if refilled < _LEAST_REFILLED * (freed - _RESERVED_GPUS):
        raise BenchmarkError(f"only {refilled:.0f} of {freed:.0f} freed GPUs were refilled")


class Usage:
    def __init__(self, workload: Workload) -> None:
        self.gpus = 0.0
        self.capacity = workload.nodes * GPUS_PER_NODE
        self._by_node: Counter[str] = Counter()
        self._slices = CardAudit(GPU_MEMORY) if workload.scenario.vgpu else None
        self.limits = LimitAudit()

    def start(self, pod: Pod, gang: Gang) -> None:
        """Raises if the pod overcommits its node or a GPU, or passes a limit."""
        node = pod.spec.node_name
        self.gpus += gang.pod_gpus
        self._by_node[node] += gang.gpus * gang.gpu_memory
        if self._by_node[node] > GPUS_PER_NODE * GPU_MEMORY:
            raise BenchmarkError(f"pod {pod.metadata.name} overcommits the GPUs of {node}")
        if self._slices:
            self._slices.start(pod, gang.gpus, gang.gpu_memory)
        self._count_in_limits(pod, gang, 1)

    def end(self, pod: Pod, gang: Gang) -> None:
        self.gpus -= gang.pod_gpus
        self._by_node[pod.spec.node_name] -= gang.gpus * gang.gpu_memory
        if self._slices:
            self._slices.end(pod)
        self._count_in_limits(pod, gang, -1)

    def _count_in_limits(self, pod: Pod, gang: Gang, sign: int) -> None:
        if gang.user:
            self.limits.count(gang, int(pod.spec.node_name.rpartition("-")[2]), sign)
