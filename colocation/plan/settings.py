"""The plan for the control groups: what it is made from, and the values that it gathers."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from colocation.options import Feature
from colocation.plan.features import Kernel
from colocation.plan.usage import Usage
from colocation.pods import Group, PodInfo

Values = dict[tuple[Group, str], str]
"""What each file of each group should hold, in the order of writing."""
INHERITED = ("cpu.qos_level", "memory.qos_level", "net_cls.classid")
"""These also go to every group below the one that is named."""


class Notice(NamedTuple):
    """A warning for a pod's events."""

    pod: PodInfo
    reason: str
    message: str


@dataclass
class Settings:
    """Only the files of a feature that is on or stopping get a value."""

    pods: Sequence[PodInfo]
    kernel: Kernel
    on: Set[Feature]
    stopping: Set[Feature]
    """Their files get back the values that they would have without the agent."""
    batch: Mapping[str, str]
    usage: Usage
    throttle: int | None = None
    """The quota of the BestEffort class, if it has one."""
    idle: Set[Group] = frozenset()
    """The pods' groups that have `cpu.idle` set now."""
    values: Values = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)

    def manages(self, feature: Feature) -> bool:
        return feature in self.on or feature in self.stopping

    def put(self, group: Group, file: str, value: int | str) -> None:
        if file in self.kernel.files:
            self.values[group, file] = str(value)

    def put_throughout(self, pod: PodInfo, file: str, value: int) -> None:
        for group in (pod.group, *(each.group for each in pod.containers if each.group)):
            self.put(group, file, value)

    def resizes(self, pod: PodInfo, resource: str) -> bool:
        """Whether the agent, rather than kubelet, sets this pod's `cpu` or `memory`."""
        return self.manages(Feature.RESOURCES) and self.batch[resource] in pod.request

    def batch_name(self, pod: PodInfo, resource: str) -> str:
        """The batch resource that stands for `cpu` or `memory` in this pod, if one does."""
        name = self.batch[resource]
        return name if pod.level <= 1 and name in pod.request else ""
