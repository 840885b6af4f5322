"""Pending reasons: why a PodGroup waits, as data, and how that is put into words."""

import zlib
from dataclasses import dataclass
from enum import StrEnum

from pyroclast.api.meta import rfc3339


class Cause(StrEnum):
    """The `reason` of a PodGroup's Unschedulable condition."""

    NEVER_FITS = "NeverFits"
    CONSTRAINTS = "ConstraintsUnmet"
    CLUSTER_FULL = "NotEnoughResources"
    FRAGMENTED = "Fragmented"
    ROOM_HELD = "RoomHeld"
    EVICTING = "AwaitingEvictions"
    PROMISED = "RoomPromised"
    QUEUE_LIMIT = "QueueLimit"
    OVER_CAPABILITY = "ExceedsQueueCapability"
    NAMESPACE_QUOTA = "NamespaceQuota"
    QUEUE_CLOSED = "QueueClosed"
    QUEUE_UNUSABLE = "QueueUnusable"
    IN_LINE = "InLine"
    MISSING_PODS = "NotEnoughTasks"
    MISSING_GROUP = "MissingPodGroup"
    UNSUPPORTED = "Unsupported"
    VOLUME = "VolumeUnavailable"
    BIND_FAILED = "BindFailed"
    SCHEDULER_ERROR = "SchedulerError"

    @property
    def needs_nodes(self) -> bool:
        """Whether more or other nodes could end the wait, so that an autoscaler should react."""
        return self in _NEEDS_NODES

    @property
    def standing(self) -> bool:
        """Whether the cause is permanent: it stays even if all running work finishes."""
        return self in _PERMANENT


_NEEDS_NODES = frozenset(
    {
        Cause.NEVER_FITS,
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
        Cause.OVER_CAPABILITY,
        Cause.QUEUE_CLOSED,
        Cause.QUEUE_UNUSABLE,
        Cause.MISSING_GROUP,
        Cause.UNSUPPORTED,
        Cause.VOLUME,
    }
)


@dataclass(frozen=True)
class Wait:
    """A pending reason."""

    cause: Cause
    summary: str
    """The cause in whole sentences, with its numbers."""
    advice: str = ""
    """What the user or an administrator could do about it."""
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
    holders: str = ""
    """The part of the summary that says for whom the resources that it lacks are reserved."""

    @property
    def gist(self) -> str:
        """A key that leaves out the numbers. The reason is stored again only when this changes."""
        holders = f"{zlib.crc32(self.holders.encode()):08x}" if self.holders else ""
        marks = ("held" if self.held else "", "timed" if self.start else "", holders)
        return "/".join(part for part in (self.cause, self.queue, self.resource, *marks) if part)

    def details(self) -> str:
        """The summary, the nodes ruled out, any reservation, and the expected start."""
        parts = [self.summary]
        if self.nodes:
            counted = "; ".join(f"{count} {why}" for why, count in self.nodes)
            parts.append(f"Nodes ruled out: {counted}.")
        if self.held:
            parts.append("Resources are being reserved for it as they become free.")
        if self.start:
            when = "expected at" if self.held or not self.ahead else "not before"
            parts.append(f"By declared run times, its start is {when} {rfc3339(self.start)}.")
        return " ".join(parts)

    def explanation(self) -> str:
        """The details, the group's position in its queue, and the date."""
        place = "" if self.ahead is None else f" It is number {self.ahead + 1} in its queue's line."
        return f"{self.details()}{place} (As of {rfc3339(self.at)}.)"

    def message(self) -> str:
        """The explanation and the advice, as conditions and events give them."""
        return self.explanation() + (f" What would help: {self.advice}" if self.advice else "")
