"""Reservations: node resources and quota kept for one gang, for a limited time."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum

from pyroclast.api.quantity import Amounts
from scheduler.engine.profile import Settings
from scheduler.engine.reservations.resources import Placement, Reserved, Shortfall, usage_of
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import (
    GroupChanged,
    ReservationChanged,
    ReservationExpiring,
    UsageChanged,
)
from scheduler.engine.state.work import PodGroupInfo, PodInfo

OVERRUN = 30.0
"""How far past its declared end a pod may run and still be taken to be ending."""


class Purpose(Enum):
    REPAIR = "repair"
    EVICTION = "eviction"
    STARVATION = "seniority"
    LATER_STAGE = "stage"


@dataclass
class Plan:
    """A placement that works once the awaited pods are gone."""

    placements: list[Placement]
    growth: Amounts
    awaited: dict[str, PodInfo]


@dataclass(eq=False)
class Reservation:
    group: PodGroupInfo
    purpose: Purpose
    plan: Plan
    progressed: float
    """When it was granted, or when an awaited pod last ended."""
    granted: float
    patience: float
    """For how long it may go without progress. Each earlier expiry doubles that."""
    movable: bool = False
    """Whether it is for a starving gang of several nodes, and moves to others as they come free."""
    gave_way: bool = False
    """Whether a small job has taken one of its nodes, which may happen once."""
    brief: bool = False
    """Whether it only carries a starving group over to a start that is about to happen."""
    instead_of: "Reservation | None" = None
    """The lasting one that a brief one replaced. It comes back if that start does not happen."""
    reserved: Reserved = field(default_factory=Reserved)
    backfills: bool = True
    shortfall: Shortfall = field(init=False)


def declared_end(member: PodInfo, now: float) -> float | None:
    """When the pod will be gone, if that is declared and still believable."""
    if member.leaving:
        deleted = member.pod.metadata.deletion_timestamp
        end = deleted.timestamp() if deleted else now
    elif (run_time := member.run_time) is not None:
        end = member.started + run_time
    else:
        return None
    return max(end, now) if now <= end + OVERRUN else None


def expected_start(awaited: Iterable[PodInfo], now: float) -> float | None:
    """When the last of the pods will be gone; None if that is not known of one of them."""
    latest = now
    for member in awaited:
        if (end := declared_end(member, now)) is None:
            return None
        latest = max(latest, end)
    return latest


def earliest_start(plan: Plan, now: float) -> float:
    """When the last awaited pod that has a declared end will be gone."""
    return max((declared_end(member, now) or now for member in plan.awaited.values()), default=now)


def runs_into_downtime(plan: Plan, cluster: Cluster) -> bool:
    """Whether, by the time that the gang can start, it could not end before some maintenance."""
    places = ((each.member, each.row) for each in plan.placements)
    return cluster.downtime.would_overlap(places, earliest_start(plan, cluster.now))


class Reservations:
    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self.by_group: dict[PodGroupInfo, Reservation] = {}
        self.stages: dict[PodGroupInfo, Reservation] = {}
        """Reservations for Jobs' later stages. They await no pod, and are not in `by_group`."""
        self.awaiting: dict[str, list[Reservation]] = {}
        """By pod UID, the reservations that wait for it. Only a repair shares a pod, and wins."""
        self.displaced: list[Reservation] = []
        """Starving gangs' lost reservations, to plan again before any scheduling attempt."""
        self.inherited: list[PodGroupInfo] = []
        """The starving groups that had one under an earlier engine. They are tried first."""
        self.not_before: dict[PodGroupInfo, float] = {}
        """When a group whose reservation has expired may have another."""
        self.version = 0
        """Goes up whenever a reservation is made, changed or dropped."""
        self._cluster = cluster
        self._settings = settings
        self._expirations: dict[PodGroupInfo, int] = {}
        self._interrupted: set[PodGroupInfo] = set()
        """The gangs that were displaced while they collected nodes, and have no new plan yet."""
        self._windows: dict[Reservation, float | None] = {}
        self._windows_as_of = (0.0, 0)
        self._stale: dict[Reservation, None] = {}

    def grant(
        self,
        group: PodGroupInfo,
        purpose: Purpose,
        plan: Plan,
        old: Reservation | None = None,
        *,
        patience: float | None = None,
        movable: bool = False,
        brief: bool = False,
    ) -> None:
        """A new plan for the same purpose is no progress, so it keeps the old deadline."""
        old = old or self.by_group.get(group)
        now = self._cluster.now
        self.drop(group)
        self._interrupted.discard(group)
        if old and old.purpose is purpose:
            reservation = replace(old, plan=plan, reserved=Reserved())
        else:
            patience = patience or self._settings.reservation_timeout
            reservation = Reservation(group, purpose, plan, now, now, patience, movable)
            reservation.brief, reservation.backfills = brief, not brief
        self.by_group[group] = reservation
        for uid in plan.awaited:
            self.awaiting.setdefault(uid, []).append(reservation)
        if purpose is Purpose.EVICTION:
            self._cluster.queues.post(group, "coming", plan.growth)
        self._reserve_afresh(reservation)
        self._cluster.timers.set(ReservationExpiring(group), self._deadline(reservation))
        self._cluster.emit(ReservationChanged(group))
        self._cluster.emit(UsageChanged())

    def drop(self, group: PodGroupInfo) -> None:
        if reservation := self.by_group.pop(group, None):
            reservation.reserved.apply(self._cluster, -1)
            self._cluster.queues.post(group, "coming", {})
            for uid in reservation.plan.awaited:
                self.awaiting[uid].remove(reservation)
                if not self.awaiting[uid]:
                    del self.awaiting[uid]
            self._stale.pop(reservation, None)
            self._cluster.timers.cancel(ReservationExpiring(group))
            self._cluster.emit(ReservationChanged(group))
            self._dropped(reservation)

    def close(self, group: PodGroupInfo) -> None:
        """The group has started, or is gone."""
        self.drop(group)
        self._expirations.pop(group, None)
        self._interrupted.discard(group)
        self.not_before.pop(group, None)

    def reserve_stages(self, group: PodGroupInfo, plan: Plan | None) -> None:
        """Reserve for the group's later stages, replacing any earlier such reservation."""
        old = self.stages.get(group)
        if plan == (old.plan if old else None):
            return
        if old:
            self.stages.pop(group).reserved.apply(self._cluster, -1)
            self._dropped(old)
        if plan:
            now = self._cluster.now
            self.stages[group] = Reservation(group, Purpose.LATER_STAGE, plan, now, now, math.inf)
            self._reserve_afresh(self.stages[group])

    def stage_for(self, group: PodGroupInfo, batch: Iterable[PodInfo]) -> list[Reservation]:
        """The later stages' reservation, unless the batch is only extra pods of a ready gang."""
        if (reservation := self.stages.get(group)) is None:
            return []
        of_a_stage = any(member.role in group.later for member in batch)
        return [reservation] if of_a_stage or not gangs.is_ready(group) else []

    def every(self) -> list[Reservation]:
        return [*self.by_group.values(), *self.stages.values()]

    def lasting(self) -> list[Reservation]:
        """The reservations that starving groups keep until they start."""
        every = self.by_group.values()
        return [each for each in every if each.purpose is Purpose.STARVATION and not each.brief]

    def was_cut_short(self, group: PodGroupInfo) -> bool:
        """Whether a reservation of the waiting group has expired, or has yet to be made again."""
        return group in self._expirations or group in self._interrupted

    def eviction_of(self, group: PodGroupInfo) -> Reservation | None:
        """The group's reservation, if it has one because it has evicted."""
        own = self.by_group.get(group)
        return own if own and own.purpose is Purpose.EVICTION else None

    def contestable(self) -> list[Reservation]:
        """The reservations that another group might be allowed to use."""
        overdue = (each for group, each in self.stages.items() if group.overdue)
        return [*self.by_group.values(), *overdue]

    def displace(self, reservation: Reservation | None) -> None:
        """Give up a plan that is no longer valid. Its group plans again before others are tried."""
        if reservation is None:
            return
        self._cluster.emit(GroupChanged(reservation.group))
        if reservation.purpose is Purpose.LATER_STAGE:
            self.reserve_stages(reservation.group, None)
        elif reservation.purpose is Purpose.EVICTION:
            self.grant(reservation.group, Purpose.EVICTION, Plan([], {}, {}))
        else:
            self.drop(reservation.group)
            if reservation.purpose is Purpose.STARVATION and not reservation.brief:
                self.displaced.append(reservation)
                if reservation.movable:
                    self._interrupted.add(reservation.group)

    def displace_awaiting(self, member: PodInfo) -> None:
        """The pod will not free what these plans count on."""
        for reservation in list(self.awaiting.get(member.uid, ())):
            self.displace(reservation)

    @contextmanager
    def node_changing(self, row: int, suits: Callable[[PodInfo, int], bool]) -> Iterator[None]:
        """Release a node's reservations while it changes, and restore those that still fit."""
        cluster = self._cluster
        reservations = [
            reservation for reservation in self.every() if row in reservation.reserved.nodes
        ]
        offered = {name: column.item(row) for name, column in cluster.nodes.allocatable.items()}
        devices = {kind: kind.devices_on(row) for kind in cluster.device_kinds if reservations}
        for reservation in reservations:
            reservation.reserved.apply(cluster, -1)
        yield
        shrunk = {
            name for name, was in offered.items() if cluster.nodes.allocatable[name][row] < was
        }
        changed = {
            (kind, row, device)
            for kind, before in devices.items()
            for device, description in before.items()
            if kind.devices_on(row).get(device) != description
        }
        for reservation in reservations:
            if all(
                shrunk.isdisjoint(placement.shape.request)
                and changed.isdisjoint(device for device, _ in usage_of(row, placement.devices))
                and suits(placement.member, row)
                for placement in reservation.plan.placements
                if placement.row == row
            ):
                reservation.reserved.apply(cluster, 1)
            else:
                reservation.reserved.announce_freed(cluster)
                reservation.reserved = Reserved()
                self.displace(reservation)

    def is_awaited(self, member: PodInfo, lifted: Sequence[Reservation]) -> bool:
        """Whether a reservation other than those in `lifted` waits for this pod to end."""
        return any(reservation not in lifted for reservation in self.awaiting.get(member.uid, ()))

    def lift(self, reservation: Reservation | None) -> None:
        """Let the open trial use the reserved resources. If the trial is kept, call `restore`."""
        if reservation:
            reservation.reserved.apply_in_trial(self._cluster, -1)

    def restore(self, reservation: Reservation | None) -> None:
        if reservation:
            reservation.reserved.apply(self._cluster, 1)

    def add_backfill(self, reservation: Reservation, borrowers: Iterable[PodInfo]) -> None:
        for member in borrowers:
            reservation.plan.awaited[member.uid] = member
            self.awaiting[member.uid] = [reservation]
        self._reserve_afresh(reservation)
        reservation.reserved.announce_freed(self._cluster)

    def backfill_window(self, reservation: Reservation) -> float | None:
        """For how long other pods may use the reserved resources without delaying their owner."""
        if not reservation.backfills or reservation.purpose is not Purpose.STARVATION:
            return None
        now = self._cluster.now
        if self._windows_as_of != (now, self.version):
            self._windows, self._windows_as_of = {}, (now, self.version)
        if reservation not in self._windows:
            start = expected_start(reservation.plan.awaited.values(), now)
            self._windows[reservation] = None if start is None else start - now
        return self._windows[reservation]

    def may_backfill(self, reservation: Reservation, run_time: float | None) -> bool:
        """Whether pods that run for so long would end before the owner could start anyway."""
        window = None if run_time is None else self.backfill_window(reservation)
        return window is not None and run_time is not None and run_time <= window

    def pod_gone(self, member: PodInfo) -> None:
        for reservation in self.awaiting.pop(member.uid, ()):
            now = self._cluster.now
            del reservation.plan.awaited[member.uid]
            reservation.shortfall.pod_going(member)
            reservation.progressed = now
            reservation.backfills &= (
                member.run_time is None or now <= member.started + member.run_time + OVERRUN
            )
            self._stale[reservation] = None
            if not reservation.plan.awaited:
                self._cluster.emit(GroupChanged(reservation.group))

    def refresh(self) -> None:
        """Reserve what awaited pods have freed, before anything else can be placed on it."""
        for reservation in self._stale:
            reservation.reserved.update(self._cluster, reservation.shortfall.changes())
            self.version += 1
        self._stale.clear()
        self._windows.clear()

    def queues_changed(self) -> None:
        """Reserve quota along each group's new path through the queue tree."""
        for reservation in self.every():
            self._reserve_afresh(reservation)

    def accounts_changed(self, group: PodGroupInfo) -> None:
        """Its plans were made under other limits, which they may pass."""
        self.displace(self.by_group.get(group))
        self.displace(self.stages.get(group))

    def expire(self, group: PodGroupInfo) -> None:
        """Drop the group's reservation if it has gone too long without progress."""
        if (reservation := self.by_group.get(group)) is None:
            return
        cluster = self._cluster
        if (deadline := self._deadline(reservation)) > cluster.now:
            cluster.timers.set(ReservationExpiring(group), deadline)
            return
        if reservation.instead_of:
            self._bring_back(reservation.instead_of, since=reservation.granted)
            return
        if not reservation.brief:
            self._expirations[group] = self._expirations.get(group, 0) + 1
        self.not_before[group] = cluster.now + self._settings.reserve_after
        cluster.timers.set(GroupChanged(group), self.not_before[group])
        cluster.emit(GroupChanged(group))
        self.drop(group)

    def _bring_back(self, lasting: Reservation, since: float) -> None:
        """Those that were made in its place meanwhile are dropped."""
        for each in self.lasting():
            if each.granted >= since and (each.movable or each.group.queue is lasting.group.queue):
                self.drop(each.group)
        lasting.progressed = self._cluster.now
        self.displace(lasting)

    def _dropped(self, reservation: Reservation) -> None:
        self.version += 1
        reservation.reserved.announce_freed(self._cluster)

    def _deadline(self, reservation: Reservation) -> float:
        if reservation.brief:
            return reservation.progressed + reservation.patience
        doubling: int = 2 ** min(self._expirations.get(reservation.group, 0), 20)
        deadline = reservation.progressed + reservation.patience * doubling
        awaited = reservation.plan.awaited.values()
        start = expected_start(awaited, self._cluster.now) if awaited else None
        return max(deadline, start + 1) if start and start > self._cluster.now else deadline

    def _reserve_afresh(self, reservation: Reservation) -> None:
        plan = reservation.plan
        self._cluster.pacer.spend((len(plan.placements) + len(plan.awaited)) / 50)
        reservation.shortfall = Shortfall(
            reservation.group, plan.placements, plan.growth, plan.awaited.values()
        )
        reservation.reserved.update(self._cluster, reservation.shortfall.changes())
        self.version += 1
