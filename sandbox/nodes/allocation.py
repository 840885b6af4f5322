"""What kubelet asks of a simulated device plugin, and what it gets back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from pyroclast.api.core import Node
from pyroclast.api.meta import Json
from pyroclast.api.pod import Pod

NEVER = 2**64 - 1


@dataclass(frozen=True)
class Allocation:
    """The outcome of one call."""

    error: str = ""
    devices: list[Json] = field(default_factory=list)
    """What the container gets: each GPU, with its memory and cores."""
    served: Pod | None = None
    """The pod whose assignment was used, rightly or not."""
    annotations: dict[str, str] = field(default_factory=dict)
    """What the plugin writes on that pod."""
    unlock: bool = True


class DevicePlugin(Protocol):
    resource: str
    """The resource whose request makes kubelet call it."""
    devices: tuple[str, ...]
    """Every resource that it advertises."""
    lock: str

    def node_of(self, pod: Pod) -> str | None:
        """The node whose plugin would consider this pod."""

    def allocate(self, node: Node, annotated: Sequence[Pod], count: int) -> Allocation:
        """Allocate `count` GPUs from one of the pods `annotated` for the node, in key order."""


def integer(text: str, otherwise: int) -> int:
    return int(text) if text.isdecimal() and len(text) <= 20 else otherwise
