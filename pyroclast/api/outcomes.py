"""How a Job's pod ended, kept in the Job's status from the pod's deletion until it is counted.

The webhook writes an entry in `status.controlledResources` before it lets a finished pod go. The
Job controller removes the entry in the write that counts it.
"""

import contextlib

import msgspec

from pyroclast.api import names
from pyroclast.api.job import JobStatus
from pyroclast.api.meta import ObjectMeta
from pyroclast.api.pod import ContainerState, ContainerStatus, Pod, PodStatus, StateDetail

KEY_PREFIX = "pyroclast.io/deleted-pod/"


def entry(pod: Pod) -> dict[str, str]:
    """The pod, cut down to what decides its outcome."""
    meta, status = pod.metadata, pod.status
    statuses = (*status.init_container_statuses, *status.container_statuses)
    ends = [
        StateDetail(exit_code=end.exit_code, finished_at=end.finished_at)
        for each in statuses
        if (end := each.state.terminated)
    ]
    disruption = pod.condition("DisruptionTarget")
    short = Pod(
        ObjectMeta(
            uid=meta.uid,
            annotations={names.RELEASED: ""} if names.RELEASED in meta.annotations else {},
        ),
        status=PodStatus(
            status.phase,
            status.reason,
            conditions=[msgspec.structs.replace(disruption, message="")] if disruption else [],
            container_statuses=[ContainerStatus(state=ContainerState(terminated=e)) for e in ends],
        ),
    )
    return {KEY_PREFIX + meta.name: msgspec.json.encode(short).decode()}


def deleted_pods(status: JobStatus) -> list[Pod]:
    """The pods of the entries. One that cannot be read is passed over."""
    pods = []
    for key, text in status.controlled_resources.items():
        if key.startswith(KEY_PREFIX):
            with contextlib.suppress(msgspec.DecodeError):
                pod = msgspec.json.decode(text, type=Pod)
                pod.metadata.name = key.removeprefix(KEY_PREFIX)
                pods.append(pod)
    return pods
