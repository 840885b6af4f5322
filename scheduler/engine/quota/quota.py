"""Queues' limits and shares, applied to one group's next pods."""

from collections import Counter
from collections.abc import Iterable, Sequence

from pyroclast.api.quantity import Amounts, add_amounts, format_amount
from pyroclast.api.queue import QueueState
from pyroclast.api.waits import Cause, Wait
from scheduler.engine.profile import Profile
from scheduler.engine.protocols import Shares
from scheduler.engine.quota.guarantees import Guarantees
from scheduler.engine.quota.usable import Usable
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import PodGroupInfo, PodInfo, Rank, excess, total

KEPT_FOR = 120.0
"""How long room kept for pods that do not exist may hold another queue below its share."""
_DIVIDE_AGAIN_AFTER = 5.0


def path_of(group: PodGroupInfo) -> list[QueueNode]:
    return group.queue.path if group.queue else []


class Quota:
    def __init__(self, cluster: Cluster, profile: Profile) -> None:
        self._cluster = cluster
        self._profile = profile
        self._settings = profile.settings
        self.guarantees = Guarantees(cluster, profile)
        self.usable = Usable(cluster, profile)
        self.shares_stale = True
        self.divisions = 0

    def growth(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Amounts:
        """The least by which placing the batch, or a gang yet to come, adds to the charge."""
        if not batch:
            return excess(group.charge_with({}, group.min_member, group.min_member), group.charge)
        more: Amounts = {}
        for shape, count in Counter(member.shape for member in batch).items():
            add_amounts(more, self._cluster.least_charge(shape), count)
        return excess(group.charge_with(more, len(batch), len(batch)), group.charge)

    def barred(self, group: PodGroupInfo, *, repairing: bool = False) -> Wait | None:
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

    def over_limit(
        self,
        group: PodGroupInfo,
        more: Amounts,
        *,
        expecting: bool = False,
        placed: Amounts | None = None,
    ) -> Wait | None:
        """The first limit that `more` would pass, in the resources that it names.

        With `expecting`, groups that were just admitted count as if they were running. `placed` is
        what an open trial has already added to the group's charge.
        """
        for depth, node in enumerate(path := path_of(group)):
            for resource, limit in self._limits(node).items():
                if (added := more.get(resource)) is not None:
                    used = node.charged.get(resource, 0) + node.held.get(resource, 0)
                    used += node.expected.get(resource, 0) if expecting else 0
                    used -= self._yielded_surplus(group, node, resource, placed or {})
                    if (cap := node.capability.get(resource)) is not None:
                        kept = self.guarantees.kept_from(group, path[: depth + 1], resource, added)
                        if kept and used + kept + added > cap:
                            return _over_limit(group, node, resource, used + kept, added, cap)
                    if used + added > limit:
                        return _over_limit(group, node, resource, used, added, limit)
        return None

    def overdrawn(
        self, group: PodGroupInfo, batch: Sequence[PodInfo], before: Amounts
    ) -> Wait | None:
        """Why a batch that a trial has placed may not stay. `before` is the earlier charge."""
        grown = excess(group.charge, before)
        refusal = (
            self.over_limit(group, dict.fromkeys(grown, 0), placed=grown)
            or self._over_cluster(group, grown)
            or _pods_over_capability(group, batch)
        )
        for limit in self._profile.limits:
            refusal = refusal or limit.refusal(group, batch)
        return refusal

    def allows_held(self, group: PodGroupInfo, growth: Amounts) -> bool:
        """Whether it is certain that no limit forbids `growth`, for which room is already held."""
        return not (
            self._profile.limits
            or self.over_limit(group, dict.fromkeys(growth, 0))
            or self._over_cluster(group, growth)
        )

    def note_refusal(self, group: PodGroupInfo, refusal: Wait) -> None:
        """If only other queues' missing pods make the group wait, limit how long they may."""
        queues, now = self._cluster.queues, self._cluster.now
        if refusal.cause not in (Cause.PROMISED, Cause.QUEUE_LIMIT) or group.queue is None:
            return
        node = queues.by_name.get(refusal.queue, queues.root)
        if excess(node.surplus, group.queue.surplus).get(refusal.resource, 0) >= refusal.short_by:
            since = group.held_back_since = group.held_back_since or now
            if now < since + KEPT_FOR:
                self._cluster.retry_at(since + KEPT_FOR)

    def below_share(self, group: PodGroupInfo, resource: str, placed: int = 0) -> bool:
        """Whether the group's queue has less than its share, not counting what was just placed."""
        self.divide()
        if (queue := group.queue) is None or resource not in queue.deserved:
            return True
        return _committed(queue, resource, expecting=False) - placed < queue.deserved[resource]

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
        return not shared or any(node.staying(name) > node.deserved[name] for name in shared)

    def rank_queue(self, leaf: QueueNode) -> Rank:
        """Queues compare where their paths from the root part."""
        self.divide()
        return tuple((-node.priority, self._rank(node)) for node in reversed(leaf.path[:-1]))

    def divide(self) -> None:
        """Work the shares out again, if demand or capacity has changed."""
        if not self.shares_stale:
            return
        self.shares_stale = False
        self.divisions += 1
        for shares in self._profile.shares[:1]:
            before = {queue: queue.deserved for queue in self._cluster.queues.by_name.values()}
            try:
                self._divide(shares)
            except Exception as error:
                for queue, deserved in before.items():
                    queue.deserved = deserved
                self._cluster.report(None, error)
                self._cluster.retry_at(self._cluster.now + _DIVIDE_AGAIN_AFTER)

    def _divide(self, shares: Shares) -> None:
        root = self._cluster.queues.root
        usable = self.usable.amounts()
        pending = [(root, {r: min(v, root.capability.get(r, v)) for r, v in usable.items()})]
        while pending:
            parent, available = pending.pop()
            shares.divide(parent, available)
            pending += [(child, child.deserved) for child in parent.children if child.children]

    def _rank(self, node: QueueNode) -> Rank:
        """A queue that a plugin fails to rank goes after its siblings."""
        try:
            return False, *(order.rank_queue(node) for order in self._profile.queue_orders)
        except Exception as error:
            self._cluster.report(None, error)
            return (True,)

    def _limits(self, node: QueueNode) -> Amounts:
        if not self._settings.strict_shares:
            return node.capability
        self.divide()
        shares = {r: min(v, node.capability.get(r, v)) for r, v in node.deserved.items()}
        return node.capability | shares

    def _yielded_surplus(
        self, group: PodGroupInfo, node: QueueNode, resource: str, placed: Amounts
    ) -> int:
        """How much of the room kept under `node` for other queues' missing pods it may use."""
        if (own := group.queue) is None or not node.surplus.get(resource):
            return 0
        since = group.held_back_since
        if since is not None and self._cluster.now >= since + KEPT_FOR:
            yielded = node.surplus[resource] - own.surplus.get(resource, 0)
        else:
            yielded = node.overdue.get(resource, 0) - own.overdue.get(resource, 0)
        below = yielded and self.below_share(group, resource, placed.get(resource, 0))
        return yielded if below else 0

    def _over_cluster(self, group: PodGroupInfo, grown: Amounts) -> Wait | None:
        """All charges together must fit, or the room promised to one gang would go to another."""
        cluster, root = self._cluster, self._cluster.queues.root
        for resource in grown:
            guaranteed = self.guarantees.kept_from(group, path_of(group), resource, 0)
            promised = root.surplus.get(resource, 0) + cluster.promised.get(resource, 0)
            promised -= self._yielded_surplus(group, root, resource, grown)
            if promised + guaranteed and resource in cluster.capacity():
                short = promised + guaranteed - cluster.free().get(resource, 0)
                if short > 0:
                    return self._promised(group, resource, short, guaranteed)
        return None

    def _promised(self, group: PodGroupInfo, resource: str, short: int, guaranteed: int) -> Wait:
        need = group.charge.get(resource, 0)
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


def _pods_over_capability(group: PodGroupInfo, batch: Sequence[PodInfo]) -> Wait | None:
    """Room that was kept for the group's pods may since have been yielded to another queue."""
    for node in path_of(group):
        for resource, limit in node.capability.items():
            used = node.charged.get(resource, 0) - node.surplus.get(resource, 0)
            if used > limit and total(member.charge for member in batch).get(resource):
                return _over_limit(group, node, resource, used, 0, limit)
    return None


def _committed(node: QueueNode, resource: str, expecting: bool) -> int:
    expected = node.expected.get(resource, 0) if expecting else 0
    return node.staying(resource) + node.coming.get(resource, 0) + expected


def _unusable(queue: str, why: str, advice: str) -> Wait:
    return Wait(Cause.QUEUE_UNUSABLE, f"Queue {queue} cannot be used: {why}.", advice, queue=queue)


def _over_limit(
    group: PodGroupInfo, node: QueueNode, resource: str, used: int, more: int, limit: int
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
