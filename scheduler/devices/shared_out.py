"""For a kind with devices whose total is not the sum of what each node offers."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from pyroclast.api.quantity import Amounts
from scheduler.arrays import Ints, Mask

PHYSICAL = "physical devices of "
"""How the names of such totals begin. They bear on queues' shares and order, and are not shown."""


@runtime_checkable
class SharedOut(Protocol):
    def physical_totals(self, nodes: Mask) -> Amounts:
        """What these nodes have together. Queues are charged these resources too."""

    def physical_by_node(self, size: int) -> Mapping[str, Ints]:
        """For the first `size` rows, those of the resources that are each on one node."""

    def is_predictable(self, request: Any) -> bool:
        """Whether what each node has left tells when such a pod will fit."""
