"""What the engine needs of a kind of device, such as shared GPUs.

A plugin brings a kind by returning it from `parts()`. The kind keeps its own account of the
devices on each node, by the node's row. It also defines two types, whose values the engine only
passes back to it:

- A *request* is what one pod asks for. It is hashable, and equal for pods that ask for the same.
- An *assignment* is what one pod gets on one node. A false value means that it gets no device.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

from pyroclast.api.core import Node
from pyroclast.api.meta import Json, Object, Resource
from pyroclast.api.pod import Pod
from pyroclast.api.quantity import Amounts
from pyroclast.api.remedies import Remedy
from scheduler.arrays import Ints, Mask, Rows, Scores

R_contra = TypeVar("R_contra", bound=Hashable, contravariant=True)
A = TypeVar("A")

PodRecord = Any
"""The engine's `PodInfo`. The engine imports this package, so its types cannot be named here."""
PodShape = Any
"""The engine's `Shape`."""
Usage = tuple[int, ...]
"""How much of one device is used, in quantities of the kind's choosing that can be added up."""
Warn = Callable[[str, str], None]
"""Records a warning event, given its reason and its message."""


class UnreadableAssignmentError(ValueError):
    """A bound pod holds devices, and there is no telling which. The text is shown to users."""


class Parsed(NamedTuple):
    request: Any
    problem: str = ""
    """Why no node could ever serve the request, if that is so."""
    not_on_nodes: tuple[str, ...] = ()
    """Resources that the pod names, but that must not be counted against a node's allocatable."""
    remedies: tuple[Remedy, ...] = ()
    """For the problem, if changing the pod's template is not the remedy."""


class Misfit(NamedTuple):
    """Why a request does not fit. It is shown as `It needs {needs}, and {but}.`"""

    needs: str
    """As `1 empty H100`."""
    but: str
    """As `none is empty`."""
    resource: str = ""
    short_by: int = 0
    remedies: tuple[Remedy, ...] = ()
    """Changes to the request that would do. The engine adds those that concern nodes."""


class Write(NamedTuple):
    """A merge patch that is sent before a bind, and the JSON patch that undoes it."""

    resource: Resource[Any]
    target: Object
    body: Json
    undo: list[Json] | None = None


class SlotCounter(Protocol[R_contra]):
    """Bounds how many pods fit on some nodes, for many requests in one NumPy call.

    A *state* is an array whose first axis is the node; the rest of its layout is up to the kind.
    Its other axes may grow, and a state that is padded with zeros must mean the same as before.
    """

    def state(self, rows: Ints, *, empty: bool = False) -> Scores:
        """A copy of these nodes' devices as they are now, or with no pod on them."""

    def give_back(self, state: Scores, row: int, device: str, usage: Usage) -> None:
        """Change one node's state as if this much of a device had been freed."""

    def suitable_nodes(self, request: R_contra) -> Mask:
        """The nodes that could serve the request if they were empty, or more nodes than those."""

    def need(self, request: R_contra) -> tuple[int, ...]:
        """The request as a fixed number of numbers; no numbers if devices do not limit it."""

    def slots(self, state: Scores, needs: Scores) -> Scores:
        """By node and need, at most how many such pods fit. It must never be too low."""


class Handshake(Protocol[R_contra]):
    """For a device plugin that must acknowledge one pod before the next is bound to its node."""

    def is_needed(self, request: R_contra) -> bool:
        """Whether the device plugin will be called for such a pod."""

    def awaited_since(self, pod: Pod, request: R_contra, row: int, now: float) -> float | None:
        """Since when a bound pod has waited to be acknowledged; None if it does not wait."""

    def cleared_annotations(self, request: R_contra) -> dict[str, str]:
        """Annotations that make the device plugin ignore such a pod."""

    def stale(self, pod: Pod) -> Iterable[tuple[str, dict[str, str]]]:
        """Each node whose plugin could pick this pod by mistake, and annotations that stop it."""

    def lock(self, node: Node, pod: Pod, request: R_contra, now: float) -> Write | None:
        """The write that locks the node for this pod, if the device plugin expects one."""

    def read_lock(self, node: Node, row: int) -> tuple[float, str] | None:
        """When the node was locked, and the key of the pod that it was locked for, or ""."""


@runtime_checkable
class DeviceKind(Protocol[R_contra, A]):
    """A method that takes a request or an assignment is called only for pods that have one."""

    @property
    def slots(self) -> SlotCounter[R_contra]: ...

    @property
    def handshake(self) -> Handshake[R_contra] | None:
        """None if pods may be bound to a node all at once."""

    # Reading nodes.

    def grow(self, rows: int) -> None:
        """The engine's node arrays now have this many rows."""

    def node_key(self, node: Node) -> object:
        """All that `update_node` reads, apart from labels, capacity and allocatable."""

    def update_node(self, row: int, node: Node | None, offered: Amounts, warn: Warn) -> bool:
        """Read a node's devices, while nothing is taken of them. Returns whether they changed.

        It may remove from `offered` any allocatable resource that pods must not be given.
        """

    def devices_on(self, row: int) -> Mapping[str, object]:
        """A description of each device, by id. If it changes, reservations on it are dropped."""

    def suspend(self, row: int, change: int) -> None:
        """Count one more (+1) or one less (-1) fault that keeps new pods off a node's devices."""

    # Reading pods.

    def pod_key(self, pod: Pod) -> Hashable:
        """All that `parse` reads, apart from containers and resources. It must be quick."""

    def parse(self, pod: Pod, resources: Amounts) -> Parsed | None:
        """None if the pod asks for no such device. `resources` is its effective request."""

    def note_pod(self, member: PodRecord) -> None:
        """A pod that asks for such devices was seen for the first time."""

    def read_assignment(self, pod: Pod, request: R_contra, row: int) -> A | None:
        """What a bound pod holds. Raises `UnreadableAssignmentError`."""

    def reread(self, row: int, assignment: A) -> A:
        """What an assignment amounts to, after the node's devices have been read again."""

    # Placing.

    def check(self, request: R_contra, rows: Rows) -> Iterable[tuple[str, Mask, bool]]:
        """The conditions that a node must meet, each as the fields of the engine's `Check`."""

    def fits(self, request: R_contra, row: int) -> bool:
        """Whether one node meets them all."""

    def copies(self, request: R_contra, *, empty: bool) -> Ints:
        """At most how many such pods each node could take, now or with nothing on it."""

    def takes_one_device(self, request: R_contra) -> bool:
        """If so, as many such pods fit whichever devices they get, so no search is made."""

    def assign(self, shape: PodShape, request: R_contra, row: int, limit: int) -> Sequence[A]:
        """Up to `limit` different ways to serve the request on a node, best first."""

    def take(self, member: PodRecord, row: int, assignment: A) -> None:
        """Count the devices as used, and remember that this pod has them."""

    def assignment_of(self, member: PodRecord) -> A | None:
        """What the pod has taken."""

    def give_back(self, member: PodRecord, row: int) -> None:
        """Undo `take` exactly. It is also called for a pod that took nothing."""

    # Reserving and evicting.

    def usage(self, assignment: A) -> Iterable[tuple[str, Usage]]:
        """What the assignment takes, by device id. A device may come more than once."""

    def reserve(self, row: int, device: str, usage: Usage, sign: int) -> None:
        """Keep this much of a device from other pods (+1), or stop doing so (-1)."""

    def may_restore(self, row: int, assignment: A) -> bool:
        """False only if a victim surely cannot have its devices back. True is always safe."""

    # Charging queues. These amounts replace those of the same name in a pod's or node's own.

    def offered(self, rows: Ints, *, free: bool) -> Mapping[str, Ints]:
        """By resource, what each node's devices have or have free. Omit what none of them has."""

    def amounts(self, usage: Usage) -> Amounts:
        """At most how much of those resources this usage is."""

    def charge(self, request: R_contra, assignment: A) -> Amounts:
        """What a placed pod's queue pays."""

    def least_charge(self, request: R_contra) -> Amounts:
        """What it will pay at least, on whichever node the pod is placed."""

    def least_minimum(self, minimum: Amounts, pods: int) -> Amounts:
        """A PodGroup's whole `minResources`, as its queue will be charged at least."""

    def count(self, minimum: Amounts) -> int:
        """How many devices, whole or shared, a PodGroup's `minResources` ask for."""

    def minimum_key(self) -> object:
        """All that `least_minimum` reads of the cluster."""

    # Binding.

    def before_bind(
        self, pod: Pod, request: R_contra, assignment: A, node: str, now: float
    ) -> tuple[dict[str, str], Sequence[Write]]:
        """The annotations that the bind puts on the pod, and what must be written before it."""

    # Explaining.

    def too_large(self, request: R_contra, nodes: Mask) -> Misfit | None:
        """Why none of these nodes could serve the request, even if it were empty."""

    def shortage(self, request: R_contra, nodes: Mask, pods: int) -> Misfit | None:
        """What these nodes' devices have too little free of for so many pods, all together."""

    def fragmentation(self, request: R_contra, nodes: Mask) -> Misfit | None:
        """Why the devices of no one of these nodes can serve the request now, if that is so."""


AnyKind = DeviceKind[Any, Any]
Assignments = tuple[tuple[AnyKind, Any], ...]
"""One pod's assignment of each kind of which it gets something."""
