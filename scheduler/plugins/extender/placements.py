"""Asks the extender about pods that have their places, before they are bound.

The engine first places a gang by itself. If the extender prefers other nodes or refuses one, the
gang is placed again with that knowledge. So most pods cost one `predicate` call, not one a node.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from pyroclast.api.meta import Json
from pyroclast.api.waits import Wait
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import ApprovalDue, GroupChanged
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodGroupInfo, PodInfo
from scheduler.plugins.extender import replies, verdicts
from scheduler.plugins.extender.admission import Admission
from scheduler.plugins.extender.bodies import Bodies
from scheduler.plugins.extender.connection import Connection
from scheduler.plugins.extender.node_votes import NodeVotes
from scheduler.plugins.extender.settings import Settings, Verb

_BEFORE_A_BIND = {
    Verb.PREDICATE,
    Verb.PRIORITIZE,
    Verb.ALLOCATE,
    Verb.QUEUE_OVERUSED,
    Verb.JOB_READY,
}
Done = Callable[[], None]


@dataclass(eq=False)
class _Inquiry:
    """The questions about one batch. They come in rounds, and a refusal ends them after its own."""

    group: PodGroupInfo
    rows: dict[PodInfo, int]
    """Where its managed pods are."""
    alternatives: dict[Shape, list[int]]
    """For each of their shapes, other nodes that would do."""
    rounds: deque[Callable[["_Inquiry"], None]]
    open: int = 0
    refused: bool = False
    withdrawn: bool = False
    allocated: list[PodInfo] = field(default_factory=list)


class Placements:
    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        connection: Connection,
        bodies: Bodies,
        nodes: NodeVotes,
    ) -> None:
        self._cluster = cluster
        self._settings = settings
        self._connection = connection
        self._bodies = bodies
        self._nodes = nodes
        self._admission = Admission(cluster, settings, connection, bodies)
        self._pauses = verdicts.Pauses(cluster, connection)
        self._overused = verdicts.OverusedQueues(cluster, connection, bodies)
        self._inquiries: dict[PodInfo, _Inquiry] = {}
        """By the first pod of each batch."""
        self._turns = defaultdict[int, deque[Callable[[Done], None]]](deque)
        """An answer may depend on a node's other pods, so these take turns on each row."""

    def objection(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Wait | None:
        if not batch:
            return self._admission.objection(group)
        connection = self._connection
        needed = connection.is_down and not _BEFORE_A_BIND.isdisjoint(self._settings.paths)
        if needed and self._settings.must_wait(group):
            self._cluster.timers.set(GroupChanged(group), connection.down_until)
            return verdicts.failed(connection.trouble)
        return self._pauses.reason(group) or self._overused.reason(group)

    def approval(self, group: PodGroupInfo, pods: Sequence[PodInfo]) -> bool | Wait:
        if (inquiry := self._inquiries.get(pods[0])) is None:
            inquiry = self._begin(group, pods)
        if inquiry.open:
            return verdicts.AWAITED
        if not inquiry.refused:
            self._pauses.forget(group)
        return not inquiry.refused

    def settled(self, pods: Sequence[PodInfo], bound: bool) -> None:
        if (inquiry := self._inquiries.pop(pods[0], None)) and not bound:
            inquiry.withdrawn = True
            self._bodies.unconfirmed -= inquiry.rows.keys()
            for member in inquiry.allocated:
                self.deallocate(member, inquiry.rows[member])

    def deallocate(self, member: PodInfo, row: int) -> None:
        def send(done: Done) -> None:
            body = partial(self._task, member, row)
            self._connection.ask(Verb.DEALLOCATE, body, replies.Outcome, lambda _: done())

        if Verb.DEALLOCATE in self._settings.paths:
            self._in_turn(row, send)

    def _begin(self, group: PodGroupInfo, pods: Sequence[PodInfo]) -> _Inquiry:
        rows = {member: member.row for member in pods if self._settings.manages(member)}
        samples = {member.shape: member for member in rows}
        alternatives = {shape: self._nodes.alternatives(m) for shape, m in samples.items()}
        rounds = deque[Callable[[_Inquiry], None]](
            [self._ask_of_queue, self._ask_for_scores, self._ask_of_pods, self._ask_of_gang]
        )
        inquiry = self._inquiries[pods[0]] = _Inquiry(group, rows, alternatives, rounds)
        self._bodies.unconfirmed |= rows.keys()
        self._go_on(inquiry)
        return inquiry

    def _go_on(self, inquiry: _Inquiry) -> None:
        while inquiry.rounds and not (inquiry.open or inquiry.refused or inquiry.withdrawn):
            inquiry.rounds.popleft()(inquiry)

    def _answered(self, inquiry: _Inquiry, passes: bool | str) -> None:
        """`passes` may also say why there is no answer."""
        if isinstance(passes, str):
            if self._settings.must_wait(inquiry.group) and not inquiry.withdrawn:
                self._refuse(inquiry, verdicts.failed(passes))
        elif not passes:
            inquiry.refused = True
        inquiry.open -= 1
        self._go_on(inquiry)
        if not (inquiry.open or inquiry.withdrawn):
            self._cluster.emit(ApprovalDue(inquiry.group))

    def _refuse(self, inquiry: _Inquiry, why: Wait) -> None:
        inquiry.refused = True
        self._pauses.begin(inquiry.group, why)

    def _ask_of_queue(self, inquiry: _Inquiry) -> None:
        def answered(answer: replies.Overused | str) -> None:
            self._answered(inquiry, answer if isinstance(answer, str) else not answer.overused)

        if Verb.QUEUE_OVERUSED in self._settings.paths and inquiry.group.queue:
            inquiry.open += 1
            self._overused.ask(inquiry.group.queue, answered)

    def _ask_for_scores(self, inquiry: _Inquiry) -> None:
        for member, row in inquiry.rows.items() if Verb.PRIORITIZE in self._settings.paths else ():
            others = [each for each in inquiry.alternatives[member.shape] if each != row]
            if others and not self._nodes.is_scored(member):
                inquiry.open += 1
                self._nodes.prioritize(member, [row, *others], partial(self._answered, inquiry))

    def _ask_of_pods(self, inquiry: _Inquiry) -> None:
        paths = self._settings.paths
        if Verb.PREDICATE not in paths and Verb.ALLOCATE not in paths:
            self._bodies.unconfirmed -= inquiry.rows.keys()
            return
        for row in dict.fromkeys(inquiry.rows.values()):
            for member in self._cluster.on_node[row].values():  # in the order of their placement
                if member in inquiry.rows:
                    inquiry.open += 1
                    self._in_turn(row, partial(self._filter, inquiry, member))

    def _filter(self, inquiry: _Inquiry, member: PodInfo, done: Done) -> None:
        def finish(passes: bool | str) -> None:
            if self._settings.lets_pass(passes) and not inquiry.withdrawn:
                self._bodies.unconfirmed.discard(member)
            done()
            self._answered(inquiry, passes)

        def filtered(passes: bool | str) -> None:
            if passes is False:
                self._try_other_nodes(inquiry, member)
            goes_on = self._settings.lets_pass(passes)
            if goes_on and Verb.ALLOCATE in self._settings.paths and not inquiry.withdrawn:
                self._allocate(inquiry, member, finish)
            else:
                finish(passes)

        if Verb.PREDICATE in self._settings.paths and not inquiry.withdrawn:
            self._nodes.predicate(member, inquiry.rows[member], filtered)
        else:
            self._connection.later(0, partial(filtered, True))

    def _try_other_nodes(self, inquiry: _Inquiry, member: PodInfo) -> None:
        """Ask about many at once, so that the gang is not placed again for each that is refused."""
        for row in inquiry.alternatives.pop(member.shape, ()):
            if row != inquiry.rows[member]:
                inquiry.open += 1
                self._nodes.predicate(member, row, lambda _: self._answered(inquiry, True))

    def _allocate(
        self, inquiry: _Inquiry, member: PodInfo, then: Callable[[bool | str], None]
    ) -> None:
        row = inquiry.rows[member]

        def answered(answer: replies.Outcome | str) -> None:
            if not isinstance(answer, str) and answer.error_message:
                why = f"cannot allocate pod {member.pod.metadata.name}"
                self._refuse(
                    inquiry, verdicts.refused(f"{why}: {replies.quoted(answer.error_message)}")
                )
                then(False)
                return
            inquiry.allocated.append(member)  # a call that failed may have been carried out
            if inquiry.withdrawn:
                self.deallocate(member, row)
            then(answer if isinstance(answer, str) else True)

        body = partial(self._task, member, row)
        self._connection.ask(Verb.ALLOCATE, body, replies.Outcome, answered, [member])

    def _ask_of_gang(self, inquiry: _Inquiry) -> None:
        def body() -> Json:
            return {"job": self._bodies.job(inquiry.group)}

        def answered(answer: replies.Ready | str) -> None:
            if not isinstance(answer, str) and not answer.status:
                self._refuse(inquiry, verdicts.refused("says that its gang is not ready"))
            self._answered(inquiry, answer if isinstance(answer, str) else answer.status)

        if Verb.JOB_READY in self._settings.paths:
            inquiry.open += 1
            self._connection.ask(Verb.JOB_READY, body, replies.Ready, answered)

    def _task(self, member: PodInfo, row: int) -> Json:
        return {"task": self._bodies.task(member, row)}

    def _in_turn(self, row: int, work: Callable[[Done], None]) -> None:
        def done() -> None:
            turns = self._turns[row]
            turns.popleft()
            if turns:
                turns[0](done)
            else:
                del self._turns[row]

        self._turns[row].append(work)
        if len(self._turns[row]) == 1:
            work(done)
