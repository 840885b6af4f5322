"""What the engine asks of whoever runs it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pyroclast.api.meta import Json, Object, OwnerReference, Resource
from pyroclast.api.pod import Pod
from pyroclast.api.waits import Wait
from scheduler.devices.recording import ObjectWrite
from scheduler.engine.calls import Call

UNSCHEDULABLE = "Unschedulable"
"""The reason of a waiting pod that an autoscaler adds nodes for."""


@dataclass(frozen=True)
class Patch:
    """A merge patch."""

    resource: Resource[Any]
    target: Object
    body: Json
    unchanged: bool = False
    """Whether it must fail if the object has been written since it was read."""
    undo: list[Json] | None = None
    """The JSON patch that takes it back, should the bind that it prepares fail."""


@dataclass(frozen=True)
class Bind:
    """Write `first`, then bind. Call `Engine.bind_failed` if it is certain not to have happened."""

    pod: Pod
    node: str
    annotations: dict[str, str]
    first: tuple[Patch, ...] = ()


@dataclass(frozen=True)
class ClearAnnotations:
    """Set these annotations, so that a device plugin cannot mistake the pod for another."""

    pod: Pod
    annotations: dict[str, str]


@dataclass(frozen=True)
class Ungate:
    """Take the queue's scheduling gate off a pod, so that an autoscaler sees it."""

    pod: Pod


@dataclass(frozen=True)
class Evict:
    """Delete the pod, once the step's `records` are stored."""

    pod: Pod
    action: str
    beneficiary: str
    """The key of the PodGroup that gets its resources."""
    queue: str
    owner: OwnerReference | None = field(default=None, kw_only=True)
    """What that PodGroup belongs to, such as a Job."""
    cause: str = field(default="", kw_only=True)
    """If it makes way for no group, why it goes, to follow `because`."""


@dataclass(frozen=True)
class Move(Evict):
    """An eviction for which the pod's replacement has a place. It is no failure of a Job's pod."""

    node: str
    """Where the replacement will go."""


@dataclass(frozen=True)
class Release:
    """Have the pod's controller replace it, without counting that as the pod's failure."""

    pod: Pod
    reason: str


@dataclass(frozen=True)
class Notice:
    """A warning event."""

    resource: Resource[Any]
    about: Object
    reason: str
    message: str


@dataclass(frozen=True)
class GroupStatus:
    """A group's verdicts, which belong in its conditions and its waiting pods'."""

    admitted: bool
    ready: bool
    """Its minimum is placed."""
    scheduled: bool
    """Its minimum is bound and accepted."""
    ready_attempt: str
    """Identifies the latest start in which its minimum was bound and accepted."""
    wait: Wait | None
    undecided: bool
    """It may be waiting for a reason that has yet to be worked out."""
    waiting: list[Pod]
    nominated: dict[str, str]
    """For pods that evicted, by UID, the node that is being cleared."""
    pod_limit: int | None = None
    """How many pods its Job may create, while the gang is too large for the cluster."""
    pod_reasons: Mapping[str, str] | None = None
    """By UID, reasons that replace the group's. If given, no other pod may call an autoscaler."""


PodWrite = Bind | ClearAnnotations | Evict | Release
Decision = PodWrite | Ungate | Notice


@dataclass
class Outcome:
    decisions: list[Decision] = field(default_factory=list)
    changed_groups: set[str] = field(default_factory=set)
    """The keys whose `Engine.status` may differ from before."""
    records: dict[str, Json] = field(default_factory=dict)
    """What to keep for the next engine's `restore`, by name."""
    due: float | None = None
    """When to step again even if nothing changes."""
    writes: list[ObjectWrite] = field(default_factory=list)
    """They record devices. Call `Engine.write_failed` for one that is refused or given up."""
    calls: list[Call] = field(default_factory=list)
    """Plugins' requests to other servers. Call `Engine.replied` for each."""
