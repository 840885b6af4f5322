"""What each group requests from its queue. The queues' shares are computed from this."""

from pyroclast.api.quantity import Amounts, add_amounts
from pyroclast.api.wording import WHOLE_GPUS
from scheduler.engine.actions import stages
from scheduler.engine.quota.shares import QueueShares
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import SharesDue
from scheduler.engine.state.queues import is_requested
from scheduler.engine.state.work import RUNNING_JOBS, PodGroupInfo, excess, total

_GATHERED_FOR = 1.0
"""Thousands of groups may reach or leave their users' limits at once, and dividing is slow."""


class Demand:
    def __init__(self, cluster: Cluster, shares: QueueShares) -> None:
        self._cluster = cluster
        self._shares = shares
        self._set_aside: set[PodGroupInfo] = set()

    def update(self, group: PodGroupInfo, *, in_line: bool, set_aside: bool) -> None:
        """A group that waits for admission requests its `minResources` before it has pods.

        One that is `set_aside`, as at its user's limit, requests nothing.
        """
        least_charge = self._cluster.least_charge
        request: Amounts = {}
        wants = (in_line or group.waiting or group.later) and not (group.hopeless or set_aside)
        if wants and group.podgroup:
            for shape, count in group.waiting_shapes.items():
                add_amounts(request, least_charge(shape), count)
            for kind, choosing in self._cluster.choosing.items():
                for shape in (each for each in group.waiting_shapes if kind in each.devices):
                    shared = choosing.least_shared_charge(shape.devices[kind])
                    add_amounts(request, excess(shared, request))
            if in_line:
                add_amounts(request, excess(group.minimum, request))
            for member in stages.stand_ins(group, group.waiting.values()):
                add_amounts(request, least_charge(member.shape))
        self._cluster.queues.post(group, "asking", request)
        # Placing pods only turns a request into a charge, which leaves the shares as they are.
        demand = excess(total((group.charge, request)) if request else group.charge, group.leaving)
        demand.pop(RUNNING_JOBS, None)
        if WHOLE_GPUS in demand or group.gpu_models is not None:
            demand = {name: value for name, value in demand.items() if is_requested(name)}
        if turned := set_aside != (group in self._set_aside):
            self._set_aside ^= {group}
        if demand != group.demand:
            group.demand = demand
            if turned and not group.placed:
                self._cluster.timers.set(SharesDue(), self._cluster.now + _GATHERED_FOR)
            else:
                self._shares.outdate()
