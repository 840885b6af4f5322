"""When nodes take no new pods: their maintenance windows, and quarantine.

A pod may start on a node only if its declared run ends before the node's next window begins. So
with all windows sorted by their starts, a pod is kept out by the first few of them. Their number,
its *overlaps*, is equal for any two pods that may use the same nodes.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from pyroclast.api.cordons import QUARANTINED, quarantine_of
from pyroclast.api.core import Node
from pyroclast.api.maintenance import MAINTENANCE, schedule_of
from scheduler.arrays import Mask
from scheduler.engine.state.nodes import Nodes
from scheduler.engine.state.work import PodGroupInfo, PodInfo

_MASKS_KEPT = 256
_JUST_AFTER = 0.001


class Closure(NamedTuple):
    """A time in which one node takes no new pods. A quarantine has neither start nor end."""

    start: float
    end: float
    row: int

    @property
    def is_quarantine(self) -> bool:
        return self.end == math.inf


class Open(NamedTuple):
    """The nodes that a pod is not kept off, by each of the two causes."""

    of_quarantine: Mask
    of_maintenance: Mask


class Downtime:
    def __init__(self, nodes: Nodes) -> None:
        self.by_row: dict[int, list[Closure]] = {}
        """Empty while no node has any, and then nothing else here need be asked."""
        self.version = 0
        """Goes up whenever a closure comes or goes."""
        self._nodes = nodes
        self._sorted: list[Closure] | None = None
        self._open: dict[tuple[int, int], Open] = {}
        self._later: tuple[PodGroupInfo, float] | None = None

    @staticmethod
    def node_key(node: Node) -> object:
        """All that `update` reads."""
        return node.metadata.annotations.get(MAINTENANCE), quarantine_of(node)

    def update(self, row: int, node: Node | None, now: float) -> str:
        """Returns what is wrong with the node's annotation, if anything."""
        closures, problem = [], ""
        if node and QUARANTINED in node.metadata.annotations:
            closures.append(Closure(-math.inf, math.inf, row))
        if node and MAINTENANCE in node.metadata.annotations:
            schedule = schedule_of(node, now)
            closures += [Closure(start, end, row) for start, end, _ in schedule.windows]
            problem = schedule.problem
        if closures != self.by_row.pop(row, []):
            self.version += 1
            self._sorted = None
            self._open.clear()
        if closures:
            self.by_row[row] = closures
        return problem

    def next_change(self, row: int, now: float) -> float | None:
        """When one of the node's windows next begins or ends."""
        times = (time for each in self.by_row.get(row, ()) for time in (each.start, each.end))
        return min((time for time in times if now < time < math.inf), default=None)

    def every(self) -> list[Closure]:
        """Earliest first."""
        if self._sorted is None:
            self._sorted = sorted(each for closures in self.by_row.values() for each in closures)
        return self._sorted

    def overlaps(self, start: float, run_time: float | None) -> int:
        """How many closures begin before such a run would end."""
        return bisect_left(self.every(), (start + (run_time or math.inf),))

    def overlaps_of(self, member: PodInfo, now: float) -> int:
        later = self._later
        start = max(now, later[1]) if later and later[0] is member.group else now
        return self.overlaps(start, time_left(member, start))

    def next_overlap(self, now: float, run_time: float | None) -> float | None:
        """When such a run could no longer start and end before one more closure."""
        ahead = self.every()[self.overlaps(now, run_time) :]
        return ahead[0].start - run_time + _JUST_AFTER if ahead and run_time else None

    def open_to(self, overlaps: int) -> Open:
        """Do not change the masks."""
        key = overlaps, self._nodes.size
        if key not in self._open:
            if len(self._open) >= _MASKS_KEPT:
                self._open.clear()
            masks = self._open[key] = Open(*np.ones((2, self._nodes.size), np.bool_))
            for each in self.every()[:overlaps]:
                masks[0 if each.is_quarantine else 1][each.row] = False
        return self._open[key]

    def usable(self, overlaps: int) -> Mask:
        unquarantined, unmaintained = self.open_to(overlaps)
        return unquarantined & unmaintained

    def open_now(self, now: float) -> Mask:
        """The nodes that take some pods, if only short ones."""
        return self.usable(self.overlaps(now, _JUST_AFTER))

    def would_overlap(self, places: Iterable[tuple[PodInfo, int]], start: float) -> bool:
        """Whether one of these pods, started then on its row, would run into a closure."""
        return any(
            self.by_row[row][0].start < start + (time_left(member, start) or math.inf)
            for member, row in places
            if row in self.by_row
        )

    def reopens(self, row: int, now: float, run_time: float | None) -> float:
        """The first time at which such a run could start on the node, but for a quarantine."""
        for each in self.by_row.get(row, ()):
            if not each.is_quarantine and each.start < now + (run_time or math.inf):
                now = max(now, each.end)
        return now

    @contextmanager
    def starting_at(self, group: PodGroupInfo, start: float) -> Iterator[None]:
        """For a plan: judge the group's pods as if they started then."""
        self._later = group, start
        try:
            yield
        finally:
            self._later = None


def time_left(member: PodInfo, start: float) -> float | None:
    """How long the pod would run. A Job's run time covers all its stages."""
    group, run_time = member.group, member.run_time
    if not (group and run_time and group.run_time and member.role in group.later):
        return run_time
    starts = (each.pod.status.start_time for each in group.counted())
    began = min((each.timestamp() for each in starts if each), default=start)
    left = began + group.run_time - start
    return min(run_time, left) if left > 0 else run_time


def has_own_run_time(member: PodInfo) -> bool:
    """Whether its deadline or its stage sets it apart from other pods of its group and shape."""
    if (group := member.group) is None:
        return member.run_time is not None
    return member.run_time != group.run_time or member.role in group.later
