"""GPUs under dynamic resource allocation, for benchmarks in which each pod claims one."""

from collections.abc import Iterable

from benchmarks import live
from benchmarks.report import BenchmarkError
from pyroclast.api.meta import Json
from pyroclast.api.pod import Pod
from pyroclast.api.resource_claims import (
    CLAIM_TEMPLATES,
    FINALIZER,
    RESOURCE_CLAIMS,
    ResourceClaim,
)
from pyroclast.api.resource_slices import DEVICE_CLASSES, RESOURCE_SLICES
from pyroclast.kube.client import Client
from sandbox.folder import Sandbox

GPUS_PER_NODE = 8
POD_CLAIMS = [{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}]
_DRIVER = "gpu.example.com"


def publish(sandbox: Sandbox, nodes: Iterable[str]) -> None:
    """A class, a template, and a slice for each node."""
    ours = {"cel": {"expression": f"device.driver == '{_DRIVER}'"}}
    sandbox.client.create(
        DEVICE_CLASSES, {"metadata": {"name": _DRIVER}, "spec": {"selectors": [ours]}}
    )
    large = f"device.capacity['{_DRIVER}'].memory.compareTo(quantity('40Gi')) >= 0"
    exactly = {"deviceClassName": _DRIVER, "selectors": [{"cel": {"expression": large}}]}
    spec = {"spec": {"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}}
    sandbox.client.create(
        CLAIM_TEMPLATES, {"metadata": {"name": "one-gpu", "namespace": "default"}, "spec": spec}
    )
    live.create_all(sandbox, RESOURCE_SLICES, map(_slice, nodes))


def _slice(node: str) -> Json:
    devices = [
        {
            "name": f"gpu-{index}",
            "attributes": {"model": {"string": "H100"}, "uuid": {"string": f"{node}-{index}"}},
            "capacity": {"memory": {"value": "80Gi"}},
        }
        for index in range(GPUS_PER_NODE)
    ]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": _DRIVER, "pool": pool, "nodeName": node, "devices": devices}
    return {"metadata": {"name": node}, "spec": spec}


def has_its_claim(pod: Pod) -> bool:
    return bool(pod.status.resource_claim_statuses)


async def allocate(client: Client, claim: ResourceClaim, node: str, index: int) -> None:
    """The two writes that any scheduler must make before the bind."""
    claim = await client.patch(RESOURCE_CLAIMS, claim, {"metadata": {"finalizers": [FINALIZER]}})
    result = {"request": "gpu", "driver": _DRIVER, "pool": node, "device": f"gpu-{index}"}
    here = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    owner = claim.metadata.owner_references[0]
    status = {
        "allocation": {
            "devices": {"results": [result]},
            "nodeSelector": {"nodeSelectorTerms": [here]},
        },
        "reservedFor": [{"resource": "pods", "name": owner.name, "uid": owner.uid}],
    }
    await client.patch(RESOURCE_CLAIMS, claim, {"status": status}, sub="status")


def check(claims: Iterable[ResourceClaim], pods: Iterable[Pod]) -> None:
    """Each pod must have a GPU of its own, on its node."""
    nodes = {pod.metadata.uid: pod.spec.node_name for pod in pods}
    given = {
        (result.pool, result.device)
        for claim in claims
        if claim.status.allocation
        for result in claim.status.allocation.devices.results
        if [result.pool] == [nodes.get(each.uid) for each in claim.status.reserved_for]
    }
    if len(given) != len(nodes):
        raise BenchmarkError(f"{len(nodes)} pods were bound with {len(given)} GPUs of their own")
