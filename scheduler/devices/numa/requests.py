"""What a pod asks of kubelet's CPU manager."""

from dataclasses import dataclass
from functools import cached_property

from pyroclast.api.numatopology import POD_POLICY
from pyroclast.api.pod import Pod, Resources
from pyroclast.api.quantity import amounts
from pyroclast.api.requests import container_request
from scheduler.devices.kind import Parsed
from scheduler.devices.numa.kubelet import POLICIES, Container, Policy

_MOST_CPUS = 2**20
"""More than any machine has. Larger requests are cut down to it, to keep the arithmetic small."""


@dataclass(frozen=True)
class CpuRequest:
    policy: Policy
    """That which its node must have. With `NONE`, any node will do, under its own policy."""
    containers: tuple[Container, ...]
    """Those that get exclusive CPUs, in the order in which kubelet admits them."""

    @cached_property
    def total(self) -> int:
        """How many CPUs the pod holds while it runs, if all of its init containers' are reused."""
        total = reusable = 0
        for cpus, is_init in self.containers:
            new = max(0, cpus - reusable)
            total += new
            reusable += new if is_init else new - cpus
        return total

    @cached_property
    def largest(self) -> int:
        return max((each.cpus for each in self.containers), default=0)

    def at_least(self, cpus: int) -> int:
        """How many containers of this size or more have different CPUs."""
        return max(1, sum(each.cpus >= cpus and not each.is_init for each in self.containers))


def parse(pod: Pod) -> Parsed | None:
    """Only Guaranteed pods count, and of their containers only those with whole CPUs."""
    spec = pod.spec
    every = (*spec.init_containers, *spec.containers)
    whole_pod = spec.resources if spec.resources and _sizes_the_pod(spec.resources) else None
    if not all(map(_guaranteed, [whole_pod] if whole_pod else [c.resources for c in every])):
        return None
    containers = []
    for index, each in enumerate(() if whole_pod else every):  # kubelet pins no such pod
        cpus, fraction = divmod(container_request(each.resources)["cpu"], 1000)
        if cpus > 0 and not fraction:
            is_init = index < len(spec.init_containers) and each.restart_policy != "Always"
            containers.append(Container(min(cpus, _MOST_CPUS), is_init))
    named = pod.metadata.annotations.get(POD_POLICY) or Policy.NONE.spelling
    request = CpuRequest(POLICIES.get(named, Policy.NONE), tuple(containers))
    if named not in POLICIES:
        return Parsed(request, f"its annotation {POD_POLICY} is not one of {', '.join(POLICIES)}")
    return Parsed(request) if request.policy or containers else None


def _sizes_the_pod(resources: Resources) -> bool:
    return bool(resources.requests or resources.limits)


def _guaranteed(resources: Resources) -> bool:
    if "cpu" not in resources.limits:
        return False
    limits, requests = amounts(resources.limits), container_request(resources)
    return all(limits.get(name) and limits[name] == requests[name] for name in ("cpu", "memory"))
