"""Counts pods' GPUs in whole GPUs of each model, whichever device plugin serves them.

A slice is its part of the GPU's memory, or all of the GPU if it has all the cores. One of the N
replicas of a time-sliced GPU is 1/N. Amounts are in millionths, rounded down, so that three
thirds fit in one GPU.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain

from pyroclast.api.core import Node
from pyroclast.api.gpu_models import is_model
from pyroclast.api.gpu_pools import GpuPool
from pyroclast.api.quantity import Amounts
from pyroclast.api.wording import ONE_GPU, WHOLE_GPUS, gpus_of_model
from pyroclast.gpus import nvidia, pools
from pyroclast.gpus.annotations import Assignment, Gpu
from pyroclast.gpus.shares import whole_gpus
from scheduler.devices.gpu_types import FROM_A_SOURCE, GpuSource, GpuType, Parts
from scheduler.devices.kind import AnyKind, Assignments, PodRecord, PodShape
from scheduler.devices.vgpu.ledger import GpuLedger
from scheduler.devices.vgpu.requests import ContainerRequest

_NOT_SHARED = 0


Asked = tuple[tuple[GpuSource, object], ...]
"""A pod's request to each source."""
Worth = Callable[[int, GpuType], int]
"""What an amount of some resource counts on a type of GPU, in millionths."""


@lru_cache(maxsize=4096)
def resources_of(gpu_type: str, models: tuple[str, ...]) -> tuple[str, ...]:
    """All that a GPU of this type counts against, where a quota names these models."""
    return WHOLE_GPUS, *(gpus_of_model(model) for model in models if is_model(gpu_type, model))


class WholeGpus:
    def __init__(self, ledger: GpuLedger) -> None:
        self.sources: dict[AnyKind, GpuSource] = {}
        self._ledger = ledger
        self._types: dict[tuple[str, int, str, int], GpuType] = {}
        self._worth: dict[str, Worth] = {}

    def count_as(self, resource: str, worth: Worth) -> None:
        """How a kind of device has a resource in pods' requests counted as GPUs.

        A node that offers the resource has the type of GPU that NVIDIA's labels give it.
        """
        self._worth[resource] = worth

    def types_on(self, row: int, node: Node | None) -> frozenset[GpuType]:
        others = (source.types_on(row) for source in self.sources.values())
        return self._of_device_plugins(row, node).union(*others)

    def _of_device_plugins(self, row: int, node: Node | None) -> frozenset[GpuType]:
        if plugin := self._ledger.speaks.item(row) if row < len(self._ledger.speaks) else 0:
            gpus = self._ledger.listed.get(row, ())
            return frozenset(self._shared(gpu, plugin) for gpu in gpus)
        counted = node and any(map(self._is_count, node.status.allocatable))
        return frozenset([_labelled(node)] if counted else ())

    def pools_on(self, row: int, node: Node, offered: Amounts, free: Amounts) -> Iterator[GpuPool]:
        ledger = self._ledger
        if (plugin := ledger.dialect_of(row) if row < len(ledger.speaks) else None) is None:
            return pools.counted_pools(node, offered, free)
        gpus = ledger.listed.get(row, ())
        idle = [g.uuid for at, g in enumerate(gpus) if g.healthy and not ledger.tenants[row, at]]
        resources = pools.resources_of(plugin, ledger.config.gpu_memory_factor or 1)
        return pools.registered_pools(resources, gpus, idle)

    def installed_plugins(self) -> list[GpuPool]:
        """An empty pool for each device plugin whose ConfigMap exists."""
        config, (volcano, hami) = self._ledger.config, self._ledger.dialects
        return [
            GpuPool(pools.resources_of(plugin, config.gpu_memory_factor or 1))
            for plugin, exists in ((hami, config.hami is not None), (volcano, config.exists))
            if exists
        ]

    def in_cluster(self, nodes: Sequence[Node | None]) -> int:
        """What all the GPUs count. It is 0 unless a source has some of them."""
        if not (cards := sum(source.cards() for source in self.sources.values())):
            return 0
        for row, node in enumerate(nodes):
            if listed := self._ledger.listed.get(row):
                cards += len(listed)
            elif node:
                cards += int(whole_gpus(node))
        return cards * ONE_GPU

    def may_get_gpus(self, shape: PodShape) -> bool:
        by_plugin = shape.cards is not None or any(map(self._is_count, shape.request))
        return by_plugin or self.is_from_a_source(shape)

    def is_from_a_source(self, shape: PodShape) -> bool:
        """If so, what it needs can change with any node's devices, even if no type is new."""
        return not self.sources.keys().isdisjoint(shape.devices)

    def charge(
        self,
        member: PodRecord,
        devices: Assignments,
        row: int,
        node: Node | None,
        models: tuple[str, ...],
    ) -> Amounts:
        """What a pod on that node counts, in all and for each of these models."""
        shape, request, slices = member.shape, member.shape.request, ()
        held: list[tuple[str, int]] = []
        for kind, assignment in devices:
            if source := self.sources.get(kind):
                held += source.held(member, assignment)
                served = source.served(member, shape.devices[kind], row)
                request = {name: value for name, value in request.items() if name not in served}
            elif shape.devices[kind] is shape.cards:
                slices = assignment
        held += [(each.name, value) for each, value in self._by_type(request, slices, row, node)]
        charge: Amounts = {}
        for gpu_type, value in held:
            for resource in resources_of(gpu_type, models) if value else ():
                charge[resource] = charge.get(resource, 0) + value
        return charge

    def on_a_new_node(self, request: Amounts, model: str, models: tuple[str, ...]) -> Amounts:
        """What GPUs that are asked for by number count on a node that does not exist yet."""
        plugins = self._ledger.plugins
        if any(request.get(name) for each in plugins for name in (each.memory, each.percentage)):
            return {}  # a slice's part of a GPU depends on the size of that
        count = sum(request.get(name, 0) for name in {*nvidia.COUNTS, *(p.number for p in plugins)})
        return dict.fromkeys(resources_of(model, models), count * ONE_GPU) if count else {}

    def for_next_pod(self, shape: PodShape) -> Asked:
        """What the next such pod needs of the sources, as things stand."""
        asked = ((kind, source) for kind, source in self.sources.items() if kind in shape.devices)
        return tuple([(source, source.for_next_pod(shape.devices[kind])) for kind, source in asked])

    def parts(self, shape: PodShape, on: GpuType, asked: Asked = ()) -> Parts | None:
        """None if such GPUs cannot serve the pod. `asked` replaces its requests to the sources."""
        if on.plugin == FROM_A_SOURCE:
            kinds = (kind for kind in self.sources if kind in shape.devices)
            requests = asked or [(self.sources[kind], shape.devices[kind]) for kind in kinds]
            found = (source.parts(request, on) for source, request in requests)
            return next(filter(None, found), None)
        request, shared = shape.request, shape.cards
        if shared is None or on.plugin != shared.dialect.position:
            value = self._counted(request, on) if shared is None or shared.plain else 0
            return Parts(value, value, 1) if value else None
        selector = shared.selector._replace(use_ids=(), avoid_ids=())
        if not selector.allows(Gpu("", 1, on.memory, on.name, True, on.mode)):
            return None
        asks = shared.containers
        sizes = [(_least_slice(ask, on), ask.number) for ask in asks]
        if not (fitting := [size for size, _ in sizes if size]):
            return None
        whole_pod = sum(size * number for size, number in sizes)
        return Parts(whole_pod, min(fitting), sum(ask.number for ask in asks))

    def parts_of_minimum(self, minimum: Amounts, pods: int, on: GpuType) -> Parts | None:
        """The same for a PodGroup's `minResources`, which do not say how they are divided."""
        if on.plugin == FROM_A_SOURCE:
            served = any(source.may_serve(minimum) for source in self.sources.values())
            return Parts(0, 0, 1) if served else None
        plugin = self._ledger.plugins[on.plugin - 1] if on.plugin else self._ledger.dialects[1]
        memory, percent = minimum.get(plugin.memory, 0), minimum.get(plugin.percentage, 0)
        if on.plugin == _NOT_SHARED and (memory or percent):
            return None
        if percent and not (memory and plugin.hami):
            memory = on.memory * percent // 100 - pods
        if memory or percent:
            value = max(1, memory * ONE_GPU // max(1, on.memory) - pods)
            value = min(value, minimum.get(plugin.number, 0) * ONE_GPU or value)
            return Parts(value, 1, value)
        value = minimum.get(plugin.number, 0) * ONE_GPU if on.plugin else self._counted(minimum, on)
        if on.plugin == _NOT_SHARED and (on.replicas > 1 or value % ONE_GPU):
            return Parts(value, 1, value) if value else None
        return Parts(value, ONE_GPU, value // ONE_GPU) if value else None

    def _by_type(
        self, request: Amounts, assignment: Assignment, row: int, node: Node | None
    ) -> Sequence[tuple[GpuType, int]]:
        """A slice of a GPU that the node no longer lists counts as a whole one."""
        ledger = self._ledger
        listed = ledger.listed.get(row, ())
        plugin = ledger.speaks.item(row) if listed else _NOT_SHARED
        usual = self._shared(listed[0], plugin) if listed else _labelled(node)
        if not any(assignment):
            return [(usual, self._counted(request, usual))]
        found = []
        for part in chain(*assignment):
            if (column := ledger.column(row, part.uuid)) is None:
                found.append((usual, ONE_GPU))
            else:
                gpu_type = self._shared(listed[column], plugin)
                found.append((gpu_type, share_of(part.memory, part.cores, gpu_type.memory)))
        return found

    def _is_count(self, resource: str) -> bool:
        volcano, hami = self._ledger.dialects
        return (
            resource in (*nvidia.COUNTS, volcano.number, hami.number)
            or resource in self._worth
            or nvidia.mig_memory(resource) > 0
        )

    def _counted(self, request: Amounts, on: GpuType) -> int:
        """For GPUs that are given by number, with no assignment to say more."""
        value = 0
        for resource, count in request.items():
            if instance := nvidia.mig_memory(resource):
                value += count * share_of(instance, 0, on.memory)
            elif worth := self._worth.get(resource):
                value += worth(count, on)
            elif self._is_count(resource):
                value += count * (ONE_GPU // on.replicas)
        return value

    def _shared(self, gpu: Gpu, plugin: int) -> GpuType:
        key = gpu.model, gpu.memory, gpu.mode, plugin
        if key not in self._types:
            groups = self._ledger.config.geometries(gpu.model) if gpu.mode == "mig" else {}
            memory = max(map(sum, groups.values()), default=gpu.memory)
            sizes = tuple(sorted({*chain(*groups.values())}))
            self._types[key] = GpuType(gpu.model, plugin, memory, 1, gpu.mode, sizes)
        return self._types[key]


def _labelled(node: Node | None) -> GpuType:
    labels = nvidia.labels_of(node) if node else nvidia.Labels()
    return GpuType(labels.product, _NOT_SHARED, labels.memory, min(labels.replicas, ONE_GPU))


def _least_slice(ask: ContainerRequest, on: GpuType) -> int:
    """Zero if the GPU is too small."""
    memory = max(1, ask.memory_on(on.memory))
    if memory > max(on.instances, default=on.memory):
        return 0
    memory = next((size for size in on.instances if size >= memory), memory)
    return share_of(memory, ask.cores, on.memory)


def share_of(memory: int, cores: int, of: int) -> int:
    return ONE_GPU if cores >= 100 or memory >= of else max(1, memory * ONE_GPU // of)
