"""What waiting pods could count against limits on GPUs, which depends on the GPUs that they get."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from pyroclast.api.gpu_models import PRODUCT_LABEL
from pyroclast.api.quantity import Amounts, add_amounts
from pyroclast.api.remedies import Action
from pyroclast.api.requests import pod_request
from pyroclast.api.wording import WHOLE_GPUS
from scheduler.arrays import EVERY_ROW, Mask
from scheduler.devices.gpu_types import GpuType, Parts
from scheduler.devices.whole_gpus import Asked, resources_of
from scheduler.engine.profile import Profile
from scheduler.engine.protocols import CurableCheck
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodGroupInfo, PodInfo

_PLENTY = 2**62
_MINIMUMS_KEPT = 8192


class Option(NamedTuple):
    """One type of GPU that suits a pod."""

    type: GpuType
    resources: tuple[str, ...]
    """What that type counts against."""
    each: int
    """The least that one of the pod's pieces counts."""
    whole_pod: int
    slots: int
    """At most how many such pods the nodes that have this type could take."""
    most: int
    """At most how much the pod counts."""


class GpuNeed(NamedTuple):
    """What one pod needs."""

    options: tuple[Option, ...]
    pieces: int
    """Into how many parts it could be split between types. It is 1 unless a node has several."""
    least: Amounts
    """What it counts whichever GPUs it gets. It is empty if the pod may count nothing."""


Needs = list[tuple[GpuNeed, int]]
"""With each, how many pods have it."""
NO_NEED = GpuNeed((), 1, {})


class GpuNeeds:
    def __init__(self, cluster: Cluster, profile: Profile) -> None:
        self._cluster = cluster
        self._profile = profile
        self._as_of = (0, 0, 0)
        self._of_shapes: WeakKeyDictionary[Shape, dict[Hashable, GpuNeed]] = WeakKeyDictionary()
        self._of_minimums: dict[Hashable, GpuNeed] = {}

    def of_batch(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Needs:
        """An empty batch stands for the gang's minimum, whose pods need not exist."""
        if group.gpu_models is None:
            return []
        if batch:
            return self.of_shapes(group, Counter(member.shape for member in batch))
        if group.ready:
            return []
        if group.first_shapes:
            return self.of_shapes(group, group.first_shapes, future=True)
        self._forget_if_outdated()
        key = group.gpu_models, group.min_member, *group.min_resources.items()
        if (need := self._of_minimums.get(key)) is None:
            if len(self._of_minimums) >= _MINIMUMS_KEPT:
                self._of_minimums.clear()
            need = self._of_minimums[key] = self._of_minimum(group)
        return [(need, 1)] if need.options else []

    def without_nodes(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Amounts:
        """What `of_batch` leaves out because no node suits the pods, as in a pool of no nodes."""
        if (models := group.gpu_models) is None:
            return {}
        whole_gpus, found = self._cluster.whole_gpus, dict[str, int]()
        shapes = Counter(member.shape for member in batch) if batch else group.first_shapes
        if not shapes and not self.of_batch(group, ()):
            return whole_gpus.on_a_new_node(group.min_resources, "", models)
        for shape, count in shapes.items() if shapes else ():
            if not self.of(group, shape, future=not batch).options:
                model = shape.spec.node_selector.get(PRODUCT_LABEL, "")
                add_amounts(
                    found, whole_gpus.on_a_new_node(pod_request(shape.spec), model, models), count
                )
        return found

    def of_shapes(
        self, group: PodGroupInfo, counts: Mapping[Shape, int], *, future: bool = False
    ) -> Needs:
        needs = ((self.of(group, shape, future=future), n) for shape, n in counts.items() if n > 0)
        return [(need, count) for need, count in needs if need.options]

    def of_next(self, group: PodGroupInfo, shape: Shape) -> GpuNeed:
        """Of pods that share GPUs, the first is sure to count them."""
        need = self.of(group, shape)
        if need.least or not need.options:
            return need
        return self.of(group, shape, asked=self._cluster.whole_gpus.for_next_pod(shape))

    def of(
        self, group: PodGroupInfo, shape: Shape, *, future: bool = False, asked: Asked = ()
    ) -> GpuNeed:
        """A `future` pod may be given tolerations when it is created, so no taint stops it."""
        cluster = self._cluster
        self._forget_if_outdated()
        known = self._of_shapes.setdefault(shape, {})
        key = group.gpu_models, group.queue if self._profile.queue_filters else None, future, asked
        if key not in known:
            wanted = cluster.whole_gpus.may_get_gpus(shape)
            known[key] = self._of_shape(group, shape, asked, future=future) if wanted else NO_NEED
        return known[key]

    def _forget_if_outdated(self) -> None:
        cluster = self._cluster
        as_of = cluster.nodes.described, cluster.nodes.size, cluster.queues.version
        if as_of != self._as_of:
            self._as_of = as_of
            self._of_shapes.clear()
            self._of_minimums.clear()

    def _of_shape(
        self, group: PodGroupInfo, shape: Shape, asked: Asked, *, future: bool
    ) -> GpuNeed:
        cluster = self._cluster
        cluster.pacer.spend(1 + cluster.nodes.size / 1000)
        slots = cluster.copies(shape, empty=True) * self._suitable(group, shape, future=future)
        found, mixed = [], False
        for gpu_type, nodes in cluster.gpu_types.nodes_with().items():
            parts = cluster.whole_gpus.parts(shape, gpu_type, asked)
            if parts and (count := int(slots.sum(where=nodes))):
                found.append((gpu_type, parts, count))
                mixed = mixed or bool(slots.any(where=nodes & cluster.gpu_types.mixed()))
        return _need(found, group.gpu_models or (), split=mixed)

    def _of_minimum(self, group: PodGroupInfo) -> GpuNeed:
        cluster, minimum = self._cluster, group.min_resources
        found = [
            (gpu_type, parts, 1)
            for gpu_type in cluster.gpu_types.nodes_with()
            if (parts := cluster.whole_gpus.parts_of_minimum(minimum, group.min_member, gpu_type))
        ]
        if len({parts for _, parts, _ in found}) > 1:  # then it can be divided in any way
            least = min(parts.whole_pod for _, parts, _ in found)
            found = [(gpu_type, Parts(least, 1, least or 1), 1) for gpu_type, _, _ in found]
        return _need(found, group.gpu_models or (), split=True)

    def _suitable(self, group: PodGroupInfo, shape: Shape, *, future: bool) -> Mask:
        profile, nodes = self._profile, self._cluster.nodes.present.copy()
        checks = [c for each in profile.shape_filters for c in each.check_shape(shape, EVERY_ROW)]
        for each in profile.queue_filters:
            checks += each.check_queue(group.queue) if group.queue else ()
        for check in checks:
            taint = isinstance(check, CurableCheck) and check.remedy is Action.TOLERATE
            if check.fixed and not (future and taint):
                nodes &= check.passes
        return nodes


def _need(
    found: Sequence[tuple[GpuType, Parts, int]], models: tuple[str, ...], *, split: bool
) -> GpuNeed:
    if not found:
        return NO_NEED
    pieces = max(parts.pieces for _, parts, _ in found) if split else 1
    options = tuple(
        Option(
            gpu_type,
            resources_of(gpu_type.name, models),
            min(parts.smallest, parts.whole_pod // pieces) if split else parts.whole_pod,
            parts.whole_pod,
            slots,
            _PLENTY if gpu_type.instances else max(parts.most, parts.whole_pod),
        )
        for gpu_type, parts, slots in found
    )
    if not all(option.whole_pod for option in options):
        return GpuNeed(tuple(each._replace(each=0, whole_pod=0) for each in options), 1, {})
    least = min(option.each for option in options) * pieces
    always = (r for r in options[0].resources if all(r in each.resources for each in options))
    return GpuNeed(options, pieces, dict.fromkeys(always, least))


def least_of(needs: Needs) -> Amounts:
    least: Amounts = {}
    for need, count in needs:
        add_amounts(least, need.least, count)
    return least


def tightest(option: Option, left: Amounts) -> str | None:
    """Of the models' limits that the option counts against, the one with the least left."""
    limited = (each for each in option.resources if each != WHOLE_GPUS and each in left)
    return min(limited, key=left.__getitem__, default=None)


def could_allow(left: Amounts, needs: Needs) -> bool:
    """False if the pods surely cannot be spread over their options within what is left."""
    needs = [(need, count) for need, count in needs if need.least]
    if any(value > left.get(resource, value) for resource, value in least_of(needs).items()):
        return False
    if not all(_has_enough(left, need, count) for need, count in needs):
        return False
    limits = {tightest(option, left) for need, _ in needs for option in need.options}
    if len(needs) < 2 or None in limits:
        return True
    return least_of(needs)[WHOLE_GPUS] <= sum(max(0, left[each]) for each in limits if each)


def might_pass(left: Amounts, needs: Iterable[tuple[GpuNeed, int]]) -> list[str]:
    """The limits that some choice of GPUs could pass. A MIG instance may be a whole GPU."""
    most: Amounts = {}
    for need, count in needs:
        dearest: Amounts = {}
        for option in need.options:
            dearest |= {each: max(option.most, dearest.get(each, 0)) for each in option.resources}
        add_amounts(most, dearest, count)
    return [resource for resource, value in most.items() if value > left.get(resource, value)]


def _has_enough(left: Amounts, need: GpuNeed, count: int) -> bool:
    """Pods that the nodes could not hold anyway are not the quota's concern."""
    by_limit: dict[str | None, tuple[int, int]] = {}
    for option in need.options:
        each, slots = by_limit.get(limit := tightest(option, left), (option.each, 0))
        by_limit[limit] = min(each, option.each), slots + option.slots * need.pieces
    pieces = count * need.pieces
    enough_nodes = sum(slots for _, slots in by_limit.values()) >= pieces
    allowed = 0.0
    for limit, (each, slots) in by_limit.items():
        by_quota = max(0, left[limit]) // max(1, each) if limit else math.inf
        allowed += min(by_quota, slots) if enough_nodes else by_quota
    return allowed >= pieces
