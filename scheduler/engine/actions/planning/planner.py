"""Finding the pods whose removal would let a gang start: to evict them, or to wait for them.

For each pod that does not fit, the planner clears the cheapest of some candidate nodes; then it
clears quota; then it puts back every victim that turned out not to be needed.
"""

from collections import defaultdict
from collections.abc import Sequence

from pyroclast.api.quantity import Amounts
from pyroclast.api.waits import Cause, Wait
from scheduler.arrays import Mask
from scheduler.devices.foresight import Foreseeing
from scheduler.engine.actions.other_devices import OtherDevices
from scheduler.engine.actions.planning.node_search import (
    LARGE_BATCH,
    NodeSearch,
    Progress,
    Slice,
    search_key,
)
from scheduler.engine.actions.planning.victims import Candidates, Taken, Victims
from scheduler.engine.placement.foresight import choosy_kinds
from scheduler.engine.placement.placer import Placer
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Plan
from scheduler.engine.reservations.resources import Shortfall, placement_of
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import NOWHERE, PodGroupInfo, PodInfo, excess, path_of, total

_RECHECKED_EACH_TIME = 16
"""Up to so many pods with rules about other nodes are checked again for each spared victim."""


class Planner:
    """One slice of one plan's work. It leaves the cluster state as it found it."""

    def __init__(
        self,
        cluster: Cluster,
        placer: Placer,
        quota: Quota,
        group: PodGroupInfo,
        candidates: Candidates,
        progress: Progress,
    ) -> None:
        """An empty batch stands for a gang without pods yet, and plans for quota alone."""
        self._cluster = cluster
        self._placer = placer
        self._quota = quota
        self._group = group
        self._other_devices = OtherDevices(cluster, quota, placer)
        self._batch = batch = progress.batch
        self._before = group.charge
        self._growth = quota.growth(group, batch)
        self._victims = Victims(cluster, placer, candidates, batch, self._growth)
        self._slice = Slice(cluster, placer, self._victims, progress)
        self._searches_made = 0
        self._has_devices = any(shape.devices for shape in group.waiting_shapes)
        if progress.has_pod_rules is None:
            progress.has_pod_rules = [member for member in batch if placer.has_pod_rules(member)]
        self._with_pod_rules = progress.has_pod_rules

    def plan(self) -> Plan | None:
        """Raises `UnfinishedError` when the slice is used up."""
        with self._other_devices.steering(self._group, self._batch):
            return self._plan()

    def _plan(self) -> Plan | None:
        group, batch = self._group, self._batch
        if self._nodes_are_independent():
            with self._cluster.trial():
                search = self._search(batch, None)
                if not search.run(self._slice, by_notes=True):
                    return None
            if plan := self._plan_from_notes(search):
                return plan
            self._searches_made = 0
        with self._cluster.trial():
            if batch and not self._placer.arrange(group, batch, self._settle, self._victims.cost):
                return None
            if not self._clear_quota():
                return None
            self._reprieve()
            awaited = {m.uid: m for taken in self._victims.taken() for m in taken.loss.members}
            own = [member for member in awaited.values() if member.group is group]
            for member in own:  # its own terminating pods will give their charge back
                self._before = excess(self._before, member.charge)
            growth = excess(group.charge, self._before) if batch else self._growth
            if group.gpu_models and not batch:
                growth = growth | self._quota.policy.likely_models(group, expecting=False)
            return Plan([placement_of(member) for member in batch], growth, awaited)

    def _nodes_are_independent(self) -> bool:
        """Whether a large batch can be planned node by node, without placing all of it at once."""
        return (
            len(self._batch) > LARGE_BATCH
            and self._victims.candidates.independent
            and not (
                self._with_pod_rules or self._group.placed or self._placer.arranges(self._group)
            )
        )

    def _plan_from_notes(self, search: NodeSearch) -> Plan | None:
        """Build the plan without placing the batch. None if quota might need more victims."""
        notes = [search.notes[member] for member in self._batch]
        placements = [note.placement for note in notes]
        charge = total(placement.charge for placement in placements)
        growth: Amounts = excess(
            self._group.charge_with(charge, len(placements), len(placements)), {}
        )
        awaited = {victim.uid: victim for note in notes for victim in note.victims}
        reserved = Shortfall(self._group, placements, growth, awaited.values()).changes()
        reserved.apply(self._cluster, 1)
        try:
            allowed = self._quota.allows_reserved(self._group, growth)
        finally:
            reserved.apply(self._cluster, -1)
        return Plan(placements, growth, awaited) if allowed else None

    def _settle(self, batch: Sequence[PodInfo], within: Mask | None) -> bool:
        if len(batch) <= LARGE_BATCH and self._placer.settle(batch, within):
            return True
        if self._clear_nodes(self._search(batch, within)):
            return True
        choosy = choosy_kinds(batch) if len(batch) <= LARGE_BATCH else []
        return bool(choosy) and self._clear_nodes(self._search(batch, within, choosy))

    def _clear_nodes(self, search: NodeSearch) -> bool:
        with self._cluster.trial() as trial:
            if placed := search.run(self._slice, by_notes=False):
                trial.keep()
        return placed

    def _search(
        self, batch: Sequence[PodInfo], within: Mask | None, choosy: Sequence[Foreseeing] = ()
    ) -> NodeSearch:
        """The search that an earlier slice began at this point, or a new one."""
        searches, position = self._slice.progress.searches, self._searches_made
        self._searches_made += 1
        if position >= len(searches) or searches[position].key != search_key(batch, within):
            searches[position:] = [NodeSearch(self._placer.hardest_first(batch), within, choosy)]
        return searches[position]

    def _refusal(self) -> Wait | None:
        if not self._batch:
            return self._quota.refusal(self._group, (), self._growth)
        refusal = self._quota.overdrawn(self._group, self._batch, self._before)
        if refusal or not self._has_devices:
            return refusal
        removed = (member for taken in self._victims.taken() for member in taken.loss.members)
        return self._other_devices.still_over(self._group, removed)

    def _clear_quota(self) -> bool:
        while refusal := self._refusal():
            if refusal.cause.standing or not self._free_quota_for(refusal):
                return False
        return True

    def _free_quota_for(self, refusal: Wait) -> bool:
        """Remove pods that count against this limit, first those whose gang stays ready."""
        victims, limit = self._victims, _limit_of(refusal)
        for breaking in (False, True):
            for member in victims.in_order(self._cluster.queues.by_name.get(refusal.queue)):
                if member.row == NOWHERE or member in victims.batch:
                    continue
                charge = member.group.charge if member.group else member.charge
                queues = [node.name for node in path_of(member.group)] if member.group else []
                if not charge.get(refusal.resource) or refusal.queue not in ("", *queues):
                    continue
                others = member.group is None or member.group.user != self._group.user
                if others and refusal.cause is Cause.USER_LIMIT:
                    continue
                if (loss := victims.candidates.loss(member)) and loss.breaks_gang <= breaking:
                    victims.take(loss)
                    if (now := self._refusal()) is None or _limit_of(now) != limit:
                        return True
        return False

    def _reprieve(self) -> None:
        """Put back the victims that the batch can do without."""
        if len(self._with_pod_rules) <= _RECHECKED_EACH_TIME:
            self._spare_victims(self._with_pod_rules)
            return
        with self._cluster.trial() as trial:
            if self._spare_victims([]) and self._place_again(self._with_pod_rules, None):
                trial.keep()

    def _spare_victims(self, recheck: list[PodInfo]) -> bool:
        """The most valuable get the first chance to stay. Returns whether any did."""
        position = {member: at for at, member in enumerate(self._batch)}
        on_row: defaultdict[int, list[PodInfo]] = defaultdict(list)
        for member in self._batch:
            on_row[member.row].append(member)
        cost, spared = self._victims.candidates.cost, False
        possible = [taken for taken in self._victims.taken() if self._might_spare(taken, on_row)]
        for taken in sorted(possible, key=lambda taken: cost([taken.loss]))[::-1]:
            rows = {row for row, _ in taken.places}.union(
                taken.loss.reserved.nodes if taken.loss.reserved else ()
            )
            neighbours = {member for row in rows for member in on_row.get(row, ())}
            moved = sorted(neighbours.union(recheck), key=position.__getitem__)
            with self._cluster.trial() as trial:
                if self._place_again(moved, taken) and not self._refusal():
                    trial.keep()
                    spared = True
        return spared

    def _might_spare(self, taken: Taken, on_row: dict[int, list[PodInfo]]) -> bool:
        """A quick test of free resources, which rules out most victims that cannot be spared."""
        free = self._cluster.nodes.free
        for victim, (row, devices) in zip(taken.loss.members, taken.places, strict=True):
            for member in on_row.get(row, ())[:1]:
                request = victim.shape.request
                if any(request.get(name, 0) > free[name][row] for name in member.shape.request):
                    return False
                for kind, assignment in devices:
                    if kind.assignment_of(member) and not kind.may_restore(row, assignment):
                        return False
        return True

    def _place_again(self, members: list[PodInfo], spared: Taken | None) -> bool:
        """Whether these pods of the batch still fit on their nodes, with `spared` put back."""
        rows = [member.row for member in members]
        for member in members:
            self._cluster.remove(member)
        if spared and not self._victims.put_back(spared):
            return False
        return all(map(self._placer.place_on, members, rows))


def _limit_of(refusal: Wait) -> tuple[bool, str, str]:
    return refusal.cause is Cause.USER_LIMIT, refusal.queue, refusal.resource
