"""Builds the forecast's model from the engine's state."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from functools import cache

import numpy as np

from pyroclast.api.quantity import Amounts
from pyroclast.api.remedies import Action
from scheduler.arrays import Ints, Mask, Scores
from scheduler.devices.kind import AnyKind
from scheduler.devices.shared_out import SharedOut
from scheduler.engine.explain.starts.accounts import AccountReader, Charges, give_back
from scheduler.engine.explain.starts.maintenance import Windows
from scheduler.engine.explain.starts.model import NO_QUEUE, Model, Queues, Release, WaitingJob
from scheduler.engine.placement.node_checks import NodeChecks
from scheduler.engine.placement.placer import Placer
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import (
    Reservation,
    declared_end,
    expected_start,
)
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import RUNNING_JOBS, PodGroupInfo, PodInfo, total

FuturePods = Callable[[PodGroupInfo], Sequence[PodInfo]]


class ModelReader:
    """For one model. The cluster may change between two pieces of its work.

    So it keeps to the nodes and queues that there were when it began.
    """

    def __init__(
        self, cluster: Cluster, placer: Placer, quota: Quota, future_pods: FuturePods
    ) -> None:
        self._future_pods = future_pods
        self._cluster, self._placer, self._quota = cluster, placer, quota
        self._size = size = cluster.nodes.size
        columns = dict(cluster.nodes.allocatable)
        of_devices: dict[str, Ints] = {}
        for kind in cluster.device_kinds:
            of_devices |= kind.offered(np.arange(size), free=False)
        self._shared_out = [kind for kind in cluster.device_kinds if isinstance(kind, SharedOut)]
        for each in self._shared_out:
            of_devices |= each.physical_by_node(size)
        columns |= of_devices
        asked = cluster.queues.root.asking
        self._names = [name for name in columns if asked.get(name)] + [RUNNING_JOBS]
        self._of_devices = np.array([name in of_devices for name in self._names])
        self._offered = np.column_stack(
            [columns.get(name, np.zeros(size)) for name in self._names]
        ).astype(float)
        self._free = self._offered.copy()
        self._queue_index = {queue: at for at, queue in enumerate(cluster.queues.by_name.values())}
        self._queues = self._read_queues()
        self._releases: list[Release] = []
        self.accounts = AccountReader()
        self.unpredictable: set[PodGroupInfo] = set()
        """The groups whose devices the model cannot follow."""
        self._in_accounts: list[Charges] = []
        self._sample_pods: dict[Hashable, Sequence[PodInfo]] = {}
        """By equivalence key, the pods of some group. They stand for those of groups with none."""
        self._shapes: dict[Hashable, int] = {}
        self._needs: list[Scores] = []
        self._suitable: list[Mask] = []
        self._devices_full: list[Mask] = []
        self._best_empty_node: Callable[..., tuple[int, int]] = cache(self._find_best_empty_node)
        self._full_nodes: Callable[..., Mask] = cache(self._find_full_nodes)
        self._searches = 0
        self._least_needs: dict[Shape, Scores] = {}

    def read(
        self, groups: Sequence[PodGroupInfo], reservations: Sequence[Reservation]
    ) -> Generator[float, None, Model]:
        """The model's jobs are `groups`. It gives a rough count of its work as it goes."""
        for member in [each for each in self._cluster.members.values() if each.group is None]:
            if 0 <= member.row < self._size:
                end = declared_end(member, self._cluster.now) or math.inf
                self._count_pods([member], end, NO_QUEUE, last=False)
                yield 0.2
        for group in list(self._cluster.groups.values()):
            yield from self._count_running(group)
        for reservation in reservations:
            self._count_reserved(reservation)
            yield len(reservation.plan.placements) / 10
        jobs = []
        for group in groups:
            jobs.append(self._job(group))
            yield 0.5 + self._extra_work()
        capacity = self._offered.sum(axis=0)
        capacity[capacity == 0] = math.inf
        windows = Windows(self._cluster.downtime.every(), self._size)
        accounts_left = np.array(self.accounts.limits)
        for charges in self._in_accounts:
            give_back(accounts_left, charges, -1)
        return Model(
            self._cluster.now,
            capacity,
            self._free,
            np.array(self._needs),
            np.array(self._suitable),
            np.array(self._devices_full),
            self._of_devices,
            self._queues,
            self._releases,
            jobs,
            accounts_left,
            windows if len(windows.rows) else None,
        )

    def _read_queues(self) -> Queues:
        queues = list(self._queue_index)
        count = len(queues) + 1
        paths = np.full((count, max(len(queue.path) for queue in queues)), NO_QUEUE)
        limits = np.full((count, len(self._names)), math.inf)
        for at, queue in enumerate(queues):
            paths[at, : len(queue.path)] = [self._queue_index[each] for each in queue.path]
            own = self._quota.limits(queue)
            limits[at] = [own.get(name, math.inf) for name in self._names]
        return Queues(
            paths,
            limits,
            used=np.zeros_like(limits),
            priorities=np.array([*(queue.priority for queue in queues), 0]),
            weights=np.array([*(queue.weight for queue in queues), 1]),
            fifo=np.array([*(queue.fifo for queue in queues), False]),
            reserved_until=np.zeros(count),
        )

    def _count_running(self, group: PodGroupInfo) -> Iterator[float]:
        members = [member for member in group.placed.values() if member.row < self._size]
        if members or group.waiting:
            self._sample_pods.setdefault(group.kind, [*members, *group.waiting.values()])
        by_end: defaultdict[float, list[PodInfo]] = defaultdict(list)
        for member in members:
            end = declared_end(member, self._cluster.now)
            by_end[math.inf if end is None else end].append(member)
        queue, last_end = self._index_of(group), max(by_end, default=None)
        for end, pods in by_end.items():
            self._count_pods(pods, end, queue, last=end == last_end)
        yield 0.01 + len(by_end) / 5 + len(members) / 30 + self._extra_work()

    def _count_pods(self, pods: Sequence[PodInfo], end: float, queue: int, *, last: bool) -> None:
        """A group stops counting as a running job when its last pods end."""
        charges = np.array(
            [[pod.charge.get(name, 0) for name in self._names] for pod in pods], float
        )
        rows, positions = np.unique([pod.row for pod in pods], return_inverse=True)
        amounts = np.zeros((len(rows), len(self._names)))
        least = [self._least_need(pod.shape) for pod in pods]
        np.add.at(amounts, positions, np.maximum(charges, least))
        charge = charges.sum(axis=0)
        charge[-1] = last
        accounts: Charges = ()
        if (group := pods[0].group) and group.accounts:
            used = total(pod.charge for pod in pods) | {RUNNING_JOBS: int(last)}
            accounts = self.accounts.charges(group, used)
        self._take(Release(end, rows.tolist(), amounts, queue, charge, accounts))

    def _count_reserved(self, reservation: Reservation) -> None:
        group, plan = reservation.group, reservation.plan
        start = expected_start(plan.awaited.values(), self._cluster.now)
        end = start + group.run_time if start and group.run_time else math.inf
        queue = self._index_of(group)
        self._queues.reserved_until[queue] = start or 0
        charge, accounts = self._vector(plan.growth), self.accounts.charges(group, plan.growth)
        for placement in plan.placements:
            if placement.row < self._size:
                need = self._least_need(placement.shape)[None]
                self._take(Release(end, [placement.row], need, queue, charge, accounts))
                charge, accounts = np.zeros_like(charge), ()

    def _take(self, release: Release) -> None:
        self._free[release.rows] -= release.amounts
        path = self._queues.paths[release.queue]
        self._queues.used[path[path != NO_QUEUE]] += release.charge
        if release.accounts:
            self._in_accounts.append(release.accounts)
        if release.at < math.inf:
            self._releases.append(release)

    def _job(self, group: PodGroupInfo) -> WaitingJob:
        """Of a gang with several shapes of pod, only the one that takes most is put on nodes."""
        pods = self._pods_of(group)
        known = len(pods) >= group.min_member - group.ready  # else they are only a sample
        growth = self._quota.growth(group, pods if known else ())
        charge, accounts = self._vector(growth), self.accounts.charges(group, growth)
        needs = self._quota.policy.gpus.of_batch(group, pods if known else ())
        self.accounts.note_waiting(group, needs)
        for devices in (shape.devices for shape in {member.shape for member in pods}):
            if any(k in devices and not k.is_predictable(devices[k]) for k in self._shared_out):
                self.unpredictable.add(group)
        if pods:
            counts, sizes = Counter(member.shape for member in pods), self._cluster.sizes
            least = self._cluster.least_charge
            shape = max(counts, key=lambda each: counts[each] * sizes.in_nodes(least(each)))
            index = self._shape_of(next(member for member in pods if member.shape is shape))
            count = counts[shape] + (0 if known else group.min_member - len(pods))
        else:
            count = max(1, group.min_member)
            need = np.floor(self._vector(group.minimum) / count)
            index = self._add_shape(need.tobytes(), need, self._cluster.nodes.schedulable)
        deadlines = [member.pod.spec.active_deadline_seconds or math.inf for member in pods]
        run_time = min(group.run_time or math.inf, max(deadlines, default=math.inf))
        return WaitingJob(self._index_of(group), index, count, charge, run_time, accounts)

    def _pods_of(self, group: PodGroupInfo) -> Sequence[PodInfo]:
        if batch := gangs.minimum_batch(group, group.waiting.values()):
            return batch
        if group.kind not in self._sample_pods:
            self._sample_pods[group.kind] = self._future_pods(group)
        return self._sample_pods[group.kind][: group.min_member]

    def _shape_of(self, member: PodInfo) -> int:
        key = self._placer.fit_key(member), member.group and member.group.queue
        shape = member.shape
        if key not in self._shapes:
            self._searches += 1
            checks = NodeChecks(self._cluster.nodes, self._placer.checks(member))
            suitable = checks.eligible([Action.CANCEL_MAINTENANCE])
            index = self._add_shape(key, self._least_need(shape), suitable)
            if self._needs[index][self._of_devices].any():
                for kind, request in shape.devices.items():
                    self._devices_full[index] |= self._full_nodes(kind, request)
        return self._shapes[key]

    def _add_shape(self, key: Hashable, need: Scores, suitable: Mask) -> int:
        if key not in self._shapes:
            self._shapes[key] = len(self._needs)
            self._needs.append(need)
            self._suitable.append(suitable[: self._size].copy())
            self._devices_full.append(np.zeros(self._size, bool))
        return self._shapes[key]

    def _least_need(self, shape: Shape) -> Scores:
        """What such a pod takes of a node's totals.

        Two 10 GiB pods fill two 16 GiB GPUs, though the totals have room for three. So the need
        is rounded up until no more pods fit an empty node's totals than fit its devices.
        """
        if shape not in self._least_needs:
            need = self._least_needs[shape] = self._vector(self._cluster.least_charge(shape))
            for kind, request in shape.devices.items() if self._size else ():
                row, copies = self._best_empty_node(kind, request)
                offered = self._offered[row]
                scarcest = int((need * self._of_devices / np.maximum(offered, 1)).argmax())
                if copies and need[scarcest] and self._of_devices[scarcest]:
                    need[scarcest] = max(need[scarcest], offered[scarcest] // (copies + 1) + 1)
        return self._least_needs[shape]

    def _find_best_empty_node(self, kind: AnyKind, request: Hashable) -> tuple[int, int]:
        """Its row, and how many such requests its devices could serve."""
        copies = kind.copies(request, empty=True)[: self._size]
        self._searches += 1
        return int(copies.argmax()), int(copies.max())

    def _find_full_nodes(self, kind: AnyKind, request: Hashable) -> Mask:
        self._searches += 1
        return kind.copies(request, empty=False)[: self._size] < 1

    def _extra_work(self) -> float:
        """That of the searches over all nodes since the last call."""
        searches, self._searches = self._searches, 0
        return searches * (0.5 + self._size / 1000)

    def _index_of(self, group: PodGroupInfo) -> int:
        return self._queue_index.get(group.queue, NO_QUEUE) if group.queue else NO_QUEUE

    def _vector(self, amounts: Amounts) -> Scores:
        return np.array([amounts.get(name, 0) for name in self._names], float)
