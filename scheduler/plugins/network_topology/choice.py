"""Which network domains to try for a group or subgroup, and in what order.

A domain is a HyperNode or the whole cluster. This module only estimates, and places no pod.
"""

from collections import Counter

import numpy as np

from scheduler.arrays import Ints, Mask
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import total
from scheduler.plugins.network_topology.network import Network
from scheduler.plugins.network_topology.packing import Packing
from scheduler.plugins.network_topology.parts import Part


class Choice:
    """The candidate domains for one group or subgroup, counting only the nodes in `within`."""

    def __init__(self, cluster: Cluster, network: Network, part: Part, within: Mask | None) -> None:
        """Raises `TierError`."""
        self.limit = network.limit(part.topology) if part.topology else network.top_tier
        self._nodes = cluster.nodes
        self._cluster = cluster
        self._network = network
        self._part = part
        self._shapes = part.shapes
        self._usable = cluster.nodes.present if within is None else cluster.nodes.present & within
        self._copies: dict[tuple[Shape, bool], Ints] = {}
        self._main = self._shapes.most_common(1)[0][0]
        anchors = np.zeros(network.size, np.bool_)
        anchors[list(part.anchors)] = True
        anchors &= cluster.nodes.present  # pods on a deleted node will soon be deleted too
        self._anchored = network.sums(anchors)
        self.allowed: Mask = (network.tiers <= self.limit) & (self._anchored == self._anchored[-1])
        """The domains within the tier limit that contain every pod placed so far."""

    def slots(self, *, empty: bool) -> Ints:
        """At most how many of the batch's commonest pod each domain could take."""
        return self._network.sums(self._per_node(self._main, empty=empty))

    def could_fit(self, *, empty: bool) -> Mask:
        """An upper bound on the domains that could take the batch, now or with nothing on them."""
        return self.allowed & self._fits(self._shapes, empty=empty)

    def for_placing(self, packing: Packing) -> list[int]:
        """The domains to try without evicting: lowest tier first, and within a tier the fullest.

        The first pods decide where the rest may go. So domains that fit all the waiting pods come
        first. The others follow, starting with the one that fits the most.
        """
        network, slots = self._network, self.slots(empty=False)
        found = np.flatnonzero(self.could_fit(empty=False))
        if len(found) < 2 or self._part.anchors:
            return list(found.tolist())
        too_small = ~self._fits(self._part.waiting | self._shapes, empty=False)
        request = total(member.shape.request for member in self._part.batch)
        fullness = packing.fullness(network, request).round(9)
        keys = (slots, -fullness, network.tiers, np.where(too_small, -slots, 0), too_small)
        return list(found[np.lexsort([key[found] for key in keys])].tolist())

    def for_evicting(self) -> list[int]:
        """Highest tier first, for the widest choice of victims; then most free slots first."""
        found = np.flatnonzero(self.could_fit(empty=True))
        keys = (-self.slots(empty=False), -self._network.tiers)
        return list(found[np.lexsort([key[found] for key in keys])].tolist())

    def tightest_nodes(self, domain: int) -> Mask | None:
        """Narrow a domain, tier by tier, to the fewest subdomains that fit the batch.

        Subdomains that already have some of the pods come first. None if nothing is narrowed.
        """
        network, need = self._network, len(self._part.batch)
        copies = self._per_node(self._main, empty=False)
        mask = entire = network.mask(domain)
        for tier in np.unique(network.tiers[network.tiers < network.tiers[domain]])[::-1]:
            slots = network.sums(copies * mask)
            found = np.flatnonzero((network.tiers == tier) & (slots > 0))
            found = found[np.lexsort((-slots[found], -self._anchored[found]))]
            enough = int(np.searchsorted(np.cumsum(slots[found]), need))
            if enough < len(found):
                mask = mask & network.mask(*found[: enough + 1].tolist())
        return None if mask is entire else mask

    def _fits(self, shapes: Counter[Shape], *, empty: bool) -> Mask:
        network = self._network
        fits = np.ones(len(network.domains), np.bool_)
        for shape, count in shapes.items():
            fits &= network.sums(self._per_node(shape, empty=empty)) >= count
        if len(shapes) > 1:
            columns = self._nodes.allocatable if empty else self._nodes.free
            for name, need in total(shape.request for shape in shapes.elements()).items():
                if name in columns:
                    fits &= network.sums(np.maximum(columns[name], 0) * self._usable) >= need
        return fits

    def _per_node(self, shape: Shape, *, empty: bool) -> Ints:
        if (shape, empty) not in self._copies:
            self._copies[shape, empty] = self._cluster.copies(shape, empty=empty) * self._usable
        return self._copies[shape, empty]
