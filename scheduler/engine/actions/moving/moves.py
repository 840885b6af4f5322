"""The moves that are under way, each with the place that is reserved for the pod's replacement.

A pod cannot really be moved. It is deleted, and its controller makes another. That one has a new
UID and may have a new PodGroup, so a place is reserved for the controller and not for a group.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from pyroclast.api.quantity import Amounts
from pyroclast.api.scheduler_state import MOVES, Records, StoredMove
from scheduler.engine.actions.moving.budget import MoveBudget, owner_of
from scheduler.engine.actions.moving.stand_ins import StandIns
from scheduler.engine.actions.moving.stateful_sets import waits_for_an_earlier_pod
from scheduler.engine.decisions import Decision, Move
from scheduler.engine.reservations.reservations import declared_end
from scheduler.engine.reservations.resources import Placement, Reserved, usage_of
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import GroupChanged, MovesDue
from scheduler.engine.state.work import NOWHERE, PodGroupInfo, PodInfo

_KEPT_FOR = 300.0
"""How long a place is kept after the old pod should be gone."""
_KEPT_IN_DOUBT = 30.0
"""The same when a replacement is unlikely, as after a failed deletion. It may still come."""
_KEPT_FOR_A_STATEFUL_SET = 3600.0
"""How long after a move its place is kept at most, while the set waits for an earlier pod."""


class Relocation(NamedTuple):
    """A running pod, where its replacement will go, and the quota that the replacement needs."""

    place: Placement
    quota: Amounts


@dataclass(eq=False)
class MoveUnderWay:
    uid: str
    stored: StoredMove
    reserved: Reserved | None = None
    """None while the replacement has the place."""
    replacement: PodInfo | None = None
    """The pod that has the place, and whose bind has not been seen yet."""
    pod: PodInfo | None = None
    """The pod that is moved; None if it was gone before this engine started."""
    stand_in: PodInfo | None = None

    def could_be_replaced_by(self, member: PodInfo) -> bool:
        stored = self.stored
        if member.uid == self.uid or (stored.keeps_name and member.pod.key != stored.pod):
            return False
        return (owner_of(member), member.role) == (stored.owner, stored.role)


class Moves:
    def __init__(
        self,
        cluster: Cluster,
        budget: MoveBudget,
        stand_ins: StandIns,
        decide: Callable[[Decision], None],
    ) -> None:
        self.under_way: dict[str, MoveUnderWay] = {}
        """By the UID of the pod that is moved."""
        self.held_up: dict[PodGroupInfo, None] = {}
        """The groups whose replacement pods wait for moved pods to terminate."""
        self.stand_ins = stand_ins
        self._cluster = cluster
        self._budget = budget
        self._decide = decide
        self._terminating: set[str] = set()
        self._unstored = False

    def begin(self, relocation: Relocation, action: str, purpose: PodGroupInfo | str) -> None:
        """Reserve the new place, and have the pod deleted once that is stored.

        `purpose` is the group that it makes way for, or else the cause in words.
        """
        cluster, (place, quota) = self._cluster, relocation
        member, owner = place.member, place.member.pod.metadata.controller
        if not (owner and (group := member.group) and group.queue):
            raise ValueError(f"pod {member.pod.key} cannot be moved")
        on_node = cluster.on_node[place.row].values()
        stored = StoredMove(
            pod=member.pod.key,
            owner=owner_of(member),
            role=member.role,
            keeps_name=member.of_job or owner.kind == "StatefulSet",
            group=group.key,
            queue=group.queue.name,
            node=cluster.nodes.names[place.row],
            request=place.shape.request,
            devices=[
                (type(kind).__name__, device, list(map(int, usage)))
                for (kind, _, device), usage in usage_of(place.row, place.devices)
            ],
            quota=quota,
            neighbours=[each.uid for each in on_node if owner_of(each) == owner_of(member)],
            until=cluster.now + _KEPT_FOR,
        )
        move = self.under_way[member.uid] = MoveUnderWay(member.uid, stored, pod=member)
        self._reserve(move)
        self._budget.spend(member, group, "" if isinstance(purpose, str) else purpose.key)
        self.evict(member, action, purpose)

    def evict(self, member: PodInfo, action: str, purpose: PodGroupInfo | str) -> None:
        stored = self.under_way[member.uid].stored
        stored.until, self._unstored = self._cluster.now + _KEPT_FOR, True
        self._cluster.mark_leaving(member)
        if isinstance(purpose, str):
            self._decide(Move(member.pod, action, "", "", stored.node, cause=purpose))
            return
        queue = purpose.queue.name if purpose.queue else ""
        owner = purpose.podgroup.metadata.controller if purpose.podgroup else None
        self._decide(Move(member.pod, action, purpose.key, queue, stored.node, owner=owner))

    def staying(self, uid: str) -> PodInfo | None:
        """The pod, if it is on its node and not terminating."""
        member = self._cluster.members.get(uid)
        return member if member and member.row != NOWHERE and not member.leaving else None

    def involve(self, owner: str) -> bool:
        """Whether a pod of this controller is being moved."""
        return any(move.stored.owner == owner for move in self.under_way.values())

    def have_their_places(self, pods: Sequence[PodInfo]) -> bool:
        """Whether each pod's new place is reserved, and no other pod has been put on it."""
        moves = [self.under_way.get(member.uid) for member in pods]
        free = self._cluster.nodes.free
        return all(
            move
            and move.reserved
            and all(
                name in free and free[name][row] >= 0
                for row, request in move.reserved.nodes.items()
                for name in request
            )
            for move in moves
        )

    def hand_over(self, move: MoveUnderWay, replacement: PodInfo) -> None:
        """The replacement is on its node. The move ends when its bind is seen."""
        self._unreserve(move)
        move.replacement = replacement

    def end(self, move: MoveUnderWay, outcome: str) -> None:
        self._unreserve(move)
        del self.under_way[move.uid]
        self._budget.note_outcome(
            move.uid, outcome, move.replacement.uid if move.replacement else ""
        )
        self._unstored = True
        self._wake_held_up()

    def review(self) -> None:
        """Bring each move up to date. Call this after any change, before any scheduling attempt."""
        for move in list(self.under_way.values()):
            self._review(move)
        terminating = self._budget.past.keys() & self._cluster.leaving.keys()
        if not self._terminating <= terminating:
            self._wake_held_up()
        self._terminating = terminating

    def awaits_termination(self) -> bool:
        """Whether any moved pod still holds resources, and can be expected to free them."""
        pods = filter(None, map(self._cluster.leaving.get, self._terminating))
        return any(declared_end(member, self._cluster.now) for member in pods)

    @contextmanager
    def changing(self, node: str | None) -> Iterator[None]:
        """Release the places on a node while it changes, or all of them while the queues do."""
        moves = [
            move
            for move in self.under_way.values()
            if move.reserved and node in (None, move.stored.node)
        ]
        for move in moves:
            self._unreserve(move)
        yield
        for move in moves:
            self._reserve(move)

    def records(self) -> Records:
        """The records to store: those that have changed since the last call."""
        records, unstored, self._unstored = self._budget.records(), self._unstored, False
        if unstored:
            records |= MOVES.record({uid: move.stored for uid, move in self.under_way.items()})
        return records

    def restore(self, records: Records) -> None:
        """Reserve the places again, except those that a replacement has taken meanwhile."""
        cluster = self._cluster
        self._budget.restore(records)
        taken = {each.replacement for each in self._budget.past.values()}
        for uid, stored in MOVES.read(records).items():
            stored.until = max(stored.until, cluster.now + _KEPT_IN_DOUBT)
            move = self.under_way[uid] = MoveUnderWay(uid, stored, pod=cluster.members.get(uid))
            if replacement := self._placed_replacement(move, taken):
                move.replacement = replacement
                taken.add(replacement.uid)
            else:
                self._reserve(move)

    def _placed_replacement(self, move: MoveUnderWay, taken: set[str]) -> PodInfo | None:
        row = self._cluster.nodes.rows.get(move.stored.node)
        if row is None or self.staying(move.uid):
            return None
        on_node, others = self._cluster.on_node[row], {*taken, *move.stored.neighbours}
        new = (member for uid, member in on_node.items() if uid not in others)
        return next(filter(move.could_be_replaced_by, new), None)

    def _review(self, move: MoveUnderWay) -> None:
        cluster, stored, replacement = self._cluster, move.stored, move.replacement
        if replacement and replacement.bound:
            name, node = replacement.pod.metadata.name, replacement.pod.spec.node_name
            self.end(move, f"was replaced by pod {name} on node {node}")
            return
        if replacement:
            if replacement.row != NOWHERE:
                return
            move.replacement = None  # its bind has failed
            if not self._reserve(move):
                return
        old, until = cluster.members.get(move.uid), stored.until
        if old and (deleted := old.pod.metadata.deletion_timestamp):
            until = max(until, deleted.timestamp() + _KEPT_FOR)
        elif (old and not old.leaving) or self._has_lost_its_group(stored):
            until = min(until, cluster.now + _KEPT_IN_DOUBT)
        elif cluster.now >= until and self._controller_waits(move):
            until = cluster.now + _KEPT_FOR
        if until != stored.until:
            stored.until, self._unstored = until, True
        if cluster.now < until:
            cluster.timers.set(MovesDue(), until)
        elif self.staying(move.uid):
            self.end(move, "was not deleted, and stays where it is")
        else:
            self.end(move, "got no replacement in time, so its new place was given up")

    def _controller_waits(self, move: MoveUnderWay) -> bool:
        stored, past = move.stored, self._budget.past.get(move.uid)
        if past is None or self._cluster.now >= past.at + _KEPT_FOR_A_STATEFUL_SET:
            return False
        group = self._cluster.groups.get(stored.group)
        return waits_for_an_earlier_pod(stored.pod, stored.owner, group)

    def _has_lost_its_group(self, stored: StoredMove) -> bool:
        group = self._cluster.groups.get(stored.group)
        return group is None or group.podgroup is None

    def _reserve(self, move: MoveUnderWay) -> bool:
        """If the node or one of the devices is no longer there to be used, the move ends."""
        cluster, stored = self._cluster, move.stored
        row = cluster.nodes.rows.get(stored.node)
        kinds = {type(kind).__name__: kind for kind in cluster.device_kinds}
        if (
            row is None
            or not cluster.nodes.schedulable[row]
            or any(
                k not in kinds or d not in kinds[k].devices_on(row) for k, d, _ in stored.devices
            )
        ):
            self.end(move, f"lost its new place, because node {stored.node} has changed")
            return False
        queue = cluster.queues.by_name.get(stored.queue)
        quota = dict.fromkeys(queue.path if queue else (), stored.quota)
        group = cluster.groups.get(stored.group)
        accounts = dict.fromkeys(group.accounts if group else (), stored.quota)
        move.reserved = Reserved({row: stored.request}, quota=quota, accounts=accounts)
        for kind, device, usage in stored.devices:
            move.reserved.add_device((kinds[kind], row, device), tuple(usage))
        move.reserved.apply(cluster, 1)
        move.stand_in = move.pod and self.stand_ins.add(move.pod, row)
        return True

    def _unreserve(self, move: MoveUnderWay) -> None:
        if move.reserved:
            move.reserved.apply(self._cluster, -1)
            move.reserved.announce_freed(self._cluster)
            move.reserved = None
        if move.stand_in:
            self.stand_ins.remove(move.stand_in)
            move.stand_in = None

    def _wake_held_up(self) -> None:
        for group in self.held_up:
            self._cluster.emit(GroupChanged(group))
        self.held_up.clear()
