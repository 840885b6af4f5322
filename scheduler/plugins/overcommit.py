"""Admits more PodGroups than fit, so that their pods already exist when resources come free."""

from pyroclast.api.quantity import Amounts
from scheduler.config.arguments import Arguments
from scheduler.engine.protocols import Plugin
from scheduler.engine.state.cluster import Cluster

_FACTOR = "overcommit-factor"
_DEFAULT = 1.2


class Overcommit(Plugin):
    """Admits more groups than fit, so that their pods already exist when resources come free.

    It never overfills a node or a queue.

    Arguments:
        overcommit-factor: Groups are admitted up to this multiple of the cluster. It must be at
            least 1.
    """

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        factor = arguments.number(_FACTOR, _DEFAULT)
        if factor < 1:
            arguments.warn(_FACTOR, f"is below 1, so {_DEFAULT} is used")
            factor = _DEFAULT
        self._extra = factor - 1

    def headroom(self) -> Amounts:
        return {name: round(value * self._extra) for name, value in self.cluster.capacity().items()}
