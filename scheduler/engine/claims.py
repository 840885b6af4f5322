"""Claims: room and quota kept for one gang, for a limited time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum

from pyroclast.api.quantity import Amounts
from scheduler.engine.cluster import Cluster
from scheduler.engine.holds import Hold, Spot, hold_for
from scheduler.engine.profile import Settings
from scheduler.engine.timers import Timers
from scheduler.engine.work import Group, Member

_OVERRUN = 30.0
"""How far past its declared end a pod may run and still be taken to be ending."""


class Purpose(Enum):
    REPAIR = "repair"
    EVICTION = "eviction"
    SENIORITY = "seniority"


@dataclass
class Plan:
    """A placement that works once the awaited pods are gone."""

    spots: list[Spot]
    growth: Amounts
    awaited: dict[str, Member]


@dataclass(eq=False)
class Claim:
    group: Group
    purpose: Purpose
    plan: Plan
    progressed: float
    """When it was granted, or when an awaited pod last ended."""
    hold: Hold = field(default_factory=Hold)
    lends: bool = True


def declared_end(member: Member, now: float) -> float | None:
    """When the pod will be gone, if that is declared and still believable."""
    if member.leaving:
        deleted = member.pod.metadata.deletion_timestamp
        end = deleted.timestamp() if deleted else now
    elif (run_time := member.run_time) is not None:
        end = member.started + run_time
    else:
        return None
    return max(end, now) if now <= end + _OVERRUN else None


def expected_start(awaited: Iterable[Member], now: float) -> float | None:
    ends = [declared_end(member, now) for member in awaited]
    return None if None in ends else max((end for end in ends if end), default=now)


class Claims:
    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self.by_group: dict[Group, Claim] = {}
        self.awaiting: dict[str, list[Claim]] = {}
        """By pod UID. Only a repair awaits a pod that another claim does, and it comes first."""
        self.displaced: list[Claim] = []
        """Claims by seniority that lost their place, to be planned again before any turn."""
        self.timers: Timers[Group] = Timers()
        self._cluster = cluster
        self._settings = settings
        self._lapses: dict[Group, int] = {}
        self._stale: dict[Claim, None] = {}

    def grant(self, group: Group, purpose: Purpose, plan: Plan, old: Claim | None = None) -> None:
        """A new plan for the same purpose is no progress, so it keeps the old deadline."""
        old = old or self.by_group.get(group)
        self.drop(group)
        claim = self.by_group[group] = Claim(group, purpose, plan, self._cluster.now)
        if old and old.purpose is purpose:
            claim.progressed, claim.lends = old.progressed, old.lends
        for uid in plan.awaited:
            self.awaiting.setdefault(uid, []).append(claim)
        if purpose is Purpose.EVICTION:
            self._cluster.queues.post(group, "coming", plan.growth)
        self._rehold(claim)
        self.timers.set(group, self._deadline(claim))

    def drop(self, group: Group) -> None:
        if claim := self.by_group.pop(group, None):
            claim.hold.apply(self._cluster, -1)
            self._cluster.queues.post(group, "coming", {})
            for uid in claim.plan.awaited:
                self.awaiting[uid].remove(claim)
                if not self.awaiting[uid]:
                    del self.awaiting[uid]
            self._stale.pop(claim, None)
            self.timers.cancel(group)
            self._cluster.eased = True

    def close(self, group: Group) -> None:
        """The group has started, or is gone."""
        self.drop(group)
        self._lapses.pop(group, None)

    def displace(self, claim: Claim | None) -> None:
        """Drop a claim whose plan no longer holds. Other purposes make their group go first."""
        if claim:
            self.drop(claim.group)
            if claim.purpose is Purpose.SENIORITY:
                self.displaced.append(claim)

    def displace_from(self, row: int) -> None:
        for claim in [claim for claim in self.by_group.values() if row in claim.hold.nodes]:
            self.displace(claim)

    def spoken_for(self, member: Member, lifted: Sequence[Claim]) -> bool:
        """Whether a claim other than these counts on the pod's going."""
        return any(claim not in lifted for claim in self.awaiting.get(member.uid, ()))

    def lift(self, claim: Claim | None) -> None:
        """Let the open trial use the held room. If the trial is kept, call `restore`."""
        if claim:
            hold = claim.hold
            hold.apply(self._cluster, -1)
            self._cluster.on_undo(lambda: hold.apply(self._cluster, 1))

    def restore(self, claim: Claim | None) -> None:
        if claim:
            claim.hold.apply(self._cluster, 1)

    def lend(self, claim: Claim, borrowers: Iterable[Member]) -> None:
        for member in borrowers:
            claim.plan.awaited[member.uid] = member
            self.awaiting[member.uid] = [claim]
        self._rehold(claim)

    def may_lend(self, claim: Claim, run_times: list[float | None]) -> bool:
        """Whether pods that run so long would end before the claim's owner could start anyway."""
        now = self._cluster.now
        if not claim.lends or claim.purpose is not Purpose.SENIORITY or None in run_times:
            return False
        start = expected_start(claim.plan.awaited.values(), now)
        return start is not None and all(now + (seconds or 0) <= start for seconds in run_times)

    def pod_gone(self, member: Member) -> None:
        for claim in self.awaiting.pop(member.uid, ()):
            now = self._cluster.now
            del claim.plan.awaited[member.uid]
            claim.progressed = now
            claim.lends &= (
                member.run_time is None or now <= member.started + member.run_time + _OVERRUN
            )
            self._stale[claim] = None

    def refresh(self, *, everything: bool = False) -> None:
        """Keep what awaited pods have freed, before anything else can be placed on it."""
        for claim in list(self.by_group.values() if everything else self._stale):
            self._rehold(claim)
        self._stale.clear()

    def lapse(self) -> list[Group]:
        """Drop the claims that have gone too long without progress, and return their groups."""
        lapsed = []
        for group in list(self.timers.expired(self._cluster.now)):
            deadline = self._deadline(self.by_group[group])
            if deadline > self._cluster.now:
                self.timers.set(group, deadline)
            else:
                self._lapses[group] = self._lapses.get(group, 0) + 1
                self.drop(group)
                lapsed.append(group)
        return lapsed

    def _deadline(self, claim: Claim) -> float:
        doubling: int = 2 ** min(self._lapses.get(claim.group, 0), 20)
        deadline = claim.progressed + self._settings.claim_patience * doubling
        awaited = claim.plan.awaited.values()
        start = expected_start(awaited, self._cluster.now) if awaited else None
        return max(deadline, start + 1) if start and start > self._cluster.now else deadline

    def _rehold(self, claim: Claim) -> None:
        plan = claim.plan
        claim.hold.apply(self._cluster, -1)
        claim.hold = hold_for(claim.group, plan.spots, plan.growth, plan.awaited.values())
        claim.hold.apply(self._cluster, 1)
