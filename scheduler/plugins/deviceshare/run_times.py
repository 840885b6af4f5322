"""Puts a GPU pod with a declared run time on a node that stays busy for as long anyway.

Pods that end together then leave a whole node free, where one long pod would keep it in use.
"""

import math

import numpy as np

from scheduler.arrays import Mask, Scores
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodInfo

_FULL_WEIGHT_AT = 1 / 8
"""A pod smaller than this part of a node counts for less, so that slices still fill their GPUs."""


class RunTimeScores:
    def __init__(self, cluster: Cluster, weight: float) -> None:
        self._cluster = cluster
        self._weight = weight
        self._gpus = cluster.cards.counts
        self._busy_until: Scores = np.zeros(0)
        self._version = 0

    def score_pod(self, member: PodInfo, feasible: Mask) -> Scores | None:
        """Up to the weight, by the part of the pod's run during which the node is busy anyway."""
        if (run_time := member.run_time) is None or not self._uses_gpus(member):
            return None
        cluster = self._cluster
        size = cluster.sizes.in_nodes(cluster.least_charge(member.shape))
        if size >= 1:
            return None
        covered = ((self._refreshed() - cluster.now) / run_time).clip(0, 1)
        scores: Scores = covered * (self._weight * min(1, size / _FULL_WEIGHT_AT))
        return scores

    def _refreshed(self) -> Scores:
        """When each node's last GPU pod will end. Only nodes that have changed are read again."""
        nodes = self._cluster.nodes
        if len(self._busy_until) != nodes.size:
            self._busy_until, self._version = np.zeros(nodes.size), 0
        for row in np.flatnonzero(nodes.changed_at > self._version).tolist():
            self._cluster.pacer.spend(0.05)
            pods = filter(self._uses_gpus, self._cluster.on_node[row].values())
            self._busy_until[row] = max(map(self._end, pods), default=0)
        self._version = nodes.version
        return self._busy_until

    def _end(self, member: PodInfo) -> float:
        """A pod that is being placed has no start time yet."""
        return (member.started or self._cluster.now) + (member.run_time or math.inf)

    def _uses_gpus(self, member: PodInfo) -> bool:
        return bool(member.shape.cards) or not self._gpus.isdisjoint(member.shape.request)
