"""The demo's Jobs, sized to the cluster that they run on."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pyroclast.api import names
from pyroclast.api.core import Node
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Json
from pyroclast.api.quantity import amount
from sandbox.demo.cards import Card, cards_of
from sandbox.errors import SandboxError
from sandbox.nodes import keys

IMPOSSIBLE = "too-big"


class _Kind(NamedTuple):
    name: str
    jobs: int
    pods: int
    cards: int
    share: float
    """The share of each GPU that a pod asks for."""
    seconds: int


_KINDS = (
    _Kind("embed", jobs=24, pods=1, cards=1, share=0.125, seconds=4),
    _Kind("speech", jobs=16, pods=1, cards=1, share=0.25, seconds=5),
    _Kind("vision", jobs=14, pods=1, cards=1, share=0.5, seconds=6),
    _Kind("chat", jobs=8, pods=1, cards=1, share=1, seconds=7),
    _Kind("llm-gang", jobs=6, pods=4, cards=1, share=0.75, seconds=7),
    _Kind("rerank-gang", jobs=4, pods=2, cards=2, share=0.5, seconds=5),
)
_STAND_INS_PER_NODE = 8


@dataclass(frozen=True)
class Hardware:
    """What the Jobs compete for. Without GPUs, an eighth of a node's CPU stands in for one."""

    nodes: Sequence[Node]
    cards: Sequence[Card]

    @classmethod
    def of(cls, nodes: Sequence[Node]) -> "Hardware":
        usable = [node for node in nodes if _takes_work(node)]
        if not usable:
            raise SandboxError("the cluster has no node that is schedulable and untainted")
        return cls(usable, [card for node in usable for card in cards_of(node)])

    def limits(self, cards: int, share: float) -> Json:
        if not self.cards:
            return {"cpu": f"{max(1, int(min(self._cpus) / _STAND_INS_PER_NODE * cards * share))}m"}
        widest = max(len(cards_of(node)) for node in self.nodes)
        memory = max(1, int(min(card.memory for card in self.cards) * share))
        return {names.VGPU_NUMBER: min(cards, widest), names.VGPU_MEMORY: memory}

    def impossible_limits(self) -> Json:
        """Limits above what any one GPU has, though within the cluster's total."""
        if not self.cards:
            return {"cpu": f"{max(self._cpus) * 3 // 2}m"}
        largest = max(card.memory for card in self.cards)
        return {names.VGPU_NUMBER: 1, names.VGPU_MEMORY: largest * 3 // 2}

    @property
    def _cpus(self) -> list[int]:
        return [amount("cpu", node.status.allocatable.get("cpu", 0)) for node in self.nodes]


def jobs(hardware: Hardware) -> list[Json]:
    """The Job that can never fit goes first, where it would do most harm."""
    fitting = [
        _job(
            f"{kind.name}-{number}",
            min(kind.pods, len(hardware.cards) or kind.pods),
            hardware.limits(kind.cards, kind.share),
            kind.seconds,
        )
        for kind in _KINDS
        for number in range(kind.jobs)
    ]
    random.Random(0).shuffle(fitting)
    return [_job(IMPOSSIBLE, 1, hardware.impossible_limits(), 1), *fitting]


def _takes_work(node: Node) -> bool:
    barred = any(taint.effect != "PreferNoSchedule" for taint in node.spec.taints)
    return not (barred or node.spec.unschedulable)


def _job(name: str, pods: int, limits: Json, seconds: int) -> Json:
    container = {
        "name": "model",
        "image": "busybox:1.36.1",
        "command": ["sleep", str(seconds)],
        "resources": {"limits": limits},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    security = {
        "runAsNonRoot": True,
        "runAsUser": 65534,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    template = {
        "metadata": {"annotations": {keys.RUN_FOR: f"{seconds}s"}},
        "spec": {"restartPolicy": "Never", "securityContext": security, "containers": [container]},
    }
    task = {"name": "worker", "replicas": pods, "template": template}
    return {
        "apiVersion": JOBS.api_version,
        "kind": JOBS.kind,
        "metadata": {"name": name},
        "spec": {"minAvailable": pods, "tasks": [task]},
    }
