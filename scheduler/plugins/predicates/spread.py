"""Topology spread constraints. Terminating pods, and other namespaces' pods, do not count."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pyroclast.api.meta import LabelSelector
from pyroclast.api.pod import Pod, PodAffinityTerm, SpreadConstraint
from scheduler.arrays import Ints, Mask, Scores
from scheduler.engine.protocols import Check
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.nodes import NodeMemo
from scheduler.engine.state.work import PodInfo
from scheduler.plugins.predicates.domains import Domains
from scheduler.plugins.predicates.node_rules import selects, tolerates
from scheduler.plugins.predicates.pod_counts import PodCounts
from scheduler.plugins.predicates.selections import Selection


class Tally(NamedTuple):
    constraint: SpreadConstraint
    domains: Ints
    counted: Mask
    """The nodes that take part."""
    pods: Scores
    """For each node, the selected pods in its domain."""


def constraints_of(pod: Pod, when_unsatisfiable: str) -> list[SpreadConstraint]:
    written = pod.spec.topology_spread_constraints
    return [each for each in written if each.when_unsatisfiable == when_unsatisfiable]


def _selector(pod: Pod, constraint: SpreadConstraint) -> LabelSelector | None:
    selector, labels = constraint.label_selector, pod.metadata.labels
    if selector is None or not constraint.match_label_keys:
        return selector
    own = {key: labels[key] for key in constraint.match_label_keys if key in labels}
    return LabelSelector(own | selector.match_labels, selector.match_expressions)


class Tallies:
    def __init__(self, cluster: Cluster, pod_counts: PodCounts, domains: Domains) -> None:
        self._nodes = cluster.nodes
        self._pod_counts = pod_counts
        self._domains = domains
        self._memo = NodeMemo(cluster.nodes)

    def of(self, member: PodInfo, constraints: Sequence[SpreadConstraint]) -> Iterator[Tally]:
        """A node takes part only if it has the label of every one of the constraints."""
        labelled = self._nodes.present.copy()
        for each in constraints:
            labelled &= self._domains.of(each.topology_key) > 0
        for each in constraints:
            counted = self._admitted(member, each, labelled)
            pods = self._domains.totals(each.topology_key, self._pods(member.pod, each) * counted)
            yield Tally(each, self._domains.of(each.topology_key), counted, pods)

    def _admitted(self, member: PodInfo, constraint: SpreadConstraint, nodes: Mask) -> Mask:
        shape = member.shape
        policies = (
            (constraint.node_affinity_policy, selects),
            (constraint.node_taints_policy, tolerates),
        )
        for policy, rule in policies:
            if policy == "Honor":
                key = rule, shape.constraints
                nodes = nodes & self._memo.column(key, partial(rule, shape.spec))
        return nodes

    def _pods(self, pod: Pod, constraint: SpreadConstraint) -> Ints:
        """As in kube-scheduler, an empty selector counts nobody."""
        selector = _selector(pod, constraint)
        if selector is None or not (selector.match_labels or selector.match_expressions):
            return np.zeros(self._nodes.size, np.int64)
        selection = Selection(pod.metadata.namespace, (PodAffinityTerm(selector),))
        return self._pod_counts.count(selection).staying


class SpreadRules:
    def __init__(self, tallies: Tallies) -> None:
        self._tallies = tallies

    def concerns(self, member: PodInfo) -> bool:
        pod = member.pod
        return bool(pod.spec.topology_spread_constraints and constraints_of(pod, "DoNotSchedule"))

    def check_pod(self, member: PodInfo) -> Iterator[Check]:
        pod = member.pod
        for tally in self._tallies.of(member, constraints_of(pod, "DoNotSchedule")):
            key, selector = tally.constraint.topology_key, _selector(pod, tally.constraint)
            itself = selector is not None and selector.matches(pod.metadata.labels)
            most = _fewest(tally) + tally.constraint.max_skew - itself
            yield Check(f"without the label {key}", tally.domains > 0, fixed=True)
            yield Check(f"where it would skew the spread over {key}", tally.pods <= most)


def _fewest(tally: Tally) -> float:
    """The pods in the emptiest domain; none while there are too few domains."""
    wanted = tally.constraint.min_domains or 1
    if wanted > 1 and np.count_nonzero(np.bincount(tally.domains[tally.counted])) < wanted:
        return 0
    pods = tally.pods[tally.counted]
    return float(pods.min()) if len(pods) else 0
