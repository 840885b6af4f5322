"""A cluster's GPUs and their use, read from annotations and independently of the scheduler."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from pyroclast.api import names
from pyroclast.api.core import Node
from pyroclast.api.pod import Pod
from sandbox.nodes.plugins import decode_assignment


class Card(NamedTuple):
    node: str
    id: str
    memory: int


def cards_of(node: Node) -> list[Card]:
    """The healthy GPUs that volcano-vgpu-device-plugin has registered."""
    register = node.metadata.annotations.get(names.VGPU_REGISTER, "")
    entries = (entry.split(",") for entry in register.split(":"))
    return [
        Card(node.key, fields[0], int(fields[2]))
        for fields in entries
        if len(fields) >= 5 and fields[2].isdecimal() and int(fields[2]) and fields[4] == "true"
    ]


def memory_in_use(pods: Iterable[Pod]) -> Counter[str]:
    """The memory in use on each GPU."""
    used: Counter[str] = Counter()
    for pod in pods:
        if pod.spec.node_name and not pod.finished:
            for segment in decode_assignment(pod.metadata.annotations.get(names.VGPU_ASSIGNED, "")):
                for each in segment:
                    used[each.card.partition("[")[0]] += each.memory
    return used
