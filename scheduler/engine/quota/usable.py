"""What the queues have to share: the nodes that their pods can use, less other pods' requests."""

import numpy as np

from pyroclast.api.quantity import Amounts
from scheduler.arrays import EVERY_ROW, Mask
from scheduler.engine.profile import Profile
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodInfo


class Usable:
    def __init__(self, cluster: Cluster, profile: Profile) -> None:
        self._cluster = cluster
        self._profile = profile
        self._constraints: dict[str, bytes] = {}
        """By UID, each of our pods' node selector, node affinity and tolerations."""
        self._samples: dict[bytes, dict[str, Shape]] = {}
        self._offered: tuple[tuple[int, int], Mask, Amounts] | None = None

    def note(self, member: PodInfo) -> None:
        """One of our pods was added or changed."""
        constraints = member.shape.constraints
        if self._constraints.get(member.uid) != constraints:
            self.forget(member)
            self._constraints[member.uid] = constraints
            if constraints not in self._samples:
                self._samples[constraints], self._offered = {}, None
            self._samples[constraints][member.uid] = member.shape

    def forget(self, member: PodInfo) -> None:
        if (constraints := self._constraints.pop(member.uid, None)) is not None:
            del self._samples[constraints][member.uid]
            if not self._samples[constraints]:
                del self._samples[constraints]
                self._offered = None

    def amounts(self) -> Amounts:
        cluster = self._cluster
        nodes = cluster.nodes.described, cluster.nodes.size
        if self._offered is None or self._offered[0] != nodes:
            rows = self._rows()
            self._offered = nodes, rows, cluster.offered(rows, free=False)
        _, rows, offered = self._offered
        taken = {
            resource: int(column.sum(where=rows[: len(column)]))
            for resource, column in cluster.ungrouped.items()
        }
        return {
            name: max(0, offered.get(name, 0) - taken.get(name, 0)) for name in cluster.capacity()
        }

    def _rows(self) -> Mask:
        """The usable nodes. Strict shares count all: they limit admission, before pods exist."""
        schedulable = self._cluster.nodes.schedulable
        if (downtime := self._cluster.downtime).by_row:
            schedulable = schedulable & downtime.open_now(self._cluster.now)
        if self._profile.settings.strict_shares:
            return schedulable.copy()
        rows = np.zeros_like(schedulable)
        for shapes in self._samples.values():
            suited = schedulable.copy()
            for each in self._profile.shape_filters:
                for check in each.check_shape(next(iter(shapes.values())), EVERY_ROW):
                    if check.fixed:
                        suited &= check.passes
            rows |= suited
            if np.array_equal(rows, schedulable):
                break
        return rows if rows.any() else schedulable.copy()
