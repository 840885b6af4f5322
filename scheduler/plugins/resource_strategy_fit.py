"""Pack some resources and spread others, and keep pods away from devices that they do not use."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Annotated, Literal

import msgspec

from pyroclast.api import wording
from scheduler.arrays import Rows
from scheduler.config.arguments import Arguments
from scheduler.engine.decisions import Patch
from scheduler.engine.protocols import Check, Plugin
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.nodes import Nodes
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodInfo
from scheduler.plugins.fullness import Fraction, fullness, listed, weighted_mean

POD_STRATEGY = "volcano.sh/resource-strategy-scoring-type"
POD_WEIGHTS = "volcano.sh/resource-strategy-weight"
_PER_DEVICE = {"cpu": 1000, "memory": 10**9}
"""What a proportion of 1 means for each resource: one core, one gigabyte."""

_Weight = Annotated[float, msgspec.Meta(ge=0, le=1e6)]


class _Section(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """A nested argument."""


class _Strategy(_Section):
    type: Literal["LeastAllocated", "MostAllocated"] = "LeastAllocated"
    weight: _Weight = 1


class _Scarce(_Section):
    enable: bool = False
    resources: str = ""
    weight: _Weight = 1
    resource_weight: dict[str, _Weight] = {}


class _Proportional(_Section):
    enable: bool = False
    resources: str = ""
    resource_proportion: dict[str, _Weight] = {}


class ResourceStrategyFit(Plugin):
    """Packs some resources and spreads others.

    A pod can override `resources` with the annotations `volcano.sh/resource-strategy-scoring-type`
    and `volcano.sh/resource-strategy-weight`, which is JSON such as `{"cpu": 2}`.

    Arguments:
        resourceStrategyFitWeight: Multiplies the score.
        resources: Maps a resource's name, or `prefix*`, to a `type` (`MostAllocated` or
            `LeastAllocated`) and a `weight`. An exact name wins, then the longest prefix. If unset,
            CPU and memory are spread.
        sra: Prefers nodes that lack the scarce `resources`, which are separated by commas.
            `resourceWeight` weighs each by name.
        proportional: Keeps CPU and memory free for each idle unit of `resources`, against pods that
            do not request it. `resourceProportion` gives the cores and gigabytes as `<name>.cpu`
            and `<name>.memory`, by default 1.
    """

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        strategies = arguments.read("resources", dict[str, _Strategy], {})
        for name in strategies:
            if name == "*" or "*" in name[:-1]:
                raise arguments.error("resources", "a * may only follow a prefix", name)
        strategies = strategies or {"cpu": _Strategy(), "memory": _Strategy()}
        weight = arguments.number("resourceStrategyFitWeight", 10)
        self._parts: list[object] = [Strategies(cluster.nodes, weight, strategies)]
        if (scarce := arguments.read("sra", _Scarce, _Scarce())).enable:
            self._parts.append(ScarceResources(cluster.nodes, scarce))
        if (reserved := arguments.read("proportional", _Proportional, _Proportional())).enable:
            self._parts.append(Proportions(cluster, reserved))

    def parts(self) -> Iterable[object]:
        return self._parts


@lru_cache(maxsize=256)
def _annotated_strategies(kind: str, weights: str) -> dict[str, _Strategy] | None:
    """A pod's own strategies. None if they cannot be read, and the configured ones then apply."""
    try:
        written = msgspec.json.decode(weights, type=dict[str, _Weight]).items()
        each = {name: {"type": kind, "weight": weight} for name, weight in written if weight}
        return msgspec.convert(each, dict[str, _Strategy])
    except msgspec.DecodeError:
        return None


def _strategy_for(resource: str, strategies: dict[str, _Strategy]) -> _Strategy | None:
    """The strategy for that exact name, or else for the longest matching prefix."""
    if resource in strategies:
        return strategies[resource]
    patterns = [name for name in strategies if name[-1:] == "*" and resource.startswith(name[:-1])]
    return strategies[max(patterns, key=len)] if patterns else None


class Strategies:
    def __init__(self, nodes: Nodes, weight: float, strategies: dict[str, _Strategy]) -> None:
        self._nodes = nodes
        self._weight = weight
        self._strategies = strategies

    def score_shape(self, shape: Shape, rows: Rows) -> Fraction:
        return 100 * self._weight * weighted_mean(self._parts(shape, rows))

    def _parts(self, shape: Shape, rows: Rows) -> Iterator[tuple[float, Fraction]]:
        kind = shape.annotations.get(POD_STRATEGY)
        own = _annotated_strategies(kind, shape.annotations.get(POD_WEIGHTS, "")) if kind else None
        for resource in shape.request:
            if strategy := _strategy_for(resource, self._strategies if own is None else own):
                full = fullness(self._nodes, shape, resource, rows)
                yield strategy.weight or 1, full if strategy.type == "MostAllocated" else 1 - full


class ScarceResources:
    """Prefers the nodes that have the fewest of the listed resources."""

    def __init__(self, nodes: Nodes, settings: _Scarce) -> None:
        self._nodes = nodes
        self._weight = settings.weight
        self._weights = {n: settings.resource_weight.get(n, 1) for n in listed(settings.resources)}

    def score_shape(self, shape: Shape, rows: Rows) -> Fraction:
        offered = self._nodes.allocatable
        lacking = weighted_mean(
            (weight, (offered[name][rows] == 0) * 1.0 if name in offered else 1.0)
            for name, weight in self._weights.items()
        )
        return 100 * self._weight * lacking


class Proportions:
    """Reserves CPU and memory for each idle device. Pods that ask for no device cannot use it."""

    def __init__(self, cluster: Cluster, settings: _Proportional) -> None:
        self._cluster = cluster
        self._reserved = {
            device: {
                name: unit * settings.resource_proportion.get(f"{device}.{name}", 1.0)
                for name, unit in _PER_DEVICE.items()
            }
            for device in listed(settings.resources)
        }

    def check_shape(self, shape: Shape, rows: Rows) -> Iterator[Check]:
        free = self._cluster.nodes.free
        if not self._reserved.keys().isdisjoint(shape.request):
            return
        for device, reserved in self._reserved.items():
            for name, each in reserved.items():
                if device in free and name in free and name in shape.request:
                    left = free[name][rows] - shape.request[name]
                    idle = free[device][rows]
                    why = f"keeping {wording.noun(name)} for idle {wording.noun(device)}"
                    yield Check(why, (idle <= 0) | (left >= idle * each))

    def prepare(self, member: PodInfo) -> Iterable[Patch]:
        """Once a device is taken, nothing is reserved for it, so retry the waiting pods."""
        if not self._reserved.keys().isdisjoint(member.shape.request):
            self._cluster.retry_at(self._cluster.now)
        return ()
