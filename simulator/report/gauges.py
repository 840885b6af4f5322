"""Use, fragmentation and backlog over time, and the statistics of waits."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyroclast.api.core import NODES, Node
from pyroclast.api.names import DEVICE_CLASS
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.quantity import Amounts, add_amounts
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodInfo
from simulator.cluster.world import World
from simulator.report.claimed_gpus import CLAIMED_GPUS, ClaimedGpuUse
from simulator.report.recorder import is_on_node
from simulator.report.results import Fate, Summary, Timeline, Work

_STEPS = 240
_GPU_MEMORY = "card memory"


class _Unit(NamedTuple):
    """One GPU's memory, or one resource of one node."""

    resource: str
    place: str
    size: int

    def fragment(self, taken: int) -> int:
        """Its free amount if it is partly used; 0 if it is idle or full."""
        return self.size - taken if 0 < taken < self.size else 0


class _Allocation(NamedTuple):
    charge: Amounts
    parts: list[tuple[_Unit, int]]


class Gauges:
    """Samples the cluster. Each reading stays valid until the next.

    Only schedulable nodes count. Use is summed here from bound pods, because the engine's own
    totals count reserved resources as used.
    """

    def __init__(self, world: World, cluster: Cluster) -> None:
        self.claimed = ClaimedGpuUse(world, cluster)
        self._world = world
        self._cluster = cluster
        self._allocations: dict[str, _Allocation] = {}
        self._taken: Counter[_Unit] = Counter()
        self._fragments: Counter[str] = Counter()
        self._used: Amounts = {}
        self._times: list[float] = []
        self._readings: list[dict[str, float]] = []
        self._seen: object = None
        world.subscribe(PODS, self._pod_changed)
        world.subscribe(NODES, self._node_changed)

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
        if claimed := self.claimed.shares():
            reading[f"use {CLAIMED_GPUS}"] = claimed[0]
        reading |= {name: states[name] for name in ("waiting", "running")}
        self._times.append(self._world.now - self._world.start)
        self._readings.append(reading | {"fragmentation": self._fragmentation(capacity)})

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
            return _GPU_MEMORY
        if self.claimed.shares():
            return CLAIMED_GPUS
        offered = (name for name, size in self._cluster.capacity().items() if size)
        return min((n for n in offered if "gpu" in n and DEVICE_CLASS not in n), default="cpu")

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        was, now = is_on_node(old), is_on_node(new)
        if was != now and (pod := new or old):
            self._recount(pod.metadata.uid, allocated=now)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        row = self._cluster.nodes.rows.get(new.key) if new else None
        members = self._cluster.on_node[row] if row is not None else {}
        for allocated in (False, True):
            for uid, info in members.items():
                self._recount(uid, allocated=allocated and info.bound)

    def _recount(self, uid: str, *, allocated: bool) -> None:
        if allocation := self._allocations.pop(uid, None):
            self._add(allocation, -1)
        if allocated and self._cluster.nodes.schedulable[(info := self._cluster.members[uid]).row]:
            self._allocations[uid] = allocation = _Allocation(info.charge, self._parts(info))
            self._add(allocation, 1)

    def _parts(self, info: PodInfo) -> list[tuple[_Unit, int]]:
        nodes, cards, row = self._cluster.nodes, self._cluster.cards, info.row
        parts = [
            (_Unit(name, nodes.names[row], nodes.allocatable[name].item(row)), amount)
            for name, amount in info.shape.request.items()
            if name in nodes.allocatable
        ]
        sizes = {
            c.uuid: cards.memory.item(row, at) for at, c in enumerate(cards.listed.get(row, ()))
        }
        return parts + [
            (_Unit(_GPU_MEMORY, f"{row} {part.uuid}", sizes.get(part.uuid, 0)), part.memory)
            for slices in info.assignment
            for part in slices
        ]

    def _add(self, allocation: _Allocation, sign: int) -> None:
        add_amounts(self._used, allocation.charge, sign)
        for unit, amount in allocation.parts:
            before = self._taken[unit]
            self._taken[unit] = after = before + amount * sign
            self._fragments[unit.resource] += unit.fragment(after) - unit.fragment(before)

    def _shown(self) -> list[str]:
        """The resources to report. A vGPU count is left out where GPU memory is reported."""
        offered, protocols = self._cluster.capacity(), self._cluster.cards.dialects
        slots = {each.number for each in protocols if each.memory in offered}
        used = {name for each in self._readings for name, share in each.items() if share}
        others = (name for name in offered if "/" in name and f"use {name}" in used)
        twice = self.claimed.charged_as | self.claimed.served_names()
        shown = sorted(set(others) - slots - twice, reverse=True)
        claimed = [CLAIMED_GPUS] if f"use {CLAIMED_GPUS}" in used else []
        return [*claimed, *shown, "cpu", "memory"]

    def _fragmentation(self, capacity: Amounts) -> float:
        resource, whole = self.scarce(), 0
        if resource == CLAIMED_GPUS and (claimed := self.claimed.shares()):
            return claimed[1]
        for protocol in self._cluster.cards.plugins if resource == _GPU_MEMORY else ():
            whole += capacity.get(protocol.memory, 0)
        return self._fragments[resource] / max(1, capacity.get(resource, whole))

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
