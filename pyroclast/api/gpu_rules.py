"""What a tenant's pod may not do with GPUs. The admission policies and the webhook both enforce it.

A device plugin believes the scheduler's annotations, and the volcano one reads them from any pod
in the cluster, so pods that ask for no GPU are covered too. Nor does a plugin know which pod it
is serving: one that skips the scheduler gets the GPUs of whichever pod is next on its node.
"""

from typing import NamedTuple

from pyroclast.api import names

EXEMPT = "pyroclast.io/unscheduled-cards"
"""With the value `allow`, it frees a namespace from every rule but the one on assignments."""

NEED_OUR_SCHEDULER = (names.VGPU_NUMBER, names.GPU_SHARE_MEMORY, names.GPU_SHARE_NUMBER)
COUNT_RESOURCES = (*NEED_OUR_SCHEDULER, "nvidia.com/gpu")
"""Kubelet calls a device plugin for these alone, not for a vGPU's memory or cores."""
RENAMED = "pyroclast.io/renamed-gpu-resources"
"""On the webhook's configuration: this cluster's other names for those, with commas between."""

ASSIGNMENTS = {
    "annotations": (
        *(
            f"{prefix}/{key}"
            for prefix in ("volcano.sh", "hami.io")
            for key in ("vgpu-node", "vgpu-time", "bind-time", "bind-phase")
        ),
        names.VGPU_ASSIGNED,
        "volcano.sh/devices-to-allocate",
        "hami.io/vgpu-devices-allocated",
        "hami.io/vgpu-devices-to-allocate",
        "hami.io/vgpu-mig-allocations",
        *(f"volcano.sh/{key}" for key in ("gpu-index", "gpu-assigned", "predicate-time")),
        names.RELEASED,
    ),
    "labels": ("hami.io/vgpu-node",),
}
"""The keys of a pod's metadata that a tenant may not set, change or remove."""
NPU_ASSIGNMENTS = "hami.io/Ascend"
"""Nor may it any annotation that begins with this. The rest of the key depends on the chip."""

LIMIT_VARIABLES = "^(CUDA_DISABLE_CONTROL|CUDA_DEVICE_(MEMORY|SM)_LIMIT(_[0-9]+)?)$"
"""Both plugins leave out their limiter if they find the first in `env`. Volcano's goes by the name
alone, so `valueFrom` counts too; neither reads `envFrom` or ephemeral containers. The others are
the limits themselves, and a container's own value wins over the plugin's."""

NOT_ASSIGNABLE = "is written by the scheduler and the device plugins only; leave it as it is"
NOT_SCHEDULED = "must be placed by a scheduler; use a nodeSelector"
WRONG_SCHEDULER = f"the default scheduler cannot assign {{}}; name {names.SCHEDULER_NAME}"
NOT_LIMITED = "would lift the limits of a GPU slice; remove it"

NODES_GROUP = "system:nodes"
"""A kubelet creates the mirror of a static pod, with its own node's name."""


class Right(NamedTuple):
    """Something that RBAC lets an account do throughout the cluster."""

    verb: str
    group: str
    resource: str
    subresource: str = ""


PATCH_NODES = Right("patch", "", "nodes")
"""Exempts from every rule. Both device plugins, HAMi's scheduler and ours have it, whatever their
accounts are called, and whoever has it could rewrite a node's list of GPUs anyway."""
GPU_OPERATOR = Right("update", "nvidia.com", "clusterpolicies", "finalizers")
"""Exempts as `EXEMPT` does. The validator of NVIDIA's GPU operator has it, and tests each node with
a pod that names the node. Its account's name would prove nothing, as any tenant can take that."""
