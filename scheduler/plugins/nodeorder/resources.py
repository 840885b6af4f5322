"""The scores that follow from how full a node is."""

from scheduler.arrays import Rows
from scheduler.config.arguments import Arguments
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape
from scheduler.plugins.fullness import Fraction, fullness

_TIE_BREAKER = 0.01


class ResourceScores:
    """Least-requested, most-requested and balanced-allocation scores.

    In a cluster with GPUs, spreading pods would leave no node free for a large one. There, the
    spreading weights default to a tiny value, which only breaks ties in the GPU score.
    """

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        self._nodes = cluster.nodes
        self._gpus = cluster.cards.counts
        self._gpu = cluster.cards.dialects[-1].number
        """`nvidia.com/gpu`, unless HAMi has renamed it."""
        self._most = arguments.number("mostrequested.weight", 0)
        spreading = ("leastrequested.weight", "balancedresource.weight")
        self._without_gpus = [arguments.number(name, 1) for name in spreading]
        self._with_gpus = [arguments.number(name, _TIE_BREAKER) for name in spreading]

    def score_shape(self, shape: Shape, rows: Rows) -> Fraction:
        nodes, request = self._nodes, shape.request
        without_gpus = nodes.free.keys().isdisjoint(self._gpus)
        least, balanced = self._without_gpus if without_gpus else self._with_gpus
        cpu, memory = fullness(nodes, shape, "cpu", rows), fullness(nodes, shape, "memory", rows)
        full = (cpu + memory) / 2
        unevenness: Fraction
        if self._gpu in request:
            gpu = fullness(nodes, shape, self._gpu, rows)
            mean = (cpu + memory + gpu) / 3
            unevenness = (((cpu - mean) ** 2 + (memory - mean) ** 2 + (gpu - mean) ** 2) / 3) ** 0.5
        else:
            unevenness = ((cpu - full) ** 2) ** 0.5
        if "cpu" not in request and "memory" not in request:
            # Such pods change neither CPU nor memory use, so spread them by pod count.
            full = (2 * full + fullness(nodes, shape, "pods", rows)) / 3
        score = least + balanced + (self._most - least) * full - balanced * unevenness
        return 100 * score
