"""Restricts queues to labelled groups of nodes, and limits their use of each group."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache

import msgspec
import numpy as np

from pyroclast.api import queue as api
from pyroclast.api.core import Node
from pyroclast.api.quantity import (
    Amounts,
    QuantityError,
    ResourceList,
    add_amounts,
    amounts,
)
from pyroclast.api.queue import NODE_GROUP_LIMITS
from pyroclast.api.references import Ref
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait
from scheduler.arrays import Ints, Mask, Scores
from scheduler.config.arguments import Arguments
from scheduler.engine.protocols import Check, CurableCheck, Plugin
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.nodes import NodeMemo
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.services import Lasting
from scheduler.engine.state.work import PodGroupInfo, PodInfo, path_of, total

NODE_GROUP = "volcano.sh/nodegroup-name"
_NONE = api.NodeGroups()


class NodeGroups(Plugin):
    """Keeps a queue's pods on the node groups in its `spec.affinity`.

    A node's group is its label `volcano.sh/nodegroup-name`. Groups in `nodeGroupAffinity` score 100
    if required, plus 50 if preferred. Groups in `nodeGroupAntiAffinity` score -1 if preferred, and
    are never used if required. Unlisted groups are not used either. The queue's annotation
    `volcano.sh/nodegroup-resource-limits`, such as `{"a100": {"cpu": "64"}}`, limits its use of a
    group. With the switch `enableHierarchy`, a queue without affinity inherits its nearest
    ancestor's.

    Arguments:
        strict: Whether a queue without affinity runs nowhere. If false, it uses the nodes that are
            in no group.
        enablePreferredOrder: Gives earlier entries of the preferred list a higher score.
    """

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        self._affinities = Affinities(cluster, arguments)

    def parts(self) -> Iterable[object]:
        return self._affinities, Limits(self.cluster)


def _node_group(node: Node | None) -> str | None:
    return node.metadata.labels.get(NODE_GROUP) if node else None


class _Rule:
    """One queue's affinity, as a filter and a score for nodes."""

    def __init__(self, affinity: api.QueueAffinity, *, strict: bool, ordered: bool) -> None:
        wanted = affinity.node_group_affinity or _NONE
        avoided = affinity.node_group_anti_affinity or _NONE
        self.scores: dict[str | None, float] = dict.fromkeys(wanted.required, 100)
        for index, name in enumerate(preferred := dict.fromkeys(wanted.preferred)):
            fraction = 1 - index / len(preferred) if ordered else 1
            self.scores[name] = self.scores.get(name, 0) + 50 * fraction
        self.scores.update(dict.fromkeys(avoided.preferred, -1))
        if not (self.scores or avoided.required or strict):
            self.scores[None] = 0
        for name in avoided.required:
            self.scores.pop(name, None)
        self.key = tuple(self.scores.items())
        self.indifferent = len(set(self.scores.values())) < 2

    def allows(self, node: Node) -> bool:
        return _node_group(node) in self.scores

    def score(self, node: Node) -> float:
        return self.scores.get(_node_group(node), 0)


class Affinities:
    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        self._cluster = cluster
        self._strict = arguments.flag("strict", True)
        self._ordered = arguments.flag("enablePreferredOrder", False)
        self._inherited = arguments.switch("Hierarchy", False)
        self._masks = NodeMemo(cluster.nodes)
        self._scores = NodeMemo(cluster.nodes, np.float64)
        self._rules: dict[str, tuple[api.QueueAffinity | None, _Rule]] = {}

    def check_queue(self, queue: QueueNode) -> Iterator[Check]:
        rule = self._rule(queue.path)
        allowed = self._masks.column(rule.key, rule.allows)
        yield CurableCheck("outside its queue's node groups", allowed, Action.ALLOW_NODE_GROUPS)

    def score_pod(self, member: PodInfo, feasible: Mask) -> Scores | None:
        rule = self._rule(path_of(member.group) if member.group else [])
        return None if rule.indifferent else self._scores.column(rule.key, rule.score)

    def _rule(self, path: list[QueueNode]) -> _Rule:
        for node in path if self._inherited else path[:1]:
            if node.queue and node.queue.spec.affinity:
                return self._compiled(node.name, node.queue.spec.affinity)
        return self._compiled("", None)

    def _compiled(self, name: str, affinity: api.QueueAffinity | None) -> _Rule:
        known = self._rules.get(name)
        if known is None or known[0] is not affinity:
            if len(self._rules) > len(self._cluster.queues.by_name):
                self._rules.clear()
            written = affinity or api.QueueAffinity()
            rule = _Rule(written, strict=self._strict, ordered=self._ordered)
            known = self._rules[name] = affinity, rule
        return known[1]


@lru_cache(maxsize=1024)
def _read_limits(text: str) -> dict[str, Amounts] | None:
    try:
        written = msgspec.json.decode(text, type=dict[str, ResourceList])
        return {name: amounts(resources) for name, resources in written.items()}
    except (msgspec.DecodeError, QuantityError):
        return None


def _queue_limits(
    group: PodGroupInfo | None,
) -> Iterator[tuple[QueueNode, dict[str, Amounts] | None]]:
    """The limits set by the group's queue and its ancestors. None for unreadable ones."""
    for node in path_of(group) if group else ():
        if node.queue and (text := node.queue.metadata.annotations.get(NODE_GROUP_LIMITS)):
            yield node, _read_limits(text)


class Limits:
    """The filter steers pods to node groups with quota left; `refusal` checks the exact charge."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._masks = NodeMemo(cluster.nodes)
        self._entries: dict[PodInfo, tuple[QueueNode | None, str]] = {}
        self._used: defaultdict[str, dict[QueueNode | None, Amounts]] = defaultdict(dict)
        self._services: dict[PodInfo, None] = {}
        self._queues_checked_at = 0.0
        self._lifted = False
        """Whether the filter is off, while it is found out what would fit without it."""

    def track(self, member: PodInfo, sign: int) -> None:
        if sign < 0:
            self._add_usage(member, -1)
            self._entries.pop(member, None)
            self._services.pop(member, None)
        elif member.group and (name := _node_group(self._cluster.nodes.objects[member.row])):
            self._entries[member] = member.group.queue, name
            self._add_usage(member, 1)
            if member.is_service and not member.leaving:
                self._services[member] = None

    def concerns(self, member: PodInfo) -> bool:
        return not self._lifted and any(limits for _, limits in _queue_limits(member.group))

    def check_pod(self, member: PodInfo) -> Iterator[Check]:
        need = self._cluster.least_charge(member.shape)
        for queue, limits in _queue_limits(member.group):
            for name, limit in (limits or {}).items():
                used = self._usage(queue, name)
                over = [r for r in need if r in limit and used.get(r, 0) + need[r] > limit[r]]
                if over:
                    why = f"in node group {name}, where {self._limited(queue, over[0], limit)}"
                    yield Check(why, self._outside(name), any(need[r] > limit[r] for r in over))

    def refusal(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Wait | None:
        for queue, limits in _queue_limits(group):
            if limits is None:
                summary = f"Queue {queue.name} cannot be used: its annotation {NODE_GROUP_LIMITS} "
                summary += "is not a JSON object of resource lists."
                correct = (Remedy(Action.CORRECT_QUEUE, (Ref("Queue", queue.name),)),)
                return Wait(Cause.QUEUE_UNUSABLE, summary, queue=queue.name, remedies=correct)
            for name, limit in limits.items():
                here = (m for m in batch if m in self._entries and self._entries[m][1] == name)
                used = self._usage(queue, name)
                for resource, need in total(member.charge for member in here).items():
                    if resource in limit and used[resource] > limit[resource]:
                        at, taken = (queue, name, limit), used[resource] - need
                        return self._reached(group, batch, at, resource, taken, need)
        return None

    def limit_reached(
        self,
        group: PodGroupInfo,
        batch: Sequence[PodInfo],
        slots_if_empty: Callable[[PodInfo], Ints],
        place: Callable[[], bool],
    ) -> Wait | None:
        """A limit is the cause if empty nodes would not help, or if it alone is in the way."""
        self._lifted = True
        try:
            samples = {member.shape: member for member in batch}
            counts = Counter(member.shape for member in batch)
            wants = [(samples[s], count, slots_if_empty(samples[s])) for s, count in counts.items()]
            if any(slots.sum() < count for _, count, slots in wants):
                return None
            for counts_others in (False, True):
                if wait := self._unavoidable(group, batch, wants, counts_others=counts_others):
                    return wait
            # It could go to other nodes too. If the limit will stay taken, it waits for those.
            wait = self.refusal(group, batch) if place() else None
            return wait if wait and (wait.ends_by_itself or wait.cause.standing) else None
        finally:
            self._lifted = False

    def _unavoidable(
        self,
        group: PodGroupInfo,
        batch: Sequence[PodInfo],
        wants: list[tuple[PodInfo, int, Ints]],
        *,
        counts_others: bool,
    ) -> Wait | None:
        """The first limit that is passed by the pods which could go to no other node group."""
        limits = [
            (queue, name, limit)
            for queue, by_name in _queue_limits(group)
            for name, limit in (by_name or {}).items()
        ]
        needs: defaultdict[str, Amounts] = defaultdict(dict)
        for member, count, slots in wants:
            charge = self._cluster.least_charge(member.shape)
            inside = {name: int(slots[~self._outside(name)].sum()) for _, name, _ in limits}
            allowed = dict(inside)
            for queue, name, limit in limits:
                used = self._usage(queue, name) if counts_others else {}
                fit = (
                    (limit[r] - used.get(r, 0)) // v for r, v in charge.items() if v and r in limit
                )
                allowed[name] = max(0, min([allowed[name], *fit]))
            lacking = count - (int(slots.sum()) - sum(inside.values()) + sum(allowed.values()))
            for name, most in inside.items():
                add_amounts(needs[name], charge, max(0, min(most, allowed[name] + lacking)))
        for queue, name, limit in limits:
            used = self._usage(queue, name)
            for resource, need in needs[name].items():
                taken = used.get(resource, 0)
                if need and need + taken * counts_others > limit.get(resource, math.inf):
                    at = queue, name, limit
                    return self._reached(group, (), at, resource, taken, need, ever=counts_others)
        return None

    def _reached(
        self,
        group: PodGroupInfo,
        placed: Sequence[PodInfo],
        at: tuple[QueueNode, str, Amounts],
        resource: str,
        taken: int,
        need: int,
        *,
        ever: bool = True,
    ) -> Wait:
        """`ever` is whether the limit could be enough, once other work has ended."""
        (queue, name, limit), unit = at, self._cluster.measure(resource)
        ref, short = Ref("Queue", queue.name), taken + need - limit[resource]
        more = " more" if gangs.is_ready(group, without=placed) else ""
        summary = f"In node group {name}, {self._limited(queue, resource, limit)}"
        summary += f"; {unit.state(taken, 'taken')}" if ever else ""
        summary += f", and it needs {unit.bare(need)}{more} there."
        higher = unit.remedy(
            Action.RAISE_NODE_GROUP_LIMIT, taken + need, Ref("NodeGroup", name), ref
        )
        cause = Cause.QUEUE_LIMIT if ever else Cause.OVER_CAPABILITY
        remedies = (Remedy(Action.WAIT_IN_QUEUE, (ref,)), higher) if ever else (higher,)
        wait = Wait(cause, summary, "", queue.name, resource, short, remedies=remedies)
        services = (
            (member, member.charge.get(resource, 0))
            for member in self._services
            if self._entries[member][1] == name
            and member.group
            and queue in path_of(member.group)
            and member not in placed
        )
        return Lasting(resource, services).correct(wait, group, taken) if ever else wait

    def _limited(self, queue: QueueNode, resource: str, limit: Amounts) -> str:
        amount = self._cluster.measure(resource).of(limit[resource])
        return f"queue {queue.name} is limited to {amount}"

    def _outside(self, name: str) -> Mask:
        return self._masks.column(name, lambda node: _node_group(node) != name)

    def _usage(self, queue: QueueNode, name: str) -> Amounts:
        if self._queues_checked_at != self._cluster.now:
            self._follow_queue_changes()
        leaves = self._used[name].items()
        return total(used for leaf, used in leaves if leaf and queue in leaf.path)

    def _follow_queue_changes(self) -> None:
        """Move usage to the right queue: a PodGroup's queue can change while its pods run."""
        self._queues_checked_at = self._cluster.now
        entries = self._entries.items()
        for member in [m for m, (queue, _) in entries if m.group and m.group.queue is not queue]:
            self.track(member, -1)
            self.track(member, 1)

    def _add_usage(self, member: PodInfo, sign: int) -> None:
        if member in self._entries:
            queue, name = self._entries[member]
            used = self._used[name].setdefault(queue, {})
            add_amounts(used, member.charge, sign)
            if not any(used.values()):
                del self._used[name][queue]
