"""The policies that choose a shard's nodes. Each is read from its `arguments`."""

import math
from collections.abc import Mapping
from typing import Annotated, NamedTuple

import msgspec

from pyroclast.api.meta import Model

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Count = Annotated[int, msgspec.Meta(ge=0)]


class Candidate(NamedTuple):
    """What the policies know of a node."""

    labels: Mapping[str, str]
    percent: int
    """The share of its CPU capacity that its pods request."""


def percent(share: float) -> int:
    return math.floor(min(share, 1) * 100 + 0.5)


class AllocationRate(Model):
    """Keeps the nodes whose requested share of CPU is in a range, and prefers the fuller."""

    least: Share = msgspec.field(default=0, name="minCPUUtil")
    most: Share = msgspec.field(default=0, name="maxCPUUtil")

    def __post_init__(self) -> None:
        if self.least > self.most:
            raise ValueError(f"minCPUUtil {self.least:g} is above maxCPUUtil {self.most:g}")

    def scores(self, nodes: Mapping[str, Candidate]) -> dict[str, float]:
        """From 0 to 1, for each node that it keeps."""
        least, most = percent(self.least), percent(self.most)
        return {
            name: (node.percent - least) / (most - least) if most > least else 1
            for name, node in nodes.items()
            if least <= node.percent <= most
        }


class Warmup(Model):
    """Keeps every node, and prefers those with a label."""

    warmup_label: Annotated[str, msgspec.Meta(min_length=1)] = "node.volcano.sh/warmup"
    warmup_label_value: str | bool = "true"
    """YAML reads a bare `true` as a boolean."""

    def scores(self, nodes: Mapping[str, Candidate]) -> dict[str, float]:
        given = self.warmup_label_value
        value = given if isinstance(given, str) else str(given).lower()
        return {name: node.labels.get(self.warmup_label) == value for name, node in nodes.items()}


class NodeLimit(Model):
    """Cuts the shard to its best `maxNodes`, where 0 is no limit. `minNodes` adds none."""

    min_nodes: Count = 0
    max_nodes: Count = 0

    def __post_init__(self) -> None:
        if 0 < self.max_nodes < self.min_nodes:
            raise ValueError(f"minNodes {self.min_nodes} is above maxNodes {self.max_nodes}")


Policy = AllocationRate | Warmup | NodeLimit
POLICIES: dict[str, type[Policy]] = {
    "allocation-rate": AllocationRate,
    "warmup": Warmup,
    "node-limit": NodeLimit,
}
