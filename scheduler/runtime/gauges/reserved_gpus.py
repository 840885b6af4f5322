"""The GPUs that are idle because they are reserved. A shared GPU counts by its memory."""

from collections import Counter
from collections.abc import Iterator

from pyroclast.api.wording import ONE_GPU
from pyroclast.gpus import nvidia
from pyroclast.gpus.annotations import HAMI
from scheduler.devices.vgpu.kind import SharedGpus
from scheduler.engine.loop import Engine
from scheduler.engine.reservations.reservations import Purpose
from scheduler.engine.reservations.resources import Reserved
from scheduler.engine.state.cluster import Cluster

_MOVE = "move"
_UNSHARED = HAMI.number
_Place = tuple[int, int | None]
"""A node's row, and a shared GPU's column or None for the node's unshared GPUs."""


def idle_by_purpose(engine: Engine) -> dict[str, float]:
    """Reservations can overlap, and a pod can be bound over one, so only what is free counts."""
    cluster, moves = engine.cluster, engine.parts.consolidate.moves.under_way.values()
    every = [(each.purpose.value, each.reserved) for each in engine.reservations.every()]
    every += [(_MOVE, move.reserved) for move in moves if move.reserved]
    parts = [(purpose, *part) for purpose, each in every for part in _parts(cluster, each)]
    reserved: Counter[_Place] = Counter()
    for _, place, amount in parts:
        reserved[place] += amount
    idle = dict.fromkeys([*(purpose.value for purpose in Purpose), _MOVE], 0.0)
    for purpose, place, amount in parts:
        unreserved, size = _unreserved_and_size(cluster, place)
        if size and cluster.nodes.schedulable[place[0]]:
            free = max(0, reserved[place] + min(0, unreserved))
            idle[purpose] += free / size * amount / reserved[place]
    for purpose, each in every:
        for (kind, row, device), usage in each.devices.items():
            if (source := cluster.whole_gpus.sources.get(kind)) and cluster.nodes.schedulable[row]:
                idle[purpose] += source.idle(device, usage) / ONE_GPU
    return {purpose: round(gpus, 3) for purpose, gpus in idle.items()}


def _parts(cluster: Cluster, reserved: Reserved) -> Iterator[tuple[_Place, int]]:
    for row, request in reserved.nodes.items():
        if (count := request.get(_UNSHARED)) and _UNSHARED in cluster.nodes.free:
            plugin = cluster.cards.dialect_of(row)
            node = cluster.nodes.objects[row]
            by_plugin = node and str(node.status.allocatable.get(_UNSHARED, 0)) != "0"
            # HAMi counts slices under this name.
            if by_plugin and not (plugin and plugin.number == _UNSHARED):
                yield (row, None), count
    for (kind, row, device), usage in reserved.devices.items():
        column = cluster.cards.column(row, device)
        if isinstance(kind, SharedGpus) and column is not None and usage[0]:
            yield (row, column), usage[0]


def _unreserved_and_size(cluster: Cluster, place: _Place) -> tuple[int, int]:
    """How much there is neither used nor reserved, which can be negative; and what one GPU has."""
    row, column = place
    if column is None:
        node = cluster.nodes.objects[row]
        return cluster.nodes.free[_UNSHARED].item(row), nvidia.labels_of(
            node
        ).replicas if node else 1
    return cluster.cards.free_memory.item(row, column), cluster.cards.memory.item(row, column)
