"""What is used and free on every GPU, as arrays with a row for each node and a column a GPU."""

from collections.abc import Iterable

import numpy as np

from pyroclast.api.quantity import Amounts
from pyroclast.gpus.annotations import Assignment, DevicePlugin, Gpu, Slice
from scheduler.arrays import Ints, Mask, Rows, enlarged, one_row, rows_of
from scheduler.devices.vgpu.mig import MigGpu
from scheduler.devices.vgpu.requests import CardRequest, ContainerRequest, GpuSelector
from scheduler.devices.vgpu.settings import DeviceConfig

_SELECTORS_KEPT = 256
_ANY_GPU = GpuSelector()


class GpuLedger:
    """Repeating a change with the opposite `sign` undoes it exactly."""

    def __init__(self, config: DeviceConfig, plugins: Iterable[DevicePlugin] | None = None) -> None:
        self.config = config
        self.dialects = config.dialects()
        """The protocols of Volcano's device plugin and of HAMi's."""
        self.plugins = list(self.dialects if plugins is None else plugins)
        """Every device plugin that a node may run, in the order of their `position`."""
        self.counts = {plugin.number for plugin in self.plugins}
        """The resources by which those count devices."""
        self.listed: dict[int, tuple[Gpu, ...]] = {}
        """Each node's GPUs as its plugin registered them, in column order."""
        self.speaks: Ints = np.zeros(0, np.int64)
        """For each node, its device plugin's `number_of`; 0 if it shares no GPUs."""
        self.closed: Ints = np.zeros(0, np.int64)
        """For each node, how many faults keep new pods off its GPUs."""
        self.memory: Ints = np.zeros((0, 1), np.int64)
        """Zero where there is no healthy GPU."""
        self.slots = self.memory.copy()
        """How many slices the GPU can be split into."""
        self.free_memory = self.memory.copy()
        self.free_cores = self.memory.copy()
        self.tenants = self.memory.copy()
        """How many slices are taken or reserved."""
        self.room = self.memory.copy()
        """The most memory that one more slice could have; -1 if the GPU takes no more."""
        self._models = self.memory.copy()
        """Each GPU's model, as its number in `_model_numbers`."""
        self._model_numbers: dict[str, int] = {}
        self.version = 0
        """Goes up whenever a GPU changes."""
        self.latest: tuple[int, int] | None = None
        """The row and column of the GPU that changed last; None if several changed at once."""
        self._last_fit: tuple[object, list[int]] = None, []
        self._columns: dict[tuple[int, str], int] = {}
        self._mig: dict[tuple[int, int], MigGpu] = {}
        self._tagged: dict[str, dict[tuple[int, int], int]] = {}
        self._selected: dict[GpuSelector, Mask] = {}

    def add_plugins(self, plugins: Iterable[DevicePlugin]) -> None:
        self.plugins += plugins
        self.counts.update(plugin.number for plugin in self.plugins)

    def grow(self, nodes: int, width: int = 0) -> None:
        shape = (nodes, max(width, self.memory.shape[1]))
        self.speaks = enlarged(self.speaks, (nodes,))
        self.closed = enlarged(self.closed, (nodes,))
        self.memory = enlarged(self.memory, shape)
        self.slots = enlarged(self.slots, shape)
        self.free_memory = enlarged(self.free_memory, shape)
        self.free_cores = enlarged(self.free_cores, shape)
        self.tenants = enlarged(self.tenants, shape)
        self.room = enlarged(self.room, shape, -1)
        self._models = enlarged(self._models, shape)
        self.version, self.latest = self.version + 1, None
        self._selected.clear()

    def register(self, row: int, dialect: DevicePlugin | None, cards: tuple[Gpu, ...]) -> None:
        """Replace a node's GPUs. Nothing may be charged to them meanwhile."""
        if len(cards) > self.memory.shape[1]:
            self.grow(len(self.speaks), len(cards))
        for column, gpu in enumerate(self.listed.pop(row, ())):
            del self._columns[row, gpu.uuid]
            self._mig.pop((row, column), None)
        self.speaks[row] = self.number_of(dialect) if dialect else 0
        self.memory[row] = self.slots[row] = self.free_memory[row] = self.free_cores[row] = 0
        self.room[row] = -1
        self.version, self.latest = self.version + 1, None
        self._selected.clear()
        if cards:
            self.listed[row] = cards
        for column, gpu in enumerate(cards):
            self._add_gpu(row, column, gpu)

    def number_of(self, dialect: DevicePlugin) -> int:
        return dialect.position

    def column(self, row: int, uuid: str) -> int | None:
        """Where a node's GPU is in the arrays; None if the node has no such GPU."""
        return self._columns.get((row, uuid))

    def served(self, pod: CardRequest, rows: Rows) -> Mask:
        """The nodes that run the pod's device plugin."""
        served: Mask = self.speaks[rows] == self.number_of(pod.dialect)
        return served

    def dialect_of(self, row: int) -> DevicePlugin | None:
        return self.plugins[number - 1] if (number := self.speaks.item(row)) else None

    def take(self, row: int, slices: Iterable[Slice], tags: Iterable[str], sign: int) -> None:
        """Charge slices to their GPUs. A slice of a GPU that has vanished costs nothing."""
        for part in slices:
            column = self._columns.get((row, part.uuid))
            if column is None:
                continue
            if mig := self._mig.get((row, column)):
                mig.take(part.instance, sign)
            self._charge(row, column, part.memory * sign, part.cores * sign, sign)
            for tag in tags:
                self._tag(tag, (row, column), sign)

    def hold(self, row: int, uuid: str, memory: int, cores: int, slots: int, sign: int) -> None:
        """Reserve part of a GPU (+1), or stop reserving it (-1)."""
        column = self._columns[row, uuid]
        if mig := self._mig.get((row, column)):
            mig.held += sign
        self._charge(row, column, memory * sign, cores * sign, slots * sign)

    def as_charged(self, row: int, assignment: Assignment) -> Assignment:
        """The assignment with each MIG slice's memory set to the size of its instance."""

        def charged(part: Slice) -> Slice:
            mig = self._mig.get((row, self._columns.get((row, part.uuid), -1)))
            return part._replace(memory=mig.size(part.instance) or part.memory) if mig else part

        if not self._mig:
            return assignment
        return tuple(tuple(map(charged, slices)) for slices in assignment)

    def slice_of(self, row: int, column: int, ask: ContainerRequest) -> Slice:
        """The slice that a fitting GPU would give."""
        uuid = self.listed[row][column].uuid
        memory = max(1, ask.memory_on(self.memory.item(row, column)))
        if mig := self._mig.get((row, column)):
            instance = mig.pick(memory)
            return Slice(uuid, mig.size(instance), ask.cores, instance)
        return Slice(uuid, memory, ask.cores)

    def need(self, ask: ContainerRequest, rows: Rows) -> Ints | int:
        """The memory that the container would take of each GPU."""
        return ask.memory or np.maximum(rows_of(self.memory, rows) * ask.percent // 100, 1)

    def fitting(self, pod: CardRequest, ask: ContainerRequest, rows: Rows) -> Mask:
        """The GPUs that could each give the container a slice now."""
        fits = rows_of(self.room, rows) >= self.need(ask, rows)
        if ask.cores == 100:
            fits &= self.tenants[rows] == 0
        if ask.cores:
            fits &= rows_of(self.free_cores, rows) >= ask.cores
        if pod.selector != _ANY_GPU:
            fits &= self._selection(pod.selector)[rows]
        for tag in pod.shuns:
            if tag in self._tagged:
                clear = np.ones(self.memory.shape, np.bool_)
                clear[tuple(zip(*self._tagged[tag], strict=True))] = False
                fits &= clear[rows]
        return fits

    def fitting_on(self, pod: CardRequest, ask: ContainerRequest, row: int) -> list[int]:
        """The columns that `fitting` gives for one node."""
        # Filtering, scoring and assigning ask this in turn, so the answer is kept until a change.
        asked = row, self.version, ask, pod.selector, pod.shuns
        if self._last_fit[0] != asked:
            self._last_fit = asked, self._fitting_on(pod, ask, row)
        return self._last_fit[1].copy()

    def _fitting_on(self, pod: CardRequest, ask: ContainerRequest, row: int) -> list[int]:
        if pod.shuns or pod.selector != _ANY_GPU or ask.cores == 100:
            fits = self.fitting(pod, ask, one_row(row))[0].tolist()
            return [column for column, fit in enumerate(fits) if fit]
        largest = enumerate(self.room[row].tolist())
        if memory := ask.memory:
            found = [column for column, room in largest if room >= memory]
        else:
            sizes = self.memory[row].tolist()
            found = [at for at, room in largest if room >= (ask.memory_on(sizes[at]) or 1)]
        if ask.cores:
            cores = self.free_cores[row].tolist()
            return [column for column in found if cores[column] >= ask.cores]
        return found

    def eligible(self, pod: CardRequest, rows: Rows) -> Mask:
        """The healthy GPUs that the pod's selectors allow."""
        healthy = self.memory[rows] > 0
        if pod.selector == _ANY_GPU:
            return healthy
        return healthy & self._selection(pod.selector)[rows]

    def copies(self, pod: CardRequest, ask: ContainerRequest, rows: Rows, *, empty: bool) -> Ints:
        """At most how many such containers each node's GPUs could take."""
        need = self.need(ask, rows)
        if empty:
            each = np.minimum(self.memory[rows] // need, self.slots[rows]) * self.eligible(
                pod, rows
            )
        else:
            each = np.maximum(self.free_memory[rows] // need, 1) * self.fitting(pod, ask, rows)
            each = np.minimum(each, np.maximum(self.slots[rows] - self.tenants[rows], 0))
        if ask.cores:
            each = np.minimum(each, (100 if empty else self.free_cores[rows].clip(0)) // ask.cores)
        if pod.shuns and len(pod.containers) == 1:
            each = np.minimum(each, 1)
        distinct = np.count_nonzero(each, axis=1) >= ask.number
        result: Ints = each.sum(axis=1) // ask.number * distinct
        return result

    def totals(self, open_nodes: Mask, *, free: bool) -> Amounts:
        """GPU memory and cores over these nodes, under each device plugin's resource names."""
        by_node = self.totals_by_node(np.flatnonzero(open_nodes), self.dialects, free=free)
        return {name: int(each.sum()) for name, each in by_node.items()}

    def totals_by_node(
        self, rows: Ints, plugins: Iterable[DevicePlugin], *, free: bool
    ) -> dict[str, Ints]:
        """The same for each node. A device plugin that none of them runs is left out."""
        result: dict[str, Ints] = {}
        running = self.speaks[rows]
        for plugin in plugins:
            if np.count_nonzero(served := running == self.number_of(plugin)):
                sizes = rows_of(self.memory, rows)
                healthy = (sizes > 0) & served[:, None]
                memory = np.maximum(rows_of(self.free_memory, rows), 0) if free else sizes
                cores = np.maximum(rows_of(self.free_cores, rows), 0) if free else 100
                result[plugin.memory] = (memory * healthy).sum(axis=1)
                result[plugin.cores] = (cores * healthy).sum(axis=1)
        return result

    def smallest(self, dialect: DevicePlugin) -> int:
        """The memory of the smallest healthy GPU."""
        sizes = self.memory[self.speaks == self.number_of(dialect)]
        return int(sizes[sizes > 0].min()) if sizes.any() else 0

    def only_model(self, gpus: Mask) -> str:
        """The model of all these GPUs, or "" if they differ."""
        found = self._models[gpus]
        same = len(found) and found.min() == found.max()
        return list(self._model_numbers)[found.item(0)] if same else ""

    def scale(self, resource: str) -> int:
        """How many MiB a unit of this resource is, if it is GPU memory."""
        return self.config.gpu_memory_factor or 1 if resource == self.dialects[0].memory else 1

    def _add_gpu(self, row: int, column: int, gpu: Gpu) -> None:
        self._columns[row, gpu.uuid] = column
        numbers = self._model_numbers
        self._models[row, column] = numbers.setdefault(gpu.model, len(numbers))
        if gpu.mode == "mig" and (geometries := self.config.geometries(gpu.model)):
            self._mig[row, column] = MigGpu(geometries)
        self.offer(row, gpu.uuid, int(gpu.healthy))

    def offer(self, row: int, uuid: str, sign: int) -> None:
        """Add all that a GPU has to what may be used (+1), or take that back (-1)."""
        column = self._columns[row, uuid]
        gpu = self.listed[row][column]
        memory = gpu.memory
        if (row, column) in self._mig:
            memory = max(sum(sizes) for sizes in self.config.geometries(gpu.model).values())
        self.memory[row, column] += memory * sign
        self.slots[row, column] += gpu.slots * sign
        self._charge(row, column, -memory * sign, -100 * sign, 0)

    def _charge(self, row: int, column: int, memory: int, cores: int, slots: int) -> None:
        self.latest = at = row, column
        self.version += 1
        self.free_memory[at] = room = self.free_memory.item(at) - memory
        self.free_cores[at] = free_cores = self.free_cores.item(at) - cores
        self.tenants[at] = tenants = self.tenants.item(at) + slots
        if at in self._mig:
            room = self._mig[at].largest_free()
        self.room[at] = room if free_cores > 0 and tenants < self.slots.item(at) else -1

    def _tag(self, tag: str, at: tuple[int, int], sign: int) -> None:
        slices = self._tagged.setdefault(tag, {})
        slices[at] = count = slices.get(at, 0) + sign
        if not count:
            del slices[at]
            if not slices:
                del self._tagged[tag]

    def _selection(self, selector: GpuSelector) -> Mask:
        if selector not in self._selected:
            if len(self._selected) >= _SELECTORS_KEPT:
                self._selected.clear()
            mask = self._selected[selector] = np.zeros(self.memory.shape, np.bool_)
            for row, gpus in self.listed.items():
                mask[row, : len(gpus)] = [selector.allows(gpu) for gpu in gpus]
        return self._selected[selector]
