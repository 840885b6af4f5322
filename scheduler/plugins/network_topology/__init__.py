"""Keeps a group, and each of its subgroups, within the lowest HyperNode that can take it."""

from collections.abc import Iterable, Sequence
from typing import Any

from pyroclast.api.hypernode import HYPER_NODES, HyperNode
from pyroclast.api.membership import differ
from pyroclast.api.meta import Object, Resource
from pyroclast.api.waits import Wait
from scheduler.arrays import Ints
from scheduler.config.arguments import Arguments
from scheduler.engine.protocols import Cost, Plugin, Settle
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodGroupInfo, PodInfo
from scheduler.plugins.network_topology import obstacles, parts
from scheduler.plugins.network_topology.network import NetworkCache, TierError
from scheduler.plugins.network_topology.packing import Packing
from scheduler.plugins.network_topology.search import Search


class NetworkTopologyAware(Plugin):
    """Keeps a gang within a HyperNode if it asks for that.

    Arguments:
        weight: Multiplies the score of ordinary pods. 0 also turns off the preference for the
            fullest HyperNode.
        hypernode.binpack.cpu: The weight of CPU in how full a HyperNode is.
        hypernode.binpack.memory: The weight of memory.
        hypernode.binpack.resources: Further resources, separated by commas.
        hypernode.binpack.resources.<name>: The weight of such a resource, by default 1.
        hypernode.binpack.normal-pod.enable: Makes every pod prefer nodes in busy HyperNodes. It
            applies only if the plugin is listed.
        hypernode.binpack.normal-pod.fading: How much each tier counts in that score, relative to
            the tier below.
        hypernode.gradient.evict.max-hypernodes: How many HyperNodes are compared before evicting.
    """

    watches = (HYPER_NODES,)

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        self._networks = NetworkCache(cluster)
        self._packing = Packing(cluster, self._networks, arguments)
        compared = arguments.number("hypernode.gradient.evict.max-hypernodes", 8, least=1)
        self._most_compared = int(compared)

    def parts(self) -> Iterable[object]:
        return (self, self._packing) if self._packing.packs_all_pods else (self,)

    def changed(self, resource: Resource[Any], old: Object | None, new: Object | None) -> bool:
        before, after = (each if isinstance(each, HyperNode) else None for each in (old, new))
        if (subject := after or before) is None or not differ(before, after):
            return False
        self._networks.changed.add(subject.key)
        return True

    def arrange(
        self, group: PodGroupInfo, batch: Sequence[PodInfo], settle: Settle, cost: Cost | None
    ) -> bool:
        if (split := _split(group, batch)) is None:
            return settle(batch, None)
        network = self._networks.network()
        search = Search(self.cluster, network, self._packing, settle, cost, self._most_compared)
        try:
            return search.place(*split, None)
        except TierError:
            return False

    def hint_domains(self, group: PodGroupInfo) -> Ints | None:
        topology = group.podgroup.spec.network_topology if group.podgroup else None
        if topology is None:
            return None
        network = self._networks.network()
        try:
            return network.largest_domains(network.limit(topology))
        except TierError:
            return None

    def obstacle(
        self, group: PodGroupInfo, batch: Sequence[PodInfo], settle: Settle
    ) -> Wait | None:
        if (split := _split(group, batch)) is None:
            return None
        network, every = self._networks.network(), [split[0], *split[1]]
        if wait := obstacles.permanent(self.cluster, network, every):
            return wait
        with self.cluster.trial():
            fits_apart = settle(batch, None)
        return obstacles.temporary(self.cluster, network, every) if fits_apart else None


def _split(
    group: PodGroupInfo, batch: Sequence[PodInfo]
) -> tuple[parts.Part, list[parts.Part]] | None:
    """The batch as one part, and split by subgroup if those have limits; None without limits."""
    if group.podgroup is None or not group.podgroup.spec.asks_for_closeness or not batch:
        return None
    spec = group.podgroup.spec
    pieces = parts.pieces(group, spec, batch)
    return parts.of_group(group, spec, batch), pieces if any(p.topology for p in pieces) else []
