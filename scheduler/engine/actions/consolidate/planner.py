"""Finds the fewest and cheapest pods to move so that a batch fits, and a new place for each.

For each pod of the batch that does not fit, it clears the cheapest of some candidate nodes. Then
it places the pods that it removed, only on resources that are free already. If one of them finds
no place, it starts again and leaves that pod alone.
"""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import sub
from typing import NamedTuple

from pyroclast.api.quantity import add_amounts
from scheduler.arrays import Ints, Mask
from scheduler.engine.actions.moving.movable import Movable, is_service, moves_with
from scheduler.engine.actions.moving.moves import Relocation
from scheduler.engine.actions.moving.relocation import relocate
from scheduler.engine.placement.clearing import Unit, nodes_to_clear, ways_to_clear
from scheduler.engine.placement.placer import Placer
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Plan, Reservation, Reservations, declared_end
from scheduler.engine.reservations.resources import (
    Placement,
    Reserved,
    placement_of,
    resources_of,
    usage_of,
)
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodGroupInfo, PodInfo, Rank, excess

WORK_LIMIT = 1500
"""After so much work a search looks at no further node. Trying a pod's removal counts as 1."""
_NODES_COMPARED = 24
_ROUNDS = 8
_NO_OTHER_PLACE = "fits nowhere else"

_Heap = list[tuple[Rank, str, int]]
"""Nodes by what it costs to clear them: the cost, the name and the row."""


class Consolidation(NamedTuple):
    plan: Plan
    """Where the batch goes, and the pods that must be gone first."""
    relocations: list[Relocation]


@dataclass
class Findings:
    """What a search leaves behind. One that was cut short can be continued with it."""

    useless: set[tuple[Hashable, int]] = field(default_factory=set)
    """Kinds of pod, each with a node that cannot be cleared for it."""
    refusals: dict[str, str] = field(default_factory=dict)
    """By pod, why it may not move."""
    work: float = 0
    unfinished: bool = False
    over_budget: bool = False


@dataclass
class Planner:
    """One search. It leaves the cluster state as it found it."""

    cluster: Cluster
    placer: Placer
    quota: Quota
    reservations: Reservations
    movable: Movable
    group: PodGroupInfo
    lifted: Sequence[Reservation]
    """The group's own reservations."""
    most_moves: int
    findings: Findings
    _removed: dict[PodInfo, Placement] = field(default_factory=dict)
    _costs: dict[tuple[Hashable, int], Rank] = field(default_factory=dict)
    _rows: dict[Hashable, Ints] = field(default_factory=dict)
    _refusals: dict[PodInfo, str] = field(default_factory=dict)
    _free_slots: dict[Shape, Mask] = field(default_factory=dict)

    def plan(self, batch: Sequence[PodInfo]) -> Consolidation | None:
        findings, known = self.findings, len(self.findings.useless)
        findings.work, findings.unfinished = 0, False
        for _ in range(_ROUNDS):
            with self.cluster.trial():
                for reservation in self.lifted:
                    self.reservations.lift(reservation)
                result = self._round(batch)
            if isinstance(result, Consolidation):
                findings.unfinished = False
                return result
            if not result:
                break
            for member in result:
                self._refusals[member] = findings.refusals[member.pod.key] = _NO_OTHER_PLACE
        findings.unfinished &= len(findings.useless) > known
        return None

    def _round(self, batch: Sequence[PodInfo]) -> Consolidation | list[PodInfo]:
        """If there is no plan, returns any pods that would have to move and found no place."""
        cluster, group, before = self.cluster, self.group, self.group.charge
        if not self.placer.arrange(group, batch, self._settle, self._cost_so_far):
            return []
        placements, growth = [placement_of(m) for m in batch], excess(group.charge, before)
        _left_over(list(self._removed.values()), batch).apply_in_trial(cluster, 1)
        by_group: defaultdict[PodGroupInfo, list[PodInfo]] = defaultdict(list)
        running = [member for member in self._removed if not member.leaving]
        for member in self.placer.hardest_first(running) if running else ():
            if member.group:
                by_group[member.group].append(member)
        relocations: list[Relocation] = []
        for other, pods in by_group.items():
            if not (found := relocate(self.placer, self.quota, other, pods, self.placer.settle)):
                return pods[-1:]
            relocations += found
        if self.quota.overdrawn(group, batch, before):
            return []
        awaited = {member.uid: member for member in self._removed}
        return Consolidation(Plan(placements, growth, awaited), relocations)

    def _settle(self, batch: Sequence[PodInfo], within: Mask | None) -> bool:
        if self.placer.settle(batch, within):
            return True
        candidates: dict[Hashable, tuple[_Heap, Iterator[int]]] = {}
        with self.cluster.trial() as trial:
            for member in self.placer.hardest_first(batch):
                if self.placer.place(member, within):
                    continue
                if (key := _kind_of(member)) not in candidates:
                    candidates[key] = [], self._nodes_for(member, within)
                if not self._clear_cheapest_node(member, *candidates[key]):
                    return False
            trial.keep()
        return True

    def _nodes_for(self, member: PodInfo, within: Mask | None) -> Iterator[int]:
        if (key := _kind_of(member)) not in self._rows:
            self._rows[key] = nodes_to_clear(self.cluster, self.placer, member)
            self.findings.work += self.cluster.nodes.size / 100
        rows = self._rows[key]
        return map(int, rows if within is None else rows[within[rows]])

    def _clear_cheapest_node(self, member: PodInfo, heap: _Heap, unseen: Iterator[int]) -> bool:
        """A cost is worked out again on use, since each move changes what the next one costs."""
        names = self.cluster.nodes.names
        while True:
            while len(heap) < _NODES_COMPARED and (row := next(unseen, None)) is not None:
                if (cost := self._first_cost(member, row)) is not None:
                    heapq.heappush(heap, (cost, names[row], row))
            if not heap:
                return False
            noted, name, row = heapq.heappop(heap)
            if (pods := self._in_the_way(member, row)) is None:
                continue
            heapq.heappush(heap, (cost := self._cost(pods), name, row))
            if cost <= noted:
                self._remove(pods)
                return self.placer.place_on(member, row)

    def _first_cost(self, member: PodInfo, row: int) -> Rank | None:
        key, findings = (_kind_of(member), row), self.findings
        if key in self._costs or key in findings.useless:
            return self._costs.get(key)
        if findings.work >= WORK_LIMIT:
            findings.unfinished = True
        elif (pods := self._in_the_way(member, row)) is not None:
            self._costs[key] = self._cost(pods)
        elif not self._removed:  # otherwise the earlier moves may be to blame
            findings.useless.add(key)
        return self._costs.get(key)

    def _in_the_way(self, member: PodInfo, row: int) -> list[PodInfo] | None:
        """The cheapest pods that may go and would let this one fit on the node."""
        units = self._units(row)
        self.findings.work += sum(map(len, units)) + 0.05
        if not units:
            return None
        moves_left = self.most_moves - sum(not each.leaving for each in self._removed)
        for pods in ways_to_clear(self.cluster, self.placer, member, row, units, self._cost):
            running = [each for each in pods if not each.leaving]
            if len(running) > moves_left:
                self.findings.over_budget = True
            elif refusal := self.movable.refusal_together(running):
                self.findings.refusals[running[-1].pod.key] = refusal
            else:
                return pods
        return None

    def _units(self, row: int) -> list[Unit]:
        units: list[Unit] = []
        seen: set[PodInfo] = set()
        for member in self.cluster.on_node[row].values():
            self._spend(0.05)
            if member in seen or member.group is self.group:
                continue
            if member.leaving:
                ends = declared_end(member, self.cluster.now) is not None
                if ends and not self.reservations.is_awaited(member, self.lifted):
                    units.append((member,))
            elif not self._refusal(member) and seen.isdisjoint(unit := moves_with(member)):
                seen.update(unit)
                if len(unit) > self.most_moves:
                    self.findings.over_budget = True
                elif not any(map(self._refusal, unit)) and self._may_go_together(unit):
                    units.append(tuple(unit))
        return units

    def _may_go_together(self, unit: list[PodInfo]) -> bool:
        self._spend(0.2)
        if refusal := self.movable.refusal_together(unit):
            self.findings.refusals[unit[0].pod.key] = refusal
        return not refusal

    def _refusal(self, member: PodInfo) -> str:
        if member not in self._refusals:
            self._spend(0.1)
            refusal = self.movable.refusal(member, self.group.priority)
            if not refusal and self.reservations.is_awaited(member, self.lifted):
                refusal = "holds resources that another gang waits for"
            if not refusal and self.cluster.is_tied(member):
                refusal = "shares a ResourceClaim with other pods"
            if not refusal and not self._might_fit_elsewhere(member):
                refusal = _NO_OTHER_PLACE
            if refusal and member.group:
                self.findings.refusals[member.pod.key] = refusal
            self._refusals[member] = refusal
        return self._refusals[member]

    def _might_fit_elsewhere(self, member: PodInfo) -> bool:
        """A quick test. A pod with devices may also move within its node."""
        if (slots := self._free_slots.get(member.shape)) is None:
            self._spend(self.cluster.nodes.size / 500)
            slots = self.cluster.copies(member.shape, empty=False) > 0
            slots = self._free_slots[member.shape] = slots & self.cluster.nodes.schedulable
        return bool(slots.sum() > (slots[member.row] and not member.shape.devices))

    def _spend(self, work: float) -> None:
        self.findings.work += work
        self.cluster.pacer.spend(work)

    def _remove(self, pods: list[PodInfo]) -> None:
        for member in pods:
            self._removed[member] = placement_of(member)
            self.cluster.remove(member)
            self.cluster.on_undo(self._forget_last_removed)

    def _forget_last_removed(self) -> None:
        self._removed.popitem()

    def _cost_so_far(self) -> Rank:
        return self._cost(list(self._removed))

    def _cost(self, pods: Sequence[PodInfo]) -> Rank:
        """Fewest pods; then least progress lost, lowest priority, and smallest."""
        running = [member for member in pods if not member.leaving]
        now, capacity = self.cluster.now, self.cluster.capacity()
        lost = sum(1 + now - member.started for member in running if not is_service(member))
        priority = max((member.group.priority for member in running if member.group), default=0)
        requests = (each for member in running for each in member.shape.request.items())
        size = sum(value / (capacity.get(name) or 1) for name, value in requests)
        return len(running), lost, priority, round(size, 12)


def _kind_of(member: PodInfo) -> Hashable:
    return member.shape, member.role


def _left_over(removed: list[Placement], batch: Sequence[PodInfo]) -> Reserved:
    """What the removed pods have beyond what the batch takes. It is not free until they go."""
    freed, taken = Reserved(), resources_of(batch)
    for each in removed:
        add_amounts(freed.nodes.setdefault(each.row, {}), each.shape.request)
        for device, usage in usage_of(each.row, each.devices):
            freed.add_device(device, usage)
    for device, usage in freed.devices.items():
        left = map(sub, usage, taken.devices.get(device, (0,) * len(usage)))
        freed.devices[device] = tuple([max(0, value) for value in left])
    freed.nodes = {row: excess(had, taken.nodes.get(row, {})) for row, had in freed.nodes.items()}
    return freed
