"""What a pod asks of cards, read from its containers' limits and its annotations."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pyroclast.api.pod import Container, Pod
from pyroclast.api.quantity import Amounts
from pyroclast.api.requests import container_request
from pyroclast.gpus.annotations import MOST_GPUS, Assignment, DevicePlugin, Gpu
from scheduler.devices.vgpu.settings import Sharing

USE_MODELS = "nvidia.com/use-gputype"
AVOID_MODELS = "nvidia.com/nouse-gputype"
GROUP_POLICY = "volcano.sh/vgpu-podgroup-policy"
_LARGEST = 2**31


class ContainerRequest(NamedTuple):
    position: int
    """The container's segment in the assignment."""
    number: int
    memory: int
    """On each card. Zero when `percent` stands in for it."""
    percent: int
    cores: int
    allocates: bool
    """Whether kubelet will ask the plugin for cards: only a number of cards makes it."""

    def memory_on(self, card_memory: int) -> int:
        return self.memory or card_memory * self.percent // 100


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
class GpuRequest:
    dialect: DevicePlugin
    containers: tuple[ContainerRequest, ...]
    segments: int
    selector: GpuSelector
    shuns: tuple[str, ...]
    """It shares no card with a pod that carries one of these tags."""
    plain: bool
    """It asks only for whole `nvidia.com/gpu`, which a node without HAMi gives as a count."""
    problem: str
    """Why the plugin could not serve it, if so."""

    def charge(self, assignment: Assignment) -> Amounts:
        """What the cards really give."""
        number = memory = cores = 0
        for container in assignment:
            for part in container:
                number, memory, cores = number + 1, memory + part.memory, cores + part.cores
        return {self.dialect.number: number, self.dialect.memory: memory, self.dialect.cores: cores}

    def least_charge(self, smallest_card: int) -> Amounts:
        """What they will give at least, wherever the pod lands."""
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


def gpu_request(
    pod: Pod, request: Amounts, dialects: tuple[DevicePlugin, ...], sharing: Sharing
) -> GpuRequest | None:
    """None for a pod that wants no card."""
    for dialect in dialects:
        if any(request.get(name) for name in (dialect.number, dialect.memory, dialect.percentage)):
            return _ask_in(dialect, pod, request, sharing)
    return None


def gpu_tags(pod: Pod, sharing: Sharing) -> tuple[str, ...]:
    """The tags that the pod puts on its cards: its group's first, then its exclusive rules'."""
    labels = pod.metadata.labels.items()
    rules = [
        f"rule {n}" for n, rule in enumerate(sharing.exclusive_rules) if rule.items() <= labels
    ]
    return (f"group {pod.group_key or pod.key}", *rules)


def avoided_tags(pod: Pod, sharing: Sharing) -> tuple[str, ...]:
    """The pod shares no GPU with a pod that has one of these tags."""
    tags = gpu_tags(pod, sharing)
    return tags if pod.metadata.annotations.get(GROUP_POLICY) == "spread" else tags[1:]


def annotations_read(plugins: tuple[DevicePlugin, ...]) -> tuple[str, ...]:
    """Every pod annotation that `gpu_request` reads."""
    selectors = (key for each in plugins for key in (each.use_ids, each.avoid_ids, each.mode))
    return USE_MODELS, AVOID_MODELS, GROUP_POLICY, *selectors


def least_gpu_charge(
    minimum: Amounts, members: int, dialect: DevicePlugin, smallest_card: int
) -> Amounts:
    """A group's `minResources`, with a lower bound on what its cards will give.

    The list sums per-card values as written, and no longer says which container wrote which.
    Too low a figure only admits the group early; too high a one could hold it back for good.
    """
    result = dict(minimum)
    number, percent = minimum.get(dialect.number, 0), result.pop(dialect.percentage, 0)
    if dialect.hami and minimum.get(dialect.memory):
        return result
    if percent:
        result[dialect.memory] = smallest_card * percent // 100 - (members - 1)
    elif number and not minimum.get(dialect.memory) and not dialect.hami:
        result[dialect.memory] = smallest_card * number
    return result


def _ask_in(dialect: DevicePlugin, pod: Pod, request: Amounts, sharing: Sharing) -> GpuRequest:
    spec, annotations = pod.spec, pod.metadata.annotations
    containers = [*spec.init_containers, *spec.containers] if dialect.hami else spec.containers
    found = (_container_ask(dialect, at, each) for at, each in enumerate(containers))
    asks = tuple(ask for ask in found if ask)
    sized = (dialect.memory, dialect.percentage, dialect.cores)
    return GpuRequest(
        dialect,
        asks,
        len(containers),
        GpuSelector(
            _listed(annotations.get(USE_MODELS, "").upper()),
            _listed(annotations.get(AVOID_MODELS, "").upper()),
            _listed(annotations.get(dialect.use_ids, "")),
            _listed(annotations.get(dialect.avoid_ids, "")),
            annotations.get(dialect.mode, ""),
        ),
        shuns=avoided_tags(pod, sharing),
        plain=dialect.hami and not any(request.get(name) for name in sized),
        problem=_problem(dialect, pod, asks, sharing),
    )


def _container_ask(
    dialect: DevicePlugin, position: int, container: Container
) -> ContainerRequest | None:
    asked = container_request(container.resources)
    number, memory, percent, cores = (
        max(0, min(asked.get(name, 0), _LARGEST))
        for name in (dialect.number, dialect.memory, dialect.percentage, dialect.cores)
    )
    if not (number or memory or percent):
        return None
    if memory and dialect.hami:  # given both, HAMi takes the memory and Volcano the percentage
        percent = 0
    elif percent or not memory:
        memory, percent = 0, percent or 100
    return ContainerRequest(
        position, min(number or 1, MOST_GPUS + 1), memory, percent, cores, number > 0
    )


def _problem(
    dialect: DevicePlugin, pod: Pod, asks: tuple[ContainerRequest, ...], sharing: Sharing
) -> str:
    for ask in asks:
        for name, value in ((dialect.cores, ask.cores), (dialect.percentage, ask.percent)):
            if value > 100:
                return f"it asks for {value} of {name}, and a GPU has 100"
    if dialect.hami:
        return ""
    for container in pod.spec.init_containers:
        if _container_ask(dialect, 0, container):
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


def _listed(text: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in text.split(",") if part.strip())
