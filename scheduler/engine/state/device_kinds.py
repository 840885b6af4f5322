"""The cluster's kinds of device, and the questions that go to all of them."""

from collections.abc import Mapping
from functools import cached_property

from pyroclast.api.quantity import Amounts, add_amounts
from scheduler.devices.abilities import Choosing
from scheduler.devices.kind import AnyKind
from scheduler.devices.recording import Recorder, Recording
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodInfo


class DeviceKinds:
    def __init__(self) -> None:
        self.device_kinds: list[AnyKind] = []
        """The kinds that plugins bring. They are added before any node or pod is."""

    @cached_property
    def recorders(self) -> dict[AnyKind, Recorder]:
        """For each kind that keeps its assignments in objects of their own."""
        return {kind: kind.recorder for kind in self.device_kinds if isinstance(kind, Recording)}

    @cached_property
    def choosing(self) -> dict[AnyKind, Choosing]:
        return {kind: kind for kind in self.device_kinds if isinstance(kind, Choosing)}

    def awaited_by(self, member: PodInfo) -> str:
        """What must happen to the pod's devices before it can be placed, if anything."""
        asked = (each for kind, each in self.recorders.items() if kind in member.shape.devices)
        return next(filter(None, (recorder.awaited(member) for recorder in asked)), "")

    def is_tied(self, member: PodInfo) -> bool:
        """Whether it shares devices of its node with another pod, so that it cannot be moved."""
        return bool(member.shape.devices) and any(
            r.is_tied(member) for r in self.recorders.values()
        )

    def least_charge(self, shape: Shape) -> Amounts:
        """What a pod will be charged at least, wherever it lands."""
        charge = shape.request
        for kind, request in shape.devices.items():
            charge = charge | kind.least_charge(request)
        return charge

    def least_total(self, shapes: Mapping[Shape, int]) -> Amounts:
        """What so many pods of each shape will be charged at least, together."""
        charge: Amounts = {}
        for shape, pods in shapes.items():
            add_amounts(charge, self.least_charge(shape), pods)
        return charge
