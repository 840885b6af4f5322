"""Decides when a PodGroup becomes Inqueue, so that its controller may create pods."""

from collections.abc import Iterator

from pyroclast.api import names
from pyroclast.api.core import RESOURCE_QUOTAS, ResourceQuota
from pyroclast.api.measures import Measure
from pyroclast.api.quantity import Amounts, QuantityError, add_amounts, amounts
from pyroclast.api.references import Ref
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait
from scheduler.engine.actions.takeover import Takeover
from scheduler.engine.profile import Settings
from scheduler.engine.queueing import hints
from scheduler.engine.queueing.slots.slices import SliceSlots
from scheduler.engine.queueing.waiting import WaitingLines
from scheduler.engine.quota.expected import ExpectedGroups
from scheduler.engine.quota.quota import Quota
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import is_requested
from scheduler.engine.state.work import Change, Failure, PodGroupInfo

IN_LINE = Remedy(Action.WAIT_TURN), Remedy(Action.RAISE_PRIORITY)
_NO_SLOTS = Failure(
    Wait(
        Cause.IN_LINE,
        "The cluster is full: too few nodes have room on their GPUs for its pods.",
        remedies=IN_LINE,
    ),
    cured_by=hints.CLUSTER_FULL,
)


class Enqueue:
    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        quota: Quota,
        expected: ExpectedGroups,
        lines: WaitingLines,
        takeover: Takeover,
        slices: SliceSlots,
    ) -> None:
        self.slices = slices
        self._cluster = cluster
        self._settings = settings
        self._quota = quota
        self._expected = expected
        self._lines = lines
        self._takeover = takeover

    def refusal(self, group: PodGroupInfo) -> Failure | None:
        """Why the group may not be admitted now."""
        if failure := self.behind_in_fifo(group, placing=False):
            return failure
        if wait := self._quota.barred(group) or self._over_namespace_quota(group):
            return Failure(wait)
        if not self._settings.enqueue:
            return None
        need = self._quota.growth(group, ())
        usable = self._takeover.for_admission(group, need)
        with self._cluster.trial():
            for each in usable:
                each.apply_in_trial(self._cluster, -1)
            if wait := self._quota.refusal(group, (), need, expecting=True):
                return Failure(wait)
            if not group.minimum or group.for_new_nodes:
                return None
            if failure := self._behind_equivalents(group):
                return failure
            # The first few are admitted even if the cluster is full, so that their pods exist.
            # They can then start at once, and an autoscaler can see them.
            if self.is_near_front(group):
                return None
            if failure := self.shortage(need):
                return failure
        return None if self.slices.are_enough(group, usable) else _NO_SLOTS

    def is_near_front(self, group: PodGroupInfo) -> bool:
        return self._lines.is_near_front(group)

    def behind_in_fifo(self, group: PodGroupInfo, *, placing: bool) -> Failure | None:
        if not (group.queue and self._lines.fifo_blocker(group, placing=placing)):
            return None
        summary = f"Queue {group.queue.name} is first in, first out, and the first has not started."
        return _in_line(summary, Change.LINE)

    def must_yield(self, group: PodGroupInfo, need: Amounts) -> Failure | None:
        """Refuse the group if free resources should go to admitted groups that rank above it.

        Those groups' pods are still being created, so they could not take the resources yet.
        """
        own, expected, shares = group.queue, self._expected, self._quota.shares
        if own is None or not expected.by_queue:
            return None
        in_queue: Amounts = {}
        for priority, theirs in expected.by_queue.get(own, {}).items():
            add_amounts(in_queue, theirs, priority > group.priority)
        ahead = dict(in_queue)
        # Expected groups of its own queue that rank behind it must not make it a borrower.
        together = {name: value + in_queue.get(name, 0) for name, value in need.items()}
        borrows = shares.borrows(own.path, together, expecting=False)
        for queue in expected.by_queue:
            if queue and queue is not own:
                goes_first = queue.priority > own.priority or (
                    borrows and expected.has_share_left(queue)
                )
                if goes_first and not shares.over_share(queue, need):
                    add_amounts(ahead, queue.expected)
        if not any(ahead.values()):
            return None
        free = self._cluster.free()
        crowded = any(ahead.get(r) and v + ahead[r] > free[r] for r, v in need.items() if r in free)
        if crowded or self._quota.over_capability(group, together):
            summary = "Jobs ahead of it were just admitted, and get the free resources first."
            return _in_line(summary, hints.YIELDING)
        return None

    def _behind_equivalents(self, group: PodGroupInfo) -> Failure | None:
        """Once a group has not fitted, or created no pods, admit only a few equivalent ones."""
        stuck = self._lines.unplaced[group.kind]
        if not stuck and not self._lines.podless[group.kind]:
            return None
        # Without a template hash, equal minResources say nothing of where the pods can go.
        alike = group.podgroup and names.TEMPLATE_HASH in group.podgroup.metadata.annotations
        waiting = self._expected.by_kind[group.kind] + (len(stuck) if alike else 0)
        if waiting < self._settings.first_in_line:
            return None
        if stuck and stuck[0].wait and stuck[0].hopeless and alike:
            return Failure(stuck[0].wait, cured_by=Change.LINE)
        some = "1 equal job is" if waiting == 1 else f"{waiting} equal jobs are"
        summary = f"{some} admitted ahead of it, and yet to start."
        return _in_line(summary, Change.LINE)

    def shortage(self, need: Amounts) -> Failure | None:
        """What there is too little of for new work, if anything."""
        available = self._quota.left_for_new_work()
        for resource, value in need.items():
            if is_requested(resource) and value > max(0, left := available.get(resource, 0)):
                unit = self._cluster.measure(resource)
                summary = f"The cluster is full: it needs {unit.of(value)}, and "
                summary += f"{unit.state(left, 'left')} for new work."
                wait = Wait(
                    Cause.IN_LINE, summary, "", "", resource, value - left, remedies=IN_LINE
                )
                return Failure(wait, cured_by=hints.CLUSTER_FULL)
        return None

    def _quotas(self, namespace: str) -> Iterator[ResourceQuota]:
        for quota in self._cluster.objects(RESOURCE_QUOTAS).values():
            scoped = quota.spec.scopes or quota.spec.scope_selector
            if quota.metadata.namespace == namespace and not scoped:
                yield quota

    def _over_namespace_quota(self, group: PodGroupInfo) -> Wait | None:
        """Pending pods do use a ResourceQuota, so half-created gangs could jam a namespace."""
        if len(group.members) >= group.min_member:
            return None
        return self.namespace_refusal(group.namespace, group.min_resources)

    def namespace_refusal(self, namespace: str, needs: Amounts) -> Wait | None:
        """The ResourceQuota that further pods with these needs would pass."""
        for quota in self._quotas(namespace):
            try:
                hard, used = amounts(quota.status.hard), amounts(quota.status.used)
            except QuantityError:
                continue
            for other in self._expected.creating.get(namespace, ()):
                add_amounts(used, other.min_resources)
            for resource, limit in hard.items():
                need, taken = needs.get(resource, 0), used.get(resource, 0)
                if need and taken + need > limit:
                    unit = self._cluster.measure(resource)
                    return _over_namespace_quota(quota.metadata.name, unit, need, taken, limit)
        return None


def _in_line(summary: str, cured_by: Change) -> Failure:
    return Failure(Wait(Cause.IN_LINE, summary, remedies=IN_LINE), cured_by=cured_by)


def _over_namespace_quota(name: str, unit: Measure, need: int, taken: int, limit: int) -> Wait:
    of_limits = " in limits" if unit.resource.startswith("limits.") else ""
    summary = f"ResourceQuota {name} allows {unit.of(limit)}{of_limits}; "
    summary += f"{unit.state(taken, 'taken')}, and the whole gang needs {unit.bare(need)}."
    first = (
        (Remedy(Action.WAIT_IN_NAMESPACE),)
        if need <= limit
        else unit.at_most(Action.ASK_LESS, limit)
    )
    higher = unit.remedy(Action.RAISE_RESOURCE_QUOTA, taken + need, Ref("ResourceQuota", name))
    return Wait(
        Cause.NAMESPACE_QUOTA,
        summary,
        resource=unit.resource,
        short_by=taken + need - limit,
        remedies=(*first, higher),
    )
