"""What plugins can say about where a gang's pods may go, without trying to place them."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.arrays import Ints, Mask
from scheduler.devices.gpu_types import GpuType
from scheduler.engine.profile import Profile
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.downtime import time_left
from scheduler.engine.state.queues import QueueNode
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodGroupInfo, PodInfo


class SlotRequest(NamedTuple):
    """Pods of one shape, and the rules that limit how many of them fit."""

    shape: Shape
    queue: QueueNode | None
    """Given only if queues are restricted to some nodes."""
    one_per_node: Mask | None
    domains: Ints | None
    in_service: Mask | None = None
    """The nodes that neither maintenance nor quarantine keeps the pods off; None for all."""
    other_than: frozenset[GpuType] = frozenset()
    """Nodes that have only these types of GPU are left out."""
    future: bool = False
    """Whether the pods do not exist yet. They may get tolerations or selectors when they do."""

    def key(self) -> Hashable:
        """Equal for requests that have the same slots."""
        limited = None if self.one_per_node is None else np.packbits(self.one_per_node).tobytes()
        domains = None if self.domains is None else hash(self.domains.tobytes())
        in_service = None if self.in_service is None else np.packbits(self.in_service).tobytes()
        return self.shape, self.queue, limited, domains, in_service, self.other_than, self.future


class PlacementHints:
    """A plugin that gives no hints is taken to allow every node, which is always safe."""

    def __init__(self, cluster: Cluster, profile: Profile) -> None:
        self._cluster = cluster
        self._nodes = cluster.nodes
        self._gpu_types = cluster.gpu_types
        self._profile = profile

    def request(self, group: PodGroupInfo, shape: Shape, pods: Sequence[PodInfo]) -> SlotRequest:
        """`pods` must all be placed, and have this shape. There may be none."""
        queue = group.queue if self._profile.queue_filters else None
        one_per_node = None
        for each in self._profile.spread_hints if len(pods) > 1 else ():
            if (nodes := each.hint_one_per_node(pods)) is not None:
                one_per_node = nodes if one_per_node is None else nodes | one_per_node
        return SlotRequest(shape, queue, one_per_node, self.domains(group), self._in_service(group))

    def _in_service(self, group: PodGroupInfo) -> Mask | None:
        """Any of its pods may be the next to be tried, so the shortest run time counts."""
        if not (downtime := self._cluster.downtime).by_row:
            return None
        now = self._cluster.now
        run_times = (time_left(member, now) or math.inf for member in group.waiting.values())
        overlaps = downtime.overlaps(now, min(run_times, default=group.run_time))
        return downtime.usable(overlaps) if overlaps else None

    def domains(self, group: PodGroupInfo) -> Ints | None:
        found = (each.hint_domains(group) for each in self._profile.domain_hints)
        return next((domains for domains in found if domains is not None), None)

    def suitable_nodes(self, request: SlotRequest) -> Mask:
        shape = request.shape
        nodes = self._nodes.present & (not shape.problem)
        if request.in_service is not None:
            nodes &= request.in_service
        if request.future:
            nodes &= self._nodes.schedulable
        for each in () if request.future else self._profile.node_hints:
            nodes &= each.hint_nodes(shape)
        for queue_filter in self._profile.queue_filters:
            for check in queue_filter.check_queue(request.queue) if request.queue else ():
                nodes &= check.passes
        for kind, wanted in shape.devices.items():
            nodes &= kind.slots.suitable_nodes(wanted)
        if request.other_than:
            nodes &= self._gpu_types.other_than(request.other_than, request.other_than)
        return nodes
