"""Queues' limits and shares, applied to one group's next pods."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pyroclast.api.quantity import Amounts, add_amounts
from pyroclast.api.queue import QueueState
from pyroclast.api.remedies import Action
from pyroclast.api.waits import Cause, Wait
from scheduler.engine.gpu_needs import GpuNeeds, least_of
from scheduler.engine.profile import Profile
from scheduler.engine.quota import refusals
from scheduler.engine.quota.guarantees import Guarantees
from scheduler.engine.quota.policy_limits import PolicyLimits
from scheduler.engine.quota.shares import QueueShares
from scheduler.engine.quota.ungated import UngatedPods
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import GroupChanged, QuotaFreed
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodGroupInfo, PodInfo, excess, path_of, total

KEPT_FOR = 120.0
"""How long resources kept for pods that do not exist may keep another queue below its share."""


class _Use(NamedTuple):
    """One resource under one limit."""

    resource: str
    taken: int
    kept: int
    """For other queues' guarantees."""
    added: int
    limit: int


class Quota:
    def __init__(self, cluster: Cluster, profile: Profile, gpus: GpuNeeds) -> None:
        self._cluster = cluster
        self._profile = profile
        self._settings = profile.settings
        self.guarantees = Guarantees(cluster, profile)
        self.shares = QueueShares(cluster, profile)
        self.ungated = UngatedPods(cluster, profile.settings, gpus)
        self.policy = PolicyLimits(gpus, self.ungated)

    def growth(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Amounts:
        """The least that the batch adds to the group's charge. An empty batch means its minimum."""
        shapes: Mapping[Shape, int] = Counter(member.shape for member in batch) if batch else {}
        if batch:
            more = self._cluster.least_total(shapes)
            for shared in self._shared_charges(shapes):
                add_amounts(more, excess(shared, more))
            charge = group.charge_with(more, len(batch), len(batch))
        else:
            charge = group.charge_with({}, group.min_member, group.min_member)
        if group.gpu_models is not None:
            gpus = least_of(self.policy.gpus.of_batch(group, batch))
            for shape in shapes:
                add_amounts(gpus, excess(self.policy.gpus.of_next(group, shape).least, gpus))
            add_amounts(charge, gpus)
        return excess(charge, group.charge)

    def _shared_charges(self, shapes: Iterable[Shape]) -> Iterator[Amounts]:
        for shape in shapes:
            for kind in shape.devices:
                if choosing := self._cluster.choosing.get(kind):
                    yield choosing.least_shared_charge(shape.devices[kind])

    def refusal(
        self,
        group: PodGroupInfo,
        batch: Sequence[PodInfo],
        growth: Amounts,
        *,
        expecting: bool = False,
    ) -> Wait | None:
        """The limit that the batch would pass wherever it went, given its `growth`."""
        wait = self.over_limit(group, growth, expecting=expecting, batch=batch)
        if not group.gpu_models or (wait and wait.cause.standing):
            return wait
        by_models = self.policy.over_all_models(group, batch, expecting=expecting)
        return by_models if by_models and (by_models.cause.standing or not wait) else wait

    def barred(self, group: PodGroupInfo, *, repairing: bool = False) -> Wait | None:
        """Why the group's queue refuses it, whatever its size."""
        if group.queue is None or group.queue.queue is None:
            name = group.queue.name if group.queue else ""
            return refusals.unusable(name, "it does not exist", Action.CREATE_QUEUE)
        for node in group.queue.path:
            if node.problem:
                return refusals.unusable(node.name, node.problem, Action.CORRECT_QUEUE)
            if node.queue and not node.queue.allows_namespace(group.namespace):
                why = f"it is not open to namespace {group.namespace}"
                return refusals.unusable(node.name, why, Action.ALLOW_NAMESPACE)
            if node.queue and node.queue.state != QueueState.OPEN and not repairing:
                return refusals.closed(node.name)
        if any(child.queue for child in group.queue.children):
            why = "it has child queues, and only a queue without any runs work"
            return refusals.unusable(group.queue.name, why, Action.USE_CHILD_QUEUE)
        return None if repairing else group.refusal

    def over_limit(
        self,
        group: PodGroupInfo,
        more: Amounts,
        *,
        expecting: bool = False,
        placed: Amounts | None = None,
        batch: Sequence[PodInfo] = (),
    ) -> Wait | None:
        """A limit that `more` would pass, in the resources that it names.

        With `expecting`, groups that were just admitted count as if they were running. `placed` is
        what an open trial has already added to the group's charge, by placing `batch`.
        """
        wait = self.over_capability(group, more, expecting=expecting, placed=placed, batch=batch)
        if not group.accounts:
            return wait
        waits = [
            *self.policy.refusals(group, more, expecting=expecting, placed=placed, batch=batch)
        ]
        waits += [wait] if wait else []
        return max(waits, key=lambda each: each.cause.standing, default=None)

    def over_capability(
        self,
        group: PodGroupInfo,
        more: Amounts,
        *,
        expecting: bool = False,
        placed: Amounts | None = None,
        batch: Sequence[PodInfo] = (),
    ) -> Wait | None:
        """The same for the first such capability or strict share."""
        for depth, node in enumerate(path := path_of(group)):
            for resource, limit in self.limits(node).items():
                if (added := more.get(resource)) is not None:
                    used = node.charged.get(resource, 0) + node.held.get(resource, 0)
                    used += node.expected.get(resource, 0) if expecting else 0
                    used -= self._yielded_surplus(group, node, resource, placed or {})
                    used += (ungated := self.ungated.kept(node, resource, group, batch))
                    kept = 0
                    if (cap := node.capability.get(resource)) is not None:
                        kept = self.guarantees.kept_from(group, path[: depth + 1], resource, added)
                        if kept and used + kept + added > cap:
                            limit = cap
                        else:
                            kept = 0
                    if used + kept + added > limit:
                        tried = placed.get(resource, 0) if placed else 0
                        use = _Use(resource, used - tried, kept, added + tried, limit)
                        wait = self._over_limit(group, node, use, tried, batch if placed else ())
                        return refusals.with_ungated(wait, self._cluster.measure(resource), ungated)
        return None

    def overdrawn(
        self, group: PodGroupInfo, batch: Sequence[PodInfo], before: Amounts
    ) -> Wait | None:
        """Why a batch placed in a trial is over a limit. `before` is the group's earlier charge."""
        grown = excess(group.charge, before)
        refusal = (
            self.over_limit(group, dict.fromkeys(grown, 0), placed=grown, batch=batch)
            or self._over_cluster(group, grown)
            or self._pods_over_capability(group, batch, grown)
        )
        for limit in self._profile.limits:
            refusal = refusal or limit.refusal(group, batch)
        return refusal

    def allows_reserved(self, group: PodGroupInfo, growth: Amounts) -> bool:
        """Whether it is certain that no limit forbids `growth`, which is already reserved."""
        return not (
            self._profile.limits
            or self.over_limit(group, dict.fromkeys(growth, 0))
            or self._over_cluster(group, growth)
        )

    def review(self, group: PodGroupInfo) -> None:
        """Call this when the group has changed."""
        self.guarantees.review(group)
        self.time_missing_pods(group)

    def time_missing_pods(self, group: PodGroupInfo) -> None:
        """After `KEPT_FOR`, let other queues use what is kept for the group's missing pods."""
        cluster = self._cluster
        if not group.ready:
            group.overdue, group.overdue_at = False, None
        elif not group.overdue and (group.posted.get("surplus") or group.later):
            if group.overdue_at is None:
                group.overdue_at = min(member.started for member in group.counted()) + KEPT_FOR
            if cluster.now < group.overdue_at:
                cluster.timers.set(GroupChanged(group), group.overdue_at)
            elif group.queue:
                group.overdue = True
                cluster.recharge(group)
                cluster.emit(QuotaFreed(group.queue))

    def note_refusal(self, group: PodGroupInfo, refusal: Wait) -> None:
        """If the group waits only for other queues' missing pods, retry it after `KEPT_FOR`."""
        queues, now = self._cluster.queues, self._cluster.now
        if refusal.cause not in (Cause.PROMISED, Cause.QUEUE_LIMIT) or group.queue is None:
            return
        node = queues.by_name.get(refusal.queue, queues.root)
        if excess(node.surplus, group.queue.surplus).get(refusal.resource, 0) >= refusal.short_by:
            since = group.held_back_since = group.held_back_since or now
            if now < since + KEPT_FOR:
                self._cluster.timers.set(GroupChanged(group), since + KEPT_FOR)

    def limits(self, node: QueueNode) -> Amounts:
        """Its capability and, with strict shares, its share."""
        if not self._settings.strict_shares:
            return node.capability
        shares = {r: min(v, node.capability.get(r, v)) for r, v in node.deserved.items()}
        return node.capability | shares

    def left_for_new_work(self) -> Amounts:
        """How much of the cluster more groups may be admitted to. It can be negative."""
        left, root = dict(self._cluster.free()), self._cluster.queues.root
        for each in self._profile.headrooms:
            add_amounts(left, each.headroom())
        for taken in (root.surplus, root.expected):
            add_amounts(left, taken, -1)
        return left

    def _yielded_surplus(
        self, group: PodGroupInfo, node: QueueNode, resource: str, placed: Amounts
    ) -> int:
        """How much the group may use of what `node` keeps for other queues' missing pods."""
        if (own := group.queue) is None or not node.surplus.get(resource):
            return 0
        since = group.held_back_since
        if since is not None and self._cluster.now >= since + KEPT_FOR:
            yielded = node.surplus[resource] - own.surplus.get(resource, 0)
        else:
            yielded = node.overdue.get(resource, 0) - own.overdue.get(resource, 0)
        below = yielded and self.shares.below_share(group, resource, placed.get(resource, 0))
        return yielded if below else 0

    def _over_cluster(self, group: PodGroupInfo, grown: Amounts) -> Wait | None:
        """All charges together must fit, or one gang's `minResources` would go to another."""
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
        need, capacity = group.charge.get(resource, 0), self._cluster.capacity()[resource]
        return refusals.promised(self._cluster.measure(resource), need, capacity, short, guaranteed)

    def _pods_over_capability(
        self, group: PodGroupInfo, batch: Sequence[PodInfo], grown: Amounts
    ) -> Wait | None:
        """Check actual pods too: quota kept for them may since have gone to another queue."""
        for node in path_of(group):
            for resource, limit in node.capability.items():
                used = node.charged.get(resource, 0) - node.surplus.get(resource, 0)
                if used > limit and (added := total(m.charge for m in batch).get(resource)):
                    use = _Use(resource, used - added, 0, added, limit)
                    return self._over_limit(group, node, use, grown.get(resource, 0), batch)
        return None

    def _over_limit(
        self, group: PodGroupInfo, node: QueueNode, use: _Use, tried: int, batch: Sequence[PodInfo]
    ) -> Wait:
        """A gang's minimum must fit as a whole. Its further pods take turns with its other pods."""
        further = group.ready > len(batch) and gangs.is_ready(group, without=batch)
        own = 0 if further else min(group.charge.get(use.resource, 0) - tried, use.taken)
        return refusals.over_limit(
            node.name,
            self._cluster.measure(use.resource),
            use.limit,
            use.taken - own,
            use.kept,
            use.added + own,
            capped=use.limit == node.capability.get(use.resource),
            further=further,
        )
