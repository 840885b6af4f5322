"""Which device plugin a node runs.

A plugin leaves its register annotation behind when it is removed, so the annotation alone proves
nothing. The node must also offer the plugin's resource.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from pyroclast.api.core import Node
from pyroclast.api.quantity import QuantityError, ResourceList, amount
from pyroclast.gpus.annotations import AnnotationError, DevicePlugin


def plugin_of(node: Node, plugins: Sequence[DevicePlugin]) -> DevicePlugin | None:
    """Also checks the capacity: while a plugin restarts, its devices are not allocatable."""
    registered = [each for each in plugins if each.register in node.metadata.annotations]
    for resources in (node.status.allocatable, node.status.capacity):
        for plugin in registered:
            if _count(resources, plugin.number):
                return plugin
    return None


def renamed_counts(
    node: Node, plugins: Sequence[DevicePlugin]
) -> Iterator[tuple[DevicePlugin, str]]:
    """For a node with no known plugin: resources that look like a plugin's renamed GPU count.

    A plugin offers one device for each slot of each GPU that it registers.
    """
    resources = node.status.allocatable | node.status.capacity
    for plugin in plugins:
        with suppress(AnnotationError):
            gpus = plugin.cards(node.metadata.annotations.get(plugin.register, ""))
            slots = sum(gpu.slots for gpu in gpus)
            for name in resources if slots else ():
                if "/" in name and _count(resources, name) == slots:
                    yield plugin, name


def _count(resources: ResourceList, name: str) -> int:
    try:
        return amount(name, resources.get(name, 0))
    except QuantityError:
        return 0
