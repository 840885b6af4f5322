"""How much work an eviction would lose. A gang that was evicted before counts for more."""

from collections.abc import Iterable

from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodInfo

_ADDED_BY_AN_EVICTION = 900.0
_WHOLE_CLUSTER = 10**12
"""Sizes are whole numbers, so that equal amounts of work compare as equal."""


def time_at_stake(member: PodInfo, at: float) -> float:
    """The pod's run time by then. Each earlier eviction adds to it, and counts it once more."""
    times = member.group.times_evicted if member.group else 0
    return (max(0, at - member.started) + times * _ADDED_BY_AN_EVICTION) * (1 + times)


class LostWork:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._sizes: dict[Shape, int] = {}

    def of(self, members: Iterable[PodInfo]) -> int:
        """Each pod's size times its whole minutes at stake. Pods that have just begun lose none."""
        now = self._cluster.now
        return sum(self._size(each) * int(time_at_stake(each, now) // 60) for each in members)

    def _size(self, member: PodInfo) -> int:
        """Its largest share of one of the cluster's resources."""
        if (size := self._sizes.get(member.shape)) is None:
            capacity, charge = self._cluster.capacity(), member.charge
            names = (name for name in charge if name != "pods" and capacity.get(name))
            shares = (charge[name] * _WHOLE_CLUSTER // capacity[name] for name in names)
            size = self._sizes[member.shape] = max(shares, default=0)
        return size
