"""The extender's reasons for keeping a whole group or queue waiting, and when they end."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import GroupChanged
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import PodGroupInfo
from scheduler.plugins.extender import replies
from scheduler.plugins.extender.bodies import Bodies
from scheduler.plugins.extender.connection import LONGEST_PAUSE, Connection
from scheduler.plugins.extender.settings import Verb

_SEE_EXTENDER = (Remedy(Action.CHECK_EXTENDER),)
AWAITED = Wait(Cause.AWAITING_EXTENDER, "The extender has yet to answer.", remedies=_SEE_EXTENDER)


def refused(why: str) -> Wait:
    return Wait(Cause.EXTENDER_REFUSED, f"The extender {why}.", remedies=_SEE_EXTENDER)


def failed(why: str) -> Wait:
    summary = f"It needs the extender, which {why}."
    return Wait(Cause.EXTENDER_FAILED, summary, remedies=_SEE_EXTENDER)


def next_pause(pause: float) -> float:
    """Volcano asks again every second. With a long backlog that would be too often."""
    return min(max(1, pause * 2), LONGEST_PAUSE)


def wake(cluster: Cluster, group: PodGroupInfo) -> None:
    if exists(cluster, group):
        cluster.emit(GroupChanged(group))


def exists(cluster: Cluster, group: PodGroupInfo) -> bool:
    return cluster.groups.get(group.key) is group and group.podgroup is not None


class Pauses:
    """Groups whose placement was turned down, and that are placed again after a while."""

    def __init__(self, cluster: Cluster, connection: Connection) -> None:
        self._cluster = cluster
        self._connection = connection
        self._reasons: dict[PodGroupInfo, Wait] = {}
        self._lengths: dict[PodGroupInfo, float] = {}

    def reason(self, group: PodGroupInfo) -> Wait | None:
        return self._reasons.get(group)

    def begin(self, group: PodGroupInfo, why: Wait) -> None:
        if group not in self._reasons:
            self._lengths[group] = next_pause(self._lengths.get(group, 0))
            self._connection.later(self._lengths[group], partial(self._end, group))
        self._reasons[group] = why

    def forget(self, group: PodGroupInfo) -> None:
        self._lengths.pop(group, None)

    def _end(self, group: PodGroupInfo) -> None:
        del self._reasons[group]
        wake(self._cluster, group)
        if len(self._lengths) > 2 * len(self._cluster.groups):
            self._lengths = {g: v for g, v in self._lengths.items() if exists(self._cluster, g)}


class OverusedQueues:
    """A queue that the extender calls overused is asked about until it no longer is."""

    def __init__(self, cluster: Cluster, connection: Connection, bodies: Bodies) -> None:
        self._cluster = cluster
        self._connection = connection
        self._bodies = bodies
        self._held_back = defaultdict[QueueNode, dict[PodGroupInfo, None]](dict)

    def reason(self, group: PodGroupInfo) -> Wait | None:
        if group.queue is None or group.queue not in self._held_back:
            return None
        self._held_back[group.queue][group] = None
        return refused(f"says that queue {group.queue.name} is overused")

    def ask(self, queue: QueueNode, then: Callable[[replies.Overused | str], None]) -> None:
        def answered(answer: replies.Overused | str) -> None:
            if _is_overused(answer) and queue not in self._held_back:
                self._held_back[queue] = {}
                self._connection.later(1, partial(self._ask_again, queue))
            then(answer)

        self._ask(queue, answered)

    def _ask_again(self, queue: QueueNode) -> None:
        def answered(answer: replies.Overused | str) -> None:
            groups = self._held_back[queue]
            if _is_overused(answer) and any(group.waiting for group in groups):
                self._connection.later(1, partial(self._ask_again, queue))
                return
            for group in self._held_back.pop(queue):
                wake(self._cluster, group)

        self._ask(queue, answered)

    def _ask(self, queue: QueueNode, then: Callable[[replies.Overused | str], None]) -> None:
        def body() -> dict[str, object]:
            return {"queue": self._bodies.queue(queue)}

        self._connection.ask(Verb.QUEUE_OVERUSED, body, replies.Overused, then)


def _is_overused(answer: replies.Overused | str) -> bool:
    return not isinstance(answer, str) and answer.overused
