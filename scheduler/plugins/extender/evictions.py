"""The verbs `preemptable` and `reclaimable`, and `predicate` for nodes that are to be cleared."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from pyroclast.api.meta import Json
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodGroupInfo, PodInfo
from scheduler.plugins.extender import replies, verdicts
from scheduler.plugins.extender.bodies import Bodies
from scheduler.plugins.extender.connection import LONGEST_PAUSE, Connection
from scheduler.plugins.extender.node_votes import NodeVotes
from scheduler.plugins.extender.settings import Settings, Verb


@dataclass(eq=False)
class _Votes:
    """For one group. They are forgotten once it has asked nothing for a while."""

    victims: dict[PodInfo, bool] = field(default_factory=dict)
    """Whether each may be evicted."""
    places: set[tuple[PodInfo, int]] = field(default_factory=set)
    """The places that pass the predicate once their victims are gone."""
    failure: str = ""
    open: int = 0
    asked_at: float = 0.0


class Evictions:
    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        connection: Connection,
        bodies: Bodies,
        nodes: NodeVotes,
        deallocate: Callable[[PodInfo, int], None],
    ) -> None:
        self._cluster = cluster
        self._settings = settings
        self._connection = connection
        self._bodies = bodies
        self._nodes = nodes
        self._deallocate = deallocate
        self._groups: dict[PodGroupInfo, _Votes] = {}

    def pins(self, member: PodInfo) -> bool:
        """Nobody knows whether the extender would let its replacement onto another node."""
        return Verb.PREDICATE in self._settings.paths and self._settings.manages(member)

    def spares_from(self, group: PodGroupInfo, victim: PodInfo) -> bool:
        votes = self._groups.get(group)
        return votes is not None and (bool(votes.failure) or votes.victims.get(victim) is False)

    def remark(self, group: PodGroupInfo) -> str:
        if (votes := self._groups.get(group)) and votes.failure:
            return f"It evicts nothing, because the extender {votes.failure}."
        if votes and not all(votes.victims.values()):
            return "The extender spares some of the pods that it could evict."
        return ""

    def consents(
        self, group: PodGroupInfo, places: Mapping[PodInfo, int], victims: Sequence[PodInfo]
    ) -> bool:
        if group not in self._groups:
            self._groups[group] = _Votes(asked_at=self._cluster.now)
            self._connection.later(LONGEST_PAUSE, partial(self._forget, group))
        votes = self._groups[group]
        if not votes.open:
            self._ask_of_victims(group, places, victims)
            self._ask_of_places(group, places, victims)
        if votes.open:
            votes.asked_at = self._cluster.now
            return False
        votes.places.clear()
        for victim in victims:
            if not victim.leaving and self._settings.manages(victim):
                self._deallocate(victim, victim.row)
        return True

    def _ask_of_victims(
        self, group: PodGroupInfo, places: Mapping[PodInfo, int], victims: Sequence[PodInfo]
    ) -> None:
        votes, evictors = self._groups[group], {row: member for member, row in places.items()}
        questions = defaultdict[tuple[Verb, PodInfo], list[PodInfo]](list)
        for victim in victims if places else ():
            own_queue = victim.group and victim.group.queue is group.queue
            verb = Verb.PREEMPTABLE if own_queue else Verb.RECLAIMABLE
            evictor = evictors.get(victim.row) or next(iter(places))
            asked = verb in self._settings.paths and self._settings.manages(evictor)
            if asked and not (victim.leaving or victim in votes.victims):
                questions[verb, evictor].append(victim)
        for (verb, evictor), evictees in questions.items():
            votes.open += 1
            body = partial(self._body, evictor, evictees)
            then = partial(self._voted, group, evictees)
            self._connection.ask(verb, body, replies.Victims, then, [evictor, *evictees])

    def _ask_of_places(
        self, group: PodGroupInfo, places: Mapping[PodInfo, int], victims: Sequence[PodInfo]
    ) -> None:
        votes, gone = self._groups[group], set(victims)
        earlier = defaultdict[int, list[PodInfo]](list)
        for member, row in places.items():
            if self.pins(member) and (member, row) not in votes.places:
                votes.open += 1
                then = partial(self._filtered, group, (member, row))
                self._nodes.predicate(member, row, then, gone, list(earlier[row]))
            earlier[row].append(member)

    def _body(self, evictor: PodInfo, evictees: Sequence[PodInfo]) -> Json:
        return {
            "evictor": self._bodies.task(evictor),
            "evictees": [*map(self._bodies.task, evictees)],
        }

    def _voted(
        self, group: PodGroupInfo, evictees: Sequence[PodInfo], answer: replies.Victims | str
    ) -> None:
        votes = self._groups[group]
        if isinstance(answer, str):
            votes.failure = answer
        else:
            abstains, named = answer.status == replies.ABSTAIN, answer.uids()
            votes.victims |= {each: abstains or each.uid in named for each in evictees}
        self._answered(group)

    def _filtered(
        self, group: PodGroupInfo, place: tuple[PodInfo, int], passes: bool | str
    ) -> None:
        if self._settings.lets_pass(passes):
            self._groups[group].places.add(place)
        elif isinstance(passes, str):
            self._groups[group].failure = passes
        self._answered(group)

    def _answered(self, group: PodGroupInfo) -> None:
        self._groups[group].open -= 1
        if not self._groups[group].open:
            verdicts.wake(self._cluster, group)

    def _forget(self, group: PodGroupInfo) -> None:
        votes = self._groups[group]
        if (left := votes.asked_at + LONGEST_PAUSE - self._cluster.now) > 0 or votes.open:
            self._connection.later(max(left, 1), partial(self._forget, group))
        else:
            del self._groups[group]
            verdicts.wake(self._cluster, group)
