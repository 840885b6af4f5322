"""Pods with equal requests and node constraints share a shape, and so share all cached work."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import msgspec

from pyroclast.api.pod import Pod, PodSpec
from pyroclast.api.quantity import Amounts, QuantityError
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.requests import pod_request
from pyroclast.gpus.annotations import Assignment
from scheduler.devices.kind import AnyKind, Assignments
from scheduler.devices.recording import Recording
from scheduler.devices.vgpu.requests import GpuRequest
from scheduler.engine.state.nodes import LARGEST

_SPARE_INPUTS = 4096
_encode = msgspec.json.Encoder().encode
_SHAPING_ANNOTATIONS = (
    "volcano.sh/resource-strategy-scoring-type",
    "volcano.sh/resource-strategy-weight",
)


@dataclass(eq=False)
class Shape:
    request: Amounts
    """What kubelet counts against the node's allocatable."""
    devices: dict[AnyKind, Any]
    """Its request to each kind of device that it needs. The engine does not look inside one."""
    cards: GpuRequest | None
    """What it asks of shared GPUs."""
    constraints: bytes
    """Equal for equal node selectors, node affinity and tolerations."""
    spec: PodSpec
    """The spec of one such pod. The others share only its constraints, host ports and images."""
    annotations: dict[str, str]
    problem: str
    """Why no node could ever run it, if so."""
    remedies: tuple[Remedy, ...] = ()
    """For that problem, where a kind of device has named any."""

    def charge(self, assignment: Assignment) -> Amounts:
        """What its queue pays for its resources and for these slices of shared GPUs."""
        if self.cards and any(assignment):
            return self.request | self.cards.charge(assignment)
        return self.request

    def total_charge(self, devices: Assignments) -> Amounts:
        """What its queue pays once it is placed with these devices, of whichever kinds."""
        charge = self.request
        for kind, assignment in devices:
            charge = charge | kind.charge(self.devices[kind], assignment)
        return charge


class Shapes:
    """Finds each pod's shape. A shape lives for as long as some pod has it."""

    def __init__(self, kinds: Sequence[AnyKind], annotations: Sequence[str] = ()) -> None:
        self._annotations = (*_SHAPING_ANNOTATIONS, *annotations)
        self._kinds = kinds
        self._known: WeakValueDictionary[object, Shape] = WeakValueDictionary()
        self._by_inputs: WeakValueDictionary[Hashable, Shape] = WeakValueDictionary()
        """By the fields as pods spell them, which is much quicker than parsing those."""

    def of(self, pod: Pod) -> Shape:
        inputs = self._inputs(pod)
        if (shape := self._by_inputs.get(inputs)) is None:
            # One shape can be spelled in endless ways, as with generated container names.
            if len(self._by_inputs) > 4 * len(self._known) + _SPARE_INPUTS:
                self._by_inputs.clear()
            shape = self._by_inputs[inputs] = self._parse(pod)
        return shape

    def _inputs(self, pod: Pod) -> Hashable:
        """Everything that `_parse` reads. The status holds the sizes during an in-place resize."""
        spec, status = pod.spec, pod.status
        fields = (
            spec.containers,
            spec.init_containers,
            spec.resources,
            spec.overhead,
            spec.node_selector,
            spec.affinity and spec.affinity.node_affinity,
            spec.tolerations,
            bool(spec.resource_claims),
            [(c.name, c.resources, c.allocated_resources) for c in status.container_statuses],
            [(c.name, c.resources, c.allocated_resources) for c in status.init_container_statuses],
            status.resources,
            status.allocated_resources,
            status.resize_infeasible,
        )
        return (
            _encode(fields),
            *map(pod.metadata.annotations.get, self._annotations),
            *[kind.pod_key(pod) for kind in self._kinds],
        )

    def _parse(self, pod: Pod) -> Shape:
        spec = pod.spec
        request, devices, problem, remedies = self._needs(pod)
        affinity = spec.affinity and spec.affinity.node_affinity
        constraints = _encode((spec.node_selector, affinity, spec.tolerations))
        containers = (*spec.init_containers, *spec.containers)
        details = _encode(
            [(c.image, c.restart_policy, [p for p in c.ports if p.host_port]) for c in containers]
        )
        written = pod.metadata.annotations
        annotations = {name: written[name] for name in self._annotations if name in written}
        key = (
            frozenset(request.items()),
            tuple(devices.items()),
            constraints,
            details,
            *annotations.items(),
            problem,
        )
        shape = self._known.get(key)
        if shape is None:
            gpus = next((each for each in devices.values() if isinstance(each, GpuRequest)), None)
            shape = self._known[key] = Shape(
                request, devices, gpus, constraints, spec, annotations, problem, remedies
            )
        return shape

    def _needs(self, pod: Pod) -> tuple[Amounts, dict[AnyKind, Any], str, tuple[Remedy, ...]]:
        try:
            asked = pod_request(pod.spec, pod.status)
        except QuantityError as error:
            return {"pods": 1}, {}, f"its resources cannot be read ({error})", ()
        request = {name: min(value, LARGEST + 1) for name, value in asked.items() if value > 0}
        request["pods"] = 1
        devices, problem = {}, ""
        remedies: tuple[Remedy, ...] = ()
        for kind in self._kinds:
            if parsed := kind.parse(pod, asked):
                devices[kind] = parsed.request
                if parsed.problem and not problem:
                    problem, remedies = parsed.problem, parsed.remedies
                for name in parsed.not_on_nodes:
                    request.pop(name, None)
        if pod.spec.resource_claims and not any(isinstance(kind, Recording) for kind in devices):
            problem = "it has resourceClaims, and no plugin in force allocates their devices"
            remedies = (Remedy(Action.CHANGE_CONFIGURATION),)
        return request, devices, problem, remedies
