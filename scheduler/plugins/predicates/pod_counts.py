"""Counts, by node, of the pods that an affinity term selects and of those that have a term."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pyroclast.api.core import NAMESPACES
from pyroclast.api.meta import Object, Resource
from pyroclast.api.pod import Affinity, Pod, PodAffinityTerm
from scheduler.arrays import Ints
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodInfo
from scheduler.plugins.predicates.selections import Label, Selection, SelectionIndex

_COUNTS_KEPT = 256


class Counts(NamedTuple):
    everyone: Ints
    staying: Ints
    """Without the pods that are terminating."""


class _CountedPod(NamedTuple):
    """A pod as it was counted: its labels may change before it is removed from the counts."""

    pod: Pod
    row: int
    leaving: bool


class PodCounts:
    """Counts the pods that a term selects. It starts on first use, so it is free if unused."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._namespaces = cluster.objects(NAMESPACES)
        self._counts: SelectionIndex[Counts] = SelectionIndex(self._namespaces)
        self._size = 0
        self._started = False
        self._counted: dict[str, _CountedPod] = {}
        self._by_label: dict[Label, dict[str, _CountedPod]] = {}

    def count(self, selection: Selection) -> Counts:
        if not self._started:
            self._start()
        if self._size != self._cluster.nodes.size:
            self._clear_counts()
        key = selection.key
        if (counts := self._counts.values.get(key)) is None:
            if len(self._counts.values) >= _COUNTS_KEPT:
                self._counts.remove(next(iter(self._counts.values)))
            self._counts.add(key, selection, counts := self._recount(selection))
        return counts

    def track(self, member: PodInfo, sign: int) -> None:
        if not self._started:
            return
        if self._size != self._cluster.nodes.size:
            self._clear_counts()
        counted = self._add(member) if sign > 0 else self._remove(member.uid)
        for counts in self._counts.selecting(counted.pod):
            counts.everyone[counted.row] += sign
            if not counted.leaving:
                counts.staying[counted.row] += sign

    def changed(self, resource: Resource[Any], old: Object | None, new: Object | None) -> bool:
        if resource is not NAMESPACES or (
            old and new and old.metadata.labels == new.metadata.labels
        ):
            return False
        self._clear_counts()
        return bool(old and new) or self._started

    def _start(self) -> None:
        self._started = True
        for members in self._cluster.on_node.values():
            for member in members.values():
                self._add(member)

    def _clear_counts(self) -> None:
        self._counts, self._size = SelectionIndex(self._namespaces), self._cluster.nodes.size

    def _add(self, member: PodInfo) -> _CountedPod:
        counted = self._counted[member.uid] = _CountedPod(member.pod, member.row, member.leaving)
        for label in member.pod.metadata.labels.items():
            self._by_label.setdefault(label, {})[member.uid] = counted
        return counted

    def _remove(self, uid: str) -> _CountedPod:
        counted = self._counted.pop(uid)
        for label in counted.pod.metadata.labels.items():
            del self._by_label[label][uid]
            if not self._by_label[label]:
                del self._by_label[label]
        return counted

    def _recount(self, selection: Selection) -> Counts:
        narrowed = (
            [self._by_label.get(label, {}) for label in labels] for labels in selection.anchors()
        )
        fewest = min(narrowed, key=lambda parts: sum(map(len, parts)), default=[self._counted])
        counts = Counts(np.zeros(self._size, np.int64), np.zeros(self._size, np.int64))
        for part in fewest:
            for pod, row, leaving in part.values():
                if selection.matches(pod, self._namespaces):
                    counts.everyone[row] += 1
                    counts.staying[row] += not leaving
        return counts


@dataclass
class Carried:
    """One affinity term, and how many pods on each node have it."""

    topology_key: str
    weight: int
    pods: dict[int, int] = field(default_factory=dict)

    @property
    def rows(self) -> Ints:
        return np.fromiter(self.pods, np.int64, len(self.pods))


WeightedTerms = Iterable[tuple[int, PodAffinityTerm]]


class CarriedTerms:
    """The affinity terms of placed pods, which affect where later pods may go."""

    def __init__(self, cluster: Cluster, terms_of: Callable[[Affinity], WeightedTerms]) -> None:
        self._terms_of = terms_of
        self._index: SelectionIndex[Carried] = SelectionIndex(cluster.objects(NAMESPACES))

    def selecting(self, pod: Pod) -> list[Carried]:
        return self._index.selecting(pod) if self._index.values else []

    def track(self, member: PodInfo, sign: int) -> None:
        """A pod's terms cannot change, so removing it undoes exactly what adding it did."""
        if (affinity := member.pod.spec.affinity) is None:
            return
        for weight, term in self._terms_of(affinity):
            selection = Selection(member.pod.metadata.namespace, (term,))
            key = selection.key, weight
            if key not in self._index.values:
                self._index.add(key, selection, Carried(term.topology_key, weight))
            pods = self._index.values[key].pods
            pods[member.row] = pods.get(member.row, 0) + sign
            if not pods[member.row]:
                del pods[member.row]
            if not pods:
                self._index.remove(key)
