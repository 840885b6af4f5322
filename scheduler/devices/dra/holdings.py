"""What one claim holds, and what a queue is charged for it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from pyroclast.api.meta import Requirement
from pyroclast.api.names import DEVICE_CLASS
from pyroclast.api.pod import NodeSelector, NodeSelectorTerm
from pyroclast.api.quantity import Amounts, add_amounts
from pyroclast.api.resource_claims import Allocation, ExactRequest, ResourceClaim
from scheduler.devices.dra.allocator.devices import UNIT, exact
from scheduler.devices.dra.allocator.requests import Option, Wanted, requests_of
from scheduler.devices.dra.allocator.search import Grant
from scheduler.devices.dra.allocator.used import Hold, holds_of


def class_resource(device_class: str, dimension: str = "") -> str:
    """As a queue's `capability` names a class's devices, or one of their capacities."""
    return f"{dimension}{'.' if dimension else ''}{DEVICE_CLASS}{device_class}"


@dataclass(frozen=True, slots=True)
class Holding:
    """One claim's devices. A pod's assignment is a tuple of these."""

    claim: str
    """The claim's key. A claim of the pod's own has none until the placement is final."""
    holds: tuple[Hold, ...]
    charge: Amounts = field(compare=False)
    nodes: NodeSelector | None = field(default=None, compare=False)
    """Where the devices can be used. It is set only if `claim` is."""
    wanted: Wanted | None = field(default=None, compare=False)
    grants: Sequence[Grant] = field(default=(), compare=False)
    """These two are set if this scheduler has chosen the devices."""

    @property
    def only_node(self) -> str:
        """The node that `nodes` names, if it is no more than that."""
        match self.nodes:
            case NodeSelector([NodeSelectorTerm([], [Requirement("metadata.name", "In", [name])])]):
                return name
        return ""


Assignment = tuple[Holding, ...]


def granted(wanted: Wanted, grants: Sequence[Grant]) -> Holding:
    charge: Amounts = {}
    for option, _, consumption in grants:
        if not option.admin_access:
            _charge(charge, option.class_name, 1, _rounded_up(dict(consumption) or option.capacity))
    holds = _in_order(filter(None, (grant.hold for grant in grants)))
    return Holding("", holds, charge, None, wanted, grants)


def allocated(claim: ResourceClaim, allocation: Allocation) -> Holding:
    """Raises `QuantityError`."""
    requests: dict[str, ExactRequest] = {}
    for request in claim.spec.devices.requests:
        requests |= {f"{request.name}/{each.name}": each for each in request.first_available}
        if request.exactly:
            requests[request.name] = request.exactly
    charge: Amounts = {}
    for result in allocation.devices.results:
        if (asked := requests.get(result.request)) and not result.admin_access:
            used = result.consumed_capacity or (asked.capacity.requests if asked.capacity else {})
            each = _rounded_up({name: exact(value) for name, value in used.items()})
            _charge(charge, asked.device_class_name, 1, each)
    return Holding(claim.key, _in_order(holds_of(allocation)), charge, allocation.node_selector)


def least_charge(claims: Iterable[Wanted]) -> Amounts:
    """What the claims are charged at least, whichever of their options they get."""
    charge: Amounts = {}
    for options in requests_of(claims):
        each = [_least(option) for option in options]
        add_amounts(charge, {name: min(one.get(name, 0) for one in each) for name in each[0]})
    return {name: value for name, value in charge.items() if value}


def _least(option: Option) -> Amounts:
    charge: Amounts = {}
    if not option.admin_access:
        _charge(charge, option.class_name, option.count or 1, option.capacity)
    return charge


def _charge(charge: Amounts, device_class: str, count: int, each: Mapping[str, int]) -> None:
    more = {
        class_resource(device_class, n): v // UNIT * count for n, v in each.items() if v >= UNIT
    }
    add_amounts(charge, {class_resource(device_class): count, **more})


def _rounded_up(capacities: Mapping[str, int]) -> dict[str, int]:
    """Queues count in whole units, and no fraction of one may be had for nothing."""
    return {name: value + -value % UNIT for name, value in capacities.items()}


def _in_order(holds: Iterable[Hold]) -> tuple[Hold, ...]:
    """The API server may list a share's capacities in another order than they were written in."""
    return tuple([Hold(device, share and tuple(sorted(share))) for device, share in holds])
