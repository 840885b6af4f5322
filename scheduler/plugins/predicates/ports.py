"""Host ports: two pods on a node cannot listen on the same one."""

from collections import Counter
from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from pyroclast.api.pod import PodSpec
from scheduler.arrays import Ints, Mask, Rows, enlarged
from scheduler.engine.protocols import Check
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodInfo

_EVERY_ADDRESS = "0.0.0.0"
_Port = tuple[int, str]


def host_ports(spec: PodSpec) -> list[tuple[_Port, str]]:
    """Each port with its address. An init container's count only if it is a sidecar."""
    sidecars = (each for each in spec.init_containers if each.restart_policy == "Always")
    return [
        ((port.host_port, port.protocol or "TCP"), port.host_ip or _EVERY_ADDRESS)
        for container in (*sidecars, *spec.containers)
        for port in container.ports
        if port.host_port > 0
    ]


class HostPorts:
    def __init__(self, cluster: Cluster) -> None:
        self._nodes = cluster.nodes
        self._of_shape: WeakKeyDictionary[Shape, list[tuple[_Port, str]]] = WeakKeyDictionary()
        self._listeners: dict[_Port, dict[str, Ints]] = {}
        """By port and address, how many pods on each row."""
        self._users: Counter[_Port] = Counter()

    def check_shape(self, shape: Shape, rows: Rows) -> Iterable[Check]:
        checks = []
        for port, address in self._ports(shape):
            for other in self._listeners.get(port, ()):
                if other == address or _EVERY_ADDRESS in (other, address):
                    free = self._column(port, other)[rows] == 0
                    checks.append(Check(f"with host port {port[0]}/{port[1]} in use", free))
        return checks

    def hint_one_per_node(self, pods: Sequence[PodInfo]) -> Mask | None:
        return np.ones(self._nodes.size, np.bool_) if self._ports(pods[0].shape) else None

    def track(self, member: PodInfo, sign: int) -> None:
        for port, address in self._ports(member.shape):
            self._column(port, address)[member.row] += sign
            self._users[port] += sign
            if not self._users[port]:
                del self._users[port], self._listeners[port]

    def _ports(self, shape: Shape) -> list[tuple[_Port, str]]:
        if (ports := self._of_shape.get(shape)) is None:
            ports = self._of_shape[shape] = host_ports(shape.spec)
        return ports

    def _column(self, port: _Port, address: str) -> Ints:
        columns = self._listeners.setdefault(port, {})
        if len(column := columns.get(address, np.zeros(0, np.int64))) != self._nodes.size:
            column = columns[address] = enlarged(column, (self._nodes.size,))
        return column
