"""A simulated DRA driver in the shape of NVIDIA's, and kubelet's check of a pod's claims."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping

from pyroclast.api.core import Node
from pyroclast.api.meta import Json, Model, Object, Resource
from pyroclast.api.pod import PODS, Pod
from pyroclast.api.resource_claims import RESOURCE_CLAIMS, AllocatedDevice, ResourceClaim
from pyroclast.api.resource_slices import API_VERSION, DEVICE_CLASSES, RESOURCE_SLICES
from pyroclast.kube.client import Client
from sandbox.nodes import keys

DRIVER = "gpu.nvidia.com"
"""It is also the name of its class for whole GPUs."""


def device_class() -> Json:
    """The API server drops the extended resource unless its feature gate is on."""
    whole_gpu = f"device.driver == '{DRIVER}' && device.attributes['{DRIVER}'].type == 'gpu'"
    spec = {
        "selectors": [{"cel": {"expression": whole_gpu}}],
        "extendedResourceName": keys.HAMI_NUMBER,
    }
    return {
        "apiVersion": API_VERSION,
        "kind": DEVICE_CLASSES.kind,
        "metadata": {"name": DRIVER},
        "spec": spec,
    }


def described(gpu_type: str, memory: int, health: Mapping[str, bool]) -> str:
    """The value of the node's annotation `keys.DRA_GPUS`. `health` is by UUID."""
    uuids = [uuid if well else "" for uuid, well in health.items()]
    return json.dumps(
        {"type": gpu_type.replace("NVIDIA-", "NVIDIA "), "memory": memory, "uuids": uuids}
    )


def resource_slice(node: str, description: str) -> Json:
    """An unhealthy GPU is not published."""
    gpus = json.loads(description)
    devices = [
        {
            "name": f"gpu-{index}",
            "attributes": {
                "type": {"string": "gpu"},
                "uuid": {"string": uuid[-64:]},
                "productName": {"string": gpus["type"]},
                "brand": {"string": "Nvidia"},
                "driverVersion": {"version": "580.65.6"},
                "cudaDriverVersion": {"version": "13.0.0"},
            },
            "capacity": {"memory": {"value": f"{gpus['memory']}Mi"}},
        }
        for index, uuid in enumerate(gpus["uuids"])
        if uuid
    ]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    return {
        "apiVersion": API_VERSION,
        "kind": RESOURCE_SLICES.kind,
        "metadata": {"name": f"{node}-{DRIVER}"},
        "spec": {"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices},
    }


class _Use(Model):
    name: str = ""
    request: str = ""
    """Empty for all of the claim's requests."""


class _Resources(Model):
    claims: list[_Use] = []


class _Container(Model):
    name: str = ""
    resources: _Resources | None = None


class _Spec(Model):
    init_containers: list[_Container] = []
    containers: list[_Container] = []


class _PodWithUses(Object):
    """Only kubelet needs to know which container uses which claim."""

    spec: _Spec | None = None


_PODS_WITH_USES = Resource(PODS.api_version, PODS.kind, PODS.plural, _PodWithUses)


async def prepare(client: Client, node: Node, pod: Pod) -> dict[str, list[Json]] | None:
    """By container, its devices. None until each claim is allocated here, and reserved for it."""
    namespace, extended = pod.metadata.namespace, pod.status.extended_resource_claim_status
    made = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}
    names = {e.name: e.resource_claim_name or made.get(e.name) for e in pod.spec.resource_claims}
    if None in names.values():
        return None
    names[""] = extended.resource_claim_name if extended else ""
    results: defaultdict[str, list[AllocatedDevice]] = defaultdict(list)
    for own_name, name in names.items():
        if name:
            claim = await client.get(RESOURCE_CLAIMS, namespace, name)
            if (devices := _devices_for(pod, node, claim)) is None:
                return None
            results[own_name] = devices
    whole = await client.get(_PODS_WITH_USES, namespace, pod.metadata.name)
    spec = whole.spec if whole and whole.spec else _Spec()
    given = {}
    for container in (*spec.init_containers, *spec.containers):
        uses = list(container.resources.claims if container.resources else ())
        for each in extended.request_mappings if extended else ():
            uses += [_Use("", each.request_name)] * (each.container_name == container.name)
        if uses:
            given[container.name] = _recorded(uses, results)
    return given


def _devices_for(pod: Pod, node: Node, claim: ResourceClaim | None) -> list[AllocatedDevice] | None:
    if claim is None or (allocation := claim.status.allocation) is None:
        return None
    where = allocation.node_selector
    reachable = where is None or where.matches(node.key, node.metadata.labels)
    reserved = any(each.uid == pod.metadata.uid for each in claim.status.reserved_for)
    return allocation.devices.results if reachable and reserved else None


def _recorded(uses: Iterable[_Use], results: Mapping[str, list[AllocatedDevice]]) -> list[Json]:
    return [
        {"card": each.id} | ({"capacity": each.consumed_capacity} if each.consumed_capacity else {})
        for use in uses
        for each in results[use.name]
        if use.request in ("", each.request.partition("/")[0])
    ]
