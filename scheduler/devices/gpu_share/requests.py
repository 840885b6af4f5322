"""What a pod asks of gpu-share or gpu-number, and what that counts as in whole GPUs."""

from collections.abc import Sequence

from pyroclast.api.pod import Pod
from pyroclast.api.quantity import Amounts
from pyroclast.api.requests import container_request
from pyroclast.api.wording import ONE_GPU
from pyroclast.gpus.annotations import Assignment, DevicePlugin
from pyroclast.gpus.gpu_share import BY_MEMORY, BY_NUMBER, MEMORY, NUMBER
from scheduler.devices.vgpu.requests import ContainerRequest, GpuRequest, GpuSelector
from scheduler.devices.whole_gpus import WholeGpus, share_of

SWITCHES = {BY_MEMORY: "deviceshare.GPUSharingEnable", BY_NUMBER: "deviceshare.GPUNumberEnable"}
_LARGEST = 2**31
_MOST_ASKED = 2**20


class IndexRequest(GpuRequest):
    """All of a pod's containers get the same GPUs, so one request stands for them all.

    Its queue pays what the pod names, since that is exactly what it gets.
    """

    def charge(self, assignment: Assignment) -> Amounts:
        return {}

    def least_charge(self, smallest_card: int) -> Amounts:
        return {}


def count_as_gpus(whole_gpus: WholeGpus) -> None:
    """So a pod counts against limits on GPUs even if it has no assignment that can be read."""
    whole_gpus.count_as(NUMBER, lambda number, _: number * ONE_GPU)
    whole_gpus.count_as(MEMORY, lambda memory, on: share_of(memory, 0, on.memory))


def index_request(
    pod: Pod, resources: Amounts, enabled: Sequence[DevicePlugin], *, several_containers: bool
) -> IndexRequest | None:
    """None for a pod that names neither resource. If it names both, the memory decides."""
    memory, number = resources.get(MEMORY, 0), resources.get(NUMBER, 0)
    if memory > 0 and (number <= 0 or BY_MEMORY in enabled):
        plugin, resource = BY_MEMORY, MEMORY
        ask = ContainerRequest(0, 1, min(memory, _LARGEST), 0, 0, allocates=True)
    elif number > 0:
        plugin, resource = BY_NUMBER, NUMBER
        ask = ContainerRequest(0, min(number, _MOST_ASKED), 0, 100, 100, allocates=True)
    else:
        return None
    if plugin not in enabled:
        problem = f"it asks for {resource}, and {SWITCHES[plugin]} is off"
    elif plugin is BY_MEMORY and number > 1:
        problem = f"it asks for {number} of {NUMBER}, and with {MEMORY} a pod gets only one GPU"
    else:
        problem = "" if several_containers else _unserved_container(pod, resource)
    return IndexRequest(plugin, (ask,), 1, GpuSelector(), (), plain=False, problem=problem)


def _unserved_container(pod: Pod, resource: str) -> str:
    """The plugin marks a pod as served at its first container, and then fails the next one."""
    spec = pod.spec
    asking = [
        each
        for each in (*spec.init_containers, *spec.containers)
        if container_request(each.resources).get(resource)
    ]
    if len(asking) > 1 or any(each in spec.init_containers for each in asking):
        who = "several of its containers ask" if asking[1:] else "its init container asks"
        return (
            f"{who} for {resource}, and volcano-device-plugin serves only one regular container "
            "(with a build that serves more, set deviceshare.SeveralContainersEnable)"
        )
    return ""
