"""Protects system-critical pods, and those in kube-system, from eviction."""

from collections.abc import Sequence

from scheduler.engine.protocols import Plugin
from scheduler.engine.state.work import PodInfo

_CRITICAL = ("system-cluster-critical", "system-node-critical")


class Conformance(Plugin):
    def spares(self, victims: Sequence[PodInfo]) -> bool:
        return any(
            pod.metadata.namespace == "kube-system" or pod.spec.priority_class_name in _CRITICAL
            for pod in (victim.pod for victim in victims)
        )
