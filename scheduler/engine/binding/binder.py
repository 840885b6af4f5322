"""Decides when a placed pod's bind is sent.

Kubelet does not tell a device plugin which pod it is admitting, so some plugins guess from pod
annotations. The guess is right only while at most one pod on the node is unacknowledged. So each
node has a gate, which such pods pass one at a time. Before one does, the annotations of any other
pod that the plugin could mistake for it are cleared. All other pods are bound at once.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pyroclast.api import names
from pyroclast.api.core import Node
from pyroclast.api.pod import PODS
from scheduler.devices.kind import Handshake
from scheduler.engine.binding.holding import HeldBinds, Prepared
from scheduler.engine.decisions import Bind, ClearAnnotations, Decision, Notice, Patch
from scheduler.engine.profile import Profile
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import BindCancelled, BindsDue, NodeChanged, PodStuck
from scheduler.engine.state.work import PodInfo

ATTEMPT = names.GANG_ATTEMPT
"""On the pods with which this scheduler began a gang: when it began, in Unix seconds."""


@dataclass
class _Gate:
    queued: dict[str, tuple[PodInfo, Bind]] = field(default_factory=dict)
    unacknowledged: dict[str, tuple[PodInfo, float]] = field(default_factory=dict)
    """Live pods that kubelet has yet to admit, and since when."""
    in_flight: str = ""
    """The pod whose bind was sent, until it is seen bound. Kubelet's deadline starts only then."""
    clearing: set[str] = field(default_factory=set)
    """Other pods that the device plugin could pick, whose annotations are being cleared."""
    stuck: set[str] = field(default_factory=set)
    """Those whose annotations could not be cleared. They keep the node's devices out of use."""
    given_up: set[str] = field(default_factory=set)
    """Pods that went unacknowledged for so long that they are being replaced."""
    suspended: int | None = None
    """The node's row, while this gate keeps its devices out of use."""


class Binder:
    def __init__(self, cluster: Cluster, profile: Profile, decide: Callable[[Decision], None]):
        self._cluster = cluster
        self._handshakes = {k: k.handshake for k in cluster.device_kinds if k.handshake}
        self._settings = profile.settings
        self._decide = decide
        self._gates: defaultdict[str, _Gate] = defaultdict(_Gate)
        self._gate_of: dict[str, str] = {}
        self._own_locks: dict[str, int] = {}
        """By node, when this scheduler last locked it."""
        self.held = HeldBinds(cluster, profile.approvers, self._submit)
        """Every placed gang is submitted here first."""

    def _submit(self, prepared: Prepared, annotations: dict[str, str]) -> None:
        """Bind a gang's placed pods. Each comes with what plugins need written before its bind.

        Every bind is built before any is sent, so that an error cannot leave half a gang bound.
        """
        at_once, gated = [], []
        for member, first in prepared.items():
            self._cluster.pacer.spend(0.05)
            bind = Bind(member.pod, self._cluster.nodes.names[member.row], annotations, first)
            if self._needs_gate(member):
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
        """The pods that are not bound yet, or that their node has not acknowledged yet."""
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
            self.held.review(member)
            return
        pod, since = member.pod, self._awaited_since(member)
        if since is not None and not self._is_foreign(member, pod.spec.node_name):
            gate = self._enter(member.uid, pod.spec.node_name)
            if member.uid == gate.in_flight:
                gate.in_flight, gate.unacknowledged[member.uid] = "", (member, self._cluster.now)
            elif member.uid not in gate.unacknowledged:
                gate.unacknowledged[member.uid] = member, since
            return
        for handshake in self._handshakes.values():
            for node, cleared in handshake.stale(pod):
                if not self._is_foreign(member, node):
                    gate = self._enter(member.uid, node)
                    gate.unacknowledged.pop(member.uid, None)
                    if member.uid not in gate.clearing:
                        gate.clearing.add(member.uid)
                        self._decide(ClearAnnotations(pod, cleared))
                    return
        self.forget(member)

    def forget(self, member: PodInfo) -> None:
        self.held.drop(member)
        if (node := self._gate_of.pop(member.uid, None)) is not None:
            gate = self._gates[node]
            gate.queued.pop(member.uid, None)
            gate.unacknowledged.pop(member.uid, None)
            gate.clearing.discard(member.uid)
            gate.stuck.discard(member.uid)
            gate.given_up.discard(member.uid)
            self._cluster.emit(BindsDue(node))

    def clearing_failed(self, member: PodInfo) -> None:
        """Try again to clear the pod's annotations, and place the pods behind it elsewhere."""
        if (node := self._gate_of.get(member.uid)) is None:
            return
        gate = self._enter(member.uid, node)
        gate.given_up.discard(member.uid)
        if member.uid in gate.clearing:
            gate.stuck.add(member.uid)
            gate.clearing.remove(member.uid)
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

    def _needs_gate(self, member: PodInfo) -> bool:
        """Whether a placed pod has been given devices whose plugin must acknowledge it."""
        for kind, request in member.shape.devices.items():
            handshake = self._handshakes.get(kind)
            if handshake and handshake.is_needed(request) and kind.assignment_of(member):
                return True
        return False

    def _handshakes_of(self, member: PodInfo) -> Iterator[tuple[Handshake[Any], Any]]:
        """The device plugins that acknowledge such a pod, each with the pod's request to it."""
        for kind, request in member.shape.devices.items():
            if (handshake := self._handshakes.get(kind)) and handshake.is_needed(request):
                yield handshake, request

    def _awaited_since(self, member: PodInfo) -> float | None:
        """Since when a bound pod has waited to be acknowledged; None if it does not wait."""
        for handshake, request in self._handshakes_of(member) if member.row >= 0 else ():
            since = handshake.awaited_since(member.pod, request, member.row, self._cluster.now)
            if since is not None:
                return since
        return None

    def _is_foreign(self, member: PodInfo, node: str) -> bool:
        """Whether the pod and the node are another scheduler's, which may need the annotations."""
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
        if node and gate.queued and not (gate.unacknowledged or gate.clearing or locked):
            member, bind = gate.queued.pop(next(iter(gate.queued)))
            try:
                self._send(member, self._complete(member, bind, node))
            except Exception as error:
                self.cancel(member)
                self._cluster.report(member.group, error)
            else:
                gate.unacknowledged[member.uid] = member, self._cluster.now
                gate.in_flight = member.uid
        if locked:
            self._cluster.timers.set(BindsDue(name), locked)
        slow = [
            self._check_deadlines(name, gate, *each) for each in list(gate.unacknowledged.values())
        ]
        blocked = node is not None and (any(slow) or bool(locked or gate.stuck))
        self._suspend(gate, row if blocked else None)
        if blocked:
            for member in self.queued_for(name):
                self.cancel(member)
        elif not (gate.queued or gate.unacknowledged or gate.clearing):
            del self._gates[name]
            self._cluster.timers.cancel(BindsDue(name))

    def _suspend(self, gate: _Gate, row: int | None) -> None:
        """Keep new pods off the devices in this row; with None, let them on again."""
        if row == gate.suspended:
            return
        for each, change in ((gate.suspended, -1), (row, 1)):
            if each is not None:
                for kind in self._handshakes:
                    kind.suspend(each, change)
                self._cluster.nodes.touch(each)
                self._cluster.emit(NodeChanged(each, more_usable=change < 0))
        gate.suspended = row

    def _check_deadlines(self, name: str, gate: _Gate, member: PodInfo, since: float) -> bool:
        """Returns whether the pod's acknowledgement is overdue.

        The pod blocks the gate even after its annotations are cleared. Otherwise a kubelet that
        woke up and admitted it would be given the next pod's devices.
        """
        now, settings = self._cluster.now, self._settings
        slow, lost = since + settings.slow_acknowledgement, since + settings.lost_acknowledgement
        if now < lost:
            self._cluster.timers.set(BindsDue(name), slow if now < slow else lost)
        elif member.bound and member.uid not in gate.given_up:
            gate.given_up.add(member.uid)
            why = f"node {name} did not acknowledge its devices in time"
            self._decide(Notice(PODS, member.pod, "DevicesUnacknowledged", f"Given up: {why}."))
            for handshake, request in self._handshakes_of(member):
                self._decide(ClearAnnotations(member.pod, handshake.cleared_annotations(request)))
            self._cluster.emit(PodStuck(member, why))
        return now >= min(slow, lost)

    def _send(self, member: PodInfo, bind: Bind) -> None:
        member.sent = True
        self._decide(bind)

    def _complete(self, member: PodInfo, bind: Bind, gated_on: Node | None = None) -> Bind:
        """Add what device plugins must find on the pod and on the node."""
        pod, now = member.pod, self._cluster.now
        annotations, first = bind.annotations, bind.first
        for kind, request in member.shape.devices.items():
            if not (assignment := kind.assignment_of(member)):
                continue
            more, writes = kind.before_bind(pod, request, assignment, bind.node, now)
            annotations = annotations | more
            handshake = self._handshakes.get(kind)
            if gated_on and handshake and (lock := handshake.lock(gated_on, pod, request, now)):
                self._own_locks[gated_on.key] = int(now)
                writes = [*writes, lock]
            for each in writes:
                first += (Patch(each.resource, each.target, each.body, undo=each.undo),)
        return Bind(pod, bind.node, annotations, first)

    def _foreign_lock(self, node: Node) -> float | None:
        """If another scheduler has locked the node, until when that lock is respected."""
        cluster, lifetime = self._cluster, self._settings.lost_acknowledgement
        if (row := cluster.nodes.rows.get(node.key)) is None:
            return None
        for handshake in self._handshakes.values():
            if (lock := handshake.read_lock(node, row)) is None:
                continue
            taken, owner = lock
            if taken > self._own_locks.get(node.key, 0) and abs(cluster.now - taken) < lifetime:
                foreign = (m.pod.key for m in cluster.members.values() if not m.ours)
                if not owner or owner in foreign:
                    return taken + lifetime
        return None
