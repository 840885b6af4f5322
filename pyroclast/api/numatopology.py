"""Numatopology: a node's CPUs and its kubelet's policies, as Volcano's resource-exporter writes."""

from typing import Annotated

import msgspec

from pyroclast.api.meta import AGE, Column, Model, Object, Resource, doc

POD_POLICY = "volcano.sh/numa-topology-policy"
"""The pod annotation that a task's `topologyPolicy` becomes."""
WRITTEN_AT = "timestamp"
"""The annotation in which the exporter dates each update, in Unix seconds by the node's clock."""
CPU_MANAGER, TOPOLOGY_MANAGER = "CPUManagerPolicy", "TopologyManagerPolicy"


class NumaResource(Model):
    allocatable: Annotated[str, doc("For cpu, those that no container holds, as 0-3,8.")] = ""
    capacity: Annotated[int, doc("How many the node has in all.", format="int64")] = 0


class CpuPlace(Model):
    numa: Annotated[int, doc("Its NUMA node.", minimum=0, format="int64")] = 0
    socket: Annotated[int, doc("Its socket.", minimum=0, format="int64")] = 0
    core: Annotated[int, doc("Its core within the socket.", minimum=0, format="int64")] = 0


class ContainerAllocation(Model):
    name: Annotated[str, doc("The container's name.")] = ""
    allocations: Annotated[dict[str, str], doc("What it holds. For cpu, a set such as 2-5.")] = {}


class PodAllocation(Model):
    uid: Annotated[str, doc("The pod's UID, if the exporter knows it.")] = ""
    name: Annotated[str, doc("The pod's name, if the exporter knows it.")] = ""
    namespace: Annotated[str, doc("The namespace that goes with the name.")] = ""
    container_allocations: Annotated[
        list[ContainerAllocation], doc("Its containers that hold something.")
    ] = []


class NumatopologySpec(Model):
    policies: Annotated[
        dict[str, str], doc("Kubelet's CPUManagerPolicy and TopologyManagerPolicy.")
    ] = {}
    res_reserved: Annotated[dict[str, str], doc("What kubelet keeps for the system.")] = {}
    numares: Annotated[dict[str, NumaResource], doc("What is free, by resource.")] = {}
    cpu_detail: Annotated[dict[str, CpuPlace], doc("Where each CPU is, by its number.")] = {}
    pod_allocations: Annotated[list[PodAllocation], doc("Which pod holds which CPUs.")] = []


class Numatopology(Object):
    """The NUMA layout of the node of the same name, and which of its CPUs are free."""

    spec: Annotated[NumatopologySpec, doc("What the node's exporter last saw.")] = msgspec.field(
        default_factory=NumatopologySpec
    )


NUMATOPOLOGIES = Resource(
    "nodeinfo.volcano.sh/v1alpha1",
    "Numatopology",
    "numatopologies",
    Numatopology,
    namespaced=False,
    optional=True,
    short_names=("numatopo",),
    columns=(
        Column("CPU-MANAGER", "string", f".spec.policies.{CPU_MANAGER}"),
        Column("TOPOLOGY-MANAGER", "string", f".spec.policies.{TOPOLOGY_MANAGER}"),
        Column("FREE-CPUS", "string", ".spec.numares.cpu.allocatable", wide=True),
        AGE,
    ),
)
