"""What a `DeviceKind` may be able to do besides. The engine works without any of it."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, runtime_checkable

from pyroclast.api.meta import Object, Resource
from pyroclast.api.pod import Pod
from pyroclast.api.quantity import Amounts
from scheduler.devices.kind import PodRecord, PodShape


class Cordons(Protocol):
    @property
    def by_row(self) -> Mapping[int, Mapping[str, str]]:
        """For each node that has any, by device ID: `cordoned` or `quarantined`."""

    def lifted(self) -> AbstractContextManager[None]:
        """Meanwhile the kind counts those devices as usable. No pod may be placed."""


@runtime_checkable
class Cordoning(Protocol):
    """Single devices can be cordoned. A pending reason then says when one is in the way."""

    @property
    def cordons(self) -> Cordons: ...


@runtime_checkable
class Avoiding(Protocol):
    def assign_avoiding(
        self, failures: Mapping[str, int], shape: PodShape, request: Any, row: int, limit: int
    ) -> Sequence[Any]:
        """Like `assign`, but devices with fewer `failures`, which is by ID, come first."""


@runtime_checkable
class Choosing(Protocol):
    """Queues limit its devices by resources that pods do not name, and a pod may accept several."""

    def charges(self, resource: str) -> bool:
        """Whether this is such a resource."""

    def least_charges(self, request: Any) -> Sequence[Amounts]:
        """The next such pod is charged at least one of these."""

    def least_shared_charge(self, request: Any) -> Amounts:
        """What the next such pod is charged at least, if it is the first to take shared devices."""

    def charge_if_taken(self, member: PodRecord, assignment: Any) -> Amounts: ...


class PodWarning(NamedTuple):
    pod: Pod
    reason: str
    message: str


class Outdated(NamedTuple):
    """What the engine must look at again. It then wakes the groups that this can help."""

    nodes: Collection[str] = ()
    """The names of nodes that have other devices now. `update_node` is called for each that
    exists, and the kind must leave its account of the node as it is until then."""
    freed: Collection[int] = ()
    """Rows with the same devices as before, of which the kind now counts more as free. This costs
    far less than `nodes`."""
    pods: Collection[str] = ()
    """The UIDs of pods for which `pod_key` or `read_assignment` may give another answer."""
    templates: bool = False
    """Whether `pod_key` may have changed for pods that do not exist yet, as of a later stage."""
    every_pod: bool = False
    warnings: Sequence[PodWarning] = ()
    """Events to record."""


@runtime_checkable
class Watching(Protocol):
    """Devices or requests depend on other objects than Nodes and pods.

    The plugin that brings the kind lists those in its `watches`.
    """

    def object_changed(
        self, resource: Resource[Any], old: Object | None, new: Object | None
    ) -> Outdated | None:
        """Any watched object has changed. At a start, these come before the nodes and pods."""
