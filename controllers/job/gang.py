"""The PodGroup of a Job: how many pods must start together now, and what they request.

`minMember` counts only pods that can exist at the same time. Counting a task that waits on
`dependsOn`, a failed pod, or a finished pod that was deleted would keep the others pending for
ever. A succeeded pod still counts towards `minMember`, but not towards `minResources`, since the
next stage may need the resources that it freed.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Set

from msgspec.structs import replace

from controllers.groups import group_patch, new_group
from controllers.job.blueprint import Blueprint
from controllers.job.job_pods import FINISHED, JobPods
from controllers.job.lifecycle import gang_size
from controllers.job.record import Mark
from pyroclast.api import names
from pyroclast.api.job import JOBS, Job, Task
from pyroclast.api.meta import Json, LabelSelector
from pyroclast.api.podgroup import GroupPhase, PodGroup, PodGroupSpec, SubGroupPolicy
from pyroclast.api.quantity import Amounts, add_amounts, resource_list
from pyroclast.api.stages import FIRST_STAGE, LATER_STAGES

_STAGES = FIRST_STAGE, LATER_STAGES
_NOT_COPIED = ("kubectl.kubernetes.io/last-applied-configuration", *_STAGES)


class _Role:
    def __init__(self, task: Task, available: int) -> None:
        self.task = task
        self.available = available
        self.minimum = min(task.minimum, available)


def blocked_tasks(job_pods: JobPods) -> set[str]:
    """The tasks that have no pod yet and still wait for those that they depend on."""
    tasks = job_pods.job.spec.tasks
    waiting = [(t.name, t.depends_on) for t in tasks if t.depends_on and t.depends_on.name]
    if not waiting:
        return set()
    marks = job_pods.record.marks
    ready = Counter(slot.task for slot, mark in marks.items() if mark is Mark.SUCCEEDED)
    ready.update(
        slot.task
        for slot, pod in job_pods.live().items()
        if pod.status.phase == "Running" and all(c.ready for c in pod.status.container_statuses)
    )
    met = {task.name for task in tasks if ready[task.name] >= task.minimum}
    begun = {slot.task for slot in marks}
    return {
        name
        for name, needs in waiting
        if name not in begun
        and not (any if needs.iteration == "any" else all)(each in met for each in needs.name)
    }


def lacks_members(job_pods: JobPods) -> bool:
    """Whether a pod that should be running has no node, or does not exist."""
    blocked = blocked_tasks(job_pods)
    wanted = sum(task.replicas for task in job_pods.job.spec.tasks if task.name not in blocked)
    finished = sum(mark in FINISHED for mark in job_pods.record.marks.values())
    return finished + sum(bool(pod.spec.node_name) for pod in job_pods.live().values()) < wanted


def group_spec(
    job_pods: JobPods, blueprint: Blueprint, blocked: Set[str], priorities: Mapping[str, int]
) -> PodGroupSpec:
    job = job_pods.job
    lost: defaultdict[str, int] = defaultdict(int)
    done: defaultdict[str, int] = defaultdict(int)
    for slot, mark in job_pods.record.marks.items():
        if mark in FINISHED:
            counts = done if mark is Mark.SUCCEEDED and slot in job_pods.pods else lost
            counts[slot.task] += 1
    roles = [
        _Role(task, task.replicas - lost[task.name])
        for task in job.spec.tasks
        if task.name not in blocked
    ]
    awaited = {name for stage in blueprint.stages if stage.task in blocked for name in stage.beside}
    together = sum(role.minimum for role in roles if role.task.name in awaited)
    min_member = max(_min_member(job, roles), together)
    ranked = sorted(
        roles,
        key=lambda role: -priorities.get(blueprint.specs[role.task.name].priority_class_name, 0),
    )
    cost: Amounts = {}
    for name, count in _first_pods(ranked, min_member).items():
        if count > done[name]:
            add_amounts(cost, blueprint.usage[name], count - done[name])
    return PodGroupSpec(
        min_member=min_member,
        min_task_member={role.task.name: role.minimum for role in roles},
        queue=job.queue,
        priority_class_name=job.spec.priority_class_name,
        min_resources=resource_list(cost),
        network_topology=job.spec.network_topology,
        sub_group_policy=[policy for role in roles if (policy := _partitions(role.task))],
    )


def group_body(job: Job, blueprint: Blueprint, spec: PodGroupSpec) -> Json:
    meta = job.metadata
    annotations = {name: text for name, text in meta.annotations.items() if name not in _NOT_COPIED}
    metadata = {
        "name": job.group_name,
        "namespace": meta.namespace,
        "labels": meta.labels,
        "annotations": annotations | blueprint.group_annotations,
        "ownerReferences": [JOBS.owner_reference(job)],
    }
    return new_group(metadata, spec)


def group_change(
    group: PodGroup, blueprint: Blueprint, spec: PodGroupSpec, *, waiting: bool
) -> Json:
    """The merge patch for the PodGroup.

    A change to `minResources` alone is written only while pods are `waiting` to be scheduled.
    """
    meta, stored = group.metadata, group.spec
    same = (stored.min_member, stored.min_task_member) == (spec.min_member, spec.min_task_member)
    if same and not waiting:
        spec = replace(spec, min_resources=stored.min_resources)
    annotations = {name: text for name, text in meta.annotations.items() if name not in _STAGES}
    annotations |= blueprint.group_annotations
    if group.phase != GroupPhase.PENDING and FIRST_STAGE not in meta.annotations:
        annotations.pop(FIRST_STAGE, None)  # It is of no use once the pods exist.
    return group_patch(group, replace(spec, queue=stored.queue), annotations, meta.labels)


def _min_member(job: Job, roles: list[_Role]) -> int:
    size = gang_size(job)
    spare = max(0, size - sum(task.minimum for task in job.spec.tasks))
    if len(roles) < len(job.spec.tasks):
        size = min(size, spare + sum(role.task.minimum for role in roles))
    return min(size, sum(role.available for role in roles))


def _first_pods(ranked: list[_Role], wanted: int) -> dict[str, int]:
    """How many pods of each task make up `minMember`.

    Each task's own minimum comes first, if those all fit. The rest are taken in the order of
    `ranked`.
    """
    chosen = {role.task.name: role.minimum for role in ranked}
    if wanted < sum(chosen.values()):
        chosen = dict.fromkeys(chosen, 0)
    left = wanted - sum(chosen.values())
    for role in ranked:
        more = min(left, role.available - chosen[role.task.name])
        chosen[role.task.name] += more
        left -= more
    return chosen


def _partitions(task: Task) -> SubGroupPolicy | None:
    partitions = task.partition_policy
    if partitions is None:
        return None
    return SubGroupPolicy(
        name=task.name,
        label_selector=LabelSelector(match_labels={names.TASK_SPEC: task.name}),
        match_label_keys=[names.PARTITION_ID],
        sub_group_size=partitions.partition_size,
        min_sub_groups=partitions.min_partitions,
        network_topology=partitions.network_topology,
    )
