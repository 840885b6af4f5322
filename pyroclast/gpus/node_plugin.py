"""Which device plugin a node runs.

A plugin leaves its register annotation behind when it is removed, so the annotation alone proves
nothing. The node must also offer the plugin's resource.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from pyroclast.api.core import Node
from pyroclast.api.quantity import QuantityError, ResourceList, amount
from pyroclast.gpus.annotations import AnnotationError, DevicePlugin


def plugin_of(node: Node, dialects: Sequence[DevicePlugin]) -> DevicePlugin | None:
    """While a plugin restarts, kubelet keeps its devices in the capacity only."""
    registered = [each for each in dialects if each.register in node.metadata.annotations]
    for resources in (node.status.allocatable, node.status.capacity):
        for dialect in registered:
            if _count(resources, dialect.number):
                return dialect
    return None


def renamed_counts(
    node: Node, dialects: Sequence[DevicePlugin]
) -> Iterator[tuple[DevicePlugin, str]]:
    """For a node with no known plugin: the resources that look like one's under another name.

    A plugin offers one device for each slot of each card that it registers.
    """
    resources = node.status.allocatable | node.status.capacity
    for dialect in dialects:
        with suppress(AnnotationError):
            cards = dialect.cards(node.metadata.annotations.get(dialect.register, ""))
            slots = sum(card.slots for card in cards)
            for name in resources if slots else ():
                if "/" in name and _count(resources, name) == slots:
                    yield dialect, name


def _count(resources: ResourceList, name: str) -> int:
    try:
        return amount(name, resources.get(name, 0))
    except QuantityError:
        return 0
