"""The rules that depend only on the Node object: cordons, taints, selectors and node affinity."""

from collections.abc import Callable, Iterator
from functools import partial

from pyroclast.api.core import Node, Taint
from pyroclast.api.pod import PodSpec
from scheduler.arrays import Rows
from scheduler.engine.cluster import Cluster
from scheduler.engine.nodes import NodeMemo
from scheduler.engine.protocols import Check
from scheduler.engine.shapes import Shape

_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


def passes_cordon(spec: PodSpec, node: Node) -> bool:
    return not node.spec.unschedulable or _CORDON.tolerated_by(spec.tolerations)


def tolerates(spec: PodSpec, node: Node) -> bool:
    hard = (taint for taint in node.spec.taints if taint.effect in ("NoSchedule", "NoExecute"))
    return all(taint.tolerated_by(spec.tolerations) for taint in hard)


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
        self._memo = NodeMemo(cluster.nodes)
        self._rules: dict[str, Callable[[PodSpec, Node], bool]] = {"cordoned": passes_cordon}
        if taints:
            self._rules["with a taint that it does not tolerate"] = tolerates
        if affinity:
            self._rules["not matching its node selector or affinity"] = selects

    def check_shape(self, shape: Shape, rows: Rows) -> Iterator[Check]:
        for why, rule in self._rules.items():
            column = self._memo.column((why, shape.constraints), partial(rule, shape.spec))
            yield Check(why, column[rows], fixed=True)
