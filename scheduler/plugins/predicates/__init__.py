"""Kubernetes' own rules for where a pod may go."""

from collections.abc import Iterable

from scheduler.config.arguments import Arguments
from scheduler.engine.cluster import Cluster
from scheduler.engine.protocols import Plugin
from scheduler.plugins.predicates.node_rules import NodeRules


class Predicates(Plugin):
    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)

        def enabled(rule: str) -> bool:
            return arguments.flag(f"predicate.{rule}Enable", True)

        self._parts = [
            NodeRules(cluster, affinity=enabled("NodeAffinity"), taints=enabled("TaintToleration"))
        ]

    def parts(self) -> Iterable[object]:
        return self._parts
