"""What each group requests from its queue. The queues' shares are computed from this."""

from pyroclast.api.quantity import Amounts, add_amounts
from scheduler.engine.actions import stages
from scheduler.engine.quota.shares import QueueShares
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import is_requested
from scheduler.engine.state.work import RUNNING_JOBS, PodGroupInfo, excess, total


class Demand:
    def __init__(self, cluster: Cluster, shares: QueueShares) -> None:
        self._cluster = cluster
        self._shares = shares

    def update(self, group: PodGroupInfo, *, in_line: bool, set_aside: bool) -> None:
        """A group that waits for admission requests its `minResources` before it has pods."""
        least_charge = self._cluster.least_charge
        request: Amounts = {}
        if (in_line or group.waiting or group.later) and group.podgroup and not set_aside:
            for shape, count in group.waiting_shapes.items():
                add_amounts(request, least_charge(shape), count)
            if in_line:
                add_amounts(request, excess(group.minimum, request))
            for member in stages.stand_ins(group, group.waiting.values()):
                add_amounts(request, least_charge(member.shape))
        self._cluster.queues.post(group, "asking", request)
        # Placing pods only turns a request into a charge, which leaves the shares as they are.
        demand = excess(total((group.charge, request)) if request else group.charge, group.leaving)
        demand.pop(RUNNING_JOBS, None)
        if group.gpu_models is not None:
            demand = {name: value for name, value in demand.items() if is_requested(name)}
        if demand != group.demand:
            group.demand = demand
            self._shares.outdate()
