"""One group's turn: admit it, place its next pods, make room for them, or note why not."""

from collections.abc import Callable, Sequence
from itertools import islice

from pyroclast.api.waits import Cause, Wait
from scheduler.engine.actions.allocate import NO_ROOM
from scheduler.engine.explain.pending_reasons import Failure, missing_group, missing_pods
from scheduler.engine.parts import Parts
from scheduler.engine.reservations.reservations import Purpose
from scheduler.engine.state import gangs
from scheduler.engine.state.work import PodGroupInfo, PodInfo

_GRACE = 3.0
"""How long pods, or their PodGroup, may take to appear before their absence is worth reporting."""
_EVICTIONS_TRIED = 8
"""For so many of a whole gang's further pods is an eviction planned in one turn."""


class Turns:
    def __init__(self, parts: Parts, moved: Callable[[PodGroupInfo], None]) -> None:
        """`moved` is told of each group whose state a turn has changed."""
        self.cluster, self.profile, self.quota = parts.cluster, parts.profile, parts.quota
        self.placer, self.active, self.admission = parts.placer, parts.active, parts.admission
        self.allocation, self.reservations, self.reasons = (
            parts.allocation,
            parts.reservations,
            parts.reasons,
        )
        self.reserve, self.binder, self.repair = parts.reserve, parts.binder, parts.repair
        self.stages, self.oversized = parts.stages, parts.oversized
        self.moved = moved

    def take(self, group: PodGroupInfo) -> int:
        """Returns how many pods were placed. Raises `UnfinishedError` if it needs another turn."""
        if group in self.cluster.failed or self.cluster.now < group.retry_at:
            return 0
        if group.protected:  # a cool-down may have ended
            self.quota.guarantees.review(group)
        if self.stages.lacks_room(group) and gangs.is_whole(group):
            self.stages.keep(group)
        placed = self._take(group)
        if group.later or group in self.reservations.stages:
            self.stages.keep(group)
            if self.stages.lacks_room(group):
                self.active.sleep(group)
        return placed

    def _take(self, group: PodGroupInfo) -> int:
        if group.podgroup is None:
            self._wait(group, Failure(missing_group(group)), after=_GRACE)
        elif group.problem:
            summary = f"Its PodGroup cannot be read: {group.problem}."
            self._wait(group, Failure(Wait(Cause.UNSUPPORTED, summary, "correct that field.")))
        elif gangs.is_whole(group):
            return self._grow(group)
        elif gangs.has_enough_pods(group):
            return self._start(group)
        elif group.admitted or group.live:
            self._await_pods(group)
        elif self.admission.outside.first(group.kind) is group:
            self._admit(group)
        return 0

    def _admit(self, group: PodGroupInfo) -> None:
        if refusal := self._admission_refusal(group):
            if refusal.cause not in (Cause.QUEUE_LIMIT, Cause.IN_LINE):
                self.reservations.drop(group)
            too_large = self.oversized.refusal(group) if refusal.cause is Cause.IN_LINE else None
            self._wait(group, Failure(too_large or refusal))
            return
        self.admission.admit(group, has_pods=False)
        self.reasons.clear(group)
        if not self._limit_pods(group):
            self.moved(group)

    def _limit_pods(self, group: PodGroupInfo) -> bool:
        """Returns whether the gang is too large for the cluster, and may have only some pods."""
        limit = group.pod_limit
        if too_large := self.oversized.refusal(group):
            self.admission.stop_expecting(group)
            self.oversized.limit_pods(group)
            self._wait(group, Failure(too_large))
        elif limit is not None:
            self.oversized.forget(group)
            self.reasons.clear(group)
        if group.pod_limit != limit:
            self.moved(group)
        return too_large is not None

    def _admission_refusal(self, group: PodGroupInfo) -> Wait | None:
        if refusal := self.admission.held_by_fifo(group, placing=False):
            return refusal
        growth = self.quota.growth(group, ())
        with self.cluster.trial():
            for reservation in self.allocation.open_to(group, growth):
                self.reservations.lift(reservation)
            refusal = self.admission.refusal(group)
        if (
            refusal
            and refusal.cause is Cause.QUEUE_LIMIT
            and self.admission.among_first(group)
            and self.allocation.eviction_plan(group, (), growth)
        ):
            return None
        return refusal

    def _await_pods(self, group: PodGroupInfo) -> None:
        """The gang lacks pods. If it has just lost some, keep room for their replacements."""
        if self._limit_pods(group):
            return
        stand_ins = self.repair.stand_ins(group)
        batch = stand_ins and gangs.minimum_batch(group, [*group.waiting.values(), *stand_ins])
        if batch:
            self._keep_room(group, batch)
        elif group.live:
            self.reservations.drop(group)
        in_flux = batch or group in self.admission.expected or any(group.leaving.values())
        wanted = group.podgroup and group.podgroup.spec.min_member > 0
        if not in_flux and (group.waiting or group.live or (wanted and not group.has_run)):
            self.reasons.note(group, Failure(missing_pods(group)), after=_GRACE)
        elif not group.waiting:
            self.reasons.clear(group)
        if batch and group not in self.reservations.by_group:
            self.active.sleep(group)

    def _start(self, group: PodGroupInfo) -> int:
        """Place what makes the gang whole: its first pods, or replacements."""
        tried_first = self.admission.stop_expecting(group) or group.pod_limit is not None
        self.oversized.forget(group)
        if not group.admitted and not self._admission_refusal(group):
            self.admission.admit(group, has_pods=True)
            tried_first = True
        try:
            return self._place_minimum(group)
        finally:
            if tried_first and not group.live:
                self.moved(group)

    def _place_minimum(self, group: PodGroupInfo) -> int:
        gangs.sort_waiting(group, self.profile.rank_pod)
        batch = gangs.minimum_batch(group, group.waiting.values()) or []
        refusal = self._hindrance(group) or (None if batch else missing_pods(group))
        if refusal is None:
            first = batch
            refusal, batch = self._place_with_stages(group, first)
            if refusal and (other := self._other_minimum(group, first)):
                refused, other = self._place_with_stages(group, other)
                refusal, batch = (refusal, batch) if refused else (None, other)
        if refusal is None:
            return self._commit(group, batch)
        try:
            self._make_room(group, batch, refusal)
        finally:
            self._wait(group, Failure(refusal, batch))
        return 0

    def _grow(self, group: PodGroupInfo) -> int:
        """Place one more of a whole gang's pods; then other groups get their turn."""
        if not group.waiting:
            return 0
        gangs.sort_waiting(group, self.profile.rank_pod)
        if refusal := self._hindrance(group):
            self._wait(group, Failure(refusal, [next(iter(group.waiting.values()))]))
            return 0
        refused: dict[object, Failure] = {}
        for batch in gangs.extra_batches(group):
            confined, later = gangs.confined_subgroup(batch[0]), batch[0].role in group.later
            fit_key = (confined, later, *map(self.placer.fit_key, batch))
            if fit_key not in refused:
                refusal, tried = self._place_with_stages(group, batch)
                if refusal is None:
                    return self._commit(group, tried, extra=True)
                refused[fit_key] = Failure(refusal, tried)
        for failure in islice(refused.values(), _EVICTIONS_TRIED):
            if self._make_room(group, failure.batch, failure.refusal):
                break
        incomplete = Wait(
            Cause.MISSING_PODS, "Its subgroup lacks pods.", "create the rest of them."
        )
        self._wait(
            group, next(iter(refused.values()), Failure(incomplete)), after=_GRACE * (not refused)
        )
        return 0

    def _hindrance(self, group: PodGroupInfo) -> Wait | None:
        state = self.repair.state(group)
        if refusal := self.quota.barred(group, repairing=gangs.is_broken(group)):
            return refusal
        if self.cluster.now < state.not_before:
            return Wait(
                Cause.BIND_FAILED, state.trouble, "see the pods' events; it is tried again."
            )
        return self.admission.held_by_fifo(group, placing=True)

    def _place_with_stages(
        self, group: PodGroupInfo, pods: list[PodInfo]
    ) -> tuple[Wait | None, list[PodInfo]]:
        """Returns why not, and the batch: the pods, and the later stages that must fit as well."""
        later = self.stages.to_place_with(group, pods)
        refusal = self._place(group, pods + later)
        if refusal and later:
            required = self.stages.required(group, pods, later)
            if len(required) < len(later):
                return self._place(group, pods + required), pods + required
        return refusal, pods + later

    def _place(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Wait | None:
        growth = self.quota.growth(group, batch)
        entitled = gangs.is_broken(group) or group in self.reservations.by_group
        if not entitled and (refusal := self.admission.must_yield(group, growth)):
            self.admission.yielded = True
            return refusal
        return self.allocation.place(group, batch, growth)

    def _other_minimum(self, group: PodGroupInfo, batch: list[PodInfo]) -> list[PodInfo] | None:
        """When any few of the pods would do, the few that fit, looking at small ones first."""
        if len(batch) == len(group.waiting):
            return None
        if len({self.placer.fit_key(member) for member in group.waiting.values()}) == 1:
            return None
        easiest = reversed(self.placer.hardest_first(list(group.waiting.values())))
        with self.cluster.trial():
            fitting = [member for member in easiest if self.placer.place(member)]
        other = gangs.minimum_batch(group, fitting)
        return other if other and set(other) != set(batch) else None

    def _make_room(self, group: PodGroupInfo, batch: Sequence[PodInfo], refusal: Wait) -> bool:
        curable = refusal is NO_ROOM or refusal.cause in (Cause.QUEUE_LIMIT, Cause.PROMISED)
        if curable and self.allocation.evict_for(group, batch, self.quota.growth(group, batch)):
            return True
        reservation = self.reservations.by_group.get(group)
        if gangs.is_broken(group) and (curable or refusal.cause is Cause.BIND_FAILED):
            self._keep_room(group, batch)
        elif reservation and (
            refusal.cause.standing or reservation.purpose is not Purpose.STARVATION
        ):
            self.reservations.drop(group)
        return False

    def _keep_room(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> None:
        reservation = self.reservations.by_group.get(group)
        if reservation and [placement.shape for placement in reservation.plan.placements] == [
            m.shape for m in batch
        ]:
            real = all(member.uid in group.waiting for member in batch)
            paused = self.cluster.now < self.repair.state(group).not_before
            if reservation.plan.awaited or paused or not real:
                return
        if self.reserve.resting(group):
            return
        plan = self.allocation.repair_plan(group, batch)
        if plan is None:
            self.reservations.drop(group)
        elif (
            reservation is None
            or reservation.purpose is not Purpose.REPAIR
            or reservation.plan != plan
        ):
            self.reservations.grant(group, Purpose.REPAIR, plan)

    def _commit(self, group: PodGroupInfo, batch: Sequence[PodInfo], *, extra: bool = False) -> int:
        if group.later:
            if stand_ins := [member for member in batch if member.stand_in]:
                self.stages.reserve(group, stand_ins)
            elif not extra or self.reservations.stage_for(group, batch):
                self.stages.reserve(group, [])  # the batch may have taken that room
            batch = [member for member in batch if not member.stand_in]
        annotations = self.repair.begin(group, len(batch))
        self.reservations.close(group)
        for member in batch:
            group.strike(member)
            member.started = self.cluster.now
            self.binder.submit(member, annotations, member.prepared)
        group.admitted = group.has_run = True
        group.failures, group.reclaimed = 0, False
        self.reasons.clear(group)
        self.moved(group)
        if group.waiting:
            self.active.wake(group)
        else:
            group.held_back_since = None
        return len(batch)

    def _wait(self, group: PodGroupInfo, failure: Failure, *, after: float = 0) -> None:
        self.quota.note_refusal(group, failure.refusal)
        self.reasons.note(group, failure, after=after)
        self.active.sleep(group)
