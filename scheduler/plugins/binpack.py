"""Fill the fullest node first, so that others stay free for large pods or can be removed."""

from scheduler.arrays import Rows
from scheduler.config.arguments import Arguments
from scheduler.engine.protocols import Plugin
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape
from scheduler.plugins.fullness import Fraction, fullness, listed, weighted_mean

_RESOURCES = "binpack.resources"


class Binpack(Plugin):
    """Prefers the fullest node, so that other nodes stay free.

    Only resources that the pod requests count.

    Arguments:
        binpack.weight: Multiplies the score.
        binpack.cpu: The weight of CPU.
        binpack.memory: The weight of memory.
        binpack.resources: Further resources, separated by commas.
        binpack.resources.<name>: The weight of such a resource, by default 1.
    """

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        self._weight = arguments.number("binpack.weight", 1)
        extra = listed(arguments.text(_RESOURCES))
        self._weights = {name: arguments.number(f"{_RESOURCES}.{name}", 1) for name in extra}
        self._weights |= {n: arguments.number(f"binpack.{n}", 1) for n in ("cpu", "memory")}
        for name in arguments.names():
            if name.startswith(f"{_RESOURCES}.") and name[len(_RESOURCES) + 1 :] not in extra:
                arguments.ignore(name)
                arguments.warn(name, f"has no effect until {_RESOURCES} lists that resource")

    def score_shape(self, shape: Shape, rows: Rows) -> Fraction:
        mean = weighted_mean(
            (weight, fullness(self.cluster.nodes, shape, name, rows))
            for name, weight in self._weights.items()
            if name in shape.request
        )
        return 100 * self._weight * mean
