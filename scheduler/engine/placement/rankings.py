"""Each shape's score for every node.

Only the rows that changed since the shape was last placed are worked out again, so a placement
costs about the same on any size of cluster.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from scheduler.arrays import Ints, Mask, Scores, one_row
from scheduler.engine.placement.fit import Fit
from scheduler.engine.profile import Profile
from scheduler.engine.state.nodes import Nodes
from scheduler.engine.state.pacer import Pacer
from scheduler.engine.state.shapes import Shape

_KEPT = 1024
_BACKED_OFF = 1e9
"""Taken off the score of a node in back-off, so that it is used last."""


class Ranking(NamedTuple):
    scores: Scores
    """Minus infinity where the shape does not fit."""
    feasible: Mask


class _Entry:
    def __init__(self, size: int) -> None:
        self.ranking = Ranking(np.full(size, -np.inf), np.zeros(size, np.bool_))
        self.size = size
        self.version = 0


class Rankings:
    def __init__(self, nodes: Nodes, profile: Profile, fit: Fit, pacer: Pacer) -> None:
        self._pacer = pacer
        self._nodes = nodes
        self._profile = profile
        self._fit = fit
        self._entries: WeakKeyDictionary[Shape, _Entry] = WeakKeyDictionary()

    def of(self, shape: Shape) -> Ranking:
        nodes, entry = self._nodes, self._entries.get(shape)
        if entry is None or entry.size != nodes.size:
            if len(self._entries) >= _KEPT:
                self._entries.clear()
            entry = self._entries[shape] = _Entry(nodes.size)
        if entry.version == nodes.version - 1 and not isinstance(nodes.latest, slice):
            self._redo_row(shape, entry.ranking, nodes.latest)
        elif entry.version != nodes.version:
            changed = (nodes.changed_at > entry.version).nonzero()[0]
            if len(changed) == 1:
                self._redo_row(shape, entry.ranking, changed.item())
            else:
                self._redo(shape, entry.ranking, changed)
        entry.version = nodes.version
        return entry.ranking

    def fits(self, shape: Shape, row: int) -> bool:
        if shape.problem or not (self._nodes.present.item(row) and self._fit.fits(shape, row)):
            return False
        rows = one_row(row)
        for each in self._profile.shape_filters:
            for check in each.check_shape(shape, rows):
                if not check.passes[0]:
                    return False
        return True

    def _redo_row(self, shape: Shape, ranking: Ranking, row: int) -> None:
        ranking.feasible[row] = fits = self.fits(shape, row)
        score = -np.inf
        if fits:
            score, rows = -_BACKED_OFF * self._nodes.shunned.item(row), one_row(row)
            for scorer in self._profile.shape_scorers:
                if (more := scorer.score_shape(shape, rows)) is not None:
                    score += more.item() if isinstance(more, np.ndarray) else more
        ranking.scores[row] = score

    def _redo(self, shape: Shape, ranking: Ranking, rows: Ints) -> None:
        mask = self._nodes.present[rows] & (not shape.problem)
        for each in (*self._profile.shape_filters, self._fit):
            for check in each.check_shape(shape, rows):
                mask &= check.passes
        ranking.scores[rows], ranking.feasible[rows] = -np.inf, mask
        fitting = rows[mask]
        self._pacer.spend(len(rows) / 1000 + len(fitting) / 50)
        if len(fitting) == 1:
            self._redo_row(shape, ranking, fitting.item())
        elif len(fitting):
            scores: Scores = np.where(self._nodes.shunned[fitting], -_BACKED_OFF, 0.0)
            for scorer in self._profile.shape_scorers:
                if (more := scorer.score_shape(shape, fitting)) is not None:
                    scores += more
            ranking.scores[fitting] = scores
