"""For a failed scheduling attempt: which changes can cure it, and what the group needs at least."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pyroclast.api.waits import Cause
from pyroclast.api.wording import is_whole_gpus
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import (
    ACCOUNT_LIMITS,
    NO_NODES,
    Change,
    Failure,
    PodGroupInfo,
    PodInfo,
)

ANY_CHANGE = ~Change.NONE
_NO_NODES = Change.RESOURCES | Change.NODES | Change.PLUGINS
_ANYWHERE = Change.PODS | Change.QUOTA
"""Between them these follow every pod and reservation, on whichever node it is."""
CLUSTER_FULL = _ANYWHERE | Change.NODES | Change.LINE | Change.PLUGINS
"""What can help a group that is not admitted because too little of the cluster is free."""
YIELDING = _ANYWHERE | Change.NODES | Change.SHARES | Change.USAGE
"""What can help a group that gives way to others whose pods are about to appear."""
TAKING = _NO_NODES | Change.USAGE | Change.SHARES
"""What can help a group that may evict or use a reservation, whatever its refusal was."""
_CURED_BY = {
    Cause.QUEUE_LIMIT: Change.QUOTA,
    Cause.GPU_QUOTA: Change.QUOTA | Change.NODES,
    Cause.USER_LIMIT: Change.QUOTA | Change.NODES,
    Cause.OVER_GPU_QUOTA: Change.NODES,
    Cause.OVER_USER_LIMIT: Change.NODES,
    Cause.NAMESPACE_QUOTA: Change.NAMESPACE_QUOTA,
    Cause.PROMISED: _ANYWHERE | Change.NODES | Change.SHARES,
    Cause.NEVER_FITS: Change.NODES | Change.PLUGINS,
}
"""The other causes end only when the group itself or its queue changes, or at a deadline."""


class Requirement(NamedTuple):
    """Pods without which the group cannot be placed."""

    shape: Shape | None
    """None if no shape is sure to be needed."""
    pods: Sequence[PodInfo] = ()
    """Those that have that shape."""
    batch: Sequence[PodInfo] = ()
    """Those of every shape."""
    exact: bool = False
    """Whether it tried to place nothing else."""


def requirement(group: PodGroupInfo, batch: Sequence[PodInfo], *, ready: bool) -> Requirement:
    """Of several shapes, the one with the most pods. `ready` is whether its minimum runs."""
    real = [member for member in batch if not member.stand_in]
    alike = len(group.waiting_shapes) == 1
    if not real or not (alike or (len(real) == len(group.waiting) and not ready)):
        return Requirement(None)
    exact = alike and len(real) == len(batch) and not (ready and group.later)
    if ready:
        return Requirement(real[0].shape, real[:1], real[:1], exact)
    by_shape: defaultdict[Shape, list[PodInfo]] = defaultdict(list)
    for member in real:
        by_shape[member.shape].append(member)
    shape = max(by_shape, key=lambda each: len(by_shape[each]))
    return Requirement(shape, by_shape[shape], real, exact)


def cures(
    cluster: Cluster, profile: Profile, placer: Placer, failure: Failure, *, exact: bool
) -> Change:
    """`exact` is whether only the nodes that suit one shape are of any use to the group."""
    refusal, batch, stated = failure
    if stated is not None:
        return stated
    if refusal is NO_NODES:
        changes = _NO_NODES if exact else _NO_NODES | _ANYWHERE
        if len(profile.arrangers) > 1:
            return ANY_CHANGE  # there is no telling what another package's arranger depends on
    elif batch and profile.limits:
        return ANY_CHANGE  # the refusal may be a plugin's
    else:
        changes = _CURED_BY.get(refusal.cause, Change.NONE)
    if refusal.cause in (Cause.QUEUE_LIMIT, Cause.OVER_CAPABILITY):
        if profile.settings.strict_shares or any(cluster.queues.root.surplus.values()):
            changes |= Change.SHARES
        if any(member.shape.devices for member in batch):
            changes |= _NO_NODES | Change.QUOTA  # the charge depends on which devices it gets
        if not exact and batch:
            changes |= _NO_NODES | _ANYWHERE | Change.USAGE  # other pods may have met other limits
    elif refusal.cause in ACCOUNT_LIMITS:
        # Quota of another model or queue would do as well, and so would other free GPUs.
        changes |= _NO_NODES if batch and is_whole_gpus(refusal.resource) else Change.NONE
        changes |= _NO_NODES | _ANYWHERE | Change.USAGE if batch and not exact else Change.NONE
    if changes and any(map(placer.has_pod_rules, batch)):
        changes |= Change.PODS
    return changes


def for_special(*, exact: bool) -> Change:
    """What can help a group that may get a reservation, and so is tried even if it cannot fit."""
    return TAKING if exact else TAKING | _ANYWHERE
