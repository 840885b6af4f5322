"""Some rows of the table, and what follows from their queues' shares."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from scheduler.arrays import Ints, Mask, Scores
from scheduler.engine.queueing.table import Table
from scheduler.engine.quota.columns import QueueColumns


class Selection:
    """Each property has one entry for each row, and is worked out only if it is asked for."""

    def __init__(self, table: Table, queues: QueueColumns, rows: Ints) -> None:
        self.rows = rows
        self.queue: Ints = table.columns.queue.take(rows)
        self.resources = table.need.keys()
        self._table = table
        self._queues = queues
        self._need: dict[str, Scores] = {}

    def need(self, resource: str) -> Scores:
        if resource not in self._need:
            self._need[resource] = self._table.need[resource].take(self.rows)
        return self._need[resource]

    @cached_property
    def queue_priority(self) -> Ints:
        return self._queues.priority.take(self.queue)

    @cached_property
    def within_share(self) -> Mask:
        """Starting it would take neither its queue nor an ancestor past its share."""
        queues = self._queues
        return self._fits(
            lambda name: queues.least_on_path(queues.share_left(name, expecting=True))
        )

    @cached_property
    def within_own_share(self) -> Mask:
        """The same for its own queue alone, and not counting expected groups."""
        return self._fits(lambda name: self._queues.share_left(name, expecting=False))

    @cached_property
    def below_share(self) -> Mask:
        """Its queue has less than its share of each resource that it needs."""
        return self._below_share(expecting=True)

    @cached_property
    def holds_less_than_share(self) -> Mask:
        """The same, not counting expected groups."""
        return self._below_share(expecting=False)

    def _fits(self, left_of: Callable[[str], Scores]) -> Mask:
        """Whether its need is within what is left for its queue, in each shared resource."""
        fits = np.ones(len(self.rows), np.bool_)
        for name in self._queues.shared.intersection(self._table.need):
            fits &= self.need(name) <= np.maximum(left_of(name), 0).take(self.queue)
        return fits

    def _below_share(self, *, expecting: bool) -> Mask:
        def all_or_nothing(name: str) -> Scores:
            return np.where(self._queues.share_left(name, expecting=expecting) > 0, np.inf, 0)

        return self._fits(all_or_nothing)
