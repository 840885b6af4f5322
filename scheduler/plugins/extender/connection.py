"""Sends questions to the extender, within sessions, and stops asking while it does not answer.

Volcano opens a session for each scheduling cycle. This scheduler has no cycles, so it opens one
when it has a question, and closes it about a second later.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import msgspec

from pyroclast.api.core import NODES
from pyroclast.api.meta import Json, Object
from pyroclast.api.pod import PODS, Pod
from scheduler.engine.calls import Call, Reply
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodInfo
from scheduler.plugins.extender import replies
from scheduler.plugins.extender.bodies import Bodies
from scheduler.plugins.extender.replies import A
from scheduler.plugins.extender.settings import Settings, Verb

LONGEST_PAUSE = 30.0
_AT_ONCE = 16
_PODS_A_SECOND = 2000
"""A session lasts longer in a large cluster, where its opening takes long to write."""
_READ_TIMEOUT = 10.0


@dataclass(frozen=True)
class _Question:
    verb: Verb
    body: Callable[[], Json]
    kind: type[Any]
    then: Callable[[Any], None]
    pods: Sequence[PodInfo]
    rows: Sequence[int]


class Connection:
    def __init__(self, cluster: Cluster, settings: Settings, bodies: Bodies) -> None:
        self.trouble = ""
        """Why the extender is not asked until `down_until`, to follow `The extender`."""
        self.down_until = 0.0
        self._cluster = cluster
        self._settings = settings
        self._bodies = bodies
        self._pause = 0.0
        self._queue = deque[_Question]()
        self._outbox: list[Call] = []
        self._sent: dict[Call, Callable[[Reply], None]] = {}
        self._reading: set[str] = set()
        self._session_ends: float | None = None
        self._between_sessions = False
        """Whether the call that opens or closes one is under way."""

    @property
    def is_down(self) -> bool:
        return self._cluster.now < self.down_until

    def ask(
        self,
        verb: Verb,
        body: Callable[[], Json],
        kind: type[A],
        then: Callable[[A | str], None],
        pods: Sequence[PodInfo] = (),
        rows: Sequence[int] = (),
    ) -> None:
        """`then` gets the answer, or why there is none. It is never called during an attempt.

        The body is made when it is sent, once these pods and nodes have been read whole.
        """
        self._queue.append(_Question(verb, body, kind, then, pods, rows))

    def tell(self, verb: Verb, body: Callable[[], Json]) -> None:
        self.ask(verb, body, replies.Answer, lambda _: None)

    def later(self, seconds: float, action: Callable[[], None]) -> None:
        self._cluster.call_at(self._cluster.now + seconds, action)

    def calls(self) -> Iterable[Call]:
        while self._queue and (self.is_down or not self._settings.prefix):
            self._queue.popleft().then(self.trouble or "has no URL in extender.urlPrefix")
        self._keep_session()
        while self._queue and len(self._sent) < _AT_ONCE and self._may_ask(self._queue[0]):
            self._send(self._queue.popleft())
        for question in islice(self._queue, _AT_ONCE) if len(self._sent) < _AT_ONCE else ():
            for each in self._unread(question):
                self._read(each)
        if not (self._queue or self._sent):
            self._bodies.tidy()
        outbox, self._outbox = self._outbox, []
        return outbox

    def replied(self, call: Call, reply: Reply) -> None:
        if then := self._sent.pop(call, None):
            then(reply)

    def _may_ask(self, question: _Question) -> bool:
        if self._between_sessions or (self._session_ends or 0) <= self._cluster.now:
            return False
        return not self._unread(question)

    def _unread(self, question: _Question) -> list[Object]:
        nodes = (self._cluster.nodes.objects[row] for row in question.rows)
        objects: list[Object] = [*(member.pod for member in question.pods), *filter(None, nodes)]
        return list(filter(self._bodies.lacks_original, objects))

    def _send(self, question: _Question) -> None:
        try:
            body = question.body()
        except Exception as error:
            self._cluster.report(None, error)
            question.then("could not be asked about it")
        else:
            self._post(question.verb, body, partial(self._answered, question))

    def _answered(self, question: _Question, reply: Reply) -> None:
        if reply.silent:
            self._stop_asking(f"{reply.error} at {question.verb}")
        else:
            self._pause = 0
        try:
            answer = reply.error or replies.decode(reply.body, question.kind)
        except ValueError as error:
            answer = str(error)
        question.then(f"{answer} at {question.verb}" if isinstance(answer, str) else answer)

    def _stop_asking(self, trouble: str) -> None:
        """Pods keep their places while they wait for an answer, so most of the time none waits."""
        if not self.is_down:
            self._pause = min(max(self._pause * 2, self._settings.timeout * 2), LONGEST_PAUSE)
            self.trouble, self.down_until = trouble, self._cluster.now + self._pause

    def _keep_session(self) -> None:
        paths, ends = self._settings.paths, self._session_ends
        if self._between_sessions:
            return
        if ends is not None and ends <= self._cluster.now:
            if Verb.SESSION_CLOSE not in paths and Verb.SESSION_OPEN not in paths:
                self._session_ends = None
            elif not self._sent:
                self._session_ends = None
                if Verb.SESSION_CLOSE in paths:
                    self._change_session(Verb.SESSION_CLOSE, {}, lambda _: None)
                    return
        if self._queue and self._session_ends is None:
            if Verb.SESSION_OPEN in paths:
                self._change_session(Verb.SESSION_OPEN, self._bodies.session(), self._opened)
            else:
                self._opened(Reply())

    def _change_session(self, verb: Verb, body: Json, then: Callable[[Reply], None]) -> None:
        def done(reply: Reply) -> None:
            self._between_sessions = False
            then(reply)

        self._between_sessions = True
        self._post(verb, body, done)

    def _opened(self, reply: Reply) -> None:
        if reply.silent or (reply.error and not self._settings.ignorable):
            self._stop_asking(f"{reply.error} at {Verb.SESSION_OPEN}")
            return
        length = max(1, len(self._cluster.members) / _PODS_A_SECOND)
        self._session_ends = self._cluster.now + length
        self.later(length, self._keep_session)

    def _post(self, verb: Verb, body: Json, then: Callable[[Reply], None]) -> None:
        url = f"{self._settings.prefix}/{self._settings.paths[verb]}"
        self._call(Call(url, self._settings.timeout, msgspec.json.encode(body)), then)

    def _read(self, each: Object) -> None:
        meta = each.metadata
        if meta.uid in self._reading:
            return

        def keep(reply: Reply) -> None:
            self._reading.discard(meta.uid)
            self._bodies.originals[meta.uid] = meta.resource_version, msgspec.Raw(reply.body)

        self._reading.add(meta.uid)
        where = (
            f"namespaces/{meta.namespace}/{PODS.plural}" if isinstance(each, Pod) else NODES.plural
        )
        self._call(Call(f"/api/v1/{where}/{meta.name}", _READ_TIMEOUT), keep)

    def _call(self, call: Call, then: Callable[[Reply], None]) -> None:
        self._outbox.append(call)
        self._sent[call] = then
