"""What a pod asks of GPUs, read from its containers' limits and its annotations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pyroclast.api.pod import Container, Pod
from pyroclast.api.quantity import Amounts
from pyroclast.api.requests import container_request
from pyroclast.gpus.annotations import AVOID_MODELS, USE_MODELS, Assignment, DevicePlugin, Gpu
from scheduler.devices.vgpu.settings import Sharing

GROUP_POLICY = "volcano.sh/vgpu-podgroup-policy"
_LARGEST = 2**31
_MOST_ASKED = 2**20


class ContainerRequest(NamedTuple):
    position: int
    """The container's index in the pod's assignment."""
    number: int
    memory: int
    """Of each GPU. Zero if the container asks for a `percent` of it instead."""
    percent: int
    cores: int
    allocates: bool
    """Whether kubelet will call the device plugin. It does only if a number of GPUs is given."""

    def memory_on(self, card_memory: int) -> int:
        return self.memory or card_memory * self.percent // 100

    def covers(self, other: "ContainerRequest") -> bool:
        """Whether it asks for at least as much of each device as the other does."""
        larger = self.percent == 100 or (self.memory >= other.memory and not other.percent)
        return larger and self.cores >= other.cores


class GpuSelector(NamedTuple):
    use_models: tuple[str, ...] = ()
    avoid_models: tuple[str, ...] = ()
    use_ids: tuple[str, ...] = ()
    avoid_ids: tuple[str, ...] = ()
    mode: str = ""

    def allows(self, card: Gpu) -> bool:
        model = card.model.upper()
        if self.use_models:
            right_model = any(part in model for part in self.use_models)
        else:
            right_model = not any(part in model for part in self.avoid_models)
        right_id = card.uuid not in self.avoid_ids and card.uuid in (self.use_ids or (card.uuid,))
        return right_model and right_id and self.mode in ("", card.mode)


@dataclass(frozen=True)
class CardRequest:
    """What a pod asks of the devices in a `GpuLedger`."""

    dialect: DevicePlugin
    """The device plugin whose resource names the pod uses."""
    containers: tuple[ContainerRequest, ...]
    """Only those that ask for GPUs."""
    segments: int
    """How many containers its assignment lists, with or without GPUs."""
    selector: GpuSelector
    shuns: tuple[str, ...]
    """It shares no GPU with a pod that carries one of these tags."""
    plain: bool
    """It asks only for whole `nvidia.com/gpu`, which a node without HAMi gives as a count."""
    problem: str
    """Why the plugin could not serve it, if so."""
    apart: bool = False
    """Whether no two of its containers may share a device."""

    @cached_property
    def conditions(self) -> tuple[ContainerRequest, ...]:
        """A node must be able to serve each of these.

        If containers are kept apart, each also needs devices for all that ask for no less.
        """
        if not self.apart:
            return self.containers
        return tuple(
            ask._replace(number=sum(each.number for each in self.containers if each.covers(ask)))
            for ask in self.containers
        )

    def charge(self, assignment: Assignment) -> Amounts:
        """What its queue pays: the slices that it really got."""
        number = memory = cores = 0
        for container in assignment:
            for part in container:
                number, memory, cores = number + 1, memory + part.memory, cores + part.cores
        return {self.dialect.number: number, self.dialect.memory: memory, self.dialect.cores: cores}

    def least_charge(self, smallest_card: int) -> Amounts:
        """What its queue will pay at least, given the memory of the cluster's smallest GPU."""
        if self.plain:
            return {}
        asks = self.containers
        return {
            self.dialect.number: sum(ask.number for ask in asks),
            self.dialect.memory: sum(ask.number * ask.memory_on(smallest_card) for ask in asks),
            self.dialect.cores: sum(ask.number * ask.cores for ask in asks),
        }

    def to_allocate(self, assignment: Assignment) -> Assignment:
        """The part of an assignment for which kubelet will call the plugin."""
        if len(assignment) == 1 and self.allocates:
            return assignment
        called = {ask.position for ask in self.containers if ask.allocates}
        return tuple(slices if at in called else () for at, slices in enumerate(assignment))

    @cached_property
    def allocates(self) -> bool:
        return any(ask.allocates for ask in self.containers)


class GpuRequest(CardRequest):
    """One for the GPUs in `cluster.cards`. Plugins read it as `shape.cards`."""


def gpu_request(
    pod: Pod, request: Amounts, plugins: Sequence[DevicePlugin], sharing: Sharing
) -> GpuRequest | None:
    """None for a pod that wants no GPU."""
    for plugin in plugins:
        if any(request.get(name) for name in (plugin.number, plugin.memory, plugin.percentage)):
            return _parse_pod(plugin, pod, request, sharing)
    return None


def gpu_tags(pod: Pod, sharing: Sharing) -> tuple[str, ...]:
    """The tags that the pod puts on its GPUs: its group's first, then its exclusive rules'."""
    labels = pod.metadata.labels.items()
    rules = [
        f"rule {n}" for n, rule in enumerate(sharing.exclusive_rules) if rule.items() <= labels
    ]
    return (f"group {pod.group_key or pod.key}", *rules)


def avoided_tags(pod: Pod, sharing: Sharing) -> tuple[str, ...]:
    """The pod shares no GPU with a pod that has one of these tags."""
    tags = gpu_tags(pod, sharing)
    return tags if pod.metadata.annotations.get(GROUP_POLICY) == "spread" else tags[1:]


def annotations_read(plugins: Sequence[DevicePlugin]) -> tuple[str, ...]:
    """Every pod annotation that `gpu_request` reads."""
    selectors = (key for each in plugins for key in (each.use_ids, each.avoid_ids, each.mode))
    return USE_MODELS, AVOID_MODELS, GROUP_POLICY, *selectors


def least_gpu_charge(
    minimum: Amounts, members: int, plugin: DevicePlugin, smallest_gpu: int
) -> Amounts:
    """A group's `minResources`, with a lower bound on the GPU memory that it will be charged.

    `minResources` adds up values that are meant for each GPU, and does not say which container
    asked for which, so the true charge is unknown.
    Too low a figure only admits the group early; too high a one could hold it back for good.
    """
    result = dict(minimum)
    number, percent = minimum.get(plugin.number, 0), result.pop(plugin.percentage, 0)
    if plugin.hami and minimum.get(plugin.memory):
        return result
    if percent:
        result[plugin.memory] = smallest_gpu * percent // 100 - (members - 1)
    elif number and not minimum.get(plugin.memory) and not plugin.hami:
        result[plugin.memory] = smallest_gpu * number
    return result


def _parse_pod(plugin: DevicePlugin, pod: Pod, request: Amounts, sharing: Sharing) -> GpuRequest:
    spec, annotations = pod.spec, pod.metadata.annotations
    containers = [*spec.init_containers, *spec.containers] if plugin.hami else spec.containers
    found = (parse_container(plugin, at, each) for at, each in enumerate(containers))
    asks = tuple(ask for ask in found if ask)
    sized = (plugin.memory, plugin.percentage, plugin.cores)
    return GpuRequest(
        plugin,
        asks,
        len(containers),
        GpuSelector(
            comma_list(annotations.get(USE_MODELS, "").upper()),
            comma_list(annotations.get(AVOID_MODELS, "").upper()),
            comma_list(annotations.get(plugin.use_ids, "")),
            comma_list(annotations.get(plugin.avoid_ids, "")),
            annotations.get(plugin.mode, ""),
        ),
        shuns=avoided_tags(pod, sharing),
        plain=plugin.hami and not any(request.get(name) for name in sized),
        problem=_problem(plugin, pod, asks, sharing),
    )


def parse_container(
    plugin: DevicePlugin, position: int, container: Container
) -> ContainerRequest | None:
    asked = container_request(container.resources)
    number, memory, percent, cores = (
        max(0, min(asked.get(name, 0), _LARGEST))
        for name in (plugin.number, plugin.memory, plugin.percentage, plugin.cores)
    )
    if not (number or memory or percent):
        return None
    if memory and plugin.hami:  # given both, HAMi takes the memory and Volcano the percentage
        percent = 0
    elif percent or not memory:
        memory, percent = 0, percent or 100
    return ContainerRequest(
        position, min(number or 1, _MOST_ASKED), memory, percent, cores, number > 0
    )


def _problem(
    plugin: DevicePlugin, pod: Pod, asks: tuple[ContainerRequest, ...], sharing: Sharing
) -> str:
    for ask in asks:
        for name, value in ((plugin.cores, ask.cores), (plugin.percentage, ask.percent)):
            if value > 100:
                return f"it asks for {value} of {name}, and a GPU has 100"
    if plugin.hami:
        return ""
    for container in pod.spec.init_containers:
        if parse_container(plugin, 0, container):
            return (
                f"its init container {container.name} asks for a vGPU, and "
                "volcano-vgpu-device-plugin serves only regular containers"
            )
    if sum(ask.allocates for ask in asks) > 1 and not sharing.several_containers:
        return (
            "several of its containers ask for a vGPU, and volcano-vgpu-device-plugin 1.12 and "
            "later serves only one (with an older one, set deviceshare.SeveralContainersEnable)"
        )
    return ""


def comma_list(text: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in text.split(",") if part.strip())
