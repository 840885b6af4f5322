"""The state of the whole cluster: what is on each node, and what each queue is charged."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, tzinfo
from functools import partial
from typing import Any

import numpy as np

from pyroclast.api.measures import Measure
from pyroclast.api.meta import Resource, T
from pyroclast.api.quantity import Amounts, add_amounts
from pyroclast.api.wording import WHOLE_GPUS
from pyroclast.gpus.annotations import DevicePlugin
from scheduler.arrays import Ints, Mask, enlarged
from scheduler.devices.kind import Assignments
from scheduler.devices.vgpu.ledger import GpuLedger
from scheduler.devices.vgpu.settings import DeviceConfig
from scheduler.devices.whole_gpus import WholeGpus
from scheduler.engine.state.accounts import limited_models
from scheduler.engine.state.device_kinds import DeviceKinds
from scheduler.engine.state.downtime import Downtime
from scheduler.engine.state.events import (
    CallbackDue,
    DevicesDue,
    Event,
    GroupChanged,
    GroupFailed,
    Inbox,
    PluginChanged,
    PodsMoved,
    QuotaFreed,
    StepDue,
    UsageChanged,
    VerdictChanged,
)
from scheduler.engine.state.gpu_types import GpuTypes
from scheduler.engine.state.journal import Journal, Trial
from scheduler.engine.state.nodes import Nodes
from scheduler.engine.state.pacer import Pacer
from scheduler.engine.state.queues import QueueTree
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.sizes import Sizes
from scheduler.engine.state.timers import Timers
from scheduler.engine.state.totals import FreeTotals, sum_over
from scheduler.engine.state.work import NOWHERE, RUNNING_JOBS, PodGroupInfo, PodInfo, path_of

Track = Callable[[PodInfo, int], None]
ErrorLog = Callable[[PodGroupInfo | None, Exception], None]
_NO_ROWS: Ints = np.zeros(0, np.int64)


def _raise(_: PodGroupInfo | None, error: Exception) -> None:
    raise error


class Cluster(DeviceKinds):
    """Plugins read all of this, and change none of it."""

    def __init__(
        self, devices: DeviceConfig, trackers: Sequence[Track] = (), log: ErrorLog = _raise
    ) -> None:
        """Errors go to `log`. If that raises them again, they end the step."""
        super().__init__()
        self.now = 0.0
        self.time_zone: tzinfo = UTC
        """The scheduler's, for what is configured as a time of day."""
        self.nodes = Nodes()
        self.downtime = Downtime(self.nodes)
        self.cards = GpuLedger(devices)
        """The shared GPUs of every node."""
        self.whole_gpus = WholeGpus(self.cards)
        self.gpu_types = GpuTypes(self.nodes, self.whole_gpus)
        self.queues = QueueTree()
        self.groups: dict[str, PodGroupInfo] = {}
        self.members: dict[str, PodInfo] = {}
        self.on_node: defaultdict[int, dict[str, PodInfo]] = defaultdict(dict)
        """The pods on each row, other schedulers' too."""
        self.ungrouped: dict[str, Ints] = {}
        """By resource, what the pods that no queue pays for take of each row."""
        self.leaving: dict[str, PodInfo] = {}
        """The placed pods that are terminating, or about to be."""
        self.timed: set[str] = set()
        """The placed pods that had a declared run time when they were placed."""
        self.rows_with_new_services: set[int] = set()
        """Where a pod that may be a service has come or gone. Its one reader empties it."""
        self.promised: Amounts = {}
        """What reservations keep of the cluster beyond the resources that they hold on nodes."""
        self.sizes = Sizes(self.nodes, self.device_kinds)
        self.unserved: set[Resource[Any]] = set()
        """The watched kinds that the API server lacks. They are set before any object is seen."""
        self.inbox = Inbox()
        self.timers = Timers()
        self.pacer = Pacer()
        self.trackers = trackers
        self.log = log
        self._untracked: set[tuple[Track, str]] = set()
        """Trackers that failed to count a pod, and so must not be told when it goes."""
        self._objects: defaultdict[Resource[Any], dict[str, Any]] = defaultdict(dict)
        self._journal = Journal()
        self._arriving: PodGroupInfo | None = None
        self._capacity: tuple[int, Amounts] = -1, {}
        self._with_gpus: tuple[int, Amounts] = -1, {}
        self._free = FreeTotals(self.nodes, self.device_kinds)
        self._smallest: dict[DevicePlugin, tuple[int, int]] = {}

    def objects(self, resource: Resource[T]) -> dict[str, T]:
        """The objects of a kind that some plugin watches, by key."""
        return self._objects[resource]

    def emit(self, event: Event) -> None:
        self.inbox.add(event)

    def retry_at(self, when: float) -> None:
        """Have waiting work tried again then. For a plugin whose refusal ends with time."""
        self.timers.set(PluginChanged(), when)

    def step_at(self, when: float) -> None:
        """Have a step made then, without trying any waiting work again."""
        self.timers.set(StepDue(), when)

    def call_at(self, when: float, callback: Callable[[], None]) -> None:
        """Have a plugin called then, before any attempt. Of two times, the earlier is kept."""
        self.timers.set(CallbackDue(callback), when)

    def verdict_changed(self, node: str, *, more_usable: bool) -> None:
        """A filter now allows more pods on the node, or fewer. That is like a change to it."""
        self.emit(VerdictChanged(node, more_usable))

    def devices_due(self, when: float) -> None:
        """Have the recorders asked for their work then."""
        self.timers.set(DevicesDue(), when)

    def report(self, group: PodGroupInfo | None, error: Exception) -> None:
        """Log an error, and make the group that it concerns, if any, back off."""
        if group is None or (self.now >= group.retry_at and group.error is None):
            self.log(group, error)
            if group:
                group.error = error
                self.emit(GroupFailed(group))

    @contextmanager
    def guarded(self, group: PodGroupInfo | None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.report(group, error)

    def tell(self, plugin_method: Callable[..., object], *arguments: object) -> bool:
        """Call a plugin about a change that it must not miss. False if it fails twice."""
        for _ in range(2):
            try:
                plugin_method(*arguments)
            except Exception as error:
                self.report(None, error)
            else:
                return True
        return False

    def row(self, name: str) -> int:
        size = self.nodes.size
        row = self.nodes.row(name)
        if self.nodes.size != size:
            for kind in self.device_kinds:
                kind.grow(self.nodes.size)
        return row

    def trial(self) -> Trial:
        return Trial(self._journal)

    def on_undo(self, undo: Callable[[], None]) -> None:
        """Have the open trial, if any, call `undo` when it is rolled back."""
        self._journal.on_undo(undo)

    def place(self, member: PodInfo, row: int, devices: Assignments = ()) -> None:
        """Count the pod on a node. In a trial, a tracker's error is raised after that is done."""
        errors: list[Exception] = []
        self._put(member, row, devices, errors if self._journal.open_trials else None)
        if self._journal.open_trials:
            self._journal.undos.append(partial(self._take_off, member))
        if errors:
            raise errors[0]

    @contextmanager
    def arriving(self, group: PodGroupInfo | None) -> Iterator[None]:
        """Charge the group's queue once for all the pods placed inside. Open no trial there."""
        self._arriving = group
        try:
            yield
        finally:
            self._arriving = None
            if group:
                self.recharge(group)

    def remove(self, member: PodInfo) -> None:
        row, devices = member.row, member.devices()
        self._journal.keep_order(self.on_node[row])
        if member.group:
            self._journal.keep_order(member.group.placed)
        if member.leaving:
            self._journal.keep_order(self.leaving)
        self._take_off(member)
        self.on_undo(lambda: self._put(member, row, devices))

    def mark_leaving(self, member: PodInfo, *, leaving: bool = True) -> None:
        row, devices = member.row, member.devices()
        self._take_off(member)
        member.leaving = leaving
        self._put(member, row, devices)
        self.emit(PodsMoved())
        queue = member.group.queue if member.group else None
        self.emit(UsageChanged(queue))  # a plan may count on any terminating pod
        if member.group:
            self.emit(GroupChanged(member.group))
        if queue:
            self.emit(QuotaFreed(queue))

    def recharge(self, group: PodGroupInfo) -> None:
        """Bring the group's charge up to date with its pods and its PodGroup."""
        surplus = group.surplus(group.used, group.live)
        charged = {**group.used, RUNNING_JOBS: 1} if group.placed else {}
        add_amounts(charged, surplus)
        self.queues.post(group, "charged", charged)
        self.queues.post(group, "surplus", surplus)
        if group.queue and bool(group.placed) != (group in group.queue.running):
            self.queues.set_running(group)
        if group.overdue or "overdue" in group.posted:
            self.queues.post(group, "overdue", surplus if group.overdue else {})
        if group.protected or "protected" in group.posted:
            self.queues.post(group, "protected", charged if group.protected else {})

    def charge_for_shared(self, member: PodInfo) -> None:
        """The pod that paid for devices which this placed one shares may have gone."""
        charges = (recorder.charge_of(member) for recorder in self.recorders.values())
        if any(not charge.items() <= member.charge.items() for charge in charges):
            row, devices = member.row, member.devices()
            self._take_off(member)
            self._put(member, row, devices)
            self.emit(UsageChanged(member.group.queue if member.group else None))

    def link_accounts(self, group: PodGroupInfo) -> bool:
        """Follow the group's queue, its user and their limits. Returns whether that changed it."""
        before, models = group.accounts, limited_models(path_of(group))
        self.queues.accounts.link(group)
        if models == group.gpu_models:
            return before != group.accounts
        group.gpu_models = models
        for member in list(group.placed.values()):
            row, devices = member.row, member.devices()
            self._take_off(member)
            self._put(member, row, devices)
        return True

    def gpu_charge(
        self, member: PodInfo, row: int, devices: Assignments, models: tuple[str, ...] | None = None
    ) -> Amounts:
        """The pod's whole GPUs there: in all, and of these models or else its group's."""
        if not self.whole_gpus.may_get_gpus(member.shape):
            return {}
        if models is None:
            models = (member.group and member.group.gpu_models) or ()
        return self.whole_gpus.charge(member, devices, row, self.nodes.objects[row], models)

    def capacity(self) -> Amounts:
        """All that the schedulable nodes offer."""
        if self._capacity[0] != self.nodes.described:
            self._capacity = self.nodes.described, self.offered(self.nodes.schedulable, free=False)
        return self._capacity[1]

    def capacity_with_gpus(self) -> Amounts:
        """For weighing past usage. A source's own resources do not tell how large a GPU is."""
        if self._with_gpus[0] != self.nodes.described:
            gpus = self.whole_gpus.in_cluster(self.nodes.objects)
            capacity = self.capacity() | ({WHOLE_GPUS: gpus} if gpus else {})
            self._with_gpus = self.nodes.described, capacity
        return self._with_gpus[1]

    def free(self) -> Amounts:
        """The part of that which no pod uses and no reservation holds."""
        return self._free.get()

    def smallest_card(self, dialect: DevicePlugin) -> int:
        """The memory of the smallest healthy GPU that this device plugin shares."""
        seen, size = self._smallest.get(dialect, (-1, 0))
        if seen != self.nodes.described:
            size = self.cards.smallest(dialect)
            self._smallest[dialect] = self.nodes.described, size
        return size

    def measure(self, resource: str) -> Measure:
        """How amounts of a resource are put into words."""
        return Measure(resource, self.cards.scale(resource))

    def copies(self, shape: Shape, *, empty: bool) -> Ints:
        """At most how many such pods each node could take, now or with nothing on it."""
        columns = self.nodes.allocatable if empty else self.nodes.free
        most = np.full(self.nodes.size, 2**31, np.int64)
        for resource, value in shape.request.items():
            most = np.minimum(most, columns[resource] // value if resource in columns else 0)
        for kind, request in shape.devices.items():
            most = np.minimum(most, kind.copies(request, empty=empty))
        return np.maximum(most, 0)

    def offered(self, rows: Mask, *, free: bool) -> Amounts:
        """All that these nodes offer, or the part of it that is free."""
        return sum_over(self.nodes, self.device_kinds, rows, free=free)

    def _put(
        self,
        member: PodInfo,
        row: int,
        devices: Assignments,
        errors: list[Exception] | None = None,
    ) -> None:
        member.row = row
        member.charge = member.shape.total_charge(devices)
        limited = member.group and member.group.gpu_models is not None
        if limited or (devices and self.whole_gpus.is_from_a_source(member.shape)):
            member.charge = member.charge | self.gpu_charge(member, row, devices)
        for kind, assignment in devices:
            kind.take(member, row, assignment)
            if recorder := self.recorders.get(kind):
                member.charge = member.charge | recorder.charge_of(member)
        self.on_node[row][member.uid] = member
        if member.run_time:
            self.timed.add(member.uid)
        if member.leaving:
            self.leaving[member.uid] = member
        if member.group:
            member.group.placed[member.uid] = member
        self._account(member, 1)
        for track in self.trackers:
            try:
                track(member, 1)
            except Exception as error:
                if errors is not None:
                    errors.append(error)
                elif self._track_again(track, member, 1, error):
                    continue
                self._untracked.add((track, member.uid))

    def _take_off(self, member: PodInfo) -> None:
        del self.on_node[member.row][member.uid]
        self.leaving.pop(member.uid, None)
        self.timed.discard(member.uid)
        if member.group:
            del member.group.placed[member.uid]
        for kind in member.shape.devices:
            kind.give_back(member, member.row)
        self._account(member, -1)
        for track in self.trackers:
            if self._untracked and (track, member.uid) in self._untracked:
                self._untracked.remove((track, member.uid))
                continue
            try:
                track(member, -1)
            except Exception as error:
                self._track_again(track, member, -1, error)
        member.row, member.assignment = NOWHERE, ()

    def _account(self, member: PodInfo, sign: int) -> None:
        self.pacer.spend(0.1)
        self.nodes.take(member.row, member.shape.request, sign)
        if member.pod.spec.restart_policy == "Always":
            self.rows_with_new_services.add(member.row)
        if group := member.group:
            add_amounts(group.used, member.charge, sign)
            if member.leaving:
                add_amounts(group.leaving, member.charge, sign)
                self.queues.post(group, "leaving", dict(group.leaving))
            else:
                group.live += sign
                group.live_roles[member.role] += sign
            if group is not self._arriving:
                self.recharge(group)
        else:
            self._count_ungrouped(member, sign)

    def _count_ungrouped(self, member: PodInfo, sign: int) -> None:
        for resource, value in member.charge.items():
            column = self.ungrouped.get(resource, _NO_ROWS)
            if len(column) != self.nodes.size:
                column = self.ungrouped[resource] = enlarged(column, (self.nodes.size,))
            column[member.row] += value * sign

    def _track_again(self, track: Track, member: PodInfo, sign: int, error: Exception) -> bool:
        """Outside a trial the change cannot be undone, so a tracker that failed is told again."""
        self.report(None, error)
        return self.tell(track, member, sign)
