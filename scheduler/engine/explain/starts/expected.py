"""When each waiting group is expected to start, going by declared run times."""

from collections.abc import Generator, Iterator, Sequence
from functools import partial
from itertools import chain, takewhile, zip_longest

from pyroclast.api.waits import Cause
from scheduler.engine.actions.starvation.starving import CURED_BY_WAITING
from scheduler.engine.explain.starts.extrapolation import Starts, extrapolate
from scheduler.engine.explain.starts.playback import Playback
from scheduler.engine.explain.starts.reading import FuturePods, ModelReader
from scheduler.engine.placement.placer import Placer
from scheduler.engine.queueing.waiting import WaitingLines
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Reservations, expected_start
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import PodGroupInfo

_PLAYED = 1000
"""So many groups from the fronts of the lines are played forward. The rest are extrapolated."""
_MOST_WORK = 4000.0
"""The playback stops after this much work, in units of about one pod's placement."""
_PIECE = 40.0
_KEPT_PER_WORK = 0.004
"""For how many seconds a forecast is used again, for each unit of work that it took."""
_LEAST_KEPT_WORK = 150.0
"""A forecast that took less than this is made anew for every question."""
_PATIENCE = 3.0
"""After so many seconds, a question is answered with the forecast before this one."""
_TOO_OLD = 120.0
"""That is done only if that one was due for renewal less than so many seconds ago."""
_RESUMED_WITHIN = 60.0
_FORECAST = CURED_BY_WAITING | {Cause.IN_LINE, Cause.USER_LIMIT, Cause.MAINTENANCE}


class ExpectedStarts:
    def __init__(
        self,
        cluster: Cluster,
        placer: Placer,
        quota: Quota,
        reservations: Reservations,
        lines: WaitingLines,
        future_pods: FuturePods,
    ) -> None:
        self._cluster = cluster
        self._new_reader = partial(ModelReader, cluster, placer, quota, future_pods)
        self._reservations = reservations
        self._lines = lines
        self._starts: Starts = {}
        self._known: set[PodGroupInfo] = set()
        """The groups that were waiting when the forecast was made."""
        self._kept_until = 0.0
        self._under_way: Iterator[None] | None = None
        self._last_piece = self._spent = 0.0

    def of(self, group: PodGroupInfo) -> float | None:
        """As of the last `update`. The scheduler's own plan for the group is exact, and wins."""
        now, wait = self._cluster.now, group.wait
        if reservation := self._reservations.by_group.get(group):
            return expected_start(reservation.plan.awaited.values(), now)
        if not _ends_with_time(group):
            return wait.start if wait and wait.start and wait.start > now else None
        if group.accounts and group not in self._starts:  # only the first in line has a sure plan
            return wait.start if wait and not wait.ahead and (wait.start or 0) > now else None
        start = self._starts.get(group if group in self._known else self._known_before(group))
        return start and max(start, now, (wait and wait.start) or now)

    @property
    def works_for_all(self) -> bool:
        """Whether the forecast under way is so large that it will serve later questions too."""
        return self._under_way is not None and self._spent >= _LEAST_KEPT_WORK

    def update(self) -> Iterator[None]:
        """Gives None after each piece of work. If that takes too long, the next call goes on."""
        now = self._cluster.now
        if now > self._kept_until + _TOO_OLD:
            self._starts, self._known = {}, set()
        if now > self._last_piece + _RESUMED_WITHIN:
            self._under_way = None
        if self._under_way is None and now >= self._kept_until:
            self._under_way = self._in_pieces()
        while (pieces := self._under_way) and self._cluster.now < now + _PATIENCE:
            self._under_way, self._last_piece = None, self._cluster.now  # in case it raises
            if next(pieces, "finished") is None:
                self._under_way = pieces
            yield None

    def _in_pieces(self) -> Iterator[None]:
        self._spent = piece = 0.0
        for work in self._forecast():
            if (piece := piece + work) >= _PIECE:
                self._cluster.pacer.spend(piece)
                self._spent, piece = self._spent + piece, 0.0
                yield None
        kept = self._spent * _KEPT_PER_WORK if self._spent >= _LEAST_KEPT_WORK else 0
        self._kept_until = self._cluster.now + kept

    def _forecast(self) -> Iterator[float]:
        cluster, lines = self._cluster, []
        starts: Starts = {}
        any_known_end = cluster.timed or cluster.downtime.by_row
        for queue in list(cluster.queues.by_name.values()) if any_known_end else ():
            lines.append(self._hopeful(queue))
            yield len(lines[-1]) / 200
        known = set(chain(*lines))
        if known:
            front = list(filter(None, chain(*zip_longest(*lines))))[:_PLAYED]
            starts, given_up = yield from self._play(front)
            lines = [[group for group in line if group not in given_up] for line in lines]
            unlimited = [[group for group in line if not group.accounts] for line in lines]
            yield from extrapolate(self._cluster, unlimited, starts)
        self._starts, self._known = starts, known

    def _hopeful(self, queue: QueueNode) -> list[PodGroupInfo]:
        """The groups of its line that wait for other work to end, and have no reservation."""
        line = self._lines.unstarted[queue]
        waiting = (takewhile if queue.fifo else filter)(_ends_with_time, line)
        return [group for group in waiting if group not in self._reservations.by_group]

    def _play(
        self, groups: Sequence[PodGroupInfo]
    ) -> Generator[float, None, tuple[Starts, set[PodGroupInfo]]]:
        """The starts, and the groups for which declared run times never free enough."""
        reader = self._new_reader()
        playback = Playback((yield from reader.read(groups, list(self._reservations.every()))))
        spent = 0.0
        for work in playback.run():
            yield work
            if (spent := spent + work) > _MOST_WORK:
                break
        starts = {groups[index]: at for index, at in playback.starts.items()}
        unsure = reader.unpredictable.union(filter(reader.accounts.is_unsure, starts))
        starts = {group: at for group, at in starts.items() if group not in unsure}
        return starts, set() if spent > _MOST_WORK else set(groups) - starts.keys()

    def _known_before(self, group: PodGroupInfo) -> PodGroupInfo:
        """A group that came after the forecast gets the start of one shortly ahead of it."""
        unstarted = self._lines.unstarted
        line, ahead = unstarted[group.queue], unstarted.ahead_of(group, group.queue) or 0
        nearest = (line[at] for at in range(ahead - 1, max(-1, ahead - 100), -1))
        return next((each for each in nearest if each in self._known), group)


def _ends_with_time(group: PodGroupInfo) -> bool:
    """Whether the group only needs other work to end. One without a reason yet is taken to."""
    wait = group.wait
    return wait is None or (wait.cause in _FORECAST and wait.ends_by_itself)
