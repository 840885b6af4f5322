"""How NVIDIA's own software describes a node's GPUs, and names them as resources."""

import re
from functools import lru_cache
from typing import NamedTuple

from pyroclast.api.core import Node
from pyroclast.api.gpu_models import PRODUCT_LABEL
from pyroclast.gpus.annotations import HAMI

COUNTS = (HAMI.number, "nvidia.com/gpu.shared")
"""The resources that count whole GPUs, or replicas of time-sliced ones."""
MEMORY_LABEL = "nvidia.com/gpu.memory"
REPLICAS_LABEL = "nvidia.com/gpu.replicas"

_MIG = re.compile(r"nvidia\.com/mig-[0-9]{1,2}g\.([0-9]{1,4})gb.*")


class Labels(NamedTuple):
    product: str = ""
    memory: int = 0
    """The MiB of each GPU, or 0 if the node does not say."""
    replicas: int = 1
    """How many of `nvidia.com/gpu` make one GPU."""


def labels_of(node: Node) -> Labels:
    labels = node.metadata.labels
    return Labels(
        labels.get(PRODUCT_LABEL, "").removesuffix("-SHARED"),
        _number(labels.get(MEMORY_LABEL, "")),
        _number(labels.get(REPLICAS_LABEL, "")) or 1,
    )


@lru_cache(maxsize=1024)
def mig_memory(resource: str) -> int:
    """The MiB of the MIG instance that is offered under this name; 0 for any other resource."""
    found = _MIG.fullmatch(resource)
    return int(found[1]) * 1024 if found else 0


def _number(text: str) -> int:
    return int(text) if re.fullmatch("[0-9]{1,9}", text) else 0
