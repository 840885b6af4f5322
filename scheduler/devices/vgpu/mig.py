"""A GPU that MIG divides into instances. While any is in use, all are of one geometry group."""

from collections import Counter


class MigGpu:
    def __init__(self, geometries: dict[str, list[int]]) -> None:
        self._instances = {
            group: {f"{group}-{position}": size for position, size in enumerate(sizes)}
            for group, sizes in geometries.items()
        }
        self._taken: Counter[str] = Counter()
        self.held = 0
        """How many reservations are on it. One blocks the whole GPU, as its geometry may change."""

    def take(self, instance: str, sign: int) -> None:
        self._taken[instance] += sign
        if not self._taken[instance]:
            del self._taken[instance]

    def size(self, instance: str) -> int:
        return self._instances.get(instance.rpartition("-")[0], {}).get(instance, 0)

    def largest_free(self) -> int:
        return max((size for group in self._free() for size in group.values()), default=-1)

    def pick(self, memory: int) -> str:
        """The smallest free instance that is large enough, in the first group that has one."""
        for group in self._free():
            if fitting := [name for name, size in group.items() if size >= memory]:
                return min(fitting, key=group.__getitem__)
        raise LookupError(f"no free MIG instance of {memory}")

    def _free(self) -> list[dict[str, int]]:
        if self.held:
            return []
        if not self._taken:
            return list(self._instances.values())
        in_use = {instance.rpartition("-")[0] for instance in self._taken}
        group = self._instances.get(in_use.pop(), {}) if len(in_use) == 1 else {}
        return [{name: size for name, size in group.items() if name not in self._taken}]
