"""Dominant resource fairness: the group with the smallest dominant share goes first."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from pyroclast.api import limits
from pyroclast.api.quantity import Amounts
from pyroclast.api.queue import HIERARCHY, HIERARCHY_WEIGHTS
from scheduler.config.arguments import Arguments
from scheduler.engine.protocols import Plugin
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import PodGroupInfo, Rank, total
from scheduler.plugins.division import dominant_share, together, want_of, water_fill

_HEAVIEST = 1e9


class DominantResourceFairness(Plugin):
    """Within a queue, serves first the group whose largest share of any resource is smallest.

    With the switch `enableHierarchy` it also sets queues' shares, as `proportion` would, along a
    tree that the queues' annotations describe: `volcano.sh/hierarchy: root/eng/prod` is a path, and
    `volcano.sh/hierarchy-weights: 1/2/8` gives the weight of each step.
    """

    stable_ranks = True

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        self._hierarchical = arguments.switch("Hierarchy", False)

    def parts(self) -> Iterable[object]:
        return (self, Hierarchy(self.cluster)) if self._hierarchical else (self,)

    def rank_group(self, group: PodGroupInfo) -> Rank:
        return (dominant_share(group.used, self.cluster.capacity()) if group.placed else 0.0,)


@dataclass(eq=False)
class _Branch:
    """A node of the tree that the annotations describe. One without forks is a single queue."""

    weight: float
    queues: list[QueueNode] = field(default_factory=list)
    forks: dict[str, _Branch] = field(default_factory=dict)

    def divide(self, resource: str, amount: int) -> None:
        if not self.forks:
            for queue in self.queues:
                queue.deserved[resource] = amount
            return
        wants = [
            together(fork.weight, [want_of(queue, resource) for queue in fork.queues])
            for fork in self.forks.values()
        ]
        for fork, share in zip(self.forks.values(), water_fill(amount, wants), strict=True):
            fork.divide(resource, share)


class Hierarchy:
    """Shares and order among sibling queues, by the tree that their annotations draw."""

    reclaim_levels = limits.MAX_QUEUE_DEPTH

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._paths: dict[QueueNode, list[_Branch]] = {}

    def divide(self, parent: QueueNode, available: Amounts) -> None:
        if parent is self._cluster.queues.root:
            self._paths.clear()
        top = _Branch(1)
        for child in parent.children:
            child.deserved, self._paths[child], branch = {}, [], top
            for name, weight in _steps(child):
                branch = branch.forks.setdefault(name, _Branch(weight))
                branch.queues.append(child)
                self._paths[child].append(branch)
        for resource, amount in available.items():
            if resource != "pods":
                top.divide(resource, amount)

    def rank_queue(self, queue: QueueNode) -> Rank:
        """Dominant share for each unit of weight, at each step from the top."""
        capacity = self._cluster.capacity()
        return tuple(
            dominant_share(total(each.taken() for each in branch.queues), capacity) / branch.weight
            for branch in self._paths.get(queue, ())
        )


def _steps(queue: QueueNode) -> list[tuple[str, float]]:
    """The path below the root, and then a step of the queue's own, under a name no path has.

    A queue without a usable path stands at the top with its `spec.weight`.
    """
    annotations = queue.queue.metadata.annotations if queue.queue else {}
    names = annotations.get(HIERARCHY, "").split("/")[1:]
    try:
        weights = [float(text) for text in annotations.get(HIERARCHY_WEIGHTS, "").split("/")[1:]]
    except ValueError:
        weights = []
    own = (f"/{queue.name}", queue.weight)
    if not len(names) == len(weights) <= limits.MAX_QUEUE_DEPTH:
        return [own]
    bounded = (min(weight, _HEAVIEST) if weight >= 1 else 1 for weight in weights)
    return [*zip(names, bounded, strict=True), own]
