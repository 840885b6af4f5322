"""Put a job's roles together, or apart, as its PodGroup's annotations prefer.

The pods are sorted into *buckets* of those that should share a node. A node scores by how many
pods of the bucket it already has or can still fit.
"""

import heapq
from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from scheduler.arrays import Ints, Mask, Scores
from scheduler.config.arguments import Arguments
from scheduler.engine.protocols import Plugin
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import NOWHERE, PodGroupInfo, PodInfo, Rank
from scheduler.plugins.fullness import listed

AFFINITY = "volcano.sh/task-topology-affinity"
ANTI_AFFINITY = "volcano.sh/task-topology-anti-affinity"
TASK_ORDER = "volcano.sh/task-topology-task-order"
_PLANS_KEPT = 256


def _pairs(text: str) -> set[tuple[str, str]]:
    """The pairs of roles in an annotation. A role alone in its set is paired with itself."""
    pairs = set()
    for part in text.split(";"):
        roles = listed(part)
        for one, other in combinations(roles * 2 if len(roles) == 1 else roles, 2):
            pairs |= {(one, other), (other, one)}
    return pairs


class Preferences:
    def __init__(self, affinity: str, anti_affinity: str, order: str) -> None:
        self.together, self.apart = _pairs(affinity), _pairs(anti_affinity)
        self.roles = {role for role, _ in self.together | self.apart}
        self._order = listed(order)

    def rank(self, role: str) -> Rank:
        """Roles with self anti-affinity come first, since each of their pods starts a bucket."""
        stated = self._order.index(role) if role in self._order else len(self._order)
        seeks_others = any(one == role != other for one, other in self.together)
        itself = role, role
        return stated, itself not in self.apart, not seeks_others, itself not in self.together, role

    def affinity(self, role: str, bucket_roles: Counter[str]) -> int:
        return sum(
            count * (((role, other) in self.together) - ((role, other) in self.apart))
            for other, count in bucket_roles.items()
        )


@dataclass(eq=False)
class Bucket:
    index: int
    members: list[PodInfo] = field(default_factory=list)
    roles: Counter[str] = field(default_factory=Counter)


class Plan:
    def __init__(self, group: PodGroupInfo, preferences: Preferences) -> None:
        self.preferences = preferences
        self.bucket_of: dict[str, Bucket] = {}
        self._buckets: list[Bucket] = []
        on_row: dict[int, Bucket] = {}
        for member in group.placed.values():
            if member.role in preferences.roles and not member.leaving:
                on_row[member.row] = self._add(member, on_row.get(member.row))
        waiting = [member for member in group.waiting.values() if member.row == NOWHERE]
        for role in sorted(preferences.roles, key=preferences.rank):
            self._fill_buckets(role, [member for member in waiting if member.role == role])
        self.largest = max((len(bucket.members) for bucket in self._buckets), default=1)

    def _fill_buckets(self, role: str, members: list[PodInfo]) -> None:
        """Each pod joins the bucket with the highest affinity. Ties go to the smallest."""
        heap = [self._bucket_order(role, bucket) for bucket in self._buckets]
        heapq.heapify(heap)
        for member in members:
            acceptable = heap and heap[0][0] <= 0
            bucket = self._add(
                member, self._buckets[heapq.heappop(heap)[2]] if acceptable else None
            )
            heapq.heappush(heap, self._bucket_order(role, bucket))

    def _bucket_order(self, role: str, bucket: Bucket) -> tuple[int, int, int]:
        return -self.preferences.affinity(role, bucket.roles), len(bucket.members), bucket.index

    def _add(self, member: PodInfo, bucket: Bucket | None) -> Bucket:
        if bucket is None:
            self._buckets.append(bucket := Bucket(len(self._buckets)))
        bucket.members.append(member)
        bucket.roles[member.role] += 1
        self.bucket_of[member.uid] = bucket
        return bucket


class TaskTopology(Plugin):
    """Prefers to put a job's tasks together or apart, by annotations on its Job or PodGroup.

    With `volcano.sh/task-topology-affinity: server,worker;reader`, servers and workers share nodes,
    and readers share nodes with each other. `volcano.sh/task-topology-anti-affinity` keeps tasks
    apart in the same way. `volcano.sh/task-topology-task-order: server,worker` gives the order in
    which tasks are placed.

    Arguments:
        task-topology.weight: Multiplies the score.
    """

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        self._weight = arguments.number("task-topology.weight", 1)
        self._plans: dict[str, tuple[tuple[str, ...], Plan]] = {}

    def learn(self, member: PodInfo) -> None:
        if member.group:
            self._plans.pop(member.group.key, None)

    def rank_pod(self, member: PodInfo) -> Rank:
        """Order pods bucket by bucket, largest first, so that each bucket can fit on one node."""
        plan = self._plan(member.group)
        bucket = plan.bucket_of.get(member.uid) if plan else None
        if plan is None or bucket is None:
            return (0,)
        return -len(bucket.members), bucket.index, plan.preferences.rank(member.role)

    def score_pod(self, member: PodInfo, feasible: Mask) -> Scores | None:
        plan = self._plan(member.group)
        bucket = plan.bucket_of.get(member.uid) if plan else None
        if plan is None or bucket is None or member.group is None:
            return None
        others = [m for m in bucket.members if m.row == NOWHERE and m.uid in member.group.waiting]
        points = self._how_many_fit([member, *(each for each in others if each is not member)])
        for other in member.group.placed.values():
            if not other.leaving:
                same_bucket = plan.bucket_of.get(other.uid) is bucket
                points[other.row] += same_bucket - (
                    (member.role, other.role) in plan.preferences.apart
                )
        return points.astype(np.float64) * (100 * self._weight / plan.largest)

    def _how_many_fit(self, members: list[PodInfo]) -> Ints:
        """How many of these pods, taken in order, fit on each node."""
        nodes = self.cluster.nodes
        fitting = np.full(nodes.size, len(members))
        for resource in {name for shape in {m.shape for m in members} for name in shape.request}:
            if resource in nodes.free:
                sums = np.cumsum([member.shape.request.get(resource, 0) for member in members])
                fitting = np.minimum(fitting, np.searchsorted(sums, nodes.free[resource], "right"))
        return fitting

    def _plan(self, group: PodGroupInfo | None) -> Plan | None:
        annotations = group.podgroup.metadata.annotations if group and group.podgroup else {}
        if group is None or not (AFFINITY in annotations or ANTI_AFFINITY in annotations):
            return None
        texts = tuple(annotations.get(name, "") for name in (AFFINITY, ANTI_AFFINITY, TASK_ORDER))
        if group.key not in self._plans or self._plans[group.key][0] != texts:
            if len(self._plans) >= _PLANS_KEPT:
                del self._plans[next(iter(self._plans))]
            self._plans[group.key] = texts, Plan(group, Preferences(*texts))
        return self._plans[group.key][1]
