"""The HyperNodes as sets of rows, laid out so that a column is summed over all of them at once."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyroclast.api.hypernode import HYPER_NODES
from pyroclast.api.membership import Extent, Membership
from pyroclast.api.podgroup import NetworkTopology
from scheduler.arrays import Ints, Mask
from scheduler.engine.state.cluster import Cluster

_TOP = "the whole cluster"


class TierError(ValueError):
    """A hard limit that names no tier."""


class Domain(NamedTuple):
    name: str
    tier: int
    rows: NDArray[np.intp]


class Network:
    """Its *domains* are the HyperNodes that have nodes, lowest tier first, and then the cluster."""

    def __init__(self, cluster: Cluster, extents: dict[str, Extent]) -> None:
        self.extents = extents
        self.size = cluster.nodes.size
        specs = {name: each.spec for name, each in cluster.objects(HYPER_NODES).items()}
        self.top_tier = 1 + max((spec.tier for spec in specs.values()), default=0)
        self.domains: list[Domain] = []
        self._named: dict[str, int] = {}
        self._largest: dict[int, Ints | None] = {}
        for tier, name in sorted((spec.tier, name) for name, spec in specs.items()):
            self._named.setdefault(specs[name].tier_name, tier)
            if rows := [cluster.nodes.rows[node] for node in extents[name].nodes]:
                self.domains.append(Domain(name, tier, np.array(rows, np.intp)))
        self.domains.append(Domain(_TOP, self.top_tier, np.arange(self.size)))
        self.tiers: Ints = np.array([domain.tier for domain in self.domains])
        self.sizes: Ints = np.array([len(domain.rows) for domain in self.domains])
        self.rows = np.concatenate([domain.rows for domain in self.domains])
        self._starts = np.cumsum(self.sizes) - self.sizes

    def limit(self, topology: NetworkTopology) -> int:
        """The highest tier allowed."""
        if topology.mode == "soft":
            return self.top_tier
        if topology.highest_tier_allowed is not None:
            return min(topology.highest_tier_allowed, self.top_tier)
        if not (name := topology.highest_tier_name):
            raise TierError("is hard, but gives neither highestTierAllowed nor highestTierName")
        if name not in self._named:
            raise TierError(f"names the tier {name}, which no HyperNode has as its tierName")
        return self._named[name]

    def largest_domains(self, tier: int) -> Ints | None:
        """For each node, a number for its largest domain up to that tier; 0 if it has none.

        None if that limits nothing, or if domains overlap without one containing the other.
        """
        if tier not in self._largest:
            self._largest[tier] = self._number_domains(tier) if tier < self.top_tier else None
        return self._largest[tier]

    def _number_domains(self, tier: int) -> Ints | None:
        numbers, last = np.zeros(self.size, np.int64), 0
        allowed = (domain.rows for domain in self.domains if domain.tier <= tier)
        for rows in sorted(allowed, key=len, reverse=True):
            if (numbers[rows] != numbers[rows[0]]).any():
                return None
            if not numbers[rows[0]]:
                numbers[rows] = last = last + 1
        return numbers

    def sums(self, column: NDArray[Any]) -> Ints:
        """For each domain, the sum over its rows."""
        if not self.size:
            return np.zeros(1, np.int64)
        sums: Ints = np.add.reduceat(column[self.rows], self._starts, dtype=np.int64)
        return sums

    def mask(self, *domains: int) -> Mask:
        mask = np.zeros(self.size, np.bool_)
        for domain in domains:
            mask[self.domains[domain].rows] = True
        return mask


class NetworkCache:
    """Keeps the `Network` current. It does no work until somebody asks for it."""

    def __init__(self, cluster: Cluster) -> None:
        self.changed: set[str] = set()
        """The HyperNodes that have changed since it last looked."""
        self._cluster = cluster
        self._membership = Membership()
        self._names: dict[int, str] = {}
        self._described = 0
        self._network: Network | None = None

    def network(self) -> Network:
        cluster = self._cluster
        if self._described != cluster.nodes.described:
            self._read_nodes()
        while self.changed:
            name = self.changed.pop()
            self._membership.set_hypernode(name, cluster.objects(HYPER_NODES).get(name))
        known, extents = self._network, self._membership.extents()
        if known is None or known.extents is not extents or known.size != cluster.nodes.size:
            known = self._network = Network(cluster, extents)
        return known

    def _read_nodes(self) -> None:
        """All departures come first, since a name may have moved to another row."""
        nodes = self._cluster.nodes
        rows = np.flatnonzero(nodes.described_at > self._described).tolist()
        self._described = nodes.described
        for row in rows:
            node = nodes.objects[row]
            if row in self._names and (node is None or node.key != self._names[row]):
                self._membership.set_node(self._names.pop(row), None)
        for row in rows:
            if node := nodes.objects[row]:
                self._names[row] = node.key
                self._membership.set_node(node.key, node.metadata.labels)
