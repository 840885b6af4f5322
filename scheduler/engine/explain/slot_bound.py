"""A quick test of whether a batch could fit if some reserved resources were free."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from scheduler.engine.queueing.slots.node_state import NodeReader
from scheduler.engine.reservations.resources import Reserved
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodInfo


class SlotBound:
    """It counts the slots for the batch's commonest shape, and changes nothing in the cluster."""

    def __init__(self, cluster: Cluster, batch: Sequence[PodInfo]) -> None:
        [(self._shape, self._count)] = Counter(member.shape for member in batch).most_common(1)
        self._pacer = cluster.pacer
        self._free = cluster.copies(self._shape, empty=False)
        self._reader = NodeReader(cluster)
        self._reader.resources = list(self._shape.request)
        self._reader.kinds = list(self._shape.devices)

    def __call__(self, freed: Sequence[Reserved]) -> bool:
        """False only if the batch surely does not fit."""
        rows = list({row for each in freed for row in each.nodes})
        self._pacer.spend(0.5 + len(rows) / 50)
        elsewhere = int(self._free.sum() - self._free[rows].sum())
        if elsewhere >= self._count or not rows:
            return elsewhere >= self._count
        state, shape = self._reader.read_without(rows, freed), self._shape
        slots = (state.resources // list(shape.request.values())).min(axis=1, initial=self._count)
        for (kind, request), devices in zip(shape.devices.items(), state.devices, strict=True):
            if need := kind.slots.need(request):
                slots = np.minimum(slots, kind.slots.slots(devices, np.array([need], float))[:, 0])
        return bool(elsewhere + slots.clip(0).sum() >= self._count)
