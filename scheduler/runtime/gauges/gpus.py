"""Shared GPUs: the cluster's totals, each GPU, and each pod's slice of a GPU."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import attrgetter

from prometheus_client.core import GaugeMetricFamily

from pyroclast.gpus.annotations import Assignment, Gpu, Slice
from scheduler.engine.state.cluster import Cluster
from scheduler.runtime.gauges.families import Series, gauge, lazy_gauge

_GPU = ("devID", "NodeName")
_POD = (*_GPU, "podName")

_Measure = Callable[[Slice], int]


@dataclass(frozen=True, slots=True)
class _Node:
    """A copy of what the metrics need to know of one node."""

    name: str
    gpus: tuple[Gpu, ...]
    pods: list[tuple[str, Assignment]]

    def slices(self) -> list[tuple[str, Slice]]:
        """Each slice with its pod's name, unless the node no longer lists its GPU."""
        listed = {gpu.uuid for gpu in self.gpus}
        return [
            (pod, part)
            for pod, assignment in self.pods
            for part in chain(*assignment)
            if part.uuid in listed
        ]


def families(cluster: Cluster) -> Iterator[GaugeMetricFamily]:
    yield from _totals(cluster)
    yield from _by_gpu(_copy(cluster))


def _totals(cluster: Cluster) -> Iterator[GaugeMetricFamily]:
    """Each unit of memory on a healthy GPU of a schedulable node is in one of four states."""
    gpus, rows = cluster.cards, cluster.nodes.schedulable.nonzero()[0]
    memory, shared, full = gpus.memory[rows], gpus.tenants[rows] > 0, gpus.room[rows] <= 0
    free = gpus.free_memory[rows].clip(0, memory)
    states = {
        "used": float((memory - free).sum()),
        "idle": float(free[~shared].sum()),
        "partial": float(free[shared & ~full].sum()),
        "stranded": float(free[shared & full].sum()),
    }
    yield gauge(
        "pyroclast_card_memory",
        "Shared GPUs' memory, normally in MiB. It is used, idle (on empty GPUs), "
        "partial (on GPUs that can take another pod) or stranded (on those that "
        "cannot).",
        "state",
        states,
    )
    yield GaugeMetricFamily(
        "pyroclast_card_fragmentation_ratio",
        "The fraction of free GPU memory that is on GPUs in use.",
        float(free[shared].sum() / max(1, free.sum())),
    )


def _copy(cluster: Cluster) -> list[_Node]:
    """Use is summed from the pods, because the engine's totals for a GPU include reservations."""
    nodes = []
    for row, gpus in cluster.cards.listed.items():
        members = cluster.on_node.get(row, {}).values()
        pods = [(each.pod.metadata.name, each.assignment) for each in members if each.assignment]
        nodes.append(_Node(cluster.nodes.names[row], gpus, pods))
    return nodes


def _by_gpu(nodes: list[_Node]) -> Iterator[GaugeMetricFamily]:
    prefix = "volcano_vgpu_device"
    yield lazy_gauge(f"{prefix}_memory_limit", "The GPU's memory.", _GPU, partial(_sizes, nodes))
    memory, cores = attrgetter("memory"), attrgetter("cores")
    measure: _Measure
    for name, text, measure in (
        ("shared_number", "Containers that share the GPU.", lambda _: 1),
        ("allocated_memory", "The GPU's memory that is allocated.", memory),
        ("allocated_cores", "The percentage of the GPU's cores that is allocated.", cores),
    ):
        yield lazy_gauge(f"{prefix}_{name}", text, _GPU, partial(_sum_by_gpu, nodes, measure))
    for name, text, measure in (
        ("memory_allocation_for_a_certain_pod", "The GPU's memory that one pod has.", memory),
        (
            "core_allocation_for_a_certain_pod",
            "The percentage of the GPU's cores that one pod has.",
            cores,
        ),
    ):
        yield lazy_gauge(f"{prefix}_{name}", text, _POD, partial(_sum_by_pod, nodes, measure))


def _sizes(nodes: list[_Node]) -> Series:
    return {(gpu.uuid, node.name): gpu.memory for node in nodes for gpu in node.gpus}


def _sum_by_gpu(nodes: list[_Node], measure: _Measure) -> Series:
    sums = dict.fromkeys(_sizes(nodes), 0.0)
    for node in nodes:
        for _, part in node.slices():
            sums[part.uuid, node.name] += measure(part)
    return sums


def _sum_by_pod(nodes: list[_Node], measure: _Measure) -> Series:
    sums: Series = defaultdict(float)
    for node in nodes:
        for pod, part in node.slices():
            sums[part.uuid, node.name, pod] += measure(part)
    return sums
