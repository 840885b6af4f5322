"""Answers which GPUs the cluster has, for users who may not read nodes."""

from collections.abc import Generator

from pyroclast.api.gpu_pools import GpuPool, merged
from scheduler.engine.state.cluster import Cluster

_NODES_IN_A_PIECE = 200


def gpu_pools(cluster: Cluster) -> Generator[None, None, list[GpuPool]]:
    """Gives None after each piece of the work. The cluster changes in between."""
    nodes, gpus = cluster.nodes, cluster.whole_gpus
    pools = gpus.installed_plugins()
    for first in range(0, nodes.size, _NODES_IN_A_PIECE):
        for row, node in enumerate(nodes.objects[first : first + _NODES_IN_A_PIECE], first):
            if node and nodes.present[row]:
                offered = {name: each.item(row) for name, each in nodes.allocatable.items()}
                free = {name: each.item(row) for name, each in nodes.free.items()}
                pools += gpus.pools_on(row, node, offered, free)
        pools = merged(pools)
        yield None
    return pools
