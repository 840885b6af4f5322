"""Use, fragmentation and backlog over time, and the statistics of waits."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from pyroclast.api.pod import PODS, Pod
from pyroclast.api.quantity import Amounts, add_amounts
from scheduler.engine.cluster import Cluster
from simulator.results import Fate, Summary, Timeline, Work
from simulator.world import World

_STEPS = 240
_CARD_MEMORY = "card memory"


class Gauges:
    """Each reading holds until the next. Only schedulable nodes count."""

    def __init__(self, world: World, cluster: Cluster) -> None:
        self._world = world
        self._cluster = cluster
        self._charges: dict[str, Amounts] = {}
        self._used: Amounts = {}
        self._times: list[float] = []
        self._readings: list[dict[str, float]] = []
        self._seen: object = None
        world.subscribe(PODS, self._pod_changed)

    def read(self, states: Counter[str]) -> None:
        seen = (self._cluster.nodes.version, states["waiting"], states["running"])
        if seen == self._seen:
            return
        self._seen = seen
        capacity = self._cluster.capacity()
        reading = {
            f"use {name}": min(1.0, used / capacity[name])
            for name, used in self._used.items()
            if capacity.get(name)
        }
        reading |= {name: states[name] for name in ("waiting", "running")}
        self._times.append(self._world.now - self._world.start)
        self._readings.append(reading | {"fragmentation": self._fragmentation()})

    def timeline(self, end: float) -> Timeline:
        return Timeline(
            step=end / _STEPS,
            waiting=self._means("waiting", end),
            running=self._means("running", end),
            fragmentation=self._means("fragmentation", end),
            use={name: self._means(f"use {name}", end) for name in self._shown()},
        )

    def scarce(self) -> str:
        """The resource whose fragmentation matters most."""
        if self._cluster.cards.listed:
            return _CARD_MEMORY
        offered = self._cluster.capacity()
        return min((name for name in offered if "gpu" in name and offered[name]), default="cpu")

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and (charge := self._charges.pop(old.metadata.uid, None)):
            add_amounts(self._used, charge, -1)
        if new and new.spec.node_name and not new.finished:
            member = self._cluster.members[new.metadata.uid]
            if self._cluster.nodes.schedulable[member.row]:
                self._charges[member.uid] = member.charge
                add_amounts(self._used, member.charge)

    def _shown(self) -> list[str]:
        """A count of card slots says little beside the cards' memory and cores."""
        offered, dialects = self._cluster.capacity(), self._cluster.cards.dialects
        slots = {each.number for each in dialects if each.memory in offered}
        used = {name for each in self._readings for name, share in each.items() if share}
        others = (name for name in offered if "/" in name and f"use {name}" in used)
        return [*sorted(set(others) - slots, reverse=True), "cpu", "memory"]

    def _fragmentation(self) -> float:
        cards, nodes, resource = self._cluster.cards, self._cluster.nodes, self.scarce()
        if resource == _CARD_MEMORY:
            whole, free = cards.memory[nodes.schedulable], cards.free_memory[nodes.schedulable]
        elif resource in nodes.free:
            whole = nodes.allocatable[resource][nodes.schedulable]
            free = nodes.free[resource][nodes.schedulable]
        else:
            return 0.0
        return float(free.sum(where=(free > 0) & (free < whole))) / max(1, int(whole.sum()))

    def _means(self, name: str, end: float) -> list[float]:
        values = np.array([reading.get(name, 0.0) for reading in self._readings])
        if end <= 0:
            return [round(float(values[-1]), 4)]
        times = np.minimum([*self._times, end], end)
        area = np.concatenate(([0.0], np.cumsum(values * np.diff(times))))
        at_edges = np.interp(np.linspace(0, end, _STEPS + 1), times, area)
        means: list[float] = (np.diff(at_edges) * _STEPS / end).round(4).tolist()
        return means


def mean(values: Sequence[float]) -> float:
    return round(sum(values) / len(values), 4)


def summarise(jobs: Sequence[Work]) -> Summary:
    waits = sorted(work.waited for work in jobs if work.waited is not None)
    started = sum(work.started is not None for work in jobs)
    return Summary(
        jobs=len(jobs),
        started=started,
        completed=sum(work.fate is Fate.COMPLETED for work in jobs),
        unstarted=len(jobs) - started,
        evictions=sum(work.evictions for work in jobs),
        mean_wait=mean(waits) if waits else None,
        median_wait=_percentile(waits, 50),
        p95_wait=_percentile(waits, 95),
        longest_wait=_percentile(waits, 100),
    )


def _percentile(ordered: Sequence[float], percent: int) -> float | None:
    return ordered[math.ceil(len(ordered) * percent / 100) - 1] if ordered else None
