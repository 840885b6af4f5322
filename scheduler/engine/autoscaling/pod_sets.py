"""Describes to an autoscaler what the scheduler counts on but no pod asks for.

That is a Job's later stages, `minResources` beyond the pods, and what is kept for others.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pyroclast.api.pod import Pod
from pyroclast.api.quantity import Amounts, add_amounts
from pyroclast.api.requests import pod_request
from pyroclast.api.waits import Cause
from scheduler.engine.actions.enqueue import Enqueue
from scheduler.engine.autoscaling.backlog import Shortage
from scheduler.engine.quota.guarantees import Guarantees
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodGroupInfo, PodInfo, excess, path_of, total

_PIECES_OF_A_NODE = 8
_SMALLEST_PIECE = {"cpu": 1000, "memory": 2**30}
_MOST_PIECES = 1000


class PodSet(NamedTuple):
    """Equal pods."""

    like: Pod
    """They may run on the nodes that this pod may."""
    requests: Amounts
    replicas: int


def sets_of(pods: Iterable[PodInfo]) -> list[PodSet]:
    by_shape: dict[object, list[PodInfo]] = {}
    for member in pods:
        by_shape.setdefault((member.role, member.shape), []).append(member)
    return [PodSet(m[0].pod, pod_request(m[0].pod.spec), len(m)) for m in by_shape.values()]


@dataclass
class PodSets:
    cluster: Cluster
    guarantees: Guarantees
    reservations: Reservations
    enqueue: Enqueue

    def missing(self, group: PodGroupInfo, shortage: Shortage) -> list[PodSet]:
        """What must fit beside the gang's pods before it may start."""
        if not shortage.minimum or group.pod_limit is not None:
            return []
        pods = (*shortage.minimum, *shortage.further)
        asked = self.cluster.least_total(Counter(member.shape for member in pods))
        beyond = {r: v for r, v in excess(shortage.need, asked).items() if r in group.minimum}
        stand_ins = sets_of(member for member in shortage.minimum if member.stand_in)
        missing = [*stand_ins, *self._pieces(pods[0], beyond)]
        return missing if missing and self._fit_its_namespace(group, missing) else []

    def _fit_its_namespace(self, group: PodGroupInfo, pod_sets: list[PodSet]) -> bool:
        """No node is asked for on behalf of pods that a ResourceQuota would refuse."""
        needs: Amounts = {}
        for each in pod_sets:
            add_amounts(needs, each.requests, each.replicas)
        needs |= {f"requests.{resource}": value for resource, value in needs.items()}
        return self.enqueue.namespace_refusal(group.namespace, needs) is None

    def kept_for_others(self, shortages: Mapping[PodGroupInfo, Shortage]) -> Iterator[PodSet]:
        """What looks free to an autoscaler, although these groups may not have it."""
        shown: Amounts = {}
        for group, shortage in shortages.items():
            if (pods := shortage.minimum or shortage.further) and (
                more := excess(self._kept_from(group, shortage.need), shown)
            ):
                add_amounts(shown, more)
                yield from self._pieces(pods[0], more)

    def _kept_from(self, group: PodGroupInfo, need: Amounts) -> Amounts:
        """What running work is about to use counts only if it is in the way just now."""
        cause, kept = group.wait and group.wait.cause, {}
        for resource in need.keys() & self.cluster.queues.guaranteed:
            kept[resource] = self.guarantees.kept_from(
                group, path_of(group), resource, need[resource]
            )
        if cause is Cause.PROMISED:
            add_amounts(kept, self.cluster.queues.root.surplus)
        elif cause is Cause.ROOM_HELD:
            add_amounts(kept, total(each.plan.growth for each in self.reservations.stages.values()))
        return {resource: value for resource, value in kept.items() if resource in need}

    def _pieces(self, like: PodInfo, amounts: Amounts) -> list[PodSet]:
        """The amounts as pods that are small enough to fit any node that suits this one."""
        columns = self.cluster.nodes.allocatable
        amounts = {r: v for r, v in sorted(amounts.items()) if r in columns and r != "pods"}
        if not amounts:
            return []
        count = max(math.ceil(v / self._piece(like, r)) for r, v in amounts.items())
        count = min(count, _MOST_PIECES)
        pieces = Counter(
            tuple(value // count + (index < value % count) for value in amounts.values())
            for index in range(count)
        )
        return [
            PodSet(like.pod, {r: v for r, v in zip(amounts, piece, strict=True) if v}, replicas)
            for piece, replicas in pieces.items()
        ]

    def _piece(self, like: PodInfo, resource: str) -> int:
        column = self.cluster.nodes.allocatable[resource]
        smallest_node = int(column[column > 0].min()) if column.any() else 0
        own = like.shape.request.get(resource, 0)
        return max(own, smallest_node // _PIECES_OF_A_NODE, _SMALLEST_PIECE.get(resource, 1))
