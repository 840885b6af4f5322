"""What a pending reason calls groups and pods. Its reader belongs to one namespace."""

from collections.abc import Sequence

from pyroclast.api.job import JOBS
from pyroclast.api.meta import split_key
from pyroclast.api.podgroup import PodGroup
from pyroclast.api.references import Ref
from scheduler.engine.state import gangs
from scheduler.engine.state.work import PodGroupInfo, PodInfo


def group_ref(group: PodGroupInfo, namespace: str) -> Ref:
    """Its Job, or else whatever its PodGroup was made for, or else that PodGroup."""
    if group.namespace != namespace:
        return Ref("Job", queue=group.queue.name if group.queue else "")
    return _owner(group.podgroup) or Ref("PodGroup", split_key(group.key)[1])


def pod_ref(member: PodInfo, namespace: str, node: str = "") -> Ref:
    """Its Job if it has one, or else the pod itself."""
    meta = member.pod.metadata
    if meta.namespace != namespace:
        queue = member.group.queue if member.group and not node else None
        return Ref("Pod", queue=queue.name if queue else "", node=node)
    if (owner := meta.controller) and JOBS.is_target_of(owner):
        return Ref("Job", owner.name, node=node)
    return Ref("Pod", meta.name, node=node)


def subject_of(member: PodInfo, batch: Sequence[PodInfo] = ()) -> str:
    """How a sentence about one pod of a batch begins. `It` is the pod's group."""
    if any(each.shape is not member.shape for each in batch):
        return f"A pod of task {member.role}" if member.role else f"Pod {member.pod.metadata.name}"
    return "Its next pod" if _has_started(member) else "It"


def pods_need(pods: Sequence[PodInfo], batch: Sequence[PodInfo] = ()) -> str:
    """As `It needs` or `Its 4 pods need`, for some or all of the pods of a batch."""
    if len(pods) == 1:
        return f"{subject_of(pods[0], batch)} needs"
    if len(pods) < len(batch):
        return f"{len(pods)} of its pods need"
    return f"Its {'next ' if _has_started(pods[0]) else ''}{len(pods)} pods need"


def _has_started(member: PodInfo) -> bool:
    return member.group is not None and (member.group.live > 0 or gangs.is_ready(member.group))


def _owner(podgroup: PodGroup | None) -> Ref | None:
    """The name of a PodGroup that a controller made ends in a UID, and tells a user nothing."""
    owner = podgroup.metadata.controller if podgroup else None
    return Ref(owner.kind, owner.name) if owner else None
