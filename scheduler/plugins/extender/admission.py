"""The verbs `jobEnqueueable` and `jobEnqueued`."""

from functools import partial

from pyroclast.api.meta import Json
from pyroclast.api.waits import Wait
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodGroupInfo
from scheduler.plugins.extender import replies, verdicts
from scheduler.plugins.extender.bodies import Bodies
from scheduler.plugins.extender.connection import Connection
from scheduler.plugins.extender.settings import Settings, Verb

_PERMIT_LASTS = 5.0
_REFUSED = verdicts.refused("does not let it be admitted")


class Admission:
    def __init__(
        self, cluster: Cluster, settings: Settings, connection: Connection, bodies: Bodies
    ) -> None:
        self._cluster = cluster
        self._settings = settings
        self._connection = connection
        self._bodies = bodies
        self._votes: dict[PodGroupInfo, Wait | None] = {}
        """None for a group that may be admitted."""
        self._passed: dict[PodGroupInfo, None] = {}

    def objection(self, group: PodGroupInfo) -> Wait | None:
        """As in Volcano, a group without `minResources` needs no vote."""
        paths = self._settings.paths
        if Verb.JOB_ENQUEUEABLE in paths and group.min_resources and group not in self._votes:
            self._votes[group] = verdicts.AWAITED
            self._ask(group, 0)
        wait = self._votes.get(group)
        if wait is None and Verb.JOB_ENQUEUED in paths:
            if not self._passed:
                self._connection.later(0, self._tell_of_admitted)
            self._passed[group] = None
        return wait

    def _ask(self, group: PodGroupInfo, pause: float) -> None:
        if group.admitted or not verdicts.exists(self._cluster, group):
            del self._votes[group]
            verdicts.wake(self._cluster, group)
            return
        then = partial(self._answered, group, verdicts.next_pause(pause))
        self._connection.ask(Verb.JOB_ENQUEUEABLE, partial(self._job, group), replies.Vote, then)

    def _answered(self, group: PodGroupInfo, pause: float, answer: replies.Vote | str) -> None:
        if isinstance(answer, str):
            wait = verdicts.failed(answer) if self._settings.must_wait(group) else None
        else:
            wait = _REFUSED if answer.status < replies.ABSTAIN else None
        if wait != self._votes[group]:
            verdicts.wake(self._cluster, group)
        self._votes[group] = wait
        if wait:
            self._connection.later(pause, partial(self._ask, group, pause))
        else:
            self._connection.later(_PERMIT_LASTS, partial(self._votes.__delitem__, group))

    def _tell_of_admitted(self) -> None:
        passed, self._passed = self._passed, {}
        for group in passed:
            if group.admitted:
                self._connection.tell(Verb.JOB_ENQUEUED, partial(self._job, group))

    def _job(self, group: PodGroupInfo) -> Json:
        return {"job": self._bodies.job(group)}
