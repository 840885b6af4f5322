"""Puts into words why a pod does not fit on the GPUs of some nodes."""

import numpy as np

from scheduler.arrays import EVERY_ROW, Mask
from scheduler.devices.kind import TooLarge
from scheduler.devices.vgpu.ledger import GpuLedger
from scheduler.devices.vgpu.requests import GpuRequest


def too_large(ledger: GpuLedger, request: GpuRequest, nodes: Mask) -> TooLarge | None:
    plugin = request.dialect
    sizes = (ledger.memory * ledger.eligible(request, EVERY_ROW))[nodes]
    if not sizes.any():
        summary = "No healthy GPU has the type, id and mode that it asks for"
        return TooLarge(summary, "change its GPU selectors, or add such GPUs.")
    for ask in request.containers:
        if ask.memory > (largest := int(sizes.max())):
            summary = f"It needs {ask.memory} {plugin.memory} on one GPU and the "
            summary += f"largest has {largest}"
            advice = f"ask for at most {largest} a GPU, or add larger GPUs."
            return TooLarge(summary, advice, plugin.memory, ask.memory - largest)
        if ask.number > (most := int((sizes >= max(1, ask.memory)).sum(axis=1).max())):
            summary = f"It needs {ask.number} such GPUs on one node and the most is {most}"
            advice = "ask for less, or add larger nodes."
            return TooLarge(summary, advice, plugin.number, ask.number - most)
    return None


def fragmentation(ledger: GpuLedger, request: GpuRequest, nodes: Mask) -> str:
    free = np.where(ledger.eligible(request, EVERY_ROW), ledger.room, 0)[nodes]
    ask = request.containers[0]
    need = ask.memory or f"{ask.percent}% of the"
    return (
        f"it needs {need} {request.dialect.memory} on each of {ask.number} GPU(s), "
        f"and the most free on a GPU is {int(free.max(initial=0))}"
    )
