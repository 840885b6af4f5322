"""A pod as the agent sees it: its level, its control group and the size of each container."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from pyroclast.api import agent
from pyroclast.api.meta import Model, Object, Resource
from pyroclast.api.pod import Container, ContainerState, PodSpec
from pyroclast.api.quantity import Amounts, amounts
from pyroclast.api.requests import container_request, pod_request

OFFLINE = -1
_LEVELS = {"LC": 2, "HLS": 2, "LS": 1, "BE": OFFLINE}
_CRITICAL_PRIORITY = 2_000_000_000
_MIRROR = "kubernetes.io/config.mirror"


class _ContainerStatus(Model):
    name: str = ""
    container_id: str = msgspec.field(default="", name="containerID")
    state: ContainerState = msgspec.field(default_factory=ContainerState)


class _Status(Model):
    phase: str = "Pending"
    qos_class: str = ""
    pod_ip: str = msgspec.field(default="", name="podIP")
    container_statuses: list[_ContainerStatus] = []
    init_container_statuses: list[_ContainerStatus] = []


class NodePod(Object):
    """Unlike `Pod`, it has the class and the containers' ids, which name control groups."""

    spec: PodSpec = msgspec.field(default_factory=PodSpec)
    status: _Status = msgspec.field(default_factory=_Status)


NODE_PODS = Resource("v1", "Pod", "pods", NodePod)


class Group(NamedTuple):
    """A control group. With no fields it is that of all pods, and each field goes a level down."""

    qos_class: str = ""
    """`burstable` or `besteffort`. Guaranteed pods have no group for their class."""
    pod: str = ""
    container: str = ""


ALL_PODS, BURSTABLE, BEST_EFFORT = Group(), Group("burstable"), Group("besteffort")


class ContainerInfo(NamedTuple):
    group: Group | None
    """None unless it is running."""
    requests: Amounts
    limits: Amounts
    ends_first: bool
    """Whether it is an init container and no sidecar."""


@dataclass(frozen=True, slots=True)
class PodInfo:
    pod: NodePod
    level: int
    group: Group
    containers: list[ContainerInfo]
    request: Amounts

    @classmethod
    def of(cls, pod: NodePod) -> "PodInfo":
        status = pod.status
        qos_class = "" if status.qos_class == "Guaranteed" else status.qos_class.lower()
        group = Group(qos_class, pod.metadata.uid)
        running = {
            each.name: group._replace(container=each.container_id.rpartition("/")[2])
            for each in (*status.init_container_statuses, *status.container_statuses)
            if each.state.running and each.container_id
        }

        def info(container: Container, *, init: bool) -> ContainerInfo:
            size, ends_first = container.resources, init and container.restart_policy != "Always"
            found = running.get(container.name)
            return ContainerInfo(found, container_request(size), amounts(size.limits), ends_first)

        containers = [info(each, init=True) for each in pod.spec.init_containers]
        containers += [info(each, init=False) for each in pod.spec.containers]
        level = _LEVELS.get(pod.metadata.annotations.get(agent.QOS_LEVEL, ""), 0)
        return cls(pod, level, group, containers, pod_request(pod.spec))

    @property
    def annotations(self) -> dict[str, str]:
        return self.pod.metadata.annotations

    @property
    def offline(self) -> bool:
        return self.level == OFFLINE

    @property
    def evictable(self) -> bool:
        critical = (self.pod.spec.priority or 0) >= _CRITICAL_PRIORITY
        leaving = self.pod.metadata.deletion_timestamp is not None
        return self.offline and not (critical or leaving or _MIRROR in self.annotations)

    def requested(self, resource: str, batch: Mapping[str, str]) -> int:
        """Its request for `cpu` or `memory`, with that for the batch resource."""
        return self.request.get(resource, 0) + self.request.get(batch[resource], 0)
