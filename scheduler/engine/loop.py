"""The engine as its users see it: tell it of changes, then `step` it and carry out the outcome."""

from collections import deque
from collections.abc import Callable
from typing import Any

from pyroclast.api.core import NODES, PRIORITY_CLASSES, RESOURCE_QUOTAS
from pyroclast.api.meta import Json, Object, Resource
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue import QUEUES
from pyroclast.api.scheduler_state import DefragRequest
from scheduler.devices.recording import ObjectWrite
from scheduler.engine import wiring
from scheduler.engine.calls import Call, Reply
from scheduler.engine.decisions import Bind, Decision, GroupStatus, Outcome
from scheduler.engine.explain.live import Asked
from scheduler.engine.profile import Profile
from scheduler.engine.protocols import Caller
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import GroupChanged
from scheduler.engine.state.work import PodGroupInfo

KINDS: tuple[Resource[Any], ...] = (
    PRIORITY_CLASSES,
    RESOURCE_QUOTAS,
    QUEUES,
    NODES,
    POD_GROUPS,
    PODS,
)
"""What the engine must be told of, besides what plugins watch, in the best order for a start."""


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
        self._idle = False
        self._last_event = 0.0
        """When it last handled an event. A user's question causes a step too, but is no event."""
        self._deferred: deque[tuple[float, Callable[..., object], tuple[object, ...]]] = deque()
        self._decisions: list[Decision] = []
        self._callers: dict[Call, Caller] = {}
        """Who waits for the reply to each call."""
        self.parts = wiring.build(
            cluster, profile, scheduler_names, node_selector, self._decisions.append
        )
        self.reservations = self.parts.reservations

    def step(self, now: float) -> Outcome:
        """Do a bounded amount of work. If more is left, the outcome is due again at once."""
        cluster, parts = self.cluster, self.parts
        if not self.paused:
            cluster.now = now
        cluster.pacer.run(self._step)
        if self.paused:
            return Outcome(due=now)
        if parts.commit.changed_groups:
            parts.autoscaling.groups_changed()
        records, calls = parts.checkpoint.records(), self._new_calls()  # plugins may set timers
        due = cluster.timers.next() if self._idle and not cluster.inbox else now
        outcome = Outcome(self._decisions.copy(), parts.commit.changed_groups.copy(), records, due)
        outcome.writes, parts.ingest.devices.writes = parts.ingest.devices.writes, []
        outcome.calls = calls
        self._decisions.clear()
        parts.commit.changed_groups.clear()
        return outcome

    def _new_calls(self) -> list[Call]:
        new: dict[Call, Caller] = {}
        for caller in self.profile.callers:
            with self.cluster.guarded(None):
                new |= dict.fromkeys(caller.calls(), caller)
        self._callers |= new
        return list(new)

    def _step(self) -> None:
        cluster, parts = self.cluster, self.parts
        parts.ingest.flush()
        self._idle = False
        while cluster.pacer.has_time and not self._idle:
            # 1. Handle every event, so that the next group is chosen with all that is known.
            if event := cluster.inbox.pop() or cluster.timers.pop_due(cluster.now):
                cluster.pacer.spend(0.25)
                self._last_event = cluster.now
                parts.handle(event)
                parts.pending.wake(event)
            elif group := parts.pending.pop_placing_again():
                self._attempt(group)  # before anything else can have the places that it gave up
            # 2. Settle what all groups depend on: their order, the shares, and the reservations.
            elif (
                parts.consolidate.settle()
                or parts.fair_order.settle(parts.commit.rank_changed, self._last_event)
                or parts.shares.divide()
                or parts.reserve.replan_displaced()
                or parts.starvation.freed.offer()
                or parts.shuffle.work()
            ):
                cluster.pacer.spend(1)
            elif self.profile.warmups and self._is_warming_up():
                self._idle = True
            elif parts.reservations.inherited:
                self._reserve_again(parts.reservations.inherited.pop())
            # 3. Give the best group that could succeed its scheduling attempt.
            elif group := parts.pending.pop():
                self._attempt(group)
            # 4. When nothing can start, explain why, and reserve for those who have waited long.
            else:
                self._idle = not self._background_work()
        parts.starvation.budget.count()
        self._take_in_deferred()

    def _is_warming_up(self) -> bool:
        with self.cluster.guarded(None):
            return any(each.is_warming_up() for each in self.profile.warmups)
        return False

    def _attempt(self, group: PodGroupInfo) -> None:
        self.cluster.pacer.spend(2)
        self.attempts += 1
        with self.cluster.guarded(group):
            self.parts.commit(group, self.parts.attempt(group))

    def _reserve_again(self, group: PodGroupInfo) -> None:
        """An attempt starts the group, or finds out what it lacks."""
        if group in self.parts.pending.active:
            self.parts.pending.forget(group)
            self._attempt(group)
            self.parts.starvation.review.reserve_again(group)

    def _background_work(self) -> bool:
        """Do one piece of the work that starts no pod. Returns False if there is none."""
        parts = self.parts
        if self.cluster.inbox or not parts.pending.is_idle():
            return True
        if parts.answers.work() or parts.autoscaling.work() or parts.explainer.work():
            return True
        if reviewed := parts.starvation.review.due:
            parts.starvation.review()
        return parts.pending.active.resume() or reviewed or parts.consolidate.work()

    @property
    def paused(self) -> bool:
        """Whether `step` has stopped in the middle of a long piece of work.

        Until it has been called again often enough, nothing may be read from the engine.
        """
        return self.cluster.pacer.paused

    def observe(
        self, resource: Resource[Any], old: Object | None, new: Object | None, now: float
    ) -> None:
        """An object was added, changed or removed. Both versions have one UID."""
        self._take_in(now, self.parts.ingest.observe, resource, old, new)

    def bind_failed(self, uid: str, error: str, now: float, *, refused: bool = True) -> None:
        """`refused` is false for an error that says nothing of the next try, such as an outage."""
        self._take_in(now, self.parts.ingest.bind_failed, uid, error, refused)

    def removal_failed(self, uid: str, now: float) -> None:
        """A pod could not be evicted or released. It stays, and is no victim for a while."""
        self._take_in(now, self.parts.ingest.removal_failed, uid)

    def clearing_failed(self, uid: str, now: float) -> None:
        self._take_in(now, self.parts.ingest.clearing_failed, uid)

    def write_failed(self, write: ObjectWrite, error: str, now: float) -> None:
        self._take_in(now, self.parts.ingest.devices.write_failed, write, error)

    def replied(self, call: Call, reply: Reply, now: float) -> None:
        """The reply to a call of an earlier engine is left out."""
        if caller := self._callers.pop(call, None):
            self._take_in(now, self.cluster.tell, caller.replied, call, reply)

    def assume(self, bind: Bind, now: float) -> None:
        """Count a bind that an earlier engine ordered, and that may yet land or fail."""
        self._take_in(now, self.parts.ingest.pods.assume, bind)

    def use_shard(self, nodes: frozenset[str], other_names: frozenset[str], now: float) -> None:
        """`other_names` are the scheduler names that other shards serve PodGroups for."""
        self._take_in(now, self.parts.ingest.shard_changed, nodes, other_names)

    def use_autoscaler(self, nodes_left: float | None, now: float) -> None:
        """How many more nodes the cluster's autoscalers may add; None if it shows none."""
        self._take_in(now, self.parts.autoscaling.use_autoscaler, nodes_left)

    def defragment(self, key: str, request: DefragRequest, now: float) -> None:
        """Move pods so that a group fits. A later step's record of that key has the answer."""
        self._take_in(now, self.parts.consolidate.request, key, request)

    def restore(self, records: dict[str, Json]) -> None:
        """Take up what an earlier engine left, once all objects have been observed."""
        self.parts.ingest.devices.restore()
        self.parts.ingest.groups.orphans.charge_all()
        self.parts.checkpoint.restore(records)

    def status(self, key: str) -> GroupStatus | None:
        if (group := self.cluster.groups.get(key)) is None or not group.served:
            return None
        state, eviction = self.parts.repair.state(group), self.reservations.eviction_of(group)
        placements = eviction.plan.placements if eviction else []
        untried = group in self.parts.pending.active or GroupChanged(group) in self.cluster.inbox
        held = self.parts.ingest.binder.held.reason(group)
        return GroupStatus(
            admitted=group.admitted,
            ready=gangs.is_ready(group) and (state.scheduled or not held),
            scheduled=state.scheduled,
            ready_attempt=state.ready_attempt,
            wait=group.wait or held,
            undecided=untried or group.failure is not None,
            waiting=[member.pod for member in group.waiting.values()],
            nominated={each.uid: self.cluster.nodes.names[each.row] for each in placements},
            pod_limit=group.pod_limit,
            pod_reasons=self.parts.autoscaling.pod_reasons(group),
        )

    def ask(self, asked: Asked) -> None:
        """Have a user's question answered in later steps, whenever nothing can start."""
        self.parts.answers.add(asked)

    def _take_in(self, now: float, handler: Callable[..., object], *news: object) -> None:
        """While a step is paused, news waits until the end of that step."""
        if self.paused:
            self._deferred.append((now, handler, news))
        else:
            self.cluster.now = now
            handler(*news)

    def _take_in_deferred(self) -> None:
        while self._deferred:
            self.cluster.now, handler, news = self._deferred.popleft()
            with self.cluster.guarded(None):
                handler(*news)
            self._idle = False
            self.cluster.pacer.spend(0.2)
