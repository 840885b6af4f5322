"""When a placed pod's bind may be sent.

Kubelet does not tell a device plugin which pod it is admitting; the plugin guesses from the
annotations. The guess is right only while one pod on a node is unacknowledged. So each node has a
gate: pods pass it one at a time, and whatever else the plugin could pick is scrubbed first.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pyroclast.api.core import NODES, Node
from pyroclast.api.meta import Object, Resource
from pyroclast.api.pod import PODS, Pod
from pyroclast.gpus.annotations import DevicePlugin
from scheduler.engine.decisions import Bind, ClearAnnotations, Decision, Notice, Patch
from scheduler.engine.profile import Profile
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import BindCancelled, BindsDue, NodeChanged, PodStuck
from scheduler.engine.state.work import PodInfo

ATTEMPT = "pyroclast.io/gang-attempt"
"""On the pods with which this scheduler began a gang: when it began, in Unix seconds."""


@dataclass
class _Gate:
    queued: dict[str, tuple[PodInfo, Bind]] = field(default_factory=dict)
    unacknowledged: dict[str, tuple[PodInfo, float]] = field(default_factory=dict)
    """Live pods that kubelet has yet to admit, and since when."""
    on_its_way: str = ""
    """The pod that was let through, until it is seen bound. Only then does kubelet's time run."""
    litter: set[str] = field(default_factory=set)
    """Other pods that the plugin could pick, whose scrubbing has been ordered."""
    stuck: set[str] = field(default_factory=set)
    """Those of them whose scrubbing has failed. They keep the cards out of use."""
    given_up: set[str] = field(default_factory=set)
    closed: int | None = None
    """The row whose cards it keeps out of use."""


class Binder:
    def __init__(self, cluster: Cluster, profile: Profile, decide: Callable[[Decision], None]):
        self._cluster = cluster
        self._profile = profile
        self._settings = profile.settings
        self._decide = decide
        self._gates: defaultdict[str, _Gate] = defaultdict(_Gate)
        self._gate_of: dict[str, str] = {}
        self._own_locks: dict[str, int] = {}

    def submit(
        self, prepared: Mapping[PodInfo, tuple[Patch, ...]], annotations: dict[str, str]
    ) -> None:
        """Bind a gang's placed pods. Each comes with what plugins need written before its bind.

        Every bind is built before any is sent, so that an error cannot leave half a gang bound.
        """
        at_once, gated = [], []
        for member, first in prepared.items():
            self._cluster.pacer.spend(0.05)
            bind = Bind(member.pod, self._cluster.nodes.names[member.row], annotations, first)
            if member.assignment and member.shape.cards and member.shape.cards.allocates:
                gated.append((member, bind))
            else:
                at_once.append((member, self._complete(member, bind)))
        for member, bind in at_once:
            self._send(member, bind)
        for member, bind in gated:
            self._enter(member.uid, bind.node).queued[member.uid] = member, bind

    def cancel(self, member: PodInfo) -> None:
        """Take back the placement of a pod whose bind has not been sent."""
        self.forget(member)
        self._cluster.emit(BindCancelled(member))

    def unaccepted(self, members: Iterable[PodInfo]) -> list[PodInfo]:
        """Those that are not bound yet, or about which their node still has a say."""
        gates, gate_of = self._gates, self._gate_of
        return [
            member
            for member in members
            if not member.pod.spec.node_name
            or (member.uid in gate_of and member.uid in gates[gate_of[member.uid]].unacknowledged)
        ]

    def observe(self, member: PodInfo) -> None:
        """Take in a pod's new state, unless its bind is still queued or on its way."""
        if member.row >= 0 and not member.bound:
            return
        pod = member.pod
        if self._awaits_kubelet(member) and not self._anothers(member, pod.spec.node_name):
            gate = self._enter(member.uid, pod.spec.node_name)
            if member.uid == gate.on_its_way:
                gate.on_its_way, gate.unacknowledged[member.uid] = "", (member, self._cluster.now)
            elif member.uid not in gate.unacknowledged and member.shape.cards:
                since = member.shape.cards.dialect.bind_time(pod.metadata.annotations)
                now = self._cluster.now
                gate.unacknowledged[member.uid] = member, min(since or now, now)
            return
        for dialect in self._cluster.cards.dialects:
            node = dialect.lure(pod.metadata.annotations)
            if node and not self._anothers(member, node):
                gate = self._enter(member.uid, node)
                gate.unacknowledged.pop(member.uid, None)
                if member.uid not in gate.litter:
                    gate.litter.add(member.uid)
                    self._decide(ClearAnnotations(pod, dialect.cleared_annotations()))
                return
        self.forget(member)

    def forget(self, member: PodInfo) -> None:
        if (node := self._gate_of.pop(member.uid, None)) is not None:
            gate = self._gates[node]
            gate.queued.pop(member.uid, None)
            gate.unacknowledged.pop(member.uid, None)
            gate.litter.discard(member.uid)
            gate.stuck.discard(member.uid)
            gate.given_up.discard(member.uid)
            self._cluster.emit(BindsDue(node))

    def clearing_failed(self, member: PodInfo) -> None:
        """Order it again, and send the pods that wait for it to other nodes."""
        if (node := self._gate_of.get(member.uid)) is None:
            return
        gate = self._enter(member.uid, node)
        gate.given_up.discard(member.uid)
        if member.uid in gate.litter:
            gate.stuck.add(member.uid)
            gate.litter.remove(member.uid)
            self.observe(member)

    def node_changed(self, name: str, node: Node | None) -> None:
        if node is None:
            self._own_locks.pop(name, None)
        if name in self._gates or (node and self._foreign_lock(node)):
            self._cluster.emit(BindsDue(name))

    def queued_for(self, node: str) -> list[PodInfo]:
        """The pods that are placed on the node, and wait for their bind to be sent."""
        gate = self._gates.get(node)
        return [member for member, _ in gate.queued.values()] if gate else []

    def _awaits_kubelet(self, member: PodInfo) -> bool:
        pod, ask = member.pod, member.shape.cards
        if ask is None or not ask.allocates or member.row < 0 or not member.bound:
            return False
        if self._cluster.cards.dialect_of(member.row) != ask.dialect:
            return False
        admitted = pod.status.phase != "Pending" or pod.status.start_time is not None
        return not (admitted or ask.dialect.answered(pod.metadata.annotations))

    def _anothers(self, member: PodInfo, node: str) -> bool:
        """Whether both are another scheduler's, which may be about to use those annotations."""
        nodes = self._cluster.nodes
        row = None if member.ours else nodes.rows.get(node)
        return row is not None and nodes.objects[row] is not None and not nodes.present[row]

    def _enter(self, uid: str, node: str) -> _Gate:
        if self._gate_of.get(uid, node) != node:
            self.forget(self._cluster.members[uid])
        self._gate_of[uid] = node
        self._cluster.emit(BindsDue(node))
        return self._gates[node]

    def advance(self, name: str) -> None:
        """Send the node's next bind if nothing is in its way, and check on the earlier ones."""
        gate = self._gates[name]
        row = self._cluster.nodes.rows.get(name)
        node = self._cluster.nodes.objects[row] if row is not None else None
        locked = self._foreign_lock(node) if node else None
        if node and gate.queued and not (gate.unacknowledged or gate.litter or locked):
            member, bind = gate.queued.pop(next(iter(gate.queued)))
            gate.unacknowledged[member.uid] = member, self._cluster.now
            gate.on_its_way = member.uid
            self._send(member, self._complete(member, bind, node))
        if locked:
            self._cluster.timers.set(BindsDue(name), locked)
        slow = [self._watch_over(name, gate, *each) for each in list(gate.unacknowledged.values())]
        closed = node is not None and (any(slow) or bool(locked or gate.stuck))
        self._close(gate, row if closed else None)
        if closed:
            for member in self.queued_for(name):
                self.cancel(member)
        elif not (gate.queued or gate.unacknowledged or gate.litter):
            del self._gates[name]

    def _close(self, gate: _Gate, row: int | None) -> None:
        if row == gate.closed:
            return
        for each, change in ((gate.closed, -1), (row, 1)):
            if each is not None:
                self._cluster.cards.closed[each] += change
                self._cluster.nodes.touch(each)
                self._cluster.emit(NodeChanged(each, more_usable=change < 0))
        gate.closed = row

    def _watch_over(self, name: str, gate: _Gate, member: PodInfo, since: float) -> bool:
        """Returns whether the pod is overdue. Even once scrubbed it keeps the gate shut, or a
        kubelet that woke up would be given the next pod's cards for it."""
        now, settings = self._cluster.now, self._settings
        slow, lost = since + settings.slow_acknowledgement, since + settings.lost_acknowledgement
        if now < lost:
            self._cluster.timers.set(BindsDue(name), slow if now < slow else lost)
        elif member.bound and member.shape.cards and member.uid not in gate.given_up:
            gate.given_up.add(member.uid)
            why = f"node {name} did not take up its cards in time"
            self._decide(Notice(PODS, member.pod, "DevicesUnacknowledged", f"Given up: {why}."))
            self._decide(
                ClearAnnotations(member.pod, member.shape.cards.dialect.cleared_annotations())
            )
            self._cluster.emit(PodStuck(member, why))
        return now >= min(slow, lost)

    def _send(self, member: PodInfo, bind: Bind) -> None:
        member.sent = True
        self._decide(bind)

    def _complete(self, member: PodInfo, bind: Bind, gated_on: Node | None = None) -> Bind:
        """Add what the device plugin must find on the pod and on the node."""
        annotations, first, ask = bind.annotations, bind.first, member.shape.cards
        if ask and member.assignment:
            to_allocate = ask.to_allocate(member.assignment)
            annotations = annotations | ask.dialect.bind_annotations(
                bind.node, member.assignment, to_allocate, self._cluster.now
            )
            # Only recent API servers copy a Binding's labels to the pod.
            for label in ask.dialect.bind_labels(bind.node).items():
                first += (_metadata_patch(PODS, member.pod, "labels", *label),)
            if gated_on and self._locks(ask.dialect):
                first += (self._lock(gated_on, ask.dialect, member.pod),)
        return Bind(member.pod, bind.node, annotations, first)

    def _locks(self, dialect: DevicePlugin) -> bool:
        return dialect.hami or self._profile.sharing.node_lock

    def _lock(self, node: Node, dialect: DevicePlugin, pod: Pod) -> Patch:
        self._own_locks[node.key] = int(self._cluster.now)
        value = dialect.lock_value(pod, self._cluster.now)
        return _metadata_patch(NODES, node, "annotations", dialect.lock, value)

    def _foreign_lock(self, node: Node) -> float | None:
        """Until when somebody else's lock is respected."""
        row = self._cluster.nodes.rows.get(node.key)
        dialect = self._cluster.cards.dialect_of(row) if row is not None else None
        value = node.metadata.annotations.get(dialect.lock) if dialect else None
        if not (dialect and value and self._locks(dialect)):
            return None
        stamp, *owner = value.split(",")
        try:
            taken = datetime.fromisoformat(stamp).timestamp()
        except (ValueError, OverflowError):
            return None
        respect = self._settings.lost_acknowledgement
        if taken <= self._own_locks.get(node.key, 0) or abs(self._cluster.now - taken) >= respect:
            return None
        foreign = (m.pod.key for m in self._cluster.members.values() if not m.ours)
        return taken + respect if not owner or "/".join(owner) in foreign else None


def _metadata_patch(
    resource: Resource[Any], target: Object, section: str, key: str, value: str
) -> Patch:
    """Sets a label or an annotation. If the bind fails it is removed, unless it has changed."""
    path = f"/metadata/{section}/{key.replace('/', '~1')}"
    undo = [{"op": "test", "path": path, "value": value}, {"op": "remove", "path": path}]
    return Patch(resource, target, {"metadata": {section: {key: value}}}, undo=undo)
