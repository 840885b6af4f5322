"""What is left under GPU quotas and per-user limits, for the groups that one of those refused.

Such a group needs so many *pieces*. Each of a few limits allows as many as fit in what it has
left. Nodes whose GPUs count against none of those limits allow as many as they have slots for.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyroclast.api.quantity import Amounts
from scheduler.arrays import Ints, Mask, Scores, enlarged
from scheduler.devices.gpu_types import GpuType
from scheduler.engine.gpu_needs import GpuNeed
from scheduler.engine.queueing.table import Table
from scheduler.engine.quota.policy_limits import Taken, left_of, tightest_account
from scheduler.engine.state.accounts import Account
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodGroupInfo

_MOST_LIMITS = 3
_LEFT, _HELD, _EXPECTED = range(3)

Limit = tuple[Account, str]


class Condition(NamedTuple):
    limits: dict[Limit, int]
    """With each, what one piece counts against it."""
    pieces: int = 1
    pieces_a_slot: int = 0
    """Zero if no GPUs that suit it are outside those limits."""
    limited_types: frozenset[GpuType] = frozenset()


def by_one_limit(group: PodGroupInfo, need: Amounts, taken: Taken) -> Condition | None:
    """If some limit has less left than the group needs, whichever GPUs it gets."""
    for account in group.accounts:
        for resource, limit in account.limits.items():
            if (value := need.get(resource)) and value > limit - taken(account, resource):
                return Condition({(account, resource): value})
    return None


def by_models(group: PodGroupInfo, need: GpuNeed, pods: int, taken: Taken) -> Condition | None:
    """The limits that would not allow all the pods on one of their types of GPU."""
    left, pieces = left_of(group, taken), pods * need.pieces
    limits: dict[Limit, int] = {}
    types = set()
    for option in need.options:
        resource = min(left.keys() & option.resources, key=lambda r: (left[r], r), default=None)
        if resource and left[resource] < option.each * pieces and option.each:
            limit = tightest_account(group, resource, taken), resource
            if limit in limits or len(limits) < _MOST_LIMITS:
                limits[limit] = min(option.each, limits.get(limit, option.each))
                types.add(option.type)
    per_slot = need.pieces if len(types) < len(need.options) else 0
    return Condition(limits, pieces, per_slot, frozenset(types)) if limits else None


class AccountLimits:
    """Each limit that a row waits for has a number. Number 0 allows nothing."""

    def __init__(self, cluster: Cluster, table: Table) -> None:
        self.rows: set[int] = set()
        self._table = table
        self._changed = cluster.queues.accounts.follow()
        self._numbers: dict[Account, dict[str, int]] = {}
        self._spare: list[int] = []
        self._figures: Scores = np.zeros((3, 1))
        self._limits: Ints = np.zeros((_MOST_LIMITS, 0), np.int64)
        self._each: Scores = np.ones((_MOST_LIMITS, 0))

    def add(self, row: int, condition: Condition) -> None:
        if self._limits.shape[1] != (size := len(self._table.groups)):
            self._limits = enlarged(self._limits, (_MOST_LIMITS, size))
            self._each = enlarged(self._each, (_MOST_LIMITS, size), 1)
        self.rows.add(row)
        for at, (limit, each) in enumerate(condition.limits.items()):
            self._limits[at, row], self._each[at, row] = self._number(*limit), each
        columns = self._table.columns
        columns.pieces[row], columns.pieces_a_slot[row] = condition.pieces, condition.pieces_a_slot

    def remove(self, rows: Sequence[int]) -> None:
        for row in self.rows.intersection(rows):
            self.rows.remove(row)
            self._limits[:, row] = 0

    def refresh(self) -> None:
        for account in self._changed:
            for resource, number in self._numbers.get(account, {}).items():
                self._read(account, resource, number)
        self._changed.clear()

    def allow(self, rows: Ints, slots: Scores, *, may_use_reserved: Mask | bool) -> Mask:
        """`slots` is, for each of the rows, how many it has outside its limits."""
        columns = self._table.columns
        allowed = np.ones(len(rows), np.bool_)
        (some,) = columns.pieces.take(rows).nonzero()
        rows, figures = rows[some], self._figures
        counts_held = ~np.broadcast_to(may_use_reserved, allowed.shape)[some]
        per_slot, expecting = columns.pieces_a_slot.take(rows), columns.for_admission.take(rows)
        pieces = np.where(per_slot > 0, slots[some], 0) * per_slot
        for limits, each in zip(self._limits, self._each, strict=True):
            if (numbers := limits.take(rows)).any():
                left = figures[_LEFT].take(numbers) - figures[_HELD].take(numbers) * counts_held
                left -= figures[_EXPECTED].take(numbers) * expecting
                pieces += np.floor(np.maximum(left, 0) / each.take(rows))
        allowed[some] = pieces >= columns.pieces.take(rows)
        return allowed

    def _number(self, account: Account, resource: str) -> int:
        if resource not in self._numbers.get(account, ()):
            if not self._spare:
                self._make_spare()
            number = self._numbers.setdefault(account, {})[resource] = self._spare.pop()
            self._read(account, resource, number)
        return self._numbers[account][resource]

    def _read(self, account: Account, resource: str, number: int) -> None:
        left = account.limits.get(resource, math.inf) - account.charged.get(resource, 0)
        held, expected = account.held.get(resource, 0), account.expected.get(resource, 0)
        self._figures[:, number] = left, held, expected

    def _make_spare(self) -> None:
        in_use = set(np.unique(self._limits).tolist())
        self._numbers = {
            account: kept
            for account, numbers in self._numbers.items()
            if (kept := {name: each for name, each in numbers.items() if each in in_use})
        }
        size = max(self._figures.shape[1], 2 * len(in_use) + 8)
        self._figures = enlarged(self._figures, (3, size))
        self._spare = [number for number in range(1, size) if number not in in_use]
