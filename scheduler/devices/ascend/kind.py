"""Ascend NPUs as a `DeviceKind`. That Protocol says what each method does.

They have a ledger of their own, so that nothing counts them as GPUs.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain
from typing import cast

import numpy as np

from pyroclast.api.core import Node
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.quantity import Amounts
from pyroclast.gpus import ascend
from pyroclast.gpus.annotations import AnnotationError, Assignment, DevicePlugin, Gpu
from pyroclast.gpus.ascend import AscendPlugin
from pyroclast.gpus.node_plugin import plugin_of
from scheduler.arrays import Ints, enlarged
from scheduler.devices.ascend.requests import least_npu_charge, npu_request
from scheduler.devices.kind import Parsed, PodRecord, PodShape, Warn, Write
from scheduler.devices.vgpu.binding import GpuHandshake, bind_writes
from scheduler.devices.vgpu.cards import Cards
from scheduler.devices.vgpu.choice import GpuScorer
from scheduler.devices.vgpu.ledger import GpuLedger
from scheduler.devices.vgpu.requests import CardRequest, ContainerRequest
from scheduler.devices.vgpu.settings import DeviceConfig


def npu_ledger(config: DeviceConfig) -> GpuLedger:
    chips = config.vnpus.configs or ([] if config.vnpus_problem else [ascend.ASCEND_310P])
    return GpuLedger(config, [ascend.plugin_for(chip, at) for at, chip in enumerate(chips, 1)])


class _Handshake(GpuHandshake):
    def stale(self, pod: Pod) -> Iterator[tuple[str, dict[str, str]]]:
        """The plugin looks only at the pod that the lock names, and at its node's Pending pods."""
        if pod.spec.node_name and pod.status.phase == "Pending":
            yield from super().stale(pod)


class Npus(Cards):
    def __init__(self, ledger: GpuLedger, policy: GpuScorer) -> None:
        self._chips = cast(list[AscendPlugin], ledger.plugins)
        self._smallest_of: dict[int, int] = {}
        super().__init__(ledger, self._chips, policy, self._smallest_npu)
        self.handshake = _Handshake(ledger, self._chips, node_lock=True)
        self.networks: Ints = np.zeros((0, 1), np.int64)
        """By node and card, a number that is equal for cards that are linked directly."""
        self._taken: dict[PodRecord, Assignment] = {}
        selectors = (key for each in self._chips for key in (each.use_ids, each.avoid_ids))
        self._annotations = frozenset((ascend.MODE, *selectors))

    # Reading nodes.

    def grow(self, rows: int) -> None:
        super().grow(rows)
        self.networks = enlarged(self.networks, self.ledger.memory.shape)

    def node_key(self, node: Node) -> object:
        annotations = node.metadata.annotations
        registers = [annotations.get(each.register) for each in self._chips]
        return registers, ascend.node_annotations(annotations)

    def update_node(self, row: int, node: Node | None, offered: Amounts, warn: Warn) -> bool:
        plugin = cast(AscendPlugin | None, plugin_of(node, self._chips)) if node else None
        cards = self._read_cards(node, plugin, warn) if node and plugin else ()
        if node and not plugin:
            self._withhold_unknown(node, offered, warn)
        if changed := self._register(row, plugin, cards):
            self._smallest_of.clear()
        if node and plugin and cards:
            if self.networks.shape != self.ledger.memory.shape:
                self.networks = enlarged(self.networks, self.ledger.memory.shape)
            self.networks[row, : len(cards)] = plugin.networks(node.metadata.annotations) or 0
        return changed

    def _read_cards(self, node: Node, plugin: AscendPlugin, warn: Warn) -> tuple[Gpu, ...]:
        annotations = node.metadata.annotations
        try:
            return plugin.cards_on(annotations, soft=self.ledger.config.vnpus.hami_vnpu_core)
        except AnnotationError as error:
            message = f"Its NPUs are out of use. Annotation {plugin.register}: {error}."
            warn("BadDeviceAnnotation", message)
            return ()

    def _withhold_unknown(self, node: Node, offered: Amounts, warn: Warn) -> None:
        """The device plugin would refuse a pod that got its resource as a plain count."""
        for word in ascend.registered_words(node.metadata.annotations):
            if offered.pop(f"huawei.com/{word}", 0):
                why = self.ledger.config.vnpus_problem or f"vnpus does not describe {word}"
                message = f"Its NPUs are out of use. In the device ConfigMap, {why}."
                warn("UnknownDeviceResource", message)

    def _smallest_npu(self, plugin: DevicePlugin) -> int:
        if plugin.position not in self._smallest_of:
            self._smallest_of[plugin.position] = self.ledger.smallest(plugin)
        return self._smallest_of[plugin.position]

    # Reading pods.

    def pod_key(self, pod: Pod) -> Hashable:
        annotations = pod.metadata.annotations
        return frozenset((key, annotations[key]) for key in self._annotations & annotations.keys())

    def parse(self, pod: Pod, resources: Amounts) -> Parsed | None:
        if (request := npu_request(pod, resources, self._chips)) is None:
            return None
        return Parsed(request, request.problem, (request.dialect.memory, request.dialect.cores))

    def note_pod(self, member: PodRecord) -> None:
        """No pod avoids another's NPU."""

    # Placing.

    def _best_first(
        self,
        shape: PodShape,
        request: CardRequest,
        ask: ContainerRequest,
        row: int,
        barred: tuple[int, ...],
    ) -> list[int]:
        """Several cards come from one linked group: the one with the fewest that has enough."""
        fitting = super()._best_first(shape, request, ask, row, barred)
        if ask.number > 1:
            networks = self.networks[row].tolist()
            sizes = Counter(networks[column] for column in fitting)
            rank = {
                n: (0, size, n) if size >= ask.number else (1, -size, n)
                for n, size in sizes.items()
            }
            fitting.sort(key=lambda column: rank[networks[column]])
        return fitting

    def take(self, member: PodRecord, row: int, assignment: Assignment) -> None:
        self._taken[member] = assignment
        self.ledger.take(row, chain(*assignment), (), 1)

    def assignment_of(self, member: PodRecord) -> Assignment:
        return self._taken.get(member, ())

    def give_back(self, member: PodRecord, row: int) -> None:
        self.ledger.take(row, chain(*self._taken.pop(member, ())), (), -1)

    # Charging queues.

    def least_minimum(self, minimum: Amounts, pods: int) -> Amounts:
        for plugin in self._chips:
            if plugin.number in minimum or plugin.memory in minimum:
                minimum = least_npu_charge(minimum, plugin, self._smallest(plugin))
        return minimum

    # Binding.

    def before_bind(
        self, pod: Pod, request: CardRequest, assignment: Assignment, node: str, now: float
    ) -> tuple[dict[str, str], Sequence[Write]]:
        annotations, writes = bind_writes(pod, request, assignment, node, now)
        plugin, soft = cast(AscendPlugin, request.dialect), bool(request.selector.mode)
        if sum(ask.allocates for ask in request.containers) > 1:
            writes += self._settle_others(node)
        return annotations | plugin.runtime_annotations(assignment, now, soft=soft), writes

    def _settle_others(self, node: str) -> Iterator[Write]:
        """Keeps the plugin from taking an earlier pod for the one that is being bound.

        It unlocks the node after a pod's first container. For the next, it takes any Pending pod
        whose bind phase is `success`, such as one that is still pulling its image.
        """
        settled = {"metadata": {"annotations": {ascend.BIND_PHASE: ascend.SETTLED}}}
        for pod in (member.pod for member in self._taken):
            served = pod.metadata.annotations.get(ascend.BIND_PHASE) == "success"
            if pod.spec.node_name == node and pod.status.phase == "Pending" and served:
                yield Write(PODS, pod, settled)
