"""How much of each ResourceQuota is left, as far as the latest refusals have shown."""

from collections.abc import Iterable

import numpy as np

from scheduler.arrays import Ints, Scores, enlarged


class NamespaceLimits:
    """Each namespace and resource in which a group was refused has a number. 0 is no limit."""

    def __init__(self) -> None:
        self.left: Scores = np.full(1, np.inf)
        """By number, at most how much is left."""
        self._numbers: dict[str, dict[str, int]] = {}
        self._spare: list[int] = []

    def refused(self, namespace: str, resource: str, left: int, in_use: Ints) -> int:
        """Note how much a refusal found to be left. Returns the limit's number.

        Numbers that are not `in_use` may be given to other limits.
        """
        if resource not in self._numbers.get(namespace, ()):
            if not self._spare:
                self._make_spare(set(in_use.tolist()))
            self._numbers.setdefault(namespace, {})[resource] = self._spare.pop()
        number = self._numbers[namespace][resource]
        self.left[number] = left
        return number

    def freed(self, namespaces: Iterable[str]) -> list[int]:
        """More may be left in these namespaces now. Returns the numbers of their limits."""
        numbers = [each for name in namespaces for each in self._numbers.get(name, {}).values()]
        self.left[numbers] = np.inf
        return numbers

    def _make_spare(self, in_use: set[int]) -> None:
        self._numbers = {
            namespace: kept
            for namespace, numbers in self._numbers.items()
            if (kept := {name: each for name, each in numbers.items() if each in in_use})
        }
        self.left = enlarged(self.left, (max(len(self.left), 2 * len(in_use) + 8),))
        self._spare = [number for number in range(1, len(self.left)) if number not in in_use]
