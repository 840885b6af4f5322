"""What stands in an unschedulable group's way now, found without another scheduling attempt.

A group that its queue's limit refused is not tried again when quota is freed, unless its pods
would also fit. Its reason must change all the same, or no autoscaler would add nodes for it.
"""

from dataclasses import dataclass

from pyroclast.api.waits import Cause
from scheduler.engine.actions.allocate import Allocate
from scheduler.engine.actions.enqueue import Enqueue
from scheduler.engine.actions.oversized import Oversized
from scheduler.engine.actions.takeover import Takeover
from scheduler.engine.placement.placer import Placer
from scheduler.engine.queueing.unschedulable import Unschedulable
from scheduler.engine.queueing.waiting import WaitingLines
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import NO_NODES, SHORT_OF_QUOTA, Failure, PodGroupInfo


@dataclass
class Recheck:
    cluster: Cluster
    placer: Placer
    quota: Quota
    reservations: Reservations
    lines: WaitingLines
    unschedulable: Unschedulable
    takeover: Takeover
    enqueue: Enqueue
    allocate: Allocate
    oversized: Oversized

    def __call__(self, group: PodGroupInfo) -> Failure | None:
        """The group's failure as it would be now; None if that is unknown or unchanged."""
        old = group.failure
        if old is None or group not in self.unschedulable:
            return None
        if group in self.lines.pending:
            new = self.enqueue.refusal(group)
            new = new and self.oversized.instead_of(group, new)
        elif old.batch and (
            old.lacks_resources or old.refusal.cause in (Cause.IN_LINE, Cause.USER_LIMIT)
        ):
            new = self._placement_refusal(group, old)
        else:
            return None
        return new if new and new.refusal != old.refusal else None

    def _placement_refusal(self, group: PodGroupInfo, old: Failure) -> Failure | None:
        batch, growth = old.batch, self.quota.growth(group, old.batch)
        in_line = self.enqueue.behind_in_fifo(group, placing=True)
        if failure := in_line or self.allocate.must_yield(group, growth):
            return failure._replace(batch=batch)
        own = self.takeover.own(group, batch)
        with self.cluster.trial():
            for reservation in own:
                self.reservations.lift(reservation)
            if refusal := self.quota.refusal(group, batch, growth):
                return Failure(refusal, batch)
            # The count of free slots leaves out what is reserved for the group itself.
            lacks_nodes = self.unschedulable.lacks_slots(group) and not (
                own and self.placer.could_fit(batch, None)
            )
            by_a_limit = old.refusal.cause in (*SHORT_OF_QUOTA, Cause.USER_LIMIT)
            if not lacks_nodes and (by_a_limit or self.placer.gpu_budgets.in_the_way(group, batch)):
                # Some limits show only once the pods are on nodes.
                before = group.charge
                with self.cluster.trial():
                    lacks_nodes = not self.placer.place_on_any_gpus(group, batch)
                    refusal = None if lacks_nodes else self.quota.overdrawn(group, batch, before)
                if refusal and self.allocate.other_devices.concerns(refusal):
                    refusal = self.allocate.other_devices.place(group, batch, refusal)
                if refusal:
                    return Failure(refusal, batch)
        return Failure(NO_NODES, batch) if lacks_nodes else None
