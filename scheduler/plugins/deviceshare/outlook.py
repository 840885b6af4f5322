"""How much of a node's free GPU the pods to come could use, if they are like the mix.

This follows Weng et al., "Beware of Fragmentation" (USENIX ATC 2023): for one shape, GPU is of no
use on a card or node where that shape does not fit. Their measure asks only whether one more pod
fits. Here most of the GPU counts only as far as the node has CPU and memory to go with it, so
stranding shows while it can still be avoided.

Array axes are, in order and where present: before and after a placement, node, card, sample.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.arrays import Ints, Mask, Rows, Scores
from scheduler.devices.asks import ContainerAsk
from scheduler.engine.cluster import Cluster
from scheduler.engine.nodes import NodeMemo
from scheduler.engine.shapes import Shape
from scheduler.plugins.deviceshare.mix import Sample, gpu_count, main_ask
from scheduler.plugins.predicates.node_rules import selects

HOST_RESOURCES = ("cpu", "memory")
_BACKED = 2 / 3
"""The part of the measure that needs CPU and memory for all of the GPU, not just for one pod."""
_NEVER = 2**31 - 1


class CardStates(NamedTuple):
    """Some nodes' cards, as they are and as each would be with one more slice on it."""

    left: Scores
    """The free part of the card: of its memory or its cores, whichever is less."""
    fits: NDArray[np.float32]
    """One where the sample could have a slice, else zero."""


class Outlook:
    """For one mix. It keeps what each sample would take of each node."""

    def __init__(self, cluster: Cluster, samples: list[Sample], selections: NodeMemo) -> None:
        self._nodes, self._cards = cluster.nodes, cluster.cards
        self._selections = selections
        self._hami = hami = self._cards.dialects[-1]
        self._shapes = shapes = [sample.shape for sample in samples]
        self._asks = [main_ask(shape.cards) for shape in shapes]
        self.weights: Scores = np.array([sample.weight for sample in samples])
        self._number = np.array([gpu_count(shape, hami.number) for shape in shapes])
        self._cores = np.array([max(ask.cores, 1) if ask else 1 for ask in self._asks], np.int32)
        self._host = [
            (name, np.array([shape.request.get(name, 1e-9) for shape in shapes], np.float64))
            for name in HOST_RESOURCES
        ]
        self._described = 0
        self._need = np.zeros((0, 0, len(shapes)), np.int32)
        """The memory that the sample would take of the card; `_NEVER` where it may not go."""
        self._counted: Scores = np.zeros((0, len(shapes)))
        """One where the sample takes whole GPUs that the node gives as a count."""
        self._size = self._counted.copy()
        """How much GPU the sample would take on the node, in cards."""
        self.kinds: Ints = np.zeros(0, np.int64)
        """Equal for nodes that every sample takes in the same way."""

    def catch_up(self) -> None:
        """Take in the nodes that have been added or changed."""
        if self._need.shape[:2] != self._cards.memory.shape:
            size, width = self._cards.memory.shape
            self._need = np.zeros((size, width, len(self._shapes)), np.int32)
            self._counted, self._size = np.zeros((2, size, len(self._shapes)))
            self.kinds, self._described = np.zeros(size, np.int64), 0
        if self._described != self._nodes.described:
            self._describe(np.flatnonzero(self._nodes.described_at > self._described))
            self._described = self._nodes.described

    def card_states(self, ask: ContainerAsk | None, rows: Rows) -> CardStates:
        cards = self._cards
        size = np.maximum(cards.memory[rows], 1)
        memory, room, cores = state = np.empty((3, 2, *size.shape), np.int32)
        memory[:], room[:], cores[:] = (
            cards.free_memory[rows],
            cards.room[rows],
            cards.free_cores[rows],
        )
        if ask:
            memory[1] -= np.minimum(cards.need(ask, rows), size)
            cores[1] -= min(ask.cores, 100)
            np.minimum(room[1], memory[1], out=room[1])
            room[1][cards.slots[rows] - cards.tenants[rows] <= 1] = 0
        np.maximum(state, 0, out=state)
        fits = room[..., None] >= self._need[rows]
        fits &= cores[..., None] >= self._cores
        return CardStates(np.minimum(memory / size, cores / 100), fits.astype(np.float32))

    def usable(
        self, shape: Shape, rows: Rows, cards: CardStates | None, counted: Scores | None
    ) -> Scores:
        """In cards, before and after the shape is placed. `counted` is the GPUs without a ledger."""
        gpu = places = 0.0 if counted is None else counted[..., None] * self._counted[rows]
        if cards:
            both = np.ones((*cards.left.shape[:2], 2, cards.left.shape[2]), np.float32)
            both[:, :, 0] = cards.left
            sums = both @ cards.fits
            gpu, places = gpu + sums[:, :, 0], places + sums[:, :, 1]
        pods: Scores | float = float(_NEVER)
        for name, each in self._host:
            if (free := self._nodes.free.get(name)) is not None:
                taken = np.array([[0], [shape.request.get(name, 0)]])
                pods = np.minimum(pods, (free[rows] - taken)[..., None] / each)
        gpu = gpu * ((places >= self._number) & (pods >= 1))
        backed = np.minimum(gpu, np.maximum(pods, 0) * self._size[rows])
        result: Scores = (gpu + _BACKED * (backed - gpu)) @ self.weights
        return result

    def _describe(self, rows: NDArray[np.intp]) -> None:
        cards = self._cards
        size = np.maximum(cards.memory[rows], 1)
        unlisted = cards.speaks[rows] != cards.number_of(self._hami)
        for at, (shape, ask) in enumerate(zip(self._shapes, self._asks, strict=True)):
            selected, pod = self._selected(shape)[rows], shape.cards
            self._counted[rows, at] = selected & unlisted & (pod is None or pod.plain)
            self._need[rows, :, at], self._size[rows, at] = _NEVER, self._number[at]
            if pod and ask:
                selected &= cards.speaks[rows] == cards.number_of(pod.dialect)
                allowed = cards.eligible(pod, rows) & selected[:, None]
                need = size if ask.cores == 100 else 0
                need = np.maximum(need, np.minimum(cards.need(ask, rows), _NEVER))
                self._need[rows, :, at] = np.where(allowed, need, _NEVER)
                part = np.maximum(need / size, ask.cores / 100)
                self._size[rows, at] *= part.min(axis=1, where=allowed, initial=1)
        needs = self._need[rows].reshape(len(rows), self._need[0].size)
        self.kinds[rows] = fingerprints(needs, self._counted[rows].astype(np.int64), size)

    def _selected(self, shape: Shape) -> Mask:
        """Card models are often chosen by a node label."""
        return self._selections.column(shape.constraints, partial(selects, shape.spec))


def fingerprints(*columns: NDArray[np.integer]) -> Ints:
    """A hash of each row of these arrays, side by side."""
    table = np.column_stack(columns)
    factors = np.cumprod(np.full(table.shape[1], 0x2545F4914F6CDD1D, np.int64))
    result: Ints = table @ factors
    return result
