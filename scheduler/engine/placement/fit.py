"""The conditions that hold under every configuration: room on the node, and on its cards."""

from collections.abc import Iterator
from itertools import combinations, islice

from pyroclast.gpus.annotations import Assignment, Slice
from scheduler.arrays import Rows
from scheduler.devices.vgpu.requests import ContainerRequest, GpuRequest
from scheduler.engine.protocols import CardPolicy, Check
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape

_COMBINATIONS_SEEN = 256


class Fit:
    def __init__(self, cluster: Cluster, policy: CardPolicy) -> None:
        self._nodes = cluster.nodes
        self._cards = cluster.cards
        self._policy = policy

    def check_shape(self, shape: Shape, rows: Rows) -> Iterator[Check]:
        if shape.cards:
            yield from self._check_cards(shape.cards, rows)
        for resource, value in shape.request.items():
            if (free := self._nodes.free.get(resource)) is None:
                yield Check(f"without {resource}", self._nodes.present[rows] & False, fixed=True)
            else:
                yield Check(f"with too little free {resource}", free[rows] >= value)

    def has_room(self, shape: Shape, row: int) -> bool:
        """Whether one node passes all of `check_shape`."""
        free, cards = self._nodes.free, self._cards
        for resource, value in shape.request.items():
            if resource not in free or free[resource].item(row) < value:
                return False
        if (pod := shape.cards) is None:
            return True
        if cards.speaks.item(row) != cards.number_of(pod.dialect):
            return pod.plain
        for ask in pod.containers:
            if len(cards.fitting_on(pod, ask, row)) < ask.number:
                return False
        return not cards.closed.item(row)

    def assignments(self, shape: Shape, row: int, limit: int = 1) -> list[Assignment]:
        """Up to `limit` different ways to give the pod its cards on a node, best first."""
        pod = shape.cards
        if pod is None or self._cards.speaks.item(row) != self._cards.number_of(pod.dialect):
            return [()]
        if limit == pod.segments == len(pod.containers) == 1:  # the usual pod, by a shorter way
            ask = pod.containers[0]
            best = self._best_first(shape, pod, ask, row)[: ask.number]
            taken = tuple([self._cards.slice_of(row, column, ask) for column in best])
            return [(taken,)] if len(taken) == ask.number else []
        result = []
        for chosen in self._choose(shape, pod, pod.containers, row, limit):
            slices = dict(zip((ask.position for ask in pod.containers), chosen, strict=True))
            result.append(tuple(slices.get(position, ()) for position in range(pod.segments)))
        return result

    def _check_cards(self, pod: GpuRequest, rows: Rows) -> Iterator[Check]:
        served = self._cards.served(pod, rows)
        if not pod.plain:
            yield Check("without shared cards", served, fixed=True)
        elif not served.any():
            return
        exempt = ~served
        yield Check("with cards out of use", (self._cards.closed[rows] == 0) | exempt, fixed=True)
        for ask in pod.containers:
            enough = self._cards.fitting(pod, ask, rows).sum(axis=1) >= ask.number
            yield Check("without enough room on its cards", enough | exempt)

    def _choose(
        self,
        shape: Shape,
        pod: GpuRequest,
        asks: tuple[ContainerRequest, ...],
        row: int,
        limit: int,
    ) -> list[tuple[tuple[Slice, ...], ...]]:
        """Slices for each of these containers, which see what the ones before them took."""
        ask, rest = asks[0], asks[1:]
        found: list[tuple[tuple[Slice, ...], ...]] = []
        for columns in self._card_sets(shape, pod, ask, row):
            slices = tuple(self._cards.slice_of(row, column, ask) for column in columns)
            if rest:
                self._cards.take(row, slices, (), 1)
                try:
                    tails = self._choose(shape, pod, rest, row, limit)
                finally:
                    self._cards.take(row, slices, (), -1)
                found += [(slices, *tail) for tail in tails]
            else:
                found.append((slices,))
            if len(found) >= limit:
                break
        return found[:limit]

    def _best_first(
        self, shape: Shape, pod: GpuRequest, ask: ContainerRequest, row: int
    ) -> list[int]:
        fitting = self._cards.fitting_on(pod, ask, row)
        if len(fitting) > ask.number:
            fitting.sort(key=self._policy.score_cards(shape, ask, row).__getitem__, reverse=True)
        return fitting

    def _card_sets(
        self, shape: Shape, pod: GpuRequest, ask: ContainerRequest, row: int
    ) -> Iterator[tuple[int, ...]]:
        """Sets of fitting cards, the policy's choice first, leaving out look-alikes."""
        cards, fitting = self._cards, self._best_first(shape, pod, ask, row)
        if len(fitting) < ask.number:
            return
        yield tuple(fitting[: ask.number])
        arrays = (cards.memory, cards.room, cards.free_cores, cards.tenants)
        state = {
            c: (cards.listed[row][c].model, *(a.item(row, c) for a in arrays)) for c in fitting
        }
        seen = {tuple(sorted(state[column] for column in fitting[: ask.number]))}
        for columns in islice(combinations(fitting, ask.number), _COMBINATIONS_SEEN):
            look = tuple(sorted(state[column] for column in columns))
            if look not in seen:
                seen.add(look)
                yield columns
