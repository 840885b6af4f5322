"""Nodes as kubelet and a device plugin would register them, for tests, demos and benchmarks."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from typing import Literal

from pyroclast.api import names
from pyroclast.api.core import NODES, Node
from pyroclast.api.gpu_models import PRODUCT_LABEL
from pyroclast.api.meta import Json
from pyroclast.api.quantity import Quantity
from pyroclast.api.resource_slices import DEVICE_CLASSES, RESOURCE_SLICES
from pyroclast.gpus import ascend, gpu_share
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.errors import AlreadyExistsError
from sandbox.nodes import dra, keys


def card_id(node_name: str, index: int) -> str:
    return f"GPU-{node_name}-{index}"


def node(
    name: str,
    *,
    cpu: Quantity = 32,
    memory: Quantity = "128Gi",
    pods: int = 110,
    cards: int = 0,
    card_memory: int = 16384,
    card_type: str = "NVIDIA-Tesla T4",
    card_mode: str = "hami-core",
    card_slots: int = 10,
    unhealthy: Sequence[int] = (),
    protocol: Literal[
        "volcano", "hami", "nvidia", "gpu-share", "gpu-number", "ascend", "dra"
    ] = "volcano",
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    taints: Sequence[str] = (),
    resources: Mapping[str, Quantity] | None = None,
    simulated: bool = True,
) -> Json:
    """A ready Node. Taints read `key=value:Effect`, and `unhealthy` lists cards by index.

    With the protocol `nvidia`, the GPUs are a plain count, and labels give their type, as
    under `gpu-share` and `gpu-number`. With `ascend`, `card_type` is a chip such as `Ascend310P`.
    With `dra`, the GPUs are in `published(node)`, which `add_node` creates too.
    """
    offered: Json = {"cpu": cpu, "memory": memory, "pods": pods, "ephemeral-storage": "1Ti"}
    register: dict[str, str] = {}
    health = {card_id(name, index): index not in unhealthy for index in range(cards)}
    described: dict[str, str] = {}
    capacity: Json = {}
    if cards and protocol in ("nvidia", "gpu-share", "gpu-number"):
        count = keys.HAMI_NUMBER if protocol == "nvidia" else names.GPU_SHARE_NUMBER
        offered[count] = cards if protocol == "gpu-share" else sum(health.values())
        if protocol == "gpu-share":
            offered[names.GPU_SHARE_MEMORY] = cards * card_memory
        if protocol != "nvidia" and unhealthy:
            capacity[count] = str(cards)
            register[gpu_share.UNHEALTHY] = ",".join(map(str, unhealthy))
        described = {
            PRODUCT_LABEL: card_type.replace(" ", "-"),
            "nvidia.com/gpu.count": str(cards),
            "nvidia.com/gpu.memory": str(card_memory),
        }
    elif cards and protocol == "volcano":
        offered[names.VGPU_NUMBER] = cards * card_slots
        offered[names.VGPU_MEMORY] = cards * card_memory
        offered[names.VGPU_CORES] = cards * 100
        register[names.VGPU_REGISTER] = "".join(
            f"{card},{card_slots},{card_memory},{card_type},{str(well).lower()},{card_mode}:"
            for card, well in health.items()
        )
    elif cards and protocol == "ascend":
        offered[f"huawei.com/{card_type}"] = sum(health.values()) * card_slots
        npus = _npus(list(health.values()), name, card_type, card_memory, card_slots)
        register[ascend.REGISTER_PREFIX + card_type] = json.dumps(npus)
    elif cards and protocol == "dra":
        register[keys.DRA_GPUS] = dra.described(card_type, card_memory, health)
    elif cards:
        offered[keys.HAMI_NUMBER] = cards * card_slots
        model = {"count": card_slots, "devmem": card_memory, "devcore": 100}
        model_name = {"type": card_type, "mode": card_mode}
        entries = [
            {"id": card, "index": index, **model, **model_name, "health": well}
            for index, (card, well) in enumerate(health.items())
        ]
        register[keys.HAMI_REGISTER] = json.dumps(
            [{key: value for key, value in entry.items() if value} for entry in entries]
        )
    offered = {key: str(value) for key, value in {**offered, **(resources or {})}.items()}
    standard = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {
                **standard,
                **described,
                **({keys.SIMULATED: "true"} if simulated else {}),
                **(labels or {}),
            },
            "annotations": {**register, **(annotations or {})},
        },
        "spec": {"taints": [_taint(text) for text in taints]},
        "status": {
            "capacity": offered | capacity,
            "allocatable": offered,
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        },
    }


def published(body: Json) -> list[Json]:
    """The DeviceClass and the ResourceSlice of a node whose GPUs come through DRA."""
    meta = body["metadata"]
    gpus = meta.get("annotations", {}).get(keys.DRA_GPUS)
    return [dra.device_class(), dra.resource_slice(meta["name"], gpus)] if gpus else []


def add_node(client: BlockingClient, body: Json) -> Node:
    """Create a node, without the not-ready taint that the API server gives every new one."""
    devices = published(body)
    if devices:  # first, as this fails in a cluster without DRA
        with contextlib.suppress(AlreadyExistsError):
            client.create(DEVICE_CLASSES, devices[0])
    made = client.patch(NODES, client.create(NODES, body), {"spec": body["spec"]})
    for each in devices[1:]:
        each["metadata"]["ownerReferences"] = [NODES.owner_reference(made)]
        client.apply(RESOURCE_SLICES, each)
    return made


def _npus(health: Sequence[bool], name: str, chip: str, memory: int, slots: int) -> list[Json]:
    """The plugin puts an Ascend 910's first four cards in one network, and the rest in another."""
    model = {"count": slots, "devmem": memory, "type": chip}
    return [
        {"id": f"NPU-{name}-{index}", "index": index, **model, "health": well}
        | ({"custominfo": {"NetworkID": int(index > 3)}} if chip.startswith("Ascend910") else {})
        for index, well in enumerate(health)
    ]


def _taint(text: str) -> Json:
    pair, _, effect = text.partition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect or "NoSchedule"}
