"""Finding a node for each pod of a batch, by clearing the cheapest nodes, in slices of work.

A trial (a set of changes to the cluster state that can be undone) cannot stay open while other
groups are scheduled. So when a slice is used up the search raises `UnfinishedError` and the trial
is rolled back. Only a `Note` of each pod's node and victims remains. The next slice applies a
node's notes to the cluster state when it looks at that node again, and so costs no more than the
first. Notes are checked whenever they are applied, since the cluster may have changed meanwhile.
"""

import heapq
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

from scheduler.arrays import Ints, Mask
from scheduler.devices.foresight import Foreseeing
from scheduler.engine.actions.planning.victims import Victims
from scheduler.engine.placement.foresight import leaving_room
from scheduler.engine.placement.placer import Placer
from scheduler.engine.reservations.resources import Placement, placement_of
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import NOWHERE, PodInfo, Rank

LARGE_BATCH = 64
_MOVES_IN_A_SLICE = 750
_NODES_COMPARED = 24


class UnfinishedError(Exception):
    """A plan needs more than one slice of work. Ask for the same plan again in a later step."""


@dataclass
class Progress:
    """What one slice of a plan leaves for the next."""

    batch: list[PodInfo]
    last_slice: float
    has_pod_rules: list[PodInfo] | None = None
    """The pods whose fit depends on more than their shape."""
    rows: Ints | None = None
    """The nodes that have possible victims, ordered by the least valuable victim on each."""
    ways_left: list[tuple[str, ...]] | None = None
    """The limits on GPUs under which the plan may remove pods. The first set is being tried."""
    searches: list["NodeSearch"] = field(default_factory=list)
    """One for each set of pods and nodes that the arrangers have tried, in order."""


@dataclass
class Slice:
    cluster: Cluster
    placer: Placer
    victims: Victims
    progress: Progress
    moves_allowed: int = _MOVES_IN_A_SLICE

    def count_step(self) -> None:
        """Count a unit of work. Call it only after saving progress, so that each slice advances."""
        self.victims.moves += 1
        if self.victims.moves > self.moves_allowed:
            raise UnfinishedError

    def rows_to_clear(self, member: PodInfo, within: Mask | None) -> list[int]:
        self.cluster.pacer.spend(self.cluster.nodes.size / 500)
        useful = self.placer.slots_if_empty(member) > 0
        if within is not None:
            useful &= within
        if budget := self.placer.gpu_budgets.of(member):
            useful &= budget.nodes()
        if not useful.any():
            return []
        if self.progress.rows is None:
            self.progress.rows = self.victims.rows_in_order()
        result: list[int] = self.progress.rows[useful[self.progress.rows]].tolist()
        return result


class Note(NamedTuple):
    """Where a pod will go, and the pods that must be removed first."""

    placement: Placement
    victims: list[PodInfo]


@dataclass
class _CheapestNodes:
    """Candidate nodes for pods like `first`, in a heap by what it last cost to clear them."""

    first: PodInfo
    unseen: Iterator[int]
    heap: list[tuple[Rank, int, int]] = field(default_factory=list)
    order: Iterator[int] = field(default_factory=count)


class NodeSearch:
    def __init__(
        self, pods: Sequence[PodInfo], within: Mask | None, choosy: Sequence[Foreseeing] = ()
    ) -> None:
        """`pods` are in the order in which they are to be placed."""
        self.notes: dict[PodInfo, Note] = {}
        self.failed = False
        self._large = len(pods) > LARGE_BATCH
        self._within = within
        self._choosy = choosy
        self._unplaced = deque(pods)
        self._on_row: dict[int, list[PodInfo]] = {}
        self._seen: dict[int, Hashable] = {}
        """Each noted node's version and pods when it was last looked at."""
        self._unapplied: set[int] = set()
        """The noted nodes whose notes this slice has not applied to the cluster state."""
        self._needs_all_notes = False
        self._frees_other_nodes = False
        """Whether a victim takes its gang or a reservation with it, which affects other nodes."""
        self._last_row = NOWHERE
        self._nodes: dict[Hashable, _CheapestNodes] = {}
        self.key = search_key(pods, within)

    def run(self, work: Slice, *, by_notes: bool) -> bool:
        """Go on until each pod has a node. Unless `by_notes`, all end up in the cluster state.

        `by_notes` says that where a pod fits depends on nothing but its own node.
        """
        self._unapplied = set(self._on_row)
        if self._needs_all_notes:
            self._restore_all(work)
        self._restore_row(work, self._last_row)
        while not self.failed:
            if self._unplaced and self._choosy:
                with leaving_room(self._choosy, list(self._unplaced)[1:]):
                    self._place_next(work, by_notes)
            elif self._unplaced:
                self._place_next(work, by_notes)
            elif not by_notes and self._unapplied:
                self._restore_all(work)
            elif changed := [row for row in self._unapplied if self._changed(work, row)]:
                for row in changed:
                    self._restore_row(work, row)
            else:
                return True
        return False

    def _restore_all(self, work: Slice) -> None:
        """Apply every note. Later slices must do so too, and are lengthened to pay for it."""
        if not self._needs_all_notes:
            self._needs_all_notes, self._nodes = True, {}
        rows, self._unapplied = self._unapplied, set()
        for row in rows:
            del self._on_row[row]
        for note in [note for note in self.notes.values() if note.placement.row in rows]:
            self._restore(work, note)
        work.moves_allowed = max(work.moves_allowed, 2 * work.victims.moves)

    def _place_next(self, work: Slice, by_notes: bool) -> None:
        member = self._unplaced[0]
        if self._place_on_free_resources(work, member) or self._place_by_clearing(work, member):
            self._unplaced.remove(member)
            if self._frees_other_nodes and not self._needs_all_notes:
                self._restore_all(work)
            work.count_step()
        elif self._unapplied and not (by_notes and len(self._nodes) == 1):
            self._restore_all(work)
        else:
            self.failed = True

    def _place_on_free_resources(self, work: Slice, member: PodInfo) -> bool:
        """A large batch fills one node after another, so that few need to be looked at again."""
        last = self._last_row
        if not (self._large and last != NOWHERE and work.placer.place_on(member, last)):
            within = self._within
            if self._unapplied:
                within = np.ones(work.cluster.nodes.size, np.bool_) if within is None else within
                within = within.copy()
                within[list(self._unapplied)] = False
            if not work.placer.place(member, within):
                return False
        self._note(work, member, [])
        return True

    def _place_by_clearing(self, work: Slice, member: PodInfo) -> bool:
        """Pods of one shape and task share their candidates, until one of them finds none."""
        key = member.shape, member.role
        nodes = self._nodes.get(key)
        row = self._cheapest(work, nodes, member) if nodes else None
        if row is None and not (nodes and self._has_seen_all(work, nodes, member)):
            rows = iter(work.rows_to_clear(member, self._within))
            nodes = self._nodes[key] = _CheapestNodes(member, rows)
            row = self._cheapest(work, nodes, member)
        return row is not None and self._clear_and_place(work, member, row)

    def _has_seen_all(self, work: Slice, nodes: _CheapestNodes, member: PodInfo) -> bool:
        """Whether the nodes already rejected for earlier pods are sure to be useless for this."""
        return nodes.first is member or work.placer.fit_key(member) is nodes.first.shape

    def _cheapest(self, work: Slice, nodes: _CheapestNodes, member: PodInfo) -> int | None:
        """Costs are checked again on use, since each victim changes what others cost."""
        heap = nodes.heap
        while True:
            if len(heap) < _NODES_COMPARED and (row := next(nodes.unseen, None)) is not None:
                if (cost := self._cost(work, member, row)) is not None:
                    heapq.heappush(heap, (cost, next(nodes.order), row))
            elif not heap:
                return None
            else:
                noted, order, row = heap[0]
                if (cost := self._cost(work, member, row)) is None:
                    heapq.heappop(heap)
                elif cost <= noted:
                    return row
                else:
                    heapq.heapreplace(heap, (cost, order, row))
            work.count_step()

    def _cost(self, work: Slice, member: PodInfo, row: int) -> Rank | None:
        self._restore_row(work, row)
        if (budget := work.placer.gpu_budgets.of(member)) and not budget.nodes()[row]:
            return None
        return work.victims.cost_of_clearing(member, row)

    def _clear_and_place(self, work: Slice, member: PodInfo, row: int) -> bool:
        losses = work.victims.clear(member, row)
        if losses is None or not work.placer.place_on(member, row):
            return False
        self._frees_other_nodes |= any(len(loss.members) > 1 or loss.reserved for loss in losses)
        self._note(work, member, [loss.members[0] for loss in losses])
        return True

    def _note(self, work: Slice, member: PodInfo, victims: list[PodInfo]) -> None:
        row = self._last_row = member.row
        if row not in self._on_row:
            pods = {*work.cluster.on_node[row].values(), *victims} - {member}
            self._on_row[row], self._seen[row] = [], _snapshot(work.cluster, row, pods)
        self._on_row[row].append(member)
        self.notes[member] = Note(placement_of(member), victims)

    def _restore_row(self, work: Slice, row: int) -> None:
        if row in self._unapplied:
            self._unapplied.remove(row)
            for member in self._on_row.pop(row):
                self._restore(work, self.notes[member])

    def _restore(self, work: Slice, note: Note) -> None:
        """A pod that no longer fits where it was noted is placed again later."""
        member, row = note.placement.member, note.placement.row
        work.victims.moves += 1
        with work.cluster.trial() as trial:
            taken = []
            for victim in note.victims:
                if victim.row != NOWHERE and (loss := work.victims.candidates.loss(victim)):
                    work.victims.take(loss)
                    taken.append(victim)
            if work.placer.place_on(member, row):
                self._note(work, member, taken)
                trial.keep()
                return
        del self.notes[member]
        if not self._clear_and_place(work, member, row):
            self._unplaced.append(member)

    def _changed(self, work: Slice, row: int) -> bool:
        victims = (each for member in self._on_row[row] for each in self.notes[member].victims)
        snapshot = _snapshot(work.cluster, row, set(work.cluster.on_node[row].values()))
        return snapshot != self._seen[row] or not all(map(work.victims.candidates.loss, victims))


def search_key(pods: Sequence[PodInfo], within: Mask | None) -> Hashable:
    return frozenset(pods), None if within is None else within.tobytes()


def _snapshot(cluster: Cluster, row: int, pods: set[PodInfo]) -> Hashable:
    return cluster.nodes.described_at.item(row), frozenset(pods)
