"""Required pod affinity and anti-affinity. Terminating pods count until they are gone."""

from collections.abc import Iterator, Sequence

import numpy as np

from pyroclast.api.core import NAMESPACES
from pyroclast.api.pod import Affinity, Pod, PodAffinityTerm
from scheduler.arrays import Mask, Scores
from scheduler.engine.protocols import Check
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import NOWHERE, PodInfo, Rank
from scheduler.plugins.predicates.domains import Domains
from scheduler.plugins.predicates.pod_counts import CarriedTerms, PodCounts, WeightedTerms
from scheduler.plugins.predicates.selections import Selection

_GANG_FITS_SCORE = 1e8
"""A score that outweighs any preference, since the gang cannot start on other nodes."""


def _affinity_terms(pod: Pod) -> list[PodAffinityTerm]:
    affinity = pod.spec.affinity
    return affinity.pod_affinity.required if affinity and affinity.pod_affinity else []


def _anti_affinity_terms(affinity: Affinity | None) -> WeightedTerms:
    anti = affinity.pod_anti_affinity if affinity else None
    return [(1, term) for term in anti.required] if anti else ()


class PodAffinityRules:
    def __init__(self, cluster: Cluster, pod_counts: PodCounts, domains: Domains) -> None:
        self._nodes = cluster.nodes
        self._namespaces = cluster.objects(NAMESPACES)
        self._pod_counts = pod_counts
        self._domains = domains
        self._carried = CarriedTerms(cluster, _anti_affinity_terms)
        self.track = self._carried.track

    def concerns(self, member: PodInfo) -> bool:
        pod = member.pod
        if pod.spec.affinity and (_affinity_terms(pod) or _anti_affinity_terms(pod.spec.affinity)):
            return True
        return bool(self._carried.selecting(pod))

    def check_pod(self, member: PodInfo) -> Iterator[Check]:
        pod = member.pod
        if terms := _affinity_terms(pod):
            for term in terms:
                labelled = self._domains.of(term.topology_key) > 0
                yield Check(f"without the label {term.topology_key}", labelled, fixed=True)
            if (near := self._near_match(pod)) is not None:
                yield Check("not near a pod that its affinity requires", near)
        for _, term in _anti_affinity_terms(pod.spec.affinity):
            others = self._pod_counts.count(Selection(pod.metadata.namespace, (term,))).everyone
            near = self._domains.around(term.topology_key, others > 0)
            yield Check("near a pod that its anti-affinity forbids", ~near)
        for carried in self._carried.selecting(pod):
            near = self._domains.around(carried.topology_key, carried.rows)
            yield Check("near a pod whose anti-affinity forbids it", ~near)

    def hint_one_per_node(self, pods: Sequence[PodInfo]) -> Mask | None:
        """Pods that all repel each other cannot share a node that has the term's topology key."""
        first = pods[0].pod
        terms = [term for _, term in _anti_affinity_terms(first.spec.affinity)]
        if not terms or any(member.pod.spec.affinity != first.spec.affinity for member in pods):
            return None
        for term in terms:
            selection = Selection(first.metadata.namespace, (term,))
            if term.namespace_selector is None and all(
                selection.matches(member.pod, self._namespaces) for member in pods
            ):
                return self._domains.of(term.topology_key) > 0
        return None

    def rank_pod(self, member: PodInfo) -> Rank:
        """Within a gang, a pod that needs another goes after those that need nobody."""
        pod = member.pod
        return (bool(pod.spec.affinity and _affinity_terms(pod)) and not self._may_be_first(pod),)

    def score_pod(self, member: PodInfo, feasible: Mask) -> Scores | None:
        """The first of a gang that must stay together goes where the rest can follow."""
        pod = member.pod
        if not pod.spec.affinity or not _affinity_terms(pod) or self._nodes_with_match(pod).any():
            return None
        if not self._may_be_first(pod) or (needed := _must_follow(member)) <= 1:
            return None
        copies = np.where(feasible, needed, 0)
        for resource, value in member.shape.request.items():
            if resource in self._nodes.free:
                copies = np.minimum(copies, np.maximum(self._nodes.free[resource], 0) // value)
        totals = [self._domains.totals(term.topology_key, copies) for term in _affinity_terms(pod)]
        scores: Scores = (np.min(totals, axis=0) >= needed) * _GANG_FITS_SCORE
        return scores

    def _nodes_with_match(self, pod: Pod) -> Mask:
        """The nodes with a pod that matches all of the terms."""
        return (
            self._pod_counts.count(Selection(pod.metadata.namespace, _affinity_terms(pod))).everyone
            > 0
        )

    def _near_match(self, pod: Pod) -> Mask | None:
        """Where all terms are met. None for the first of a set of pods that seek each other."""
        terms, matching = _affinity_terms(pod), self._nodes_with_match(pod)
        near = np.array([self._domains.around(term.topology_key, matching) for term in terms])
        return None if not near.any() and self._may_be_first(pod) else np.all(near, axis=0)

    def _may_be_first(self, pod: Pod) -> bool:
        return Selection(pod.metadata.namespace, _affinity_terms(pod)).matches(
            pod, self._namespaces
        )


def _must_follow(member: PodInfo) -> int:
    """At least how many pods like this one, itself included, the gang needs in order to start."""
    if (group := member.group) is None:
        return 1
    terms = _affinity_terms(member.pod)
    unlike = sum(
        other.shape is not member.shape or _affinity_terms(other.pod) != terms
        for other in group.waiting.values()
        if other.row == NOWHERE
    )
    return group.min_member - group.ready - unlike
