"""Answers users' questions with the reasons, places and expected starts of this moment.

An answer is made in small pieces, each only when no group can start, so it delays no start by
more than one piece.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import islice

from pyroclast.api.meta import object_key
from pyroclast.api.questions import (
    Answer,
    GroupAnswer,
    Line,
    LineEntry,
    Place,
    Question,
    Silence,
    fingerprint,
)
from pyroclast.api.waits import Wait
from scheduler.engine.explain.current import CurrentReasons
from scheduler.engine.explain.gpu_pools import GpuPools
from scheduler.engine.explain.starts.expected import ExpectedStarts
from scheduler.engine.explain.unadmitted import Unadmitted
from scheduler.engine.queueing.waiting import WaitingLines
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import PodGroupInfo

_EXPLAINED_IN_A_LINE = 50
"""A line's answer renews the reasons of only so many groups."""
_LISTED_IN_A_PIECE = 500


@dataclass
class Asked:
    question: Question
    reply: Callable[[Answer], None]
    is_withdrawn: Callable[[], bool] = lambda: False
    stopwatch: Callable[[bool], AbstractContextManager[None]] = lambda _: nullcontext()
    """Each piece of the work is done inside one. It is told whether that piece serves everyone."""


class LiveAnswers:
    def __init__(
        self,
        cluster: Cluster,
        lines: WaitingLines,
        reasons: CurrentReasons,
        unadmitted: Unadmitted,
        starts: ExpectedStarts,
    ) -> None:
        self._cluster = cluster
        self._lines = lines
        self._reasons = reasons
        self._unadmitted = unadmitted
        self._starts = starts
        self._gpus = GpuPools(cluster)
        self._open: deque[tuple[Asked, Iterator[Answer | None]]] = deque()

    def add(self, asked: Asked) -> None:
        self._open.append((asked, self._pieces(asked.question)))

    def work(self) -> bool:
        """Do one piece of work. Returns False if there is none."""
        if not self._open:
            return False
        asked, pieces = self._open[0]
        answer: Answer | None = Answer(silence=Silence.UNREACHABLE, detail="it met an error")
        if not asked.is_withdrawn():
            with asked.stopwatch(self._starts.works_for_all), self._cluster.guarded(None):
                answer = next(pieces)
        if answer is not None:
            self._open.popleft()
            if not asked.is_withdrawn():
                asked.reply(answer)
        return True

    def _pieces(self, question: Question) -> Iterator[Answer | None]:
        """Gives None after each piece, and then the answer. The cluster changes in between."""
        asked_about = self._groups_of(question)
        if question.queue or any(group in self._lines.unstarted for group in asked_about.values()):
            yield from self._starts.update()
        groups = {}
        for name, group in asked_about.items():
            wait, place = self._as_of_now(group)
            ahead = place.position - 1 if place else None
            wait = wait and replace(wait, ahead=ahead, start=None, at=self._cluster.now)
            groups[name] = GroupAnswer(wait, place)
            yield None
        line = (yield from self._line(question)) if question.queue else None
        pools = (yield from self._gpus.current()) if question.gpus else None
        yield Answer(self._cluster.now, groups, line, gpus=pools)

    def _groups_of(self, question: Question) -> dict[str, PodGroupInfo]:
        found = {}
        for name, uid in question.groups.items():
            group = self._cluster.groups.get(object_key(question.namespace, name))
            if group and group.podgroup and group.podgroup.metadata.uid == uid:
                found[name] = group
        return found

    def _line(self, question: Question) -> Generator[None, None, Line | None]:
        top = self._cluster.queues.by_name.get(question.queue)
        if top is None:
            return None
        queues = sorted(top.subtree(), key=lambda each: each.name)
        waiting = [group for queue in queues for group in self._lines.unstarted[queue]]
        prefix = f"{question.namespace}/" if question.namespace else ""
        own = [group for group in waiting if group.key.startswith(prefix)]
        self._cluster.pacer.spend(len(waiting) / 1000)
        entries = []
        for index, group in enumerate(own[: question.limit]):
            if (current := index < _EXPLAINED_IN_A_LINE) or index % _LISTED_IN_A_PIECE == 0:
                yield None
            wait, place = self._as_of_now(group) if current else self._as_stored(group)
            self._cluster.pacer.spend(0.05)
            if group.podgroup and place:
                cause = wait.cause if wait else None
                uid = group.podgroup.metadata.uid
                entries.append(LineEntry(fingerprint(uid), place, cause, current))
        yield None
        partly = self._partly_started(set(queues), prefix)
        return Line(entries, len(own), len(waiting), list(islice(partly, question.limit)))

    def _partly_started(self, queues: set[QueueNode], prefix: str) -> Iterator[str]:
        groups = self._cluster.groups
        self._cluster.pacer.spend(len(groups) / 1000)
        for group in groups.values():
            has_more = group.waiting and group.placed and group not in self._lines.unstarted
            is_asked = has_more and group.queue in queues and group.key.startswith(prefix)
            if is_asked and group.podgroup:
                yield fingerprint(group.podgroup.metadata.uid)

    def _as_of_now(self, group: PodGroupInfo) -> tuple[Wait | None, Place | None]:
        if self._cluster.groups.get(group.key) is not group:
            return self._as_stored(group)
        with self._reasons.of(group):
            wait = group.wait
            with self._cluster.guarded(None):
                wait = self._unadmitted.reason(group)
            return wait, self._place(group, wait)

    def _as_stored(self, group: PodGroupInfo) -> tuple[Wait | None, Place | None]:
        return group.wait, self._place(group, group.wait)

    def _place(self, group: PodGroupInfo, wait: Wait | None) -> Place | None:
        unstarted, queue = self._lines.unstarted, group.queue
        if queue is None or (ahead := unstarted.ahead_of(group, queue)) is None:
            return None
        return Place(queue.name, ahead + 1, len(unstarted[queue]), self._start(group, wait))

    def _start(self, group: PodGroupInfo, wait: Wait | None) -> float | None:
        if wait and wait.evicts_at:
            return max(wait.evicts_at, self._cluster.now)
        forecast_knows_less = wait and wait is not group.wait and not wait.ends_by_itself
        return None if forecast_knows_less else self._starts.of(group)
