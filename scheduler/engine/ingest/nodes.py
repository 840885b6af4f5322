"""Takes in Nodes: their allocatable resources, their devices, and back-off after a refusal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pyroclast.api.core import NODES, Node, NodeSpec
from pyroclast.api.quantity import Amounts, QuantityError, add_amounts, amount
from scheduler.engine.decisions import Decision, Notice
from scheduler.engine.ingest.oversubscription import oversubscribed
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import MaintenanceDue, NodeBackoffOver, NodeChanged
from scheduler.engine.state.shard import Shard
from scheduler.engine.state.work import PodInfo

_BACK_OFF_FOR = 60.0


class NodeHandler:
    def __init__(
        self,
        cluster: Cluster,
        decide: Callable[[Decision], None],
        selector: dict[str, set[str]],
        shard: Shard | None,
    ) -> None:
        """`selector` limits the scheduler to nodes that carry one of these labels."""
        self._cluster = cluster
        self._decide = decide
        self._selector = selector
        self._shard = shard

    def compare(self, name: str, node: Node | None) -> NodeChanged | None:
        """If a change bears on where pods fit, returns the event to emit after `update`.

        Any other change, such as a heartbeat or a pulled image, is taken in here.
        """
        nodes = self._cluster.nodes
        row = nodes.rows.get(name)
        old = nodes.objects[row] if row is not None else None
        if old is None or node is None or row is None:
            more_usable = node is not None
            return None if old is node else NodeChanged(self._cluster.row(name), more_usable)
        if self._placement_inputs(old) != self._placement_inputs(node):
            return NodeChanged(row, more_usable=True)
        if old.spec != node.spec:
            return NodeChanged(row, more_usable=not _only_restricts(old.spec, node.spec))
        nodes.objects[row] = node
        if old.status.images != node.status.images:
            nodes.redescribe(row)  # scores depend on them
        return None

    def back_off(self, name: str) -> None:
        """The node's kubelet has refused a pod, so for a while the node is used last."""
        if (row := self._cluster.nodes.rows.get(name)) is not None:
            self._cluster.nodes.shunned[row] = True
            self._cluster.timers.set(NodeBackoffOver(name), self._cluster.now + _BACK_OFF_FOR)

    def end_back_off(self, name: str) -> None:
        nodes = self._cluster.nodes
        if (row := nodes.rows.get(name)) is not None:
            nodes.shunned[row] = False
            nodes.touch(row)

    def update(self, name: str, node: Node | None) -> list[PodInfo]:
        """Returns the node's pods if its devices have changed. Lift its reservations first."""
        cluster = self._cluster
        row = cluster.row(name)
        offered = self._allocatable(node) if node else {}

        def warn(reason: str, message: str) -> None:
            if node:
                self._decide(Notice(NODES, node, reason, message))

        if problem := cluster.downtime.update(row, node, cluster.now):
            warn("BadMaintenanceAnnotation", problem)
        if due := cluster.downtime.next_change(row, cluster.now):
            cluster.timers.set(MaintenanceDue(name), due)
        else:
            cluster.timers.cancel(MaintenanceDue(name))
        with self._vacated(row) as members:
            changed = [kind.update_node(row, node, offered, warn) for kind in cluster.device_kinds]
            for resource in offered.keys() - cluster.nodes.allocatable.keys():
                self._add_column(resource)
            cluster.nodes.describe(row, node, offered, usable=self._selected(node))
        self.forget_if_gone(row)
        return members if any(changed) else []

    def forget_if_gone(self, row: int) -> None:
        """Give up the row of a node that is gone, once its last pod is."""
        cluster = self._cluster
        if cluster.nodes.objects[row] is None and not cluster.on_node[row]:
            cluster.nodes.forget(row)

    def _placement_inputs(self, node: Node) -> object:
        return (
            node.metadata.labels,
            node.status.allocatable,
            node.status.capacity,
            oversubscribed(node),
            self._cluster.downtime.node_key(node),
            [kind.node_key(node) for kind in self._cluster.device_kinds],
        )

    def _selected(self, node: Node | None) -> bool:
        if node is None or (self._shard and self._shard.hard and node.key not in self._shard.nodes):
            return False
        labels = node.metadata.labels
        chosen = any(labels.get(key) in values for key, values in self._selector.items())
        return chosen or not self._selector

    def _allocatable(self, node: Node) -> Amounts:
        offered = {}
        for resource, quantity in node.status.allocatable.items():
            with suppress(QuantityError):
                offered[resource] = amount(resource, quantity)
        add_amounts(offered, oversubscribed(node))
        return offered

    def _add_column(self, resource: str) -> None:
        """Pods that were there before any node offered the resource use it all the same."""
        cluster = self._cluster
        cluster.nodes.add_column(resource)
        for row, members in cluster.on_node.items():
            used = sum(member.shape.request.get(resource, 0) for member in members.values())
            if used:
                cluster.nodes.take(row, {resource: used}, 1)
        cluster.nodes.touch(slice(None))

    @contextmanager
    def _vacated(self, row: int) -> Iterator[list[PodInfo]]:
        """Take the node's pods off while it changes, so that they are counted afresh."""
        cluster = self._cluster
        placed = [(member, member.devices()) for member in cluster.on_node[row].values()]
        for member, _ in placed:
            cluster.remove(member)
        try:
            yield [member for member, _ in placed]
        finally:
            for member, devices in placed:
                reread = tuple([(kind, kind.reread(row, each)) for kind, each in devices])
                cluster.place(member, row, reread)


def _only_restricts(old: NodeSpec, new: NodeSpec) -> bool:
    """Whether the node was only cordoned or given more taints."""
    return new.unschedulable >= old.unschedulable and all(each in new.taints for each in old.taints)
