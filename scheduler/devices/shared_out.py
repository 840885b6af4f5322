"""For a kind with devices whose total is not the sum of what each node offers."""

from typing import Protocol, runtime_checkable

from pyroclast.api.quantity import Amounts
from scheduler.arrays import Mask

PHYSICAL = "physical devices of "
"""How the names of such totals begin. They bear on queues' shares and order, and are not shown."""


@runtime_checkable
class SharedOut(Protocol):
    def physical_totals(self, nodes: Mask) -> Amounts:
        """What these nodes have together. Queues are charged these resources too."""
