"""Works out from time to time what an autoscaler should see. The runtime then shows it that.

Nothing runs until there is an autoscaler, a queue with a provisioning class, or a new node.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from pyroclast.api import provisioning
from pyroclast.api.core import Node
from scheduler.engine.autoscaling.backlog import Backlog, Count, Shortage, is_limited
from scheduler.engine.autoscaling.growth import Growth
from scheduler.engine.autoscaling.pod_sets import PodSet, PodSets, sets_of
from scheduler.engine.autoscaling.provisioned import ProvisionedNodes, provisions
from scheduler.engine.autoscaling.starting import rows_of_starting_gangs
from scheduler.engine.decisions import UNSCHEDULABLE
from scheduler.engine.state import events
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodGroupInfo

_SHORTEST_PAUSE = 0.5
_PAUSE_FOR_A_GROUP = 0.0003
_LONGEST_PAUSE = 30.0
"""What it has found may end with time alone."""
_CHANGES_KEPT_NODES = (events.NodeChanged, events.ResourcesFreed, events.QueuesChanged)


@dataclass
class Request:
    provisioning_class: str
    parameters: Mapping[str, str]
    pod_sets: list[PodSet]


@dataclass
class Wanted:
    """What should exist for the autoscaler."""

    placeholders: list[PodSet] = field(default_factory=list)
    kept_nodes: frozenset[str] = frozenset()
    """Those that it must not remove."""
    requests: dict[str, Request] = field(default_factory=dict)
    """By the key of a PodGroup."""


class Autoscaling:
    def __init__(
        self, cluster: Cluster, backlog: Backlog, pod_sets: PodSets, provisioned: ProvisionedNodes
    ) -> None:
        self.wanted: Wanted | None = None
        """None before the first review. Each review makes a new one."""
        self.on_new_reasons: Callable[[PodGroupInfo], None] = lambda _: None
        """Told of a group whose pods need other reasons."""
        self._cluster = cluster
        self._backlog = backlog
        self._pod_sets = pod_sets
        self._provisioned = provisioned
        self._growth = Growth(cluster)
        self._setting = backlog.profile.settings.autoscaler
        self._nodes_left = math.inf if self._setting else None
        """How many nodes the autoscaler may add. None if none is known."""
        self._growing = self._provisioning = self._due = False
        self._not_before = 0.0
        self._count = Count()
        self._pod_reasons: dict[PodGroupInfo, dict[str, str]] = {}

    def use_autoscaler(self, nodes_left: float | None) -> None:
        """What the cluster shows of an autoscaler. The setting has the last word."""
        if self._setting is not False:
            self._nodes_left = math.inf if self._setting and nodes_left is None else nodes_left
        self._review_soon()

    def note(self, event: events.ClusterEvent) -> None:
        if isinstance(event, events.QueuesChanged):
            queues = self._cluster.queues.by_name.values()
            self.groups_changed()  # a last review takes back the requests of the last such queue
            self._provisioning = any(queue.rules.provisioning_class for queue in queues)
        elif isinstance(event, events.NodeChanged) and self._setting is not False:
            node = self._cluster.nodes.objects[event.row]
            if self._backlog.lines.unstarted and self._growth.is_new(node):
                self._review_soon()
        if self._provisioning and isinstance(event, _CHANGES_KEPT_NODES):
            self.request_changed()
        self.groups_changed()

    def groups_changed(self) -> None:
        if self._nodes_left is not None or self._growing or self._provisioning:
            self._review_soon()

    def request_changed(self) -> None:
        if self._provisioning:
            self._cluster.call_at(self._cluster.now, self._provisioned.refresh)
            self._review_soon()

    def node_lost(self, node: Node) -> None:
        if self._backlog.lines.pending:
            self._growth.node_lost(node)

    def pod_reasons(self, group: PodGroupInfo) -> Mapping[str, str] | None:
        """By UID, the reasons that differ from what the group's cause would give its pods."""
        counted = (self._nodes_left is not None and is_limited(group)) or provisions(group)
        return self._pod_reasons.get(group, {} if counted else None)

    def remark(self, group: PodGroupInfo) -> str:
        """A sentence for the reason of a group that lacks nodes."""
        shortage = self._count.shortages.get(group)
        if shortage and shortage.stopped_by and group in self._pod_reasons:
            whom = "some of its pods" if shortage.calls else "it"
            return f"No nodes are added for {whom}: once they came, {shortage.stopped_by.clause}."
        return self._provisioned.remark(group) if provisions(group) else ""

    def work(self) -> bool:
        """Do a review if one is due. Returns whether it did."""
        if not self._due:
            return False
        cluster, self._due = self._cluster, False
        groups = [each for each in cluster.groups.values() if each.served and each.podgroup]
        self._not_before = cluster.now + _SHORTEST_PAUSE + _PAUSE_FOR_A_GROUP * len(groups)
        since = min((each.waiting_since for each in groups), default=cluster.now)
        to_come = {} if self._setting is False else self._growth.to_come(since, self._nodes_left)
        self._growing = bool(to_come)
        is_on = self._growing or self._provisioning or self._nodes_left is not None
        self._take(self._backlog.count(groups, to_come) if is_on else Count())
        self._provisioned.refresh()
        self.wanted = self._wanted(groups)
        take_turns = any(each.stopped_by for each in self._count.shortages.values())
        if self._growing or self.wanted.kept_nodes or take_turns:
            cluster.call_at(cluster.now + _LONGEST_PAUSE, self._set_due)
        return True

    def _review_soon(self) -> None:
        self._cluster.call_at(max(self._cluster.now, self._not_before), self._set_due)

    def _set_due(self) -> None:
        self._due = True

    def _take(self, count: Count) -> None:
        """Let the chosen groups create their pods, and give the waiting pods their reasons."""
        before, self._count = set(self._count.for_new_nodes), count
        for group in before:
            group.for_new_nodes = False
        for group in count.for_new_nodes:
            group.for_new_nodes = True
            if group not in before:
                self._cluster.emit(events.GroupChanged(group))
        old, self._pod_reasons = self._pod_reasons, {}
        for group, shortage in count.shortages.items():
            if self._nodes_left is not None or group.rules.provisioning_class:
                plain = group.wait is None or group.wait.needs_nodes
                if not plain or is_limited(group) or provisions(group):
                    self._pod_reasons[group] = _reasons(group, shortage)
        for group in old | self._pod_reasons:
            if old.get(group) != self._pod_reasons.get(group):
                self.on_new_reasons(group)

    def _wanted(self, groups: list[PodGroupInfo]) -> Wanted:
        wanted, cluster, rows = Wanted(), self._cluster, set(self._provisioned.kept)
        if self._nodes_left is not None:
            wanted.placeholders += self._pod_sets.kept_for_others(self._count.shortages)
            reservations = self._backlog.reservations
            rows.update(rows_of_starting_gangs(cluster, reservations, self._growth, groups))
        for group, shortage in cluster.pacer.each(self._count.shortages.items(), 0.05):
            with cluster.guarded(group):
                if provisions(group):
                    if shortage.minimum and group.pod_limit is None:
                        wanted.requests[group.key] = self._request(group, shortage)
                elif self._nodes_left is not None:
                    wanted.placeholders += self._pod_sets.missing(group, shortage)
        wanted.kept_nodes = frozenset(cluster.nodes.names[row] for row in rows)
        return wanted

    def _request(self, group: PodGroupInfo, shortage: Shortage) -> Request:
        pods = sets_of(member for member in shortage.minimum if not member.stand_in)
        return Request(
            group.rules.provisioning_class,
            dict(group.rules.provisioning_parameters),
            pods + self._pod_sets.missing(group, shortage),
        )


def _reasons(group: PodGroupInfo, shortage: Shortage) -> dict[str, str]:
    reasons = dict.fromkeys(group.waiting, shortage.stopped_by.value) if shortage.stopped_by else {}
    reason = provisioning.POD_REASON if provisions(group) else UNSCHEDULABLE
    return reasons | {each.uid: reason for each in (*shortage.minimum, *shortage.further)}
