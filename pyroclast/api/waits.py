"""Pending reasons: why a PodGroup waits, as data, and how that is put into words."""

import zlib
from dataclasses import dataclass, replace
from enum import StrEnum

from pyroclast.api import wording
from pyroclast.api.meta import rfc3339
from pyroclast.api.references import Holder, Ref, held_for, named
from pyroclast.api.remedies import Action, Remedy, advice_for

AS_OF = "(As of "
"""Every message has this, which tells it from one of Volcano or of the API server."""


class Cause(StrEnum):
    """The `reason` of a PodGroup's Unschedulable condition."""

    NEVER_FITS = "NeverFits"
    """It would not fit even if all other pods were gone. The message names any cordoned,
    quarantined, unready or tainted nodes, or cordoned GPUs, on which it would fit.
    """
    MAINTENANCE = "Maintenance"
    """It would not end before the planned maintenance of the nodes that it needs."""
    OVERLOADED = "NodesOverloaded"
    """The nodes that it needs are over a load threshold of the `usage` plugin."""
    ZONE_CLOSED = "RevocableZoneClosed"
    """The nodes that it needs are outside their time window in the `tdm` plugin."""
    CONSTRAINTS = "ConstraintsUnmet"
    """Host ports, affinity, spread or network topology rule out the free nodes."""
    CLUSTER_FULL = "NotEnoughResources"
    """Too little is free on the nodes and GPUs that suit it."""
    FRAGMENTED = "Fragmented"
    """Enough is free in total, but not in one place. `pyroclast defrag` may help."""
    ROOM_HELD = "RoomHeld"
    """It would fit, but the free resources are reserved for other work."""
    EVICTING = "AwaitingEvictions"
    """The pods that it evicted are still terminating, or it will evict some after a delay."""
    PROMISED = "RoomPromised"
    """The free resources are needed for other queues' guarantees or running groups' `minResources`.
    An autoscaler sees placeholder pods for it.
    """
    QUEUE_LIMIT = "QueueLimit"
    """A queue has reached one of its limits."""
    OVER_CAPABILITY = "ExceedsQueueCapability"
    """It needs more than a queue's limit allows, even when nothing else runs."""
    GPU_QUOTA = "GpuModelQuota"
    """A queue has used up its quota of the GPU models that it could run on."""
    OVER_GPU_QUOTA = "ExceedsGpuModelQuota"
    """It needs more GPUs than a queue's whole GPU quota."""
    USER_LIMIT = "UserLimit"
    """Its user has reached a per-user limit."""
    OVER_USER_LIMIT = "ExceedsUserLimit"
    """It needs more than a per-user limit allows, even when its user runs nothing else."""
    NAMESPACE_QUOTA = "NamespaceQuota"
    """The whole gang does not fit a ResourceQuota."""
    QUEUE_CLOSED = "QueueClosed"
    """Its queue is closed."""
    QUEUE_UNUSABLE = "QueueUnusable"
    """Its queue is missing or broken, has child queues, or does not allow its namespace."""
    NOT_A_MEMBER = "NotAQueueMember"
    """Its user is not a member of the queue."""
    OVER_TIME_LIMIT = "ExceedsQueueTimeLimit"
    """Its declared run time is longer than the queue allows."""
    IN_LINE = "InLine"
    """Another job goes first. The message names that job and says why it waits."""
    MISSING_PODS = "NotEnoughTasks"
    """Fewer pods exist than the gang needs."""
    MISSING_GROUP = "MissingPodGroup"
    """The PodGroup that the pod names does not exist."""
    UNSUPPORTED = "Unsupported"
    """It asks for something that the scheduler cannot provide, such as a missing DeviceClass."""
    VOLUME = "VolumeUnavailable"
    """A PersistentVolumeClaim is missing or unbound."""
    DEVICES = "AwaitingDevices"
    """A ResourceClaim has not been created yet, or its devices are not ready."""
    OTHER_SCHEDULER = "AwaitingScheduler"
    """Another shard's scheduler is binding pods under the same queue limit."""
    AWAITING_EXTENDER = "AwaitingExtender"
    """The extender has not answered yet."""
    EXTENDER_REFUSED = "RefusedByExtender"
    """The extender refuses the group or its queue."""
    EXTENDER_FAILED = "ExtenderUnavailable"
    """A call to the extender failed."""
    BIND_FAILED = "BindFailed"
    """The API server refused a bind, or the gang did not start in time and was released."""
    SCHEDULER_ERROR = "SchedulerError"
    """A scheduler plugin raised an exception. The message names the plugin."""

    @property
    def needs_nodes(self) -> bool:
        """Whether more or other nodes could end the wait, so that an autoscaler should react."""
        return self in _NEEDS_NODES

    @property
    def standing(self) -> bool:
        """Whether the cause is permanent: it stays even if all running work finishes."""
        return self in _PERMANENT

    @property
    def needs_a_change(self) -> bool:
        """Whether it lasts until somebody acts."""
        return self.standing and self not in _TEMPORARY

    @property
    def clause(self) -> str:
        """The cause in a few words that name nothing, to follow `because`."""
        return _CLAUSES[self]


_TEMPORARY = (Cause.MAINTENANCE, Cause.OVERLOADED, Cause.ZONE_CLOSED)
"""No eviction helps with these, but they end by themselves."""
_NEEDS_NODES = frozenset(
    {
        Cause.NEVER_FITS,
        *_TEMPORARY,
        Cause.CONSTRAINTS,
        Cause.CLUSTER_FULL,
        Cause.FRAGMENTED,
        Cause.ROOM_HELD,
        Cause.EVICTING,
    }
)
_PERMANENT = frozenset(
    {
        Cause.NEVER_FITS,
        *_TEMPORARY,
        Cause.OVER_CAPABILITY,
        Cause.OVER_GPU_QUOTA,
        Cause.OVER_USER_LIMIT,
        Cause.QUEUE_CLOSED,
        Cause.QUEUE_UNUSABLE,
        Cause.NOT_A_MEMBER,
        Cause.OVER_TIME_LIMIT,
        Cause.MISSING_GROUP,
        Cause.UNSUPPORTED,
        Cause.VOLUME,
    }
)
_CLAUSES = {
    Cause.NEVER_FITS: "it cannot fit on today's nodes",
    Cause.MAINTENANCE: "maintenance keeps it off the nodes that it needs",
    Cause.OVERLOADED: "the nodes that it needs are too busy",
    Cause.ZONE_CLOSED: "the nodes that it needs are in a closed revocable zone",
    Cause.CONSTRAINTS: "its constraints rule out the free nodes",
    Cause.CLUSTER_FULL: "too little is free",
    Cause.FRAGMENTED: "too little is free in one place",
    Cause.ROOM_HELD: "the free resources are reserved",
    Cause.EVICTING: "other pods have yet to make way for it",
    Cause.PROMISED: "the free resources are promised to other work",
    Cause.QUEUE_LIMIT: "a limit of its queue is reached",
    Cause.OVER_CAPABILITY: "it needs more than its queue may have",
    Cause.GPU_QUOTA: "its queue's GPU quota leaves too little",
    Cause.OVER_GPU_QUOTA: "it needs more GPUs than its queue's quota",
    Cause.USER_LIMIT: "its user's limit is reached",
    Cause.OVER_USER_LIMIT: "it needs more than one user may have",
    Cause.NAMESPACE_QUOTA: "a ResourceQuota leaves too little",
    Cause.QUEUE_CLOSED: "its queue is closed",
    Cause.QUEUE_UNUSABLE: "its queue cannot be used",
    Cause.NOT_A_MEMBER: "its user is not a member of its queue",
    Cause.OVER_TIME_LIMIT: "it would run longer than its queue allows",
    Cause.IN_LINE: "others come first",
    Cause.MISSING_PODS: "some of its pods do not exist",
    Cause.MISSING_GROUP: "its PodGroup does not exist",
    Cause.UNSUPPORTED: "it asks for something that cannot be served",
    Cause.VOLUME: "one of its volumes cannot be used",
    Cause.DEVICES: "its devices are being made ready",
    Cause.OTHER_SCHEDULER: "another scheduler is starting work in its queue",
    Cause.AWAITING_EXTENDER: "the extender has yet to answer",
    Cause.EXTENDER_REFUSED: "the extender refuses it",
    Cause.EXTENDER_FAILED: "the extender does not answer",
    Cause.BIND_FAILED: "its pods could not be bound",
    Cause.SCHEDULER_ERROR: "the scheduler failed on it",
}
_WORTH_STORING = frozenset(
    {
        Action.UNCORDON,
        Action.REPAIR_NODES,
        Action.TOLERATE,
        Action.UNCORDON_GPUS,
        Action.RELEASE_NODES,
        Action.REMOVE_SERVICES,
        Action.CORRECT_TEMPLATE,
    }
)
"""With such a first remedy, the reason is another one although its cause is the same."""


@dataclass(frozen=True)
class Wait:
    """A pending reason. It names nothing of another namespace."""

    cause: Cause
    summary: str
    """The cause in whole sentences, with its numbers."""
    advice: str = ""
    """The remedies in words. A plugin may give its own words, and no remedies."""
    queue: str = ""
    """The queue whose limit or state blocks the group."""
    resource: str = ""
    """The resource that falls short."""
    short_by: int = 0
    nodes: tuple[tuple[str, int], ...] = ()
    """Each reason for ruling out nodes, with the number of nodes that it rules out."""
    ahead: int | None = None
    """How many groups are ahead of it in its queue."""
    held: bool = False
    """Whether resources are being reserved for it."""
    start: float | None = None
    """When enough resources will be free, going by declared run times."""
    at: float = 0.0
    """When the numbers were true."""
    remedies: tuple[Remedy, ...] = ()
    """Alternatives, the likeliest first."""
    behind: Ref | None = None
    """The work that must start before it is tried."""
    reserved_for: tuple[Holder, ...] = ()
    """For whom the resources that it lacks are reserved."""
    victims: tuple[Ref, ...] = ()
    """The first few of those that it has evicted, or will evict at `evicts_at`."""
    evicts_at: float | None = None
    underlying: Cause | None = None
    """What it lacks besides, while it says that a bind failed or that it will evict."""

    def __post_init__(self) -> None:
        if self.remedies and not self.advice:
            object.__setattr__(self, "advice", advice_for(self.remedies))

    def amended(self, **fields: object) -> "Wait":
        """A quicker `dataclasses.replace`, for fields other than the remedies."""
        new = object.__new__(type(self))
        vars(new).update(vars(self), **fields)
        return new

    def advising(self, *remedies: Remedy) -> "Wait":
        """The same reason with other remedies."""
        return replace(self, advice="", remedies=remedies)

    @property
    def needs_nodes(self) -> bool:
        """Whether an autoscaler should react."""
        return (self.underlying or self.cause).needs_nodes

    @property
    def ends_by_itself(self) -> bool:
        """Whether waiting is enough."""
        if self.remedies:
            return any(each.action.is_waiting for each in self.remedies)
        return not self.cause.standing

    @property
    def holders(self) -> str:
        """`reserved_for` in words."""
        return held_for(self.reserved_for)

    @property
    def gist(self) -> str:
        """A key that leaves out the numbers. The reason is stored again only when this changes."""
        parts: list[str] = [self.cause, self.queue, self.resource]
        parts += "held" if self.held else "", "timed" if self.start else ""
        if self.reserved_for:
            parts.append(f"{zlib.crc32(self.holders.encode()):08x}")
        if self.evicts_at:
            parts.append("later")
        if self.underlying and self.underlying.needs_nodes:
            parts.append("nodes")
        if self.cause in (Cause.MAINTENANCE, Cause.ZONE_CLOSED):
            parts += (str(each.until) for each in self.remedies[:1])
        parts += (each.action for each in self.remedies[:1] if each.action in _WORTH_STORING)
        return "/".join(filter(None, parts))

    def place(self) -> str:
        """As `It is 7th in line, behind Job a.`; empty if it stands in no line."""
        position = "" if self.ahead is None else f"{wording.ordinal(self.ahead + 1)} in line"
        behind = f"behind {named([self.behind])}" if self.behind else ""
        return f"It is {', '.join(filter(None, (position, behind)))}." if position or behind else ""

    def details(self) -> str:
        """The summary, the nodes ruled out, any reservation, and the expected start."""
        parts = [self.summary]
        if self.underlying:
            parts.append(f"For now, {self.underlying.clause}.")
        if self.nodes:
            counted = "; ".join(f"{count} {why}" for why, count in self.nodes)
            parts.append(f"Nodes ruled out: {counted}.")
        if self.held:
            parts.append("Resources are being reserved for it as they become free.")
        if self.start:
            when = "expected at" if self.held or not self.ahead else "not before"
            parts.append(f"By declared run times, its start is {when} {rfc3339(self.start)}.")
        return " ".join(parts)

    def without_a_past_start(self, now: float) -> "Wait":
        """For showing a stored reason, whose expected start may have gone by."""
        return replace(self, start=None) if self.start and self.start < now else self

    def explanation(self, forecast: str = "") -> str:
        """The details, the group's place in line, a sentence on its start, and the date."""
        parts = [self.details(), self.place()]
        if self.cause is Cause.IN_LINE:
            parts.reverse()
        return " ".join(filter(None, (*parts, forecast, f"{AS_OF}{rfc3339(self.at)}.)")))

    def message(self) -> str:
        """The explanation and the advice, as conditions and events give them."""
        return self.explanation() + (f" What would help: {self.advice}" if self.advice else "")
