"""Checks the advice to wait. It is wrong where what is in the way will never end."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from pyroclast.api.references import Ref
from pyroclast.api.remedies import Action
from pyroclast.api.requests import quota_usage
from pyroclast.api.waits import Cause, Wait
from pyroclast.api.wording import is_whole_gpus
from scheduler.arrays import Ints
from scheduler.engine.actions.planning.node_search import LARGE_BATCH, UnfinishedError
from scheduler.engine.actions.planning.plans import Plans
from scheduler.engine.actions.planning.victims import Loss
from scheduler.engine.actions.reserve import Reserve
from scheduler.engine.explain.services import Services
from scheduler.engine.gpu_needs import could_allow
from scheduler.engine.placement.node_checks import ChecksOf
from scheduler.engine.placement.placer import Placer
from scheduler.engine.quota.policy_limits import left_of, refusing_account
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.state import gangs
from scheduler.engine.state.accounts import Account
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.naming import pod_ref
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.services import Lasting, behind_services
from scheduler.engine.state.work import RUNNING_JOBS, PodGroupInfo, PodInfo, Rank, path_of

_SHAPES_EXAMINED = 4
_PLANS_KEPT = 1024
_NAMESPACES_KEPT_FOR = 5.0
_QUEUE_LIMITS = (Action.RAISE_CAPABILITY, Action.RAISE_SHARE)


@dataclass
class Endless:
    cluster: Cluster
    placer: Placer
    quota: Quota
    reservations: Reservations
    reserve: Reserve
    plans: Plans
    services: Services
    _planned: dict[Hashable, list[PodInfo] | None] = field(default_factory=dict)
    """The services that a kind of batch needs gone; None if not even that would do."""
    _lasting: dict[tuple[QueueNode | Account | None, str], Lasting] = field(default_factory=dict)
    _version: object = None
    _namespaces: dict[tuple[str, str], Lasting] = field(default_factory=dict)
    _namespaces_as_of: float = 0.0

    def for_limit(
        self, group: PodGroupInfo, batch: Sequence[PodInfo], wait: Wait, *, asked: bool
    ) -> Wait:
        """For a refusal that compares totals: a queue's, a namespace's or the cluster's."""
        if not (wait.short_by > 0 and wait.remedies and wait.ends_by_itself):
            return wait
        cluster, resource = self.cluster, wait.resource
        self._refresh()
        if wait.cause is Cause.NAMESPACE_QUOTA:
            raised = next(r for r in wait.remedies if r.action is Action.RAISE_RESOURCE_QUOTA)
            lasting = self._in_namespace(group.namespace, resource, asked=asked)
            return lasting.correct(wait, group, raised.amount - group.min_resources[resource])
        if any(each.action in _QUEUE_LIMITS for each in wait.remedies):
            if (queue := cluster.queues.by_name.get(wait.queue)) is None:
                return wait
            taken = queue.charged.get(resource, 0) + queue.held.get(resource, 0)
            lasting, limit = self._under(queue, resource), queue.capability.get(resource)
        elif wait.cause in (Cause.PROMISED, Cause.IN_LINE):
            queue, capacity = cluster.queues.root, cluster.capacity().get(resource, 0)
            if wait.cause is Cause.IN_LINE and group.minimum.get(resource, 0) > capacity:
                return wait
            taken = capacity - cluster.free().get(resource, 0) + queue.surplus.get(resource, 0)
            taken += cluster.promised.get(resource, 0)
            lasting = self._under(None, resource)
            limit = capacity if wait.cause is Cause.PROMISED else None
        else:
            return wait
        if limit is not None and resource in cluster.queues.guaranteed:
            need = self.quota.growth(group, batch).get(resource, 0)
            kept = self.quota.guarantees.always_kept(group, queue, resource, need)
            if kept and need + kept > limit:
                never = "Other queues' guarantees would leave it too little even if all work ended."
                return behind_services(replace(wait, summary=f"{wait.summary} {never}"), ())
        taken += 0 if batch else queue.expected.get(resource, 0)
        if gangs.is_below_minimum(group):  # its own pods wait for the others
            own = (m for m in group.placed.values() if not (m.is_service or m.leaving))
            taken -= sum(member.charge.get(resource, 0) for member in own)
        return lasting.correct(wait, group, taken)

    def for_account(
        self, group: PodGroupInfo, batch: Sequence[PodInfo], wait: Wait, *, may_plan: bool
    ) -> Wait:
        """For a GPU quota or a per-user limit. Another model's quota may do as well."""
        account, resource = refusing_account(group, wait), wait.resource
        if account is None or not wait.ends_by_itself:
            return wait
        self._refresh()
        if wait.remedies[0].action is Action.WAIT_FOR_WORK:  # it waits for other GPUs
            return self._by_a_plan(group, batch, wait, may_plan=may_plan)
        needs = self.quota.policy.gpus.of_batch(group, batch) if is_whole_gpus(resource) else []
        if any(resource not in need.least for need, _ in needs):
            left = left_of(group, lambda each, name: self._in_account(each, name).total)
            if could_allow(left, needs):
                return wait
        taken = account.taken(resource, expecting=not batch)
        if gangs.is_below_minimum(group):
            taken -= group.charge.get(resource, 0)
        return self._in_account(account, resource).correct(wait, group, taken)

    def for_nodes(
        self,
        group: PodGroupInfo,
        batch: Sequence[PodInfo],
        wait: Wait,
        checks: ChecksOf,
        *,
        may_plan: bool,
    ) -> Wait:
        """Counting slots settles it for equal pods without rules. For others it takes a plan."""
        if not (wait.remedies and wait.ends_by_itself) or group in self.reservations.by_group:
            return wait
        self._refresh()
        counts = Counter(member.shape for member in batch)
        for shape, count in counts.most_common(_SHAPES_EXAMINED) if self.services.on_node else ():
            member = next(each for each in batch if each.shape is shape)
            eligible = checks(member).eligible()
            if found := self.services.in_the_way(shape, eligible, count):
                return behind_services(wait, self._refs(found, group))
        may_plan = may_plan and len(batch) <= LARGE_BATCH and self._takes_a_plan(group, batch)
        return self._by_a_plan(group, batch, wait, may_plan=may_plan)

    def _by_a_plan(
        self, group: PodGroupInfo, batch: Sequence[PodInfo], wait: Wait, *, may_plan: bool
    ) -> Wait:
        if len(batch) > LARGE_BATCH or gangs.is_ready(group):
            return wait
        key = group, *batch
        if may_plan and key not in self._planned:
            with suppress(UnfinishedError):
                self._planned[key] = self._plan(group, batch)
        if (needed := self._planned.get(key, [])) is None:
            summary = f"{wait.summary} It would not fit even if all other work ended."
            return behind_services(replace(wait, summary=summary), ())
        return behind_services(wait, self._refs(needed, group)) if needed else wait

    def _refresh(self) -> None:
        version = self.services.refresh(), self.cluster.queues.version
        if version != self._version or len(self._planned) + len(self._lasting) > _PLANS_KEPT:
            self._version, self._planned, self._lasting = version, {}, {}

    def _under(self, queue: QueueNode | None, resource: str) -> Lasting:
        """The services of a queue, or else those of all schedulable nodes."""
        if (queue, resource) not in self._lasting:
            if queue:
                pods = [m for m in self.services if m.group and queue in path_of(m.group)]
            else:
                schedulable = self.cluster.nodes.schedulable.tolist()
                pods = [member for member in self.services if schedulable[member.row]]
            usage = ((m, m.charge.get(resource, resource == RUNNING_JOBS)) for m in pods)
            self._lasting[queue, resource] = Lasting(resource, usage)
        return self._lasting[queue, resource]

    def _in_account(self, account: Account, resource: str) -> Lasting:
        if (account, resource) not in self._lasting:
            pods = (m for m in self.services if m.group and account in m.group.accounts)
            usage = ((m, m.charge.get(resource, resource == RUNNING_JOBS)) for m in pods)
            self._lasting[account, resource] = Lasting(resource, usage)
        return self._lasting[account, resource]

    def _in_namespace(self, namespace: str, resource: str, *, asked: bool) -> Lasting:
        """Pods use a ResourceQuota while they wait, so those that cannot start never free it."""
        cluster = self.cluster
        if cluster.now > self._namespaces_as_of + (0 if asked else _NAMESPACES_KEPT_FOR):
            self._namespaces, self._namespaces_as_of = {}, cluster.now
        if (namespace, resource) not in self._namespaces:
            pods, prefix = list(self.services), f"{namespace}/"
            for group in cluster.pacer.each(cluster.groups.values(), 0.002):
                if group.waiting and group.key.startswith(prefix):
                    stuck = group.wait and not group.wait.ends_by_itself
                    pods += (m for m in group.waiting.values() if stuck or m.is_service)
            own = [member for member in pods if member.pod.metadata.namespace == namespace]
            samples = {member.shape: member.pod for member in own}
            uses = {shape: quota_usage(pod.spec, pod.status) for shape, pod in samples.items()}
            usage = ((member, uses[member.shape].get(resource, 0)) for member in own)
            self._namespaces[namespace, resource] = Lasting(resource, usage)
        return self._namespaces[namespace, resource]

    def _takes_a_plan(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> bool:
        alike = all(self.placer.fit_key(member) is batch[0].shape for member in batch)
        return not alike or self.placer.arranges(group) or group.gpu_models is not None

    def _plan(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> list[PodInfo] | None:
        if self.reserve.fits_eventually(group, batch):
            return []
        everyone = _Everyone(self.cluster, group)
        plan = self.plans.make(group, batch, everyone, self.reservations.every())
        if plan is None:
            return None
        return [m for m in plan.awaited.values() if m.is_service and not m.leaving]

    def _refs(self, services: list[PodInfo], reader: PodGroupInfo) -> list[Ref]:
        """A group's own pods are not in its way."""
        names, others = self.cluster.nodes.names, (m for m in services if m.group is not reader)
        return [pod_ref(member, reader.namespace, names[member.row]) for member in others]


class _Everyone:
    """The pods of all other groups as the `Candidates` of a plan, with services last."""

    independent = True

    def __init__(self, cluster: Cluster, group: PodGroupInfo) -> None:
        self._cluster = cluster
        self._group = group

    def rows_in_order(self) -> Ints:
        return np.array([row for row, pods in self._cluster.on_node.items() if pods], np.int64)

    def in_order(self, queue: QueueNode | None) -> Iterator[PodInfo]:
        placed = (member for member in self._cluster.members.values() if member.row >= 0)
        under = (m for m in placed if queue is None or (m.group and queue in path_of(m.group)))
        yield from sorted(under, key=lambda member: member.is_service)

    def loss(self, member: PodInfo) -> Loss | None:
        return Loss([member]) if member.group is not self._group or member.leaving else None

    def cost(self, losses: Sequence[Loss]) -> Rank:
        return sum(member.is_service for loss in losses for member in loss.members), len(losses)
