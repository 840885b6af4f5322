"""The queue tree, with running totals at every ancestor."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from pyroclast.api import names
from pyroclast.api.policy import NO_POLICY, NO_RULES, InForce, Policy, in_force, read_policy
from pyroclast.api.quantity import Amounts, QuantityError, add_amounts, amounts
from pyroclast.api.queue import MAX_RUNNING_JOBS, Queue
from pyroclast.api.wording import is_whole_gpus
from scheduler.devices.shared_out import PHYSICAL
from scheduler.engine.state.accounts import Accounts
from scheduler.engine.state.work import RUNNING_JOBS, PodGroupInfo, total

Total = Literal[
    "charged", "surplus", "overdue", "protected", "leaving", "asking", "expected", "coming"
]
_DEEPEST = 64


@dataclass(eq=False, slots=True)
class QueueNode:
    """A queue, or a placeholder for one that a group names but that does not exist."""

    name: str
    queue: Queue | None = None
    capability: Amounts = field(default_factory=dict)
    guarantee: Amounts = field(default_factory=dict)
    stated_share: Amounts = field(default_factory=dict)
    """Its `spec.deserved`."""
    policy: Policy = NO_POLICY
    rules: InForce = NO_RULES
    """What its policy and those of its ancestors say together."""
    problem: str = ""
    """What is wrong with its own settings, or with its place in the tree."""
    path: list[QueueNode] = field(default_factory=list)
    """Itself, then its ancestors up to the root."""
    children: list[QueueNode] = field(default_factory=list)
    deserved: Amounts = field(default_factory=dict)
    """Its share now. A resource that is missing is not shared out."""

    charged: Amounts = field(default_factory=dict)
    """What counts against its limits: its groups' pods, and their `surplus`."""
    surplus: Amounts = field(default_factory=dict)
    """The part of ready gangs' `minResources` that their pods do not use."""
    overdue: Amounts = field(default_factory=dict)
    """The part of the surplus that other queues may now use if they are below their share."""
    protected: Amounts = field(default_factory=dict)
    """The charge of its groups that cannot be evicted."""
    leaving: Amounts = field(default_factory=dict)
    """The part of the charge that terminating pods are about to give back."""
    asking: Amounts = field(default_factory=dict)
    """The requests of its waiting groups."""
    expected: Amounts = field(default_factory=dict)
    """What groups that were just admitted will ask for once their pods exist."""
    coming: Amounts = field(default_factory=dict)
    """Pipelined: what groups that have evicted will be charged once their victims are gone."""
    held: Amounts = field(default_factory=dict)
    """The quota that reservations keep."""

    multi_node_start: float = 0.0
    """When a gang of several nodes last started in it."""

    groups: dict[PodGroupInfo, None] = field(default_factory=dict)
    """The groups in this queue itself, not in its descendants."""
    running: dict[PodGroupInfo, None] = field(default_factory=dict)
    """Those of them that have pods on nodes."""

    @property
    def priority(self) -> int:
        return self.queue.spec.priority if self.queue else 0

    @property
    def weight(self) -> int:
        return max(1, self.queue.spec.weight) if self.queue else 1

    @property
    def reclaimable(self) -> bool:
        return self.queue is None or self.queue.spec.reclaimable

    @property
    def fifo(self) -> bool:
        return self.queue is not None and self.queue.spec.dequeue_strategy == "fifo"

    def stated(self) -> set[str]:
        """The resources that it or an ancestor has a limit, a guarantee or a stated share of."""
        return {r for q in self.path for r in (*q.capability, *q.guarantee, *q.stated_share)}

    def allocated(self) -> Amounts:
        """What its pods use, not counting terminating pods."""
        result = dict(self.charged)
        add_amounts(result, self.surplus, -1)
        add_amounts(result, self.leaving, -1)
        return {name: value for name, value in result.items() if value and is_requested(name)}

    def taken(self) -> Amounts:
        """Its charge, with what the groups that were just admitted will add."""
        return total((self.charged, self.expected))

    def staying(self, resource: str) -> int:
        """Its charge, less what terminating pods are about to give back."""
        return self.charged.get(resource, 0) - self.leaving.get(resource, 0)

    def demand(self, resource: str) -> int:
        return self.staying(resource) + self.asking.get(resource, 0)

    def subtree(self) -> Iterator[QueueNode]:
        """Itself and all its descendants."""
        yield self
        for child in self.children:
            yield from child.subtree()

    def unused_guarantee(self, resource: str) -> int:
        own = self.guarantee.get(resource, 0) - self.charged.get(resource, 0)
        return max(own, sum(child.unused_guarantee(resource) for child in self.children))


class QueueTree:
    def __init__(self) -> None:
        self.root = QueueNode(names.ROOT_QUEUE)
        self.root.path = [self.root]
        self.by_name = {names.ROOT_QUEUE: self.root}
        self.guaranteed: set[str] = set()
        """The resources of which some queue has a guarantee."""
        self.accounts = Accounts()
        self.readers: list[Callable[[Amounts], Amounts]] = []
        """Each may rename or leave out some of the resources that a Queue states."""
        self.version = 0
        """Goes up whenever the tree is linked again."""
        self._edited: dict[QueueNode, None] = {}
        self._followers: list[dict[QueueNode, None]] = []
        self._share_followers: list[dict[QueueNode, None]] = []

    @property
    def stale(self) -> bool:
        """Whether `relink` is due."""
        return bool(self._edited)

    def follow(self, *, shares_too: bool = True) -> dict[QueueNode, None]:
        """A set to which each queue is added when its totals change. Its reader empties it."""
        changed: dict[QueueNode, None] = {}
        self._followers.append(changed)
        if shares_too:
            self._share_followers.append(changed)
        return changed

    def touch(self, queue: QueueNode) -> None:
        """Tell the followers that the totals of this queue and its ancestors have changed."""
        for changed in self._followers:
            for node in queue.path:
                changed[node] = None

    def shares_changed(self, queues: list[QueueNode]) -> None:
        for changed in self._share_followers:
            changed.update(dict.fromkeys(queues))

    def named(self, name: str) -> QueueNode:
        if name not in self.by_name:
            node = self.by_name[name] = QueueNode(name)
            node.path = [node, self.root]
            self._edited[node] = None
        return self.by_name[name]

    def update(self, name: str, queue: Queue | None) -> None:
        """A change of the counts or of `allocated` alone needs no relinking."""
        node = self.named(name)
        if _settings_of(node.queue) != _settings_of(queue):
            self._edited[node] = None
        node.queue = queue

    def post(self, group: PodGroupInfo, which: Total, values: Amounts) -> None:
        """Set what the group adds to one total of its queue and of each ancestor."""
        old = group.posted.get(which, {})
        if old != values:
            group.posted[which] = values
            if queue := group.queue:
                change = dict(values)
                add_amounts(change, old, -1)
                for node in queue.path:
                    add_amounts(getattr(node, which), change)
                self.touch(queue)
                if group.accounts:
                    self.accounts.post(group, which, change)

    def set_running(self, group: PodGroupInfo) -> None:
        """List the group among its queue's running groups if it has pods on nodes."""
        if group.queue and group.placed:
            group.queue.running[group] = None
        elif group.queue:
            group.queue.running.pop(group, None)

    def move(self, group: PodGroupInfo, queue: QueueNode | None) -> None:
        if queue is (old := group.queue):
            return
        if old:
            _count(group, old.path, -1)
            del old.groups[group]
            old.running.pop(group, None)
            self.touch(old)
        group.queue = queue
        if queue:
            _count(group, queue.path, 1)
            queue.groups[group] = None
            self.set_running(group)
            self.touch(queue)
        elif group.accounts:
            self.accounts.link(group)

    def relink(self) -> list[QueueNode]:
        """Work out the tree's shape and limits again. Returns the queues that this affects."""
        self.by_name = {
            name: node
            for name, node in self.by_name.items()
            if node.queue or node.groups or node is self.root
        }
        before = {node: (node.path, _usability(node)) for node in self.by_name.values()}
        for node in before:
            node.children = []
            node.problem = _read_limits(node)
            for read in self.readers:
                node.capability, node.guarantee = read(node.capability), read(node.guarantee)
                node.stated_share = read(node.stated_share)
            self.accounts.read_limits(node)
        for node in sorted(before, key=lambda each: each.name):
            self._link(node)
            node.rules = in_force([each.policy for each in node.path])
        for node, (path, _) in before.items():
            for group in node.groups if path != node.path else ():
                _count(group, path, -1)
                _count(group, node.path, 1)
        self.guaranteed = {name for node in before for name in node.guarantee}
        self.version += 1
        edited, self._edited = self._edited, {}
        differs = {node for node, old in before.items() if old != (node.path, _usability(node))}
        differs = differs - {self.root} | edited.keys()
        return [node for node in before if not differs.isdisjoint(node.path)]

    def _link(self, node: QueueNode) -> None:
        """A queue with a missing or circular parent goes under the root, marked as unusable."""
        path = [node]
        while path[-1] is not self.root:
            queue = path[-1].queue
            parent = self.by_name.get(queue.parent or "") if queue else self.root
            if parent is None or (parent.queue is None and parent is not self.root):
                node.problem = f"its ancestor {queue.parent if queue else ''} does not exist"
            elif parent in path or len(path) > _DEEPEST:
                node.problem = "its parents form a loop, or too long a chain"
            else:
                path.append(parent)
                continue
            path = [node, self.root]
        node.path = path
        if node is not self.root:
            path[1].children.append(node)


def is_requested(resource: str) -> bool:
    """Whether pods ask for it, unlike what is counted only for a limit or a share."""
    unnamed = is_whole_gpus(resource) or resource.startswith(PHYSICAL)
    return resource != RUNNING_JOBS and not unnamed


def _count(group: PodGroupInfo, path: list[QueueNode], sign: int) -> None:
    for node in path:
        for which, values in group.posted.items():
            add_amounts(getattr(node, which), values, sign)


def _usability(node: QueueNode) -> tuple[str, bool]:
    """What decides whether a queue can run work, besides its own settings."""
    return node.problem, any(child.queue for child in node.children)


def _settings_of(queue: Queue | None) -> object:
    return queue and (queue.spec, queue.metadata.annotations, queue.state)


def _read_limits(node: QueueNode) -> str:
    """Returns what is wrong with them."""
    node.capability, node.guarantee, node.stated_share = {}, {}, {}
    node.policy = NO_POLICY
    if node.queue is None:
        return ""
    node.policy, unreadable = read_policy(node.queue.metadata.annotations)
    spec = node.queue.spec
    try:
        node.capability = amounts(spec.capability)
        node.guarantee = amounts(spec.guarantee.resource if spec.guarantee else {})
        node.stated_share = amounts(spec.deserved)
    except QuantityError as error:
        return f"its resources cannot be read ({error})"
    for unset in ("cpu", "memory"):  # Volcano reads a zero for these two as no limit
        if node.capability.get(unset) == 0:
            del node.capability[unset]
    if (text := node.queue.metadata.annotations.get(MAX_RUNNING_JOBS)) is not None:
        if not (text.isascii() and text.isdecimal() and len(text) < 12):
            return f"its annotation {MAX_RUNNING_JOBS} is not a whole number"
        node.capability[RUNNING_JOBS] = int(text)
    return next((f"its annotation {key} cannot be read ({why})" for key, why in unreadable), "")
