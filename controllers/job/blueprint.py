"""Everything that can be derived from a Job's spec alone. It is computed once for each
generation."""

import hashlib
import math
from collections import Counter
from typing import Any

import msgspec

from controllers.groups import passed_annotations, passed_labels
from controllers.job.blame import places_to_avoid
from controllers.job.draft import Draft
from controllers.job.job_pods import pod_name
from controllers.job.lifecycle import gang_size
from controllers.job.plugins import load_plugins
from controllers.job.policies import eviction_spreads
from controllers.job.problem import JobError
from controllers.job.record import Slot
from controllers.job.stages import first_stage, later_stages
from controllers.job.volumes import mount_claims
from pyroclast.api import names, submitter
from pyroclast.api.duration import DurationError, format_duration, parse_duration
from pyroclast.api.failed_on import FAILED_ON
from pyroclast.api.job import JOBS, Job, Task
from pyroclast.api.limits import MAX_REPLICAS
from pyroclast.api.meta import Json, ObjectMeta, parse
from pyroclast.api.numatopology import POD_POLICY
from pyroclast.api.pod import PodSpec, PodTemplate
from pyroclast.api.quantity import Amounts, QuantityError
from pyroclast.api.requests import container_request, quota_usage
from pyroclast.api.run_times import declared_run_time
from pyroclast.api.stages import FIRST_STAGE, LATER_STAGES, encode_stages
from pyroclast.kube import nesting

FORWARDING = "volcano.sh/job-forwarding"
_TEMPLATE_UID = "volcano.sh/template-uid"
_CARD_CHOICES = ("volcano.sh/vgpu-", "volcano.sh/gpu-", "nvidia.com/", "hami.io/")
_PLACING = (*_CARD_CHOICES, names.REVOCABLE_ZONE, names.PREEMPTABLE)
"""How the annotations begin that bear on where a pod may go."""
_INVALID = "InvalidJob"


def with_task_names(job: Job) -> Job:
    """The Job with the task names that admission would have given it."""
    if all(task.name for task in job.spec.tasks):
        return job
    replace = msgspec.structs.replace
    tasks = [replace(t, name=t.name or f"default{at}") for at, t in enumerate(job.spec.tasks)]
    return replace(job, spec=replace(job.spec, tasks=tasks))


class Blueprint:
    """Raises `JobError` for a Job that got past admission but cannot be run."""

    def __init__(self, job: Job) -> None:
        _check(job)
        self.plugins = load_plugins(job)
        self.specs: dict[str, PodSpec] = {}
        self.usage: dict[str, Amounts] = {}
        """What one pod of each task counts for in a quota."""
        self._tasks = {task.name: task for task in job.spec.tasks}
        self._given: dict[str, ObjectMeta] = {}
        """The metadata in each task's template."""
        asks = []
        for position, task in enumerate(job.spec.tasks):
            try:
                template = parse(task.template, PodTemplate)
                self.specs[task.name], self._given[task.name] = template.spec, template.metadata
                self.usage[task.name] = quota_usage(template.spec)
                asks.append(_asks(task, template, self.usage[task.name]))
            except (msgspec.ValidationError, QuantityError) as error:
                raise JobError(_INVALID, f"spec.tasks[{position}].template: {error}") from None
        self.group_annotations = {names.TEMPLATE_HASH: _digest([job.spec.network_topology, asks])}
        if seconds := declared_run_time(job.spec)[1]:
            self.group_annotations[names.RUNNING_ESTIMATE] = format_duration(math.ceil(seconds))
        if gang_size(job) < job.spec.total_replicas and eviction_spreads(job):
            self.group_annotations[names.ELASTIC] = "false"
        if job.spec.scheduler_name not in ("", names.SCHEDULER_NAME):
            self.group_annotations[names.GROUP_SCHEDULER] = job.spec.scheduler_name
        self.stages = later_stages(job, self.plugins, lambda task: self._template(job, task))
        if self.stages:
            self.group_annotations[LATER_STAGES] = encode_stages(self.stages)
        if first := first_stage(job, lambda task: self._template(job, task)):
            self.group_annotations[FIRST_STAGE] = first
        self.edition = ""
        """A version that changes whenever the Job's PVCs or plugin objects must; empty if it has
        none."""
        if job.spec.plugins or job.spec.volumes:
            self.edition = _digest([task.replicas for task in job.spec.tasks])[:8]

    def pod(self, job: Job, slot: Slot, group_name: str) -> Json:
        """The body that creates the pod of `slot`."""
        task = self._tasks[slot.task]
        template: Json = parse(task.template, dict[str, Any])
        metadata = _metadata(job, task, slot, template.get("metadata", {}))
        metadata["annotations"][names.GROUP_NAME] = group_name
        if places := places_to_avoid(job.status, slot):
            metadata["annotations"][FAILED_ON] = places
        draft = Draft(slot, metadata, template.get("spec", {}))
        if not draft.spec.get("schedulerName"):
            draft.spec["schedulerName"] = job.spec.scheduler_name or names.SCHEDULER_NAME
        if job.spec.priority_class_name and not draft.spec.get("priorityClassName"):
            draft.spec["priorityClassName"] = job.spec.priority_class_name
        try:
            mount_claims(job, draft)
            for plugin in self.plugins:
                plugin.shape(draft)
        except (AttributeError, TypeError):
            message = f"The template of task {task.name} has a malformed env, port or volume list"
            raise JobError(_INVALID, message) from None
        return {"metadata": draft.metadata, "spec": draft.spec}

    def _template(self, job: Job, task: Task) -> PodTemplate:
        """As much of the task's first pod as decides where it fits."""
        given = self._given[task.name]
        labels = _metadata(job, task, Slot(task.name, 0), {"labels": given.labels})["labels"]
        annotations = _placing_annotations(given)
        if policy := task.topology_policy or given.annotations.get(POD_POLICY):
            annotations[POD_POLICY] = policy
        metadata = ObjectMeta(labels=labels, annotations=annotations)
        return PodTemplate(metadata=metadata, spec=self.specs[task.name])


def _check(job: Job) -> None:
    spec = job.spec
    if not spec.tasks:
        raise JobError(_INVALID, "spec.tasks: a Job needs at least one task")
    if spec.total_replicas > MAX_REPLICAS:
        raise JobError(_INVALID, f"spec.tasks: a Job has at most {MAX_REPLICAS} replicas in all")
    for at, task in enumerate(spec.tasks):
        if nesting.too_deep(task.template):
            raise JobError(_INVALID, f"spec.tasks[{at}].template: {nesting.TOO_DEEP}")
    name, uses = Counter(task.name for task in spec.tasks).most_common(1)[0]
    if uses > 1:
        raise JobError(_INVALID, f"spec.tasks: more than one task is named {name}")
    lists = {f"spec.tasks[{at}]": task.policies for at, task in enumerate(spec.tasks)}
    for where, policies in (lists | {"spec": spec.policies}).items():
        for position, policy in enumerate(policies):
            try:
                parse_duration(policy.timeout or "0")
            except DurationError as error:
                raise JobError(_INVALID, f"{where}.policies[{position}].timeout: {error}") from None


def _asks(task: Task, template: PodTemplate, usage: Amounts) -> object:
    """What decides where a task's pods fit, without the names and commands that do not."""
    spec = template.spec
    return [
        [task.replicas, task.minimum, task.partition_policy, task.topology_policy],
        usage,
        [container_request(each.resources) for each in (*spec.init_containers, *spec.containers)],
        [port for each in spec.containers for port in each.ports if port.host_port],
        [spec.node_name, spec.node_selector, spec.affinity, spec.tolerations],
        spec.topology_spread_constraints,
        _placing_annotations(template.metadata),
    ]


def _placing_annotations(meta: ObjectMeta) -> dict[str, str]:
    return {name: text for name, text in meta.annotations.items() if name.startswith(_PLACING)}


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]


def _metadata(job: Job, task: Task, slot: Slot, given: Json) -> Json:
    meta = job.metadata
    both = {
        names.JOB_NAME: meta.name,
        names.TASK_SPEC: task.name,
        names.TASK_INDEX: str(slot.ordinal),
        names.QUEUE_NAME: job.queue,
    }
    if meta.annotations.get(FORWARDING) == "true":
        both[FORWARDING] = "true"
    labels = given.get("labels", {}) | passed_labels(meta) | both
    labels[names.JOB_NAMESPACE] = meta.namespace
    if (partitions := task.partition_policy) and partitions.partition_size > 0:
        labels[names.PARTITION_ID] = str(slot.ordinal // partitions.partition_size)
    annotations = given.get("annotations", {}) | passed_annotations(meta) | both
    # A pod created with this annotation would be replaced for ever.
    annotations.pop(names.RELEASED, None)
    annotations.pop(submitter.USER, None)
    if user := meta.annotations.get(submitter.USER):
        annotations[submitter.USER] = user  # for limits, in case the pod outlives its PodGroup
    annotations[names.JOB_VERSION] = str(job.status.version)
    annotations[names.JOB_RETRY_COUNT] = str(job.status.retry_count)
    annotations[_TEMPLATE_UID] = f"{meta.name}-{task.name}"
    if task.topology_policy:
        annotations[POD_POLICY] = task.topology_policy
    return {
        "name": pod_name(job, slot),
        "namespace": meta.namespace,
        "labels": labels,
        "annotations": annotations,
        "ownerReferences": [JOBS.owner_reference(job)],
    }
