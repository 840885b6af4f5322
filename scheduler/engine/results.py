"""How a scheduling attempt can end. `Commit` acts on each of these."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scheduler.engine.actions.preempt import Preemption
from scheduler.engine.decisions import Patch
from scheduler.engine.state.work import Failure, PodInfo


class Admitted(NamedTuple):
    """The PodGroup becomes Inqueue, so that its controller may create its pods."""


class NotAdmitted(NamedTuple):
    """The group lacks pods, and stays Pending."""

    failure: Failure


class Placed(NamedTuple):
    """These pods are on their nodes, and must now be bound."""

    pods: Mapping[PodInfo, tuple[Patch, ...]]
    """With each, what plugins need written before its bind."""
    later_stages: Sequence[PodInfo]
    """Stand-ins for pods that do not exist yet, whose places must be reserved."""
    beyond_minimum: bool


class Evicting(NamedTuple):
    """The pods will fit once the victims are gone."""

    preemption: Preemption
    failure: Failure
    not_admitted: Failure | None = None


class Unschedulable(NamedTuple):
    failure: Failure
    not_admitted: Failure | None = None
    """Why the group is not admitted either, if it is not."""
    found_no_victims: bool = False
    """Whether it searched the nodes for pods to evict, which is slow, and found too few."""


class Incomplete(NamedTuple):
    """There is nothing to place, because pods or their PodGroup do not exist."""

    failure: Failure | None = None
    """None if that is no news to anybody, as when the pods are on their way."""
    needs_reservation: bool = False
    """Whether it has lost pods, and there is no place to reserve for their replacements."""


class Unfinished(NamedTuple):
    """Planning for a large gang goes on in a later attempt."""

    failure: Failure | None = None


class Error(NamedTuple):
    """A plugin, or the engine itself, raised an exception."""

    error: Exception


Result = (
    Admitted | NotAdmitted | Placed | Evicting | Unschedulable | Incomplete | Unfinished | Error
)
