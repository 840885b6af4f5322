"""What Volcano's and HAMi's device plugins expect around a bind, and how they acknowledge it."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from pyroclast.api.core import NODES, Node
from pyroclast.api.meta import Object, Resource
from pyroclast.api.pod import PODS, Pod
from pyroclast.gpus.annotations import Assignment, DevicePlugin
from scheduler.devices.kind import Write
from scheduler.devices.vgpu.ledger import GpuLedger
from scheduler.devices.vgpu.requests import CardRequest


def bind_writes(
    pod: Pod, request: CardRequest, assignment: Assignment, node: str, now: float
) -> tuple[dict[str, str], list[Write]]:
    """The annotations and the labels that the device plugin must find on the pod."""
    plugin = request.dialect
    annotations = plugin.bind_annotations(node, assignment, request.to_allocate(assignment), now)
    # Only recent API servers copy a Binding's labels to the pod, so those are patched first.
    labels = plugin.bind_labels(node).items()
    return annotations, [_set_metadata(PODS, pod, "labels", *label) for label in labels]


class GpuHandshake:
    """See `Handshake` for what each method does."""

    def __init__(
        self, ledger: GpuLedger, plugins: Sequence[DevicePlugin], *, node_lock: bool
    ) -> None:
        self._ledger = ledger
        self._plugins = plugins
        self._node_lock = node_lock

    def is_needed(self, request: CardRequest) -> bool:
        return request.allocates

    def awaited_since(self, pod: Pod, request: CardRequest, row: int, now: float) -> float | None:
        plugin, annotations = request.dialect, pod.metadata.annotations
        admitted = pod.status.phase != "Pending" or pod.status.start_time is not None
        if admitted or plugin.answered(annotations) or self._ledger.dialect_of(row) != plugin:
            return None
        return min(plugin.bind_time(annotations) or now, now)

    def cleared_annotations(self, request: CardRequest) -> dict[str, str]:
        return request.dialect.cleared_annotations()

    def stale(self, pod: Pod) -> Iterator[tuple[str, dict[str, str]]]:
        for plugin in self._plugins:
            if node := plugin.lure(pod.metadata.annotations):
                yield node, plugin.cleared_annotations()

    def lock(self, node: Node, pod: Pod, request: CardRequest, now: float) -> Write | None:
        if not (self._uses_lock(plugin := request.dialect) and request.allocates):
            return None
        return _set_metadata(NODES, node, "annotations", plugin.lock, plugin.lock_value(pod, now))

    def read_lock(self, node: Node, row: int) -> tuple[float, str] | None:
        plugin = self._ledger.dialect_of(row)
        value = node.metadata.annotations.get(plugin.lock) if plugin else None
        if not (plugin and value and plugin in self._plugins and self._uses_lock(plugin)):
            return None
        stamp, *owner = value.split(",")
        try:
            return datetime.fromisoformat(stamp).timestamp(), "/".join(owner)
        except (ValueError, OverflowError):
            return None

    def _uses_lock(self, plugin: DevicePlugin) -> bool:
        return plugin.hami or (self._node_lock and bool(plugin.lock))


def _set_metadata(
    resource: Resource[Any], target: Object, section: str, key: str, value: str
) -> Write:
    """Sets a label or an annotation. If the bind fails it is removed, unless it has changed."""
    path = f"/metadata/{section}/{key.replace('/', '~1')}"
    undo = [{"op": "test", "path": path, "value": value}, {"op": "remove", "path": path}]
    return Write(resource, target, {"metadata": {section: {key: value}}}, undo)
