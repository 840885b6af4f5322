"""For a kind whose assignments are kept in API objects of their own, rather than on the pod.

No pod of a gang is bound until the watch shows all of those objects ready. The kind decides on each
write, and undoes what a placement that was taken back has left behind.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from pyroclast.api.meta import Json, Object, Resource
from pyroclast.api.pod import Pod
from pyroclast.api.quantity import Amounts
from scheduler.devices.abilities import Outdated
from scheduler.devices.kind import PodRecord


class ObjectWrite(NamedTuple):
    """It applies only to this version of its target. A conflict is no failure, and is not told."""

    resource: Resource[Any]
    target: Object
    body: Json
    """A merge patch, or the object to create."""
    verb: Literal["patch", "create", "delete"] = "patch"
    sub: str = ""
    first: bool = False
    """Whether it begins the writes for a pod. Those for pods that are further on go before it."""
    problem: Callable[[Any], str] | None = None
    """Given the patched object, why the write must count as failed all the same."""
    unless_bound: Sequence[Pod] = ()
    """Pods that lose their devices by it. They are read first, in case their watch is behind."""


class Progress(NamedTuple):
    """How far a placed pod is from being bound."""

    ready: bool = False
    waits_for: str = ""
    """To follow `It waits for`. It is empty while only the scheduler's own writes are missing."""
    until: float | None = None
    """When to give up waiting."""
    failure: str = ""
    """Why the placement must be taken back."""


READY, WRITING = Progress(ready=True), Progress()


class Recorder(Protocol):
    """It calls `cluster.devices_due` whenever it has `work`. Only `charge_of` runs in trials."""

    def follow(self, member: PodRecord, request: Any) -> None:
        """The pod or its place may have changed. There is no request if it needs none any more."""

    def awaited(self, member: PodRecord) -> str:
        """What must happen before the pod can be placed, if anything. To follow `waits for`."""

    def record(self, members: Sequence[tuple[PodRecord, Any]]) -> None:
        """These pods, each with its request, are placed for good."""

    def progress(self, member: PodRecord, request: Any) -> Progress:
        """It is asked again when the pod changes or is named in an `Outdated`."""

    def is_releasing(self, member: PodRecord) -> bool:
        """Whether a pod that has ended still holds devices. It counts as terminating so long."""

    def is_tied(self, member: PodRecord) -> bool:
        """Whether the pod shares devices of its node with another, so that it cannot be moved."""

    def departed(self, known: Container[str]) -> Iterable[Pod]:
        """At a start, a finished pod for each that is not among these UIDs, but holds devices."""

    def charge_of(self, member: PodRecord) -> Amounts:
        """The charge of a pod that has just taken its devices. What pods share is charged once."""

    def work(self) -> tuple[Sequence[ObjectWrite], Outdated]: ...

    def write_failed(self, write: ObjectWrite, error: str) -> None: ...


@runtime_checkable
class Recording(Protocol):
    @property
    def recorder(self) -> Recorder: ...
