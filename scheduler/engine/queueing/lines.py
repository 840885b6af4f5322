"""Lines of groups, each kept in the order of their ranks."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Hashable, Iterator

from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import PodGroupInfo, Rank


class Line:
    def __init__(self) -> None:
        self.ranks: dict[PodGroupInfo, Rank] = {}
        self._sorted: list[tuple[Rank, PodGroupInfo]] = []

    def __len__(self) -> int:
        return len(self._sorted)

    def __iter__(self) -> Iterator[PodGroupInfo]:
        return (group for _, group in self._sorted)

    def __getitem__(self, position: int) -> PodGroupInfo:
        return self._sorted[position][1]

    def add(self, group: PodGroupInfo, rank: Rank) -> None:
        """Ranks end in the order of arrival, so no two are equal."""
        self.ranks[group] = rank
        insort(self._sorted, (rank, group))

    def remove(self, group: PodGroupInfo) -> None:
        del self._sorted[self.ahead_of(self.ranks.pop(group))]

    def ahead_of(self, rank: Rank) -> int:
        return bisect_left(self._sorted, (rank,))


class Lines:
    """A set of lines, in at most one of which each group stands."""

    def __init__(self) -> None:
        self._lines: defaultdict[Hashable, Line] = defaultdict(Line)
        self._where: dict[PodGroupInfo, Hashable] = {}

    def __bool__(self) -> bool:
        return bool(self._where)

    @property
    def groups(self) -> int:
        """How many stand in all the lines together."""
        return len(self._where)

    def __contains__(self, group: PodGroupInfo) -> bool:
        return group in self._where

    def __getitem__(self, name: Hashable) -> Line:
        return self._lines.get(name) or Line()

    def first(self, name: Hashable) -> PodGroupInfo | None:
        return self._lines[name][0] if name in self._lines else None

    def firsts(self) -> list[PodGroupInfo]:
        return [line[0] for line in self._lines.values()]

    def name_of(self, group: PodGroupInfo) -> Hashable:
        return self._where.get(group)

    def set(self, group: PodGroupInfo, name: Hashable, rank: Rank) -> bool:
        """Put the group in the line of that name; None takes it out. Returns whether it moved."""
        old = self._where.get(group)
        if old == name and (name is None or self._lines[name].ranks[group] == rank):
            return False
        if old is not None:
            self._lines[old].remove(group)
            del self._where[group]
            if not self._lines[old]:
                del self._lines[old]
        if name is not None:
            self._where[group] = name
            self._lines[name].add(group, rank)
        return True

    def ahead_of(self, group: PodGroupInfo, queue: QueueNode | None) -> int | None:
        line = self[queue]
        return line.ahead_of(line.ranks[group]) if group in line.ranks else None
