"""What has changed, as typed events. Handlers put them in the inbox, and `step` takes them out.

A timer is an event too: it reaches the inbox when its time comes.
"""

from collections import OrderedDict
from collections.abc import Callable

from msgspec import Struct

from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import PodGroupInfo, PodInfo


class Event(Struct, frozen=True):
    """Equal events mean the same, so the inbox keeps only one of them."""


class GroupEvent(Event, frozen=True):
    """Something has happened to one group."""

    group: PodGroupInfo


class GroupChanged(GroupEvent, frozen=True):
    """The group's pods or PodGroup have changed, or one of its deadlines has come."""


class PlacedPodChanged(GroupChanged, frozen=True):
    """One of its pods has changed, as by being bound or starting, and keeps what it had."""


class GroupOutdated(GroupEvent, frozen=True):
    """Something that its PodGroup refers to has changed, such as a PriorityClass."""


class GroupFailed(GroupEvent, frozen=True):
    """An exception, kept in `group.error`, was raised while dealing with the group."""


class PodsOverdue(GroupEvent, frozen=True):
    """The pods of a group that was just admitted should exist by now."""


class ReservationExpiring(GroupEvent, frozen=True):
    """The group's reservation may have gone too long without progress."""


class Starving(GroupEvent, frozen=True):
    """The group has waited long enough to be given a reservation."""


class ReasonDue(GroupEvent, frozen=True):
    """It is time to put the group's last failure into words."""


class ReservationChanged(GroupEvent, frozen=True):
    """The group has gained or lost a reservation."""


class ApprovalDue(GroupEvent, frozen=True):
    """An `Approver` may have made up its mind about the group's placed pods."""


class ClusterEvent(Event, frozen=True):
    """Something has happened that may help unschedulable groups."""


class ResourcesFreed(ClusterEvent, frozen=True):
    """A pod or a reservation has left the node in this row."""

    row: int


class QuotaFreed(ClusterEvent, frozen=True):
    """Less counts against the limits of this queue and of its ancestors."""

    queue: QueueNode


class NodeChanged(ClusterEvent, frozen=True):
    """A node's labels, taints, resources or devices have changed."""

    row: int
    more_usable: bool
    """False if it can only take fewer pods than before, as after a cordon."""


class PodsMoved(ClusterEvent, frozen=True):
    """A pod was placed on some node, began to terminate, or is gone."""


class UsageChanged(ClusterEvent, frozen=True):
    """Something has changed that decides who may evict whom, or use whose reservation."""

    queue: QueueNode | None = None
    """The queue whose running groups have changed, if that is what happened."""


class SharesChanged(ClusterEvent, frozen=True):
    """Some queue's share of the cluster is not what it was."""


class LineMoved(ClusterEvent, frozen=True):
    """A group has left one of this queue's lines, or has stopped holding up others in it."""

    queue: QueueNode


class QueuesChanged(ClusterEvent, frozen=True):
    """Some queue's settings, state or place in the tree have changed."""


class NamespaceQuotaFreed(ClusterEvent, frozen=True):
    namespace: str


class PluginChanged(ClusterEvent, frozen=True):
    """A plugin has said that it may now allow what it refused before."""


# Deadlines and follow-up work.


class PodEnded(Event, frozen=True):
    """A pod has left the node in this row. `ResourcesFreed` is emitted as well."""

    member: PodInfo
    row: int


class StarvationReviewDue(Event, frozen=True):
    pass


class ReasonReviewDue(Event, frozen=True):
    pass


class MovesDue(Event, frozen=True):
    """A place that is reserved for a moved pod may have been kept for long enough."""


class ConsolidationDue(Event, frozen=True):
    """It is time to look for waiting gangs that would fit if pods were moved."""


class BindsDue(Event, frozen=True):
    """The next bind to this node may be ready to be sent."""

    node: str


class BindCancelled(Event, frozen=True):
    """A placed pod's bind will not be sent, so the pod must wait for a node again."""

    member: PodInfo


class BindFailed(Event, frozen=True):
    """The same, after a failure. Its group shows why, and pauses."""

    member: PodInfo
    why: str


class PodOutdated(Event, frozen=True):
    """The pod with this UID must be read again, as when it has waited too long for devices."""

    uid: str


class DevicesDue(Event, frozen=True):
    """A kind of device that records its assignments has work to do."""


class PodStuck(Event, frozen=True):
    """A bound pod can never start, and should be replaced."""

    member: PodInfo
    why: str


class EvictionBackoffOver(Event, frozen=True):
    """Some group may search for victims again."""


class NodeBackoffOver(Event, frozen=True):
    node: str


class MaintenanceDue(Event, frozen=True):
    """One of the node's maintenance windows begins or ends."""

    node: str


class VerdictChanged(Event, frozen=True):
    """A plugin's filter has changed its mind about a node, although the Node has not changed."""

    node: str
    more_usable: bool


class CallbackDue(Event, frozen=True):
    """The time has come at which a plugin asked to be called."""

    callback: Callable[[], None]


class SharesDue(Event, frozen=True):
    """The queues' shares must be divided again."""


class StepDue(Event, frozen=True):
    """A plugin has something to store or to send. Every step ends by asking for that."""


class Inbox:
    """The events that have not been handled yet, oldest first."""

    def __init__(self) -> None:
        self._events: OrderedDict[Event, None] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._events)

    def __contains__(self, event: Event) -> bool:
        return event in self._events

    def add(self, event: Event) -> None:
        self._events[event] = None

    def pop(self) -> Event | None:
        return self._events.popitem(last=False)[0] if self._events else None
