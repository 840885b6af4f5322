"""Holds a gang's binds back until its devices are recorded and ready, and plugins approve."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from pyroclast.api.references import Ref
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait
from scheduler.devices.recording import READY, Progress
from scheduler.engine.decisions import Patch
from scheduler.engine.protocols import Approver
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import BindCancelled, BindFailed, GroupChanged, PodOutdated
from scheduler.engine.state.work import PodGroupInfo, PodInfo

Prepared = Mapping[PodInfo, tuple[Patch, ...]]
_LONGEST_HOLD = 600.0


@dataclass(eq=False)
class _Batch:
    group: PodGroupInfo | None
    pods: Prepared
    annotations: dict[str, str]
    began: float
    unready: dict[PodInfo, Progress] = field(default_factory=dict)
    followers: list["_Batch"] = field(default_factory=list)
    """Further pods of the gang, which may be bound only after its minimum."""
    follows: bool = False
    unapproved: Wait | None = None


class HeldBinds:
    def __init__(
        self,
        cluster: Cluster,
        approvers: Sequence[Approver],
        bind: Callable[[Prepared, dict[str, str]], None],
    ) -> None:
        self._cluster = cluster
        self._approvers = approvers
        self._bind = bind
        self._batches: dict[PodInfo, _Batch] = {}
        self._of_group: dict[PodGroupInfo | None, dict[_Batch, None]] = {}
        self._minimums: dict[PodGroupInfo | None, _Batch] = {}

    def submit(self, pods: Prepared, annotations: dict[str, str], *, minimum: bool) -> None:
        """`minimum` is whether these are the pods that make the gang ready."""
        cluster, group = self._cluster, next(iter(pods)).group if pods else None
        recorded = [
            (recorder, members)
            for kind, recorder in cluster.recorders.items()
            if (members := [(m, m.shape.devices[kind]) for m in pods if kind in m.shape.devices])
        ]
        if not (recorded or self._approvers or group in self._minimums):
            self._bind(pods, annotations)
            return
        for recorder, members in recorded:
            recorder.record(members)
        batch = _Batch(group, pods, annotations, cluster.now)
        self._batches.update(dict.fromkeys(pods, batch))
        self._of_group.setdefault(group, {})[batch] = None
        if earlier := self._minimums.get(group):
            batch.follows = True
            earlier.followers.append(batch)
        elif minimum:
            self._minimums[group] = batch
        self._review_all(batch)

    def holds(self, group: PodGroupInfo) -> bool:
        return group in self._of_group

    def reason(self, group: PodGroupInfo) -> Wait | None:
        """Why its placed pods are not bound, if that may take a while."""
        for batch in self._of_group.get(group, ()):
            for member, progress in batch.unready.items():
                if progress.waits_for:
                    name = member.pod.metadata.name
                    summary = f"Its pods have their places. Pod {name} waits for "
                    remedies = (Remedy(Action.SEE_EVENTS, (Ref("Pod", name),)),)
                    summary += f"{progress.waits_for}."
                    return Wait(Cause.DEVICES, summary, at=batch.began, remedies=remedies)
            if batch.unapproved:
                return batch.unapproved.amended(at=batch.began)
        return None

    def ask_again(self, group: PodGroupInfo) -> None:
        for batch in list(self._of_group.get(group, ())):
            if batch.unapproved and batch in self._of_group.get(group, ()):
                self._bind_if_ready(batch)

    def review(self, member: PodInfo) -> None:
        """Something has changed that bears on the pod's devices."""
        if (batch := self._batches.get(member)) and self._judge(batch, member):
            if len(batch.pods) == 1:
                self._bind_if_ready(batch)
            elif not batch.unready:
                self._review_all(batch)

    def node_changed(self, row: int) -> None:
        for member in list(self._cluster.on_node.get(row, {}).values()) if self._batches else ():
            self.review(member)

    def drop(self, member: PodInfo) -> None:
        """The pod will not be bound, so neither will those that were placed with it."""
        if batch := self._batches.get(member):
            self._cancel(batch, but=member)

    def _review_all(self, batch: _Batch) -> None:
        if all(self._judge(batch, member) for member in batch.pods):
            self._bind_if_ready(batch)

    def _judge(self, batch: _Batch, member: PodInfo) -> bool:
        """Note whether the pod is ready. If it never will be, cancel the batch and return False."""
        cluster, progress = self._cluster, self._progress(member)
        deadline = batch.began + _LONGEST_HOLD
        failure, until = progress.failure, min(progress.until or deadline, deadline)
        if not (progress.ready or failure) and cluster.now >= until:
            failure = f"it waited too long for {progress.waits_for or 'its devices to be recorded'}"
        if failure:
            self._cancel(batch, but=member)
            cluster.emit(BindFailed(member, failure))
            return False
        if batch.unready.get(member, READY).waits_for != progress.waits_for and batch.group:
            cluster.emit(GroupChanged(batch.group))
        if progress.ready:
            batch.unready.pop(member, None)
        else:
            batch.unready[member] = progress
            cluster.timers.set(PodOutdated(member.uid), until)
        return True

    def _progress(self, member: PodInfo) -> Progress:
        nodes, found = self._cluster.nodes, READY
        if not nodes.present[member.row]:
            why = "is no longer for this scheduler" if nodes.objects[member.row] else "is gone"
            return Progress(failure=f"its node {nodes.names[member.row]} {why}")
        for kind, recorder in self._cluster.recorders.items():
            if kind in member.shape.devices and found.ready:
                found = recorder.progress(member, member.shape.devices[kind])
        return found

    def _bind_if_ready(self, batch: _Batch) -> None:
        if batch.unready or batch.follows:
            return
        try:
            if not self._is_approved(batch):
                return
            self._bind(batch.pods, batch.annotations)
        except Exception as error:
            self._cancel(batch)
            self._cluster.report(batch.group, error)
            return
        self._close(batch, bound=True)
        for follower in batch.followers:
            follower.follows = False
            if follower in self._of_group.get(batch.group, ()):
                self._review_all(follower)

    def _is_approved(self, batch: _Batch) -> bool:
        """A refusal cancels the batch."""
        if not (self._approvers and (group := batch.group)):
            return True
        verdicts = (each.approval(group, list(batch.pods)) for each in self._approvers)
        verdict = next((each for each in verdicts if each is not True), True)
        before, batch.unapproved = batch.unapproved, verdict if isinstance(verdict, Wait) else None
        if before != batch.unapproved:
            self._cluster.emit(GroupChanged(group))
        if verdict is False:
            group.placing_again = True
            self._cancel(batch)
        return verdict is True

    def _cancel(self, batch: _Batch, but: PodInfo | None = None) -> None:
        for each in (batch, *batch.followers):
            if each in self._of_group.get(each.group, ()):
                self._close(each, bound=False)
                for member in each.pods:
                    if member is not but:
                        self._cluster.emit(BindCancelled(member))

    def _close(self, batch: _Batch, *, bound: bool) -> None:
        for approver in self._approvers:
            self._cluster.tell(approver.settled, list(batch.pods), bound)
        for member in batch.pods:
            del self._batches[member]
            self._cluster.timers.cancel(PodOutdated(member.uid))
        del self._of_group[batch.group][batch]
        if not self._of_group[batch.group]:
            del self._of_group[batch.group]
        if self._minimums.get(batch.group) is batch:
            del self._minimums[batch.group]
