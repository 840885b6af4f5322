"""What a plugin can do. It subclasses `Plugin` and has the methods of one or more Protocols."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

from pyroclast.api.meta import Json, Object, Resource
from pyroclast.api.quantity import Amounts
from pyroclast.api.remedies import Action
from pyroclast.api.waits import Wait
from scheduler.arrays import Ints, Mask, Rows, Scores
from scheduler.config.arguments import Arguments
from scheduler.devices.vgpu.requests import ContainerRequest
from scheduler.engine.calls import Call, Reply
from scheduler.engine.decisions import Patch
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodGroupInfo, PodInfo, Rank


class Plugin:
    """Built once for each configuration, on an empty cluster that is filled afterwards.

    Read every argument in `__init__`: one that nobody reads is reported as a mistake.
    """

    watches: ClassVar[tuple[Resource[Any], ...]] = ()
    """Further kinds that it reads through `cluster.objects`."""
    stable_ranks: ClassVar[bool] = False
    """Set it if a rank depends only on that group or queue and on the cluster's capacity.

    The engine then keeps a rank until its subject changes, which is quicker with a long backlog.
    """
    shaping_annotations: ClassVar[tuple[str, ...]] = ()
    """Pods that differ in these get different shapes, which have them in `shape.annotations`."""

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        self.cluster = cluster

    def parts(self) -> Iterable[object]:
        """The objects that meet the Protocols, for a plugin that is made of several.

        A part may also be a `scheduler.devices.kind.DeviceKind`.
        """
        return (self,)


class Check(NamedTuple):
    """One condition, over some nodes."""

    why: str
    """What is the matter with a node that fails, to follow a count: `with too little cpu`."""
    passes: Mask
    fixed: bool = False
    """Whether a node that fails would still fail with every pod gone."""


class CurableCheck(Check):
    """A fixed check that a node would pass after some action, such as `Action.UNCORDON`."""

    remedy: Action

    def __new__(cls, why: str, passes: Mask, remedy: Action) -> "CurableCheck":
        check = super().__new__(cls, why, passes, True)
        check.remedy = remedy
        return check


class TemporaryCheck(CurableCheck):
    """A fixed check that a node will pass again by itself. Its remedy is to wait."""

    until: float
    """When it will; zero if that is not known."""

    def __new__(cls, why: str, passes: Mask, remedy: Action, until: float = 0) -> "TemporaryCheck":
        check = tuple.__new__(cls, (why, passes, True))
        check.remedy, check.until = remedy, until
        return check


@runtime_checkable
class ShapeFilter(Protocol):
    def check_shape(self, shape: Shape, rows: Rows) -> Iterable[Check]:
        """Each entry may depend only on that node and what is on it: results are cached."""


@runtime_checkable
class ShapeScorer(Protocol):
    def score_shape(self, shape: Shape, rows: Rows) -> Scores | float | None:
        """Higher is better. Cached like `check_shape`. A float is for every row; None, nothing."""


@runtime_checkable
class PodFilter(Protocol):
    """For conditions that depend on the very pod, or on other nodes. Never cached."""

    def concerns(self, member: PodInfo) -> bool:
        """Whether `check_pod` has anything to say. Must be quick."""

    def check_pod(self, member: PodInfo) -> Iterable[Check]:
        """Over every row."""


@runtime_checkable
class Blocker(Protocol):
    def blocks(self, member: PodInfo) -> Wait | None:
        """Why a pod that its filter refuses can go nowhere until some other object changes."""


@runtime_checkable
class QueueFilter(Protocol):
    def check_queue(self, queue: QueueNode) -> Iterable[Check]:
        """Over every row. It may depend only on Queue and Node objects."""


@runtime_checkable
class PodScorer(Protocol):
    def score_pod(self, member: PodInfo, feasible: Mask) -> Scores | None:
        """Over every row. Return None quickly when there is nothing to prefer."""


@runtime_checkable
class CardPolicy(Protocol):
    def score_cards(self, shape: Shape, ask: ContainerRequest, row: int) -> Sequence[float]:
        """A score for each GPU of a node. A container takes the best that fit.

        Only the policy that `deviceshare.SchedulePolicy` names is asked.
        """


@runtime_checkable
class Tracker(Protocol):
    def track(self, member: PodInfo, sign: int) -> None:
        """A pod came onto `member.row` (+1) or is going off it (-1), in trials too."""


@runtime_checkable
class Learner(Protocol):
    def learn(self, member: PodInfo) -> None:
        """A pod was seen for the first time."""


@runtime_checkable
class Watcher(Protocol):
    def changed(self, resource: Resource[Any], old: Object | None, new: Object | None) -> bool:
        """A watched object changed. Returns whether waiting work should be tried again."""


@runtime_checkable
class Preparer(Protocol):
    def prepare(self, member: PodInfo) -> Iterable[Patch]:
        """The pod's placement is final. Returns what must be written before its bind."""


Settle = Callable[[Sequence[PodInfo], Mask | None], bool]
"""Places all these pods within the mask, or none of them, and says which."""
Cost = Callable[[], Rank]
"""The cost of evicting, or waiting for, the pods that `settle` has removed so far."""


@runtime_checkable
class Arranger(Protocol):
    """Keeps a group's pods within some set of nodes that it chooses."""

    def arrange(
        self, group: PodGroupInfo, batch: Sequence[PodInfo], settle: Settle, cost: Cost | None
    ) -> bool:
        """Place the whole batch through `settle`, or leave no trace.

        `cost` is given when `settle` may remove other pods to free resources.
        """

    def obstacle(
        self, group: PodGroupInfo, batch: Sequence[PodInfo], settle: Settle
    ) -> Wait | None:
        """Why a batch that would fit unarranged cannot be arranged."""


@runtime_checkable
class GroupOrder(Protocol):
    def rank_group(self, group: PodGroupInfo) -> Rank: ...


@runtime_checkable
class PodOrder(Protocol):
    def rank_pod(self, member: PodInfo) -> Rank: ...


@runtime_checkable
class QueueOrder(Protocol):
    def rank_queue(self, queue: QueueNode) -> Rank:
        """Among its siblings."""


@runtime_checkable
class Shares(Protocol):
    reclaim_levels: int
    """How many of a victim's ancestors must be over their share, besides its own queue."""

    def divide(self, parent: QueueNode, available: Amounts) -> None:
        """Set `deserved` for each child."""


@runtime_checkable
class Limit(Protocol):
    def refusal(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Wait | None:
        """Why the batch may not stay where a trial has just put it."""


@runtime_checkable
class NodeLimit(PodFilter, Protocol):
    """For a `PodFilter` that keeps pods off nodes where a limit is reached, to say so."""

    def limit_reached(
        self,
        group: PodGroupInfo,
        batch: Sequence[PodInfo],
        slots_if_empty: Callable[[PodInfo], Ints],
        place: Callable[[], bool],
    ) -> Wait | None:
        """Why a batch that found no nodes is held back by the limit, if it is.

        It is called in a trial, in which `place` puts the batch on nodes if it fits.
        """


@runtime_checkable
class Patience(Protocol):
    def patience(self, group: PodGroupInfo) -> float | None:
        """How long the group may wait before resources are reserved for it."""


@runtime_checkable
class Headroom(Protocol):
    def headroom(self) -> Amounts:
        """How much more than is free may be admitted."""


@runtime_checkable
class VictimGuard(Protocol):
    def spares(self, victims: Sequence[PodInfo]) -> bool:
        """Whether these pods may not be evicted, on top of those that the trial has removed."""


@runtime_checkable
class Cooldown(VictimGuard, Protocol):
    """For a `VictimGuard` whose protection ends with time, so that a reason can say when."""

    def protected_until(self, member: PodInfo) -> float: ...

    def last_end(self) -> float:
        """When the last protection ends, of those for which `spares` has been true."""


@runtime_checkable
class PreemptionRule(Protocol):
    """Narrows preemption within a queue. It has no say in reclaim."""

    def may_preempt(self, batch: Sequence[PodInfo]) -> bool:
        """The batch is empty for a group that has no pods yet."""

    def may_be_preempted(self, group: PodGroupInfo, victims: Sequence[PodInfo]) -> bool:
        """These pods of that group, on top of those that the trial has removed."""


Destinations = Callable[[PodInfo, Sequence[PodInfo]], Mask]
"""The nodes to which a pod may move, given the pods that move with it and have their new `row`."""


class Remover(Protocol):
    """What `shuffle` does for a plugin. A pod goes only together with those that need it.

    `cause` is for the pod's owner, and follows `because`.
    """

    moves_left: int

    def evict(self, pods: Sequence[PodInfo], most: int | None, cause: str) -> None:
        """Evict the first of one group's pods that may go: `most` in all, or else only one."""

    def move(self, member: PodInfo, to: Destinations, cause: str) -> dict[PodInfo, int]:
        """Returns the pods that move, if any, each with its old row. Its `row` is the new one."""


@runtime_checkable
class Shuffler(Protocol):
    def next_round(self) -> float | None:
        """Called at the start and at each round. It must be later than now; None is for never."""

    def shuffle(self, remover: Remover) -> None:
        """Name the pods that should leave their nodes. It is called in a trial."""


@runtime_checkable
class Historian(Protocol):
    """For a plugin whose knowledge must outlast the process."""

    def record(self) -> Json | None:
        """Called after each step. Returns what to store, or None if that has not changed."""

    def recall(self, record: Json) -> None: ...


@runtime_checkable
class Approver(Protocol):
    """For a plugin whose consent may take time. It emits `ApprovalDue` to be asked again."""

    def objection(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Wait | None:
        """Why the batch may not be placed; with no batch, why the group may not be admitted.

        The group is tried again when the plugin emits `GroupChanged`.
        """

    def approval(self, group: PodGroupInfo, pods: Sequence[PodInfo]) -> bool | Wait:
        """Whether placed pods may be bound. A `Wait` keeps their places until that is known.

        After a refusal they are placed again, so a filter or an objection must have changed.
        """

    def settled(self, pods: Sequence[PodInfo], bound: bool) -> None:
        """These placed pods are being bound, or else give up their places."""


@runtime_checkable
class EvictionApprover(Protocol):
    """For a plugin whose consent to an eviction may take time, and depends on who evicts."""

    def consents(
        self, group: PodGroupInfo, places: Mapping[PodInfo, int], victims: Sequence[PodInfo]
    ) -> bool:
        """Whether the group may now evict, to put its pods on these rows.

        If not, it plans again when the plugin emits `GroupChanged`.
        """

    def spares_from(self, group: PodGroupInfo, victim: PodInfo) -> bool: ...

    def remark(self, group: PodGroupInfo) -> str:
        """A sentence for the group's reason, if the plugin keeps it from evicting."""

    def pins(self, member: PodInfo) -> bool:
        """Whether a running pod may not be moved to another node."""


@runtime_checkable
class Caller(Protocol):
    """For a plugin that needs answers from a server. Scheduling goes on while it waits for them."""

    def calls(self) -> Iterable[Call]:
        """Called after each step. `cluster.step_at` makes sure of a step at some time."""

    def replied(self, call: Call, reply: Reply) -> None:
        """Called once for each call, between attempts."""


@runtime_checkable
class Warmup(Protocol):
    def is_warming_up(self) -> bool:
        """No group is tried while this holds, so it must end soon, and with a step."""


# Hints are optional. They spare the engine attempts that a filter or an arranger would refuse.
# A hint must never rule out a placement that the plugin would allow.


@runtime_checkable
class NodeHint(Protocol):
    def hint_nodes(self, shape: Shape) -> Mask:
        """The nodes that such pods could ever use. An entry may depend only on that Node object.

        If it depends on more, call `cluster.verdict_changed` for each node whose entry changes.
        """


@runtime_checkable
class SpreadHint(Protocol):
    def hint_one_per_node(self, pods: Sequence[PodInfo]) -> Mask | None:
        """The nodes that can take at most one of these pods, which all have one shape."""


@runtime_checkable
class DomainHint(Protocol):
    def hint_domains(self, group: PodGroupInfo) -> Ints | None:
        """If the group's pods must stay within one set of nodes: for each node, that set's number.

        Zero is for a node in no set. It may depend only on Nodes and on watched objects, and on
        the group's `networkTopology`.
        """
