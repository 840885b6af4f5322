"""Passes each Kubernetes object, and the news of each failed write, to its handler."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pyroclast.api.core import PRIORITY_CLASSES, Node, ResourceQuota
from pyroclast.api.meta import Object, Resource
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import PodGroup
from pyroclast.api.policy import NO_POLICY, Policy
from pyroclast.api.provisioning import PROVISIONING_REQUESTS
from pyroclast.api.queue import QUEUES, Queue
from scheduler.devices.abilities import Watching
from scheduler.engine.actions.moving.moves import Moves
from scheduler.engine.autoscaling.review import Autoscaling
from scheduler.engine.binding.binder import Binder
from scheduler.engine.binding.repair import Repair
from scheduler.engine.decisions import Decision, Notice
from scheduler.engine.ingest.devices import DeviceHandler
from scheduler.engine.ingest.groups import GroupHandler
from scheduler.engine.ingest.nodes import NodeHandler
from scheduler.engine.ingest.pods import PodHandler
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.protocols import Watcher
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.state import events
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import NOWHERE, PodInfo

_SPARED_FOR = 60.0


@dataclass
class Ingest:
    cluster: Cluster
    profile: Profile
    placer: Placer
    reservations: Reservations
    moves: Moves
    binder: Binder
    repair: Repair
    nodes: NodeHandler
    groups: GroupHandler
    pods: PodHandler
    autoscaling: Autoscaling
    decide: Callable[[Decision], None]
    _node_keys: list[object] = field(default_factory=list)
    _queue_problems: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.devices = DeviceHandler(
            self.cluster, self.groups, self.pods, self.read_node_again, self.decide
        )
        self._watching = [kind for kind in self.cluster.device_kinds if isinstance(kind, Watching)]

    def observe(self, resource: Resource[Any], old: Object | None, new: Object | None) -> None:
        match subject := new or old:
            case Pod():
                self.pods.changed(subject, gone=new is None)
            case PodGroup():
                self.groups.changed(subject.key, subject if new else None)
            case Node():
                self._node_changed(subject.key, subject if new else None)
                if new is None:
                    self.autoscaling.node_lost(subject)
            case Queue():
                self.cluster.queues.update(subject.key, subject if new else None)
            case Object():
                self._other_changed(resource, subject, old, new)

    def flush(self) -> None:
        """Do the work that is needed only once, however many objects have changed."""
        self._outdate_groups()
        if self.cluster.queues.stale:
            self._relink_queues()

    def bind_failed(self, uid: str, error: str, refused: bool) -> None:
        if (member := self.cluster.members.get(uid)) and member.group and not member.bound:
            if not member.pod.terminating:
                self.repair.bind_failed(member.group, uid, error, refused=refused)
            self.pods.unplace(member)

    def removal_failed(self, uid: str) -> None:
        member = self.cluster.members.get(uid)
        if member and member.row != NOWHERE and member.leaving and not member.pod.terminating:
            self.reservations.displace_awaiting(member)
            self.cluster.mark_leaving(member, leaving=False)
            member.spared_until = self.cluster.now + _SPARED_FOR

    def clearing_failed(self, uid: str) -> None:
        if member := self.cluster.members.get(uid):
            self.binder.clearing_failed(member)

    def read_node_again(self, name: str, *, more_usable: bool = True) -> None:
        """Its devices have changed, or which pods may use it has changed with time."""
        nodes = self.cluster.nodes
        if (row := nodes.rows.get(name)) is not None and (node := nodes.objects[row]):
            self._update_node(name, node, events.NodeChanged(row, more_usable))
            self._outdate_groups()

    def shard_changed(self, nodes: frozenset[str], other_names: frozenset[str]) -> None:
        if shard := self.profile.shard:
            changed, shard.nodes = shard.nodes ^ nodes, nodes
            for name in sorted(changed):
                self.read_node_again(name)
            if shard.other_names != other_names:
                shard.other_names = other_names
                self.groups.outdate_all()

    def _outdate_groups(self) -> None:
        """Have every group read again, if the nodes have changed in a way that bears on that."""
        cluster = self.cluster
        keys = [cluster.downtime.version, *(kind.minimum_key() for kind in cluster.device_kinds)]
        if keys != self._node_keys:
            self._node_keys = keys
            self.groups.outdate_all()

    def _node_changed(self, name: str, node: Node | None) -> None:
        if event := self.nodes.compare(name, node):
            self._update_node(name, node, event)
        self.binder.node_changed(name, node)

    def _update_node(self, name: str, node: Node | None, event: events.NodeChanged) -> None:
        for member in self.binder.queued_for(name):
            self.pods.unplace(member)
        row = self.cluster.row(name)
        with self.moves.changing(name), self.reservations.node_changing(row, self._suits):
            on_changed_devices = self.nodes.update(name, node)
        for member in on_changed_devices:
            self.binder.observe(member)
        self.binder.held.node_changed(row)
        self.cluster.emit(event)

    def _suits(self, member: PodInfo, row: int) -> bool:
        with self.cluster.guarded(member.group):
            return bool(self.placer.eligible(member)[row])
        return False

    def _relink_queues(self) -> None:
        cluster, tree = self.cluster, self.cluster.queues
        guaranteed = tree.guaranteed
        policies = {queue: _policies(queue) for queue in tree.by_name.values()}
        with self.moves.changing(None):
            changed = tree.relink()
            relinked = [g for queue in changed for g in queue.groups if cluster.link_accounts(g)]
        for queue in changed:
            for group in queue.groups if _policies(queue) != policies.get(queue) else ():
                cluster.emit(events.GroupOutdated(group))
        self.reservations.queues_changed()
        for group in relinked:
            self.reservations.accounts_changed(group)
        cluster.emit(events.QueuesChanged())
        # Which nodes a queue may use can depend on other queues, and so can who is protected.
        everybody = tree.guaranteed != guaranteed or (changed and self.profile.queue_filters)
        for queue in tree.by_name.values() if everybody else changed:
            for group in queue.groups:
                cluster.emit(events.GroupChanged(group))
        problems = {name: node.problem for name, node in tree.by_name.items() if node.problem}
        for name, problem in problems.items():
            if (stored := tree.by_name[name].queue) and self._queue_problems.get(name) != problem:
                self.decide(Notice(QUEUES, stored, "Unusable", f"It runs nothing: {problem}."))
        self._queue_problems = problems

    def _other_changed(
        self, resource: Resource[Any], subject: Object, old: Object | None, new: Object | None
    ) -> None:
        objects = self.cluster.objects(resource)
        self.cluster.unserved.discard(resource)
        if new is None:
            objects.pop(subject.key, None)
        else:
            objects[subject.key] = new
        if resource is PRIORITY_CLASSES:
            self.groups.outdate_all()
        if resource is PROVISIONING_REQUESTS:
            self.autoscaling.request_changed()
        if isinstance(subject, ResourceQuota):
            self.cluster.emit(events.NamespaceQuotaFreed(subject.metadata.namespace))
        for kind in self._watching:
            with self.cluster.guarded(None):
                if outdated := kind.object_changed(resource, old, new):
                    self.devices.apply(outdated)
        for watcher in self.profile.watchers:
            self.cluster.tell(self._tell_watcher, watcher, resource, old, new)

    def _tell_watcher(
        self, watcher: Watcher, resource: Resource[Any], old: Object | None, new: Object | None
    ) -> None:
        if watcher.changed(resource, old, new):
            self.cluster.emit(events.PluginChanged())


def _policies(queue: QueueNode) -> tuple[list[tuple[str, Policy]], set[str]]:
    """All of a queue's settings that are read with its groups' PodGroups."""
    policies = [(each.name, each.policy) for each in queue.path if each.policy is not NO_POLICY]
    return policies, queue.stated()
