"""Whether the free GPUs have slots for a group's vGPU pods, before those pods exist.

Free GPU memory is often in pieces that are too small to use, so its total says little. Admitting
by the total alone would create pods for most of a backlog, and hold up the binds of those that fit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyroclast.api.wording import GPU_MEMORY
from scheduler.engine.profile import Profile
from scheduler.engine.queueing.slots.free import FreeSlots
from scheduler.engine.queueing.slots.hints import SlotRequest
from scheduler.engine.reservations.resources import Reserved
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodGroupInfo


class Slices(NamedTuple):
    """Those of a group's first pods that are alike, and together take the most GPU memory."""

    request: SlotRequest
    pods: int
    memory: int
    """What each of them takes at least."""


def expected_memory(cluster: Cluster) -> int:
    """The GPU memory of the groups that were just admitted, whose pods will take slots too."""
    return sum(cluster.queues.root.expected.get(name, 0) for name in GPU_MEMORY)


class SliceSlots:
    def __init__(self, cluster: Cluster, profile: Profile, slots: FreeSlots) -> None:
        self._cluster = cluster
        self._profile = profile
        self._slots = slots

    def wanted(self, group: PodGroupInfo) -> Slices | None:
        """None if it is admitted by totals alone, as where a plugin admits more than fits."""
        if group.members or not group.first_shapes or self._profile.headrooms:
            return None
        found = []
        for shape, pods in group.first_shapes.items():
            charge = self._cluster.least_charge(shape)
            if shape.cards and (memory := charge.get(shape.cards.dialect.memory)):
                found.append(
                    Slices(SlotRequest(shape, None, None, None, future=True), pods, memory)
                )
        return max(found, key=lambda each: each.pods * each.memory, default=None)

    def are_enough(self, group: PodGroupInfo, freed: Sequence[Reserved]) -> bool:
        """Whether its pods might fit, if these reserved resources were free as well."""
        if (wanted := self.wanted(group)) is None:
            return True
        slots, expected = self._slots, expected_memory(self._cluster)
        entry = slots.acquire(wanted.request)
        try:
            spare = slots.counts.item(entry) - wanted.pods
            rows = list({row for each in freed for row in each.nodes})
            if rows and spare * wanted.memory < expected:
                spare += slots.gain(
                    slots.reader.read_without(rows, freed), np.array([entry])
                ).item()
        finally:
            slots.release(entry)
        return spare * wanted.memory >= expected
