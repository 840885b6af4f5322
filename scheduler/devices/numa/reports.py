"""Reads a Numatopology into counts of CPUs. A set of CPUs is an integer with a bit for each."""

import re
from collections import defaultdict
from typing import NamedTuple

from pyroclast.api.meta import object_key
from pyroclast.api.numatopology import (
    CPU_MANAGER,
    TOPOLOGY_MANAGER,
    WRITTEN_AT,
    Numatopology,
    NumatopologySpec,
)
from pyroclast.api.quantity import QuantityError, amount
from scheduler.devices.numa.kubelet import POLICIES, Counts, Machine, Policy, pack

MOST_CPUS = 8192
"""The limit of Linux."""
MOST_NUMA_NODES = 64
"""The limit of kubelet."""
_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_NUMBER = re.compile(r"[0-9]{1,12}")


class ReportError(ValueError):
    """The text names the field, and is shown to users."""


class Report(NamedTuple):
    machine: Machine
    capacity: Counts
    """What pods can have: all but the CPUs that are reserved for the system."""
    used: Counts
    """The part of that which is not free, apart from what `listed` pods hold."""
    listed: dict[str, Counts]
    """What each pod holds, by its UID or, if the exporter gives none, by `namespace/name`."""
    written_at: int | None


def read_report(topology: Numatopology) -> Report | None:
    """None if the node's kubelet does not align CPUs. Raises `ReportError`."""
    spec = topology.spec
    named = spec.policies.get(TOPOLOGY_MANAGER) or Policy.NONE.spelling
    if spec.policies.get(CPU_MANAGER) != "static" or POLICIES.get(named) is Policy.NONE:
        return None
    if named not in POLICIES:
        raise ReportError(f"spec.policies.{TOPOLOGY_MANAGER} is not one of {', '.join(POLICIES)}")
    if "cpu" not in spec.numares:
        raise ReportError("spec.numares.cpu is missing")
    nodes, sockets = _numa_nodes(spec)

    def count(cpus: int) -> Counts:
        return tuple([(cpus & node).bit_count() for node in nodes])

    cores = {(place.socket, place.core) for place in spec.cpu_detail.values()}
    machine = Machine(POLICIES[named], count(-1), sockets, len(spec.cpu_detail) == 2 * len(cores))
    for_pods = ~_reserved(spec, machine)
    used = for_pods & ~cpu_set(spec.numares["cpu"].allocatable, "spec.numares.cpu.allocatable")
    listed = {}
    for index, pod in enumerate(spec.pod_allocations):
        held = 0
        for container in pod.container_allocations:
            held |= cpu_set(container.allocations.get("cpu", ""), f"spec.podAllocations[{index}]")
        if held:
            listed[pod.uid or object_key(pod.namespace, pod.name)] = count(held)
            used &= ~held
    written = topology.metadata.annotations.get(WRITTEN_AT, "")
    written_at = int(written) if _NUMBER.fullmatch(written) else None
    return Report(machine, count(for_pods), count(used), listed, written_at)


def cpu_set(text: str, field: str) -> int:
    """From Linux's list format, as `0-3,8`."""
    parts = text.strip().split(",", MOST_CPUS) if text.strip() else []
    cpus = 0
    for part in parts:
        if not (match := _RANGE.fullmatch(part)):
            raise ReportError(f"{field} is not a set of CPUs such as 0-3,8")
        first, last = int(match[1]), int(match[2] or match[1])
        if not first <= last < MOST_CPUS:
            raise ReportError(f"{field} has {part}, but ranges must rise and end below {MOST_CPUS}")
        cpus |= (2 << last) - (1 << first)
    return cpus


def _numa_nodes(spec: NumatopologySpec) -> tuple[list[int], tuple[int, ...]]:
    """The CPUs of each NUMA node, and its socket. An id that is not in use has no CPUs."""
    if not 0 < len(spec.cpu_detail) <= MOST_CPUS:
        raise ReportError(f"spec.cpuDetail must have from 1 to {MOST_CPUS} CPUs")
    cpus: defaultdict[int, int] = defaultdict(int)
    sockets: dict[int, int] = {}
    for key, place in spec.cpu_detail.items():
        if not (_NUMBER.fullmatch(key) and int(key) < MOST_CPUS):
            raise ReportError(f"spec.cpuDetail has a key that is not a number below {MOST_CPUS}")
        if not 0 <= place.numa < MOST_NUMA_NODES:
            raise ReportError(f"spec.cpuDetail.{key}.numa must be from 0 to {MOST_NUMA_NODES - 1}")
        cpus[place.numa] |= 1 << int(key)
        sockets.setdefault(place.numa, place.socket)
    ids = range(max(cpus) + 1)
    return [cpus[node] for node in ids], tuple([sockets.get(node, 0) for node in ids])


def _reserved(spec: NumatopologySpec, machine: Machine) -> int:
    """Only their number is reported. Kubelet takes that many of an empty machine, core by core."""
    try:
        wanted = -(-amount("cpu", spec.res_reserved.get("cpu") or "0") // 1000)
    except QuantityError:
        raise ReportError("spec.resReserved.cpu is not a quantity") from None
    if not 0 <= wanted <= sum(machine.sizes):
        raise ReportError(f"spec.resReserved.cpu must be from 0 to {sum(machine.sizes)}")
    left = pack(machine, dict(enumerate(machine.sizes)), wanted)
    cores: defaultdict[tuple[int, int, int], list[int]] = defaultdict(list)
    for key, place in spec.cpu_detail.items():
        if left[place.numa]:
            cores[place.numa, place.socket, place.core].append(int(key))
    reserved = 0
    for (node, _, _), threads in sorted(cores.items(), key=lambda core: min(core[1])):
        for cpu in sorted(threads)[: left[node]]:
            reserved |= 1 << cpu
            left[node] -= 1
    return reserved
