"""No starvation: the first in each queue's line gets a claim once it has waited too long."""

from scheduler.engine.agenda import Agenda
from scheduler.engine.allocation import Allocation
from scheduler.engine.claims import Claims, Purpose
from scheduler.engine.cluster import Cluster
from scheduler.engine.node_search import UnfinishedError
from scheduler.engine.profile import Profile
from scheduler.engine.queues import QueueNode
from scheduler.engine.reasons import CURED_BY_WAITING, Reasons, Setback
from scheduler.engine.work import Group

_REVIEW_EVERY = 0.5
_RETRY_AFTER = 15.0
"""How long a group for which no plan was found lets those behind it have the claim."""


class Seniority:
    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        agenda: Agenda,
        allocation: Allocation,
        claims: Claims,
        reasons: Reasons,
    ) -> None:
        self.due: float | None = None
        self._cluster = cluster
        self._profile = profile
        self._agenda = agenda
        self._allocation = allocation
        self._claims = claims
        self._reasons = reasons
        self._reviewed = -_REVIEW_EVERY
        self._not_before: dict[Group, float] = {}
        self._in_vain: dict[Group, Setback] = {}

    def stir(self) -> None:
        """Something has changed, so a review is due."""
        self._review_at(self._reviewed + _REVIEW_EVERY)

    def rest(self, group: Group) -> None:
        """After its claim has lapsed, others get a chance at the room."""
        self._not_before[group] = self._cluster.now + self._profile.settings.claim_after

    def resting(self, group: Group) -> bool:
        return self._cluster.now < self._not_before.get(group, 0)

    def review(self) -> None:
        now = self._cluster.now
        if self.due is None or now < self.due:
            return
        self.due, self._reviewed = None, now
        self._not_before = {group: at for group, at in self._not_before.items() if at > now}
        setbacks = self._reasons.setbacks
        self._in_vain = {g: vain for g, vain in self._in_vain.items() if setbacks.get(g) is vain}
        holders = self._holders()
        served: set[QueueNode | None] = set()
        overdue = [group for group in self._agenda.asleep if self._overdue(group)]
        for group in self._agenda.in_order(overdue):
            holder = holders.get(group.queue)
            full = holder is None and len(holders) >= self._profile.settings.most_claims
            if group.queue in served or full:
                continue
            with self._cluster.guarded(group):
                try:
                    claimed = self._claim(group, holder)
                except UnfinishedError:
                    self.due = now
                    return
                if claimed:
                    served.add(group.queue)
                    holders[group.queue] = group
                    continue
            self._not_before[group], self._in_vain[group] = now + _RETRY_AFTER, setbacks[group]
            self.stir()
            return  # one vain plan a review keeps the engine responsive

    def _holders(self) -> dict[QueueNode | None, Group]:
        claims = self._claims.by_group.values()
        return {c.group.queue: c.group for c in claims if c.purpose is Purpose.SENIORITY}

    def _claim(self, group: Group, holder: Group | None) -> bool:
        """Give or keep the queue's one claim. A senior group takes it over from a junior."""
        batch = self._reasons.setbacks[group].batch
        claim = self._claims.by_group.get(group)
        if claim and claim.plan.awaited and bool(claim.plan.spots) == bool(batch):
            return True
        junior = self._claims.by_group.get(holder) if holder and holder is not group else None
        plan = self._allocation.waiting_plan(group, batch, [junior] if junior else [])
        if plan is None or not plan.awaited:
            self._claims.drop(group)
            return False
        if junior:
            self._claims.drop(junior.group)
            self._reasons.renew(junior.group)
        self._claims.grant(group, Purpose.SENIORITY, plan)
        self._reasons.renew(group)
        return True

    def _overdue(self, group: Group) -> bool:
        setback, claim = self._reasons.setbacks.get(group), self._claims.by_group.get(group)
        if setback is None or group.live or group.hopeless or group in self._in_vain:
            return False
        if setback.refusal.cause not in CURED_BY_WAITING:
            return False
        if claim:
            return claim.purpose is Purpose.SENIORITY
        due = max(group.waiting_since + self._patience(group), self._not_before.get(group, 0))
        if due > self._cluster.now:
            self._review_at(due)
        return due <= self._cluster.now

    def _patience(self, group: Group) -> float:
        with self._cluster.guarded(group):
            for each in self._profile.patiences:
                if (seconds := each.patience(group)) is not None:
                    return seconds
        return self._profile.settings.claim_after

    def _review_at(self, at: float) -> None:
        self.due = at if self.due is None else min(self.due, at)
