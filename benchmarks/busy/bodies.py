"""The nodes and pod templates of a scenario, as they would be sent to an API server."""

from benchmarks import work
from benchmarks.busy import limits
from benchmarks.busy.workload import GPU_MEMORY, GPUS_PER_NODE, Gang, Scenario
from pyroclast.api import names
from pyroclast.api.gpu_models import PRODUCT_LABEL
from pyroclast.api.meta import Json
from sandbox.nodes import builder

_WHOLE_GPU = "nvidia.com/gpu"


def node_name(index: int) -> str:
    return f"node-{index}"


def node(index: int, scenario: Scenario) -> Json:
    """Its GPUs run out before its CPUs, its memory or its slots for slices do."""
    return builder.node(
        node_name(index),
        cpu=128,
        memory="1Ti",
        cards=GPUS_PER_NODE if scenario.vgpu else 0,
        card_memory=GPU_MEMORY,
        card_slots=16,
        labels={PRODUCT_LABEL: limits.model_of(index)} if scenario.limits else {},
        resources={} if scenario.vgpu or scenario.claims else {_WHOLE_GPU: GPUS_PER_NODE},
    )


def template(gang: Gang, scenario: Scenario) -> Json:
    cpu_milli = int(1000 * gang.cpus_per_gpu * gang.pod_gpus)
    host = {"cpu": f"{cpu_milli}m", "memory": f"{4 * cpu_milli}Mi"}
    slices = {names.VGPU_NUMBER: gang.gpus, names.VGPU_MEMORY: gang.gpu_memory}
    whole = {} if scenario.claims else {_WHOLE_GPU: gang.gpus}
    body = work.template({**host, **(slices if scenario.vgpu else whole)})
    if scenario.anti_affinity:
        term = {
            "labelSelector": {"matchLabels": {names.JOB_NAME: gang.name}},
            "topologyKey": "kubernetes.io/hostname",
        }
        required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
        body["spec"]["affinity"] = {"podAntiAffinity": required}
    return body
