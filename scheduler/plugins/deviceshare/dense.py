"""The default policy: a pod goes where it leaves the most GPU usable by the pods to come."""

import numpy as np

from scheduler.arrays import EVERY_ROW, Mask, Rows, Scores
from scheduler.devices.asks import ContainerAsk
from scheduler.engine.cluster import Cluster
from scheduler.engine.nodes import NodeMemo
from scheduler.engine.shapes import Shape
from scheduler.engine.work import Member
from scheduler.plugins.deviceshare.mix import Mix, main_ask
from scheduler.plugins.deviceshare.outlook import HOST_RESOURCES, CardStates, Outlook, fingerprints

_RANGE = 15
"""Times the default weight of 10, it stays under the 200 of a preference that a pod states."""

# Small costs, in cards, that keep cards and nodes whole for shapes that have not been seen yet.
_OPENING_A_CARD = 0.1
_LOOSE_FIT = 0.01
_FREE_CARD = 0.015

_MANY_ROWS = 48
"""From here on it pays to score only one of each set of equal nodes."""


class Dense:
    def __init__(self, cluster: Cluster, weight: float) -> None:
        self._cluster = cluster
        self._nodes, self._cards = cluster.nodes, cluster.cards
        self._weight = weight
        self._hami = cluster.cards.dialects[-1]
        self._mix = Mix(self._hami.number)
        self._selections = NodeMemo(cluster.nodes)
        self._outlook: Outlook | None = None

    def learn(self, member: Member) -> None:
        if self._mix.add(member.shape):
            self._outlook = None
            self._nodes.touch(EVERY_ROW)

    def score_cards(self, shape: Shape, ask: ContainerAsk, rows: Rows) -> Scores:
        outlook = self._current()
        states = outlook.card_states(ask, rows)
        return -_usable_lost(states, outlook) - self._untidiness(states, rows)

    def score_shape(self, shape: Shape, rows: Rows) -> Scores | None:
        """From 0 to 15 times the weight."""
        if not any(dialect.number in self._nodes.free for dialect in self._cards.dialects):
            return None
        outlook = self._current()
        if isinstance(rows, slice) or len(rows) < _MANY_ROWS:
            return self._scores(shape, rows, outlook)
        prints = self._fingerprints(shape, rows, outlook)
        _, firsts, sets = np.unique(prints, return_index=True, return_inverse=True)
        return self._scores(shape, rows[firsts], outlook)[sets]

    def _current(self) -> Outlook:
        if self._outlook is None:
            self._outlook = Outlook(self._cluster, self._mix.samples, self._selections)
        self._outlook.catch_up()
        return self._outlook

    def _scores(self, shape: Shape, rows: Rows, outlook: Outlook) -> Scores:
        states, cost = self._on_cards(shape, rows, outlook) if self._cards.listed else (None, 0.0)
        counted = self._counted(shape, rows)
        free = 0.0 if counted is None else counted
        if states:
            free = free + states.left.sum(axis=2)
        if states is None and counted is None:
            return np.full(len(self._nodes.present[rows]), self._weight * _RANGE / 2)
        assert isinstance(free, np.ndarray)
        # The GPU that the pod itself takes is put to use, and so is no loss.
        before, after = free - outlook.usable(shape, rows, states, counted)
        waste = after - before + cost + _FREE_CARD * free[0]
        result: Scores = (1 - waste / (1 + np.abs(waste))) * (self._weight * _RANGE / 2)
        return result

    def _on_cards(
        self, shape: Shape, rows: Rows, outlook: Outlook
    ) -> tuple[CardStates, Scores | float]:
        """The cards before and after the pod has taken its pick, and the small costs of that."""
        ask = main_ask(shape.cards)
        states = outlook.card_states(ask, rows)
        if not (ask and shape.cards):
            return states, 0.0
        fitting = self._fitting(shape, ask, rows)
        untidiness = self._untidiness(states, rows)
        costs = np.where(fitting, _usable_lost(states, outlook) + untidiness, np.inf)
        spared = ~fitting | (costs.argsort(axis=1, kind="stable").argsort(axis=1) >= ask.number)
        np.copyto(states.left[1], states.left[0], where=spared)
        np.copyto(states.fits[1], states.fits[0], where=spared[..., None])
        untidiness[spared] = 0
        return states, untidiness.sum(axis=1)

    def _fitting(self, shape: Shape, ask: ContainerAsk, rows: Rows) -> Mask:
        assert shape.cards
        served = self._cards.speaks[rows] == self._cards.number_of(shape.cards.dialect)
        fitting: Mask = self._cards.fitting(shape.cards, ask, rows) & served[:, None]
        return fitting

    def _untidiness(self, states: CardStates, rows: Rows) -> Scores:
        opened = self._cards.tenants[rows] == 0
        result: Scores = _OPENING_A_CARD * opened + _LOOSE_FIT * states.left[1]
        return result

    def _counted(self, shape: Shape, rows: Rows) -> Scores | None:
        """The free whole GPUs that have no ledger, before and after."""
        if (free := self._nodes.free.get(self._hami.number)) is None:
            return None
        unlisted = self._cards.speaks[rows] != self._cards.number_of(self._hami)
        taken = np.array([[0.0], [shape.request.get(self._hami.number, 0)]])
        result: Scores = np.maximum(free[rows] - taken, 0) * unlisted
        return result

    def _fingerprints(self, shape: Shape, rows: Rows, outlook: Outlook) -> Scores:
        cards, free = self._cards, self._nodes.free
        ledger = (cards.room, cards.free_memory, cards.free_cores, cards.slots, cards.tenants)
        host = [free[name] for name in (*HOST_RESOURCES, self._hami.number) if name in free]
        columns = [each[rows] for each in (outlook.kinds, cards.speaks, *ledger, *host)]
        if ask := main_ask(shape.cards):
            columns.append(self._fitting(shape, ask, rows))
        return fingerprints(*columns)


def _usable_lost(states: CardStates, outlook: Outlook) -> Scores:
    """On each card, were the slice put there, leaving the rest of the node aside."""
    before, after = states.left * (states.fits @ outlook.weights)
    result: Scores = before - after
    return result
