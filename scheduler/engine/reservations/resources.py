"""The free resources that a reservation keeps from other pods.

A reservation is a placement that will be possible once some pods, the *awaited* ones, are gone.
It blocks only what the gang needs beyond what those pods will free. So a pod that fits beside
both them and the gang can still run.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from operator import add
from typing import NamedTuple

from pyroclast.api.quantity import Amounts, add_amounts
from scheduler.devices.kind import AnyKind, Assignments, Usage
from scheduler.engine.state.accounts import Account
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.events import PodsMoved, QuotaFreed, ResourcesFreed
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodGroupInfo, PodInfo, excess, path_of, total

Device = tuple[AnyKind, int, str]
"""A device's kind, its node's row, and its id."""


class Placement(NamedTuple):
    """Where one pod will go."""

    uid: str
    shape: Shape
    row: int
    devices: Assignments
    member: PodInfo
    charge: Amounts


def placement_of(member: PodInfo) -> Placement:
    """Where a trial has put the pod."""
    return Placement(member.uid, member.shape, member.row, member.devices(), member, member.charge)


@dataclass
class Reserved:
    nodes: dict[int, Amounts] = field(default_factory=dict)
    devices: dict[Device, Usage] = field(default_factory=dict)
    quota: dict[QueueNode, Amounts] = field(default_factory=dict)
    promised: Amounts = field(default_factory=dict)
    accounts: dict[Account, Amounts] = field(default_factory=dict)

    def apply(self, cluster: Cluster, sign: int) -> None:
        for row, request in self.nodes.items():
            cluster.nodes.take(row, request, sign)
        for (kind, row, device), usage in self.devices.items():
            kind.reserve(row, device, usage, sign)
        for queue, values in self.quota.items():
            add_amounts(queue.held, values, sign)
            cluster.queues.touch(queue)
        for account, values in self.accounts.items():
            add_amounts(account.held, values, sign)
            cluster.queues.accounts.touch(account)
        add_amounts(cluster.promised, self.promised, sign)

    def add_device(self, device: Device, usage: Usage) -> None:
        before = self.devices.get(device)
        self.devices[device] = tuple(map(add, before, usage)) if before else usage

    def copy(self) -> "Reserved":
        nodes, devices = dict(self.nodes), dict(self.devices)
        return Reserved(nodes, devices, dict(self.quota), self.promised, self.accounts)

    def for_backfill(self) -> "Reserved":
        """All but the user's limit, since a group that meets that limit loses its reservation."""
        return replace(self, accounts={a: held for a, held in self.accounts.items() if not a.user})

    def amounts(self, cluster: Cluster) -> Amounts:
        """At most how much more of the cluster would be free without it."""
        amounts = total(self.nodes.values())
        for kind in cluster.device_kinds if self.devices else ():
            if usages := [usage for at, usage in self.devices.items() if at[0] is kind]:
                amounts |= kind.amounts(tuple(map(sum, zip(*usages, strict=True))))
        return amounts

    def announce_freed(self, cluster: Cluster) -> None:
        """Tell the unschedulable groups that some or all of this is no longer reserved."""
        for row in self.nodes:
            cluster.emit(ResourcesFreed(row))
        for queue in self.quota:
            cluster.emit(QuotaFreed(queue))
        if any(kind in cluster.recorders for kind, _, _ in self.devices):
            cluster.emit(PodsMoved())  # other nodes may reach such devices too

    def apply_in_trial(self, cluster: Cluster, sign: int) -> None:
        """The same, to be undone when the open trial is rolled back."""
        self.apply(cluster, sign)
        cluster.on_undo(lambda: self.apply(cluster, -sign))

    def update(self, cluster: Cluster, changes: "Reserved") -> None:
        """Replace the reserved quota, and what is reserved on the nodes that `changes` names."""
        nodes = {row: self.nodes[row] for row in changes.nodes if row in self.nodes}
        devices = {at: self.devices[at] for at in changes.devices if at in self.devices}
        Reserved(nodes, devices, self.quota, self.promised, self.accounts).apply(cluster, -1)
        changes.apply(cluster, 1)
        self.nodes |= changes.nodes
        self.devices |= changes.devices
        self.quota, self.promised = changes.quota, changes.promised
        self.accounts = changes.accounts


def resources_of(members: Iterable[PodInfo]) -> Reserved:
    """What these placed pods take of their nodes and devices."""
    taken = Reserved()
    for member in members:
        add_amounts(taken.nodes.setdefault(member.row, {}), member.shape.request)
        for device, usage in usage_of(member.row, member.devices()):
            taken.add_device(device, usage)
    return taken


def usage_of(row: int, devices: Assignments) -> Iterator[tuple[Device, Usage]]:
    """What a pod takes of each device on its node. A device may come more than once."""
    for kind, assignment in devices:
        for device, usage in kind.usage(assignment):
            yield (kind, row, device), usage


class Shortfall:
    """What a group needs beyond what the awaited pods will free, on nodes, devices and queues.

    It is brought up to date pod by pod, since a large gang can await thousands.
    """

    def __init__(
        self,
        group: PodGroupInfo,
        placements: list[Placement],
        growth: Amounts,
        awaited: Iterable[PodInfo],
    ) -> None:
        self._group = group
        self._path = path_of(group)
        self._accounts = group.accounts
        self._growth = growth
        self._nodes: dict[int, Amounts] = {placement.row: {} for placement in placements}
        self._devices: dict[int, dict[Device, Usage]] = {row: {} for row in self._nodes}
        self._in_placements = total(placement.charge for placement in placements)
        self._awaited: defaultdict[PodGroupInfo | None, dict[str, PodInfo]] = defaultdict(dict)
        self._freed_by: dict[PodGroupInfo | None, tuple[list[QueueNode | Account], Amounts]] = {}
        self._freed_in: defaultdict[QueueNode | Account | None, Amounts] = defaultdict(dict)
        """How far the charge of each queue and account will fall; under None, the cluster's."""
        for placement in placements:
            for device, usage in usage_of(placement.row, placement.devices):
                self._devices[placement.row][device] = (0,) * len(usage)
        for placement in placements:
            self._count(placement, 1)
        for member in awaited:
            self._count(member, -1)
            self._awaited[member.group][member.uid] = member
        self._changed_rows = set(self._nodes)
        self._changed_groups = set(self._awaited)

    def pod_going(self, member: PodInfo) -> None:
        """An awaited pod has ended, and is about to be taken off its node."""
        self._count(member, 1)
        del self._awaited[member.group][member.uid]
        self._changed_groups.add(member.group)
        if member.row in self._nodes:
            self._changed_rows.add(member.row)

    def changes(self) -> Reserved:
        """What to reserve: all the quota, but only the nodes changed since the last call."""
        for group in self._changed_groups:
            self._count_charge(group)
        rows, self._changed_rows, self._changed_groups = self._changed_rows, set(), set()
        spare = excess(self._freed_in[None], self._in_placements)
        return Reserved(
            nodes={row: excess(self._nodes[row], {}) for row in sorted(rows)},
            devices={
                device: tuple([max(0, value) for value in usage])
                for row in sorted(rows)
                for device, usage in self._devices[row].items()
            },
            quota={queue: excess(self._growth, self._freed_in[queue]) for queue in self._path},
            promised=excess(excess(self._growth, self._in_placements), spare)
            if self._nodes
            else {},
            accounts={each: excess(self._growth, self._freed_in[each]) for each in self._accounts},
        )

    def _count(self, each: Placement | PodInfo, sign: int) -> None:
        if each.row not in self._nodes:
            return
        add_amounts(self._nodes[each.row], each.shape.request, sign)
        if needed := self._devices[each.row]:
            devices = each.devices if isinstance(each, Placement) else each.devices()
            for device, usage in usage_of(each.row, devices):
                if device in needed:
                    pairs = zip(needed[device], usage, strict=True)
                    needed[device] = tuple([value + sign * more for value, more in pairs])

    def _count_charge(self, group: PodGroupInfo | None) -> None:
        members = self._awaited[group].values()
        freed = total(member.charge for member in members)
        if group:
            change = {resource: -value for resource, value in freed.items()}
            live = sum(not member.leaving for member in members)
            freed = excess(group.charge, group.charge_with(change, -len(members), -live))
        old = self._freed_by.get(group, ([], {}))
        payers: list[QueueNode | Account] = []
        if group:
            # A user's limit is kept in full, as a group that meets it loses its reservation.
            accounts = (each for each in group.accounts if group is self._group or not each.user)
            payers += [*path_of(group), *accounts]
        new = self._freed_by[group] = payers, freed
        for sign, (path, values) in ((-1, old), (1, new)):
            for queue in (None, *path):
                add_amounts(self._freed_in[queue], values, sign)
