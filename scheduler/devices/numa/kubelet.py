"""Which NUMA nodes kubelet's CPU and topology managers would give a pod, at their defaults."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from itertools import accumulate
from operator import sub
from typing import NamedTuple

Counts = tuple[int, ...]
"""A number of CPUs for each NUMA node, by its id."""


class Policy(IntEnum):
    NONE = 0
    BEST_EFFORT = 1
    RESTRICTED = 2
    SINGLE_NUMA_NODE = 3

    @property
    def spelling(self) -> str:
        return self.name.lower().replace("_", "-")


POLICIES = {policy.spelling: policy for policy in Policy}


class Machine(NamedTuple):
    policy: Policy
    sizes: Counts
    """With the CPUs that are reserved for the system."""
    sockets: tuple[int, ...]
    """The socket of each NUMA node."""
    two_threads: bool = False
    """Whether each core has two CPUs."""

    def narrowest(self, cpus: int) -> int:
        """The fewest NUMA nodes that have so many CPUs. Kubelet *prefers* sets of that size."""
        sums = accumulate(sorted(self.sizes, reverse=True))
        return next((n for n, have in enumerate(sums, 1) if have >= cpus), len(self.sizes))

    def widest(self, cpus: int) -> int:
        """Over how many NUMA nodes the policy lets a container spread."""
        if self.policy is Policy.RESTRICTED:
            return self.narrowest(cpus)
        return 1 if self.policy is Policy.SINGLE_NUMA_NODE else len(self.sizes)


class Container(NamedTuple):
    cpus: int
    is_init: bool = False
    """Whether it ends before the next starts, which a sidecar does not."""


@lru_cache(maxsize=16384)
def admit(machine: Machine, free: Counts, containers: tuple[Container, ...]) -> Counts | None:
    """What the pod would hold, or None if kubelet would refuse it.

    An init container's CPUs stay with the pod. Later containers reuse them, and must be given
    every NUMA node on which any are left.
    """
    nodes = [_NumaNode(max(0, each), machine.two_threads) for each in free]
    for cpus, is_init in containers:
        usable = [node.usable for node in nodes]
        required = [at for at, node in enumerate(nodes) if node.reusable or node.odd_is_reusable]
        chosen = _narrowest_set(usable, required, cpus)
        if chosen is None or len(chosen) > machine.widest(cpus):
            return None
        for at, taken in pack(machine, {at: usable[at] for at in chosen}, cpus).items():
            nodes[at].take(taken, is_init=is_init)
    return tuple([node.held for node in nodes])


@dataclass(slots=True)
class _NumaNode:
    """Its CPUs as one pod's containers see them.

    Kubelet takes whole cores, always in the same order, and so reuses init containers' CPUs. But
    the *odd* CPU, whose core is half taken, goes only to a container with an odd number of CPUs.
    """

    usable: int
    two_threads: bool
    held: int = 0
    reusable: int = 0
    """Without the odd CPU."""
    odd_is_reusable: bool = False

    def take(self, cpus: int, *, is_init: bool) -> None:
        odd = self.two_threads and cpus % 2 == 1
        takes_odd = odd and self.usable % 2 == 1
        new = max(0, cpus - takes_odd - self.reusable)
        self.held += new + (takes_odd and not self.odd_is_reusable)
        self.reusable += new
        if takes_odd:
            self.odd_is_reusable = is_init
        if not is_init:
            self.usable -= cpus
            self.reusable -= cpus - takes_odd
            if odd and not takes_odd and self.reusable:  # it has split a core that was reusable
                self.reusable -= 1
                self.odd_is_reusable = True


@lru_cache(maxsize=1024)
def admitted_in_turn(machine: Machine, free: Counts, containers: tuple[Container, ...]) -> int:
    """How many such pods kubelet would admit, one after the other. Each must need some CPUs."""
    pods = 0
    while held := admit(machine, free, containers):
        free, pods = tuple(map(sub, free, held)), pods + 1
    return pods


def pack(machine: Machine, free: dict[int, int], cpus: int) -> dict[int, int]:
    """How many to take of each NUMA node: whole ones first, and then from the fullest."""
    on_socket = Counter[int]()
    for node, count in free.items():
        on_socket[machine.sockets[node]] += count

    def fullest(node: int) -> tuple[int, ...]:
        return on_socket[machine.sockets[node]], machine.sockets[node], free[node], node

    order, taken = sorted(free, key=fullest), {}
    for node in order:
        if free[node] == machine.sizes[node] <= cpus:
            taken[node] = free[node]
            cpus -= free[node]
    for node in order:
        if node not in taken:
            taken[node] = min(cpus, free[node])
            cpus -= taken[node]
    return taken


def _narrowest_set(usable: Sequence[int], required: list[int], cpus: int) -> list[int] | None:
    """The smallest set with enough CPUs; of several, the lowest when read as a bit mask.

    Kubelet tries every set, which takes exponential time. This finds the same one directly.
    """
    chosen, lacking = list(required), cpus - sum(usable[node] for node in required)
    if lacking <= 0:
        return chosen
    others = [node for node, count in enumerate(usable) if count and node not in required]
    sums = accumulate(sorted((usable[node] for node in others), reverse=True))
    places = next((n for n, have in enumerate(sums, 1) if have >= lacking), 0)
    if not places:
        return None
    while places:
        highest = others.pop()
        if sum(sorted((usable[node] for node in others), reverse=True)[:places]) < lacking:
            chosen.append(highest)
            lacking -= usable[highest]
            places -= 1
    return chosen
