"""Keeps a queue's limits while several schedulers start its work.

Each scheduler counts every pod of a queue, but cannot see another's binds until they have landed.
So it binds under a limit only while it holds the lock of the topmost queue that has one. The
runtime takes and gives back the locks.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pyroclast.api.quantity import Amounts
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import ApprovalDue, GroupChanged
from scheduler.engine.state.work import NOWHERE, RUNNING_JOBS, PodGroupInfo, PodInfo, path_of


class QueueLocks:
    def __init__(self, cluster: Cluster) -> None:
        self.wanted: dict[str, dict[PodGroupInfo, None]] = {}
        """By queue, the groups that wait for its lock."""
        self._cluster = cluster
        self._held: set[str] = set()
        self._stuck: dict[str, str] = {}
        """By queue, the scheduler that has kept its lock for too long."""
        self._binding = defaultdict[str, dict[PodInfo, None]](dict)
        self._inherited: dict[PodInfo, None] = {}

    def grant(self, queue: str) -> None:
        """This scheduler has the lock, and has seen every bind that was made under it."""
        self._held.add(queue)
        self._stuck.pop(queue, None)
        self._wake(self.wanted.pop(queue, {}))

    def revoke(self, queue: str) -> None:
        self._held.discard(queue)

    def holds(self, queue: str) -> bool:
        return queue in self._held

    def give_up(self, queue: str, holder: str) -> None:
        """The lock is slow to come, so the pods that wait for it give back their places."""
        if self._stuck.get(queue) != holder:
            self._stuck[queue] = holder
            self._wake(self.wanted.get(queue, {}))

    def assume_binds(self) -> None:
        """The binds that an earlier engine ordered may be under any of the locks."""
        self._inherited = _under_way(self._cluster.members.values())

    def is_binding(self, queue: str) -> bool:
        """Whether a bind that was approved under the lock has yet to land or fail."""
        self._inherited = _under_way(self._inherited)
        self._binding[queue] = _under_way(self._binding[queue])
        return bool(self._binding[queue] or self._inherited)

    def objection(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Wait | None:
        if not (batch and self._stuck and (queue := _locked_queue(group)) in self._stuck):
            return None
        self.wanted.setdefault(queue, {})[group] = None
        return _waiting(queue, f"the scheduler of shard {self._stuck[queue]}")

    def approval(self, group: PodGroupInfo, pods: Sequence[PodInfo]) -> bool | Wait:
        if not (queue := _locked_queue(group)):
            return True
        if queue in self._stuck:
            return False
        if queue not in self._held:
            self.wanted.setdefault(queue, {})[group] = None
            for member in pods:  # after a failed bind, it must not keep the lock that it waits for
                self._binding[queue].pop(member, None)
                self._inherited.pop(member, None)
            return _waiting(queue, "another scheduler")
        # Unless the pods are being placed just now, others' binds may have become known since.
        if pods[0].uid not in group.waiting and _is_over_a_limit(group, pods):
            return False
        self._binding[queue] |= dict.fromkeys(pods)
        return True

    def settled(self, pods: Sequence[PodInfo], bound: bool) -> None:
        """Nothing is kept of pods until they are approved."""

    def _wake(self, groups: dict[PodGroupInfo, None]) -> None:
        for group in groups:
            if self._cluster.groups.get(group.key) is group:
                self._cluster.emit(ApprovalDue(group))
                self._cluster.emit(GroupChanged(group))


def _under_way(pods: Iterable[PodInfo]) -> dict[PodInfo, None]:
    return {member: None for member in pods if member.row != NOWHERE and not member.bound}


def _locked_queue(group: PodGroupInfo) -> str:
    for queue in reversed(path_of(group)):
        if queue.capability or queue.policy.gpu_quota or queue.policy.per_user:
            return queue.name
    return ""


def _is_over_a_limit(group: PodGroupInfo, pods: Sequence[PodInfo]) -> bool:
    resources = {RUNNING_JOBS, *group.minimum, *(name for pod in pods for name in pod.charge)}
    return any(
        charged.get(resource, 0) > limits[resource]
        for charged, limits in _limits(group)
        for resource in resources & limits.keys()
    )


def _limits(group: PodGroupInfo) -> Iterator[tuple[Amounts, Amounts]]:
    yield from ((queue.charged, queue.capability) for queue in path_of(group))
    yield from ((account.charged, account.limits) for account in group.accounts)


def _waiting(queue: str, holder: str) -> Wait:
    summary = f"Queue {queue} has a limit, and {holder} has yet to finish binding under it."
    return Wait(Cause.OTHER_SCHEDULER, summary, queue=queue, remedies=(Remedy(Action.READ_LOG),))
