"""The rules that depend only on the Node object: cordons, taints, selectors and node affinity."""

from collections.abc import Iterable, Iterator
from functools import partial
from weakref import WeakKeyDictionary

import msgspec

from pyroclast.api.autoscalers import REMOVAL_TAINTS
from pyroclast.api.core import Node, Taint
from pyroclast.api.pod import PodSpec
from pyroclast.api.remedies import Action, for_taint
from scheduler.arrays import EVERY_ROW, Mask, Rows
from scheduler.engine.protocols import Check, CurableCheck
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.nodes import NodeMemo
from scheduler.engine.state.shapes import Shape

_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
_TAINTED = (
    ("cordoned", Action.UNCORDON),
    ("not ready", Action.REPAIR_NODES),
    ("with a taint that it does not tolerate", Action.TOLERATE),
)


def passes_cordon(spec: PodSpec, node: Node) -> bool:
    return not node.spec.unschedulable or _CORDON.tolerated_by(spec.tolerations)


def tolerates(spec: PodSpec, node: Node, remedy: Action | None = None) -> bool:
    """With a `remedy`, only the taints that it would remove count."""
    return all(
        _is_tolerated(taint, spec)
        for taint in node.spec.taints
        if taint.repels and remedy in (None, for_taint(taint.key))
    )


def _is_tolerated(taint: Taint, spec: PodSpec) -> bool:
    """A pod that tolerates every taint does not mean to start on a node that is being removed."""
    if taint.key in REMOVAL_TAINTS:
        return taint.tolerated_by([each for each in spec.tolerations if each.key])
    return taint.tolerated_by(spec.tolerations)


def selects(spec: PodSpec, node: Node) -> bool:
    labels = node.metadata.labels
    affinity = spec.affinity.node_affinity if spec.affinity else None
    return spec.node_selector.items() <= labels.items() and (
        affinity is None
        or affinity.required is None
        or affinity.required.matches(node.metadata.name, labels)
    )


class NodeRules:
    def __init__(self, cluster: Cluster, *, affinity: bool, taints: bool) -> None:
        self._nodes = cluster.nodes
        self._memo = NodeMemo(cluster.nodes)
        self._affinity, self._taints = affinity, taints
        self._as_of = (0, 0)
        self._restrictive: WeakKeyDictionary[Shape, list[CurableCheck]] = WeakKeyDictionary()
        """For each shape, the rules that rule out some node. Often there are none."""

    def check_shape(self, shape: Shape, rows: Rows) -> Iterable[Check]:
        nodes = self._nodes
        if self._as_of != (nodes.described, nodes.size):
            self._restrictive.clear()
            self._as_of = nodes.described, nodes.size
        if (restrictive := self._restrictive.get(shape)) is None:
            restrictive = [
                each for each in self._columns(shape) if not each.passes[nodes.present].all()
            ]
            self._restrictive[shape] = restrictive
        return [CurableCheck(each.why, each.passes[rows], each.remedy) for each in restrictive]

    def hint_nodes(self, shape: Shape) -> Mask:
        nodes = self._nodes.present.copy()
        for check in self.check_shape(shape, EVERY_ROW):
            nodes &= check.passes
        return nodes

    def _columns(self, shape: Shape) -> Iterator[CurableCheck]:
        """Each mask is cached by only the fields that it reads, so that many shapes share it."""
        spec, column = shape.spec, self._memo.column
        tolerations = msgspec.json.encode(spec.tolerations)
        open_nodes = column((passes_cordon, tolerations), partial(passes_cordon, spec))
        yield CurableCheck("cordoned", open_nodes, Action.UNCORDON)
        for why, remedy in _TAINTED if self._taints else ():
            tolerated = column((remedy, tolerations), partial(tolerates, spec, remedy=remedy))
            yield CurableCheck(why, tolerated, remedy)
        if self._affinity and (spec.node_selector or spec.affinity):
            selected = column((selects, shape.constraints), partial(selects, spec))
            why = "not matching its node selector or affinity"
            yield CurableCheck(why, selected, Action.LOOSEN_SELECTOR)
