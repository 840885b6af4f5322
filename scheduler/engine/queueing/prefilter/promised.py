"""What is left of the cluster beside other queues' guarantees and other groups' `minResources`."""

import numpy as np

from scheduler.arrays import Mask, Scores
from scheduler.engine.profile import Settings
from scheduler.engine.queueing.prefilter.selection import Selection
from scheduler.engine.quota.columns import QueueColumns
from scheduler.engine.state.cluster import Cluster


def leaves_what_is_promised(
    cluster: Cluster,
    settings: Settings,
    queues: QueueColumns,
    groups: Selection,
    resource: str,
    also_free: Scores,
) -> Mask:
    """`also_free` is what each group could take from reservations. `Quota` tests one in full."""
    nodes, need = cluster.nodes, groups.need(resource)
    free = cluster.free().get(resource, np.inf) + also_free
    if (cordoned := nodes.present & ~nodes.schedulable).any():  # a pod may tolerate that
        free += cluster.offered(cordoned, free=True).get(resource, 0)
    below_share = queues.share_left(resource, expecting=False).take(groups.queue) > 0
    kept = np.where(below_share, 0.0, cluster.queues.root.surplus.get(resource, 0))
    if resource in cluster.queues.guaranteed and not settings.reclaim:
        own, others = queues.unused_guarantees(resource)
        kept += np.where(need <= own.take(groups.queue), 0, others.take(groups.queue))
    leaves: Mask = (kept == 0) | (need <= np.maximum(free - kept, 0))
    return leaves
