"""For a pending reason: the pods that keep a pod off the node that is nearest to taking it."""

from collections.abc import Hashable, Sequence

from scheduler.engine.placement.clearing import nodes_to_clear, ways_to_clear
from scheduler.engine.placement.placer import Placer
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import NOWHERE, PodInfo, Rank

_NODES_COMPARED = 2
_NODES_TRIED = 8
_NAMED = 5
_KEPT_FOR = 60.0
"""How long one answer serves all pods of its shape, provided that its pods are still there."""


class InTheWay:
    def __init__(self, cluster: Cluster, placer: Placer) -> None:
        self._cluster = cluster
        self._placer = placer
        self._known: dict[Hashable, list[PodInfo]] = {}
        self._known_since = 0.0

    def describe(self, member: PodInfo) -> str:
        """As `pod a and 2 pods of other namespaces on node b`; empty if none are found."""
        if not (pods := self._pods(member)):
            return ""
        namespace = member.pod.metadata.namespace
        own = sorted(p.pod.metadata.name for p in pods if p.pod.metadata.namespace == namespace)
        parts = [f"{_pod_or_pods(len(own))} {', '.join(own[:_NAMED])}"] if own else []
        if len(own) > _NAMED:
            parts.append(f"{len(own) - _NAMED} more")
        if others := len(pods) - len(own):
            whose = "another namespace" if others == 1 else "other namespaces"
            parts.append(f"{others} {_pod_or_pods(others)} of {whose}")
        return f"{' and '.join(parts)} on node {self._cluster.nodes.names[pods[0].row]}"

    def _pods(self, member: PodInfo) -> list[PodInfo]:
        now = self._cluster.now
        if now >= self._known_since + _KEPT_FOR:
            self._known, self._known_since = {}, now
        group = member.group
        key = self._placer.fit_key(member), group and (group.queue, len(group.placed))
        known = self._known.get(key)
        if known is None or any(pod.row == NOWHERE or pod.group is group for pod in known):
            known = self._known[key] = self._search(member)
        return known

    def _search(self, member: PodInfo) -> list[PodInfo]:
        cluster, best = self._cluster, []
        for row in nodes_to_clear(cluster, self._placer, member)[:_NODES_TRIED].tolist():
            units = [(p,) for p in cluster.on_node[row].values() if p.group is not member.group]
            best += ways_to_clear(cluster, self._placer, member, row, units, _cost)[:1]
            if len(best) == _NODES_COMPARED or (best and len(best[-1]) == 1):
                break
        return min(best, key=len, default=[])


def _cost(pods: Sequence[PodInfo]) -> Rank:
    return (len(pods),)


def _pod_or_pods(count: int) -> str:
    return "pod" if count == 1 else "pods"
