"""The default policy: a pod goes where it leaves the most GPU usable by the pods to come."""

import numpy as np

from scheduler.arrays import EVERY_ROW, Ints, Mask, Rows, Scores, one_row
from scheduler.devices.asks import CardAsk, ContainerAsk
from scheduler.engine.cluster import Cluster
from scheduler.engine.nodes import NodeMemo
from scheduler.engine.shapes import Shape
from scheduler.engine.work import Member
from scheduler.plugins.deviceshare.mix import Mix, main_ask
from scheduler.plugins.deviceshare.outlook import (
    HOST_RESOURCES,
    CardStates,
    Floats,
    Outlook,
    fingerprints,
)

_RANGE = 15
"""Times the default weight of 10, it stays under the 200 of a preference that a pod states."""

# Small costs, in cards, that keep cards and nodes whole for shapes that have not been seen yet.
_OPENING_A_CARD = 0.1
_LOOSE_FIT = 0.01
_FREE_CARD = 0.015

_MANY_ROWS = 32
"""From here on it pays to score only one of each set of equal nodes."""


class Dense:
    def __init__(self, cluster: Cluster, weight: float) -> None:
        self._cluster = cluster
        self._nodes, self._cards = cluster.nodes, cluster.cards
        self._weight = weight
        self._hami = cluster.cards.dialects[-1]
        self._counts = [dialect.number for dialect in cluster.cards.dialects]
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
        before, after = outlook.usable_by_card(states)
        scores: Scores = after - before - self._untidiness(states, rows)
        return scores

    def score_shape(self, shape: Shape, rows: Rows) -> Scores | None:
        """From 0 to 15 times the weight."""
        if self._nodes.free.keys().isdisjoint(self._counts):
            return None
        outlook = self._current()
        if isinstance(rows, slice) or 1 < len(rows) < _MANY_ROWS:
            return self._scores(shape, rows, outlook)
        if len(rows) == 1:
            return self._scores(shape, one_row(rows.item()), outlook)
        prints = self._fingerprints(shape, rows, outlook)
        _, firsts, sets = np.unique(prints, return_index=True, return_inverse=True)
        return self._scores(shape, rows[firsts], outlook)[sets]

    def _current(self) -> Outlook:
        if self._outlook is None:
            self._outlook = Outlook(self._cluster, self._mix.samples, self._selections)
        self._outlook.catch_up()
        return self._outlook

    def _scores(self, shape: Shape, rows: Rows, outlook: Outlook) -> Scores:
        counted = self._counted(shape, rows)
        if counted is None or self._cards.listed:
            states, untidiness = self._on_cards(shape, rows, outlook)
            free = states.left.sum(axis=2) + (0 if counted is None else counted)
        else:
            states, untidiness, free = None, 0.0, counted
        # What the pod itself takes is put to use: only the growth of the rest is waste.
        before, after = free - outlook.usable(shape, rows, states, counted)
        waste = after - before + (untidiness + _FREE_CARD * free[0])
        scores: Scores = (1 - waste / (1 + np.abs(waste))) * np.float64(self._weight * _RANGE / 2)
        return scores

    def _on_cards(
        self, shape: Shape, rows: Rows, outlook: Outlook
    ) -> tuple[CardStates, Scores | float]:
        """The cards before and after the pod has taken its pick, and the small costs of that."""
        ask = main_ask(shape.cards)
        states = outlook.card_states(ask, rows)
        if not (ask and shape.cards):
            return states, 0.0
        fitting = self._fitting(shape.cards, ask, rows)
        untidiness = self._untidiness(states, rows)
        before, after = outlook.usable_by_card(states)
        costs = np.where(fitting, before - after + untidiness, np.inf)
        taken = fitting & (costs.argsort(kind="stable").argsort() < ask.number)
        spared = ~taken
        for each in states:
            each[1][spared] = each[0][spared]
        return states, np.vecdot(untidiness, taken)

    def _fitting(self, pod: CardAsk, ask: ContainerAsk, rows: Rows) -> Mask:
        fitting = self._cards.fitting(pod, ask, rows)
        if pod.plain:  # only such a pod can be on a node whose ledger is another plugin's
            fitting &= self._cards.speaks[rows, None] == self._cards.number_of(pod.dialect)
        return fitting

    def _untidiness(self, states: CardStates, rows: Rows) -> Scores:
        opened = self._cards.tenants[rows] == 0
        result: Scores = _OPENING_A_CARD * opened + _LOOSE_FIT * states.left[1]
        return result

    def _counted(self, shape: Shape, rows: Rows) -> Floats | None:
        """The free whole GPUs that have no ledger, before and after."""
        if (free := self._nodes.free.get(self._hami.number)) is None:
            return None
        unlisted = self._cards.speaks[rows] != self._cards.number_of(self._hami)
        taken = np.array(((0,), (shape.request.get(self._hami.number, 0),)))
        result: Floats = np.maximum(free[rows] - taken, 0, dtype=np.float32) * unlisted
        return result

    def _fingerprints(self, shape: Shape, rows: Rows, outlook: Outlook) -> Ints:
        cards, free = self._cards, self._nodes.free
        ledger = (cards.room, cards.free_memory, cards.free_cores, cards.slots, cards.tenants)
        host = [free[name] for name in (*HOST_RESOURCES, self._hami.number) if name in free]
        columns = [each[rows] for each in (outlook.kinds, cards.speaks, *ledger, *host)]
        if shape.cards and (ask := main_ask(shape.cards)):
            return fingerprints(*columns, self._fitting(shape.cards, ask, rows))
        return fingerprints(*columns)
