"""GPUs that a Node's annotations keep out of use. The ledger counts them as unhealthy."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyroclast.api.cordons import CORDONED_GPUS, QUARANTINED_GPUS, cordon_without_gpu, gpu_cordons
from pyroclast.api.core import Node
from pyroclast.gpus import gpu_share
from pyroclast.gpus.annotations import Gpu
from scheduler.devices.kind import Warn
from scheduler.devices.vgpu.ledger import GpuLedger


class GpuCordons:
    def __init__(self, ledger: GpuLedger) -> None:
        self.by_row: dict[int, dict[str, str]] = {}
        self._ledger = ledger

    @staticmethod
    def node_key(node: Node) -> object:
        annotations = node.metadata.annotations
        return annotations.get(CORDONED_GPUS), annotations.get(QUARANTINED_GPUS)

    def apply(
        self, row: int, node: Node | None, gpus: tuple[Gpu, ...], warn: Warn
    ) -> tuple[Gpu, ...]:
        """The node's GPUs, with the cordoned ones marked as unhealthy."""
        self.by_row.pop(row, None)
        if not (cordons := gpu_cordons(node) if node else None):
            return gpus
        if node and not gpus and gpu_share.count_on(node):
            return gpus  # its GPUs are another kind's
        ids = [gpu.uuid for gpu in gpus]
        if unknown := next((each for each in cordons if each not in ids), None):
            warn("UnknownGpu", cordon_without_gpu(unknown, ids))
        if states := {
            g.uuid: cordons[g.uuid].state for g in gpus if g.healthy and g.uuid in cordons
        }:
            self.by_row[row] = states
        return tuple(gpu._replace(healthy=False) if gpu.uuid in states else gpu for gpu in gpus)

    @contextmanager
    def lifted(self) -> Iterator[None]:
        places = [(row, uuid) for row, states in self.by_row.items() for uuid in states]
        for row, uuid in places:
            self._ledger.offer(row, uuid, 1)
        try:
            yield
        finally:
            for row, uuid in places:
                self._ledger.offer(row, uuid, -1)
