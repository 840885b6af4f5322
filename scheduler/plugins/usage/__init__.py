"""Keeps pods off the nodes whose measured load is over a threshold, and prefers the idle ones."""

from collections.abc import Iterable
from typing import Annotated

import msgspec
import numpy as np

from pyroclast.api.remedies import Action
from scheduler.arrays import Mask, Rows, Scores
from scheduler.config.arguments import Arguments
from scheduler.engine.protocols import Check, TemporaryCheck
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape
from scheduler.plugins.load.samples import LoadPlugin, Samples
from scheduler.plugins.usage.estimates import Estimates

_Percent = Annotated[float, msgspec.Meta(ge=0, le=100)]


class _Thresholds(msgspec.Struct, forbid_unknown_fields=True):
    cpu: _Percent = 80
    mem: _Percent = 80


class Usage(LoadPlugin):
    """Keeps new pods off nodes whose measured load is over a threshold, and prefers idle nodes.

    With `enablePredicate: false` it only scores.

    Arguments:
        thresholds: The highest load, in percent, at which a node still gets pods.
        usage.weight: Multiplies the score.
        cpu.weight: The weight of CPU in the score.
        memory.weight: The weight of memory.
        estimator: Estimates, for the score, the load of pods that are too new to be measured. A pod
            counts `request_ratio` of its request plus `burst_ratio` of the rest of its limit. A
            best-effort pod counts `be_cpu` (250m) and `be_mem` (200Mi). Above a load of
            `risk_threshold`, estimates are multiplied by `risk_factor`.
    """

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        thresholds = arguments.read("thresholds", _Thresholds, _Thresholds())
        self._thresholds = thresholds.cpu, thresholds.mem
        self._weight = arguments.number("usage.weight", 5)
        cpu, memory = arguments.number("cpu.weight", 1), arguments.number("memory.weight", 1)
        self._weights = np.array([cpu, memory]) / (cpu + memory or 1)
        self._estimates = Estimates(cluster, arguments)
        self._filters = arguments.switch("Predicate")
        self._overloaded: set[str] = set()

    def parts(self) -> Iterable[object]:
        return self, self._estimates

    def use(self, samples: Samples) -> None:
        super().use(samples)
        samples.listeners.append(self._samples_changed)

    def check_shape(self, shape: Shape, rows: Rows) -> Iterable[Check]:
        for index, name in enumerate(("CPU", "memory")):
            why = f"over the threshold of {self._thresholds[index]:g}% {name} use"
            yield TemporaryCheck(why, ~self._over(index, rows), Action.WAIT_FOR_LOAD)

    def hint_nodes(self, shape: Shape) -> Mask:
        return ~(self._over(0) | self._over(1))

    def score_shape(self, shape: Shape, rows: Rows) -> Scores:
        samples = self.samples
        measured = np.stack([samples.percent(index)[rows] for index in (0, 1)], axis=1) / 100
        capacity = np.stack([samples.capacity(index)[rows] for index in (0, 1)], axis=1)
        usual, risky = (np.minimum(measured + e / capacity, 1) for e in self._estimates.on(rows))
        at_risk = usual @ self._weights >= self._estimates.risk_threshold
        idle = 1 - np.where(at_risk[:, None], risky, usual)
        scores: Scores = np.nan_to_num(100 * self._weight * (idle @ self._weights))
        return scores

    def _over(self, index: int, rows: Rows = slice(None)) -> Mask:
        return self.samples.percent(index)[rows] > self._thresholds[index]

    def _samples_changed(self) -> None:
        """Every score may differ now, but waiting work is tried only for a node that has cooled."""
        cluster, nodes = self.cluster, self.cluster.nodes
        self._estimates.forget_started_before(self.samples.since)
        nodes.touch(slice(None))
        if self._filters:
            now = {nodes.names[row] for row in np.flatnonzero(self._over(0) | self._over(1))}
            for name in sorted(now ^ self._overloaded):
                cluster.verdict_changed(name, more_usable=name not in now)
            self._overloaded = now
