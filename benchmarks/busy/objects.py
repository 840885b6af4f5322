"""The typed objects that a Job's controller and kubelet would store for a gang."""

from itertools import count

from msgspec.structs import replace

from benchmarks.busy import bodies
from benchmarks.busy.layout import Placement
from benchmarks.busy.workload import Gang, Scenario
from pyroclast.api import names, submitter
from pyroclast.api.job import JOBS
from pyroclast.api.meta import ObjectMeta, OwnerReference, moment, parse
from pyroclast.api.pod import Pod, PodSpec, PodTemplate
from pyroclast.api.podgroup import (
    GroupCondition,
    GroupPhase,
    NetworkTopology,
    PodGroup,
    PodGroupSpec,
    PodGroupStatus,
    Verdict,
)
from pyroclast.api.quantity import resource_list
from pyroclast.api.requests import quota_usage
from pyroclast.api.stages import FIRST_STAGE, Stage, encode_stages
from pyroclast.gpus.annotations import VOLCANO
from sandbox.nodes import builder

_ADMITTED = GroupCondition(Verdict.ADMITTED, "True")
_SCHEDULED = GroupCondition(Verdict.SCHEDULED, "True")
INQUEUE = PodGroupStatus(GroupPhase.INQUEUE, [_ADMITTED])
RUNNING = PodGroupStatus(GroupPhase.RUNNING, [_ADMITTED, _SCHEDULED])

_ACKNOWLEDGED = {VOLCANO.to_allocate: "", f"{VOLCANO.prefix}bind-phase": "success"}
_uids = count()


def metadata(name: str, created: float) -> ObjectMeta:
    uid = f"pod-or-group-{next(_uids)}"
    return ObjectMeta(name, namespace="default", uid=uid, creation_timestamp=moment(created))


def pod_spec(gang: Gang, scenario: Scenario) -> PodSpec:
    return parse(bodies.template(gang, scenario)["spec"], PodSpec)


def priority_class(priority: int) -> str:
    return f"priority-{priority}"


def pod_group(gang: Gang, spec: PodSpec, scenario: Scenario, created: float) -> PodGroup:
    meta = metadata(gang.name, created)
    shape = f"{gang.gpus}-{gang.gpu_memory}-{gang.cpus_per_gpu}"
    # An anti-affinity term or a shared claim names its own Job, so no two such templates are equal.
    unique = scenario.anti_affinity or len(spec.resource_claims) > 1
    meta.annotations = {names.TEMPLATE_HASH: gang.name if unique else shape}
    if gang.user:
        meta.annotations[submitter.USER] = gang.user
    if scenario.run_times:
        meta.annotations[names.RUNNING_ESTIMATE] = f"{2 * gang.run_time + 60:.0f}s"
    if scenario.exact_run_times:
        meta.annotations[names.RUNNING_ESTIMATE] = f"{gang.run_time:.3f}s"
    stage = Stage("main", gang.pods, PodTemplate(spec=spec))
    meta.annotations[FIRST_STAGE] = encode_stages([stage])
    usage = {name: gang.pods * amount for name, amount in quota_usage(spec).items()}
    wanted = PodGroupSpec(
        min_member=gang.pods,
        queue=gang.queue,
        priority_class_name=priority_class(gang.priority) if scenario.eviction else "",
        min_resources=resource_list(usage),
        network_topology=NetworkTopology("hard", 1) if scenario.topology else None,
    )
    return PodGroup(meta, wanted)


def pod(job: str, name: str, spec: PodSpec, created: float) -> Pod:
    meta = metadata(name, created)
    meta.labels = {names.JOB_NAME: job}
    meta.annotations = {names.GROUP_NAME: job, names.TASK_SPEC: "main"}
    meta.owner_references = [OwnerReference(JOBS.api_version, JOBS.kind, job, job, controller=True)]
    return Pod(meta, spec)


def assignment(gang: Gang, placement: Placement) -> dict[str, str]:
    """The annotation with which a scheduler would have given a pod these slices."""
    ids = (builder.card_id(bodies.node_name(placement.node), at) for at in placement.gpus)
    return {names.VGPU_ASSIGNED: "".join(f"{each},NVIDIA,{gang.gpu_memory},0:" for each in ids)}


def started(pending: Pod, node: str, annotations: dict[str, str], now: float) -> Pod:
    """The pod once it is bound, its device plugin has answered, and it runs."""
    annotations = pending.metadata.annotations | annotations
    if names.VGPU_ASSIGNED in annotations:
        annotations |= _ACKNOWLEDGED
    return Pod(
        replace(pending.metadata, annotations=annotations),
        replace(pending.spec, node_name=node),
        replace(pending.status, phase="Running", start_time=moment(now)),
    )


def succeeded(running: Pod) -> Pod:
    return replace(running, status=replace(running.status, phase="Succeeded"))


def terminating(running: Pod, until: float) -> Pod:
    return replace(running, metadata=replace(running.metadata, deletion_timestamp=moment(until)))
