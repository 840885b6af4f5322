"""The engine's own records of pods and groups."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntFlag, auto
from typing import TYPE_CHECKING, Any, NamedTuple

from pyroclast.api import names, wording
from pyroclast.api.booleans import parse_bool
from pyroclast.api.failed_on import Place
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Object
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import PodGroup
from pyroclast.api.policy import NO_RULES, InForce
from pyroclast.api.quantity import Amounts, add_amounts
from pyroclast.api.waits import Cause, Wait
from pyroclast.gpus.annotations import Assignment
from scheduler.devices.kind import Assignments
from scheduler.engine.state.shapes import Shape

if TYPE_CHECKING:
    from scheduler.engine.state.accounts import Account
    from scheduler.engine.state.queues import QueueNode

NOWHERE = -1
STARTED = float("inf")
"""The `waiting_since` of a group that has pods on nodes."""
RUNNING_JOBS = wording.RUNNING_JOBS

Rank = tuple[Any, ...]
"""A sort key: less goes first."""
SubGroup = tuple[int, tuple[str, ...]]
"""The index of a subgroup policy, and the values of its label keys."""


@dataclass(eq=False, slots=True)
class PodInfo:
    """A pod. It counts against its node from its placement until it finishes or is gone."""

    uid: str
    pod: Pod
    shape: Shape
    group: PodGroupInfo | None = None
    ours: bool = True
    """Whether it names this scheduler."""
    role: str = ""
    subgroup: SubGroup | None = None
    row: int = NOWHERE
    assignment: Assignment = ()
    """Its slices of shared GPUs."""
    tags: tuple[str, ...] = ()
    """It marks its shared GPUs with these, so that pods that must not share with it keep off."""
    charge: Amounts = field(default_factory=dict)
    leaving: bool = False
    """Terminating, or about to be. It keeps its resources until it is gone."""
    sent: bool = False
    """Its bind has been ordered."""
    started: float = 0.0
    spared_until: float = 0.0
    """It is not evicted until then, because the API server refused to delete it."""
    stand_in: bool = False
    """It stands for a pod of a later stage, which does not exist yet."""
    failed_on: tuple[Place, ...] = ()
    """Where its Job has failed before."""

    def devices(self) -> Assignments:
        """What it has been assigned on its node. Each kind of device keeps its own record."""
        found: Assignments = ()
        for kind in self.shape.devices:
            if assignment := kind.assignment_of(self):
                found += ((kind, assignment),)
        return found

    @property
    def bound(self) -> bool:
        return bool(self.pod.spec.node_name)

    @property
    def of_job(self) -> bool:
        """Whether the Job controller owns it."""
        owner = self.pod.metadata.controller
        return owner is not None and JOBS.is_target_of(owner)

    @property
    def is_service(self) -> bool:
        """Whether Kubernetes restarts it for ever, so that it is taken never to end."""
        restarts = self.pod.spec.restart_policy == "Always"
        return restarts and self.run_time is None and not self.of_job

    @property
    def run_time(self) -> float | None:
        """How long it is declared to run."""
        of_group = self.group.run_time if self.group else None
        deadline = self.pod.spec.active_deadline_seconds
        return min(of_group, deadline) if of_group and deadline else of_group or deadline or None


class Change(IntFlag):
    """The kinds of change that can cure a refusal, like kube-scheduler's queueing hints."""

    NONE = 0
    RESOURCES = auto()
    """Resources were freed on a node that suits the group's pods."""
    NODES = auto()
    PODS = auto()
    """A pod came onto or left any node, which matters to affinity and spread."""
    QUOTA = auto()
    """Quota was freed under the queue that refused it."""
    SHARES = auto()
    USAGE = auto()
    """Who may evict whom, or use whose reservation, has changed."""
    LINE = auto()
    """Its own queue's line has moved."""
    NAMESPACE_QUOTA = auto()
    PLUGINS = auto()


NO_NODES = Wait(Cause.CLUSTER_FULL, "")
"""The pods found no nodes. The details are worked out later, when somebody is to be told."""

QUEUE_LIMITS = (Cause.QUEUE_LIMIT, Cause.GPU_QUOTA)
SHORT_OF_QUOTA = (*QUEUE_LIMITS, Cause.PROMISED)
"""A group may evict, or get a reservation, for these. For its user's limit it may do neither."""
VETOES = (Cause.EXTENDER_REFUSED, Cause.EXTENDER_FAILED)
"""Nobody can tell when these end, so such a group holds up no other."""
ACCOUNT_LIMITS = (Cause.USER_LIMIT, Cause.GPU_QUOTA)


class Failure(NamedTuple):
    """What stopped a scheduling attempt, and the pods that it tried to place, if any."""

    refusal: Wait
    batch: Sequence[PodInfo] = ()
    cured_by: Change | None = None
    """None if that follows from the refusal's cause."""

    @property
    def lacks_resources(self) -> bool:
        """Whether it would succeed if other pods gave up their nodes or their quota."""
        return self.refusal is NO_NODES or self.refusal.cause in SHORT_OF_QUOTA


class LaterStage(NamedTuple):
    """A task of a Job that `dependsOn` holds back at first."""

    stand_ins: list[PodInfo]
    after: tuple[str, ...]
    """The tasks that it depends on."""
    beside: list[str]
    """The tasks that cannot end before it has run."""


@dataclass(eq=False, slots=True)
class PodGroupInfo:
    """A PodGroup and its pods. The pods may come before it, and outlast it."""

    key: str
    arrival: int
    podgroup: PodGroup | None = None
    queue: QueueNode | None = None
    user: str = ""
    """Whom it is charged to. It is kept while its pods outlast the PodGroup."""
    accounts: tuple[Account, ...] = ()
    """Its user's, nearest queue first, and then those of GPU quotas."""
    gpu_models: tuple[str, ...] | None = None
    """The models that those quotas name. None if its pods are not charged in whole GPUs."""
    first_shapes: Mapping[Shape, int] | None = None
    """Where its GPUs are limited or shared, the pods that it starts with, if its PodGroup says."""
    user_rank: float = 0.0
    """Less if its user has used less lately. It is zero where users are not ordered."""
    priority: int = 0
    top_priority: bool = False
    """Whether its queue allows no higher priority."""
    rules: InForce = NO_RULES
    """Those of its queue."""
    refusal: Wait | None = None
    """Why its queue's policy does not let it start."""
    may_evict: bool = True
    min_member: int = 1
    role_minimums: dict[str, int] = field(default_factory=dict)
    min_resources: Amounts = field(default_factory=dict)
    """`spec.minResources` as written, including names such as `requests.cpu`."""
    minimum: Amounts = field(default_factory=dict)
    """`min_resources` as its queue is charged for it."""
    run_time: float | None = None
    later: dict[str, LaterStage] = field(default_factory=dict)
    problem: str = ""
    """What is wrong with the PodGroup, if anything."""

    members: dict[str, PodInfo] = field(default_factory=dict)
    waiting: dict[str, PodInfo] = field(default_factory=dict)
    waiting_shapes: Counter[Shape] = field(default_factory=Counter)
    waiting_sorted: bool = True
    succeeded: dict[str, PodInfo] = field(default_factory=dict)
    placed: dict[str, PodInfo] = field(default_factory=dict)
    live: int = 0
    """How many of the placed pods are not terminating."""
    live_roles: Counter[str] = field(default_factory=Counter)
    used: Amounts = field(default_factory=dict)
    leaving: Amounts = field(default_factory=dict)
    """The part of `used` that its terminating pods are releasing."""
    posted: dict[str, Amounts] = field(default_factory=dict)
    """What it adds to each of its queue's totals."""
    demand: Amounts = field(default_factory=dict)
    """Its allocated and requested resources, as last counted for its queue's share."""

    served: bool = True
    """False if it is for another shard's scheduler. Its pods count against its queue even so."""
    placing_again: bool = False
    """Whether a plugin has just turned down its places. It then chooses again before any other."""
    vetoed: bool = False
    """Whether the extender has ever kept it out. No other group is then taken to be its equal."""
    admitted: bool = False
    for_new_nodes: bool = False
    """Whether it may create all its pods, however full the cluster is, as more nodes will come."""
    kind: Hashable = None
    """Equal for groups of one queue and priority whose pods will ask for the same."""
    waiting_since: float = 0.0
    has_run: bool = False
    wait: Wait | None = None
    pod_limit: int | None = None
    """How many pods its Job may create, while the gang is too large for the cluster."""
    protected: bool = False
    """Whether it cannot be evicted. This is worked out only where a guarantee depends on it."""
    reclaimed: bool = False
    """Whether another queue has evicted some of it since it last placed a pod."""
    times_evicted: int = 0
    """How often the whole gang has been evicted."""
    overdue: bool = False
    """Whether its missing pods are so late that other queues may use what is kept for them."""
    overdue_at: float | None = None
    held_back_since: float | None = None
    """When it first had to wait for resources that are kept for another queue's missing pods."""
    failures: int = 0
    """How many errors the scheduler has met with it since it last placed a pod."""
    retry_at: float = 0.0
    error: Exception | None = None
    """An error that it has met, and has not yet backed off for."""
    failure: Failure | None = None
    """Why its last scheduling attempt failed."""

    @property
    def namespace(self) -> str:
        return self.key.partition("/")[0]

    @property
    def ready(self) -> int:
        """The pods that count towards the gang's minimum."""
        return self.live + len(self.succeeded)

    @property
    def hopeless(self) -> bool:
        return self.wait is not None and self.wait.cause.standing

    @property
    def at_user_limit(self) -> bool:
        causes = Cause.USER_LIMIT, Cause.OVER_USER_LIMIT
        return self.failure is not None and self.failure.refusal.cause in causes

    def counted(self) -> Iterable[PodInfo]:
        yield from (member for member in self.placed.values() if not member.leaving)
        yield from self.succeeded.values()

    def add_waiting(self, member: PodInfo) -> None:
        """Note that a pod waits for a node."""
        self.waiting[member.uid] = member
        self.waiting_shapes[member.shape] += 1
        self.waiting_sorted = False

    def remove_waiting(self, member: PodInfo) -> None:
        """Note that it no longer does."""
        if self.waiting.pop(member.uid, None):
            self.waiting_shapes[member.shape] -= 1
            if not self.waiting_shapes[member.shape]:
                del self.waiting_shapes[member.shape]

    def surplus(self, used: Amounts, live: int) -> Amounts:
        """What `minResources` has beyond the pods. A gang that is ready is charged that too."""
        return excess(self.minimum, used) if live >= self.min_member else {}

    def charge_with(self, change: Amounts, pods: int, live: int) -> Amounts:
        """Its charge after adding this much to its usage, its placed pods and its live pods."""
        if len(self.placed) + pods <= 0:
            return {}
        charge = dict(self.used)
        add_amounts(charge, change)
        add_amounts(charge, self.surplus(charge, self.live + live))
        charge[RUNNING_JOBS] = 1
        return charge

    @property
    def charge(self) -> Amounts:
        return self.posted.get("charged", {})


def preemptable(each: Object, group: PodGroupInfo | None) -> bool:
    """For a group's PodGroup or pod. What its queue's policy says goes before its own word."""
    if group and group.rules.preemptible is not None:
        return group.rules.preemptible
    text = each.metadata.annotation_or_label(names.PREEMPTABLE)
    return text is None or parse_bool(text) is True


def path_of(group: PodGroupInfo) -> list[QueueNode]:
    """Its queue, and then the ancestors of that up to the root."""
    return group.queue.path if group.queue else []


def excess(after: Amounts, before: Amounts) -> Amounts:
    """By how much `after` is greater, where it is."""
    return {
        name: more for name, value in after.items() if (more := value - before.get(name, 0)) > 0
    }


def total(parts: Iterable[Amounts]) -> Amounts:
    result: Amounts = {}
    for part in parts:
        add_amounts(result, part)
    return result
