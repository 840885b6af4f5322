"""Reads a node's GPUs from its device plugin's annotation, and warns of what is wrong there."""

from collections.abc import Sequence

from pyroclast.api.core import Node
from pyroclast.api.quantity import Amounts
from pyroclast.gpus.annotations import AnnotationError, DevicePlugin, Gpu
from pyroclast.gpus.node_plugin import plugin_of, renamed_counts
from scheduler.devices.kind import Warn


def read_gpus(
    node: Node, plugins: Sequence[DevicePlugin], memory_factor: int, offered: Amounts, warn: Warn
) -> tuple[DevicePlugin | None, tuple[Gpu, ...]]:
    """The node's device plugin and its GPUs. Resources that no pod could use leave `offered`."""
    if (plugin := plugin_of(node, plugins)) is None:
        _withhold_renamed(node, plugins, offered, warn)
        return None, ()
    try:
        gpus = plugin.cards(node.metadata.annotations[plugin.register])
    except AnnotationError as error:
        message = f"Its GPUs are out of use. Annotation {plugin.register}: {error}."
        warn("BadDeviceAnnotation", message)
        return plugin, ()
    if gpus and not plugin.hami and not offered.get(plugin.memory):
        warn(
            "NoCardMemory",
            f"Its GPUs have {sum(gpu.memory for gpu in gpus)} units of memory at gpuMemoryFactor "
            f"{memory_factor}, but it offers no {plugin.memory}. Kubelet drops a list of "
            "more than about 60000 devices: raise gpuMemoryFactor in the device ConfigMap.",
        )
    return plugin, gpus


def _withhold_renamed(
    node: Node, plugins: Sequence[DevicePlugin], offered: Amounts, warn: Warn
) -> None:
    """The device plugin would refuse a pod that got its renamed resource as a plain count."""
    for plugin, resource in renamed_counts(node, plugins):
        offered.pop(resource, None)
        argument = "HAMiNamespace" if plugin.hami else "KnownGeometriesCMNamespace"
        warn(
            "UnknownDeviceResource",
            f"Its GPUs are out of use: it has {plugin.register}, but offers {resource} in "
            f"place of {plugin.number}. If the device plugin renames it, set "
            f"deviceshare.{argument} to the namespace of the plugin's ConfigMap. If the "
            "plugin is gone, remove the annotation.",
        )
