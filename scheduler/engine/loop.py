"""The engine as its users see it: tell it of changes, then `step` it and carry out the outcome."""

from itertools import islice
from typing import Any

from msgspec.structs import replace

from pyroclast.api.core import NODES, PRIORITY_CLASSES, RESOURCE_QUOTAS, Node
from pyroclast.api.meta import Json, Object, Resource
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.podgroup import POD_GROUPS, PodGroup
from pyroclast.api.queue import QUEUES, Queue
from scheduler.engine.actions.planning.node_search import UnfinishedError
from scheduler.engine.attempt import Turns
from scheduler.engine.checkpoint import Checkpoint
from scheduler.engine.commit import Upkeep
from scheduler.engine.decisions import Bind, Decision, GroupStatus, Outcome
from scheduler.engine.ingest.nodes import NodeHandler
from scheduler.engine.ingest.pods import PodHandler
from scheduler.engine.parts import Parts
from scheduler.engine.profile import Profile
from scheduler.engine.protocols import Watcher
from scheduler.engine.reservations.reservations import Purpose
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import NOWHERE, PodInfo

KINDS: tuple[Resource[Any], ...] = (
    PRIORITY_CLASSES,
    RESOURCE_QUOTAS,
    QUEUES,
    NODES,
    POD_GROUPS,
    PODS,
)
"""What the engine must be told of, besides what plugins watch, in the best order for a start."""

_SLICE = 200
"""Turns and placements in one step, so that whoever runs the engine can see to other things."""
_TURNS_IN_A_PLAN = 40
_SPARED_FOR = 60.0


class Engine:
    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        scheduler_names: tuple[str, ...],
        node_selector: dict[str, set[str]],
    ) -> None:
        self.cluster = cluster
        self.profile = profile
        self.attempts = 0
        """How many scheduling attempts it has made."""
        self._decisions: list[Decision] = []
        self._parts = parts = Parts(cluster, profile, lambda each: self._decisions.append(each))
        self.quota = parts.quota
        self.reservations = parts.reservations
        self._inventory = NodeHandler(cluster, profile, parts.decide, node_selector)
        self._roster = PodHandler(parts, self._inventory, scheduler_names)
        self._checkpoint = Checkpoint(cluster, profile, parts.reservations, parts.decide)
        self._upkeep = Upkeep(parts, self._roster)
        self._turns = Turns(parts, self._upkeep.moved)
        cluster.trackers = [tracker.track for tracker in profile.trackers]
        cluster.give_up = parts.repair.replace
        parts.binder.recall = self._roster.unplace
        parts.reasons.on_change = self._upkeep.reason_changed

    def observe(
        self, resource: Resource[Any], old: Object | None, new: Object | None, now: float
    ) -> None:
        """An object was added, changed or removed. Both versions have one UID."""
        self.cluster.now = now
        subject = new or old
        if isinstance(subject, Pod):
            self._roster.pod_changed(subject, gone=new is None)
        elif isinstance(subject, PodGroup):
            self._roster.podgroup_changed(subject.key, subject if new else None)
        elif isinstance(subject, Node):
            self._node_changed(subject.key, subject if new else None)
        elif isinstance(subject, Queue):
            self.cluster.queues.update(subject.key, subject if new else None)
        elif subject:
            self._other_changed(resource, subject.key, old, new)

    def bind_failed(self, uid: str, error: str, now: float) -> None:
        self.cluster.now = now
        if (member := self.cluster.members.get(uid)) and member.group and not member.bound:
            if not member.pod.terminating:
                self._parts.repair.bind_failed(member.group, error)
            self._roster.unplace(member)

    def removal_failed(self, uid: str, now: float) -> None:
        """A pod could not be evicted or released. It stays, and is no victim for a while."""
        self.cluster.now = now
        member = self.cluster.members.get(uid)
        if member and member.row != NOWHERE and member.leaving and not member.pod.terminating:
            for reservation in list(self.reservations.awaiting.get(uid, ())):
                self.reservations.displace(reservation)
            self.cluster.mark_leaving(member, leaving=False)
            member.spared_until = now + _SPARED_FOR
            self.cluster.eased = True

    def clearing_failed(self, uid: str, now: float) -> None:
        self.cluster.now = now
        if member := self.cluster.members.get(uid):
            self._parts.binder.clearing_failed(member)

    def assume(self, bind: Bind, now: float) -> None:
        """Count a bind that an earlier engine ordered, and that may yet land or fail."""
        self.cluster.now = now
        member = self.cluster.members.get(bind.pod.metadata.uid)
        if member and not member.bound:
            pod = member.pod
            metadata = replace(
                pod.metadata, annotations=pod.metadata.annotations | bind.annotations
            )
            bound = replace(pod, metadata=metadata, spec=replace(pod.spec, node_name=bind.node))
            self._roster.pod_changed(bound, gone=False)
            member.pod, member.sent = pod, True

    def restore(self, records: dict[str, Json]) -> None:
        """Take up what an earlier engine left, once all objects have been observed."""
        self._checkpoint.restore(records)

    def step(self, now: float) -> Outcome:
        """Place what can be placed; then explain what cannot; then hold room for the overdue."""
        self.cluster.now = now
        self._upkeep.expire()
        budget = _SLICE
        while budget > 0:
            self._upkeep.catch_up()
            if self._parts.active:
                budget -= self._take_turns(budget)
            elif told := self._explain(budget):
                budget -= told
            else:
                self._parts.reserve.review()
                self._parts.active.resume()
                if not self._busy():
                    break
        self._parts.binder.run()
        records = self._checkpoint.records()  # a plugin may set a timer here
        due = now if budget <= 0 or self._busy() else self._next_timer()
        decisions, self._decisions = self._decisions, []
        changed, self._upkeep.changed_groups = self._upkeep.changed_groups, set()
        return Outcome(decisions, changed, records, due)

    def status(self, key: str) -> GroupStatus | None:
        if (group := self.cluster.groups.get(key)) is None:
            return None
        parts = self._parts
        state, reservation = parts.repair.state(group), self.reservations.by_group.get(group)
        placements = (
            reservation.plan.placements
            if reservation and reservation.purpose is Purpose.EVICTION
            else []
        )
        unseen = group in parts.active or group in self.cluster.touched
        return GroupStatus(
            admitted=group.admitted,
            whole=gangs.is_whole(group),
            scheduled=state.scheduled,
            whole_attempt=state.whole_attempt,
            wait=group.wait,
            undecided=unseen or group in parts.reasons.failures,
            waiting=[member.pod for member in group.waiting.values()],
            nominated={
                placement.uid: self.cluster.nodes.names[placement.row] for placement in placements
            },
            pod_limit=group.pod_limit,
        )

    def explain(self, key: str) -> None:
        """Work a waiting group's reason out now, rather than when it next falls due."""
        if (group := self.cluster.groups.get(key)) in self._parts.reasons.failures:
            self._parts.reasons.tell(group)

    def _node_changed(self, name: str, node: Node | None) -> None:
        binder = self._parts.binder
        if self._inventory.differs(name, node):
            binder.recall_queued(name)
            with self.reservations.node_changing(self.cluster.row(name), self._suits):
                recarded = self._inventory.update(name, node)
            for member in recarded:
                binder.observe(member)
            self.cluster.eased = True
        binder.node_changed(name, node)

    def _suits(self, member: PodInfo, row: int) -> bool:
        with self.cluster.guarded(member.group):
            return bool(self._parts.placer.eligible(member)[row])
        return False

    def _other_changed(
        self, resource: Resource[Any], key: str, old: Object | None, new: Object | None
    ) -> None:
        objects = self.cluster.objects(resource)
        if new is None:
            objects.pop(key, None)
        else:
            objects[key] = new
        if resource is PRIORITY_CLASSES:
            self._roster.reread_all()
        for watcher in self.profile.watchers:
            self.cluster.tell(self._watch, watcher, resource, old, new)
        self.cluster.eased |= resource is RESOURCE_QUOTAS

    def _watch(
        self, watcher: Watcher, resource: Resource[Any], old: Object | None, new: Object | None
    ) -> None:
        if watcher.changed(resource, old, new):
            self.cluster.eased = True

    def _busy(self) -> bool:
        return self._upkeep.pending() or bool(self._parts.active)

    def _take_turns(self, budget: int) -> int:
        spent, plans = 0, self._parts.allocation.plans
        for group in self._parts.active.turns():
            slices, paused = plans.slices, False
            self.attempts += 1
            plans.begin_turn(group)
            with self.cluster.guarded(group):
                try:
                    spent += self._turns.take(group)
                except UnfinishedError:
                    self._parts.active.pause(group)
                    paused = True
            plans.end_turn(paused=paused)
            spent += budget if paused else 1 + _TURNS_IN_A_PLAN * (plans.slices - slices)
            if spent >= budget or self.cluster.eased:
                break
        self._parts.reserve.stir()
        return max(1, spent)

    def _explain(self, budget: int) -> int:
        reasons, told = self._parts.reasons, 0
        for group in islice(reasons.timers.expired(self.cluster.now), budget):
            told += 1
            with self.cluster.guarded(group):
                reasons.tell(group)
        return told

    def _next_timer(self) -> float | None:
        parts = self._parts
        owners = (
            self._upkeep,
            self._roster,
            parts.reasons,
            parts.admission,
            parts.reservations,
            parts.binder,
        )
        times = (
            *(each.timers.next() for each in owners),
            parts.reserve.due,
            self.cluster.retry_due,
        )
        return min((at for at in times if at is not None), default=None)
