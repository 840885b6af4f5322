"""How a Job's pod ended, kept in the Job's status from the pod's deletion until it is counted.

The webhook writes an entry in `status.controlledResources` before it lets a finished pod go. The
Job controller removes the entry in the write that counts it.
"""

import contextlib

import msgspec
from msgspec.structs import replace

from pyroclast.api import names
from pyroclast.api.job import JobStatus
from pyroclast.api.meta import ObjectMeta
from pyroclast.api.pod import (
    Container,
    ContainerState,
    ContainerStatus,
    Pod,
    PodSpec,
    PodStatus,
    Resources,
    StateDetail,
)
from pyroclast.gpus.annotations import HAMI
from pyroclast.gpus.assigned import ASSIGNED
from pyroclast.gpus.gpu_share import INDEX

KEY_PREFIX = "pyroclast.io/deleted-pod/"
_DETAILED = 32 * 1024
"""While a Job's entries take fewer bytes than this, a new one has the details for its history."""


def entry(pod: Pod, status: JobStatus) -> dict[str, str]:
    """The pod, cut down to be added to `status`."""
    stored = status.controlled_resources
    taken = sum(len(text) for key, text in stored.items() if key.startswith(KEY_PREFIX))
    text = msgspec.json.encode(_detailed(pod))
    if taken + len(text) > _DETAILED:
        text = msgspec.json.encode(_bare(pod))
    return {KEY_PREFIX + pod.metadata.name: text.decode()}


def _detailed(pod: Pod) -> Pod:
    """What the Job's history reads of it."""
    meta, status = pod.metadata, pod.status
    kept = {
        key: meta.annotations[key]
        for key in (names.RELEASED, INDEX, *ASSIGNED)
        if key in meta.annotations
    }
    gpus = [
        count for each in pod.spec.containers if (count := each.resources.limits.get(HAMI.number))
    ]
    containers = [Container(resources=Resources(limits={HAMI.number: count})) for count in gpus]
    return Pod(
        ObjectMeta(uid=meta.uid, annotations=kept),
        PodSpec(node_name=pod.spec.node_name, containers=containers),
        PodStatus(
            status.phase,
            status.reason,
            status.message,
            start_time=status.start_time,
            conditions=list(filter(None, [pod.condition("DisruptionTarget")])),
            container_statuses=list(map(_ending, status.container_statuses)),
            init_container_statuses=list(map(_ending, status.init_container_statuses)),
        ),
    )


def _ending(each: ContainerStatus) -> ContainerStatus:
    state = ContainerState(terminated=each.state.terminated)
    return ContainerStatus(each.name, restart_count=each.restart_count, state=state)


def _bare(pod: Pod) -> Pod:
    """What decides its outcome."""
    meta, status = pod.metadata, pod.status
    statuses = (*status.init_container_statuses, *status.container_statuses)
    ends = [
        StateDetail(end.reason if end.exit_code else "", end.exit_code, finished_at=end.finished_at)
        for each in statuses
        if (end := each.state.terminated)
    ]
    disruption = pod.condition("DisruptionTarget")
    return Pod(
        ObjectMeta(
            uid=meta.uid,
            annotations={names.RELEASED: ""} if names.RELEASED in meta.annotations else {},
        ),
        status=PodStatus(
            status.phase,
            status.reason,
            conditions=[replace(disruption, message="")] if disruption else [],
            container_statuses=[ContainerStatus(state=ContainerState(terminated=e)) for e in ends],
        ),
    )


def deleted_pods(status: JobStatus) -> list[Pod]:
    """The pods of the entries. One that cannot be read is passed over."""
    pods = []
    for key, text in status.controlled_resources.items():
        if key.startswith(KEY_PREFIX):
            with contextlib.suppress(msgspec.DecodeError, RecursionError):
                pod = msgspec.json.decode(text, type=Pod)
                pod.metadata.name = key.removeprefix(KEY_PREFIX)
                pods.append(pod)
    return pods
