"""Asks the configured source for the nodes' load, one round at a time."""

import math
from collections.abc import Iterable

import msgspec
import numpy as np

from scheduler.config.metrics import Metrics
from scheduler.engine.calls import Call, Reply
from scheduler.engine.state.cluster import Cluster
from scheduler.plugins.load.samples import RESOURCES, Samples
from scheduler.plugins.load.sources import SOURCES, Readings, Round

_FIRST_ROUND_AWAITED = 3.0


class Sampler:
    def __init__(self, cluster: Cluster, metrics: Metrics) -> None:
        self.type = metrics.type
        self.samples = Samples(cluster)
        self.problem: str | None = None
        """What was wrong with the last round, to follow the source's name. None before any."""
        self._cluster = cluster
        self._metrics = metrics
        self._round: Round | None = None
        self._began = -math.inf
        self._awaited_until = math.inf
        self._unsent: list[Call] = []
        self._bodies: dict[Call, bytes | None] = {}
        """For each call that the round waits for."""

    def is_warming_up(self) -> bool:
        """A new engine knows no loads, and would put the waiting pods on the busiest nodes too."""
        waits = self.problem is None and self._cluster.now < self._awaited_until
        return waits and bool(self._cluster.nodes.present.any())

    def calls(self) -> Iterable[Call]:
        cluster, nodes = self._cluster, self._cluster.nodes
        due = self._round is None and cluster.now >= self._began + self._metrics.interval
        if due and nodes.present.any():
            names = [nodes.names[row] for row in np.flatnonzero(nodes.present)]
            self._round, self._began = SOURCES[self.type](self._metrics, names), cluster.now
            self._send(next(self._round))
        if self.is_warming_up():
            self._awaited_until = min(self._awaited_until, cluster.now + _FIRST_ROUND_AWAITED)
            cluster.step_at(self._awaited_until)
        if (next_round := self._began + self._metrics.interval) > cluster.now:
            cluster.step_at(next_round)
        unsent, self._unsent = self._unsent, []
        return unsent

    def replied(self, call: Call, reply: Reply) -> None:
        if self._round is None or call not in self._bodies:
            return  # another call of its round has failed
        self._bodies[call] = reply.body
        bodies = [body for body in self._bodies.values() if body is not None]
        if reply.error:
            self._end(None, reply.error)
        elif len(bodies) == len(self._bodies):
            try:
                self._send(self._round.send(bodies))
            except StopIteration as finished:
                self._end(finished.value, "")
            except (msgspec.DecodeError, ValueError, OverflowError, RecursionError):
                self._end(None, "gave an answer that cannot be read")

    def _send(self, calls: list[Call]) -> None:
        self._unsent, self._bodies = calls, dict.fromkeys(calls)

    def _end(self, readings: Readings | None, problem: str) -> None:
        self._round, self._bodies = None, {}
        self.samples.since = self._began - self._metrics.interval
        self.samples.replace(readings or [{} for _ in RESOURCES])
        if not (problem or self.samples.known().any()):
            problem = "has no recent samples of CPU and memory under any node's name"
        self.problem = problem
