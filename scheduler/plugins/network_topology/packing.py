"""Filling busy HyperNodes first, so that idle ones stay free for large gangs."""

import numpy as np

from pyroclast.api.hypernode import HYPER_NODES
from pyroclast.api.quantity import Amounts
from scheduler.arrays import Mask, Scores
from scheduler.config.arguments import Arguments
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodInfo
from scheduler.plugins.network_topology.network import Network, NetworkCache

_PREFIX = "hypernode.binpack."


class Packing:
    def __init__(self, cluster: Cluster, networks: NetworkCache, arguments: Arguments) -> None:
        self._cluster = cluster
        self._networks = networks
        self._weight = arguments.number("weight", 1)
        self._weights = {name: arguments.number(_PREFIX + name, 1) for name in ("cpu", "memory")}
        for name in filter(None, map(str.strip, arguments.text(f"{_PREFIX}resources").split(","))):
            self._weights[name] = arguments.number(f"{_PREFIX}resources.{name}", 1)
        self._fading = arguments.number(f"{_PREFIX}normal-pod.fading", 0.8)
        self.packs_all_pods = arguments.flag(f"{_PREFIX}normal-pod.enable", True)

    def fullness(self, network: Network, request: Amounts) -> Scores:
        """From 0 to 1, how full each domain would be of the listed resources that are asked for."""
        nodes = self._cluster.nodes
        full, weights = np.zeros(len(network.domains)), 0.0
        for name, weight in self._weights.items() if self._weight else ():
            if request.get(name) and name in nodes.free:
                offered = np.maximum(network.sums(nodes.allocatable[name]), 1)
                left = network.sums(nodes.free[name]) - float(request[name])
                full += weight * np.clip(1 - left / offered, 0, 1)
                weights += weight
        return full / (weights or 1)

    def score_pod(self, member: PodInfo, feasible: Mask) -> Scores | None:
        """The mean fullness of a node's HyperNodes, with higher tiers weighted less.

        A node outside a tier scores as if that tier were full: using it fragments no HyperNode.
        """
        if not self._cluster.objects(HYPER_NODES):
            return None
        network = self._networks.network()
        if len(network.domains) == 1:
            return None
        idleness = 1 - self.fullness(network, member.shape.request)
        tiers, steps = np.unique(network.tiers, return_inverse=True)
        weights = min(self._fading, 1e3) ** np.minimum(np.arange(len(tiers)), 64)
        weights[-1] = 0  # the whole cluster is the same for every node
        per_domain = idleness * weights[steps] / weights.sum()
        idle = np.bincount(network.rows, np.repeat(per_domain, network.sizes), network.size)
        scores: Scores = 100 * self._weight * (1 - idle.astype(np.float64))
        return scores
