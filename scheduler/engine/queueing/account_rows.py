"""Describing, in its row of the table, what a group needs of the limit that refused it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from pyroclast.api.quantity import Amounts
from scheduler.devices.gpu_types import GpuType
from scheduler.engine.gpu_needs import GpuNeed, GpuNeeds
from scheduler.engine.queueing.hints import Requirement
from scheduler.engine.queueing.prefilter.accounts import (
    AccountLimits,
    Condition,
    by_models,
    by_one_limit,
)
from scheduler.engine.queueing.slots.free import FreeSlots
from scheduler.engine.queueing.slots.hints import PlacementHints
from scheduler.engine.queueing.table import Table
from scheduler.engine.state.accounts import Account
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import RUNNING_JOBS, PodGroupInfo

_Choice = tuple[Shape | None, bool, object, frozenset[GpuType], int, bool]
"""Pods of a shape, whether they exist, their queue, their types of GPU, their pieces, and whether
they are sure to count."""


@dataclass
class AccountRows:
    cluster: Cluster
    gpus: GpuNeeds
    placement_hints: PlacementHints
    table: Table
    slots: FreeSlots
    limits: AccountLimits
    by_queue: bool
    """Whether queues are restricted to some nodes."""
    _choices: defaultdict[_Choice, dict[PodGroupInfo, None]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    _choices_of: dict[PodGroupInfo, list[_Choice]] = field(default_factory=dict)

    def add_for_admission(self, row: int, group: PodGroupInfo, need: Amounts) -> None:
        def taken(account: Account, resource: str) -> int:
            return account.taken(resource, expecting=True)

        needs = self.gpus.of_batch(group, ())
        conditions = (by_models(group, each, count, taken) for each, count in needs)
        if condition := by_one_limit(group, need, taken):
            self._add(row, condition, certain=True)
        elif condition := next((c for c in conditions if c and not c.pieces_a_slot), None):
            self._add(row, condition, certain=False)
        if condition and group.first_shapes:
            self._note(group, group.first_shapes, future=True)
        elif condition and needs:
            self._note_choice(group, None, needs[0][0], future=True)

    def add_for_placement(
        self, row: int, group: PodGroupInfo, required: Requirement, need: Amounts
    ) -> None:
        if not (need or group.placed):
            need = {RUNNING_JOBS: 1}
        if condition := by_one_limit(group, need, Account.taken):
            self._add(row, condition, certain=True)
        elif (shape := required.shape) and group.gpu_models is not None:
            pods = required.pods
            paying = len(pods) if self.gpus.of(group, shape).least else 1
            if condition := by_models(
                group, self.gpus.of_next(group, shape), paying, Account.taken
            ):
                self._add(row, condition, certain=False)
            if condition and condition.pieces_a_slot:
                request = self.placement_hints.request(group, shape, pods)
                request = request._replace(other_than=condition.limited_types)
                self.table.columns.other_entry[row] = self.slots.acquire(request)
        if condition and group.gpu_models is not None:
            self._note(group, {member.shape: None for member in required.batch}, future=False)

    def remove(self, group: PodGroupInfo, rows: list[int]) -> None:
        self.limits.remove(rows)
        for row in rows:
            self.slots.release(self.table.columns.other_entry.item(row))
        for choice in self._choices_of.pop(group, ()):
            self._choices[choice].pop(group, None)
            if not self._choices[choice]:
                del self._choices[choice]

    def with_more_choice(self, nodes: Iterable[int]) -> list[PodGroupInfo]:
        """The groups that may get other GPUs than their rows say, since these nodes changed."""
        if not self._choices:
            return []
        on_nodes = {self.cluster.gpu_types.on(row) for row in nodes}
        types, mixed = frozenset().union(*on_nodes), any(len(each) > 1 for each in on_nodes)
        found: list[PodGroupInfo] = []
        for choice, groups in self._choices.items():
            with self.cluster.guarded(None):  # if a plugin fails, an attempt finds out
                if not self._may_have_changed(choice, next(iter(groups)), types, mixed=mixed):
                    continue
            found += groups
        return found

    def _may_have_changed(
        self, choice: _Choice, group: PodGroupInfo, types: frozenset[GpuType], *, mixed: bool
    ) -> bool:
        shape, future, _, known, pieces, sure = choice
        whole_gpus = self.cluster.whole_gpus
        if shape and not (sure or future) and whole_gpus.is_from_a_source(shape):
            return True  # its row rests on what only its next pod needs
        if shape is None:
            needs = [] if types <= known else self.gpus.of_batch(group, ())
        elif (
            mixed
            or whole_gpus.is_from_a_source(shape)
            or any(whole_gpus.parts(shape, each) for each in types - known)
        ):
            needs = [(self.gpus.of(group, shape, future=future), 1)]
        else:
            return False
        return any(
            not _types(need) <= known or (need.pieces, bool(need.least)) != (pieces, sure)
            for need, _ in needs
        )

    def _add(self, row: int, condition: Condition, *, certain: bool) -> None:
        """`certain` is whether an attempt would be refused before it looked at any node."""
        self.limits.add(row, condition)
        by_user = all(account.user for account, _ in condition.limits)
        self.table.columns.at_user_limit[row] = certain and by_user

    def _note(self, group: PodGroupInfo, shapes: Iterable[Shape], *, future: bool) -> None:
        for shape in shapes:
            self._note_choice(
                group, shape, self.gpus.of(group, shape, future=future), future=future
            )

    def _note_choice(
        self, group: PodGroupInfo, shape: Shape | None, need: GpuNeed, *, future: bool
    ) -> None:
        peers = group.queue if self.by_queue else None
        alike = peers if shape else (group.min_member, frozenset(group.min_resources.items()))
        choice = shape, future, alike, _types(need), need.pieces, bool(need.least)
        self._choices[choice][group] = None
        self._choices_of.setdefault(group, []).append(choice)


def _types(need: GpuNeed) -> frozenset[GpuType]:
    return frozenset(option.type for option in need.options)
