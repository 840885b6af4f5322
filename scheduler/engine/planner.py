"""Finding the pods whose going would let a gang start: to evict them, or to wait for them.

For each pod that does not fit, the planner clears the cheapest of some candidate nodes; then it
clears quota; then it puts back every victim that turned out not to be needed.
"""

import heapq
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import NamedTuple, Protocol

from pyroclast.api.quantity import Amounts
from pyroclast.api.waits import Wait
from scheduler.arrays import Mask
from scheduler.devices.dialects import Assignment
from scheduler.engine.claims import Plan
from scheduler.engine.cluster import Cluster
from scheduler.engine.fit import copies
from scheduler.engine.holds import Spot
from scheduler.engine.placer import Placer
from scheduler.engine.quota import Quota, path_of
from scheduler.engine.work import NOWHERE, Group, Member, Rank, excess

_NODES_COMPARED = 24


class Loss(NamedTuple):
    """Pods that go together."""

    members: list[Member]
    breaks_gang: bool = False


class Candidates(Protocol):
    """Whose going a plan may count on."""

    def in_order(self) -> Iterator[Member]:
        """Every running pod that might do, the least valuable first."""

    def loss(self, member: Member) -> Loss | None:
        """What would go with this pod, as the ledger stands now; None if it may not go."""

    def cost(self, losses: Sequence[Loss]) -> Rank: ...


class _Taken(NamedTuple):
    loss: Loss
    places: list[tuple[int, Assignment]]


class Planner:
    """One plan's worth of work. It leaves the ledger as it found it."""

    def __init__(
        self, cluster: Cluster, placer: Placer, quota: Quota, group: Group, candidates: Candidates
    ) -> None:
        self._cluster = cluster
        self._placer = placer
        self._quota = quota
        self._group = group
        self._candidates = candidates
        self._taken: list[_Taken] = []
        self._before = group.charge
        self._growth: Amounts = {}
        self._batch: Sequence[Member] = ()

    def plan(self, batch: Sequence[Member]) -> Plan | None:
        """An empty batch stands for a gang without pods yet, and plans for quota alone."""
        self._batch = batch
        self._growth = self._quota.growth(self._group, batch)
        with self._cluster.trial():
            if batch and not self._placer.arrange(self._group, batch, self._settle, self._cost):
                return None
            if not self._clear_quota():
                return None
            self._reprieve()
            spots = [Spot(m.uid, m.shape, m.row, m.assignment) for m in batch]
            awaited = {m.uid: m for taken in self._taken for m in taken.loss.members}
            own = [member for member in awaited.values() if member.group is self._group]
            for member in own:  # its own leaving pods give their charge back when they go
                self._before = excess(self._before, member.charge)
            growth = excess(self._group.charge, self._before) if batch else self._growth
            return Plan(spots, growth, awaited)

    def _settle(self, batch: Sequence[Member], within: Mask | None) -> bool:
        if self._placer.settle(batch, within):
            return True
        nodes: dict[object, _CheapestNodes] = {}
        with self._cluster.trial() as trial:
            for member in self._placer.hardest_first(batch):
                if self._placer.place(member, within):
                    continue
                if (likeness := self._placer.likeness(member)) not in nodes:
                    nodes[likeness] = _CheapestNodes(self, self._rows(member, within))
                row = nodes[likeness].best(member)
                if row is None or not (
                    self.clear(member, row) and self._placer.place_on(member, row)
                ):
                    return False
            trial.keep()
            return True

    def _cost(self) -> Rank:
        return self._candidates.cost([taken.loss for taken in self._taken]) if self._taken else ()

    def _rows(self, member: Member, within: Mask | None) -> Iterator[int]:
        """The nodes worth clearing, by their least valuable pod."""
        worth = self._placer.eligible(member)
        worth &= copies(self._cluster, member.shape, empty=True) > 0
        if within is not None:
            worth &= within
        for victim in self._everyone() if worth.any() else ():
            if victim.row != NOWHERE and worth[victim.row]:
                worth[victim.row] = False
                yield victim.row

    def _everyone(self) -> Iterator[Member]:
        return chain(list(self._cluster.leaving.values()), self._candidates.in_order())

    def clear(self, member: Member, row: int) -> list[Loss]:
        """Take off the node as little as lets the pod fit, and return it; nothing if in vain."""
        start = len(self._taken)
        with self._cluster.trial() as trial:
            while loss := self._cheapest_loss(row):
                self._take(loss)
                if self._placer.fits_on(member, row):
                    for taken in reversed(self._taken[start:-1]):
                        with self._cluster.trial() as back:
                            if self._put_back(taken) and self._placer.fits_on(member, row):
                                back.keep()
                    trial.keep()
                    return [taken.loss for taken in self._taken[start:]]
        return []

    def cost_of_clearing(self, member: Member, row: int) -> Rank | None:
        with self._cluster.trial():
            losses = self.clear(member, row)
            return self._candidates.cost(losses) if losses else None

    def _cheapest_loss(self, row: int) -> Loss | None:
        """Of equally cheap ones the largest, since fewer of those will do."""
        tenants = [m for m in self._cluster.on_node[row].values() if m not in self._batch]
        options = [(loss, m) for m in tenants if (loss := self._candidates.loss(m))]
        if not options:
            return None
        cost = self._candidates.cost
        return min(options, key=lambda each: (cost([each[0]])[:-1], -self._size(each[1])))[0]

    def _size(self, member: Member) -> float:
        shares = (member.charge.get(name, 0) / value for name, value in self._growth.items())
        return sum(shares)

    def _take(self, loss: Loss) -> None:
        taken = _Taken(loss, [(member.row, member.assignment) for member in loss.members])
        for member in loss.members:
            self._cluster.remove(member)
        self._taken.append(taken)
        self._cluster.on_undo(lambda: self._taken.remove(taken))

    def _put_back(self, taken: _Taken) -> bool:
        """Unless that would leave part of a gang whose rest is gone."""
        position = self._taken.index(taken)
        group = taken.loss.members[0].group
        later = (each.loss for each in self._taken[position + 1 :])
        if any(loss.breaks_gang and loss.members[0].group is group for loss in later):
            return False
        for member, (row, assignment) in zip(taken.loss.members, taken.places, strict=True):
            self._cluster.place(member, row, assignment)
        del self._taken[position]
        self._cluster.on_undo(lambda: self._taken.insert(position, taken))
        return True

    def _refusal(self) -> Wait | None:
        if not self._batch:
            return self._quota.over_limit(self._group, self._growth)
        return self._quota.overdrawn(self._group, self._batch, self._before)

    def _clear_quota(self) -> bool:
        while refusal := self._refusal():
            if refusal.cause.standing or not self._relieve(refusal):
                return False
        return True

    def _relieve(self, refusal: Wait) -> bool:
        """Take pods that count against this limit, those that break no gang first."""
        for breaking in (False, True):
            for member in self._everyone():
                if member.row == NOWHERE or member in self._batch:
                    continue
                charge = member.group.charge if member.group else member.charge
                queues = [node.name for node in path_of(member.group)] if member.group else []
                if not charge.get(refusal.resource) or refusal.queue not in ("", *queues):
                    continue
                if (loss := self._candidates.loss(member)) and loss.breaks_gang <= breaking:
                    self._take(loss)
                    now = self._refusal()
                    if now is None or (now.queue, now.resource) != (
                        refusal.queue,
                        refusal.resource,
                    ):
                        return True
        return False

    def _reprieve(self) -> None:
        """The most valuable victims get the first chance to stay."""
        particular = [member for member in self._batch if self._placer.particular(member)]
        cost = self._candidates.cost
        for taken in sorted(self._taken, key=lambda taken: cost([taken.loss]))[::-1]:
            rows = {row for row, _ in taken.places}
            moved = [(m, m.row) for m in self._batch if m.row in rows or m in particular]
            with self._cluster.trial() as trial:
                for member, _ in moved:
                    self._cluster.remove(member)
                if (
                    self._put_back(taken)
                    and all(self._placer.place_on(member, row) for member, row in moved)
                    and not self._refusal()
                ):
                    trial.keep()


class _CheapestNodes:
    """Candidate nodes for pods of one likeness, by what it costs to clear them."""

    def __init__(self, planner: Planner, rows: Iterator[int]) -> None:
        self._planner = planner
        self._rows = rows
        self._heap: list[tuple[Rank, int, int]] = []
        self._order = count()

    def best(self, member: Member) -> int | None:
        """Costs are checked again on use, since each victim changes what others cost."""
        while True:
            while len(self._heap) < _NODES_COMPARED and (row := next(self._rows, None)) is not None:
                if (cost := self._planner.cost_of_clearing(member, row)) is not None:
                    heapq.heappush(self._heap, (cost, next(self._order), row))
            if not self._heap:
                return None
            noted, order, row = self._heap[0]
            cost = self._planner.cost_of_clearing(member, row)
            if cost is None:
                heapq.heappop(self._heap)
            elif cost <= noted:
                return row
            else:
                heapq.heapreplace(self._heap, (cost, order, row))
