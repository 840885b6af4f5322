"""Reads again the nodes and pods that a kind of device says are outdated."""

from collections.abc import Callable
from dataclasses import dataclass

from scheduler.devices.abilities import Outdated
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

    def apply(self, outdated: Outdated) -> None:
        cluster, nodes = self.cluster, self.cluster.nodes
        for name in outdated.nodes:
            self.read_node_again(name)
        for row in (*outdated.taken, *outdated.freed):
            nodes.touch(row)
        if len(outdated.freed) > _MANY_NODES:
            cluster.emit(PluginChanged())
        else:
            for row in outdated.freed:
                cluster.emit(ResourcesFreed(row))
        if outdated.freed or outdated.taken:
            cluster.emit(PodsMoved())
        for uid in list(cluster.members) if outdated.every_pod else outdated.pods:
            if member := cluster.members.get(uid):
                self.pods.read_again(member)
        if outdated.every_pod or outdated.templates:
            self.groups.read_templates_again()
