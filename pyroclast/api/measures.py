"""A resource together with its unit, from which a reason's words and remedies are made."""

from typing import NamedTuple

from pyroclast.api import wording
from pyroclast.api.references import Ref
from pyroclast.api.remedies import Action, Remedy


class Measure(NamedTuple):
    resource: str
    scale: int = 1
    """For GPU memory, how many MiB a unit is."""

    def of(self, value: int) -> str:
        return wording.amount(self.resource, value, self.scale)

    def bare(self, value: int) -> str:
        return wording.bare(self.resource, value, self.scale)

    def state(self, value: int, adjective: str) -> str:
        return wording.state(self.resource, value, self.scale, adjective)

    def remedy(self, action: Action, value: int, *objects: Ref) -> Remedy:
        return Remedy(action, objects, resource=self.resource, amount=value, scale=self.scale)

    def at_most(self, action: Action, value: int) -> tuple[Remedy, ...]:
        """The remedy of asking for no more than this, unless that would be nothing."""
        return (self.remedy(action, value),) if value > 0 else ()
