"""Taking in Nodes: their allocatable resources, their cards, and the faults of either."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pyroclast.api.core import NODES, Node, NodeSpec
from pyroclast.api.quantity import Amounts, QuantityError, amount
from pyroclast.gpus.annotations import AnnotationError, DevicePlugin, Gpu
from pyroclast.gpus.node_plugin import plugin_of, renamed_counts
from scheduler.engine.decisions import Decision, Notice
from scheduler.engine.profile import Profile
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import NodeBackoffOver, NodeChanged
from scheduler.engine.state.work import PodInfo

_BACK_OFF_FOR = 60.0


class NodeHandler:
    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        decide: Callable[[Decision], None],
        selector: dict[str, set[str]],
    ) -> None:
        """`selector` limits the scheduler to nodes that carry one of these labels."""
        self._cluster = cluster
        self._dialects = cluster.cards.dialects if profile.sharing.enabled else ()
        self._decide = decide
        self._selector = selector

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
        if self._essence(old) != self._essence(node):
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
        """No claim may be on the node. Returns its pods if its cards have changed."""
        cluster = self._cluster
        row = cluster.row(name)
        offered = self._allocatable(node) if node else {}
        dialect = plugin_of(node, self._dialects) if node else None
        if node and not dialect:
            self._withhold_renamed(node, offered)
        for resource in offered.keys() - cluster.nodes.allocatable.keys():
            self._add_column(resource)
        cards = self._cards(node, dialect, offered) if node and dialect else ()
        recarded = (dialect, cards) != (
            cluster.cards.dialect_of(row),
            cluster.cards.listed.get(row, ()),
        )
        with self._vacated(row) as members:
            if recarded:
                cluster.cards.register(row, dialect, cards)
            cluster.nodes.describe(row, node, offered, usable=self._selected(node))
        self.tidy(row)
        return members if recarded else []

    def tidy(self, row: int) -> None:
        """Give up the row of a node that is gone, once its last pod is."""
        cluster = self._cluster
        if cluster.nodes.objects[row] is None and not cluster.on_node[row]:
            cluster.nodes.forget(row)

    def _essence(self, node: Node) -> object:
        registers = [node.metadata.annotations.get(each.register) for each in self._dialects]
        return (
            node.metadata.labels,
            node.status.allocatable,
            node.status.capacity,
            registers,
        )

    def _selected(self, node: Node | None) -> bool:
        labels = node.metadata.labels if node else {}
        chosen = any(labels.get(key) in values for key, values in self._selector.items())
        return node is not None and (chosen or not self._selector)

    def _allocatable(self, node: Node) -> Amounts:
        offered = {}
        for resource, quantity in node.status.allocatable.items():
            with suppress(QuantityError):
                offered[resource] = amount(resource, quantity)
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
        """Lift the node's pods while it changes, so that cards and plugins count them afresh."""
        cluster = self._cluster
        placed = [(member, member.assignment) for member in cluster.on_node[row].values()]
        for member, _ in placed:
            cluster.remove(member)
        yield [member for member, _ in placed]
        for member, assignment in placed:
            cluster.place(member, row, cluster.cards.as_charged(row, assignment))

    def _cards(self, node: Node, dialect: DevicePlugin, offered: Amounts) -> tuple[Gpu, ...]:
        try:
            cards = dialect.cards(node.metadata.annotations[dialect.register])
        except AnnotationError as error:
            message = f"Its cards are out of use. Annotation {dialect.register}: {error}."
            self._decide(Notice(NODES, node, "BadDeviceAnnotation", message))
            return ()
        if cards and not dialect.hami and not offered.get(dialect.memory):
            self._decide(Notice(NODES, node, "NoCardMemory", self._no_memory(dialect, cards)))
        return cards

    def _withhold_renamed(self, node: Node, offered: Amounts) -> None:
        """A pod bound to such a resource as to a plain count would be refused by the plugin."""
        for dialect, resource in renamed_counts(node, self._dialects):
            offered.pop(resource, None)
            argument = "HAMiNamespace" if dialect.hami else "KnownGeometriesCMNamespace"
            message = (
                f"Its cards are out of use: it has {dialect.register}, but offers {resource} in "
                f"place of {dialect.number}. If the device plugin renames it, set "
                f"deviceshare.{argument} to the namespace of the plugin's ConfigMap. If the "
                "plugin is gone, remove the annotation."
            )
            self._decide(Notice(NODES, node, "UnknownDeviceResource", message))

    def _no_memory(self, dialect: DevicePlugin, cards: tuple[Gpu, ...]) -> str:
        factor = self._cluster.cards.config.gpu_memory_factor or 1
        return (
            f"Its cards have {sum(card.memory for card in cards)} units of memory at "
            f"gpuMemoryFactor {factor}, but it offers no {dialect.memory}. Kubelet drops a list of "
            "more than about 60000 devices: raise gpuMemoryFactor in the device ConfigMap."
        )


def _only_restricts(old: NodeSpec, new: NodeSpec) -> bool:
    """Whether the node was only cordoned or given more taints."""
    return new.unschedulable >= old.unschedulable and all(each in new.taints for each in old.taints)
