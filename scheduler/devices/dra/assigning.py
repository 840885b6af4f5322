"""The ways to give a pod all its claims on one node."""

from dataclasses import dataclass, replace

from scheduler.devices.dra.allocator.results import node_selector
from scheduler.devices.dra.allocator.search import Solution
from scheduler.devices.dra.choices import other_solutions
from scheduler.devices.dra.fit import COPIES, Fits
from scheduler.devices.dra.gpus import GpuCounter
from scheduler.devices.dra.holdings import Assignment, Holding, granted
from scheduler.devices.dra.host import Host
from scheduler.devices.dra.inventory import Inventory
from scheduler.devices.dra.ledger import Ledger
from scheduler.devices.dra.looking_ahead import LookAhead
from scheduler.devices.dra.overuse import overused
from scheduler.devices.dra.requests import Needs, Request


@dataclass
class Assigner:
    host: Host
    inventory: Inventory
    ledger: Ledger
    fits: Fits
    gpus: GpuCounter
    look_ahead: LookAhead

    def unmet(self, request: Request) -> Needs:
        """The claims that have no devices yet, the shared ones included."""
        if not request.shares:
            return request.own
        entries = (e for e in request.entries if not (e.shared and self.ledger.holding(e.shared)))
        return Needs(tuple([e.wanted for e in entries if e.wanted]), request.own.extended)

    def ways(self, request: Request, row: int, limit: int) -> list[Assignment]:
        """First the way that kube-scheduler would choose, then those that are charged otherwise."""
        held = [self.ledger.holding(e.shared) if e.shared else None for e in request.entries]
        for entry, holding in zip(request.entries, held, strict=True):
            if not (self._may_join(holding, row) if holding else entry.wanted):
                return []
        fit = self.fits[self.unmet(request)]
        if (solution := fit.solve(row)) is None:
            if fit.now.of(row)[COPIES]:  # another node's pod has taken the devices
                self.inventory.touch([row])
            return []

        def way(solution: Solution) -> Assignment:
            found = iter(map(granted, fit.claims_on(row), solution))
            holdings = []
            for entry, holding in zip(request.entries, held, strict=True):
                holdings.append(holding or self._named(next(found), entry.shared, row))
            return *holdings, *found

        solutions = {self.look_ahead.improved(fit, row, solution): None}
        if limit > 1:
            for other in other_solutions(fit, row, self.inventory.reach(row), self.gpus):
                solutions[other] = None
                if len(solutions) == limit:
                    break
        return list(map(way, solutions))

    def _named(self, holding: Holding, key: str, row: int) -> Holding:
        if not key:
            return holding
        nodes = node_selector(holding.grants, self.host.nodes.names[row])
        return replace(holding, claim=key, nodes=nodes)

    def _may_join(self, holding: Holding, row: int) -> bool:
        """A trial may have removed the claim's pods, and given their devices to another."""
        node, inventory = self.host.nodes.objects[row], self.inventory
        if node is None or self.ledger.is_full(holding.claim):
            return False
        if holding.nodes and not holding.nodes.matches(node.key, node.metadata.labels):
            return False
        if self.ledger.is_counted(holding):
            return True
        return not overused(holding.holds, inventory.used, inventory.reach(row), counted=False)
