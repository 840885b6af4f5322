"""The oracle for wake-ups: whenever the engine rests, retrying every group must gain nothing."""

from contextlib import contextmanager
from math import inf
from unittest.mock import patch

from pyroclast.api.waits import Cause
from scheduler.engine.actions.planning import lost_work
from scheduler.engine.actions.planning.node_search import UnfinishedError
from scheduler.engine.actions.starvation.starving import CURED_BY_WAITING
from scheduler.engine.reservations.reservations import Purpose
from scheduler.engine.results import Admitted, Evicting, Placed, Unfinished, Unschedulable
from scheduler.engine.state.events import Inbox
from scheduler.engine.state.timers import Timers
from tests.scheduler.world import START, World

LONGEST_LAG = 75
"""For how long a pending reason may be wrong, or a starving group go without a reservation."""
_NO_NODE_NOW = {Cause.CLUSTER_FULL, Cause.FRAGMENTED, Cause.CONSTRAINTS, Cause.ROOM_HELD}
"""To a user and to an autoscaler these mean much the same."""


class CheckedWorld(World):
    """A world in which a missed wake-up fails the test at the moment that it is missed."""

    def restart(self, configuration=None):
        super().restart(configuration)
        self._resting_since = None
        self._has_news = True
        self._next_thorough_check = 0
        self._lagging_since = {}
        self._failed_at = {}

    def run(self, seconds=0.0):
        super().run(seconds)
        self._before_news()
        return self

    def later(self, seconds, action):
        super().later(seconds, lambda: (self._before_news(), action()))

    def _step(self):
        self._end_rest(longer_than=3)
        due = super()._step()
        for group in () if self.engine.paused else self.engine.cluster.groups.values():
            if self._failed_at.get(group, (None,))[0] is not group.failure:
                self._failed_at[group] = group.failure, self.now
        more_now = self._events and self._events[0][0] <= self.now
        if not more_now and (due is None or due > self.now):
            if self._has_news or self.now >= self._next_thorough_check:
                self._check(self.now)
            self._resting_since, self._has_news = self.now, False
        return due

    def _before_news(self):
        self._end_rest(longer_than=0.2)
        self._has_news = True

    def _end_rest(self, longer_than):
        """A missed timer shows only at the end of a rest, before the next event can hide it."""
        since, self._resting_since = self._resting_since, None
        if since is not None and self.now - since > longer_than:
            self._check(self.now - 0.01)

    def _check(self, now):
        engine, parts = self.engine, self.engine.parts
        engine.cluster.now = now
        thorough = now >= self._next_thorough_check
        if thorough:
            self._next_thorough_check = now + LONGEST_LAG / 5
        lagging, suspects = {}, {group for group, _ in self._lagging_since}
        with _leaving_no_trace(engine):
            for group in engine.cluster.groups.values():
                backing_off = now < group.retry_at
                if backing_off or parts.commit.lines.is_behind_an_equal(group):
                    continue
                if group.failure or group.waiting or group.live:
                    failure = self._retry(group)
                    if failure and (thorough or group in suspects):
                        lagging |= {(group, what): now for what in _lags(engine, group, failure)}
        self._lagging_since = {key: self._lagging_since.get(key, now) for key in lagging}
        for (group, what), since in self._lagging_since.items():
            assert now - since <= LONGEST_LAG, (
                f"from {since - START:.1f} s to {now - START:.1f} s {group.key} {what}"
            )

    def _retry(self, group):
        """Give the group an attempt that is not committed, and return its failure."""
        engine, reservations = self.engine, self.engine.reservations
        own, stages = reservations.by_group.get(group), reservations.stages.get(group)
        while isinstance(result := engine.parts.attempt(group), Unfinished):
            pass
        gain = type(result).__name__ if _is_progress(group, result, own) else None
        if isinstance(result, Evicting) and _backs_off_from_evicting(engine, group):
            gain = None
        if gain == "Evicting" and self._owes_its_victims_to_their_order(group):
            gain = None
        if own is None and group in reservations.by_group:
            gain = "a reservation for its lost pods"
        if stages is None and group in reservations.stages:
            gain = "a reservation for its later stages"
        assert gain is None, (
            f"at {engine.cluster.now - START:.2f} s no event woke {group.key}, which was refused "
            f"with {group.failure and group.failure.refusal}; a retry gives {gain}"
        )
        return getattr(result, "failure", None)

    def _owes_its_victims_to_their_order(self, group):
        """The search for victims is greedy, and no event marks a change in who has run longer."""
        _, then = self._failed_at.get(group, (None, self.now))
        at_stake = lost_work.time_at_stake
        with patch.object(lost_work, "time_at_stake", lambda member, _: at_stake(member, then)):
            while isinstance(result := self.engine.parts.attempt(group), Unfinished):
                pass
        return not isinstance(result, Evicting)


@contextmanager
def _leaving_no_trace(engine):
    """Retries set timers and renew caches. If those stayed, they would hide the engine's lapses."""
    cluster, attempt = engine.cluster, engine.parts.attempt
    scratch = [
        (cluster, "timers", Timers()),
        (cluster, "inbox", Inbox()),
        (attempt.allocate, "_found_no_nodes", set()),
        (attempt.preempt, "_found_no_victims", set()),
        (attempt.preempt._delay, "delayed", dict(attempt.preempt._delay.delayed)),
        (attempt.stages, "_together", dict(attempt.stages._together)),
        (attempt.oversized, "_next_check", dict(attempt.oversized._next_check)),
    ]
    kept = [(owner, name, getattr(owner, name)) for owner, name, _ in scratch]
    for each in scratch:
        setattr(*each)
    yield
    news = cluster.inbox
    for each in kept:
        setattr(*each)
    while event := news.pop():  # a retry may end a reservation that has become useless
        cluster.emit(event)


def _is_progress(group, result, reservation):
    match result:
        case Admitted() | Placed():
            return True
        case Evicting(preemption):
            return reservation is None or reservation.plan is not preemption.plan
        case Unschedulable(_, not_admitted):
            return not group.admitted and not_admitted is None
    return False


def _backs_off_from_evicting(engine, group):
    table = engine.parts.pending.unschedulable._table
    return (table.columns.evict_after[table.rows.get(group, [])] > engine.cluster.now).any()


def _lags(engine, group, failure):
    """What the engine may put right at leisure, and has not yet."""
    cause = engine.parts.commit.reasons._diagnosis.reason(group, failure).cause
    told = group.wait and group.wait.cause
    if not (told is cause or {told, cause} <= _NO_NODE_NOW or _is_still_true(engine, group)):
        yield f"says {told} in place of {cause}"
    if not cause.standing and _deserves_a_reservation(engine, group, failure):
        yield "starves, and its queue has no reservation"


def _is_still_true(engine, group):
    """A permanent reason is true even if an attempt would now meet another one first."""
    if group.wait and group.wait.cause is Cause.QUEUE_CLOSED:
        return engine.cluster.queues.by_name[group.wait.queue].queue.state != "Open"
    if group.wait and group.wait.cause in (Cause.OVER_GPU_QUOTA, Cause.OVER_USER_LIMIT):
        # Once no node suits some pods, there is no telling what they would count.
        gpus, batch = engine.parts.attempt.quota.policy.gpus, group.failure.batch
        shapes = {member.shape for member in batch} or group.first_shapes or ()
        return not all(gpus.of(group, shape).options for shape in shapes if shape.cards)
    if not (group.wait and group.wait.cause is Cause.OVER_CAPABILITY):
        return False
    resource, queue = group.wait.resource, engine.cluster.queues.by_name[group.wait.queue]
    need = engine.parts.attempt.quota.growth(group, group.failure.batch).get(resource, 0)
    return need + group.charge.get(resource, 0) > queue.capability.get(resource, inf)


def _deserves_a_reservation(engine, group, failure):
    reservations, now = engine.reservations, engine.cluster.now
    starving = [r for r in reservations.by_group.values() if r.purpose is Purpose.STARVATION]
    holders = {each.group.queue for each in starving}
    settings, held = engine.profile.settings, engine.parts.starvation.groups.held_by_budget
    if (
        failure.refusal.cause not in CURED_BY_WAITING
        or group.live
        or group in reservations.by_group
        or group.queue in holders
        or any(each.movable for each in starving)
        or engine.parts.starvation.budget.paused_until(group)
        or any(each.queue is group.queue and each.priority > group.priority for each in held)
        or len(holders) >= settings.most_reservations
        or now < max(group.waiting_since + 60, reservations.not_before.get(group, 0))
    ):
        return False
    while True:
        try:
            plan = engine.parts.reserve.plan(group, failure.batch)
        except UnfinishedError:
            continue
        return bool(plan and plan.awaited)
