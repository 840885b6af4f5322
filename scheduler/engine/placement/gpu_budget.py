"""Keeps pods to the types of GPU that their queue's quota and their user's limit still allow."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pyroclast.api.quantity import Amounts
from pyroclast.api.wording import WHOLE_GPUS, is_whole_gpus
from scheduler.arrays import Ints, Mask
from scheduler.devices.kind import Assignments
from scheduler.engine.gpu_needs import GpuNeed, GpuNeeds, Needs, could_allow, might_pass
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodGroupInfo, PodInfo


@dataclass
class Budget:
    """What one pod may take, so that enough is left for the rest of its batch."""

    cluster: Cluster
    member: PodInfo
    need: GpuNeed
    rest: Needs
    left: Amounts

    def nodes(self) -> Mask:
        """Those that may have such GPUs. On a node with several types, `allows` decides."""
        if not self.need.least:
            return self.cluster.nodes.present
        alone, among_others = set(), set()
        for option in self.need.options:
            if not self._leaves_enough(dict.fromkeys(option.resources, option.whole_pod)):
                alone.add(option.type)
                if not self._leaves_enough(dict.fromkeys(option.resources, option.each)):
                    among_others.add(option.type)
        return self.cluster.gpu_types.other_than(frozenset(alone), frozenset(among_others))

    def allows(self, row: int, devices: Assignments) -> bool:
        return self._leaves_enough(self.cluster.gpu_charge(self.member, row, devices))

    def _leaves_enough(self, charge: Amounts) -> bool:
        left = {resource: value - charge.get(resource, 0) for resource, value in self.left.items()}
        return all(left.get(each, 0) >= 0 for each in charge) and could_allow(left, self.rest)


class GpuBudgets:
    def __init__(self, cluster: Cluster, needs: GpuNeeds) -> None:
        self._cluster = cluster
        self._needs = needs
        self._freed: Collection[str] | None = ()

    def of(self, member: PodInfo, rest: Mapping[Shape, int] | None = None) -> Budget | None:
        """None if the pod may have any GPU. `rest` are the pods to be placed after it."""
        group = member.group
        if group is None or group.gpu_models is None:
            return None
        need = self._needs.of_next(group, member.shape)
        others = self._needs.of_shapes(group, rest or {})
        left = self._left(group)
        if not (need.options and might_pass(left, [(need, 1), *others])):
            return None
        return Budget(self._cluster, member, need, others, left)

    def in_the_way(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> list[str]:
        """The limits that keep the batch off some GPUs."""
        if group.gpu_models is None or not batch:
            return []
        return might_pass(self._left(group), self._needs.of_batch(group, batch))

    def could_allow(self, batch: Sequence[PodInfo], free_slots: Callable[[Shape], Ints]) -> bool:
        """A quick bound: whether the types that have quota left have enough free slots."""
        if (group := batch[0].group) is None or not self.in_the_way(group, batch):
            return True
        nodes_with, needs = self._cluster.gpu_types.nodes_with(), []
        for shape, count in Counter(member.shape for member in batch).items():
            if (need := self._needs.of(group, shape)).options:
                slots = free_slots(shape)
                options = (
                    each._replace(slots=int(slots.sum(where=nodes_with[each.type])))
                    for each in need.options
                )
                needs.append((need._replace(options=tuple(options)), count))
        return could_allow(self._left(group), needs)

    def ways_to_free(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> list[tuple[str, ...]]:
        """The limits under which a plan may have to remove pods: none, each one, or all."""
        limits = self.in_the_way(group, batch)
        if not limits:
            return [()]
        needs = self._needs.of_batch(group, batch)
        ways = [(), *((each, WHOLE_GPUS) for each in limits), (*limits, WHOLE_GPUS)]
        found = []
        for way in dict.fromkeys(ways):
            with self.as_if_freed(way):
                found += [way] if could_allow(self._left(group), needs) else []
        return found

    @contextmanager
    def as_if_freed(self, resources: Collection[str] | None) -> Iterator[None]:
        """Place pods as if no other group counted against these limits. None lifts all limits."""
        before, self._freed = self._freed, resources
        try:
            yield
        finally:
            self._freed = before

    def _left(self, group: PodGroupInfo) -> Amounts:
        """While a batch is being placed, its accounts are not charged yet, but `used` is."""
        left: Amounts = {}
        if self._freed is None:
            return left
        for account in group.accounts:
            for resource, limit in account.limits.items():
                if is_whole_gpus(resource):
                    value = limit - group.used.get(resource, 0)
                    if resource not in self._freed:
                        value -= account.taken(resource) - group.charge.get(resource, 0)
                    left[resource] = min(value, left.get(resource, value))
        return left
