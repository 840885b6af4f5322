"""Pods with equal requests and node constraints share a shape, and so share all cached work."""

from dataclasses import dataclass
from weakref import WeakValueDictionary

import msgspec

from pyroclast.api.pod import Pod, PodSpec
from pyroclast.api.quantity import Amounts, QuantityError
from pyroclast.api.requests import pod_request
from pyroclast.gpus.annotations import Assignment, DevicePlugin
from scheduler.devices.vgpu.requests import GpuRequest, gpu_request
from scheduler.devices.vgpu.settings import Sharing
from scheduler.engine.state.nodes import LARGEST

_SHAPING_ANNOTATIONS = (
    "volcano.sh/resource-strategy-scoring-type",
    "volcano.sh/resource-strategy-weight",
)


@dataclass(eq=False)
class Shape:
    request: Amounts
    """What kubelet counts against the node's allocatable."""
    cards: GpuRequest | None
    constraints: bytes
    """Equal for equal node selectors, node affinity and tolerations."""
    spec: PodSpec
    """One such pod's. Only those constraints, its host ports and its images are shared."""
    annotations: dict[str, str]
    problem: str
    """Why no node could ever run it, if so."""

    def charge(self, assignment: Assignment) -> Amounts:
        """What its queue pays once it is placed."""
        if self.cards and any(assignment):
            return self.request | self.cards.charge(assignment)
        return self.request


class Shapes:
    """A shape lives for as long as some pod has it."""

    def __init__(self, dialects: tuple[DevicePlugin, ...], sharing: Sharing) -> None:
        self._dialects = dialects if sharing.enabled else ()
        self._sharing = sharing
        self._known: WeakValueDictionary[object, Shape] = WeakValueDictionary()

    def of(self, pod: Pod) -> Shape:
        spec = pod.spec
        request, cards, problem = self._needs(pod)
        affinity = spec.affinity and spec.affinity.node_affinity
        constraints = msgspec.json.encode((spec.node_selector, affinity, spec.tolerations))
        containers = (*spec.init_containers, *spec.containers)
        details = msgspec.json.encode(
            [(c.image, c.restart_policy, [p for p in c.ports if p.host_port]) for c in containers]
        )
        written = pod.metadata.annotations
        annotations = {name: written[name] for name in _SHAPING_ANNOTATIONS if name in written}
        key = (
            frozenset(request.items()),
            cards,
            constraints,
            details,
            *annotations.items(),
            problem,
        )
        shape = self._known.get(key)
        if shape is None:
            shape = self._known[key] = Shape(
                request, cards, constraints, spec, annotations, problem
            )
        return shape

    def _needs(self, pod: Pod) -> tuple[Amounts, GpuRequest | None, str]:
        try:
            asked = pod_request(pod.spec, pod.status)
        except QuantityError as error:
            return {"pods": 1}, None, f"its resources cannot be read ({error})"
        cards = gpu_request(pod, asked, self._dialects, self._sharing)
        request = {name: min(value, LARGEST + 1) for name, value in asked.items() if value > 0}
        request["pods"] = 1
        problem = ""
        if cards:
            dialect, problem = cards.dialect, cards.problem
            unadvertised = (dialect.memory, dialect.cores) if dialect.hami else ()
            for name in (dialect.percentage, *unadvertised):
                request.pop(name, None)
        if pod.spec.resource_claims:
            problem = "it has resourceClaims, and dynamic resource allocation is not supported"
        return request, cards, problem
