"""Time division: the nodes of a revocable zone are lent to batch work for some hours each day."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from pyroclast.api import names
from pyroclast.api.booleans import parse_bool
from pyroclast.api.core import Node
from pyroclast.api.meta import rfc3339
from pyroclast.api.remedies import Action
from scheduler.arrays import EVERY_ROW, Mask, Rows, Scores
from scheduler.config.arguments import Arguments
from scheduler.engine.protocols import Check, Plugin, Remover, TemporaryCheck
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import UsageChanged
from scheduler.engine.state.nodes import NodeMemo
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodGroupInfo, PodInfo, Rank, preemptable
from scheduler.plugins.tdm.budgets import is_running, may_lose
from scheduler.plugins.tdm.windows import Window

_WINDOW_OF = "tdm.revocable-zone."
_SCORE = 100.0
_EVICT_AFTER = 60.0
"""After a zone closes. So a window of `00:00-23:59` never leads to an eviction."""
_STARTED_AFTER = 5.0


class TimeDivision(Plugin):
    """Lends nodes to batch work for some hours of each day.

    Arguments:
        tdm.revocable-zone.<zone>: The zone's time window, as `HH:MM-HH:MM`. It may cross midnight,
            and equal times mean always.
        tdm.evict.period: The time between two rounds of evictions once a window has closed.
    """

    stable_ranks = True
    shaping_annotations = (names.REVOCABLE_ZONE, names.PREEMPTABLE)

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        self._period = max(1, arguments.duration("tdm.evict.period", 60))
        self._windows: dict[str, Window] = {}
        for name in filter(lambda name: name.startswith(_WINDOW_OF), arguments.names()):
            if (window := Window.parse(arguments.text(name))) is None:
                raise arguments.error(name, "must be two times of day, such as 22:00-06:00")
            self._windows[name.removeprefix(_WINDOW_OF)] = window
        self._closed: dict[str, float] = {}
        """By zone, when it opens."""
        self._memo = NodeMemo(cluster.nodes)
        cluster.call_at(0, self._follow_the_clock)

    def check_shape(self, shape: Shape, rows: Rows) -> Iterable[Check]:
        if not _is_revocable(shape):
            why = "in a revocable zone, for which it is not marked"
            yield Check(why, ~self._in_any_zone()[rows], fixed=True)
            return
        known = self._memo.column("known", lambda n: not _zone(n) or _zone(n) in self._windows)
        yield Check("in a revocable zone that has no window", known[rows], fixed=True)
        for zone, opens in self._closed.items():
            why = f"in revocable zone {zone}, closed until {rfc3339(opens)}"
            yield TemporaryCheck(why, ~self._in(zone)[rows], Action.WAIT_FOR_ZONE, opens)

    def hint_nodes(self, shape: Shape) -> Mask:
        mask = self.cluster.nodes.present.copy()
        for check in self.check_shape(shape, EVERY_ROW):
            mask &= check.passes
        return mask

    def score_shape(self, shape: Shape, rows: Rows) -> Scores | None:
        if not _is_revocable(shape):
            return None
        is_open = self._memo.column("has a window", lambda n: _zone(n) in self._windows)[rows]
        for zone in self._closed:
            is_open = is_open & ~self._in(zone)[rows]
        return np.where(is_open, _SCORE, 0.0)

    def rank_group(self, group: PodGroupInfo) -> Rank:
        """Here, as in Volcano, a group is preemptable only if it says so."""
        stated = group.podgroup and group.podgroup.metadata.annotation_or_label(names.PREEMPTABLE)
        return (parse_bool(stated or "") is True,)

    def may_preempt(self, batch: Sequence[PodInfo]) -> bool:
        return not any(preemptable(m.pod, m.group) or _is_revocable(m.shape) for m in batch)

    def may_be_preempted(self, group: PodGroupInfo, victims: Sequence[PodInfo]) -> bool:
        if self._in_any_zone()[[member.row for member in victims]].all():
            return False
        if (most := may_lose(group)) is None or len(victims) <= most:
            return True
        if not all(each.leaving or is_running(each) for each in group.placed.values()):
            # The budget grows when those pods run, and no event tells of that.
            self.cluster.timers.set(UsageChanged(group.queue), self.cluster.now + _STARTED_AFTER)
        return False

    def next_round(self) -> float | None:
        now, local = self.cluster.now, self.cluster.time_zone
        windows, soonest = self._windows.values(), now + self._period
        if not all(window.is_open(now - _EVICT_AFTER, local) for window in windows):
            return soonest
        closings = filter(None, (each.next_change(now - _EVICT_AFTER, local) for each in windows))
        return min((max(soonest, at + _EVICT_AFTER) for at in closings), default=None)

    def shuffle(self, remover: Remover) -> None:
        cluster = self.cluster
        by_group: defaultdict[PodGroupInfo, list[PodInfo]] = defaultdict(list)
        zones: dict[PodGroupInfo, str] = {}
        for zone in self._closed:
            if self._windows[zone].is_open(cluster.now - _EVICT_AFTER, cluster.time_zone):
                continue
            for row in (self._in(zone) & cluster.nodes.present).nonzero()[0].tolist():
                for member in cluster.on_node[row].values():
                    if member.ours and member.group and is_running(member):
                        by_group[member.group].append(member)
                        zones[member.group] = zone
        for group, pods in by_group.items():
            youngest_first = sorted(pods, key=lambda member: -member.started)
            remover.evict(
                youngest_first, may_lose(group), f"revocable zone {zones[group]} is closed"
            )

    def _follow_the_clock(self) -> None:
        cluster, before, self._closed = self.cluster, self._closed, {}
        for zone, window in self._windows.items():
            if change := window.next_change(cluster.now, cluster.time_zone):
                cluster.call_at(change, self._follow_the_clock)
                if not window.is_open(cluster.now, cluster.time_zone):
                    self._closed[zone] = change
            if (zone in before) != (zone in self._closed):
                for row in self._in(zone).nonzero()[0].tolist():
                    cluster.verdict_changed(cluster.nodes.names[row], more_usable=zone in before)

    def _in(self, zone: str) -> Mask:
        return self._memo.column((names.REVOCABLE_ZONE, zone), lambda node: _zone(node) == zone)

    def _in_any_zone(self) -> Mask:
        return self._memo.column(names.REVOCABLE_ZONE, lambda node: bool(_zone(node)))


def _zone(node: Node) -> str:
    return node.metadata.labels.get(names.REVOCABLE_ZONE, "")


def _is_revocable(shape: Shape) -> bool:
    if names.REVOCABLE_ZONE in shape.annotations:
        return shape.annotations[names.REVOCABLE_ZONE] == "*"
    return parse_bool(shape.annotations.get(names.PREEMPTABLE, "")) is True
