"""Which GPUs a cluster has, and the resource names under which a pod asks for them."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace


class PluginKind(StrEnum):
    NVIDIA = "nvidia"
    VOLCANO = "volcano"
    HAMI = "hami"
    GPU_SHARE = "gpu-share"
    DRA = "dra"


class GpuResources(Struct, frozen=True, rename="camel"):
    """One device plugin's resource names. NVIDIA's has only `number`; gpu-share, `memory`."""

    plugin: PluginKind
    number: str
    memory: str = ""
    percentage: str = ""
    cores: str = ""
    memory_unit: int = 1
    """How many MiB one unit of `memory` is; 0 if that is not known."""
    device_class: str = ""
    """This and the next two are set only for a driver of dynamic resource allocation."""
    driver: str = ""
    model_attribute: str = ""

    @property
    def shares(self) -> bool:
        return self.plugin not in (PluginKind.NVIDIA, PluginKind.DRA)


class GpuPool(Struct, frozen=True, rename="camel"):
    """The GPUs of one type under one device plugin.

    A pool of no GPUs stands for a device plugin that is installed and may have no node just now.
    """

    resources: GpuResources
    type: str = ""
    """As the plugin registers it, or the node's product label. Empty if the node does not say."""
    memory: int = 0
    """Of each GPU, in the unit of `resources`; 0 if the node does not say."""
    replicas: int = 1
    """Into how many time slices NVIDIA's own plugin splits each GPU."""
    gpus: int = 0
    idle: int = 0
    """How many of them no pod uses."""
    most_on_a_node: int = 0


def merged(pools: Iterable[GpuPool]) -> list[GpuPool]:
    """One pool for all those whose GPUs are alike."""
    found: dict[GpuPool, GpuPool] = {}
    for pool in pools:
        kind = GpuPool(pool.resources, pool.type, pool.memory, pool.replicas)
        before = found.get(kind, kind)
        found[kind] = replace(
            kind,
            gpus=before.gpus + pool.gpus,
            idle=before.idle + pool.idle,
            most_on_a_node=max(before.most_on_a_node, pool.most_on_a_node),
        )
    return list(found.values())
