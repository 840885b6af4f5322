"""Protects system-critical pods, and those in kube-system, from eviction."""

from collections.abc import Sequence

from scheduler.engine.protocols import Plugin
from scheduler.engine.state.work import PodInfo

_CRITICAL = ("system-cluster-critical", "system-node-critical")


class Conformance(Plugin):
    """Protects pods in `kube-system`, and those of the system-critical priority classes, from
    eviction.
    """

    def spares(self, victims: Sequence[PodInfo]) -> bool:
        return any(
            each.pod.metadata.namespace == "kube-system" or _is_critical(each) for each in victims
        )


def _is_critical(member: PodInfo) -> bool:
    """A user cannot get around the policy of a queue by naming such a class."""
    rules = member.group.rules if member.group else None
    overruled = rules is not None and bool(rules.preemptible or rules.max_priorities)
    return member.pod.spec.priority_class_name in _CRITICAL and not overruled
