"""The cluster as the agent scheduler's engine sees it: one queue, and a PodGroup for each pod.

Those exist only in memory. The real Queues and PodGroups are hidden.
"""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from pyroclast.api import names
from pyroclast.api.meta import Object, ObjectMeta, OwnerReference, Resource
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import POD_GROUPS, GroupPhase, PodGroup, PodGroupSpec, PodGroupStatus
from pyroclast.api.queue import Queue, QueueState, QueueStatus

Change = tuple[Resource[Any], Object | None, Object | None]
QUEUE = Queue(ObjectMeta(name=names.DEFAULT_QUEUE), status=QueueStatus(state=QueueState.OPEN))


def as_seen(
    scheduler_names: tuple[str, ...],
    resource: Resource[Any],
    old: Object | None,
    new: Object | None,
) -> Iterator[Change]:
    pod = new or old
    if not (isinstance(pod, Pod) and pod.spec.scheduler_name in scheduler_names):
        if not isinstance(pod, Queue | PodGroup):
            yield resource, old, new
        return
    had_group, has_group = (isinstance(each, Pod) and not each.finished for each in (old, new))
    if has_group and not had_group:
        yield POD_GROUPS, None, _group_of(pod)
    yield resource, old, new and _in_its_group(pod)
    if had_group and not has_group:
        yield POD_GROUPS, _group_of(pod), None


def _group_name(pod: Pod) -> str:
    return f"pod-{pod.metadata.uid}"


def _in_its_group(pod: Pod) -> Pod:
    annotations = pod.metadata.annotations | {names.GROUP_NAME: _group_name(pod)}
    return replace(pod, metadata=replace(pod.metadata, annotations=annotations))


def _group_of(pod: Pod) -> PodGroup:
    meta = pod.metadata
    metadata = ObjectMeta(
        name=_group_name(pod),
        namespace=meta.namespace,
        uid=meta.uid,
        creation_timestamp=meta.creation_timestamp,
        owner_references=[OwnerReference("v1", "Pod", meta.name, meta.uid, controller=True)],
    )
    spec = PodGroupSpec(
        min_member=1, queue=QUEUE.key, priority_class_name=pod.spec.priority_class_name
    )
    return PodGroup(metadata, spec, PodGroupStatus(phase=GroupPhase.INQUEUE))
