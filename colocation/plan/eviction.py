"""When a node is under pressure, when it is tainted, and which offline pods go."""

from collections.abc import Iterable, Mapping

from colocation.config import Evicting
from colocation.plan.usage import Usage
from colocation.pods import PodInfo

_IN_A_ROW = 6


class Pressure:
    """Counts the samples at or above the high watermarks. A new configuration gets a new one."""

    def __init__(self, watermarks: Evicting) -> None:
        self._high = {"cpu": watermarks.cpu_high, "memory": watermarks.memory_high}
        self._low = {"cpu": watermarks.cpu_low, "memory": watermarks.memory_low}
        self._counts = dict.fromkeys(self._high, 0)
        self._calm = False

    def add(self, usage: Usage) -> None:
        percent = {
            name: usage.total[name] * 100 / max(1, usage.allocatable[name]) for name in self._high
        }
        for name, high in self._high.items():
            self._counts[name] = self._counts[name] + 1 if percent[name] >= high else 0
        self._calm = all(percent[name] <= low for name, low in self._low.items())

    @property
    def resources(self) -> list[str]:
        """Those under pressure."""
        return [name for name, count in self._counts.items() if count >= _IN_A_ROW]

    def wants_taint(self, *, tainted: bool, offline_pods: bool) -> bool:
        if self.resources:
            return tainted or offline_pods
        return tainted and offline_pods and not self._calm


def victims(pods: Iterable[PodInfo], resource: str, batch: Mapping[str, str]) -> list[PodInfo]:
    """The largest request first. Of equals the youngest is first, as it has the least to lose."""
    return sorted(
        (pod for pod in pods if pod.evictable),
        key=lambda pod: (pod.requested(resource, batch), pod.pod.metadata.created),
        reverse=True,
    )


def users_of_batch_resources(pods: Iterable[PodInfo], batch: Mapping[str, str]) -> list[PodInfo]:
    return [
        pod
        for pod in pods
        if pod.evictable and any(pod.request.get(name) for name in batch.values())
    ]
