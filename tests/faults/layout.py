"""The cluster that the work runs on: nodes, shards, queues, and what Jobs refer to."""

import contextlib

from pyroclast.api import names, policy
from pyroclast.api.core import NAMESPACES, NODES, PRIORITY_CLASSES
from pyroclast.api.nodeshard import NODE_SHARDS
from pyroclast.api.queue import QUEUES
from pyroclast.api.resource_claims import CLAIM_TEMPLATES
from pyroclast.api.resource_slices import DEVICE_CLASSES, RESOURCE_SLICES
from pyroclast.kube.errors import AlreadyExistsError
from sandbox.install import SERVICE_ACCOUNTS
from sandbox.nodes import builder, dra
from tests.faults.hardware import CORDONED_GPUS, MAINTENANCE
from tests.faults.scheduling import FORBIDDEN_NODE
from tests.scheduler.devices.dra.allocator.objects import claim, device, request, resource_slice

NAMESPACE = "faults"
FIRST, SECOND = names.SCHEDULER_NAME, "second"
"""The schedulers' names, which are also those of their shards."""
USERS = ("ada", "bob")

_PLAIN = {"cpu": 8, "labels": {"pool": "cpu"}}
_DRA = {"cpu": 2, "cards": 2, "protocol": "dra", "card_type": "NVIDIA-A100"}
_FOR_MOVES = {"cards": 1, "labels": {"pool": "moves"}, "taints": ["moves:NoSchedule"]}
_SHARDS = {
    FIRST: {
        "cpu": _PLAIN,
        "vgpu-a": {"cpu": 7, "cards": 3, "annotations": {CORDONED_GPUS: "GPU-vgpu-a-1"}},
        "hami": {"cpu": 6, "cards": 2, "protocol": "hami"},
        "dra-a": _DRA,
        "closed": {"cpu": 8, "annotations": {MAINTENANCE: "2001-01-01T00:00Z/2999-01-01T00:00Z"}},
        FORBIDDEN_NODE: _PLAIN | {"cpu": 64},
        "large": _FOR_MOVES | {"cpu": 4},
        "small": _FOR_MOVES | {"cpu": 2},
    },
    SECOND: {
        "cpu-b": _PLAIN,
        "vgpu-b": {"cpu": 7, "cards": 2, "card_slots": 1, "card_type": "NVIDIA-H100"},
        "dra-b": _DRA,
    },
}
NODE_OPTIONS = _SHARDS[FIRST] | _SHARDS[SECOND]
HOME_SHARD = {node: shard for shard, nodes in _SHARDS.items() for node in nodes}
CARD_NODES = ["vgpu-a", "vgpu-b", "hami"]
LENDABLE_NODES = [*CARD_NODES, "dra-a", "dra-b"]
"""No Job waits for a pod on these to be evicted, which another shard's scheduler would not do."""

_QUEUES = {
    "lab": {"capability": {"cpu": 20}},
    "vision": {"parent": "lab", "capability": {"cpu": 14}},
    "speech": {"parent": "lab", "capability": {"cpu": 14}},
    "small": {"capability": {"cpu": 2}},
    "timed": {},
    "moves": {"capability": {"cpu": 8}},
}
_POLICIES = {
    "lab": {
        policy.GPU_QUOTA: "T4=2.5,H100=1,A100=3",
        policy.PER_USER: "gpus=2,running=3",
        policy.ALLOWED_USERS: ",".join(USERS),
    },
    "small": {policy.MIN_RUN_TIME: "3s"},
    "timed": {policy.MAX_RUN_TIME: "3s"},
}
_FABRIC = "fabric.example.com"
"""Every node reaches its devices, so the schedulers of both shards allocate the same ones."""


def named(name, **fields):
    return {"metadata": {"namespace": NAMESPACE, "name": name}, **fields}


def fixtures():
    """What must exist first, in order, as (resource, body)."""
    yield NAMESPACES, {"metadata": {"name": NAMESPACE}}
    yield SERVICE_ACCOUNTS, named("default")
    for name, value in (("low", 1), ("high", 100)):
        yield PRIORITY_CLASSES, {"metadata": {"name": name}, "value": value}
    for name, spec in _QUEUES.items():
        yield QUEUES, {"metadata": {"name": name, "annotations": _POLICIES.get(name)}, "spec": spec}
    selectors = [{"cel": {"expression": f"device.driver == '{_FABRIC}'"}}]
    yield DEVICE_CLASSES, {"metadata": {"name": _FABRIC}, "spec": {"selectors": selectors}}
    links = [device(f"link-{index}") for index in range(3)]
    yield RESOURCE_SLICES, resource_slice("fabric", links, driver=_FABRIC, allNodes=True)
    for name, device_class in (("gpu", dra.DRIVER), ("link", _FABRIC)):
        yield CLAIM_TEMPLATES, named(name, spec={"spec": claim(request(name, of=device_class))})


def assign_nodes(client, shard_of):
    for shard in _SHARDS:
        desired = [node for node, its in shard_of.items() if its == shard]
        client.apply(NODE_SHARDS, {"metadata": {"name": shard}, "spec": {"nodesDesired": desired}})


def register_node(client, name):
    """It may be called again after a failure. The node's ResourceSlice outlasts the node."""
    body = builder.node(name, **NODE_OPTIONS[name])
    for resource, each in zip((DEVICE_CLASSES, RESOURCE_SLICES), builder.published(body)):  # noqa: B905
        client.apply(resource, each)
    with contextlib.suppress(AlreadyExistsError):
        client.create(NODES, body)
    client.patch(NODES, client.get(NODES, "", name), {"spec": body["spec"]})
