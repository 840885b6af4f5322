"""Which nodes maintenance keeps the forecast's waiting jobs off, at any time to come."""

from collections.abc import Sequence

import numpy as np

from scheduler.arrays import Ints, Mask, Scores
from scheduler.engine.state.downtime import Closure


class Windows:
    def __init__(self, closures: Sequence[Closure], size: int) -> None:
        """Only the first `size` nodes count."""
        windows = sorted(
            (each for each in closures if each.row < size and not each.is_quarantine),
            key=lambda each: each.row,
        )
        self.ends: Scores = np.array([each.end for each in windows])
        self._starts: Scores = np.array([each.start for each in windows])
        rows, self._firsts = np.unique([each.row for each in windows], return_index=True)
        self.rows: Ints = rows.astype(np.int64)
        """The nodes that have a window."""

    def closed(self, at: float, run_times: Scores) -> Mask:
        """By run time and entry of `rows`, whether a job that starts then must keep off."""
        starts = np.where(self.ends > at, self._starts, np.inf)
        closed: Mask = np.minimum.reduceat(starts, self._firsts) < at + run_times[:, None]
        return closed
