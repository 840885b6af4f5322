"""Orders the users of a queue that is under per-user limits: who has used least lately goes first.

A user's rank is the logarithm of their usage, plus the time in half-lives. So it stands still while
they run nothing. Moving a user's whole backlog at every change would be slow, so only their first
few groups in a queue have that exact rank. The others have a *ceiling*, which is a little worse,
and is raised whenever the rank reaches it.
"""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count, islice

from scheduler.engine.queueing.lines import Line
from scheduler.engine.queueing.past_usage import HALF_LIFE, PastUsage
from scheduler.engine.state import gangs
from scheduler.engine.state.accounts import Account, users_account
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import PodGroupInfo

_EXACT = 4
_NOTHING_USED = -1e9
_HEADROOM = 1.0
"""A new ceiling stands for twice the usage."""
_AHEAD = 60.0
"""Running work counts as if it had run for so much longer, so that each start counts at once."""
_DRIFT = 0.05
"""While a user runs work, their rank is renewed when their usage has grown by this part."""
_RENEWED_WITHIN = 3600.0
_MOVED_A_SECOND = 200
"""With a long backlog, those renewals are so far apart that they move at most so many groups."""
_NEGLIGIBLE = 0.01
"""A rank is left as it is if it would change by less than this for each group to be moved."""
_MOST_NEGLIGIBLE = 0.25


@dataclass(eq=False)
class _User:
    account: Account
    known_since: float
    """If the user had no history, when it began. What ran before that is added to it."""
    backdated: set[PodGroupInfo] = field(default_factory=set)
    rank: float = _NOTHING_USED
    ceiling: float = _NOTHING_USED
    renew_at: float = math.inf
    lines: dict[QueueNode, Line] = field(default_factory=dict)
    """By queue, the user's groups that have not started, and could."""
    exact: dict[PodGroupInfo, None] = field(default_factory=dict)


class FairOrder:
    def __init__(self, cluster: Cluster, past: PastUsage) -> None:
        self._cluster = cluster
        self._past = past
        self._changed = cluster.queues.accounts.follow()
        self._users: dict[Account, _User] = {}
        self._where: dict[PodGroupInfo, tuple[_User, QueueNode]] = {}
        self._outdated: dict[_User, None] = {}
        self._renewals: list[tuple[float, int, _User]] = []
        self._serial = count()

    def update(self, group: PodGroupInfo) -> None:
        """Call this before the group is put in its lines."""
        account, queue, podgroup = users_account(group), group.queue, group.podgroup
        if account is None or queue is None or queue.fifo or podgroup is None:
            self._leave(group)
            group.user_rank = 0.0
            return
        user = self._users.get(account) or self._add(account)
        if group.live or group.hopeless or gangs.is_ready(group):
            self._leave(group)
            self._backdate(user, group)
            group.user_rank = user.rank if group.live else user.ceiling
            return
        rank = -group.priority, podgroup.metadata.created, group.arrival
        if self._where.get(group) != (user, queue) or user.lines[queue].ranks[group] != rank:
            self._leave(group)
            self._where[group], self._outdated[user] = (user, queue), None
            user.lines.setdefault(queue, Line()).add(group, rank)
            group.user_rank = user.ceiling

    def settle(self, on_new_rank: Callable[[PodGroupInfo], None], last_event: float) -> bool:
        """Bring the ranks up to date as of that time. Returns False if there was nothing to do."""
        renewals = self._renewals
        while self._changed:
            account, _ = self._changed.popitem()
            changed = account.user and self._past.update(account)
            if not account.groups:
                self._users.pop(account, None)
            elif changed and (user := self._users.get(account)):
                self._renew(user)
        while renewals and renewals[0][0] <= last_event:
            at, _, user = heapq.heappop(renewals)
            if at == user.renew_at:
                user.renew_at = math.inf
                self._renew(user)
        if not self._outdated:
            return False
        self._rank_groups(self._outdated.popitem()[0], on_new_rank)
        return True

    def _add(self, account: Account) -> _User:
        known_since = 0.0 if self._past.of(account).at else self._cluster.now
        user = self._users[account] = _User(account, known_since)
        self._past.update(account)
        self._renew(user)
        return user

    def _backdate(self, user: _User, group: PodGroupInfo) -> None:
        first = next(iter(group.placed.values()), None)
        if first and 0 < first.started < user.known_since and group not in user.backdated:
            user.backdated.add(group)
            self._past.add(user.account, group.charge, user.known_since - first.started)
            self._renew(user)

    def _leave(self, group: PodGroupInfo) -> None:
        if where := self._where.pop(group, None):
            user, queue = where
            user.lines[queue].remove(group)
            if not user.lines[queue]:
                del user.lines[queue]
            user.exact.pop(group, None)
            self._outdated[user] = None

    def _renew(self, user: _User) -> None:
        """No timer is set: a rank matters only when something has happened."""
        now, usage = self._cluster.now, self._past.of(user.account)
        at = now + _AHEAD if usage.holding else usage.at
        used = usage.as_of(at)
        rank = math.log2(used) + at / HALF_LIFE if used > 0 else _NOTHING_USED
        if abs(rank - user.rank) > min(_NEGLIGIBLE * len(user.exact), _MOST_NEGLIGIBLE):
            user.rank, self._outdated[user] = rank, None
        if usage.holding and user.account.groups:
            drifted_in = _DRIFT * used / usage.holding * HALF_LIFE / math.log(2)
            soonest = max(1, len(self._where) / _MOVED_A_SECOND)
            due = now + min(max(soonest, drifted_in), _RENEWED_WITHIN)
            if due < user.renew_at:
                user.renew_at = due
                heapq.heappush(self._renewals, (due, next(self._serial), user))

    def _rank_groups(self, user: _User, on_new_rank: Callable[[PodGroupInfo], None]) -> None:
        """The groups are moved in such an order that none passes another of its user's."""
        others = list(user.exact)
        if user.rank > user.ceiling:
            user.ceiling = user.rank + _HEADROOM
            others = [group for line in user.lines.values() for group in line]
        user.exact = {g: None for line in user.lines.values() for g in islice(line, _EXACT)}
        ranks = dict.fromkeys(user.exact, user.rank)
        ranks |= {group: user.ceiling for group in others if group not in ranks}
        earlier = [group for group, rank in ranks.items() if rank < group.user_rank]
        later = [group for group, rank in ranks.items() if rank > group.user_rank]
        for group in self._cluster.pacer.each((*reversed(later), *earlier), 0.5):
            group.user_rank = ranks[group]
            with self._cluster.guarded(group):
                on_new_rank(group)
