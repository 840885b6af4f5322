"""The part of the backlog that would run if there were nodes for it.

A scheduling attempt tests one group against its queue's limits. Here they are counted together, in
their order, so that no node is added for work that would then wait for a limit.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pyroclast.api.quantity import Amounts
from pyroclast.api.waits import Cause, Wait
from scheduler.engine import faults
from scheduler.engine.autoscaling.growth import NEW_FOR, Room
from scheduler.engine.profile import Profile
from scheduler.engine.queueing.waiting import WaitingLines
from scheduler.engine.quota.expected import ExpectedGroups
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import PodGroupInfo, PodInfo, Rank, path_of, total

_ONCE_THE_OTHERS_RUN = {
    Cause.OVER_CAPABILITY: Cause.QUEUE_LIMIT,
    Cause.OVER_GPU_QUOTA: Cause.GPU_QUOTA,
    Cause.OVER_USER_LIMIT: Cause.USER_LIMIT,
}


class Shortage(NamedTuple):
    """What one group lacks nodes for."""

    minimum: Sequence[PodInfo]
    """The pods that must start together, with the stand-ins that must fit beside them."""
    further: Sequence[PodInfo]
    need: Amounts
    """What all those would add to its queue's charge."""
    stopped_by: Cause | None = None
    """What would stop its other waiting pods even on new nodes."""

    @property
    def calls(self) -> bool:
        return bool(self.minimum or self.further)


@dataclass
class Count:
    shortages: dict[PodGroupInfo, Shortage] = field(default_factory=dict)
    for_new_nodes: list[PodGroupInfo] = field(default_factory=list)
    """The groups that should now create their pods, or the rest of them."""


def is_limited(group: PodGroupInfo) -> bool:
    """Whether other work that starts may keep it from starting, however many nodes there are."""
    fifo = group.queue is not None and group.queue.fifo
    return fifo or bool(group.accounts) or any(queue.capability for queue in path_of(group))


def minimum_of(group: PodGroupInfo) -> Sequence[PodInfo]:
    """The pods that the gang lacks nodes for before it can start; none if its minimum runs."""
    if gangs.is_ready(group):
        return ()
    tried = group.failure.batch if group.failure else ()
    if tried and gangs.still_waiting(group, tried):
        return tried
    return gangs.minimum_batch(group, group.waiting.values()) or list(group.waiting.values())


@dataclass
class Backlog:
    cluster: Cluster
    profile: Profile
    quota: Quota
    expected: ExpectedGroups
    reservations: Reservations
    lines: WaitingLines
    _called_for: dict[PodGroupInfo, float] = field(default_factory=dict)
    """For how long each waiting group has called for nodes."""
    _callers: tuple[float, Sequence[PodGroupInfo]] = 0.0, ()
    """When they were last counted, and who called then."""

    def count(self, groups: Iterable[PodGroupInfo], to_come: dict[str, float]) -> Count:
        """`to_come` is what new nodes may bring. It is empty unless the cluster is growing."""
        with_pods, pending = [], []
        for group in groups:
            if group in self.lines.pending:
                pending.append(group)
            elif group.waiting and group not in self.expected:
                with_pods.append(group)
        count, room = Count(), Room(to_come, self.cluster.queues.root.expected)
        stopped: set[QueueNode | None] = set()
        self._add_time(with_pods)
        with self.cluster.trial():
            for reservation in self.reservations.by_group.values():
                if is_limited(reservation.group):  # it is counted by its pods instead
                    self.reservations.lift(reservation)
            for group in self.cluster.pacer.each(sorted(with_pods, key=self._turn), 0.3):
                with self.cluster.guarded(group):
                    self._count_pods(group, count, room, stopped, growing=bool(to_come))
            if to_come:
                count.for_new_nodes += self._admissible(pending, room, stopped)
        self._callers = self.cluster.now, [g for g, each in count.shortages.items() if each.calls]
        return count

    def _add_time(self, waiting: list[PodGroupInfo]) -> None:
        self._called_for = {group: self._called_for.get(group, 0) for group in waiting}
        since, callers = self._callers
        for group in self._called_for.keys() & callers:
            self._called_for[group] += self.cluster.now - since

    def _turn(self, group: PodGroupInfo) -> Rank:
        """A group that no node comes for goes to the back, or it would use up its queue's limit."""
        in_fifo = group.queue and group.queue.fifo
        return 0 if in_fifo else self._called_for[group] // NEW_FOR, self._rank(group)

    def _count_pods(
        self,
        group: PodGroupInfo,
        count: Count,
        room: Room,
        stopped: set[QueueNode | None],
        *,
        growing: bool,
    ) -> None:
        """`stopped` are the `fifo` queues in which a group ahead would not start on new nodes."""
        in_fifo = bool(group.queue and group.queue.fifo and not group.live)
        shortage = None
        if _lacks_nodes(group, follows=in_fifo and growing):
            behind = in_fifo and group.queue in stopped
            shortage = Shortage((), (), {}, Cause.IN_LINE) if behind else self._shortage(group)
            count.shortages[group] = shortage
        if not (shortage and shortage.calls):
            if in_fifo and not self.lines.is_set_aside(group):
                stopped.add(group.queue)
            return
        pods = max(group.min_member, len(group.waiting))
        whole = group.rules.provisioning_class or room.holds(shortage.need, pods)
        if group.pod_limit is not None and whole:
            count.for_new_nodes.append(group)
        if whole or not group.hopeless:  # the nodes to come are of no use to the others
            room.take(shortage.need, pods)

    def _shortage(self, group: PodGroupInfo) -> Shortage:
        minimum = minimum_of(group)
        in_minimum = set(minimum)
        further = [member for member in group.waiting.values() if member not in in_minimum]

        def need_with(more: int) -> tuple[list[PodInfo], Amounts]:
            pods = [] if group.pod_limit is not None else [*minimum, *further[:more]]
            return pods, self._need(group, pods)

        def refusal(more: int) -> Wait | None:
            return self.quota.refusal(group, *need_with(more), expecting=True)

        allowed, cause = len(further), None
        if limit := refusal(allowed) if is_limited(group) else None:
            cause = _ONCE_THE_OTHERS_RUN.get(limit.cause, limit.cause)
            least = 0 if minimum else 1
            sizes = range(least, allowed)
            allowed = least + bisect_left(sizes, True, key=lambda n: refusal(n) is not None) - 1
            if allowed < least:
                return Shortage((), (), {}, cause)
        need = need_with(allowed)[1]
        self._charge(group, need)
        return Shortage(minimum, further[:allowed], need, cause)

    def _admissible(
        self, pending: list[PodGroupInfo], room: Room, stopped: set[QueueNode | None]
    ) -> list[PodGroupInfo]:
        chosen, refused = [], set()
        for group in self.cluster.pacer.each(sorted(pending, key=self._rank), 0.05):
            if group.kind not in refused and group.queue not in stopped:
                with self.cluster.guarded(group):
                    if self._admit(group, room):
                        chosen.append(group)
                        continue
            refused.add(group.kind)
            if group.queue and group.queue.fifo and not self.lines.is_set_aside(group):
                stopped.add(group.queue)
        return chosen

    def _admit(self, group: PodGroupInfo, room: Room) -> bool:
        first = self.lines.pending.first(group.kind) or group
        if first.failure and first.failure.refusal.cause not in (Cause.IN_LINE, Cause.NEVER_FITS):
            return False
        need = self._need(group, ())
        if not room.holds(need, group.min_member):
            return False
        if is_limited(group) and self.quota.refusal(group, (), need, expecting=True):
            return False
        room.take(need, group.min_member)
        self._charge(group, need)
        return True

    def _need(self, group: PodGroupInfo, pods: Sequence[PodInfo]) -> Amounts:
        gpus = self.quota.policy.gpus.without_nodes(group, pods)
        return total((self.quota.growth(group, pods), gpus))

    def _charge(self, group: PodGroupInfo, need: Amounts) -> None:
        """Until the trial ends, count the group against its limits as if it was just admitted."""
        if not is_limited(group):
            return
        if group.gpu_models and not gangs.is_ready(group):
            need = need | self.quota.policy.likely_models(group, expecting=True)
        self.cluster.queues.post(group, "expected", need)
        self.cluster.on_undo(lambda: self.cluster.queues.post(group, "expected", {}))

    def _rank(self, group: PodGroupInfo) -> Rank:
        rank = self.lines.unstarted[group.queue].ranks.get(group)
        return rank or faults.rank_group(self.cluster, self.profile, group)


def _lacks_nodes(group: PodGroupInfo, *, follows: bool) -> bool:
    """`follows` is whether it is in a `fifo` line, and the cluster is growing."""
    if group.pod_limit is None and not gangs.has_enough_pods(group):
        return False
    if (wait := group.wait) is None:
        return group.failure is None or group.failure.lacks_resources
    if wait.cause is Cause.IN_LINE:
        return follows
    return wait.needs_nodes or wait.cause is Cause.PROMISED
