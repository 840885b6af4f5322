"""Giving way to more deserving groups that were just admitted."""

import numpy as np

from scheduler.arrays import Mask
from scheduler.engine.queueing.prefilter.selection import Selection
from scheduler.engine.quota.columns import QueueColumns
from scheduler.engine.quota.expected import ExpectedGroups
from scheduler.engine.quota.shares import QueueShares
from scheduler.engine.state.cluster import Cluster


def must_yield(
    cluster: Cluster,
    expected: ExpectedGroups,
    shares: QueueShares,
    queues: QueueColumns,
    groups: Selection,
) -> Mask:
    """The groups that are sure to give way to other queues' expected groups."""
    free = cluster.free()
    names = [name for name in groups.resources if name in free]
    # What goes first, by resource, by whether the group would borrow, and by its queue.
    ahead = np.zeros((len(names), 2, len(queues.queues)))
    shared_by_all = set(names)
    for queue in expected.by_queue:
        shared = [name for name in names if queue and name in queue.deserved]
        if queue is None or shares.over_share(queue, shared):
            continue
        shared_by_all.intersection_update(shared)
        senior = np.stack([queues.priority < queue.priority] * 2)
        senior[1] |= expected.has_share_left(queue)
        senior[:, queues.number(queue)] = False
        for at, name in enumerate(names):
            ahead[at] += senior * float(queue.expected.get(name, 0))
    crowded = np.zeros(len(groups.rows), np.bool_)
    if not ahead.any():
        return crowded
    needs_a_shared_resource = crowded.copy()
    which = ~groups.within_own_share * len(queues.queues) + groups.queue
    for at, name in enumerate(names):
        need = groups.need(name)
        left = np.where(ahead[at] > 0, np.maximum(free[name] - ahead[at], 0), np.inf)
        crowded |= need > left.ravel()[which]
        if name in shared_by_all:
            needs_a_shared_resource |= need > 0
    return crowded & needs_a_shared_resource
