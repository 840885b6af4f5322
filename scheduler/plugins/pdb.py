"""Limits evictions to what PodDisruptionBudgets allow."""

from collections.abc import Sequence
from typing import Any

import msgspec

from pyroclast.api.meta import LabelSelector, Model, Object, Resource
from scheduler.config.arguments import Arguments
from scheduler.engine.protocols import Plugin
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import NOWHERE, PodInfo


class BudgetSpec(Model):
    selector: LabelSelector | None = None


class BudgetStatus(Model):
    observed_generation: int = 0
    current_healthy: int = 0
    disruptions_allowed: int = 0


class Budget(Object):
    spec: BudgetSpec = msgspec.field(default_factory=BudgetSpec)
    status: BudgetStatus = msgspec.field(default_factory=BudgetStatus)

    def covers(self, member: PodInfo) -> bool:
        meta, selector = member.pod.metadata, self.spec.selector
        return meta.namespace == self.metadata.namespace and bool(
            selector and selector.matches(meta.labels)
        )


BUDGETS = Resource("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", Budget)


class DisruptionBudgets(Plugin):
    """Evicts no more pods than PodDisruptionBudgets allow."""

    watches = (BUDGETS,)

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        self._covered: dict[str, list[PodInfo]] = {}
        self._covered_at = 0.0

    def changed(self, resource: Resource[Any], old: Object | None, new: Object | None) -> bool:
        if resource is not BUDGETS:
            return False
        self._covered.clear()
        allowed = [b.status.disruptions_allowed if isinstance(b, Budget) else 0 for b in (old, new)]
        return new is None or allowed[1] > allowed[0]

    def spares(self, victims: Sequence[PodInfo]) -> bool:
        for budget in self.cluster.objects(BUDGETS).values():
            count = sum(map(budget.covers, victims))
            if count and count > self._allowed(budget):
                return True
        return False

    def _allowed(self, budget: Budget) -> int:
        """How many more of the budget's pods may be evicted.

        Its status lags behind our evictions and omits planned ones, so count healthy pods here.
        """
        if budget.status.observed_generation < budget.metadata.generation:
            return 0
        if self._covered_at != self.cluster.now:
            self._covered, self._covered_at = {}, self.cluster.now
        if budget.key not in self._covered:
            self._covered[budget.key] = list(filter(budget.covers, self.cluster.members.values()))
        healthy = sum(map(_healthy, self._covered[budget.key]))
        return budget.status.disruptions_allowed - max(0, budget.status.current_healthy - healthy)


def _healthy(member: PodInfo) -> bool:
    ready = member.pod.condition("Ready")
    return member.row != NOWHERE and not member.leaving and bool(ready and ready.status == "True")
