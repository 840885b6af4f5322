"""Why work waits, as data, and the one way in which it is put into words."""

from dataclasses import dataclass
from enum import StrEnum

from pyroclast.api.meta import rfc3339

_ADVICE = " What would help: "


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
        """Whether the wait outlasts all running work: somebody must change something."""
        return self in _STANDING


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
_STANDING = frozenset(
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
    cause: Cause
    summary: str
    """The cause in whole sentences, with its numbers."""
    advice: str = ""
    queue: str = ""
    """The queue whose limit or state is in the way."""
    resource: str = ""
    """The resource that falls short."""
    short_by: int = 0
    nodes: tuple[tuple[str, int], ...] = ()
    """What rules nodes out, and how many each."""
    ahead: int | None = None
    """How many groups stand before it in its queue."""
    held: bool = False
    """Whether room is being kept for it."""
    start: float | None = None
    """When declared run times say that there will be room."""
    at: float = 0.0
    """When the numbers were true."""

    @property
    def gist(self) -> str:
        """What must change for the wait to be stored again. Its numbers are not part of it."""
        marks = ("held" if self.held else "", "timed" if self.start else "")
        return "/".join(part for part in (self.cause, self.queue, self.resource, *marks) if part)

    def message(self) -> str:
        parts = [self.summary]
        if self.nodes:
            counted = "; ".join(f"{count} {why}" for why, count in self.nodes)
            parts.append(f"Nodes ruled out: {counted}.")
        if self.ahead is not None:
            parts.append(f"It is number {self.ahead + 1} in its queue's line.")
        if self.held:
            parts.append("Room is being held for it as it comes free.")
        if self.start:
            when = "expected at" if self.held or not self.ahead else "not before"
            parts.append(f"By declared run times, its start is {when} {rfc3339(self.start)}.")
        parts.append(f"(As of {rfc3339(self.at)}.)")
        return " ".join(parts) + (_ADVICE + self.advice if self.advice else "")


def split_advice(message: str) -> tuple[str, str]:
    """A stored message as its explanation and its advice."""
    explanation, _, advice = message.partition(_ADVICE)
    return explanation, advice
