"""Extended resources, such as `example.com/gpu: 1`, that a DeviceClass serves."""

import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from pyroclast.api.core import Node
from pyroclast.api.meta import Json, object_key, to_json
from pyroclast.api.pod import PODS, ExtendedClaimStatus, Pod, RequestMapping
from pyroclast.api.quantity import QuantityError, amount
from pyroclast.api.resource_claims import (
    FINALIZER,
    DeviceClaim,
    DeviceRequest,
    ExactRequest,
    ResourceClaimSpec,
)
from pyroclast.api.resource_slices import DeviceClass

IMPLICIT = "deviceclass.resource.kubernetes.io/"
"""Every class serves this followed by its own name."""
_ANNOTATION = "resource.kubernetes.io/extended-resource-claim"


class Extended(NamedTuple):
    """What one container asks for of one such resource."""

    request: str
    container: int
    """Init containers come first."""
    resource: str
    device_class: str
    number: int


def served_names(classes: Mapping[str, DeviceClass]) -> dict[str, str]:
    """By resource, its class. Of several that name it the newest wins, and then the first name."""
    served = {IMPLICIT + name: name for name in classes}
    for each in sorted(classes.values(), key=lambda each: (-each.metadata.created, each.key)):
        if each.spec.extended_resource_name:
            served.setdefault(each.spec.extended_resource_name, each.key)
    return served


def asked_by(pod: Pod, served: Mapping[str, str]) -> tuple[Extended, ...]:
    found = []
    for at, container in enumerate((*pod.spec.init_containers, *pod.spec.containers)):
        asked = container.resources.limits | container.resources.requests
        for index, name in enumerate(() if served.keys().isdisjoint(asked) else sorted(asked)):
            if name in served and (number := _number(name, asked)) > 0:
                request = f"container-{at}-request-{index}"
                found.append(Extended(request, at, name, served[name], number))
    return tuple(found)


def advertises(node: Node | None, resource: str) -> bool:
    """Such a node serves the resource with a device plugin."""
    return node is not None and _number(resource, node.status.allocatable) > 0


def needing_a_claim(asked: Iterable[Extended], node: Node | None) -> tuple[Extended, ...]:
    return tuple([each for each in asked if not advertises(node, each.resource)])


def claim_spec(asked: Iterable[Extended]) -> ResourceClaimSpec:
    requests = [
        DeviceRequest(each.request, ExactRequest("", each.device_class, count=each.number))
        for each in asked
    ]
    return ResourceClaimSpec(DeviceClaim(requests))


def claim_key(pod: Pod) -> str:
    """The name follows from the pod, so that the claim cannot be made twice."""
    meta = pod.metadata
    name = f"{meta.name[:220].rstrip('.')}-extended-resources-{zlib.crc32(meta.uid.encode()):08x}"
    return object_key(meta.namespace, name)


def claim_body(pod: Pod, asked: Iterable[Extended]) -> Json:
    metadata = {
        "name": claim_key(pod).partition("/")[2],
        "namespace": pod.metadata.namespace,
        "annotations": {_ANNOTATION: "true"},
        "finalizers": [FINALIZER],
        # Blocking the pod's deletion would take the right to update its finalizers.
        "ownerReferences": [PODS.owner_reference(pod) | {"blockOwnerDeletion": False}],
    }
    return {"metadata": metadata, "spec": to_json(claim_spec(asked))}


def pod_status(pod: Pod, asked: Iterable[Extended]) -> ExtendedClaimStatus | None:
    """What tells kubelet which container gets which of the claim's devices."""
    containers = (*pod.spec.init_containers, *pod.spec.containers)
    mappings = [RequestMapping(containers[e.container].name, e.resource, e.request) for e in asked]
    return ExtendedClaimStatus(claim_key(pod).partition("/")[2], mappings) if mappings else None


def _number(resource: str, quantities: Mapping[str, str | int | float]) -> int:
    with suppress(QuantityError):
        return amount(resource, quantities.get(resource, 0))
    return 0
