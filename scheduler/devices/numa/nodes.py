"""Keeps the ledger in step with each node's Numatopology and with the pods on the node."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pyroclast.api.numatopology import Numatopology
from pyroclast.api.pod import Pod
from scheduler.devices.abilities import Outdated
from scheduler.devices.kind import PodRecord, Warn
from scheduler.devices.numa.holders import Holder, Holders, expected_of
from scheduler.devices.numa.kubelet import Counts
from scheduler.devices.numa.ledger import UNREADABLE, CpuLedger
from scheduler.devices.numa.reports import ReportError, read_report
from scheduler.devices.numa.requests import CpuRequest


class Pinned(NamedTuple):
    """A pod's assignment. It has one on every node, since a Numatopology can come later."""

    cpus: Counts
    uid: str = ""
    """It is set when the CPUs are taken."""


class _Placed(NamedTuple):
    member: PodRecord
    request: CpuRequest
    pinned: Pinned


@dataclass
class _Known:
    """What a Numatopology says."""

    holders: Holders | None = None
    """None if kubelet does not align CPUs, or there is a problem."""
    problem: str = ""
    corrected: dict[str, Counts] = field(default_factory=dict)
    """By UID, what pods turn out to hold, until the engine has read them again."""

    def layout(self) -> object:
        report = self.holders and self.holders.report
        return self.problem, report and (report.machine, report.capacity)


class NumaNodes:
    def __init__(self, ledger: CpuLedger, rows: Mapping[str, int]) -> None:
        """`rows` has the engine's row for each node's name."""
        self._ledger = ledger
        self._rows = rows
        self._known: dict[str, _Known] = {}
        self._shown: dict[int, _Known] = {}
        """By row, the record that the ledger was last given."""
        self._placed: defaultdict[int, dict[str, _Placed]] = defaultdict(dict)

    def changed(self, name: str, topology: Numatopology | None) -> Outdated | None:
        """Most reports only confirm what was expected. Those cause no work for the engine."""
        old, row = self._known.pop(name, None), self._rows.get(name)
        if topology is None:
            return Outdated(nodes=[name])
        new = self._known[name] = _read(topology, old)
        placed = list(self._placed[row].values()) if row is not None else []
        pending = old.corrected if old else {}
        pods = [Holder(m.pod, asked, pending.get(m.uid, had.cpus)) for m, asked, had in placed]
        held = new.holders.settle(pods) if new.holders else [()] * len(pods)
        moved = [(p, cpus) for p, cpus in zip(placed, held, strict=True) if cpus != p.pinned.cpus]
        new.corrected = {each.member.uid: cpus for each, cpus in moved}
        if (
            row is None
            or old is None
            or old.layout() != new.layout()
            or not all(each.member.bound for each, _ in moved)
        ):
            return Outdated(nodes=[name])
        before = self._ledger.unexplained[row].copy()
        self._show(row, new)
        # Near a reservation, even CPUs that are taken can send kubelet's choice somewhere allowed.
        changed = (before != self._ledger.unexplained[row]).any()
        if changed or moved or self._ledger.reserved[row].any():
            return Outdated(freed=[row], pods=list(new.corrected))
        return None

    def describe(self, row: int, name: str | None, warn: Warn) -> None:
        known, before = self._known.get(name or ""), self._shown.get(row)
        self._show(row, known)
        if known and known.problem and not (before and before.problem == known.problem):
            message = f"It gets no pod that needs exclusive CPUs. Numatopology {name}: "
            warn("BadNumatopology", f"{message}{known.problem}.")

    def read(self, pod: Pod, request: CpuRequest, row: int) -> Pinned:
        """What a bound pod holds."""
        known = self._known.get(pod.spec.node_name)
        if not (known and known.holders):
            return Pinned(())
        if (cpus := known.corrected.pop(pod.metadata.uid, None)) is None:
            taken = tuple(self._ledger.taken[row].tolist())
            cpus = known.holders.add(Holder(pod, request, expected_of(pod)), taken)
        self._show(row, known)
        return Pinned(cpus)

    def reread(self, row: int, pinned: Pinned) -> Pinned:
        if not ((known := self._shown.get(row)) and known.holders):
            return Pinned(())
        return Pinned(known.corrected.pop(pinned.uid, pinned.cpus))

    def note_ended(self, pod: Pod) -> None:
        name = pod.spec.node_name
        if (known := self._known.get(name)) and known.holders:
            known.holders.forget(pod)
            if (row := self._rows.get(name)) is not None:
                self._show(row, known)

    def take(self, member: PodRecord, request: CpuRequest, row: int, cpus: Counts) -> None:
        self._placed[row][member.uid] = _Placed(member, request, Pinned(cpus, member.uid))
        self._ledger.take(row, cpus, 1)

    def held_by(self, member: PodRecord) -> Pinned | None:
        placed = self._placed[member.row].get(member.uid)
        return placed.pinned if placed else None

    def give_back(self, member: PodRecord, row: int) -> None:
        if placed := self._placed[row].pop(member.uid, None):
            self._ledger.take(row, placed.pinned.cpus, -1)

    def _show(self, row: int, known: _Known | None) -> None:
        ledger = self._ledger
        ledger.clear(row)
        ledger.reported[row] = known is not None
        self._shown.pop(row, None)
        if known:
            self._shown[row] = known
            if known.holders:
                ledger.describe(row, known.holders.report, known.holders.unexplained())
            elif known.problem:
                ledger.policy[row] = UNREADABLE


def _read(topology: Numatopology, old: _Known | None) -> _Known:
    try:
        report = read_report(topology)
    except ReportError as error:
        return _Known(problem=str(error))
    return _Known(Holders(report, old.holders if old else None) if report else None)
