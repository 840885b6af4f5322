"""kube-scheduler's scores, each from 0 to 100 times its weight."""

from collections.abc import Iterable

from pyroclast.api.core import NAMESPACES
from scheduler.config.arguments import Arguments
from scheduler.engine.protocols import Plugin
from scheduler.engine.state.cluster import Cluster
from scheduler.plugins.nodeorder.node_preferences import NodePreferences
from scheduler.plugins.nodeorder.pod_preferences import PodAffinityScores, SpreadScores
from scheduler.plugins.nodeorder.resources import ResourceScores
from scheduler.plugins.predicates.domains import Domains
from scheduler.plugins.predicates.pod_counts import PodCounts
from scheduler.plugins.predicates.spread import Tallies


class NodeOrder(Plugin):
    """Scores nodes as kube-scheduler does.

    In a cluster with GPUs, `leastrequested.weight` and `balancedresource.weight` default to 0.01,
    so that they do not scatter GPU pods.

    Arguments:
        leastrequested.weight: Prefers the nodes with the most free CPU and memory.
        mostrequested.weight: Prefers the fullest nodes.
        balancedresource.weight: Prefers nodes whose CPU, memory and any requested `nvidia.com/gpu`
            are equally full.
        nodeaffinity.weight: Follows preferred node affinity.
        podaffinity.weight: Follows preferred pod affinity and anti-affinity.
        tainttoleration.weight: Avoids `PreferNoSchedule` taints.
        podtopologyspread.weight: Follows `ScheduleAnyway` spread constraints.
        imagelocality.weight: Prefers nodes that have the pod's images.
    """

    watches = (NAMESPACES,)

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        arguments.ignore("selectorspread.weight")  # Volcano has dropped it too
        pod_counts, domains = PodCounts(cluster), Domains(cluster.nodes)
        self._parts: list[object] = [
            ResourceScores(cluster, arguments),
            NodePreferences(cluster, arguments),
            pod_counts,
        ]
        if weight := arguments.number("podaffinity.weight", 2):
            self._parts.append(PodAffinityScores(cluster, pod_counts, domains, weight))
        if weight := arguments.number("podtopologyspread.weight", 2):
            self._parts.append(SpreadScores(Tallies(cluster, pod_counts, domains), weight))

    def parts(self) -> Iterable[object]:
        return self._parts
