"""What a claim asks for, joined with its classes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol
from weakref import WeakValueDictionary

import msgspec

from pyroclast.api.meta import Json
from pyroclast.api.quantity import QuantityError
from pyroclast.api.resource_claims import (
    DeviceClaim,
    DeviceToleration,
    ExactRequest,
    ResourceClaimSpec,
)
from pyroclast.api.resource_slices import DeviceClass, DeviceSelector
from scheduler.devices.dra.allocator.devices import Device, exact
from scheduler.devices.dra.allocator.errors import AllocationError, MissingClassError

MOST_DEVICES = 32
"""Kubernetes' limit for one claim."""


class Judge(Protocol):
    def judge(self, device: Device) -> bool | str: ...


def compile_selectors(selectors: Iterable[DeviceSelector], of: str) -> list[tuple[str, Judge]]:
    """Each selector, with the words that name it in an error. Raises `AllocationError`."""
    compiled: list[tuple[str, Judge]] = []
    for number, selector in enumerate(selectors):
        # The CEL library takes time and memory, so a cluster without DRA never imports it.
        from scheduler.devices.dra.allocator.cel import selector as cel

        where = f"selectors[{number}] of {of}"
        try:
            compiled.append((where, cel.compiled(selector.cel.expression)))
        except AllocationError as error:
            raise AllocationError(f"{where} {error}") from None
    return compiled


@dataclass(eq=False, repr=False)
class Option:
    """An `exactly` request, or one entry of a `firstAvailable`."""

    name: str
    """As it is recorded in an allocation: `request`, or `request/entry`."""
    rank: int | None
    """Its index in `firstAvailable`, or None for an `exactly` request."""
    class_name: str
    class_config: list[Json]
    selectors: list[tuple[str, Judge]]
    count: int | None
    """None asks for all the devices that match."""
    admin_access: bool
    tolerations: list[DeviceToleration]
    capacity: dict[str, int]
    constraints: tuple[int, ...]
    """The indexes of the claim's constraints that apply to it."""

    def judge(self, device: Device) -> bool | str:
        """Whether every selector holds for the device, or else the first one's error."""
        for where, selector in self.selectors:
            verdict = selector.judge(device)
            if isinstance(verdict, str):
                return f"{where} fails on device {device.id}: {verdict}"
            if not verdict:
                return False
        return True


class Constraint(NamedTuple):
    attribute: str
    distinct: bool


@dataclass(eq=False, repr=False)
class Wanted:
    """Equal claims of unchanged classes share one, so it is compared and hashed by identity."""

    requests: list[list[Option]]
    """For each request, its options in the order of preference."""
    constraints: list[Constraint]
    config: list[Json]


def requests_of(claims: Iterable[Wanted]) -> list[list[Option]]:
    """The options of each request of these claims."""
    return [options for claim in claims for options in claim.requests]


def options_of(claims: Iterable[Wanted]) -> list[Option]:
    return [option for claim in claims for options in claim.requests for option in options]


_known: WeakValueDictionary[bytes, Wanted] = WeakValueDictionary()


def resolve(spec: ResourceClaimSpec, classes: Mapping[str, DeviceClass]) -> Wanted:
    """Raises `AllocationError` if no node could serve the claim as it is written."""
    claim = spec.devices
    names = [option.device_class_name for request in claim.requests for option in request.options]
    if (missing := next((name for name in names if name not in classes), None)) is not None:
        raise MissingClassError(missing)
    key = msgspec.json.encode((claim, [classes[name].spec for name in names]))
    if (wanted := _known.get(key)) is None:
        wanted = _known[key] = _read(claim, classes)
    return wanted


def _read(claim: DeviceClaim, classes: Mapping[str, DeviceClass]) -> Wanted:
    requests = []
    for request in claim.requests:
        named: list[tuple[str, int | None, ExactRequest]] = [
            (f"{request.name}/{each.name}", rank, each)
            for rank, each in enumerate(request.first_available)
        ]
        if request.exactly:
            named = [(request.name, None, request.exactly)]
        if not named:
            raise AllocationError(f"request {request.name} has neither exactly nor firstAvailable")
        requests.append([_option(*each, claim, classes) for each in named])
    if sum(min(each.count or 1 for each in options) for options in requests) > MOST_DEVICES:
        raise AllocationError(f"it asks for more than {MOST_DEVICES} devices, the limit of a claim")
    constraints = [
        Constraint(each.match_attribute or each.distinct_attribute, not each.match_attribute)
        for each in claim.constraints
    ]
    if not all(each.attribute for each in constraints):
        raise AllocationError("a constraint has neither matchAttribute nor distinctAttribute")
    return Wanted(requests, constraints, claim.config)


def _option(
    name: str,
    rank: int | None,
    request: ExactRequest,
    claim: DeviceClaim,
    classes: Mapping[str, DeviceClass],
) -> Option:
    if request.allocation_mode not in ("ExactCount", "All"):
        raise AllocationError(f"the allocationMode of request {name} is not ExactCount or All")
    if request.allocation_mode == "ExactCount" and request.count < 1:
        raise AllocationError(f"the count of request {name} is less than 1")
    asked = request.capacity.requests if request.capacity else {}
    try:
        capacity = {dimension: max(0, exact(value)) for dimension, value in asked.items()}
    except QuantityError as error:
        raise AllocationError(f"the capacity of request {name} cannot be read: {error}") from None
    class_name = request.device_class_name
    own_names = {name, name.partition("/")[0]}
    return Option(
        name,
        rank,
        class_name,
        classes[class_name].spec.config,
        [
            *compile_selectors(classes[class_name].spec.selectors, f"DeviceClass {class_name}"),
            *compile_selectors(request.selectors, f"request {name}"),
        ],
        request.count if request.allocation_mode == "ExactCount" else None,
        request.admin_access,
        request.tolerations,
        capacity,
        tuple(
            at
            for at, constraint in enumerate(claim.constraints)
            if not constraint.requests or own_names.intersection(constraint.requests)
        ),
    )
