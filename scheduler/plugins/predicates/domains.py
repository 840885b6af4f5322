"""Topology domains: sets of nodes that have the same value for a label."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from pyroclast.api.core import Node
from scheduler.arrays import Ints, Mask, Scores
from scheduler.engine.state.nodes import NodeMemo, Nodes

_NUMBERS_PER_ROW = 4


class Domains:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._memo = NodeMemo(nodes, np.int64)
        self._numbers: dict[str, dict[str, int]] = {}

    def of(self, key: str) -> Ints:
        """A number for each node's domain; zero for a node without the label."""
        if len(self._numbers.get(key, ())) > _NUMBERS_PER_ROW * self._nodes.size:
            # Most numbers belong to domains whose nodes are gone, so number them again.
            self._memo, self._numbers = NodeMemo(self._nodes, np.int64), {}
        return self._memo.column(key, partial(self._number, key))

    def totals(self, key: str, values: Ints | Scores) -> Scores:
        """For each node, the sum of `values` over its domain; zero if it is in none."""
        domains = self.of(key)
        sums = np.bincount(domains, values, minlength=1).astype(np.float64, copy=False)
        sums[0] = 0
        return sums[domains]

    def around(self, key: str, rows: Mask | Ints) -> Mask:
        """The nodes that share a domain with one of these."""
        domains = self.of(key)
        touched = np.zeros(len(self._numbers.get(key, ())) + 1, np.bool_)
        touched[domains[rows]] = True
        touched[0] = False
        return touched[domains]

    def having(self, key: str, values: Iterable[str]) -> Mask:
        """The nodes whose label has one of these values."""
        domains = self.of(key)
        numbers = self._numbers.get(key, {})
        wanted = np.zeros(len(numbers) + 1, np.bool_)
        wanted[[numbers[value] for value in values if value in numbers]] = True
        return wanted[domains]

    def _number(self, key: str, node: Node) -> int:
        if (value := node.metadata.labels.get(key)) is None:
            return 0
        numbers = self._numbers.setdefault(key, {})
        return numbers.setdefault(value, len(numbers) + 1)
