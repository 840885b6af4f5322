"""Why a pod's exclusive CPUs do not fit on some nodes, in words and numbers."""

import numpy as np

from pyroclast.api import wording
from pyroclast.api.measures import Measure
from pyroclast.api.remedies import Action, Remedy
from scheduler.arrays import EVERY_ROW, Ints, Mask
from scheduler.devices.kind import Misfit
from scheduler.devices.numa.ledger import CpuLedger
from scheduler.devices.numa.requests import CpuRequest

_CPU = Measure("cpu")
_MILLI = 1000
_SIZES_NAMED = 6


class CpuMisfits:
    """Each answer is None if one of the nodes does not align CPUs: they are ordinary there."""

    def __init__(self, ledger: CpuLedger) -> None:
        self.ledger = ledger

    def too_large(self, request: CpuRequest, nodes: Mask) -> Misfit | None:
        ledger = self.ledger
        if not self._all_align(request, nodes) or ledger.copies_if_empty(request)[nodes].any():
            return None
        needs, need, most = self._tightest(request, nodes, ledger.capacity)
        if need <= most:
            but = "kubelet, which takes them in order, would not fit them on an empty node"
            return Misfit(_each(request), but, remedies=(Remedy(Action.CORRECT_TEMPLATE),))
        but = f"the most that pods can have there is {most}"
        remedies: tuple[Remedy, ...] = (Remedy(Action.CORRECT_TEMPLATE),)
        if len(request.containers) == 1:
            remedies = _CPU.at_most(Action.ASK_LESS_PER_POD, most * _MILLI)
        return Misfit(needs, but, "cpu", (need - most) * _MILLI, remedies)

    def shortage(self, request: CpuRequest, nodes: Mask, pods: int) -> Misfit | None:
        if not self._all_align(request, nodes):
            return None
        need = request.total * pods
        free = int(self.ledger.free(EVERY_ROW)[nodes].sum(axis=1).clip(0).sum())
        if need <= free:
            return None
        but = f"{_CPU.state(free * _MILLI, 'free')} on the nodes that suit it"
        return Misfit(_exclusive(need), but, "cpu", (need - free) * _MILLI)

    def fragmentation(self, request: CpuRequest, nodes: Mask) -> Misfit | None:
        ledger = self.ledger
        if not self._all_align(request, nodes) or ledger.admits(request, EVERY_ROW)[nodes].any():
            return None
        needs, need, most = self._tightest(request, nodes, ledger.free(EVERY_ROW).clip(0))
        if need > most:
            return Misfit(needs, f"the most free there is {most}" if most else "none has any free")
        if len(request.containers) == 1:
            return Misfit(needs, "kubelet would give it CPUs that are reserved for other work")
        return Misfit(_each(request), "kubelet, which takes them in order, would fit them nowhere")

    def _all_align(self, request: CpuRequest, nodes: Mask) -> bool:
        return bool(request.total and nodes.any() and (self.ledger.policy[nodes] > 0).all())

    def _tightest(self, request: CpuRequest, nodes: Mask, cpus: Ints) -> tuple[str, int, int]:
        """What the pod needs in one place, in words and as a number, and the most that one has."""
        rows, largest = np.flatnonzero(nodes), request.largest
        machines = [self.ledger.machines[row] for row in rows.tolist()]
        widths = {machine: machine.widest(largest) for machine in set(machines)}
        allowed = np.array([widths[machine] for machine in machines])
        sums = np.sort(cpus[rows], axis=1)[:, ::-1].cumsum(axis=1)
        within = sums[np.arange(len(rows)), allowed - 1]
        best = int(within.argmax())
        if within[best] < largest and allowed[best] < len(machines[best].sizes):
            where = "one NUMA node" if allowed[best] == 1 else f"{allowed[best]} NUMA nodes"
            return f"{_exclusive(largest)} within {where}", largest, int(within[best])
        return f"{_exclusive(request.total)} on one node", request.total, int(sums[:, -1].max())


def _exclusive(cpus: int) -> str:
    return wording.count(cpus, "exclusive CPU")


def _each(request: CpuRequest) -> str:
    sizes = [str(each.cpus) for each in request.containers]
    if len(sizes) > _SIZES_NAMED:
        return f"exclusive CPUs for {len(sizes)} containers, each aligned to NUMA nodes"
    return f"{wording.listed(sizes)} exclusive CPUs for its containers, each aligned to NUMA nodes"
