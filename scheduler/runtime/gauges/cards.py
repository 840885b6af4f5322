"""Shared GPUs: the whole cluster's, each card's, and each pod's part of a card."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from prometheus_client.core import GaugeMetricFamily

from scheduler.engine.state.cluster import Cluster
from scheduler.runtime.gauges import gauge, labelled

_CARD = ("devID", "NodeName")
_POD = (*_CARD, "podName")

_Series = dict[tuple[str, ...], float]


def families(cluster: Cluster) -> Iterator[GaugeMetricFamily]:
    yield from _in_total(cluster)
    yield from _by_card(cluster)


def _in_total(cluster: Cluster) -> Iterator[GaugeMetricFamily]:
    """Each unit of memory on a healthy card of a schedulable node is in one of four states."""
    cards, rows = cluster.cards, cluster.nodes.schedulable.nonzero()[0]
    memory, shared, full = cards.memory[rows], cards.tenants[rows] > 0, cards.room[rows] <= 0
    free = cards.free_memory[rows].clip(0, memory)
    states = {
        "used": float((memory - free).sum()),
        "idle": float(free[~shared].sum()),
        "partial": float(free[shared & ~full].sum()),
        "stranded": float(free[shared & full].sum()),
    }
    yield gauge("pyroclast_card_memory", "Card memory, as nodes register it.", "state", states)
    yield GaugeMetricFamily(
        "pyroclast_card_fragmentation_ratio",
        "The part of free card memory that lies on cards in use.",
        float(free[shared].sum() / max(1, free.sum())),
    )


def _by_card(cluster: Cluster) -> Iterator[GaugeMetricFamily]:
    """Summed from the pods, since the cards' own totals include room that is only held."""
    names = cluster.nodes.names
    listed = cluster.cards.listed
    limits: _Series = {(c.uuid, names[row]): c.memory for row in listed for c in listed[row]}
    slices, memory, cores = (dict.fromkeys(limits, 0.0) for _ in range(3))
    pod_memory: _Series = defaultdict(float)
    pod_cores: _Series = defaultdict(float)
    for row in listed:
        for member in cluster.on_node.get(row, {}).values():
            for part in chain(*member.assignment):
                if (card := (part.uuid, names[row])) in limits:
                    slices[card] += 1
                    memory[card] += part.memory
                    cores[card] += part.cores
                    pod_memory[*card, member.pod.metadata.name] += part.memory
                    pod_cores[*card, member.pod.metadata.name] += part.cores
    for name, text, labels, values in (
        ("memory_limit", "The card's memory.", _CARD, limits),
        ("shared_number", "Containers that share the card.", _CARD, slices),
        ("allocated_memory", "Memory given to them.", _CARD, memory),
        ("allocated_cores", "Percent of the cores given to them.", _CARD, cores),
        ("memory_allocation_for_a_certain_pod", "Memory given to the pod.", _POD, pod_memory),
        ("core_allocation_for_a_certain_pod", "Percent of cores given to it.", _POD, pod_cores),
    ):
        yield labelled(f"volcano_vgpu_device_{name}", text, labels, values)
