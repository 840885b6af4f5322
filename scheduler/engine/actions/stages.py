"""Reserving resources for a Job's later stages: tasks that `dependsOn` has not yet let start.

Stand-ins for their pods are placed together with the Job's first pods, and those placements are
reserved. Otherwise two MPI Jobs' workers could fill the cluster, and neither launcher would start.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from scheduler.engine.actions.other_devices import OtherDevices
from scheduler.engine.actions.reserve import Reserve
from scheduler.engine.placement.fit_errors import FitErrors
from scheduler.engine.placement.placer import Placer
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Plan, Reservations
from scheduler.engine.reservations.resources import placement_of
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import GroupChanged
from scheduler.engine.state.work import PodGroupInfo, PodInfo, excess

_CACHED_FOR = 60.0
"""How long to cache whether a Job's stages could ever run at the same time."""


def stand_ins(group: PodGroupInfo, batch: Iterable[PodInfo] = ()) -> list[PodInfo]:
    """A stand-in for each pod of a later stage that is not placed, succeeded or in the batch.

    A stage has begun once the PodGroup states a minimum for its task.
    """
    if not group.later or group.podgroup is None:
        return []
    begun = group.podgroup.spec.min_task_member
    have = Counter(group.live_roles)
    if any(
        have[task] < min(begun.get(task, 0), len(s.stand_ins)) for task, s in group.later.items()
    ):
        have.update(each.role for each in (*group.succeeded.values(), *batch))
    return [
        member
        for task, stage in group.later.items()
        for member in stage.stand_ins[have[task] : begun.get(task)]
    ]


class Stages:
    def __init__(
        self,
        cluster: Cluster,
        quota: Quota,
        placer: Placer,
        reservations: Reservations,
        reserve: Reserve,
        fit_errors: FitErrors,
    ) -> None:
        self._cluster = cluster
        self._quota = quota
        self._placer = placer
        self._reservations = reservations
        self._reserve = reserve
        self._fit_errors = fit_errors
        self._together: dict[PodGroupInfo, tuple[float, bool]] = {}

    def lacks_reservation(self, group: PodGroupInfo) -> bool:
        """Whether the Job has started, and a later stage lacks the reservation that it needs."""
        return bool(group.later and group.live and self._needs_reservation(group))

    def to_place_with(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> list[PodInfo]:
        """The stand-ins that should fit beside the batch, unless they have a reservation."""
        if not group.later:
            return []
        reserved = group in self._reservations.stages and not self._reservations.stage_for(
            group, batch
        )
        return [] if reserved else stand_ins(group, batch)

    def required(
        self, group: PodGroupInfo, batch: Sequence[PodInfo], later: list[PodInfo]
    ) -> list[PodInfo]:
        """The stand-ins in `later` that must fit too before the batch may start.

        Stages that could never run at the same time are taken to run one after the other.
        """
        if gangs.is_below_minimum(group) or any(member.role in group.later for member in batch):
            return []
        if self._can_run_together(group, later if group.live else [*batch, *later]):
            return later
        starting_together: defaultdict[object, list[PodInfo]] = defaultdict(list)
        for member in () if group.ready else later:
            starting_together[group.later[member.role].after].append(member)
        for stage in starting_together.values():
            limit = self._quota.refusal(group, stage, self._quota.growth(group, stage))
            if (limit and limit.cause.standing) or self._fit_errors.impossible(stage):
                return stage
        return _launchers(group, later)

    def reserve(self, group: PodGroupInfo, placed: Sequence[PodInfo]) -> None:
        """Remove placed stand-ins from the cluster state, and reserve their placements instead."""
        self._reservations.reserve_stages(group, self._plan(group, placed))

    def update(self, group: PodGroupInfo) -> None:
        """Bring the reservation up to date with the pods that are still to come."""
        reserved = self._reservations.stages.get(group)
        starts_anew = gangs.has_enough_pods(group) and not gangs.is_ready(group)
        between_stages = reserved and group.succeeded and not starts_anew
        wanted = self._wanted(group) if group.live or between_stages else []
        if wanted == (
            [placement.member for placement in reserved.plan.placements] if reserved else []
        ):
            return
        for members in (wanted, _launchers(group, wanted)):
            with self._cluster.trial():
                self._reservations.lift(reserved)
                before = group.charge
                with OtherDevices(self._cluster, self._quota, self._placer).steering(
                    group, members
                ):
                    fits = bool(members) and self._placer.place_batch(group, members)
                fits = fits and not self._quota.overdrawn(group, members, before)
                plan = self._plan(group, members) if fits else None
            if plan:
                break
        self._reservations.reserve_stages(group, plan)

    def forget(self, group: PodGroupInfo) -> None:
        self._reservations.reserve_stages(group, None)
        self._together.pop(group, None)

    def is_outdated(self, group: PodGroupInfo) -> bool:
        """Whether the group needs a scheduling attempt to update its later stages' reservation."""
        return group in self._reservations.stages or self.lacks_reservation(group)

    def _can_run_together(self, group: PodGroupInfo, pods: list[PodInfo]) -> bool:
        """The answer is cached. All groups' answers expire together, so one step renews them."""
        now = self._cluster.now
        until, together = self._together.get(group, (0.0, False))
        if now >= until:
            together = self._reserve.fits_eventually(group, pods)
            self._together[group] = (now // _CACHED_FOR + 1) * _CACHED_FOR, together
        elif together:
            self._cluster.timers.set(GroupChanged(group), until)
        return together

    def _needs_reservation(self, group: PodGroupInfo) -> bool:
        return group not in self._reservations.stages and bool(self._wanted(group))

    def _wanted(self, group: PodGroupInfo) -> list[PodInfo]:
        """The stand-ins to reserve for, less the pods in the group's other reservation."""
        reservation = self._reservations.by_group.get(group)
        return stand_ins(
            group,
            [placement.member for placement in reservation.plan.placements] if reservation else (),
        )

    def _plan(self, group: PodGroupInfo, placed: Sequence[PodInfo]) -> Plan | None:
        placements, charge = [placement_of(member) for member in placed], group.charge
        for member in placed:
            self._cluster.remove(member)
        return Plan(placements, excess(charge, group.charge), {}) if placements else None


def _launchers(group: PodGroupInfo, later: list[PodInfo]) -> list[PodInfo]:
    """The stand-ins of stages that running tasks need in order to finish, as MPI's launcher."""
    begun = group.podgroup.spec.min_task_member if group.podgroup else {}
    beside = {task: stage.beside for task, stage in group.later.items()}
    return [m for m in later if beside[m.role] and all(name in begun for name in beside[m.role])]
