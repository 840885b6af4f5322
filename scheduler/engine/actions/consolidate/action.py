"""Decides for which waiting groups pods are moved, and when: by itself, and on request."""

from collections import deque
from collections.abc import Container, Hashable
from dataclasses import dataclass, field

import msgspec

from pyroclast.api.scheduler_state import CONSOLIDATIONS, MOVES, PAST_MOVES, DefragRequest, Records
from scheduler.engine import faults
from scheduler.engine.actions.consolidate.consolidations import Consolidations
from scheduler.engine.actions.consolidate.planner import WORK_LIMIT, Findings
from scheduler.engine.actions.consolidate.search import Search, Verdict
from scheduler.engine.actions.moving.budget import MoveBudget
from scheduler.engine.actions.moving.moves import Moves
from scheduler.engine.profile import Profile
from scheduler.engine.quota.order import QueueRanks
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import ClusterEvent, ConsolidationDue, Event, GroupChanged
from scheduler.engine.state.work import NO_NODES, PodGroupInfo, Rank

_REVIEW_EVERY = 5.0
_SEARCHES_A_REVIEW = 8
_CHECKS_A_REVIEW = 500
_RETRY_AFTER = 30.0
_RETRY_UNCHANGED_AFTER = 600.0
"""Even if nothing happens, cool-downs end and the budget grows."""
_MOST_TRIES = 3
"""After so many plans that did not start a group, no more pods are moved for it unasked."""


@dataclass
class _Tried:
    at: float
    version: int
    unfinished: Findings | None = None


@dataclass
class Consolidate:
    cluster: Cluster
    profile: Profile
    ranks: QueueRanks
    budget: MoveBudget
    moves: Moves
    consolidations: Consolidations
    search: Search
    _requests: dict[str, tuple[DefragRequest, Findings]] = field(default_factory=dict)
    _answers: Records = field(default_factory=dict)
    _to_restore: Records | None = None
    _outdated: bool = False
    _review_due: bool = False
    _reviewed: float = -_REVIEW_EVERY
    _version: int = 0
    """Counts the changes to the cluster."""
    _tried: dict[Hashable, _Tried] = field(default_factory=dict)
    _line: deque[PodGroupInfo] = field(default_factory=deque)
    _work_left: float = 0

    def request(self, key: str, request: DefragRequest) -> None:
        """The answer comes as the record of that key."""
        if key not in self._answers:
            self._requests.setdefault(key, (request, Findings()))

    def keep_requests(self, keys: Container[str]) -> None:
        """Forget the others: they were withdrawn, or expired, before they were answered."""
        self._requests = {key: each for key, each in self._requests.items() if key in keys}

    def note(self, event: Event) -> None:
        self._outdated = True
        if not self.profile.settings.consolidate:
            return
        if isinstance(event, ConsolidationDue):
            self._review_due = True
        elif isinstance(event, ClusterEvent | GroupChanged):
            self._version += 1
            self._review_at(0)

    def settle(self) -> bool:
        """Bring the moves up to date with the events so far. Returns whether there were any."""
        if (records := self._to_restore) is not None:
            self._to_restore, self._outdated = None, True
            with self.cluster.guarded(None):
                self.moves.restore(records)
                self.consolidations.restore(records)
        if not (self._outdated and (self.moves.under_way or self.consolidations.stored)):
            return False
        self._outdated = False
        self.moves.review()
        self.consolidations.review()
        return True

    def work(self) -> bool:
        """Do one piece of work, when no group can start. Returns False if there is none."""
        if self._requests:
            self._answer(next(iter(self._requests)))
        elif self._line:
            with self.cluster.guarded(group := self._line.popleft()):
                self._try(group)
        elif self._review_due:
            self._review()
        else:
            return False
        return True

    def records(self) -> Records:
        """The records to store: those that have changed since the last call."""
        answers, self._answers = self._answers, {}
        return self.moves.records() | self.consolidations.records() | answers

    def restore(self, records: Records) -> None:
        """They are taken up in the next step, once the queues are known."""
        keys = (MOVES.key, PAST_MOVES.key, CONSOLIDATIONS.key)
        self._to_restore = {key: records[key] for key in keys if key in records} or None

    def _answer(self, key: str) -> None:
        request, findings = self._requests[key]
        group = self.cluster.groups.get(request.group)
        verdict = Verdict("The scheduler failed on it; its log says why.")
        findings.unfinished = False
        if not (group and group.podgroup and group.podgroup.metadata.uid == request.uid):
            verdict = Verdict("Its PodGroup is gone, or this scheduler does not serve it.")
        else:
            with self.cluster.guarded(group):
                verdict = self.search.ruled_out(group) or self.search.run(group, findings)
                if findings.unfinished:
                    return
        del self._requests[key]
        answer = msgspec.structs.replace(request, **verdict._asdict())
        self._answers[key] = msgspec.to_builtins(answer)

    def _review(self) -> None:
        """Choose the next few groups to search for: the best of those tried longest ago."""
        now = self._reviewed = self.cluster.now
        self._review_due, self._work_left = False, WORK_LIMIT
        self._tried = {k: t for k, t in self._tried.items() if now < t.at + _RETRY_UNCHANGED_AFTER}
        due = self._due()
        if due and not self.budget.left():
            self._review_at(now + _RETRY_AFTER)
            return
        for count, key in enumerate(sorted(due, key=lambda key: due[key][0])):
            if len(self._line) == _SEARCHES_A_REVIEW or count == _CHECKS_A_REVIEW:
                self._review_at(0)
                break
            self.cluster.pacer.spend(0.5)
            with self.cluster.guarded(group := due[key][1]):
                if self.search.ruled_out(group):
                    self._tried[key] = _Tried(now, self._version)
                else:
                    self._line.append(group)

    def _due(self) -> dict[Hashable, tuple[Rank, PodGroupInfo]]:
        """For each kind of batch that is due a search, its best group."""
        cluster = self.cluster
        best: dict[Hashable, tuple[Rank, PodGroupInfo]] = {}
        self.ranks.refresh()
        for group in cluster.pacer.each(cluster.groups.values(), 0.005):
            if not (group.failure and group.failure.refusal is NO_NODES and group.queue):
                continue
            cluster.pacer.spend(0.05)
            key = self._key(group)
            tried = self._tried.get(key)
            if (at := self._due_at(group, tried)) is not None and at > cluster.now:
                self._review_at(at)
            elif at is not None:
                own = faults.rank_group(cluster, self.profile, group)
                rank = (tried.at if tried else 0, self.ranks[group.queue], own)
                if key not in best or rank < best[key][0]:
                    best[key] = rank, group
        return best

    def _due_at(self, group: PodGroupInfo, tried: _Tried | None) -> float | None:
        """None if no pods are to be moved for the group unasked."""
        settings, batch = self.profile.settings, group.failure.batch if group.failure else ()
        if not batch or not group.may_evict or group.hopeless:
            return None
        if batch[0].pod.spec.preemption_policy == "Never" or self.consolidations.made(group):
            return None
        at = batch[0].pod.metadata.created + settings.consolidate_after
        if earlier := self.consolidations.stored.get(group.key):
            if earlier.tries >= _MOST_TRIES:
                return None
            at = max(at, earlier.at + settings.move_cooldown)
        if tried and not tried.unfinished:
            changed = tried.version != self._version
            at = max(at, tried.at + (_RETRY_AFTER if changed else _RETRY_UNCHANGED_AFTER))
        return at

    def _try(self, group: PodGroupInfo) -> None:
        self._review_at(0)
        if self._work_left <= 0 or self.search.ruled_out(group):
            return
        tried = self._tried.get(key := self._key(group))
        findings = (tried and tried.unfinished) or Findings()
        self._tried[key] = tried = _Tried(self.cluster.now, self._version)
        if self._starts_soon(group):
            return
        if self.search.run(group, findings).moves:
            del self._tried[key]
        elif findings.unfinished:
            tried.unfinished = findings
        self._work_left -= findings.work

    def _starts_soon(self, group: PodGroupInfo) -> bool:
        """Whether declared run times say that it is about to start without any move."""
        start, now = group.wait and group.wait.start, self.cluster.now
        return bool(start and now <= start <= now + self.profile.settings.consolidate_after)

    def _key(self, group: PodGroupInfo) -> Hashable:
        """Equal for groups for which a search would end alike."""
        batch = group.failure.batch if group.failure else ()
        alike = self.search.placer.batch_key(group, batch)
        reserved = group in self.search.reservations.by_group
        return (alike, group.queue, group.priority) if alike and not reserved else group

    def _review_at(self, when: float) -> None:
        self.cluster.timers.set(ConsolidationDue(), max(when, self._reviewed + _REVIEW_EVERY))
