"""Chooses which of a node's GPUs each container of a pod gets."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, islice
from typing import Protocol

from pyroclast.gpus.annotations import Assignment, Slice
from scheduler.devices.kind import PodShape
from scheduler.devices.vgpu.ledger import GpuLedger
from scheduler.devices.vgpu.requests import CardRequest, ContainerRequest

_COMBINATIONS_SEEN = 256


class GpuScorer(Protocol):
    """What this package needs of a plugin's `CardPolicy`, which it cannot import."""

    def score_cards(self, shape: PodShape, ask: ContainerRequest, row: int) -> Sequence[float]: ...


class GpuChoice:
    def __init__(self, ledger: GpuLedger, policy: GpuScorer) -> None:
        self.ledger = ledger
        self.policy = policy
        self._failures: Mapping[str, int] = {}

    def assign_avoiding(
        self,
        failures: Mapping[str, int],
        shape: PodShape,
        request: CardRequest,
        row: int,
        limit: int,
    ) -> list[Assignment]:
        self._failures = failures
        try:
            return self.assign(shape, request, row, limit)
        finally:
            self._failures = {}

    def assign(
        self, shape: PodShape, request: CardRequest, row: int, limit: int
    ) -> list[Assignment]:
        """Up to `limit` different ways to give the pod its GPUs on a node, best first."""
        ledger, asks = self.ledger, request.containers
        if ledger.speaks.item(row) != ledger.number_of(request.dialect):
            return [()]  # the node gives whole GPUs as a plain count
        if limit == request.segments == len(asks) == 1:  # the usual pod, by a shorter way
            ask = asks[0]
            best = self._best_first(shape, request, ask, row, ())[: ask.number]
            taken = tuple([ledger.slice_of(row, column, ask) for column in best])
            return [(taken,)] if len(taken) == ask.number else []
        if request.apart:  # the containers with the fewest devices to choose from go first
            asks = tuple(sorted(asks, key=lambda ask: len(ledger.fitting_on(request, ask, row))))
        result = []
        for chosen in self._choose(shape, request, asks, row, limit):
            slices = dict(zip((ask.position for ask in asks), chosen, strict=True))
            result.append(tuple(slices.get(position, ()) for position in range(request.segments)))
        return result

    def _choose(
        self,
        shape: PodShape,
        request: CardRequest,
        asks: tuple[ContainerRequest, ...],
        row: int,
        limit: int,
        barred: tuple[int, ...] = (),
    ) -> list[tuple[tuple[Slice, ...], ...]]:
        """Slices for each of these containers. Each sees what the ones before it took."""
        ask, rest = asks[0], asks[1:]
        found: list[tuple[tuple[Slice, ...], ...]] = []
        for columns in self._gpu_sets(shape, request, ask, row, barred):
            slices = tuple(self.ledger.slice_of(row, column, ask) for column in columns)
            if rest:
                self.ledger.take(row, slices, (), 1)
                try:
                    taken = (*barred, *columns) if request.apart else ()
                    tails = self._choose(shape, request, rest, row, limit, taken)
                finally:
                    self.ledger.take(row, slices, (), -1)
                found += [(slices, *tail) for tail in tails]
            else:
                found.append((slices,))
            if len(found) >= limit:
                break
        return found[:limit]

    def _best_first(
        self,
        shape: PodShape,
        request: CardRequest,
        ask: ContainerRequest,
        row: int,
        barred: tuple[int, ...],
    ) -> list[int]:
        fitting = self.ledger.fitting_on(request, ask, row)
        if barred:
            fitting = [column for column in fitting if column not in barred]
        if len(fitting) > ask.number:
            fitting.sort(key=self.policy.score_cards(shape, ask, row).__getitem__, reverse=True)
            if self._failures:
                gpus = self.ledger.listed[row]
                fitting.sort(key=lambda column: self._failures.get(gpus[column].uuid, 0))
        return fitting

    def _gpu_sets(
        self,
        shape: PodShape,
        request: CardRequest,
        ask: ContainerRequest,
        row: int,
        barred: tuple[int, ...],
    ) -> Iterator[tuple[int, ...]]:
        """Sets of GPUs that fit, the policy's choice first. Equivalent sets come only once."""
        ledger, fitting = self.ledger, self._best_first(shape, request, ask, row, barred)
        if len(fitting) < ask.number:
            return
        yield tuple(fitting[: ask.number])
        arrays = (ledger.memory, ledger.room, ledger.free_cores, ledger.tenants)
        state = {
            c: (ledger.listed[row][c].model, *(a.item(row, c) for a in arrays)) for c in fitting
        }
        seen = {tuple(sorted(state[column] for column in fitting[: ask.number]))}
        for columns in islice(combinations(fitting, ask.number), _COMBINATIONS_SEEN):
            states = tuple(sorted(state[column] for column in columns))
            if states not in seen:
                seen.add(states)
                yield columns
