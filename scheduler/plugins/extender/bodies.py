"""Pods, nodes, groups and queues as Volcano's scheduler sends them: under Go's field names."""

from collections.abc import Iterable
from enum import IntFlag, auto

import msgspec

from pyroclast.api import names
from pyroclast.api.booleans import parse_bool
from pyroclast.api.core import RESOURCE_QUOTAS
from pyroclast.api.meta import Json, Object, rfc3339
from pyroclast.api.quantity import Amounts, add_amounts, amounts
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.work import NOWHERE, PodGroupInfo, PodInfo, preemptable, total

_NODE_READY = 1


class _Status(IntFlag):
    PENDING = auto()
    ALLOCATED = auto()
    PIPELINED = auto()
    BINDING = auto()
    BOUND = auto()
    RUNNING = auto()
    RELEASING = auto()
    SUCCEEDED = auto()
    FAILED = auto()


_BY_PHASE = {"Succeeded": _Status.SUCCEEDED, "Failed": _Status.FAILED}
_ALLOCATED = _Status.ALLOCATED | _Status.BINDING | _Status.BOUND | _Status.RUNNING


class Bodies:
    def __init__(self, cluster: Cluster) -> None:
        self.unconfirmed: set[PodInfo] = set()
        """Placed pods that the extender has yet to be asked about. It sees them as pending."""
        self.originals: dict[str, tuple[str, msgspec.Raw]] = {}
        """By UID, a resource version and the whole object, with fields that are not modelled."""
        self._cluster = cluster
        self._tasks: dict[str, tuple[object, msgspec.Raw]] = {}

    def lacks_original(self, each: Object) -> bool:
        known = self.originals.get(each.metadata.uid)
        return known is None or known[0] != each.metadata.resource_version

    def tidy(self) -> None:
        """Forget what is gone, whenever that could be half of what is kept."""
        cluster = self._cluster
        if len(self._tasks) + len(self.originals) > 4 * (len(cluster.members) + cluster.nodes.size):
            self._tasks.clear()
            self.originals.clear()

    def task(self, member: PodInfo, allocated_to: int = NOWHERE) -> msgspec.Raw:
        status = self._status(member) if allocated_to == NOWHERE else _Status.ALLOCATED
        row = member.row if allocated_to == NOWHERE else allocated_to
        node = "" if status is _Status.PENDING else member.pod.spec.node_name
        node = node or (self._cluster.nodes.names[row] if status & _ALLOCATED else "")
        state = member.pod, status, node, self.lacks_original(member.pod)
        if (known := self._tasks.get(member.uid)) is None or known[0] != state:
            encoded = msgspec.json.encode(self._task(member, status, node))
            known = self._tasks[member.uid] = state, msgspec.Raw(encoded)
        return known[1]

    def pods_on(self, row: int) -> list[PodInfo]:
        pods = self._cluster.on_node.get(row, {}).values()
        return [member for member in pods if member not in self.unconfirmed]

    def node(self, row: int, pods: list[PodInfo] | None = None) -> Json:
        """`pods` are shown on it instead of those that are."""
        nodes = self._cluster.nodes
        pods = self.pods_on(row) if pods is None else pods
        used = total(member.shape.request for member in pods)
        offered = {name: v for name, column in nodes.allocatable.items() if (v := column.item(row))}
        idle = dict(offered)
        add_amounts(idle, {name: value for name, value in used.items() if name in offered}, -1)
        node, most = nodes.objects[row], offered.get("pods", 0)
        return {
            "Name": nodes.names[row],
            "Node": self._whole(node),
            "State": {"Phase": _NODE_READY, "Reason": ""},
            "Idle": _resources(idle, most),
            "Used": _resources(used),
            "Releasing": _resources(total(each.shape.request for each in pods if each.leaving)),
            "Pipelined": _resources({}),
            "Allocatable": _resources(offered, most),
            "Capacity": _resources(amounts(node.status.capacity) if node else {}, most),
            "Tasks": {m.uid: self.task(m, row if m.row == NOWHERE else NOWHERE) for m in pods},
            "RevocableZone": node.metadata.labels.get(names.REVOCABLE_ZONE, "") if node else "",
        }

    def job(self, group: PodGroupInfo) -> Json:
        pods, podgroup = list(group.members.values()), group.podgroup
        meta = (podgroup or Object()).metadata
        by_status: dict[int, list[PodInfo]] = {}
        for member in pods:
            by_status.setdefault(int(self._status(member)), []).append(member)
        allocated = (m for status, some in by_status.items() if status & _ALLOCATED for m in some)
        return {
            "UID": group.key,
            "PgUID": meta.uid,
            "Name": group.key.partition("/")[2],
            "Namespace": group.namespace,
            "Queue": group.queue.name if group.queue else "",
            "Priority": group.priority,
            "MinAvailable": group.min_member,
            "TaskMinAvailable": group.role_minimums,
            "TaskMinAvailableTotal": sum(group.role_minimums.values()),
            "Tasks": self._by_uid(pods),
            "TaskStatusIndex": {status: self._by_uid(some) for status, some in by_status.items()},
            "Allocated": _resources(total(member.shape.request for member in allocated)),
            "TotalRequest": _resources(total(member.shape.request for member in pods)),
            "CreationTimestamp": rfc3339(meta.created),
            "PodGroup": podgroup,
            "Preemptable": bool(parse_bool(meta.annotation_or_label(names.PREEMPTABLE) or "")),
        }

    def queue(self, queue: QueueNode) -> Json:
        return {"UID": queue.name, "Name": queue.name, "Weight": queue.weight, "Queue": queue.queue}

    def session(self) -> Json:
        cluster = self._cluster
        rows = cluster.nodes.rows.items()
        nodes = {name: self.node(row) for name, row in rows if cluster.nodes.present[row]}
        groups = [group for group in cluster.groups.values() if group.podgroup]
        namespaces: Json = {g.namespace: {"Name": g.namespace, "QuotaStatus": {}} for g in groups}
        for quota in cluster.objects(RESOURCE_QUOTAS).values():
            if known := namespaces.get(quota.metadata.namespace):
                known["QuotaStatus"][quota.metadata.name] = quota.status
        return {
            "Jobs": {group.key: self.job(group) for group in groups},
            "Nodes": nodes,
            "Queues": {q.name: self.queue(q) for q in cluster.queues.by_name.values() if q.queue},
            "NamespaceInfo": namespaces,
            "RevocableNodes": {name: node for name, node in nodes.items() if node["RevocableZone"]},
        }

    def _by_uid(self, pods: Iterable[PodInfo]) -> Json:
        return {member.uid: self.task(member) for member in pods}

    def _whole(self, each: Object | None) -> object:
        if each is None or self.lacks_original(each):
            return each
        return self.originals[each.metadata.uid][1] or each

    def _status(self, member: PodInfo) -> _Status:
        phase = member.pod.status.phase
        if phase in _BY_PHASE:
            return _BY_PHASE[phase]
        if member.leaving or member.pod.terminating:
            return _Status.RELEASING
        if member.bound:
            return _Status.RUNNING if phase == "Running" else _Status.BOUND
        if member.row == NOWHERE or member in self.unconfirmed:
            return _Status.PENDING
        return _Status.BINDING if member.sent else _Status.ALLOCATED

    def _task(self, member: PodInfo, status: _Status, node: str) -> Json:
        pod, request = member.pod, _resources(member.shape.request)
        return {
            "UID": member.uid,
            "Job": pod.group_key or "",
            "Name": pod.metadata.name,
            "Namespace": pod.metadata.namespace,
            "TaskRole": pod.metadata.annotation_or_label(names.TASK_SPEC) or "",
            "Resreq": request,
            "InitResreq": request,
            "NodeName": node,
            "Status": int(status),
            "Priority": 1 if pod.spec.priority is None else pod.spec.priority,
            "Preemptable": preemptable(pod, member.group),
            "BestEffort": member.shape.request.keys() <= {"pods"},
            "SchGated": bool(pod.spec.scheduling_gates),
            "RevocableZone": pod.metadata.annotations.get(names.REVOCABLE_ZONE, ""),
            "Pod": self._whole(pod),
        }


def _resources(given: Amounts, most_pods: int = 0) -> Json:
    scalars = {
        name: value if name == "pods" else value * 1000
        for name, value in given.items()
        if name not in ("cpu", "memory")
    }
    return {
        "MilliCPU": given.get("cpu", 0),
        "Memory": given.get("memory", 0),
        "ScalarResources": scalars,
        "MaxTaskNum": most_pods,
    }
