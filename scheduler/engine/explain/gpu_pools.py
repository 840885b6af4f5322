"""Answers which GPUs the cluster has, for users who may not read nodes."""

from collections.abc import Generator

from pyroclast.api.gpu_pools import GpuPool, merged
from scheduler.devices.gpu_listing import ListingGpus
from scheduler.engine.state.cluster import Cluster

_NODES_IN_A_PIECE = 200
_KEPT_FOR_EACH_NODE = 0.001
"""Seconds. In a large cluster, a script that submits many Jobs gets the same answer for a while."""


class GpuPools:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._pools: list[GpuPool] = []
        self._kept_until = -1.0

    def current(self) -> Generator[None, None, list[GpuPool]]:
        """Gives None after each piece of the work. The cluster changes in between."""
        cluster = self._cluster
        if cluster.now >= self._kept_until:
            self._pools = yield from self._count()
            self._kept_until = cluster.now + len(cluster.nodes.rows) * _KEPT_FOR_EACH_NODE
        return self._pools

    def _count(self) -> Generator[None, None, list[GpuPool]]:
        nodes, gpus = self._cluster.nodes, self._cluster.whole_gpus
        pools = gpus.installed_plugins()
        kinds = [kind for kind in self._cluster.device_kinds if isinstance(kind, ListingGpus)]
        for first in range(0, nodes.size, _NODES_IN_A_PIECE):
            for row, node in enumerate(nodes.objects[first : first + _NODES_IN_A_PIECE], first):
                if node and nodes.present[row]:
                    # A kind may add resources to a node. It lists those GPUs itself.
                    own = node.status.allocatable.keys() & nodes.allocatable
                    offered = {name: nodes.allocatable[name].item(row) for name in own}
                    free = {name: each.item(row) for name, each in nodes.free.items()}
                    pools += gpus.pools_on(row, node, offered, free)
                    pools += [pool for kind in kinds for pool in kind.gpu_pools(row)]
            pools = merged(pools)
            yield None
        return pools
