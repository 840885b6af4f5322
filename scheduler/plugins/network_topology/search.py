"""One attempt to place a batch: a domain for the group, and within it one for each subgroup."""

from dataclasses import dataclass, replace

import numpy as np

from scheduler.arrays import Mask
from scheduler.engine.protocols import Cost, Settle
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import Rank
from scheduler.plugins.network_topology.choice import Choice
from scheduler.plugins.network_topology.network import Network
from scheduler.plugins.network_topology.packing import Packing
from scheduler.plugins.network_topology.parts import Part

_REORDERINGS = 4


@dataclass
class Search:
    cluster: Cluster
    network: Network
    packing: Packing
    settle: Settle
    cost: Cost | None
    """Set if `settle`, which places pods, may evict. Returns the cost of the victims so far."""
    most_compared: int

    def place(self, part: Part, pieces: list[Part], within: Mask | None) -> bool:
        """Place all of the part's pods or none. `pieces` are its subgroups, if it has any."""
        if part.topology is None:
            return self._fill(part, pieces, within)
        choice = Choice(self.cluster, self.network, part, within)
        if self.cost:
            return self._place_by_evicting(part, pieces, within, choice, self.cost)
        failed: set[bytes] = set()
        for domain in choice.for_placing(self.packing):
            # Narrowing the domain could split a subgroup whose topology is soft.
            for mask in (
                None if pieces else choice.tightest_nodes(domain),
                self.network.mask(domain),
            ):
                if mask is not None and (key := _intersect(mask, within).tobytes()) not in failed:
                    if self._fill(part, pieces, _intersect(mask, within)):
                        return True
                    failed.add(key)
        return False

    def _place_by_evicting(
        self,
        part: Part,
        pieces: list[Part],
        within: Mask | None,
        choice: Choice,
        cost: Cost,
    ) -> bool:
        """Of the first few domains where eviction would work, use the cheapest.

        During the comparison each subgroup takes its first fit, or the work would multiply.
        """
        cost_before, first_fit = cost(), replace(self, most_compared=1)
        seen = np.zeros(self.network.size, np.bool_)
        workable: list[tuple[Rank, Mask]] = []
        for domain in choice.for_evicting():
            mask = _intersect(self.network.mask(domain), within)
            if seen[mask].all():
                continue
            with self.cluster.trial() as trial:
                if not first_fit._fill(part, pieces, mask):
                    continue
                if cost() == cost_before or self.most_compared == 1:
                    trial.keep()
                    return True
                workable.append((cost(), mask))
            seen |= mask
            if len(workable) >= self.most_compared:
                break
        return bool(workable) and self._fill(part, pieces, min(workable, key=lambda w: w[0])[1])

    def _fill(self, part: Part, pieces: list[Part], within: Mask | None) -> bool:
        """Place the subgroups in order. If one does not fit, retry with it first, a few times."""
        if not pieces:
            return self.settle(part.batch, within)
        order = list(pieces)
        for _ in range(_REORDERINGS):
            with self.cluster.trial() as trial:
                stuck = next((each for each in order if not self.place(each, [], within)), None)
                if stuck is None:
                    trial.keep()
                    return True
            if _alike(stuck, order[0]):
                break
            order.remove(stuck)
            order.insert(0, stuck)
        return False


def _intersect(mask: Mask, within: Mask | None) -> Mask:
    return mask if within is None else mask & within


def _alike(one: Part, other: Part) -> bool:
    return (one.topology, one.anchors, one.shapes) == (other.topology, other.anchors, other.shapes)
