"""Claims: room and quota kept for one gang, for a limited time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from itertools import chain

from pyroclast.api.quantity import Amounts
from scheduler.engine import gangs
from scheduler.engine.cluster import Cluster
from scheduler.engine.holds import Hold, Shortfall, Spot
from scheduler.engine.profile import Settings
from scheduler.engine.timers import Timers
from scheduler.engine.work import Group, Member

_OVERRUN = 30.0
"""How far past its declared end a pod may run and still be taken to be ending."""


class Purpose(Enum):
    REPAIR = "repair"
    EVICTION = "eviction"
    SENIORITY = "seniority"
    LATER_STAGE = "stage"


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
    granted: float
    hold: Hold = field(default_factory=Hold)
    lends: bool = True
    shortfall: Shortfall = field(init=False)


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
        self.stages: dict[Group, Claim] = {}
        """Room for Jobs' later stages. It awaits no pod, and is held beside any other claim."""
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
        now = self._cluster.now
        self.drop(group)
        claim = self.by_group[group] = Claim(group, purpose, plan, now, now)
        if old and old.purpose is purpose:
            claim.progressed, claim.granted, claim.lends = old.progressed, old.granted, old.lends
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

    def hold_stages(self, group: Group, plan: Plan | None) -> None:
        """Hold this room for the group's later stages, in place of any that was held."""
        old = self.stages.get(group)
        if plan == (old.plan if old else None):
            return
        if old:
            self.stages.pop(group).hold.apply(self._cluster, -1)
            self._cluster.eased = True
        if plan:
            now = self._cluster.now
            self.stages[group] = Claim(group, Purpose.LATER_STAGE, plan, now, now)
            self._rehold(self.stages[group])

    def stage_for(self, group: Group, batch: Sequence[Member]) -> list[Claim]:
        """The room held for the group's later stages, unless the batch is only further pods."""
        if (held := self.stages.get(group)) is None:
            return []
        of_a_stage = any(member.role in group.later for member in batch)
        return [held] if of_a_stage or not gangs.is_whole(group) else []

    def every(self) -> list[Claim]:
        return [*self.by_group.values(), *self.stages.values()]

    def displace(self, claim: Claim | None) -> None:
        """Give up a plan that no longer holds. Its group plans again before others' turns."""
        if claim is None:
            return
        if claim.purpose is Purpose.LATER_STAGE:
            self.hold_stages(claim.group, None)
            self._cluster.touched[claim.group] = None
        elif claim.purpose is Purpose.EVICTION:
            self.grant(claim.group, Purpose.EVICTION, Plan([], {}, {}))
        else:
            self.drop(claim.group)
            if claim.purpose is Purpose.SENIORITY:
                self.displaced.append(claim)

    @contextmanager
    def node_changing(self, row: int, suits: Callable[[Member, int], bool]) -> Iterator[None]:
        """Lift the claims on a node while it changes, and keep those that still fit there."""
        cluster = self._cluster
        claims = [claim for claim in self.every() if row in claim.hold.nodes]
        offered = {name: column.item(row) for name, column in cluster.nodes.allocatable.items()}
        cards = cluster.cards.listed.get(row, ())
        for claim in claims:
            claim.hold.apply(cluster, -1)
        yield
        shrunk = {
            name for name, was in offered.items() if cluster.nodes.allocatable[name][row] < was
        }
        changed = {card.uuid for card in cards if card not in cluster.cards.listed.get(row, ())}
        for claim in claims:
            if all(
                shrunk.isdisjoint(spot.shape.request)
                and changed.isdisjoint(part.uuid for part in chain(*spot.assignment))
                and suits(spot.member, row)
                for spot in claim.plan.spots
                if spot.row == row
            ):
                claim.hold.apply(cluster, 1)
            else:
                claim.hold = Hold()
                self.displace(claim)

    def spoken_for(self, member: Member, lifted: Sequence[Claim]) -> bool:
        """Whether a claim other than these counts on the pod's going."""
        return any(claim not in lifted for claim in self.awaiting.get(member.uid, ()))

    def lift(self, claim: Claim | None) -> None:
        """Let the open trial use the held room. If the trial is kept, call `restore`."""
        if claim:
            claim.hold.apply_in_trial(self._cluster, -1)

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
            claim.shortfall.pod_going(member)
            claim.progressed = now
            claim.lends &= (
                member.run_time is None or now <= member.started + member.run_time + _OVERRUN
            )
            self._stale[claim] = None

    def refresh(self, *, everything: bool = False) -> None:
        """Keep what awaited pods have freed, before anything else can be placed on it."""
        for claim in self.every() if everything else ():
            self._rehold(claim)
        for claim in self._stale:
            claim.hold.update(self._cluster, claim.shortfall.changes())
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
        claim.shortfall = Shortfall(claim.group, plan.spots, plan.growth, plan.awaited.values())
        claim.hold.update(self._cluster, claim.shortfall.changes())
