"""The nodes that gangs are about to use, which may look idle to an autoscaler."""

from collections.abc import Iterable, Iterator

import numpy as np

from scheduler.engine.autoscaling.growth import NEW_FOR, Growth
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodGroupInfo


def rows_of_starting_gangs(
    cluster: Cluster, reservations: Reservations, growth: Growth, groups: Iterable[PodGroupInfo]
) -> Iterator[int]:
    for reservation in reservations.every():
        yield from (placement.row for placement in reservation.plan.placements)
    oldest = cluster.now
    for group in groups:
        # Its `minResources` are kept on no particular node, as for Spark's executors.
        awaits_pods = group.live and group.posted.get("surplus") and not group.overdue
        if awaits_pods and group.podgroup:
            oldest = min(oldest, group.podgroup.metadata.created)
        if awaits_pods or (group.live and group.min_member > 1 and _is_starting(cluster, group)):
            yield from (member.row for member in group.placed.values())
    yield from np.flatnonzero(growth.new_nodes(after=oldest)).tolist()


def _is_starting(cluster: Cluster, group: PodGroupInfo) -> bool:
    """A pod that cannot start, as for a misspelt image, keeps its gang's nodes only for a while."""
    cluster.pacer.spend(0.002 * group.live)
    recent = [each for each in group.placed.values() if each.started > cluster.now - NEW_FOR]
    if recent and gangs.is_below_minimum(group) and group.waiting:
        return True
    return any(each.pod.status.phase == "Pending" and not each.leaving for each in recent)
