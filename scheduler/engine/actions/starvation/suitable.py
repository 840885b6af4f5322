"""Which nodes a gang could use once they are empty. Its largest pods decide, not a launcher."""

from collections.abc import Sequence

import numpy as np

from scheduler.engine.placement.placer import Placer
from scheduler.engine.reservations.reservations import Plan, Reservation
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodInfo


class SuitableNodes:
    def __init__(self, cluster: Cluster, placer: Placer) -> None:
        self._cluster = cluster
        self._placer = placer

    def competes(self, batch: Sequence[PodInfo], other: Reservation) -> bool:
        """Whether the batch could use the reserved nodes, and has too few that only it can use."""
        if not (batch and other.plan.placements):
            return False
        pods = self._largest(batch)
        slots = self._placer.slots_if_empty(pods[0])
        if not slots[list(other.reserved.nodes)].any():
            return False
        theirs = self._largest([each.member for each in other.plan.placements])
        return bool(slots[self._placer.slots_if_empty(theirs[0]) == 0].sum() < len(pods))

    def for_each_needed(self, plan: Plan) -> float:
        """How many nodes suit the gang, for each one that it needs."""
        pod = self._largest([each.member for each in plan.placements])[0]
        needed = len({each.row for each in plan.placements if each.shape is pod.shape})
        return int(np.count_nonzero(self._placer.slots_if_empty(pod))) / max(1, needed)

    def _largest(self, batch: Sequence[PodInfo]) -> list[PodInfo]:
        cluster, shapes = self._cluster, dict.fromkeys(member.shape for member in batch)
        shape = max(shapes, key=lambda each: cluster.sizes.in_nodes(cluster.least_charge(each)))
        return [member for member in batch if member.shape is shape]
