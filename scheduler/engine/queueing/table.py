"""The unschedulable groups as NumPy columns, so that all of them can be tested at once."""

from bisect import bisect_left
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyroclast.api.quantity import Amounts
from scheduler.arrays import Ints, Mask, Scores, enlarged
from scheduler.engine.state.work import PodGroupInfo, Rank


@dataclass
class Columns:
    """One row is one thing that a group waits for: its admission, or nodes for its pods."""

    cured_by: NDArray[np.uint16]
    """The `Change` flags that can cure its refusal. Zero in a row that is not in use."""
    seen: NDArray[np.uint16]
    """The `Change` flags of what has happened since its last attempt."""
    recheck: Mask
    """Whether its pending reason should be checked again soon after its refusal is cured."""
    refusal_outdated: Mask
    """Whether one of those cures has happened since that was last checked."""
    order: Ints
    """Lower for a group that ranks better within its queue."""
    queue: Ints
    limiting_queue: Ints
    """The queue whose quota refused it; otherwise the root."""
    namespace_limit: Ints
    """If a ResourceQuota refused it, the number of that limit in `NamespaceLimits`."""
    namespace_need: Scores
    pieces: Scores
    """If a GPU quota or a per-user limit refused it, how many pieces `AccountLimits` must allow."""
    pieces_a_slot: Scores
    other_entry: Ints
    """Where `FreeSlots` counts its slots on the GPUs that are outside those limits."""
    at_user_limit: Mask
    """Whether that is its user's limit, which no eviction gets it past."""
    priority: Ints
    run_time: Scores
    """Infinite if it is not declared."""
    entry: Ints
    """Where `FreeSlots` counts the slots for its pods."""
    pods: Scores
    """How many of those slots it needs."""
    special: Mask
    """Whether part of the gang runs, or it has evicted. Such a group goes before all others."""
    for_admission: Mask
    needs_free_cluster: Mask
    """Whether it is admitted only if the cluster has enough free, or it is near the front."""
    slice_entry: Ints
    """For such a group, where `FreeSlots` counts the slots for its `Slices`, if it has any."""
    slice_pods: Scores
    slice_memory: Scores
    near_front: Mask
    in_turn: Mask
    """False while a `fifo` queue holds it back."""
    must_yield: Mask
    """Whether it gives way to more deserving groups whose pods are about to appear."""
    promised: Ints
    """If it was refused what is promised to others: 1 + that resource's position in `need`."""
    may_preempt: Mask
    may_reclaim: Mask
    evict_after: Scores
    """When it may search for victims again, after a search has failed; otherwise zero."""
    has_victims: Mask
    """Whether its queue runs pods that it might preempt."""
    victim_slots: Scores
    """At most how many slots it would gain by preempting them, or from those it has evicted."""
    has_evicted: Mask


_TYPES: dict[object, Any] = {
    NDArray[np.uint16]: np.uint16,
    Ints: np.int64,
    Scores: np.float64,
    Mask: np.bool_,
}


class Table:
    def __init__(self) -> None:
        self.columns = Columns(*(np.zeros(0, _TYPES[field.type]) for field in fields(Columns)))
        self.need: dict[str, Scores] = {}
        """By resource, the least by which each row's group would add to its queue's charge."""
        self.greatest_need: Amounts = {}
        """By resource, no row needs more than this."""
        self.victim_quota: dict[str, Scores] = {}
        """By resource, what is charged for the pods that it might preempt."""
        self.groups: list[PodGroupInfo | None] = []
        self.rows: dict[PodGroupInfo, list[int]] = {}
        self._spare: list[int] = []
        self._ranked: list[tuple[Rank, int]] = []
        self._ranks: dict[int, Rank] = {}

    def add(self, group: PodGroupInfo, rank: Rank, need: Amounts) -> int:
        """Returns a row for the caller to fill in. All its other columns are zero."""
        if not self._spare:
            self._grow()
        row = self._spare.pop()
        self.groups[row] = group
        self.rows.setdefault(group, []).append(row)
        for resource, value in need.items():
            self.column_of(self.need, resource)[row] = value
            self.greatest_need[resource] = max(value, self.greatest_need.get(resource, 0))
        self._give_order(row, rank)
        return row

    def remove(self, group: PodGroupInfo) -> None:
        for row in self.rows.pop(group, ()):
            for columns in (vars(self.columns), self.need, self.victim_quota):
                for column in columns.values():
                    column[row] = 0
            del self._ranked[bisect_left(self._ranked, (self._ranks.pop(row), row))]
            self.groups[row] = None
            self._spare.append(row)

    def rank_again(self, group: PodGroupInfo, rank: Rank) -> None:
        for row in self.rows.get(group, ()):
            del self._ranked[bisect_left(self._ranked, (self._ranks[row], row))]
            self._give_order(row, rank)

    def column_of(self, columns: dict[str, Scores], resource: str) -> Scores:
        """The resource's column in `need` or `victim_quota`, made if need be."""
        if resource not in columns:
            columns[resource] = np.zeros(len(self.groups))
        return columns[resource]

    def groups_at(self, rows: Ints) -> list[PodGroupInfo]:
        groups = (self.groups[row] for row in rows.tolist())
        return list(dict.fromkeys(group for group in groups if group))

    def _give_order(self, row: int, rank: Rank) -> None:
        order, ranked = self.columns.order, self._ranked
        position = bisect_left(ranked, (rank, row))
        order[row] = number = order[ranked[position - 1][1]] + 1 if position else 0
        if position < len(ranked) and order[ranked[position][1]] <= number:
            order += order >= number
            order[row] = number
        ranked.insert(position, (rank, row))
        self._ranks[row] = rank

    def _grow(self) -> None:
        old = len(self.groups)
        size = old + old // 8 + 16
        self.groups += [None] * (size - old)
        self._spare = list(reversed(range(old, size)))
        for columns in (vars(self.columns), self.need, self.victim_quota):
            for name, column in columns.items():
                columns[name] = enlarged(column, (size,))
