"""Tells the kinds that record their assignments of each pod, and asks them about it."""

from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import PodOutdated
from scheduler.engine.state.work import PodInfo

_LONGEST_RELEASE = 300.0
"""For how long a pod that has ended keeps its other resources while its devices are not freed."""


class RecordedPods:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._followed: set[str] = set()
        self._releasing_until: dict[str, float] = {}

    def follow(self, member: PodInfo, *, gone: bool = False) -> None:
        uid, devices = member.uid, {} if gone else member.shape.devices
        if not (devices or uid in self._followed):
            return
        recorders = self._cluster.recorders
        if (asks := not recorders.keys().isdisjoint(devices)) or uid in self._followed:
            for kind, recorder in recorders.items():
                recorder.follow(member, devices.get(kind))
        if asks:
            self._followed.add(uid)
        else:
            self._followed.discard(uid)
            if self._releasing_until.pop(uid, None):
                self._cluster.timers.cancel(PodOutdated(uid))

    def is_ready_to_place(self, member: PodInfo) -> bool:
        return member.uid not in self._followed or not self._cluster.awaited_by(member)

    def is_releasing(self, member: PodInfo) -> bool:
        """Whether a pod that has ended must still count as terminating, for its devices' sake.

        All that it has then comes free at once, and a group that awaits it evicts no other pod.
        """
        cluster, devices = self._cluster, member.shape.devices
        recorders = (each for kind, each in cluster.recorders.items() if kind in devices)
        if not (devices and member.bound and any(r.is_releasing(member) for r in recorders)):
            return False
        until = self._releasing_until.setdefault(member.uid, cluster.now + _LONGEST_RELEASE)
        if cluster.now < until:
            cluster.timers.set(PodOutdated(member.uid), until)
        return cluster.now < until
