"""Running gangs that fill every GPU, laid out without a scheduler so that it is quick."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.busy.workload import (
    GPU_MEMORY,
    GPUS_PER_NODE,
    NODES_PER_RACK,
    SLICES,
    Gang,
    Workload,
)


class Placement(NamedTuple):
    """Where one pod runs, by the indexes of its node and of its GPUs there."""

    node: int
    gpus: range


def racks(nodes: int) -> list[range]:
    return [range(at, min(at + NODES_PER_RACK, nodes)) for at in range(0, nodes, NODES_PER_RACK)]


def fill(workload: Workload) -> Iterator[tuple[Gang, list[Placement]]]:
    """Each gang stays within a rack, and belongs to the queue that holds least so far."""
    held = [(0.0, queue) for queue in sorted(workload.queues)]
    for rack in racks(workload.nodes):
        for gang, placements in _fill_rack(workload, rack):
            gpus, queue = held[0]
            heapq.heapreplace(held, (gpus + gang.total_gpus, queue))
            yield gang._replace(queue=queue), placements


def _fill_rack(workload: Workload, rack: range) -> Iterator[tuple[Gang, list[Placement]]]:
    """A gang is cut down to what the rack has left."""
    free = dict.fromkeys(rack, GPUS_PER_NODE)
    while most := max(free.values()):
        gang = workload.gang()
        gpus = min(gang.gpus, most)
        placements: list[Placement] = []
        for node in rack:
            while free[node] >= gpus and len(placements) < gang.pods:
                placements.append(Placement(node, range(free[node] - gpus, free[node])))
                free[node] -= gpus
                if workload.scenario.anti_affinity:
                    break
        for sharer in _sharing(workload, gang):
            yield sharer._replace(pods=len(placements), gpus=gpus), placements


def _sharing(workload: Workload, gang: Gang) -> Iterator[Gang]:
    """The gang, and as many more as it takes for their slices to add up to a whole GPU."""
    left = GPU_MEMORY
    while left - gang.gpu_memory >= SLICES[0]:
        yield gang
        left -= gang.gpu_memory
        gang = workload.gang()
    yield gang._replace(gpu_memory=left)
