"""The terms in which a kind of device tells `WholeGpus` about its GPUs."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple, Protocol

from pyroclast.api.quantity import Amounts
from scheduler.devices.kind import PodRecord, Usage

FROM_A_SOURCE = -1


class GpuType(NamedTuple):
    """GPUs on which equal requests count the same, against the same quotas."""

    name: str
    """Empty if the node does not say."""
    plugin: int
    """The ledger's number for its device plugin, 0 if the node offers only a count, or
    `FROM_A_SOURCE`."""
    memory: int
    replicas: int = 1
    mode: str = ""
    instances: tuple[int, ...] = ()
    """Under MIG, the sizes that it can give, in rising order."""


class Parts(NamedTuple):
    """What a pod takes of one type of GPU, at least."""

    whole_pod: int
    smallest: int
    pieces: int
    """How many slices it has. On a node with several types, they may be of different ones."""
    most: int = 0
    """At most how much it takes in all, where that can be more than `whole_pod`."""


class GpuSource(Protocol):
    """Counts for a kind of device that has GPUs of its own, and gives them out by assignments."""

    def cards(self) -> int:
        """How many GPUs it has in the whole cluster."""

    def types_on(self, row: int) -> Iterable[GpuType]: ...

    def parts(self, request: Any, on: GpuType) -> Parts | None:
        """None if it can get no such GPU. The amounts are 0 if it may be charged for none."""

    def for_next_pod(self, request: Any) -> Any:
        """The request, with whatever pods could share but none has yet as the pod's own."""

    def may_serve(self, resources: Amounts) -> bool:
        """Whether the kind may serve any of these resources in place of a device plugin."""

    def served(self, member: PodRecord, request: Any, row: int) -> Collection[str]:
        """The pod's resources that it does serve on that node."""

    def held(self, member: PodRecord, assignment: Any) -> Iterable[tuple[str, int]]:
        """The model and the amount of each GPU that the pod pays for, once it has taken them."""

    def passes_charge_on(self, member: PodRecord) -> bool:
        """Whether a pod that a trial has removed paid for devices that its queue still has."""

    def idle(self, device: str, usage: Usage) -> int:
        """How much of a GPU stands idle because this is reserved."""
