"""What the device plugin of gpu-share and gpu-number does in `Allocate`."""

from collections.abc import Sequence

from pyroclast.api import names
from pyroclast.api.core import Node
from pyroclast.api.pod import Pod
from pyroclast.api.requests import container_request
from pyroclast.gpus import gpu_share
from sandbox.nodes.allocation import NEVER, Allocation, integer


class IndexPlugin:
    """volcano-sh/devices, under one `--gpu-strategy`. It serves a pod only once."""

    lock = "gpu"
    _served = "volcano.sh/gpu-assigned"

    def __init__(self, resource: str) -> None:
        self.resource = resource
        self.devices: tuple[str, ...] = (resource,)

    def node_of(self, pod: Pod) -> str | None:
        node = pod.spec.node_name
        asks = node and any(self.resource in each.resources.limits for each in pod.spec.containers)
        return node if asks else None

    def allocate(self, node: Node, annotated: Sequence[Pod], count: int) -> Allocation:
        matching = [pod for pod in annotated if self._could_be(pod, count)]
        if not matching:
            return Allocation("failed to find candidate pod")
        pod = min(matching, key=self._placed_at)
        indexes = pod.metadata.annotations.get("volcano.sh/gpu-index", "").split(",")
        if not all(integer(each, NEVER) < gpu_share.count_on(node) for each in indexes):
            return Allocation("failed to find gpu ids")
        size = {"memory": count} if self.resource == names.GPU_SHARE_MEMORY else {}
        devices = [{"card": each, **size} for each in indexes]
        return Allocation("", devices, pod, {self._served: "true"})

    def _could_be(self, pod: Pod, count: int) -> bool:
        asked = (container_request(each.resources) for each in pod.spec.containers)
        return (
            pod.status.phase == "Pending"
            and not pod.terminating
            and pod.metadata.annotations.get(self._served, "false") == "false"
            and any(each.get(self.resource) == count for each in asked)
        )

    def _placed_at(self, pod: Pod) -> int:
        return integer(pod.metadata.annotations.get("volcano.sh/predicate-time", ""), NEVER)
