"""Queues' limits and shares, applied to one group's next pods."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

from pyroclast.api.quantity import Amounts, add_amounts, format_amount
from pyroclast.api.queue import QueueState
from pyroclast.api.waits import Cause, Wait
from scheduler.engine.cluster import Cluster
from scheduler.engine.profile import Profile
from scheduler.engine.queues import QueueNode
from scheduler.engine.work import Group, Member, Rank, excess


def path_of(group: Group) -> list[QueueNode]:
    return group.queue.path if group.queue else []


class Quota:
    def __init__(self, cluster: Cluster, profile: Profile) -> None:
        self._cluster = cluster
        self._profile = profile
        self._settings = profile.settings
        self.shares_stale = True
        self.divisions = 0

    def growth(self, group: Group, batch: Sequence[Member]) -> Amounts:
        """The least by which placing the batch, or a gang yet to come, adds to the charge."""
        if not batch:
            return excess(group.charge_with({}, group.min_member, group.min_member), group.charge)
        more: Amounts = {}
        for shape, count in Counter(member.shape for member in batch).items():
            add_amounts(more, self._cluster.least_charge(shape), count)
        return excess(group.charge_with(more, len(batch), len(batch)), group.charge)

    def barred(self, group: Group, *, repairing: bool = False) -> Wait | None:
        """Why the group's queue takes none of it, whatever its size."""
        if group.queue is None or group.queue.queue is None:
            name = group.queue.name if group.queue else ""
            return _unusable(name, "it does not exist", "create the queue, or name another.")
        for node in group.queue.path:
            if node.problem:
                return _unusable(node.name, node.problem, "an administrator must correct it.")
            if node.queue and not node.queue.allows_namespace(group.namespace):
                why = f"it is not open to namespace {group.namespace}"
                return _unusable(node.name, why, "name another queue, or ask for access.")
            if node.queue and node.queue.state != QueueState.OPEN and not repairing:
                summary = f"Queue {node.name} is closed, and starts no more work."
                advice = f"open it (vcctl queue operate -a open -n {node.name}), or use another."
                return Wait(Cause.QUEUE_CLOSED, summary, advice, queue=node.name)
        if any(child.queue for child in group.queue.children):
            why = "it has child queues, and only a queue without any runs work"
            return _unusable(group.queue.name, why, "name one of its children.")
        return None

    def over_limit(self, group: Group, more: Amounts, *, expecting: bool = False) -> Wait | None:
        """The first limit that `more` would pass, in the resources that it names.

        With `expecting`, groups that were just admitted count as if they were running.
        """
        for depth, node in enumerate(path := path_of(group)):
            for resource, limit in self._limits(node).items():
                if resource in more:
                    used = node.charged.get(resource, 0) + node.held.get(resource, 0)
                    used += node.expected.get(resource, 0) if expecting else 0
                    used += self._guaranteed_to_others(path[: depth + 1], resource)
                    if used + more[resource] > limit:
                        return _over_limit(group, node, resource, used, more[resource], limit)
        return None

    def overdrawn(self, group: Group, batch: Sequence[Member], before: Amounts) -> Wait | None:
        """Why a batch that a trial has placed may not stay. `before` is the earlier charge."""
        grown = dict.fromkeys(excess(group.charge, before), 0)
        refusal = self.over_limit(group, grown) or self._over_cluster(group, grown)
        for limit in self._profile.limits:
            refusal = refusal or limit.refusal(group, batch)
        return refusal

    def borrows(self, nodes: Iterable[QueueNode], more: Amounts, *, expecting: bool = True) -> bool:
        """Whether `more` would take one of these queues past its share.

        With `expecting`, groups that were just admitted count as if they were running.
        """
        self.divide()
        return any(
            _committed(node, resource, expecting) + value > node.deserved[resource]
            for node in nodes
            for resource, value in more.items()
            if resource in node.deserved
        )

    def over_share(self, node: QueueNode, resources: Iterable[str]) -> bool:
        """Whether the queue keeps more than its share of one of these, or has a share of none."""
        self.divide()
        shared = [resource for resource in resources if resource in node.deserved]
        return not shared or any(
            node.charged.get(name, 0) - node.leaving.get(name, 0) > node.deserved[name]
            for name in shared
        )

    def rank_queue(self, leaf: QueueNode) -> Rank:
        """Queues compare where their paths from the root part."""
        self.divide()
        orders = self._profile.queue_orders
        return tuple(
            (-node.priority, *(order.rank_queue(node) for order in orders))
            for node in reversed(leaf.path[:-1])
        )

    def divide(self) -> None:
        """Work the shares out again, if demand or capacity has changed."""
        if not self.shares_stale:
            return
        self.shares_stale = False
        self.divisions += 1
        root = self._cluster.queues.root
        offered = self._cluster.capacity()
        for shares in self._profile.shares[:1]:
            pending = [(root, {r: min(v, root.capability.get(r, v)) for r, v in offered.items()})]
            while pending:
                parent, available = pending.pop()
                shares.divide(parent, available)
                pending += [(child, child.deserved) for child in parent.children if child.children]

    def _limits(self, node: QueueNode) -> Amounts:
        if not self._settings.strict_shares:
            return node.capability
        self.divide()
        shares = {r: min(v, node.capability.get(r, v)) for r, v in node.deserved.items()}
        return node.capability | shares

    def _guaranteed_to_others(self, path: list[QueueNode], resource: str) -> int:
        """Idle guarantees are lent only when they can be taken back."""
        if self._settings.reclaim or resource not in self._cluster.queues.guaranteed:
            return 0
        return sum(
            sibling.unused_guarantee(resource)
            for node, parent in pairwise(path)
            for sibling in parent.children
            if sibling is not node
        )

    def _over_cluster(self, group: Group, grown: Amounts) -> Wait | None:
        """All charges together must fit, or the room promised to one gang would go to another."""
        cluster = self._cluster
        for resource in grown:
            guaranteed = self._guaranteed_to_others(path_of(group), resource)
            own = group.queue.guarantee.get(resource, 0) if group.queue else 0
            if guaranteed and group.queue and group.queue.charged.get(resource, 0) <= own:
                guaranteed = 0
            promised = cluster.queues.root.surplus.get(resource, 0)
            promised += cluster.promised.get(resource, 0)
            if promised + guaranteed and resource in cluster.capacity():
                short = promised + guaranteed - cluster.free().get(resource, 0)
                if short > 0:
                    return self._promised(group, resource, short, guaranteed)
        return None

    def _promised(self, group: Group, resource: str, short: int, guaranteed: int) -> Wait:
        need = group.charge[resource]
        capacity = self._cluster.capacity()[resource]
        needs = f"With its minResources it needs {format_amount(resource, need)} {resource}"
        if need > capacity:
            summary = f"{needs}, and all nodes together have {format_amount(resource, capacity)}."
            advice = "lower minResources, or add nodes."
            return Wait(Cause.NEVER_FITS, summary, advice, resource=resource, short_by=short)
        owed = "other queues' guarantees" if guaranteed else "running groups' minResources"
        summary = f"{needs}, which is {format_amount(resource, short)} more than {owed} leave free."
        advice = "wait for other work to end, or add nodes."
        return Wait(Cause.PROMISED, summary, advice, resource=resource, short_by=short)


def _committed(node: QueueNode, resource: str, expecting: bool) -> int:
    totals = (node.charged, node.coming, node.expected if expecting else {})
    return sum(each.get(resource, 0) for each in totals) - node.leaving.get(resource, 0)


def _unusable(queue: str, why: str, advice: str) -> Wait:
    return Wait(Cause.QUEUE_UNUSABLE, f"Queue {queue} cannot be used: {why}.", advice, queue=queue)


def _over_limit(
    group: Group, node: QueueNode, resource: str, used: int, more: int, limit: int
) -> Wait:
    own = group.charge.get(resource, 0)
    capped = limit == node.capability.get(resource)
    shown = {"limit": limit, "need": own + more, "others": used - own}
    text = {name: format_amount(resource, value) for name, value in shown.items()}
    summary = f"Queue {node.name} is limited to {text['limit']} {resource}"
    summary += "" if capped else " by its share"
    if capped and own + more > limit:
        cause, summary = Cause.OVER_CAPABILITY, f"{summary}, and it needs {text['need']}."
        advice = f"ask for less, use another queue, or raise the capability of {node.name}."
    else:
        cause = Cause.QUEUE_LIMIT
        summary += f"; {text['others']} is taken, and it needs {text['need']}."
        advice = f"wait for work in {node.name} to end, or raise that queue's limit."
    short = used + more - limit
    return Wait(cause, summary, advice, queue=node.name, resource=resource, short_by=short)
