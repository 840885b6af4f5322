"""Admit more than is free, so that more pods stand ready."""

from pyroclast.api.quantity import Amounts
from scheduler.config.arguments import Arguments
from scheduler.engine.cluster import Cluster
from scheduler.engine.protocols import Plugin


class Overcommit(Plugin):
    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        self._extra = arguments.number("overcommit-factor", 1.2, least=1) - 1

    def headroom(self) -> Amounts:
        return {name: round(value * self._extra) for name, value in self.cluster.capacity().items()}
