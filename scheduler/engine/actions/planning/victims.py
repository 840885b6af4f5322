"""The victims of one plan, removed from the cluster state in a trial that can be undone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import NamedTuple, Protocol

import numpy as np

from pyroclast.api.quantity import Amounts
from scheduler.arrays import Ints
from scheduler.devices.kind import Assignments
from scheduler.engine.placement.placer import Placer
from scheduler.engine.reservations.resources import Reserved
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import PodGroupInfo, PodInfo, Rank


class Loss(NamedTuple):
    """Pods that must be removed together."""

    members: list[PodInfo]
    breaks_gang: bool = False
    reserved: Reserved | None = None
    """The resources reserved for their Job's later stages, which are freed with them."""


class Candidates(Protocol):
    """The pods whose resources a plan may use: those that will finish, or can be evicted."""

    independent: bool
    """Whether removing one pod has no effect on which others may be removed."""

    def in_order(self, queue: QueueNode | None) -> Iterator[PodInfo]:
        """The possible victims, the least valuable first. With `queue`, only those under it."""

    def rows_in_order(self) -> Ints:
        """The nodes of those pods, ordered by the least valuable pod on each."""

    def loss(self, member: PodInfo) -> Loss | None:
        """What must be removed with this pod, as things stand; None if it may not be removed."""

    def cost(self, losses: Sequence[Loss]) -> Rank: ...


@dataclass(eq=False, slots=True)
class Taken:
    number: int
    loss: Loss
    places: list[tuple[int, Assignments]]


class Victims:
    def __init__(
        self,
        cluster: Cluster,
        placer: Placer,
        candidates: Candidates,
        batch: Sequence[PodInfo],
        growth: Amounts,
    ) -> None:
        self.candidates = candidates
        self.batch = set(batch)
        self.moves = 0
        """How many pods have been removed, even if later put back: a measure of work done."""
        self._cluster = cluster
        self._placer = placer
        self._growth = growth
        self._taken: set[Taken] = set()
        self._below_minimum: dict[PodGroupInfo | None, Taken] = {}
        self._numbers = count()

    def taken(self) -> list[Taken]:
        return sorted(self._taken, key=lambda taken: taken.number)

    def cost(self) -> Rank:
        return self.candidates.cost([taken.loss for taken in self._taken]) if self._taken else ()

    def in_order(self, queue: QueueNode | None) -> Iterator[PodInfo]:
        """Pods that are terminating already come first."""
        return chain(list(self._cluster.leaving.values()), self.candidates.in_order(queue))

    def rows_in_order(self) -> Ints:
        first = list(dict.fromkeys(member.row for member in self._cluster.leaving.values()))
        rows = self.candidates.rows_in_order()
        return np.concatenate((first, rows[~np.isin(rows, first)])) if first else rows

    def take(self, loss: Loss) -> Taken:
        places = [(member.row, member.devices()) for member in loss.members]
        taken = Taken(next(self._numbers), loss, places)
        for member in loss.members:
            self._cluster.remove(member)
        if loss.reserved:
            loss.reserved.apply_in_trial(self._cluster, -1)
        self.moves += len(places)
        self._taken.add(taken)
        if loss.breaks_gang:
            self._below_minimum[loss.members[0].group] = taken
        self._cluster.on_undo(lambda: self._taken.remove(taken))
        return taken

    def put_back(self, taken: Taken) -> bool:
        """Undo a removal. Refused if that would restore part of a gang whose rest is removed."""
        rest = self._below_minimum.get(taken.loss.members[0].group)
        if rest in self._taken and rest and rest.number > taken.number:
            return False
        for member, (row, devices) in zip(taken.loss.members, taken.places, strict=True):
            self._cluster.place(member, row, devices)
        if taken.loss.reserved:
            taken.loss.reserved.apply_in_trial(self._cluster, 1)
        self._taken.remove(taken)
        self._cluster.on_undo(lambda: self._taken.add(taken))
        return True

    def clear(self, member: PodInfo, row: int) -> list[Loss] | None:
        """Remove as few pods as let this one fit on the node, and return them; None if none do."""
        taken: list[Taken] = []
        with self._cluster.trial() as trial:
            while not self._placer.fits_on(member, row):
                if (loss := self._cheapest_loss(row)) is None:
                    return None
                taken.append(self.take(loss))
            for each in reversed(taken[:-1]):
                with self._cluster.trial() as back:
                    if self.put_back(each) and self._placer.fits_on(member, row):
                        back.keep()
            trial.keep()
        return [each.loss for each in taken if each in self._taken]

    def cost_of_clearing(self, member: PodInfo, row: int) -> Rank | None:
        with self._cluster.trial():
            losses = self.clear(member, row)
            return None if losses is None else self.candidates.cost(losses) if losses else ()

    def _cheapest_loss(self, row: int) -> Loss | None:
        """Of equally cheap victims, take the largest, since fewer of those are needed."""
        on_node = [m for m in self._cluster.on_node[row].values() if m not in self.batch]
        options = [(loss, m) for m in on_node if (loss := self.candidates.loss(m))]
        if not options:
            return None
        cost = self.candidates.cost
        return min(options, key=lambda each: (cost([each[0]])[:-1], -self._size(each[1])))[0]

    def _size(self, member: PodInfo) -> float:
        shares = (member.charge.get(name, 0) / value for name, value in self._growth.items())
        return sum(shares)
