"""How full nodes would be with one more pod, for the plugins that score by it."""

from collections.abc import Iterable

import numpy as np

from scheduler.arrays import Rows, Scores, sole
from scheduler.engine.state.nodes import Nodes
from scheduler.engine.state.shapes import Shape

Fraction = Scores | float
"""A value for each node, or a plain float when one node is scored or all are equal."""


def fullness(nodes: Nodes, shape: Shape, resource: str, rows: Rows) -> Fraction:
    """From 0 to 1. A node that has none of the resource is full."""
    if resource not in nodes.free:
        return 1.0
    free, offered = nodes.free[resource], nodes.allocatable[resource]
    asked = shape.request.get(resource, 0)
    if (row := sole(rows)) is not None:
        spare = free.item(row) - asked
        return 1 - spare / (offered.item(row) or 1) if spare > 0 else 1.0
    left: Scores = np.maximum(free[rows] - asked, 0) / np.maximum(offered[rows], 1)
    return 1 - left


def weighted_mean(parts: Iterable[tuple[float, Fraction]]) -> Fraction:
    total: Fraction = 0.0
    weights = 0.0
    for weight, value in parts:
        total, weights = total + weight * value, weights + weight
    return total / weights if weights else 0.0


def listed(text: str) -> list[str]:
    """The names in a comma-separated argument."""
    return [name for part in text.split(",") if (name := part.strip())]
