"""Leave to create pods.

Admission holds nothing. A group that was just admitted is *expected*: it counts against what is
free for the moment that its pods take to appear. Once it has been tried, or has shown no pods in
time, it stops counting, so no admitted group can stall those behind it.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

from pyroclast.api import names
from pyroclast.api.core import RESOURCE_QUOTAS, ResourceQuota
from pyroclast.api.quantity import Amounts, QuantityError, add_amounts, amounts, format_amount
from pyroclast.api.waits import Cause, Wait
from scheduler.engine import faults
from scheduler.engine.profile import Profile
from scheduler.engine.queueing.lines import Lines
from scheduler.engine.quota.quota import Quota
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.timers import Timers
from scheduler.engine.state.work import RUNNING_JOBS, PodGroupInfo

_QUOTA_LAG = 1.0
"""How long a ResourceQuota's `used` may trail the pods that we have seen."""


class Enqueue:
    def __init__(self, cluster: Cluster, profile: Profile, quota: Quota) -> None:
        self.line = Lines()
        """By queue: every group that wants to start."""
        self.outside = Lines()
        """By kind: those of them that have neither leave nor enough pods."""
        self.inside = Lines()
        """By queue: those that have leave, and could start if there were room."""
        self.tried = Lines()
        """By kind: those that have leave and pods, and did not fit."""
        self.expected: dict[PodGroupInfo, float] = {}
        """Until when each group that was just admitted counts."""
        self.yielded = False
        """Whether some group has stood back for an expected one, and must be woken for it."""
        self.timers: Timers[PodGroupInfo] = Timers()
        self._cluster = cluster
        self._profile = profile
        self._settings = profile.settings
        self._quota = quota
        self._expected_kinds: Counter[Hashable] = Counter()
        self._expected_in: defaultdict[QueueNode | None, dict[int, Amounts]] = defaultdict(dict)
        self._counted: dict[PodGroupInfo, tuple[Hashable, QueueNode | None, int, Amounts]] = {}
        self._absent = Lines()
        self._creating: defaultdict[str, dict[PodGroupInfo, float]] = defaultdict(dict)

    def file(self, group: PodGroupInfo, *, unstarted: bool, has_pods: bool) -> None:
        """Put the group in the lines that its state calls for."""
        rank = faults.rank_group(self._cluster, self._profile, group) if unstarted else ()
        absent = unstarted and group.admitted and not has_pods and group not in self.expected
        wants = unstarted and not absent
        inside = wants and group.admitted
        self._absent.set(group, group.kind if absent and not group.has_run else None, rank)
        self.line.set(group, group.queue if wants else None, rank)
        self.outside.set(group, group.kind if wants and not inside and not has_pods else None, rank)
        inside &= group.wait is None or group.wait.cause is not Cause.SCHEDULER_ERROR
        self.inside.set(group, group.queue if inside and not group.hopeless else None, rank)
        tried = inside and has_pods and group not in self.expected
        self.tried.set(group, group.kind if tried else None, rank)

    def refusal(self, group: PodGroupInfo) -> Wait | None:
        """Why the group may not be admitted now."""
        if wait := self._quota.barred(group) or self._namespace_refusal(group):
            return wait
        if not self._settings.enqueue:
            return None
        need = self._quota.growth(group, ())
        if wait := self._quota.over_limit(group, need, expecting=True):
            return wait
        if not group.minimum:
            return None
        return self._behind_its_kind(group) or self._behind_in_line(group, need)

    def among_first(self, group: PodGroupInfo) -> bool:
        """Whether only a few admitted groups that could start are ahead of it in its queue."""
        ahead = self.inside[group.queue].ahead_of(
            faults.rank_group(self._cluster, self._profile, group)
        )
        return ahead < self._settings.first_in_line

    def admit(self, group: PodGroupInfo, *, has_pods: bool) -> None:
        group.admitted = True
        if not has_pods:
            self.expect(group)

    def expect(self, group: PodGroupInfo) -> None:
        """Count the group for a while longer, as its pods are on their way."""
        self.expected[group] = until = self._cluster.now + self._settings.pod_arrival
        self._creating[group.namespace][group] = until
        self.timers.set(group, until)
        if group not in self._counted:
            need = self._quota.growth(group, ())
            self._counted[group] = (group.kind, group.queue, group.priority, need)
            self._count(group, 1)

    def stop_expecting(self, group: PodGroupInfo) -> bool:
        if self.expected.pop(group, None) is None:
            return False
        self._count(group, -1)
        del self._counted[group]
        self._creating[group.namespace][group] = until = self._cluster.now + _QUOTA_LAG
        self.timers.set(group, until)
        return True

    def expired(self) -> Iterator[PodGroupInfo]:
        """The groups that stop counting now, against the cluster or against a ResourceQuota."""
        now = self._cluster.now
        for group in list(self.timers.expired(now)):
            creating = self._creating[group.namespace]
            if creating[group] > now:
                self.timers.set(group, creating[group])
            elif self.stop_expecting(group):
                yield group
            else:
                del creating[group]
                if not creating:
                    del self._creating[group.namespace]
                if next(self._quotas(group.namespace), None):
                    yield group

    def must_yield(self, group: PodGroupInfo, need: Amounts) -> Wait | None:
        """Whether the room belongs to more deserving groups whose pods are about to appear."""
        own = group.queue
        if own is None or not self._expected_in:
            return None
        in_queue: Amounts = {}
        for priority, expected in self._expected_in.get(own, {}).items():
            add_amounts(in_queue, expected, priority > group.priority)
        ahead = dict(in_queue)
        borrows = self._quota.borrows(own.path, need)
        for queue in self._expected_in:
            if queue and queue is not own:
                senior = queue.priority > own.priority or (borrows and self._has_share_left(queue))
                if senior and not self._quota.over_share(queue, need):
                    add_amounts(ahead, queue.expected)
        if not any(ahead.values()):
            return None
        together = {name: value + in_queue.get(name, 0) for name, value in need.items()}
        free = self._cluster.free()
        crowded = any(ahead.get(r) and v + ahead[r] > free[r] for r, v in need.items() if r in free)
        if crowded or self._quota.over_limit(group, together):
            return _in_line("Groups that come before it were just admitted and get the room first.")
        return None

    def held_by_fifo(self, group: PodGroupInfo, *, placing: bool) -> Wait | None:
        """In a `fifo` queue only the first may start, and leave is given in order."""
        ahead = self.line.ahead_of(group, group.queue)
        if not (ahead and group.queue and group.queue.fifo):
            return None
        if not placing and self.line[group.queue][ahead - 1].admitted:
            return None
        first = self.line[group.queue][0]
        summary = f"Queue {group.queue.name} is first in, first out, and the first has not started."
        return _in_line(summary + _of(first, group, "That one"))

    def behind_first_of_kind(self, group: PodGroupInfo) -> Wait | None:
        """The wait of a group that is not looked at, since one just like it is ahead."""
        first = self.outside.first(group.kind)
        if first is None or first is group or first.wait is None:
            return None
        if first.wait.cause.standing or first.wait.cause is Cause.IN_LINE:
            return first.wait
        summary = "It stands behind a group of the same size." + _of(first, group, "That one")
        return Wait(Cause.IN_LINE, summary, first.wait.advice)

    def _has_share_left(self, queue: QueueNode) -> bool:
        """Enough for an average one of its expected groups."""
        groups = max(1, queue.expected.get(RUNNING_JOBS, 0))
        one = {name: value // groups for name, value in queue.expected.items() if value}
        return not self._quota.borrows([queue], one, expecting=False)

    def _count(self, group: PodGroupInfo, sign: int) -> None:
        kind, queue, priority, need = self._counted[group]
        self._cluster.queues.post(group, "expected", need if sign > 0 else {})
        self._expected_kinds[kind] += sign
        if not self._expected_kinds[kind]:
            del self._expected_kinds[kind]
        by_priority = self._expected_in[queue]
        add_amounts(by_priority.setdefault(priority, {}), need, sign)
        if not any(by_priority[priority].values()):
            del by_priority[priority]
            if not by_priority:
                del self._expected_in[queue]

    def _behind_its_kind(self, group: PodGroupInfo) -> Wait | None:
        """Once one of a kind has not fitted, or shown no pods, only a few more follow it."""
        stuck = self.tried[group.kind]
        if not stuck and not self._absent[group.kind]:
            return None
        # Without a template hash, equal minResources say nothing of where the pods can go.
        alike = group.podgroup and names.TEMPLATE_HASH in group.podgroup.metadata.annotations
        waiting = self._expected_kinds[group.kind] + (len(stuck) if alike else 0)
        if waiting < self._settings.first_in_line:
            return None
        if stuck and stuck[0].wait and stuck[0].hopeless and alike:
            return stuck[0].wait
        summary = f"{waiting} groups of the same size are admitted and have yet to start."
        return _in_line(summary + (_of(stuck[0], group, "The first") if stuck else ""))

    def _behind_in_line(self, group: PodGroupInfo, need: Amounts) -> Wait | None:
        """The first few are admitted even into a full cluster, to be ready and to be seen."""
        if self.among_first(group):
            return None
        room = dict(self._cluster.free())
        for each in self._profile.headrooms:
            add_amounts(room, each.headroom())
        root = self._cluster.queues.root
        for taken in (root.surplus, root.expected):
            add_amounts(room, taken, -1)
        for resource, value in need.items():
            if resource != RUNNING_JOBS and value > (left := max(0, room.get(resource, 0))):
                return _in_line(
                    f"The cluster is full: it needs {format_amount(resource, value)} {resource}, "
                    f"and {format_amount(resource, left)} is left for new work."
                )
        return None

    def _quotas(self, namespace: str) -> Iterator[ResourceQuota]:
        for quota in self._cluster.objects(RESOURCE_QUOTAS).values():
            scoped = quota.spec.scopes or quota.spec.scope_selector
            if quota.metadata.namespace == namespace and not scoped:
                yield quota

    def _namespace_refusal(self, group: PodGroupInfo) -> Wait | None:
        """Pending pods do use a ResourceQuota, so half-created gangs could jam a namespace."""
        if len(group.members) >= group.min_member:
            return None
        for quota in self._quotas(group.namespace):
            try:
                hard, used = amounts(quota.status.hard), amounts(quota.status.used)
            except QuantityError:
                continue
            for other in self._creating.get(group.namespace, ()):
                add_amounts(used, other.min_resources)
            for resource, limit in hard.items():
                need, taken = group.min_resources.get(resource, 0), used.get(resource, 0)
                if need and taken + need > limit:
                    return _over_namespace_quota(quota.metadata.name, resource, need, taken, limit)
        return None


def _in_line(summary: str) -> Wait:
    return Wait(Cause.IN_LINE, summary, "wait for its turn, or give it a higher priority.")


def _of(other: PodGroupInfo, group: PodGroupInfo, subject: str) -> str:
    """Another group's reason. Its name is told only within its namespace."""
    name = f" ({other.key.partition('/')[2]})" if other.namespace == group.namespace else ""
    if other.wait is None or other.wait.cause is Cause.IN_LINE:
        return f" {subject}{name} goes first."
    return f" {subject}{name} waits thus: {other.wait.summary}"


def _over_namespace_quota(name: str, resource: str, need: int, taken: int, limit: int) -> Wait:
    shown = [format_amount(resource, value) for value in (limit, taken, need)]
    summary = f"ResourceQuota {name} allows {shown[0]} {resource}; {shown[1]} is taken, "
    summary += f"and the whole gang needs {shown[2]}."
    advice = "wait for other pods in the namespace to end, or raise the ResourceQuota."
    short = taken + need - limit
    return Wait(Cause.NAMESPACE_QUOTA, summary, advice, resource=resource, short_by=short)
