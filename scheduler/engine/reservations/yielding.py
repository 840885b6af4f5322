"""Which groups may take over another group's reservation."""

import math
from typing import NamedTuple

from scheduler.engine.profile import Settings
from scheduler.engine.quota.quota import KEPT_FOR
from scheduler.engine.quota.shares import QueueShares
from scheduler.engine.reservations.reservations import Purpose, Reservation
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import UsageChanged
from scheduler.engine.state.work import RUNNING_JOBS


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


def terms_of(
    reservation: Reservation, cluster: Cluster, shares: QueueShares, settings: Settings
) -> Terms:
    owner, growth = reservation.group, reservation.plan.growth
    if reservation.purpose is Purpose.LATER_STAGE:
        return Terms(holding_less_than_share=owner.overdue)
    if reservation.purpose is not Purpose.STARVATION or owner.queue is None:
        return Terms()
    # A reservation for pods that do not exist keeps another queue below its share only for a time.
    for_missing_pods = any(name != RUNNING_JOBS for name in reservation.reserved.promised)
    if for_missing_pods and cluster.now < reservation.granted + KEPT_FOR:
        for_missing_pods = False
        cluster.timers.set(UsageChanged(), reservation.granted + KEPT_FOR)
    # With reclaim on, a gang that started on borrowed resources would only be evicted again.
    borrows = shares.borrows(
        [owner.queue], growth if settings.reclaim else dict.fromkeys(growth, 0)
    )
    return Terms(
        priority_in_own_queue=owner.priority if settings.priorities else math.inf,
        below_share=shares.borrows([owner.queue], dict.fromkeys(growth, 1)),
        holding_less_than_share=for_missing_pods,
        within_share_above=-math.inf if borrows else owner.queue.priority,
    )
