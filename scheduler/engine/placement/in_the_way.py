"""For a pending reason: the pods that keep a pod off the node that is nearest to taking it."""

from collections.abc import Hashable, Sequence

from pyroclast.api.references import MOST_NAMED
from pyroclast.api.remedies import Action, Remedy
from scheduler.engine.placement.clearing import nodes_to_clear, ways_to_clear
from scheduler.engine.placement.placer import Placer
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.naming import pod_ref
from scheduler.engine.state.work import NOWHERE, PodInfo, Rank

_NODES_COMPARED = 2
_NODES_TRIED = 8
_KEPT_FOR = 60.0
"""How long one answer serves all pods of its shape, provided that its pods are still there."""


class InTheWay:
    def __init__(self, cluster: Cluster, placer: Placer) -> None:
        self._cluster = cluster
        self._placer = placer
        self._known: dict[Hashable, list[PodInfo]] = {}
        self._known_since = 0.0

    def remedies(self, member: PodInfo) -> tuple[Remedy, ...]:
        """To move those pods; nothing if none are found, or if one has nowhere to go."""
        pods = self._pods(member)
        if not (pods and all(map(self._fits_somewhere, {p.shape: p for p in pods}.values()))):
            return ()
        namespace, node = member.pod.metadata.namespace, self._cluster.nodes.names[pods[0].row]
        refs = [pod_ref(each, namespace, node) for each in pods]
        own = sorted({ref for ref in refs if ref.name}, key=lambda ref: (ref.kind, ref.name))
        refs = own + [ref for ref in refs if not ref.name]
        return (Remedy(Action.MOVE_WORK, tuple(refs[:MOST_NAMED]), len(refs) > MOST_NAMED),)

    def forget(self) -> None:
        """Have the next answers worked out afresh."""
        self._known.clear()

    def _fits_somewhere(self, pod: PodInfo) -> bool:
        placer = self._placer
        return bool((placer.with_free_resources(pod.shape) & placer.eligible(pod)).any())

    def _pods(self, member: PodInfo) -> list[PodInfo]:
        now = self._cluster.now
        if now >= self._known_since + _KEPT_FOR:
            self._known, self._known_since = {}, now
        group = member.group
        fit = self._placer.fit_key(member), self._placer.overlaps(member)
        key = fit, group and (group.queue, len(group.placed))
        known = self._known.get(key)
        if known is None or any(pod.row == NOWHERE or pod.group is group for pod in known):
            known = self._known[key] = self._search(member)
        return known

    def _search(self, member: PodInfo) -> list[PodInfo]:
        cluster, best = self._cluster, []
        for row in nodes_to_clear(cluster, self._placer, member)[:_NODES_TRIED].tolist():
            others = (p for p in cluster.on_node[row].values() if p.group is not member.group)
            units = [(each,) for each in others if not cluster.is_tied(each)]
            best += ways_to_clear(cluster, self._placer, member, row, units, _cost)[:1]
            if len(best) == _NODES_COMPARED or (best and len(best[-1]) == 1):
                break
        return min(best, key=len, default=[])


def _cost(pods: Sequence[PodInfo]) -> Rank:
    return (len(pods),)
