"""Whether those who made a group's pods will make more, though all that exist have finished."""

from collections.abc import Iterable
from typing import Any

from controllers.workload.owners import BATCH_JOBS, OWNER_KINDS, Owner
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Object, OwnerReference, Resource
from pyroclast.api.pod import Pod
from pyroclast.api.podgroup import PodGroup

_NEVER_DONE: tuple[Resource[Any], ...] = (
    *(kind for kind in OWNER_KINDS if kind is not BATCH_JOBS),
    Resource("v1", "ReplicationController", "replicationcontrollers", Owner),
    JOBS,
)
"""Services replace their pods for ever, and a Volcano Job deletes its group when it ends."""


def makers(group: PodGroup, pods: Iterable[Pod]) -> list[OwnerReference]:
    members: list[Object] = [group, *pods]
    found = (each.metadata.controller for each in members)
    return list({owner.uid: owner for owner in found if owner}.values())


def never_done(maker: OwnerReference) -> bool:
    return any(kind.is_target_of(maker) for kind in _NEVER_DONE)
