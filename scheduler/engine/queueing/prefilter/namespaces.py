"""How much of each ResourceQuota is left, as far as the latest refusals have shown."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from scheduler.arrays import Scores


class NamespaceLimits:
    """Each namespace and resource in which a group was refused has a number. 0 is no limit."""

    def __init__(self) -> None:
        self.left: Scores = np.full(1, np.inf)
        """By number, at most how much is left."""
        self._numbers: defaultdict[str, dict[str, int]] = defaultdict(dict)

    def refused(self, namespace: str, resource: str, left: int) -> int:
        """Note how much a refusal found to be left. Returns the limit's number."""
        numbers = self._numbers[namespace]
        if resource not in numbers:
            numbers[resource] = len(self.left)
            self.left = np.append(self.left, 0)
        self.left[numbers[resource]] = left
        return numbers[resource]

    def freed(self, namespaces: Iterable[str]) -> list[int]:
        """More may be left in these namespaces now. Returns the numbers of their limits."""
        numbers = [each for name in namespaces for each in self._numbers.get(name, {}).values()]
        self.left[numbers] = np.inf
        return numbers
