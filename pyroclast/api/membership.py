"""Which nodes lie under each HyperNode. The scheduler and the controllers share this one answer.

A HyperNode contains only HyperNodes of a lower tier. That rules out loops, and keeps a stray link
from widening a tier that a Job relies on. A member that cannot be used is left out and reported.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import re2

from pyroclast.api import limits
from pyroclast.api.hypernode import HyperNode, MemberSelector
from pyroclast.api.meta import LabelSelector

Labels = dict[str, str]
Search = Callable[[str], object]


class SelectorError(ValueError):
    """A selector that can choose nothing."""


def compile_pattern(pattern: str) -> Search:
    """RE2 matches in linear time, so a pattern that compiles within the limits is safe."""
    if not 0 < len(pattern) <= limits.MAX_PATTERN_LENGTH:
        raise SelectorError(f"must have 1 to {limits.MAX_PATTERN_LENGTH} characters")
    options = re2.Options()
    options.log_errors = False
    options.max_mem = limits.MAX_PATTERN_BYTES
    try:
        re2.compile(pattern, options)
        alone = re2.Set.SearchSet()  # a set builds no match object, which is most of the cost
        alone.Add(pattern)
        alone.Compile()
    except re2.error as error:
        (why,) = error.args
        why = why.decode(errors="replace") if isinstance(why, bytes) else why
        raise SelectorError(f"is not a usable RE2 pattern: {why}") from None
    search: Search = alone.Match
    return search


class Extent(NamedTuple):
    nodes: frozenset[str]
    """The existing nodes under a HyperNode, at any depth."""
    problems: tuple[str, ...]


@dataclass
class _Choice:
    """All of one HyperNode's selectors for one type of member."""

    names: set[str] = field(default_factory=set)
    patterns: list[Search] = field(default_factory=list)
    selectors: list[LabelSelector] = field(default_factory=list)

    def add(self, selector: MemberSelector) -> None:
        if selector.exact_match:
            self.names.add(selector.exact_match.name)
        elif selector.label_match:
            self.selectors.append(selector.label_match)
        elif selector.regex_match is None:
            raise SelectorError("is empty")
        elif len(self.patterns) >= limits.MAX_HYPERNODE_PATTERNS:
            raise SelectorError(f"is beyond the limit of {limits.MAX_HYPERNODE_PATTERNS} patterns")
        else:
            self.patterns.append(compile_pattern(selector.regex_match.pattern))

    def takes(self, name: str, labels: Labels) -> bool:
        if name in self.names:
            return True
        if self.patterns and any(search(name) for search in self.patterns):
            return True
        return bool(self.selectors) and any(each.matches(labels) for each in self.selectors)

    def among(self, labelled: dict[str, Labels]) -> set[str]:
        if not (self.patterns or self.selectors):
            return {name for name in self.names if name in labelled}
        return {name for name, labels in labelled.items() if self.takes(name, labels)}


class _Entry:
    def __init__(self, hypernode: HyperNode, nodes: dict[str, Labels]) -> None:
        self.hypernode = hypernode
        self.nodes, self.children = _Choice(), _Choice()
        self.problems: list[str] = []
        for index, member in enumerate(hypernode.spec.members[: limits.MAX_HYPERNODE_MEMBERS]):
            try:
                (self.children if member.type == "HyperNode" else self.nodes).add(member.selector)
            except SelectorError as error:
                self.problems.append(f"spec.members[{index}].selector {error}")
        if len(hypernode.spec.members) > limits.MAX_HYPERNODE_MEMBERS:
            self.problems.append(f"spec.members after the first {limits.MAX_HYPERNODE_MEMBERS}")
        self.direct = self.nodes.among(nodes)


class Membership:
    """Told of each change, it matches only what has changed against the rest."""

    def __init__(self) -> None:
        self._nodes: dict[str, Labels] = {}
        self._entries: dict[str, _Entry] = {}
        self._extents: dict[str, Extent] | None = None

    def set_node(self, name: str, labels: Labels | None) -> None:
        """None removes the node."""
        if self._nodes.get(name) == labels:
            return
        self._extents = None
        if labels is None:
            del self._nodes[name]
        else:
            self._nodes[name] = labels
        for entry in self._entries.values():
            if labels is not None and entry.nodes.takes(name, labels):
                entry.direct.add(name)
            else:
                entry.direct.discard(name)

    def set_hypernode(self, name: str, hypernode: HyperNode | None) -> None:
        """None removes the HyperNode."""
        entry = self._entries.get(name)
        if differ(entry.hypernode if entry else None, hypernode):
            self._extents = None
            if hypernode is None:
                del self._entries[name]
            else:
                self._entries[name] = _Entry(hypernode, self._nodes)

    def extents(self) -> dict[str, Extent]:
        """By HyperNode name. It is the very same object for as long as nothing changes."""
        if self._extents is None:
            self._extents = {}
            labelled = {name: e.hypernode.metadata.labels for name, e in self._entries.items()}
            for name in sorted(self._entries, key=self._tier):
                self._extents[name] = self._extent(name, labelled, self._extents)
        return self._extents

    def _extent(self, name: str, labelled: dict[str, Labels], lower: dict[str, Extent]) -> Extent:
        entry = self._entries[name]
        nodes, problems = set(entry.direct), list(entry.problems)
        for child in sorted(entry.children.among(labelled)):
            if self._tier(child) < self._tier(name):
                nodes |= lower[child].nodes
            elif child in entry.children.names:
                problems.append(f"HyperNode {child} is not of a lower tier")
        return Extent(frozenset(nodes), tuple(problems))

    def _tier(self, name: str) -> int:
        return self._entries[name].hypernode.spec.tier


def differ(old: HyperNode | None, new: HyperNode | None) -> bool:
    """Whether a change bears on who is a member of what. One of status does not."""
    if old is None or new is None:
        return old is not new
    return (old.spec, old.metadata.labels) != (new.spec, new.metadata.labels)
