"""Follows a gang after its placement: until it is ready, when it loses pods, or if it stalls.

A pod is *accepted* once it is bound and its node has acknowledged its devices. A gang that does
not get its minimum accepted in time is *released*: its pods are replaced, and it starts again.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field

from pyroclast.api.podgroup import Verdict
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.stored_waits import from_condition
from pyroclast.api.waits import Cause, Wait
from scheduler.engine.binding.binder import ATTEMPT, Binder
from scheduler.engine.decisions import Decision, Release
from scheduler.engine.profile import Settings
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import GroupChanged
from scheduler.engine.state.naming import group_ref
from scheduler.engine.state.work import NOWHERE, PodGroupInfo, PodInfo

_FIRST_BIND_PAUSE = 1.0
_LONGEST_BIND_PAUSE = 30.0
_ALLOW_BINDING = (Remedy(Action.ALLOW_BINDING),)


@dataclass
class GangState:
    attempt: str = ""
    """Names this scheduler's latest start of the gang. Empty for a gang that it inherited."""
    ready_attempt: str = ""
    """The latest start that got every needed pod bound and accepted."""
    scheduled: bool = False
    first_batch: int = 0
    """How many pods that start placed, or 0 if another scheduler process made it."""
    accepted: int = 0
    progressed: float = 0.0
    """When `accepted`, the most pods that have been accepted in this start, last rose."""
    lost: dict[str, PodInfo] = field(default_factory=dict)
    """Copies of the pods that it lost, to reserve for until their replacements exist."""
    lost_until: float = 0.0
    not_before: float = 0.0
    held: bool = False
    """Whether its binds were waiting for its devices at the last review. That is no stall."""
    failures: int = 0
    trouble: Wait | None = None
    """Why it is backing off until `not_before`."""
    refusal: Wait | None = None
    """The last bind that was refused. It is shown for as long as that pod waits."""
    refused_pod: str = ""
    """That pod's UID; empty if the refusal was read from the PodGroup after a restart."""


class Repair:
    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        binder: Binder,
        decide: Callable[[Decision], None],
    ) -> None:
        self._cluster = cluster
        self._settings = settings
        self._binder = binder
        self._decide = decide
        self._states: dict[PodGroupInfo, GangState] = {}

    def state(self, group: PodGroupInfo) -> GangState:
        if (state := self._states.get(group)) is None:
            state = self._states[group] = GangState()
        return state

    def forget(self, group: PodGroupInfo) -> None:
        self._states.pop(group, None)

    def adopt(self, group: PodGroupInfo) -> None:
        """Read what an earlier scheduler stored in a PodGroup seen for the first time."""
        conditions = group.podgroup.status.conditions if group.podgroup else []
        stored = (each.transition_id for each in conditions if each.type == Verdict.SCHEDULED)
        state = self.state(group)
        state.scheduled, state.ready_attempt = False, next(stored, state.ready_attempt)
        told = group.podgroup and group.podgroup.verdict(Verdict.UNSCHEDULABLE)
        wait = from_condition(told) if told and told.reason == Cause.BIND_FAILED else None
        if wait and wait.remedies == _ALLOW_BINDING:
            state.refusal = Wait(Cause.BIND_FAILED, wait.summary, remedies=_ALLOW_BINDING)

    def begin(self, group: PodGroupInfo, pods: int, *, first: bool) -> dict[str, str]:
        """A batch is being bound. Returns the annotations for its pods."""
        state = self.state(group)
        state.lost.clear()
        if not state.refused_pod:
            state.refusal = None
        if first:
            state.attempt, state.first_batch = f"{self._cluster.now:.3f}", pods
            state.accepted, state.progressed = 0, self._cluster.now
        return {ATTEMPT: state.attempt} if state.attempt != state.ready_attempt else {}

    def seen_bound(self, member: PodInfo) -> None:
        """Learn, after a restart, of an attempt that was under way."""
        attempt = member.pod.metadata.annotations.get(ATTEMPT, "")[:32]
        if member.group and not member.leaving and attempt > self.state(member.group).attempt:
            state = self.state(member.group)
            state.attempt, state.accepted, state.progressed = attempt, 0, self._cluster.now
            state.first_batch = 0

    def lose(self, member: PodInfo) -> None:
        """A placed pod is ending without success, and was not evicted by this scheduler."""
        if member.group is None or not member.ours:
            return
        state = self.state(member.group)
        uid = f"stand-in for {member.uid}"
        state.lost[member.uid] = dataclasses.replace(
            member, uid=uid, row=NOWHERE, assignment=(), leaving=False
        )
        state.lost_until = self._cluster.now + self._settings.repair_hold
        marked = member.pod.metadata.annotations.get(ATTEMPT) == state.attempt
        if member.pod.refused_by_kubelet and marked:
            state.ready_attempt = ""

    def misses(self, member: PodInfo) -> bool:
        """Whether the pod is already noted as lost."""
        return member.group is not None and member.uid in self.state(member.group).lost

    def stand_ins(self, group: PodGroupInfo) -> list[PodInfo]:
        return list(self.state(group).lost.values())

    def bind_failed(self, group: PodGroupInfo, uid: str, error: str, *, refused: bool) -> None:
        """A refusal may last. Any other error, such as an outage, is shown only for the pause."""
        state, error = self.state(group), error.rstrip(".")
        pause = min(_FIRST_BIND_PAUSE * 2 ** min(state.failures, 10), _LONGEST_BIND_PAUSE)
        if refused:
            summary = f"The API server refused to bind one of its pods: {error}."
            trouble = Wait(Cause.BIND_FAILED, summary, remedies=_ALLOW_BINDING)
            state.refusal, state.refused_pod = trouble, uid
        else:
            summary = f"One of its pods could not be bound: {error}. It is tried again."
            events = Remedy(Action.SEE_EVENTS, (group_ref(group, group.namespace),))
            trouble = Wait(Cause.BIND_FAILED, summary, remedies=(events,))
        self._pause(group, pause, trouble)

    def back_off_reason(self, group: PodGroupInfo) -> Wait | None:
        """Why the group places no pod for the moment, after a failed bind or a release."""
        state = self.state(group)
        return state.trouble if self._cluster.now < state.not_before else None

    def refused_bind(self, group: PodGroupInfo) -> Wait | None:
        """Why its last bind was refused, unless that pod has been bound or deleted since."""
        state = self._states.get(group)
        if state is None or (state.refused_pod and state.refused_pod not in group.waiting):
            return None
        return state.refusal

    def is_partly_accepted(self, group: PodGroupInfo) -> bool:
        """Whether the gang is starting, and some of its pods are accepted but not yet enough."""
        state = self._states.get(group)
        return state is not None and state.accepted > 0 and state.attempt != state.ready_attempt

    def review(self, group: PodGroupInfo) -> None:
        """Note how many pods are accepted, and release a gang that has stalled for too long."""
        state, now = self.state(group), self._cluster.now
        if state.lost and (
            not gangs.is_below_minimum(group)
            or (now >= state.lost_until and not any(group.leaving.values()))
        ):
            state.lost.clear()
        if not (state.scheduled and state.attempt == state.ready_attempt and gangs.is_ready(group)):
            self._note_progress(group, state)
        was_held, state.held = state.held, self._binder.held.holds(group)
        if was_held or state.held:
            state.progressed = now
        due = [state.not_before, state.lost_until if state.lost else 0]
        if group.live and state.attempt and state.attempt != state.ready_attempt:
            deadline = state.progressed + self._settings.release_after
            if now >= deadline:
                self._release(group, state)
            due.append(deadline)
        if later := [at for at in due if at > now]:
            self._cluster.timers.set(GroupChanged(group), min(later))

    def replace(self, member: PodInfo, why: str) -> None:
        """Have the pod's controller replace it. A pod without a controller is left alone."""
        placed = member.row != NOWHERE and not member.leaving
        if placed and member.ours and member.pod.metadata.controller:
            self.lose(member)
            self._cluster.mark_leaving(member)
            self._decide(Release(member.pod, why))

    def _note_progress(self, group: PodGroupInfo, state: GangState) -> None:
        staying = [member for member in group.placed.values() if not member.leaving]
        unaccepted = self._binder.unaccepted(staying)
        accepted = len(staying) - len(unaccepted)
        if accepted > state.accepted:
            state.accepted, state.progressed = accepted, self._cluster.now
        if 0 < state.first_batch <= accepted and state.first_batch < group.min_member:
            state.ready_attempt = state.attempt  # its minimum has risen since, as for a new stage
        if gangs.is_ready(group, without=unaccepted):
            state.scheduled, state.ready_attempt, state.failures = True, state.attempt, 0
        elif not any(group.leaving.values()) and (group.waiting or group.live):
            state.scheduled = False

    def _release(self, group: PodGroupInfo, state: GangState) -> None:
        staying = [member for member in group.placed.values() if not member.leaving]
        if not all(member.pod.metadata.controller for member in staying):
            return
        why = "its gang could not be wholly bound and accepted in time"
        for member in staying:
            if member.sent or member.bound:
                self.replace(member, why)
            else:
                self._binder.cancel(member)
        state.lost.clear()
        refusal = self.refused_bind(group)
        summary = f"It was released: {why}. {refusal.summary if refusal else 'It is tried again.'}"
        events = (Remedy(Action.SEE_EVENTS, (group_ref(group, group.namespace),)),)
        wait = Wait(
            Cause.BIND_FAILED, summary[:600], remedies=_ALLOW_BINDING if refusal else events
        )
        self._pause(group, self._settings.release_after / 4, wait)

    def _pause(self, group: PodGroupInfo, seconds: float, trouble: Wait) -> None:
        state = self.state(group)
        state.failures += 1
        state.not_before, state.trouble = self._cluster.now + seconds, trouble
