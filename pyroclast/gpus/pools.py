"""Describes one node's GPUs as pools."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from pyroclast.api.core import Node
from pyroclast.api.gpu_models import PRODUCT_LABEL
from pyroclast.api.gpu_pools import GpuPool, GpuResources, PluginKind
from pyroclast.gpus import gpu_share, nvidia
from pyroclast.gpus.annotations import DevicePlugin, Gpu


def resources_of(plugin: DevicePlugin, memory_factor: int) -> GpuResources:
    """`memory_factor` is that of Volcano's plugin. HAMi's memory counts in MiB."""
    if plugin is gpu_share.BY_NUMBER:
        return GpuResources(PluginKind.NVIDIA, plugin.number)
    if plugin is gpu_share.BY_MEMORY:
        return GpuResources(PluginKind.GPU_SHARE, "", plugin.memory, memory_unit=0)
    kind, unit = (PluginKind.HAMI, 1) if plugin.hami else (PluginKind.VOLCANO, memory_factor)
    return GpuResources(kind, plugin.number, plugin.memory, plugin.percentage, plugin.cores, unit)


def registered_pools(
    resources: GpuResources, gpus: Sequence[Gpu], idle: Collection[str] = ()
) -> Iterator[GpuPool]:
    """For a node whose GPUs are given out by ID. `idle` holds IDs of GPUs."""
    unused = Counter((gpu.model, gpu.memory) for gpu in gpus if gpu.uuid in idle)
    for (model, memory), count in Counter((gpu.model, gpu.memory) for gpu in gpus).items():
        most = count if resources.number else 1
        size = memory if memory != gpu_share.UNKNOWN_MEMORY else 0
        yield GpuPool(resources, model, size, 1, count, unused[model, memory], most)


def counted_pools(
    node: Node, offered: Mapping[str, int], free: Mapping[str, int]
) -> Iterator[GpuPool]:
    """For a node of NVIDIA's own device plugin."""
    labels, product = nvidia.labels_of(node), node.metadata.labels.get(PRODUCT_LABEL, "")
    for name in nvidia.COUNTS:
        if (count := offered.get(name, 0)) > 0:
            gpus = max(1, count // labels.replicas)
            idle = max(0, free.get(name, 0)) // labels.replicas
            resources = GpuResources(PluginKind.NVIDIA, name)
            yield GpuPool(resources, product, labels.memory, labels.replicas, gpus, idle, gpus)
