"""Reads which devices a bound pod holds. If that is unknown, its node's are kept out of use."""

from collections.abc import Callable

from pyroclast.api.pod import PODS
from scheduler.devices.kind import AnyKind, Assignments, UnreadableAssignmentError
from scheduler.engine.decisions import Decision, Notice
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import NodeChanged
from scheduler.engine.state.work import PodInfo


class BoundDevices:
    def __init__(self, cluster: Cluster, decide: Callable[[Decision], None]) -> None:
        self._cluster = cluster
        self._decide = decide
        self._unreadable: dict[str, list[AnyKind]] = {}
        """By pod UID, the kinds of device that are suspended on its node because of it."""

    def read(self, member: PodInfo, row: int) -> Assignments:
        """Only a pod that asks for devices can hold any, whatever its annotations say."""
        found: Assignments = ()
        for kind, request in member.shape.devices.items():
            try:
                if assignment := kind.read_assignment(member.pod, request, row):
                    found += ((kind, assignment),)
            except UnreadableAssignmentError as error:
                self._unreadable.setdefault(member.uid, []).append(kind)
                kind.suspend(row, 1)
                self._decide(Notice(PODS, member.pod, "BadDeviceAnnotation", str(error)))
        return found

    def end_suspensions(self, member: PodInfo, row: int) -> None:
        for kind in self._unreadable.pop(member.uid, ()):
            kind.suspend(row, -1)
            self._cluster.emit(NodeChanged(row, more_usable=True))
