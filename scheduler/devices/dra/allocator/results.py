"""Writes a claim's grants as its `status.allocation`."""

import uuid
from collections.abc import Iterator, Sequence

from pyroclast.api.meta import Json, Requirement, to_json
from pyroclast.api.pod import NodeSelector, NodeSelectorTerm
from pyroclast.api.quantity import format_amount
from pyroclast.api.resource_claims import AllocatedDevice
from scheduler.devices.dra.allocator.devices import UNIT
from scheduler.devices.dra.allocator.requests import Wanted
from scheduler.devices.dra.allocator.search import Grant


def allocation(wanted: Wanted, grants: Sequence[Grant], node: str, seed: str) -> Json:
    """Share IDs are derived from `seed`, which must differ between allocations."""
    results = [_result(grant, f"{seed}/{at}") for at, grant in enumerate(grants)]
    devices: Json = {"results": results}
    if config := list(_config(wanted, grants)):
        devices["config"] = config
    selector = node_selector(grants, node)
    return {"devices": devices} | ({"nodeSelector": to_json(selector)} if selector else {})


def node_selector(grants: Sequence[Grant], node: str) -> NodeSelector | None:
    """The nodes that can use all of these devices; None if every node can."""
    merged = NodeSelectorTerm()
    for device in (grant.device for grant in grants):
        selector = device.access.node_selector
        terms = selector.node_selector_terms if selector else []
        if device.access.node_name or device.spec.binds_to_node or len(terms) > 1:
            only = Requirement("metadata.name", "In", [node])
            return NodeSelector([NodeSelectorTerm(match_fields=[only])])
        for term in terms:
            merged.match_expressions += [
                each for each in term.match_expressions if each not in merged.match_expressions
            ]
            merged.match_fields += [e for e in term.match_fields if e not in merged.match_fields]
    return NodeSelector([merged]) if merged.match_expressions or merged.match_fields else None


def _result(grant: Grant, seed: str) -> Json:
    option, device, consumption = grant
    result = AllocatedDevice(
        option.name,
        device.driver,
        device.pool,
        device.spec.name,
        option.admin_access,
        option.tolerations,
        device.spec.binding_conditions,
        device.spec.binding_failure_conditions,
        str(uuid.uuid5(uuid.NAMESPACE_OID, seed)) if device.shared else "",
        {name: _quantity(value) for name, value in consumption},
    )
    return to_json(result)


def _quantity(value: int) -> str:
    return f"{value}n" if value % UNIT else format_amount("memory", value // UNIT)


def _config(wanted: Wanted, grants: Sequence[Grant]) -> Iterator[Json]:
    """The classes' entries come first, so that the claim's own override them."""
    options = list(dict.fromkeys(grant.option for grant in grants))
    for name, entries in {each.class_name: each.class_config for each in options}.items():
        requests = [each.name for each in options if each.class_name == name]
        for entry in entries:
            yield {**entry, "source": "FromClass", "requests": requests}
    names = {name for each in options for name in (each.name, each.name.partition("/")[0])}
    for entry in wanted.config:
        if not entry.get("requests") or names.intersection(entry["requests"]):
            yield {**entry, "source": "FromClaim"}
