"""The node annotations that add to a node's ordinary CPU and memory.

The colocation agent's batch resources need nothing here: they are allocatable like any other.
"""

from contextlib import suppress

from pyroclast.api.core import Node
from pyroclast.api.quantity import Amounts, QuantityError, parse_quantity

_ANNOTATIONS = {
    "cpu": "volcano.sh/oversubscription-cpu",  # millicores
    "memory": "volcano.sh/oversubscription-memory",  # bytes
}


def oversubscribed(node: Node) -> Amounts:
    """A value that is no number, or is below zero, adds nothing."""
    extra = {}
    for resource, key in _ANNOTATIONS.items():
        if key in node.metadata.annotations:
            with suppress(QuantityError):
                extra[resource] = max(0, int(parse_quantity(node.metadata.annotations[key])))
    return extra
