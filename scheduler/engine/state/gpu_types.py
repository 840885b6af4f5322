"""Which types of GPU each node has. It is worked out only once a limit on GPUs asks for it."""

import numpy as np

from scheduler.arrays import Mask, enlarged
from scheduler.devices.gpu_types import GpuType
from scheduler.devices.whole_gpus import WholeGpus
from scheduler.engine.state.nodes import Nodes

_MASKS_KEPT = 256


class GpuTypes:
    def __init__(self, nodes: Nodes, whole_gpus: WholeGpus) -> None:
        self._nodes = nodes
        self._whole_gpus = whole_gpus
        self._seen = (0, 0)
        self._of_row: dict[int, frozenset[GpuType]] = {}
        self._with: dict[GpuType, Mask] = {}
        self._mixed: Mask = np.zeros(0, np.bool_)
        self._masks: dict[tuple[frozenset[GpuType], frozenset[GpuType]], Mask] = {}

    def nodes_with(self) -> dict[GpuType, Mask]:
        self._refresh()
        return self._with

    def mixed(self) -> Mask:
        """The nodes that have several types."""
        self._refresh()
        return self._mixed

    def on(self, row: int) -> frozenset[GpuType]:
        self._refresh()
        return self._of_row.get(row, frozenset())

    def other_than(self, alone: frozenset[GpuType], among_others: frozenset[GpuType]) -> Mask:
        """The nodes that have some other type. `among_others` is for nodes that have several."""
        self._refresh()
        if (key := (alone, among_others)) not in self._masks:
            if len(self._masks) >= _MASKS_KEPT:
                self._masks.clear()
            mask = self._masks[key] = np.zeros(self._nodes.size, np.bool_)
            for gpu_type, nodes in self._with.items():
                wanted = np.where(self._mixed, gpu_type not in among_others, gpu_type not in alone)
                mask |= nodes & wanted
        return self._masks[key]

    def _refresh(self) -> None:
        nodes = self._nodes
        described, size = self._seen
        if self._seen == (nodes.described, nodes.size):
            return
        self._seen = nodes.described, nodes.size
        self._masks.clear()
        if size != nodes.size:
            self._with = {each: enlarged(m, (nodes.size,)) for each, m in self._with.items()}
            self._mixed = enlarged(self._mixed, (nodes.size,))
        for row in np.flatnonzero(nodes.described_at > described).tolist():
            for each in self._of_row.get(row, ()):
                self._with[each][row] = False
            self._of_row[row] = types = self._whole_gpus.types_on(row, nodes.objects[row])
            self._mixed[row] = len(types) > 1
            for each in types:
                if each not in self._with:
                    self._with[each] = np.zeros(nodes.size, np.bool_)
                self._with[each][row] = True
        self._with = {
            each: self._with[each] for each in sorted(self._with) if self._with[each].any()
        }
