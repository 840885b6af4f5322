"""Adds simulated nodes to a running sandbox, from what was typed for `sandbox add-node`."""

import re
from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import Any, NamedTuple

from pyroclast.api.core import NODES
from pyroclast.api.gpu_models import short_name
from pyroclast.api.quantity import QuantityError, amount
from pyroclast.api.resource_slices import RESOURCE_SLICES
from pyroclast.client.served import as_served
from sandbox.errors import SandboxError
from sandbox.folder import Sandbox
from sandbox.nodes import builder
from sandbox.nodes.models import read_gpus, read_npus

_MIB = 2**20
_MOST_MIB = 10**7


class Wanted(NamedTuple):
    cpu: str
    memory: str
    gpus: str
    gpu_memory: str
    device_plugin: str
    labels: Sequence[str]


def add_nodes(sandbox: Sandbox, wanted: Wanted, name: str, number: int) -> Iterator[str]:
    """Yields each node's name once it exists. Generated names take the first free numbers."""
    options = builder_options(wanted)
    if "apiserver" not in sandbox.running():
        raise SandboxError(f"no sandbox is up in {sandbox.folder}; name its folder with --dir")
    if options.get("protocol") == "dra" and not as_served(sandbox.client, RESOURCE_SLICES):
        raise SandboxError("--device-plugin dra needs resource.k8s.io/v1, which is not served here")
    taken = {each.metadata.name for each in sandbox.client.list(NODES)}
    if name and number == 1:
        if name in taken:
            raise SandboxError(f"there is a node {name} already")
        names = [name]
    else:
        model = short_name(options.get("card_type", "node")).lower()
        stem = name or re.sub("[^a-z0-9]+", "-", model)
        free = (each for index in count() if (each := f"{stem}-{index}") not in taken)
        names = list(islice(free, number))
    for each in names:
        builder.add_node(sandbox.client, builder.node(each, **options))
        yield each


def builder_options(wanted: Wanted) -> dict[str, Any]:
    _positive("--cpu", "cpu", wanted.cpu)
    _positive("--memory", "memory", wanted.memory)
    labels = dict(map(_label, wanted.labels))
    options: dict[str, Any] = {"cpu": wanted.cpu, "memory": wanted.memory, "labels": labels}
    if not wanted.gpus:
        if wanted.gpu_memory:
            raise SandboxError("--gpu-memory needs --gpus")
        return options
    memory = _mib(wanted.gpu_memory) if wanted.gpu_memory else None
    if wanted.device_plugin == "ascend":
        gpus, options["card_slots"] = read_npus(wanted.gpus, memory)
    else:
        gpus = read_gpus(wanted.gpus, memory)
    return options | {
        "cards": gpus.number,
        "card_memory": gpus.memory,
        "card_type": gpus.type,
        "protocol": wanted.device_plugin,
    }


def _positive(flag: str, resource: str, text: str) -> int:
    try:
        value = amount(resource, text)
    except QuantityError as error:
        raise SandboxError(f"{flag}: {error}") from None
    if value <= 0:
        raise SandboxError(f"{flag} must be more than 0")
    return value


def _mib(text: str) -> int:
    size = _positive("--gpu-memory", "memory", text) // (1 if text.isdecimal() else _MIB)
    if not 1 <= size <= _MOST_MIB:
        raise SandboxError(f"--gpu-memory: {text[:40]!r} is no GPU's memory; write it as 80Gi")
    return size


def _label(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise SandboxError(f"--label: {text[:60]!r} is not KEY=VALUE")
    return key, value
