"""The engine as its users see it: tell it of changes, then `step` it and carry out the outcome."""

from collections.abc import Callable, Hashable
from itertools import islice
from typing import Any

from pyroclast.api.core import NODES, PRIORITY_CLASSES, RESOURCE_QUOTAS, Node
from pyroclast.api.meta import Json, Object, Resource
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.podgroup import POD_GROUPS, PodGroup
from pyroclast.api.quantity import Amounts, add_amounts
from pyroclast.api.queue import QUEUES, Queue
from pyroclast.api.waits import Cause, Wait
from scheduler.engine import gangs
from scheduler.engine.admission import Admission
from scheduler.engine.agenda import Agenda
from scheduler.engine.allocation import Allocation
from scheduler.engine.claims import Claims, Purpose
from scheduler.engine.cluster import Cluster
from scheduler.engine.decisions import Decision, Notice, Outcome, Standing
from scheduler.engine.dispatch import Dispatch
from scheduler.engine.inventory import Inventory
from scheduler.engine.memory import Memory
from scheduler.engine.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.quota import Quota
from scheduler.engine.reasons import Reasons, Setback
from scheduler.engine.repair import Repair
from scheduler.engine.roster import Roster
from scheduler.engine.seniority import Seniority
from scheduler.engine.timers import Timers
from scheduler.engine.turns import Turns, has_gang
from scheduler.engine.work import Group, Member, excess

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
_TURN_IN_LINE = Wait(Cause.IN_LINE, "It waits its turn.", "wait, or give it a higher priority.")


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
        self.on_fault: Callable[[Group, Exception], None] | None = None
        """If set, a group whose turn raises is reported here and set aside, and the rest go on."""
        self._outcome = Outcome()
        cluster.trackers = [tracker.track for tracker in profile.trackers]
        decide = self._decide
        self.quota = quota = Quota(cluster, profile)
        self.claims = claims = Claims(cluster, profile.settings)
        self._placer = placer = Placer(cluster, profile)
        self._admission = admission = Admission(cluster, profile, quota)
        self._allocation = allocation = Allocation(cluster, profile, quota, placer, claims, decide)
        self._dispatch = dispatch = Dispatch(cluster, profile, decide)
        self._repair = repair = Repair(cluster, profile.settings, dispatch, decide)
        self._inventory = Inventory(cluster, profile, decide, node_selector)
        parts = (self._inventory, claims, dispatch, repair)
        self._roster = Roster(cluster, profile, scheduler_names, parts, decide)
        self._memory = Memory(cluster, profile, claims, decide)
        self._agenda = agenda = Agenda(profile, quota, self._urgent)
        self._reasons = reasons = Reasons(
            cluster, profile, (placer, admission, allocation, claims), self._reason_changed
        )
        self._seniority = seniority = Seniority(
            cluster, profile, (allocation, claims, reasons), lambda: list(agenda.asleep)
        )
        self._turns = Turns(
            cluster, profile, quota, placer, agenda, admission, allocation, claims, seniority,
            dispatch, repair, reasons, self._moved,
        )  # fmt: skip
        dispatch.recall, dispatch.give_up = self._roster.unplace, self._give_up
        self._timers: Timers[Group] = Timers()
        self._unblocked = False
        self._lines_moved = False
        self._smallest_cards: list[int] = []
        self._told_of: dict[str, str] = {}

    def observe(
        self, resource: Resource[Any], old: Object | None, new: Object | None, now: float
    ) -> None:
        """An object was added, changed or removed. Both versions have one UID."""
        self.cluster.now = now
        subject = new or old
        if isinstance(subject, Pod):
            self._roster.pod_changed(subject, new if isinstance(new, Pod) else None)
        elif isinstance(subject, PodGroup):
            self._roster.podgroup_changed(subject.key, subject if new else None)
        elif isinstance(subject, Node):
            self._node_changed(subject.key, subject if new else None)
        elif isinstance(subject, Queue):
            self._queue_changed(old if isinstance(old, Queue) else None, subject, gone=new is None)
        elif subject:
            self._other_changed(resource, subject.key, old, new)

    def bind_failed(self, uid: str, error: str, now: float) -> None:
        self.cluster.now = now
        if (member := self.cluster.members.get(uid)) and member.group and not member.bound:
            self._repair.bind_failed(member.group, error)
            self._roster.unplace(member)

    def recall(self, records: dict[str, Json]) -> None:
        """Take up what an earlier engine left, once all objects have been observed."""
        for group in self._memory.recall(records):
            self._roster.touched[group] = None

    def step(self, now: float) -> Outcome:
        self.cluster.now = now
        self._expire()
        budget = _SLICE
        while budget > 0:
            self._catch_up()
            if self._agenda:
                budget -= self._take_turns(budget)
            elif not (told := self._explain(budget)):
                self._seniority.review()
                if not self._stirred():
                    break
            else:
                budget -= told
        self._dispatch.run()
        self._outcome.records = self._memory.records()
        self._outcome.due = now if budget <= 0 or self._stirred() else self._next_timer()
        outcome, self._outcome = self._outcome, Outcome()
        return outcome

    def standing(self, key: str) -> Standing | None:
        if (group := self.cluster.groups.get(key)) is None:
            return None
        state, claim = self._repair.state(group), self.claims.by_group.get(group)
        spots = claim.plan.spots if claim and claim.purpose is Purpose.EVICTION else []
        return Standing(
            admitted=group.admitted,
            whole=gangs.is_whole(group),
            undecided=group in self._reasons.setbacks or group in self._agenda,
            scheduled=state.scheduled,
            whole_attempt=state.whole_attempt,
            wait=group.wait,
            waiting=[member.pod for member in group.waiting.values()],
            nominated={spot.uid: self.cluster.nodes.names[spot.row] for spot in spots},
        )

    def explain(self, key: str) -> None:
        """Work a waiting group's reason out now, rather than when it next falls due."""
        if (group := self.cluster.groups.get(key)) in self._reasons.setbacks:
            self._reasons.tell(group)

    def _decide(self, decision: Decision) -> None:
        self._outcome.decisions.append(decision)
        pod = getattr(decision, "pod", None)
        member = self.cluster.members.get(pod.metadata.uid) if pod else None
        if member and member.group and member.leaving:
            self._roster.touched[member.group] = None

    def _give_up(self, member: Member, why: str) -> None:
        if not member.leaving:
            self._repair.lose(member)
        self._repair.give_up(member, why)

    def _urgent(self, group: Group) -> bool:
        claim = self.claims.by_group.get(group)
        evicted = claim is not None and claim.purpose is Purpose.EVICTION
        return evicted or gangs.is_broken(group)

    def _node_changed(self, name: str, node: Node | None) -> None:
        if self._inventory.differs(name, node):
            if (row := self.cluster.nodes.rows.get(name)) is not None:
                self.claims.drop_on(row)
                self._dispatch.recall_queued(name)
            for member in self._inventory.update(name, node):
                self._dispatch.observe(member)
            self._unblocked = self.quota.shares_stale = True
        self._dispatch.node_changed(name, node)

    def _queue_changed(self, old: Queue | None, queue: Queue, *, gone: bool) -> None:
        essence = [(q.spec, q.metadata.annotations, q.state) for q in (old, queue) if q]
        if gone or old is None or essence[0] != essence[1]:
            self.cluster.queues.update(queue.key, None if gone else queue)

    def _other_changed(
        self, resource: Resource[Any], key: str, old: Object | None, new: Object | None
    ) -> None:
        objects = self.cluster.objects(resource)
        if new is None:
            objects.pop(key, None)
        else:
            objects[key] = new
        if resource is PRIORITY_CLASSES:
            self._reread_groups()
        helps = [watcher.changed(resource, old, new) for watcher in self.profile.watchers]
        self._unblocked |= resource is RESOURCE_QUOTAS or any(helps)

    def _reread_groups(self) -> None:
        for group in self.cluster.groups.values():
            self._roster.reread(group)

    def _expire(self) -> None:
        now = self.cluster.now
        self._roster.stop_shunning()
        if self.cluster.retry_due is not None and self.cluster.retry_due <= now:
            self.cluster.retry_due, self._unblocked = None, True
        for group in self.claims.lapse():
            self._seniority.rest(group)
            self._reasons.renew(group)
            self._timers.set(group, now + self.profile.settings.claim_after)
        for group in self._admission.expired():
            self._roster.touched[group] = None
            self._unblocked = True
        self._roster.touched.update(dict.fromkeys(self._timers.expired(now)))

    def _stirred(self) -> bool:
        freed = self._roster.freed_room or self.claims.freed_room or self._dispatch.reopened
        return bool(freed or self._roster.touched or self._lines_moved or self._agenda)

    def _catch_up(self) -> None:
        """Draw the consequences of all that has changed, and wake whom it could help."""
        cluster, roster = self.cluster, self._roster
        self._dispatch.run()
        smallest = [cluster.smallest_card(dialect) for dialect in cluster.cards.dialects]
        if smallest != self._smallest_cards:
            self._smallest_cards = smallest
            self._reread_groups()
        if relinked := cluster.queues.stale:
            self._relink()
        self.claims.refresh(everything=relinked)
        while roster.touched:
            touched, roster.touched = roster.touched, {}
            for group in touched:
                self._refresh(group)
        if (
            self._unblocked
            or roster.freed_room
            or self.claims.freed_room
            or self._dispatch.reopened
        ):
            self._allocation.forget_failures()
            self._agenda.wake_all()
            self.quota.shares_stale = True
        elif roster.took_room:
            self._wake_particular()
        if self._lines_moved and not self._agenda:
            self._lines_moved = False
            for first in self._admission.outside.firsts():
                self._agenda.wake(first)
        self._unblocked = roster.freed_room = roster.took_room = False
        self.claims.freed_room = self._dispatch.reopened = False

    def _relink(self) -> None:
        queues = self.cluster.queues
        queues.relink(self.cluster.groups.values())
        self._unblocked = True
        problems = {name: node.problem for name, node in queues.by_name.items() if node.problem}
        for name, problem in problems.items():
            if (queue := queues.by_name[name].queue) and self._told_of.get(name) != problem:
                self._decide(Notice(QUEUES, queue, "Unusable", f"It runs nothing: {problem}."))
        self._told_of = problems

    def _wake_particular(self) -> None:
        """A pod that has just landed may be what another's affinity or spread was waiting for."""
        for group in list(self._agenda.asleep) if self.profile.pod_filters else ():
            setback = self._reasons.setbacks.get(group)
            if setback and any(self._placer.particular(member) for member in setback.batch):
                self._agenda.wake(group)

    def _refresh(self, group: Group) -> None:
        """A group's pods or PodGroup have changed, or a time of its has come."""
        if due := self._repair.review(group):
            self._timers.set(group, due)
        if group in self._admission.expected and group.members and not has_gang(group):
            self._admission.expect(group)
        whole = gangs.is_whole(group)
        if group.podgroup is None or (whole and not group.waiting):
            self._lines_moved |= self._admission.stop_expecting(group)
            self.claims.close(group)
            self._agenda.forget(group)
            if not group.waiting:
                self._reasons.clear(group)
        claim = self.claims.by_group.get(group)
        if claim and claim.purpose is Purpose.REPAIR and not gangs.is_broken(group):
            self.claims.drop(group)
        self._refile(group)
        if group.podgroup is None and not group.members:
            self._forget(group)
        elif (
            group in self._admission.outside
            and self._admission.outside.first(group.kind) is not group
        ):
            self._agenda.forget(group)
            self._reasons.note(group, Setback(_TURN_IN_LINE))
        elif group.waiting or (group.podgroup and not whole):
            self._agenda.wake(group)

    def _refile(self, group: Group) -> None:
        """Bring the lines and the queue's demand up to date with the group."""
        admission, exists = self._admission, group.podgroup is not None
        if group.live:
            group.admitted, group.waiting_since = exists, float("inf")
        elif group.waiting_since == float("inf"):
            group.waiting_since = self.cluster.now
        unstarted = exists and not group.live and not gangs.is_whole(group)
        had_places = (
            group in admission.inside,
            group in admission.tried,
            admission.line.name_of(group),
        )
        first_of_kind = admission.outside.name_of(group)
        admission.file(group, unstarted=unstarted, has_pods=unstarted and has_gang(group))
        self._lines_moved |= had_places[0] > (group in admission.inside)
        self._lines_moved |= had_places[1] > (group in admission.tried)
        if first_of_kind and group not in admission.outside:
            self._wake_first(first_of_kind)
        if had_places[2] and group.queue and group.queue.fifo and group not in admission.line:
            self._unblocked = True
        self._post_demand(group)
        self._outcome.changed_groups.add(group.key)

    def _wake_first(self, kind: Hashable) -> None:
        if first := self._admission.outside.first(kind):
            self._agenda.wake(first)

    def _post_demand(self, group: Group) -> None:
        asking: Amounts = {}
        if group.podgroup and not group.hopeless:
            for shape, count in group.waiting_shapes.items():
                add_amounts(asking, self.cluster.least_charge(shape), count)
            if group in self._admission.line:
                add_amounts(asking, excess(group.minimum, asking))
        self.quota.shares_stale |= bool(excess(asking, group.posted.get("asking", {})))
        self.quota.shares_stale |= not group.live and asking != group.posted.get("asking", {})
        self.cluster.queues.post(group, "asking", asking)

    def _forget(self, group: Group) -> None:
        self.cluster.queues.move(group, None)
        self._repair.forget(group)
        self._timers.cancel(group)
        if self.cluster.groups.get(group.key) is group:
            del self.cluster.groups[group.key]

    def _moved(self, group: Group) -> None:
        """A turn has admitted, placed or first tried the group."""
        if due := self._repair.review(group):
            self._timers.set(group, due)
        self._refile(group)
        self._lines_moved |= group not in self._admission.expected
        self._roster.took_room |= bool(group.live)
        if self._admission.yielded and group not in self._admission.expected:
            self._admission.yielded, self._unblocked = False, True

    def _reason_changed(self, group: Group) -> None:
        self._refile(group)
        if self._admission.outside.first(group.kind) is group:
            lasting = group.wait.gist if group.wait and group.hopeless else None
            for each in islice(self._admission.outside[group.kind], 1, None):
                if lasting == (each.wait.gist if each.wait and each.hopeless else None):
                    break
                self._reasons.note(each, Setback(_TURN_IN_LINE), at_once=True)

    def _take_turns(self, budget: int) -> int:
        spent = 0
        for group in self._agenda.turns():
            try:
                spent += 1 + self._turns.take(group)
            except Exception as error:
                if self.on_fault is None:
                    raise
                self.on_fault(group, error)
            if spent >= budget or self._unblocked or self.claims.freed_room:
                break
        self._seniority.stir()
        return max(1, spent)

    def _explain(self, budget: int) -> int:
        told = 0
        for group in islice(self._reasons.timers.expired(self.cluster.now), budget):
            self._reasons.tell(group)
            told += 1
        return told

    def _next_timer(self) -> float | None:
        timers = (
            self._timers,
            self._reasons.timers,
            self._admission.timers,
            self.claims.timers,
            self._dispatch.timers,
            self._roster.shunned,
        )
        times = (*(each.next() for each in timers), self._seniority.due, self.cluster.retry_due)
        return min((at for at in times if at is not None), default=None)
