"""What each event leads to, besides waking the unschedulable groups that it can help."""

from dataclasses import dataclass

from scheduler.engine.actions.allocate import Allocate
from scheduler.engine.actions.consolidate.action import Consolidate
from scheduler.engine.actions.preempt import Preempt
from scheduler.engine.actions.starvation.wiring import Starvation
from scheduler.engine.autoscaling.review import Autoscaling
from scheduler.engine.binding.binder import Binder
from scheduler.engine.binding.repair import Repair
from scheduler.engine.commit import Commit
from scheduler.engine.explain.pending_reasons import PendingReasons
from scheduler.engine.ingest.objects import Ingest
from scheduler.engine.quota.expected import ExpectedGroups
from scheduler.engine.quota.guarantees import Guarantees
from scheduler.engine.quota.shares import QueueShares
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.results import Error
from scheduler.engine.state import events
from scheduler.engine.state.cluster import Cluster


@dataclass
class Handlers:
    cluster: Cluster
    ingest: Ingest
    shares: QueueShares
    guarantees: Guarantees
    expected: ExpectedGroups
    reservations: Reservations
    allocate: Allocate
    preempt: Preempt
    starvation: Starvation
    binder: Binder
    repair: Repair
    reasons: PendingReasons
    commit: Commit
    consolidate: Consolidate
    autoscaling: Autoscaling

    def __call__(self, event: events.Event) -> None:
        self.consolidate.note(event)
        if isinstance(event, events.GroupEvent):
            try:
                self._group_event(event)
            except Exception as error:
                self.cluster.report(event.group, error)
        elif isinstance(event, events.ClusterEvent):
            self._cluster_event(event)
        else:
            self._pod_follow_up(event)

    def _group_event(self, event: events.GroupEvent) -> None:
        group = event.group
        match event:
            case events.PlacedPodChanged():
                self.commit.placed_pod_changed(group)
            case events.GroupChanged():
                self.commit.group_changed(group)
            case events.GroupOutdated():
                self.ingest.groups.read_again(group)
            case events.GroupFailed() if error := group.error:
                group.error = None
                self.commit(group, Error(error))
            case events.ApprovalDue():
                self.binder.held.ask_again(group)
            case events.ReasonDue():
                self.reasons.due[group] = None
            case events.ReservationChanged():
                self.reasons.cluster_changed(urgent=False)
                if group.failure:
                    self.reasons.schedule(group)
                    self.starvation.groups.update(group)
            case events.ReservationExpiring():
                self.reservations.expire(group)
            case events.Starving():
                self.starvation.groups.update(group)
            case events.PodsOverdue():
                self.expected.time_out(group)

    def _cluster_event(self, event: events.ClusterEvent) -> None:
        self.reservations.refresh()  # before any group can take what an awaited pod has freed
        self.preempt.forget_failures()
        self.autoscaling.note(event)
        if isinstance(event, events.UsageChanged | events.SharesChanged):
            return
        self.reasons.cluster_changed(urgent=isinstance(event, _CHANGES_REASONS))
        if not isinstance(event, events.PodsMoved | events.LineMoved):
            self.allocate.forget_failures()
            self.starvation.groups.cluster_changed()
        if isinstance(event, events.NodeChanged | events.QueuesChanged | events.PluginChanged):
            self.shares.outdate()
        if self.commit.gates and isinstance(event, events.QuotaFreed | events.QueuesChanged):
            self.commit.gates.quota_freed()
        if isinstance(event, events.PluginChanged):
            self.guarantees.plugin_changed()
        if isinstance(event, events.NodeChanged) and event.more_usable:
            self.starvation.freed.node_freed(event.row)

    def _pod_follow_up(self, event: events.Event) -> None:
        match event:
            case events.PodEnded():
                self.starvation.freed.pod_ended(event)
            case events.BindsDue(node):
                self.binder.advance(node)
            case events.BindCancelled(member):
                if member.group and member.group.placing_again:
                    self.reservations.displace_awaiting(member)
                self.ingest.pods.unplace(member)
            case events.BindFailed(member, why):
                self.ingest.bind_failed(member.uid, why, refused=False)
            case events.PodOutdated(uid):
                self.ingest.devices.read_pod_again(uid)
            case events.DevicesDue():
                self.ingest.devices.work()
            case events.PodStuck(member, why):
                self.repair.replace(member, why)
            case _:
                self._follow_up(event)

    def _follow_up(self, event: events.Event) -> None:
        match event:
            case events.NodeBackoffOver(node):
                self.ingest.nodes.end_back_off(node)
            case events.MaintenanceDue(node):
                self.ingest.read_node_again(node)
            case events.VerdictChanged(node, more_usable):
                self.ingest.read_node_again(node, more_usable=more_usable)
            case events.CallbackDue(callback):
                self.cluster.tell(callback)
            case events.StarvationReviewDue():
                self.starvation.review.due = True
            case events.ReasonReviewDue():
                self.reasons.review_due = True
            case events.SharesDue():
                self.shares.outdate()


_CHANGES_REASONS = (events.NodeChanged, events.PluginChanged)
"""After these, a group that could never fit may be able to, or the other way round."""
