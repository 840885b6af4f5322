"""Which pods an affinity term or a spread constraint selects, and an index to find such terms."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from pyroclast.api.meta import LabelSelector, Object
from pyroclast.api.pod import Pod, PodAffinityTerm

Label = tuple[str, str]
V = TypeVar("V")


@dataclass(frozen=True, slots=True)
class Selection:
    """The pods that match all of some terms, as written by a pod in `namespace`."""

    namespace: str
    terms: Sequence[PodAffinityTerm]

    @property
    def key(self) -> Hashable:
        return self.namespace, msgspec.json.encode(self.terms)

    def matches(self, pod: Pod, namespaces: Mapping[str, Object]) -> bool:
        return all(
            term.label_selector is not None
            and term.label_selector.matches(pod.metadata.labels)
            and self._covers_namespace(term, pod.metadata.namespace, namespaces)
            for term in self.terms
        )

    def anchors(self) -> Iterator[list[Label]]:
        """Lists of labels to index by. Every selected pod has exactly one label from each list."""
        for term in self.terms:
            selector = term.label_selector or LabelSelector()
            yield from ([label] for label in selector.match_labels.items())
            for test in selector.match_expressions:
                if test.operator == "In":
                    yield [(test.key, value) for value in dict.fromkeys(test.values)]

    def _covers_namespace(
        self, term: PodAffinityTerm, name: str, namespaces: Mapping[str, Object]
    ) -> bool:
        if term.namespace_selector is None:
            return name in term.namespaces if term.namespaces else name == self.namespace
        labels = namespaces[name].metadata.labels if name in namespaces else {}
        return name in term.namespaces or term.namespace_selector.matches(labels)


class SelectionIndex(Generic[V]):
    """A value for each selection, indexed by label so that a pod is tested against only a few."""

    def __init__(self, namespaces: Mapping[str, Object]) -> None:
        self.values: dict[Hashable, V] = {}
        self._namespaces = namespaces
        self._by_label: dict[Label | None, dict[Hashable, Selection]] = {}
        self._labels_of: dict[Hashable, Sequence[Label | None]] = {}

    def add(self, key: Hashable, selection: Selection, value: V) -> None:
        self.values[key] = value
        labels = self._labels_of[key] = min(
            selection.anchors(), key=self._entries_under, default=(None,)
        )
        for label in labels:
            self._by_label.setdefault(label, {})[key] = selection

    def remove(self, key: Hashable) -> None:
        del self.values[key]
        for label in self._labels_of.pop(key):
            del self._by_label[label][key]
            if not self._by_label[label]:
                del self._by_label[label]

    def selecting(self, pod: Pod) -> list[V]:
        return [
            self.values[key]
            for label in (None, *pod.metadata.labels.items())
            if label in self._by_label
            for key, selection in self._by_label[label].items()
            if selection.matches(pod, self._namespaces)
        ]

    def _entries_under(self, labels: list[Label]) -> int:
        return sum(len(self._by_label.get(label, ())) for label in labels)
