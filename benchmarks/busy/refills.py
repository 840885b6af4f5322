"""How soon freed GPUs were in use again, worked out from the pods' history alone.

A GPU is freed when its pod is seen to have succeeded. It is refilled when pods that are bound
later bring its node's use back up to where it was. So of a node's idle GPUs, the one freed last
is refilled first, and a remainder that nothing fits is not charged to each job that ends there.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.busy.workload import Gang
from benchmarks.live import Change
from pyroclast.api import names
from pyroclast.api.pod import Pod


class Delay(NamedTuple):
    seconds: float
    gpus: float


@dataclass
class _Idle:
    gpus: float
    since: float
    counted: bool


class Refills:
    def __init__(
        self, changes: Iterable[Change[Pod]], gangs: Mapping[str, Gang], began: float, ended: float
    ) -> None:
        """Counts the GPUs that were freed from `began` to `ended`. `changes` may go on longer."""
        self.refilled: list[Delay] = []
        self.mean_in_use = 0.0
        """In GPUs, from `began` to `ended`."""
        self._idle: defaultdict[str, list[_Idle]] = defaultdict(list)
        for at, old, new in changes:
            if (pod := new or old) is None or holds_gpus(old) == holds_gpus(new):
                continue
            gpus, node = gangs[pod.metadata.labels[names.JOB_NAME]].pod_gpus, pod.spec.node_name
            rest_of_period = min(1, max(0, (ended - at) / (ended - began)))
            if holds_gpus(new):
                self.mean_in_use += gpus * rest_of_period
                self._refill(self._idle[node], gpus, at)
            else:
                self.mean_in_use -= gpus * rest_of_period
                counted = pod.status.phase == "Succeeded" and began <= at <= ended
                self._idle[node].append(_Idle(gpus, at, counted))

    def still_idle(self, now: float) -> list[Delay]:
        idle = (each for on_node in self._idle.values() for each in on_node if each.counted)
        return [Delay(now - each.since, each.gpus) for each in idle]

    def _refill(self, idle: list[_Idle], gpus: float, at: float) -> None:
        while idle and gpus:
            latest = idle[-1]
            taken = min(gpus, latest.gpus)
            if latest.counted:
                self.refilled.append(Delay(at - latest.since, taken))
            gpus, latest.gpus = gpus - taken, latest.gpus - taken
            if not latest.gpus:
                idle.pop()


def total_gpus(delays: Iterable[Delay]) -> float:
    return sum(each.gpus for each in delays)


def quantile(delays: list[Delay], share: float) -> float:
    """The seconds within which that share of the GPUs was refilled."""
    left = share * total_gpus(delays)
    for seconds, gpus in sorted(delays):
        if (left := left - gpus) <= 0:
            return seconds
    raise ValueError("no GPU was freed")


def holds_gpus(pod: Pod | None) -> bool:
    return pod is not None and bool(pod.spec.node_name) and not pod.finished
