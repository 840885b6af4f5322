"""The scores that depend on other pods: preferred pod affinity, and soft spread constraints."""

import math
from collections.abc import Iterator

import numpy as np

from pyroclast.api.pod import Affinity, PodAffinityTerm
from scheduler.arrays import Mask, Scores
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodInfo
from scheduler.plugins.predicates.domains import Domains
from scheduler.plugins.predicates.pod_counts import CarriedTerms, PodCounts
from scheduler.plugins.predicates.selections import Selection
from scheduler.plugins.predicates.spread import Tallies, constraints_of


def _preferred(affinity: Affinity) -> Iterator[tuple[int, PodAffinityTerm]]:
    for sign, terms in ((1, affinity.pod_affinity), (-1, affinity.pod_anti_affinity)):
        for each in terms.preferred if terms else ():
            yield sign * each.weight, each.pod_affinity_term


def _terms_affecting_others(affinity: Affinity) -> Iterator[tuple[int, PodAffinityTerm]]:
    """A placed pod's terms that score other pods. Required affinity counts with weight 1."""
    yield from _preferred(affinity)
    if affinity.pod_affinity:
        yield from ((1, term) for term in affinity.pod_affinity.required)


class PodAffinityScores:
    def __init__(
        self, cluster: Cluster, pod_counts: PodCounts, domains: Domains, weight: float
    ) -> None:
        self._nodes = cluster.nodes
        self._pod_counts = pod_counts
        self._domains = domains
        self._weight = weight
        self._carried = CarriedTerms(cluster, _terms_affecting_others)
        self.track = self._carried.track

    def score_pod(self, member: PodInfo, feasible: Mask) -> Scores | None:
        pod = member.pod
        own = list(_preferred(pod.spec.affinity)) if pod.spec.affinity else []
        carried = self._carried.selecting(pod)
        if not (own or carried) or not feasible.any():
            return None
        points = np.zeros(self._nodes.size)
        for weight, term in own:
            pods = self._pod_counts.count(Selection(pod.metadata.namespace, (term,))).everyone
            points += weight * self._domains.totals(term.topology_key, pods)
        for each in carried:
            carriers = np.zeros(self._nodes.size)
            carriers[each.rows] = list(each.pods.values())
            points += each.weight * self._domains.totals(each.topology_key, carriers)
        lowest, highest = points[feasible].min(), points[feasible].max()
        if lowest == highest:
            return None
        scores: Scores = (points - lowest) * (100 * self._weight / (highest - lowest))
        return scores


class SpreadScores:
    def __init__(self, tallies: Tallies, weight: float) -> None:
        self._tallies = tallies
        self._weight = weight

    def score_pod(self, member: PodInfo, feasible: Mask) -> Scores | None:
        """A node that lacks one of the topology keys scores 0."""
        if not member.pod.spec.topology_spread_constraints:
            return None
        tallies = list(self._tallies.of(member, constraints_of(member.pod, "ScheduleAnyway")))
        scored = np.all([feasible, *(tally.domains > 0 for tally in tallies)], axis=0)
        if not tallies or not scored.any():
            return None
        crowding = np.zeros(len(feasible))
        for tally in tallies:
            domains = np.count_nonzero(np.bincount(tally.domains[scored]))
            crowding += tally.pods * math.log(domains + 2) + (tally.constraint.max_skew - 1)
        lowest, highest = crowding[scored].min(), crowding[scored].max()
        normalized = (highest + lowest - crowding) / highest if highest else 1.0
        scores: Scores = np.where(scored, normalized * 100 * self._weight, 0.0)
        return scores
