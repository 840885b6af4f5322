"""From which nodes a volume can be used, and for which a new one can be made."""

from functools import partial

import msgspec
import numpy as np

from pyroclast.api.core import Node
from pyroclast.api.meta import LabelSelector
from pyroclast.api.pod import NodeSelectorTerm
from pyroclast.api.quantity import Quantity, QuantityError, amount
from pyroclast.api.storage import (
    CSI_DRIVERS,
    CSI_NODES,
    NO_PROVISIONER,
    STORAGE_CAPACITIES,
    STORAGE_CLASSES,
    PersistentVolume,
    VolumeClaim,
)
from scheduler.arrays import Mask
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.nodes import NodeMemo
from scheduler.plugins.predicates.domains import Domains

_ZONE_LABELS = {
    f"{prefix}/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for level in ("zone", "region")
}
"""Each label, and the label to use instead on a node that lacks it."""
_SHAREABLE = frozenset({"ReadWriteMany", "ReadOnlyMany"})


def size(quantity: Quantity | None) -> int:
    try:
        return amount("storage", quantity or 0)
    except QuantityError:
        return 0


def wanted_size(claim: VolumeClaim) -> int:
    return size(claim.spec.resources.requests.get("storage"))


def _term_matches(term: NodeSelectorTerm, node: Node) -> bool:
    return term.matches(node.metadata.name, node.metadata.labels)


class Reach:
    def __init__(self, cluster: Cluster, domains: Domains) -> None:
        self._cluster = cluster
        self._nodes = cluster.nodes
        self._domains = domains
        self._memo = NodeMemo(cluster.nodes)

    def everywhere(self, value: bool = True) -> Mask:
        return np.full(self._nodes.size, value)

    def only(self, name: str) -> Mask:
        mask = self.everywhere(False)
        if (row := self._nodes.rows.get(name)) is not None:
            mask[row] = True
        return mask

    def by_affinity(self, volume: PersistentVolume) -> Mask:
        affinity = volume.spec.node_affinity
        if affinity is None or affinity.required is None:
            return self.everywhere()
        mask = self.everywhere(False)
        for term in affinity.required.node_selector_terms:
            mask |= self._matching(term)
        return mask

    def by_zone(self, volume: PersistentVolume) -> Mask:
        """A node without any zone or region label is in every zone."""
        mask, labels, domains = self.everywhere(), volume.metadata.labels, self._domains
        if labels.keys().isdisjoint(_ZONE_LABELS):
            return mask
        for key, fallback in _ZONE_LABELS.items():
            if key in labels and all(zones := labels[key].split("__")):
                own, other = domains.having(key, zones), domains.having(fallback, zones)
                mask &= np.where(domains.of(key) > 0, own, other)
        zoned: Mask = np.any([domains.of(key) for key in _ZONE_LABELS], axis=0)
        return mask | ~zoned

    def provisionable(self, claim: VolumeClaim) -> Mask:
        kind = self._cluster.objects(STORAGE_CLASSES)[claim.class_name]
        if kind.provisioner in ("", NO_PROVISIONER):
            return self.everywhere(False)
        mask = self.everywhere(not kind.allowed_topologies)
        for term in kind.allowed_topologies:
            if tests := term.match_label_expressions:
                mask |= np.all([self._domains.having(t.key, t.values) for t in tests], axis=0)
        driver = self._cluster.objects(CSI_DRIVERS).get(kind.provisioner)
        return (
            mask & self._with_capacity(claim) if driver and driver.spec.storage_capacity else mask
        )

    def once_made(self, claim: VolumeClaim, node: str) -> Mask:
        """The nodes that are sure to have access to a volume provisioned for `node`.

        A shareable one serves the whole topology segment that its CSI driver reports there.
        """
        kind = self._cluster.objects(STORAGE_CLASSES)[claim.class_name]
        registered = self._cluster.objects(CSI_NODES).get(node)
        driver = registered.driver(kind.provisioner) if registered else None
        mask = only = self.only(node)
        if driver and not _SHAREABLE.isdisjoint(claim.spec.access_modes):
            mask = self.everywhere()
            for key in driver.topology_keys or ():
                mask &= self._domains.around(key, only)
        return mask | only

    def _with_capacity(self, claim: VolumeClaim) -> Mask:
        mask, wanted = self.everywhere(False), wanted_size(claim)
        for each in self._cluster.objects(STORAGE_CAPACITIES).values():
            if each.storage_class_name == claim.class_name and each.node_topology is not None:
                largest = each.maximum_volume_size
                if size(each.capacity if largest is None else largest) >= max(1, wanted):
                    mask |= self._selected(each.node_topology)
        return mask

    def _selected(self, selector: LabelSelector) -> Mask:
        tests = selector.match_expressions
        mask = self._matching(NodeSelectorTerm(tests)) if tests else self.everywhere()
        for key, value in selector.match_labels.items():
            mask = mask & self._domains.having(key, (value,))
        return mask

    def _matching(self, term: NodeSelectorTerm) -> Mask:
        """There may be a volume for every node, so `In` terms use an index and scan no nodes."""
        tests = term.match_expressions
        if term.match_fields or not tests or any(test.operator != "In" for test in tests):
            return self._memo.column(msgspec.json.encode(term), partial(_term_matches, term))
        mask = self._domains.having(tests[0].key, tests[0].values)
        for test in tests[1:]:
            mask &= self._domains.having(test.key, test.values)
        return mask
