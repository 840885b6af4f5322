"""What pods will add to their nodes' load, while they are too new to show in the samples."""

import math
from typing import Annotated

import msgspec
import numpy as np

from pyroclast.api.quantity import QuantityError, amount
from pyroclast.api.requests import quota_usage
from scheduler.arrays import Ints, Rows, enlarged
from scheduler.config.arguments import Arguments
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.nodes import LARGEST
from scheduler.engine.state.work import PodInfo
from scheduler.plugins.load.samples import BEST_EFFORT, RESOURCES

_Ratio = Annotated[float, msgspec.Meta(ge=0, le=1)]


class _Estimator(msgspec.Struct, forbid_unknown_fields=True):
    request_ratio: _Ratio = 0.7
    burst_ratio: _Ratio = 0
    risk_threshold: _Ratio = 0.6
    risk_factor: Annotated[float, msgspec.Meta(ge=1, le=1000)] = 1.2
    be_cpu: int | str | None = None
    be_mem: int | str | None = None


class Estimates:
    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        self._cluster = cluster
        self._settings = settings = arguments.read("estimator", _Estimator, _Estimator())
        self.risk_threshold = settings.risk_threshold
        self._best_effort = (
            _amount(arguments, "be_cpu", settings.be_cpu, 0, "m"),
            _amount(arguments, "be_mem", settings.be_mem, 1, "Mi"),
        )
        self._since = -math.inf
        self._counted: dict[PodInfo, Ints] = {}
        self._sums: Ints = np.zeros((0, 2, len(RESOURCES)), np.int64)

    def on(self, rows: Rows) -> tuple[Ints, Ints]:
        """By row and resource: the usual estimate, and the one for a node over `risk_threshold`."""
        sums = self._by_row()[rows]
        return sums[:, 0], sums[:, 1]

    def track(self, member: PodInfo, sign: int) -> None:
        if sign > 0 and self._is_new(member):
            self._counted[member] = estimate = self._estimate(member)
            self._by_row()[member.row] += estimate
        elif member in self._counted:
            self._by_row()[member.row] -= self._counted.pop(member)

    def forget_started_before(self, since: float) -> None:
        self._since = since
        for member in [each for each in self._counted if not self._is_new(each)]:
            self.track(member, -1)

    def _is_new(self, member: PodInfo) -> bool:
        status = member.pod.status
        if status.phase != "Running" or status.start_time is None:
            return True
        return status.start_time.timestamp() > self._since

    def _by_row(self) -> Ints:
        if len(self._sums) != (size := self._cluster.nodes.size):
            self._sums = enlarged(self._sums, (size, *self._sums.shape[1:]))
        return self._sums

    def _estimate(self, member: PodInfo) -> Ints:
        settings, request = self._settings, member.shape.request
        if request.keys() == {"pods"}:
            usual, limits = np.array(self._best_effort, np.float64), np.array(LARGEST)
        else:
            stated = {} if member.shape.problem else quota_usage(member.pod.spec)
            requests = np.array([request.get(name, 0) for name in RESOURCES])
            limits = np.array([min(stated.get(f"limits.{name}", 0), LARGEST) for name in RESOURCES])
            limits = np.maximum(limits, requests)
            usual = requests * settings.request_ratio + (limits - requests) * settings.burst_ratio
        both: Ints = np.minimum([usual, usual * settings.risk_factor], limits).astype(np.int64)
        return both


def _amount(arguments: Arguments, name: str, given: int | str | None, index: int, unit: str) -> int:
    """As in Volcano, a plain number counts in `unit`."""
    if given is None:
        return BEST_EFFORT[index]
    try:
        value = amount(RESOURCES[index], f"{given}{unit}" if isinstance(given, int) else given)
    except QuantityError as error:
        raise arguments.error("estimator", str(error), name) from None
    if value < 0:
        raise arguments.error("estimator", "must not be negative", name)
    return value
