"""Shared GPUs as a `DeviceKind`. That Protocol says what each method does.

Plugins read this kind's state as `cluster.cards`, `shape.cards`, `member.assignment` and
`member.tags`, so that is where it is kept.
"""

from collections.abc import Callable, Hashable
from itertools import chain
from typing import Protocol

from pyroclast.api.core import Node
from pyroclast.api.pod import Pod
from pyroclast.api.quantity import Amounts
from pyroclast.gpus.annotations import (
    Assignment,
    DevicePlugin,
)
from scheduler.devices.kind import Parsed, PodShape, Warn
from scheduler.devices.vgpu import requests
from scheduler.devices.vgpu.binding import GpuHandshake, bind_writes
from scheduler.devices.vgpu.cards import Cards
from scheduler.devices.vgpu.choice import GpuScorer
from scheduler.devices.vgpu.cordons import GpuCordons
from scheduler.devices.vgpu.ledger import GpuLedger
from scheduler.devices.vgpu.nodes import read_gpus
from scheduler.devices.vgpu.settings import Sharing


class Member(Protocol):
    pod: Pod
    shape: PodShape
    assignment: Assignment
    tags: tuple[str, ...]


class ClusterGpus(Cards):
    """A kind whose devices are in `cluster.cards`.

    A pod that asks two such kinds is never placed. If it is bound anyway, the first one counts it.
    """

    def take(self, member: Member, row: int, assignment: Assignment) -> None:
        if member.shape.devices[self] is member.shape.cards:
            member.assignment = assignment
            self.ledger.take(row, chain(*assignment), member.tags, 1)

    def assignment_of(self, member: Member) -> Assignment:
        shape = member.shape
        return member.assignment if shape.devices.get(self) is shape.cards else ()

    def give_back(self, member: Member, row: int) -> None:
        """Trackers still read `member.assignment` after this, so the engine clears it."""
        if assignment := self.assignment_of(member):
            self.ledger.take(row, chain(*assignment), member.tags, -1)


class SharedGpus(ClusterGpus):
    """The GPUs of volcano-vgpu-device-plugin and of HAMi's plugin."""

    before_bind = staticmethod(bind_writes)

    def __init__(
        self,
        ledger: GpuLedger,
        sharing: Sharing,
        policy: GpuScorer,
        smallest_gpu: Callable[[DevicePlugin], int],
    ) -> None:
        super().__init__(ledger, ledger.dialects if sharing.enabled else (), policy, smallest_gpu)
        self.handshake = GpuHandshake(ledger, ledger.dialects, node_lock=sharing.node_lock)
        self.cordons = GpuCordons(ledger)
        self._sharing = sharing
        self._annotations = requests.annotations_read(self._plugins)

    # Reading nodes.

    def node_key(self, node: Node) -> object:
        registers = [node.metadata.annotations.get(plugin.register) for plugin in self._plugins]
        return registers, self.cordons.node_key(node)

    def update_node(self, row: int, node: Node | None, offered: Amounts, warn: Warn) -> bool:
        factor = self.ledger.config.gpu_memory_factor or 1
        plugin, gpus = read_gpus(node, self._plugins, factor, offered, warn) if node else (None, ())
        return self._register(row, plugin, self.cordons.apply(row, node, gpus, warn))

    # Reading pods.

    def pod_key(self, pod: Pod) -> Hashable:
        annotations, sharing = pod.metadata.annotations, self._sharing
        if not sharing.exclusive_rules and annotations.keys().isdisjoint(self._annotations):
            return None
        return requests.avoided_tags(pod, sharing), *map(annotations.get, self._annotations)

    def parse(self, pod: Pod, resources: Amounts) -> Parsed | None:
        if (request := requests.gpu_request(pod, resources, self._plugins, self._sharing)) is None:
            return None
        plugin = request.dialect
        unadvertised = (plugin.memory, plugin.cores) if plugin.hami else ()
        return Parsed(request, request.problem, (plugin.percentage, *unadvertised))

    def note_pod(self, member: Member) -> None:
        member.tags = requests.gpu_tags(member.pod, self._sharing)

    # Charging queues.

    def least_minimum(self, minimum: Amounts, pods: int) -> Amounts:
        for plugin in self._plugins:
            minimum = requests.least_gpu_charge(minimum, pods, plugin, self._smallest(plugin))
        return minimum
