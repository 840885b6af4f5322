"""How many pods of a shape the nodes could hold if they were empty.

Counting over every node is slow, and the answer is nearly always "enough". So after a count, a
few of the nodes are remembered. For as long as those do not change, they prove it again.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from scheduler.arrays import Ints, Mask
from scheduler.engine.placement.placer import Placer
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodInfo

_SPARE_NODES = 32


class _Sample(NamedTuple):
    """Some nodes that suited a shape at one version of the nodes, and the slots of each."""

    version: int
    rows: Ints
    slots: Ints


class EmptySlots:
    def __init__(self, cluster: Cluster, placer: Placer) -> None:
        self._cluster = cluster
        self._placer = placer
        self._samples: WeakKeyDictionary[Shape, _Sample] = WeakKeyDictionary()

    def surely_enough(self, member: PodInfo, needed: int) -> bool:
        """Whether the remembered nodes could hold so many such pods. False proves nothing."""
        sample = self._samples.get(member.shape)
        if sample is None or self._placer.has_pod_rules(member):
            return False
        usable = self._cluster.nodes.changed_at[sample.rows] <= sample.version
        usable &= self._placer.allowed_by_queue(member, sample.rows)
        return bool(sample.slots.dot(usable) >= needed)

    def enough(self, member: PodInfo, eligible: Mask, needed: int) -> bool:
        """Whether the nodes that suit the pod have so many slots. It remembers some of them."""
        nodes = self._cluster.nodes
        if sample := self._samples.get(member.shape):
            usable = eligible[sample.rows] & (nodes.described_at[sample.rows] <= sample.version)
            if sample.slots.dot(usable) >= needed:
                rows, slots = sample.rows[usable], sample.slots[usable]
                self._samples[member.shape] = _Sample(nodes.version, rows, slots)
                return True
        slots = self._cluster.copies(member.shape, empty=True) * eligible
        rows = np.flatnonzero(slots)
        if len(rows) > (kept := needed + _SPARE_NODES):
            # The nodes that have not changed for longest are the least likely to change next.
            rows = rows[np.argpartition(nodes.changed_at[rows], kept)[:kept]]
        self._samples[member.shape] = _Sample(nodes.version, rows, slots[rows])
        return bool(slots.sum() >= needed)
