"""Which groups may take over another group's reservation."""

import math
from typing import NamedTuple

from scheduler.engine.profile import Settings
from scheduler.engine.quota.quota import KEPT_FOR
from scheduler.engine.quota.shares import QueueShares, committed
from scheduler.engine.reservations.reservations import Purpose, Reservation
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import UsageChanged
from scheduler.engine.state.queues import is_requested
from scheduler.engine.state.sizes import SMALL
from scheduler.engine.state.work import PodGroupInfo

_TURN_AFTER = 6 * 3600.0


class Terms(NamedTuple):
    """Who may take a reservation's resources. Gangs below `minMember` have their own rules."""

    priority_in_own_queue: float = math.inf
    """A group of the same queue whose priority is above this."""
    below_share: bool = False
    """A group of a queue that has less than its share, counting its expected groups."""
    holding_less_than_share: bool = False
    """The same, but not counting expected groups."""
    within_share_above: float = math.inf
    """A group that stays within its queue's share, if that queue's priority is above this."""


def is_due_a_turn(group: PodGroupInfo, cluster: Cluster, settings: Settings) -> bool:
    """Whether a gang of several nodes counts as within its queue's share, although it is not.

    A queue whose share is taken up by long jobs would otherwise start no gang until they end.
    """
    queue, need = group.queue, group.demand
    if queue is None or settings.reclaim:
        return False
    if cluster.now < max(group.waiting_since, queue.multi_node_start) + _TURN_AFTER:
        return False
    return cluster.sizes.in_nodes(need) > 1 and all(
        committed(queue, name) < share + need[name]
        for name, share in queue.deserved.items()
        if name in need
    )


def terms_of(
    reservation: Reservation, cluster: Cluster, shares: QueueShares, settings: Settings
) -> Terms:
    owner, growth = reservation.group, reservation.plan.growth
    if reservation.purpose is Purpose.LATER_STAGE:
        return Terms(holding_less_than_share=owner.overdue)
    if reservation.purpose is not Purpose.STARVATION or owner.queue is None:
        return Terms()
    in_own_queue = owner.priority if settings.priorities else math.inf
    if reservation.brief and cluster.sizes.in_nodes(growth) <= SMALL:
        # The queues' shares were compared a moment ago, when it was made.
        return Terms(in_own_queue, within_share_above=owner.queue.priority)
    # A reservation for pods that do not exist keeps another queue below its share only for a time.
    for_missing_pods = any(map(is_requested, reservation.reserved.promised))
    if for_missing_pods and cluster.now < reservation.granted + KEPT_FOR:
        for_missing_pods = False
        cluster.timers.set(UsageChanged(), reservation.granted + KEPT_FOR)
    has_a_turn = is_due_a_turn(owner, cluster, settings)
    # With reclaim on, a gang that started on borrowed resources would only be evicted again.
    borrows = not has_a_turn and shares.borrows(
        [owner.queue], growth if settings.reclaim else dict.fromkeys(growth, 0)
    )
    return Terms(
        priority_in_own_queue=in_own_queue,
        below_share=not has_a_turn and shares.borrows([owner.queue], dict.fromkeys(growth, 1)),
        holding_less_than_share=for_missing_pods,
        within_share_above=-math.inf if borrows else owner.queue.priority,
    )
