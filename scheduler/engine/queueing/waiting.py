"""The lines in which the groups that have not started stand."""

from pyroclast.api.waits import Cause
from scheduler.engine import faults
from scheduler.engine.profile import Profile
from scheduler.engine.queueing.lines import Lines
from scheduler.engine.quota.expected import ExpectedGroups
from scheduler.engine.state import gangs
from scheduler.engine.state.accounts import users_account
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import LineMoved, UsageChanged
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import VETOES, PodGroupInfo, Rank


class WaitingLines:
    """Groups with the same equivalence key, `group.kind`, will ask for exactly the same."""

    def __init__(self, cluster: Cluster, profile: Profile, expected: ExpectedGroups) -> None:
        self.unstarted = Lines()
        """By queue: every group that wants to start."""
        self.admitted = Lines()
        """By queue: those of them that are admitted, and could start if resources were free."""
        self.fifo = Lines()
        """By `fifo` queue: those that want to start, and may hold up the ones behind them."""
        self.by_size = Lines()
        """By queue and size class: those of them that could ever start."""
        self.pending = Lines()
        """By equivalence key: those without admission or pods. Only the first is tried."""
        self.unplaced = Lines()
        """By equivalence key: those that are admitted, have pods, and did not fit."""
        self.podless = Lines()
        """By equivalence key: those that were admitted, but whose pods did not come."""
        self._size_classes: set[tuple[int, int]] = set()
        self._cluster = cluster
        self._profile = profile
        self._expected = expected

    def update(self, group: PodGroupInfo) -> None:
        """Put the group in the lines that its state calls for."""
        ours = group.podgroup is not None and group.served
        unstarted = ours and not group.live and not gangs.is_ready(group)
        has_pods = unstarted and (group.pod_limit is not None or gangs.has_enough_pods(group))
        rank = faults.rank_group(self._cluster, self._profile, group) if unstarted else ()
        expected = group in self._expected
        podless = unstarted and group.admitted and not has_pods and not expected
        wants = unstarted and not podless
        failing = group.wait is not None and group.wait.cause is Cause.SCHEDULER_ERROR
        admitted = wants and group.admitted and not failing
        queue, kind, old_queue = group.queue, group.kind, self.unstarted.name_of(group)
        could_evict = group in self.unplaced and group in self.by_size
        if could_evict and unstarted and (group.hopeless or not has_pods):
            self._cluster.emit(UsageChanged())  # those that were kept off its nodes may start
        self.pending.set(group, kind if wants and not (group.admitted or has_pods) else None, rank)
        moved = self.unstarted.set(group, queue if wants else None, rank)
        moved &= old_queue is not None or bool(queue and queue.fifo)
        stays = wants and not self.is_set_aside(group)
        moved |= self.fifo.set(group, queue if stays and queue and queue.fifo else None, rank)
        hopeful = stays and not (group.hopeless or failing)
        moved |= self.admitted.set(group, queue if admitted and hopeful else None, rank)
        moved |= self._file_by_size(group, rank, wants=hopeful)
        moved |= self.unplaced.set(
            group, kind if admitted and has_pods and not expected else None, rank
        )
        moved |= self.podless.set(group, kind if podless and not group.has_run else None, rank)
        for each in (queue, old_queue) if moved else ():
            if isinstance(each, QueueNode):
                self._cluster.emit(LineMoved(each))

    def is_behind_an_equal(self, group: PodGroupInfo) -> bool:
        """Whether an equivalent group is ahead of it in the wait for admission."""
        return group in self.pending and self.pending.first(group.kind) is not group

    def is_set_aside(self, group: PodGroupInfo) -> bool:
        """Whether its user's limit or the extender may forbid it, so that it must hold up nobody.

        That is not known of a group behind an equal one, which stands in line for both.
        """
        if group.failure and group.failure.refusal.cause in VETOES:
            return True
        limited = group.accounts and users_account(group)
        return bool(limited) and (group.at_user_limit or self.is_behind_an_equal(group))

    def is_near_front(self, group: PodGroupInfo) -> bool:
        """Whether only a few admitted groups that could start are ahead of it in its queue.

        The first of each size is near the front too, as it may fit where those ahead do not.
        """
        if self.by_size.first(self.by_size.name_of(group)) is group:
            return True
        if (cut_off := self.cut_off(group.queue)) is None:
            return True
        rank = self.unstarted[group.queue].ranks.get(group)
        return (rank or faults.rank_group(self._cluster, self._profile, group)) <= cut_off

    def cut_off(self, queue: QueueNode | None) -> Rank | None:
        """The worst rank that is still near the front of the queue; None if every rank is."""
        admitted, places = self.admitted[queue], self._profile.settings.first_in_line
        return admitted.ranks[admitted[places - 1]] if len(admitted) >= places else None

    def fifo_blocker(self, group: PodGroupInfo, *, placing: bool) -> PodGroupInfo | None:
        """In a `fifo` queue only the first may start, and groups are admitted in order."""
        if not (group.queue and group.queue.fifo):
            return None
        line, rank = self.fifo[group.queue], self.unstarted[group.queue].ranks.get(group)
        ahead = line.ahead_of(rank) if rank else 0
        return line[0] if ahead and (placing or not line[ahead - 1].admitted) else None

    def first_of_each_size(self, queue: QueueNode) -> list[PodGroupInfo]:
        firsts = (self.by_size.first((queue, size)) for size in self._size_classes)
        return [group for group in firsts if group]

    def _file_by_size(self, group: PodGroupInfo, rank: Rank, *, wants: bool) -> bool:
        """Returns whether another group may have become the first of its size."""
        old, name = self.by_size.name_of(group), None
        was_first = old is not None and self.by_size.first(old) is group
        if wants:
            self._size_classes.add(size := self._cluster.sizes.class_of_minimum(group.minimum))
            name = group.queue, size
        moved = self.by_size.set(group, name, rank)
        waited = old is not None or group.failure is not None  # a new group is tried anyway
        return moved and (was_first or (waited and self.by_size.first(name) is group))
