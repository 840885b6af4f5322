"""Reads again the nodes and pods that a kind of device says are outdated."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pyroclast.api.pod import PODS
from scheduler.devices.abilities import Outdated
from scheduler.devices.recording import ObjectWrite
from scheduler.engine.decisions import Decision, Notice
from scheduler.engine.ingest.groups import GroupHandler
from scheduler.engine.ingest.pods import PodHandler
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import PluginChanged, PodsMoved, ResourcesFreed

_MANY_NODES = 64
"""When devices come free on more nodes than this, one event for them all is cheaper."""


@dataclass
class DeviceHandler:
    cluster: Cluster
    groups: GroupHandler
    pods: PodHandler
    read_node_again: Callable[[str], None]
    decide: Callable[[Decision], None]
    writes: list[ObjectWrite] = field(default_factory=list)
    """For the outcome of this step."""

    def work(self) -> None:
        for recorder in self.cluster.recorders.values():
            writes, outdated = recorder.work()
            self.writes += writes
            self.apply(outdated)

    def restore(self) -> None:
        """Count as terminating the deleted pods whose devices have yet to be freed."""
        for recorder in self.cluster.recorders.values():
            for pod in recorder.departed(self.cluster.members):
                self.pods.changed(pod, gone=False)
                self.pods.changed(pod, gone=True)

    def write_failed(self, write: ObjectWrite, error: str) -> None:
        for recorder in self.cluster.recorders.values():
            recorder.write_failed(write, error)

    def read_pod_again(self, uid: str) -> None:
        if member := self.cluster.members.get(uid):
            self.pods.read_again(member)

    def apply(self, outdated: Outdated) -> None:
        cluster, nodes = self.cluster, self.cluster.nodes
        for warning in outdated.warnings:
            self.decide(Notice(PODS, *warning))
        for name in outdated.nodes:
            self.read_node_again(name)
        for row in outdated.freed:
            nodes.touch(row)
        if len(outdated.freed) > _MANY_NODES:
            cluster.emit(PluginChanged())
        else:
            for row in outdated.freed:
                cluster.emit(ResourcesFreed(row))
        if outdated.freed:
            cluster.emit(PodsMoved())
        for uid in list(cluster.members) if outdated.every_pod else outdated.pods:
            self.read_pod_again(uid)
        if outdated.every_pod or outdated.templates:
            self.groups.read_templates_again()
