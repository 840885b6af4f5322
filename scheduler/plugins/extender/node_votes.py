"""What the verbs `predicate` and `prioritize` have said of nodes, as a filter and a scorer.

A node counts as passing until the extender has refused it. A refusal that eviction may help holds
only while the node has all the pods that it had then.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from weakref import WeakKeyDictionary

import numpy as np

from pyroclast.api.meta import Json
from scheduler.arrays import Mask, Scores
from scheduler.engine.protocols import Check
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodGroupInfo, PodInfo
from scheduler.plugins.extender import replies, verdicts
from scheduler.plugins.extender.bodies import Bodies
from scheduler.plugins.extender.connection import Connection
from scheduler.plugins.extender.settings import Settings, Verb

NODES_AT_ONCE = 100
"""So many nodes are scored for a pod, or asked about after a refusal."""
_MOST_WORDINGS = 3
_MOST_TRIES = 32
"""After so many choices of pods to evict from one node, that is taken not to help."""
_REFUSED_A_PEER = 1e7
"""Taken off the score of a node that has refused another pod of the gang."""


@dataclass
class _Refusal:
    why: str
    version: int
    beside: list[frozenset[str]] | None
    """Sets of pods' UIDs, of each of which one would have to go. None if that would not help."""

    def holds(self, pods: Set[str]) -> bool:
        return self.beside is None or any(each <= pods for each in self.beside)


@dataclass
class _Votes:
    """For one group, by pod and then by the name of the node."""

    refusals: defaultdict[PodInfo, dict[str, _Refusal]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    scores: dict[PodInfo, dict[str, float]] = field(default_factory=dict)
    shunned: set[str] = field(default_factory=set)


class NodeVotes:
    def __init__(
        self, cluster: Cluster, settings: Settings, connection: Connection, bodies: Bodies
    ) -> None:
        self._cluster = cluster
        self._settings = settings
        self._connection = connection
        self._bodies = bodies
        self._groups: dict[PodGroupInfo | None, _Votes] = {}
        self._feasible = WeakKeyDictionary[Shape, Mask]()
        """The nodes on which the last pod of each shape could have gone."""
        self._offset = 0

    def concerns(self, member: PodInfo) -> bool:
        votes = self._groups.get(member.group)
        return votes is not None and bool(votes.refusals.get(member))

    def check_pod(self, member: PodInfo) -> Iterable[Check]:
        cluster, checks = self._cluster, dict[tuple[str, bool], Mask]()
        for name, refusal in self._groups[member.group].refusals[member].items():
            row, fixed = cluster.nodes.rows.get(name), refusal.beside is None
            if row is None or not refusal.holds(cluster.on_node[row].keys()):
                continue
            quote = f": {refusal.why}"
            key = (quote if (quote, fixed) in checks or len(checks) < _MOST_WORDINGS else "", fixed)
            if key not in checks:
                checks[key] = np.ones(cluster.nodes.size, np.bool_)
            checks[key][row] = False
        return [Check(f"refused by the extender{q}", m, fixed) for (q, fixed), m in checks.items()]

    def score_pod(self, member: PodInfo, feasible: Mask) -> Scores | None:
        if self._settings.manages(member):
            self._feasible[member.shape] = feasible.copy()
        if (votes := self._groups.get(member.group)) is None:
            return None
        rows, scores = self._cluster.nodes.rows, np.zeros(self._cluster.nodes.size)
        for name in votes.shunned & rows.keys():
            scores[rows[name]] = -_REFUSED_A_PEER
        for name, score in votes.scores.get(member, {}).items():
            if name in rows:
                scores[rows[name]] += score
        return scores

    def alternatives(self, member: PodInfo) -> list[int]:
        """Nodes on which a pod that has just been placed could have gone."""
        nodes, votes = self._cluster.nodes, self._groups.get(member.group)
        known = votes.refusals.get(member, {}) if votes else {}
        rows = np.flatnonzero(self._feasible.get(member.shape, ()))
        self._offset += NODES_AT_ONCE
        turned = np.roll(rows, -self._offset % max(1, len(rows))).tolist()
        unasked = (row for row in turned if nodes.present[row] and nodes.names[row] not in known)
        return list(islice(unasked, NODES_AT_ONCE - 1))

    def is_scored(self, member: PodInfo) -> bool:
        return member.group in self._groups and member in self._groups[member.group].scores

    def prioritize(
        self, member: PodInfo, rows: list[int], then: Callable[[bool | str], None]
    ) -> None:
        """`then` learns whether the first of the nodes is among the best, or what failed."""
        nodes = self._cluster.nodes
        first = nodes.names[rows[0]]

        def body() -> Json:
            present = (row for row in rows if nodes.objects[row])
            return {"task": self._bodies.task(member), "nodes": [*map(self._bodies.node, present)]}

        def answered(answer: replies.Scores | str) -> None:
            if not isinstance(answer, str) and answer.error_message:
                answer = f"answered {replies.quoted(answer.error_message)} at {Verb.PRIORITIZE}"
            if isinstance(answer, str):
                then(answer)
                return
            scores = self._votes(member.group).scores[member] = answer.node_score
            then(all(scores.get(nodes.names[row], 0) <= scores.get(first, 0) for row in rows))

        self._connection.ask(Verb.PRIORITIZE, body, replies.Scores, answered, [member], rows)

    def predicate(
        self,
        member: PodInfo,
        row: int,
        then: Callable[[bool | str], None],
        without: Collection[PodInfo] = (),
        adding: Collection[PodInfo] = (),
    ) -> None:
        """`then` learns whether the node passes with those changes, or why that is unknown."""
        name = self._cluster.nodes.names[row]
        beside: list[PodInfo] = []

        def body() -> Json:
            there = [*self._bodies.pods_on(row), *adding]
            beside.extend(each for each in there if each not in without and each is not member)
            return {"task": self._bodies.task(member), "node": self._bodies.node(row, beside)}

        def answered(answer: replies.Predicate | str) -> None:
            if isinstance(answer, str):
                then(answer)
                return
            if answer.status:
                self._note_refusal(member, name, beside, answer)
            then(not answer.status)

        self._connection.ask(Verb.PREDICATE, body, replies.Predicate, answered, [member], [row])

    def _note_refusal(
        self, member: PodInfo, name: str, beside: list[PodInfo], answer: replies.Predicate
    ) -> None:
        votes = self._votes(member.group)
        peers = [each for each in beside if each.group is member.group and not each.bound]
        old, sets = votes.refusals[member].get(name), None
        if (curable := answer.code == replies.EVICTION_MAY_HELP) or peers:
            new = frozenset(each.uid for each in (beside if curable else peers))
            known = (old and old.beside) or []
            # A pod that is placed before its peers passes the filter, and would come back for ever.
            sets = None if peers and new in known else list(dict.fromkeys([*known, new]))
        why, version = replies.quoted(answer.status), self._cluster.nodes.version
        votes.refusals[member][name] = _Refusal(
            why, version, sets if len(sets or ()) <= _MOST_TRIES else None
        )
        if not peers:
            votes.shunned.add(name)

    def _votes(self, group: PodGroupInfo | None) -> _Votes:
        if group not in self._groups:
            self._groups[group] = _Votes()
            self._connection.later(1, partial(self._review, group, 1))
        return self._groups[group]

    def _review(self, group: PodGroupInfo | None, pause: float) -> None:
        """Ask again about some refusals of a group that still waits, and forget those of others."""
        votes, cluster = self._groups[group], self._cluster
        waiting = {m for m in group.members.values() if not m.bound} if group else set()
        if group is None or not waiting or not verdicts.exists(cluster, group):
            del self._groups[group]
            return
        for member in votes.refusals.keys() - waiting:
            del votes.refusals[member]
        votes.scores = {
            m: scores
            for m, scores in votes.scores.items()
            if m.uid not in group.waiting and m in waiting
        }
        pause = verdicts.next_pause(pause)
        asked = list(islice(self._doubtful(group, votes), NODES_AT_ONCE))
        open_questions = len(asked)

        def answered(name: str, passes: bool | str) -> None:
            nonlocal open_questions
            if self._settings.lets_pass(passes):
                votes.shunned.discard(name)
                for refusals in votes.refusals.values():
                    refusals.pop(name, None)
                verdicts.wake(cluster, group)
            if not (open_questions := open_questions - 1):
                self._connection.later(pause, partial(self._review, group, pause))

        for member, name in asked:
            self.predicate(member, cluster.nodes.rows[name], partial(answered, name))
        if not asked:
            self._connection.later(pause, partial(self._review, group, pause))

    def _doubtful(self, group: PodGroupInfo, votes: _Votes) -> Iterator[tuple[PodInfo, str]]:
        """One waiting pod for each node. Nodes that have changed go first, and then the oldest."""
        nodes, oldest = self._cluster.nodes, dict[str, tuple[bool, int, PodInfo]]()
        for member, refusals in votes.refusals.items():
            for name, refusal in refusals.items() if member.uid in group.waiting else ():
                if (row := nodes.rows.get(name)) is not None and nodes.present[row]:
                    unchanged = nodes.changed_at.item(row) <= refusal.version
                    oldest.setdefault(name, (unchanged, refusal.version, member))
        return ((oldest[n][2], n) for n in sorted(oldest, key=lambda name: oldest[name][:2]))
