"""Takes in pods, and keeps each node's used resources in step with them."""

from collections.abc import Callable

from msgspec.structs import replace

from pyroclast.api import names, queue_gate
from pyroclast.api.failed_on import FAILED_ON, decode_places
from pyroclast.api.pod import Pod
from scheduler.engine.binding.binder import Binder
from scheduler.engine.binding.repair import Repair
from scheduler.engine.decisions import Bind, Decision
from scheduler.engine.ingest.bound_devices import BoundDevices
from scheduler.engine.ingest.groups import GroupHandler
from scheduler.engine.ingest.nodes import NodeHandler
from scheduler.engine.ingest.recorded import RecordedPods
from scheduler.engine.profile import Profile
from scheduler.engine.quota.shares import QueueShares
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import (
    GroupChanged,
    PlacedPodChanged,
    PodEnded,
    PodsMoved,
    QuotaFreed,
    ResourcesFreed,
    UsageChanged,
)
from scheduler.engine.state.shapes import Shape, Shapes
from scheduler.engine.state.work import NOWHERE, PodGroupInfo, PodInfo


class PodHandler:
    def __init__(
        self,
        cluster: Cluster,
        profile: Profile,
        shapes: Shapes,
        shares: QueueShares,
        reservations: Reservations,
        binder: Binder,
        repair: Repair,
        nodes: NodeHandler,
        groups: GroupHandler,
        scheduler_names: tuple[str, ...],
        decide: Callable[[Decision], None],
    ) -> None:
        self._cluster = cluster
        self._profile = profile
        self._shapes = shapes
        self._shares = shares
        self._reservations = reservations
        self._binder = binder
        self._repair = repair
        self._nodes = nodes
        self._groups = groups
        self._names = scheduler_names
        self._devices = BoundDevices(cluster, decide)
        self._recorded = RecordedPods(cluster)
        self._gone: set[str] = set()
        """The pods that have been deleted, but whose devices have yet to be freed."""

    def changed(self, pod: Pod, *, gone: bool) -> None:
        member = self._cluster.members.get(pod.metadata.uid)
        if member and gone and member.row != NOWHERE and self._keep_until_released(member):
            self._gone.add(member.uid)
            return
        regrouped = member and (member.group.key if member.group else None) != pod.group_key
        if member and (gone or regrouped or member.uid in self._gone):
            self._remove(member)
            member = None
        if not gone:
            self._update(member or self._add(pod), pod)

    def unplace(self, member: PodInfo) -> None:
        """Take back a placement whose bind did not happen."""
        if member.row != NOWHERE and not member.bound:
            self._binder.forget(member)
            self._vacate(member)
            member.sent = member.leaving = False
            self._update(member, member.pod)

    def read_again(self, member: PodInfo) -> None:
        """What the pod asks for, or what it holds, may have changed although the pod has not."""
        group, shape = member.group, self._shapes.of(member.pod)
        if member.uid in self._gone or member.pod.finished:
            self.changed(member.pod, gone=member.uid in self._gone)
        elif not (shape.devices or member.shape.devices):
            return
        elif member.row == NOWHERE:
            if group and shape is not member.shape:
                group.remove_waiting(member)
                self._reservations.displace(self._reservations.by_group.get(group))
            member.shape = shape
            for kind in shape.devices:
                kind.note_pod(member)
            self._update(member, member.pod)
        elif member.bound:
            self._read_bound_again(member, shape)
        else:
            self._cluster.charge_for_shared(member)
            self._binder.observe(member)

    def _read_bound_again(self, member: PodInfo, shape: Shape) -> None:
        cluster, row = self._cluster, member.row
        before = member.shape, member.devices(), member.charge
        cluster.remove(member)
        self._devices.end_suspensions(member, row)
        member.shape = shape
        cluster.place(member, row, self._devices.read(member, row))
        self._recorded.follow(member)
        if before != (shape, member.devices(), member.charge):
            self._reservations.displace_awaiting(member)
            self._announce_freed(member, row)

    def assume(self, bind: Bind) -> None:
        """Count a pod on its node as if its bind had landed."""
        member = self._cluster.members.get(bind.pod.metadata.uid)
        if member and not member.bound:
            pod = member.pod
            metadata = replace(
                pod.metadata, annotations=pod.metadata.annotations | bind.annotations
            )
            bound = replace(pod, metadata=metadata, spec=replace(pod.spec, node_name=bind.node))
            self.changed(bound, gone=False)
            member.pod, member.sent = pod, True

    def _add(self, pod: Pod) -> PodInfo:
        uid = pod.metadata.uid
        member = self._cluster.members[uid] = PodInfo(uid, pod, self._shapes.of(pod))
        member.ours = pod.spec.scheduler_name in self._names
        if places := pod.metadata.annotations.get(FAILED_ON):
            member.failed_on = decode_places(places)
        for kind in member.shape.devices:
            kind.note_pod(member)
        if key := pod.group_key:
            member.group = self._groups.get_or_create(key)
            member.group.members[uid] = member
        for learner in self._profile.learners:
            self._cluster.tell(learner.learn, member)
        return member

    def _update(self, member: PodInfo, pod: Pod) -> None:
        group = member.group
        if member.row != NOWHERE:
            self._update_placed(member, pod)
        elif group:
            group.remove_waiting(member)
        stays = member.row != NOWHERE and bool(pod.spec.node_name) and not member.leaving
        if member.row == NOWHERE and member.pod is not pod:
            member.shape = self._shapes.of(pod)
        if member.row == NOWHERE:
            member.role = pod.metadata.annotation_or_label(names.TASK_SPEC) or ""
        member.pod = pod
        unseen = member.row == NOWHERE and member.bound
        if unseen and (not pod.finished or self._recorded.is_releasing(member)):
            self._occupy(member)
        self._recorded.follow(member)
        if group:
            self._note_in_group(member, group)
            minor = stays and not group.waiting
            self._cluster.emit(PlacedPodChanged(group) if minor else GroupChanged(group))
        self._binder.observe(member)

    def _update_placed(self, member: PodInfo, pod: Pod) -> None:
        """Take the pod off its node if it has ended, or if it must be counted afresh."""
        was, node = member.pod, pod.spec.node_name
        terminating = _is_terminating(member, pod)
        if pod.finished or (terminating and not node and not member.sent):
            member.pod = pod
            if not self._keep_until_released(member):
                self._end(member)
            if pod.refused_by_kubelet:
                self._nodes.back_off(node)
        elif node and (
            node != self._cluster.nodes.names[member.row]
            or was.metadata.labels != pod.metadata.labels
            or self._shapes.of(pod) is not member.shape
        ):
            self._vacate(member)
        else:
            if member.group and self._matters_to_others(member):
                self._cluster.emit(UsageChanged(member.group.queue))
            if pod.status.start_time:
                member.started = pod.status.start_time.timestamp()
            if terminating and not member.leaving:
                self._repair.lose(member)
                self._cluster.mark_leaving(member)

    def _keep_until_released(self, member: PodInfo) -> bool:
        """The pod has ended. Returns whether it stays on its node, as one that is terminating."""
        if (stays := self._recorded.is_releasing(member)) and not member.leaving:
            if member.pod.status.phase != "Succeeded":
                self._repair.lose(member)
            self._cluster.mark_leaving(member)
        return stays

    def _matters_to_others(self, member: PodInfo) -> bool:
        """Whether a change to a running pod could make it a victim, or move a backfill window."""
        settings = self._profile.settings
        return settings.preempt or settings.reclaim or member.uid in self._reservations.awaiting

    def _note_in_group(self, member: PodInfo, group: PodGroupInfo) -> None:
        pod = member.pod
        member.subgroup = gangs.subgroup_of(member, gangs.subgroup_policies(group))
        if pod.status.phase == "Succeeded":
            group.succeeded[member.uid] = member
        idle = member.row == NOWHERE and not (member.bound or pod.finished or pod.terminating)
        only_ours = self._profile.settings.queue_gates and queue_gate.has_only_the_gate(pod)
        ungated = idle and member.ours and (only_ours or not pod.spec.scheduling_gates)
        if ungated and self._recorded.is_ready_to_place(member):
            group.add_waiting(member)
        if member.ours:
            self._shares.usable.note(member)
        group.has_run |= member.bound

    def _occupy(self, member: PodInfo) -> None:
        pod, cluster = member.pod, self._cluster
        row = cluster.row(pod.spec.node_name)
        member.leaving |= pod.finished or _is_terminating(member, pod)
        start = pod.status.start_time
        member.started = start.timestamp() if start else member.started or cluster.now
        cluster.place(member, row, self._devices.read(member, row))
        self._repair.seen_bound(member)
        cluster.emit(PodsMoved())
        if member.group:
            cluster.emit(UsageChanged(member.group.queue))
        else:
            self._shares.outdate()

    def _end(self, member: PodInfo) -> None:
        not_evicted = not member.leaving or self._repair.misses(member)
        if member.pod.status.phase != "Succeeded" and not_evicted:
            self._repair.lose(member)
        self._cluster.emit(PodEnded(member, member.row))
        self._vacate(member)

    def _vacate(self, member: PodInfo) -> None:
        row = member.row
        self._reservations.pod_gone(member)
        self._cluster.remove(member)
        self._devices.end_suspensions(member, row)
        self._nodes.forget_if_gone(row)
        self._announce_freed(member, row)

    def _announce_freed(self, member: PodInfo, row: int) -> None:
        self._cluster.emit(ResourcesFreed(row))
        self._cluster.emit(PodsMoved())
        if member.group and member.group.queue:
            self._cluster.emit(QuotaFreed(member.group.queue))
        else:
            self._shares.outdate()

    def _remove(self, member: PodInfo) -> None:
        self._binder.forget(member)
        if member.row != NOWHERE:
            self._end(member)
        del self._cluster.members[member.uid]
        self._gone.discard(member.uid)
        self._recorded.follow(member, gone=True)
        self._shares.usable.forget(member)
        if group := member.group:
            group.remove_waiting(member)
            group.succeeded.pop(member.uid, None)
            del group.members[member.uid]
            self._cluster.emit(GroupChanged(group))


def _is_terminating(member: PodInfo, pod: Pod) -> bool:
    return pod.terminating or (names.RELEASED in pod.metadata.annotations and member.of_job)
