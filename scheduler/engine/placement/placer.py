"""Chooses nodes and devices for pods."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice

import numpy as np

from pyroclast.api.remedies import Action
from scheduler.arrays import EVERY_ROW, Ints, Mask, Scores
from scheduler.devices.kind import Assignments
from scheduler.engine.gpu_needs import GpuNeeds
from scheduler.engine.placement import retries
from scheduler.engine.placement.fit import Fit
from scheduler.engine.placement.foresight import place_with_foresight
from scheduler.engine.placement.gpu_budget import Budget, GpuBudgets
from scheduler.engine.placement.rankings import Rankings
from scheduler.engine.profile import Profile
from scheduler.engine.protocols import Arranger, Check, Cost, CurableCheck, Settle
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.downtime import has_own_run_time
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodGroupInfo, PodInfo

_SEARCH_STEPS = 400
_SEARCH_PODS = 64
_DEVICE_CHOICES = 4
_CHOICES_WITHIN_QUOTA = 256

Accept = Callable[[PodInfo, Assignments], bool]


class Placer:
    """A placement changes the cluster's state at once. To be able to undo it, open a trial."""

    def __init__(self, cluster: Cluster, profile: Profile) -> None:
        self._fit = Fit(cluster.nodes)
        self._cluster = cluster
        self._profile = profile
        self._filters = [*profile.shape_filters, self._fit]
        self._rankings = Rankings(cluster.nodes, profile, self._fit, cluster.pacer)
        self._steps_left = 0
        self._accept: Accept | None = None
        self.gpu_needs = GpuNeeds(cluster, profile)
        self.gpu_budgets = GpuBudgets(cluster, self.gpu_needs)

    def place_batch(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> bool:
        """Place all of the batch, or leave no trace."""
        return self.arrange(group, batch, self.settle)

    def place_on_any_gpus(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> bool:
        """If it fails within the limits on GPUs, go past them, to find out which is in the way."""
        if self.place_batch(group, batch):
            return True
        if not self.gpu_budgets.in_the_way(group, batch):
            return False
        with self.gpu_budgets.as_if_freed(None):
            return self.place_batch(group, batch)

    @contextmanager
    def only(self, accept: Accept) -> Iterator[None]:
        """Meanwhile, give pods only such devices."""
        self._accept = accept
        try:
            yield
        finally:
            self._accept = None

    def arrange(
        self,
        group: PodGroupInfo,
        batch: Sequence[PodInfo],
        settle: Settle,
        cost: Cost | None = None,
    ) -> bool:
        """Each arranger chooses among the nodes that the ones listed before it have chosen."""
        for arranger in reversed(self._profile.arrangers):
            settle = partial(_arranged, arranger, group, settle, cost)
        return settle(batch, None)

    def arranges(self, group: PodGroupInfo) -> bool:
        """Whether an arranger may narrow the group's nodes. The topology plugin is always one."""
        asks = group.podgroup is not None and group.podgroup.spec.asks_for_closeness
        return asks or len(self._profile.arrangers) > 1

    def settle(self, batch: Sequence[PodInfo], within: Mask | None) -> bool:
        """Take the best node for each pod in turn. If that fails, look for another way."""
        if len(batch) <= 1:
            return not batch or self.place(batch[0], within)
        if not self.could_fit(batch, within):
            return False
        if not self.gpu_budgets.could_allow(batch, partial(self._free_slots, within)):
            return False
        with self._cluster.trial() as trial, self._cluster.arriving(batch[0].group):
            if self._place_in_turn(batch, within):
                trial.keep()
                return True
        return not self._greedy_is_exact(batch) and self.search(batch, within, lambda: True)

    def place(
        self, member: PodInfo, within: Mask | None = None, rest: Counter[Shape] | None = None
    ) -> bool:
        """It leaves enough GPU quota for the `rest` of its batch."""
        if budget := self.gpu_budgets.of(member, rest):
            return self._place_on_first(member, self._options(member, within, 1, budget))
        scores = self._scores(member, within)
        if not len(scores) or scores.item(best := int(scores.argmax())) == -np.inf:
            return False
        for devices in self._assignments(member, best, 1, None):
            self._cluster.place(member, best, devices)
            return True
        # On the best node, each container fits but not all of them together.
        return self._place_on_first(member, self._options(member, within, 1, None))

    def place_on(self, member: PodInfo, row: int) -> bool:
        assignments = self.fits_on(member, row)
        if assignments:
            self._cluster.place(member, row, assignments[0])
        return bool(assignments)

    def fits_on(self, member: PodInfo, row: int) -> list[Assignments]:
        """The best way to put the pod on that node, if there is one."""
        self._cluster.pacer.spend(0.1)
        if not self._rankings.fits(member.shape, row):
            return []
        if not all(check.passes[row] for check in self._pod_checks(member)):
            return []
        return self._assignments(member, row, 1, self.gpu_budgets.of(member))

    def search(
        self, batch: Sequence[PodInfo], within: Mask | None, accept: Callable[[], bool]
    ) -> bool:
        """Place the hardest pods first, with a bounded amount of backtracking."""
        ordered = self.hardest_first(batch)
        if place_with_foresight(self._cluster, ordered, partial(self.place, within=within), accept):
            return True
        settled, open_ended = ordered[:-_SEARCH_PODS], ordered[-_SEARCH_PODS:]
        self._steps_left = _SEARCH_STEPS
        with self._cluster.trial() as trial:
            if all(self.place(m, within) for m in settled) and self._try(
                open_ended, within, accept
            ):
                trial.keep()
                return True
        return False

    def hardest_first(self, batch: Sequence[PodInfo]) -> list[PodInfo]:
        """The pods with the fewest slots first. Those with required pod affinity go last."""
        samples = {member.shape: member for member in batch}
        if len(samples) == 1:
            return sorted(batch, key=_needs_other_pods)
        slots = {
            shape: (
                int(self._cluster.copies(shape, empty=True)[self.eligible(member)].sum()),
                position,
            )
            for position, (shape, member) in enumerate(samples.items())
        }
        return sorted(batch, key=lambda member: (_needs_other_pods(member), slots[member.shape]))

    def fit_key(self, member: PodInfo) -> Hashable:
        """Equal for pods of one group that fit on exactly the same nodes."""
        return member.uid if self.has_pod_rules(member) else member.shape

    def batch_key(self, group: PodGroupInfo, batch: Sequence[PodInfo]) -> Hashable:
        """Equal for batches that fit in exactly the same cases; None if there is no telling."""
        if self.arranges(group) or any(map(self.has_pod_rules, batch)):
            return None
        queue = group.queue if self._profile.queue_filters else None
        return (
            queue,
            self.overlaps(batch[0]) if batch else 0,
            len(batch),
            *(member.shape for member in batch),
        )

    def has_pod_rules(self, member: PodInfo) -> bool:
        """Whether where the pod fits depends on more than its shape."""
        self._cluster.pacer.spend(0.015)
        if self._cluster.downtime.by_row and has_own_run_time(member):
            return True
        for each in self._profile.pod_filters:  # noqa: SIM110 (`any` is slower)
            if each.concerns(member):
                return True
        return False

    def overlaps(self, member: PodInfo) -> int:
        """Equal for pods that maintenance and quarantine keep off the same nodes; 0 for none."""
        downtime = self._cluster.downtime
        return downtime.overlaps_of(member, self._cluster.now) if downtime.by_row else 0

    def checks(self, member: PodInfo) -> Iterator[Check]:
        """Every condition on the pod, over every row."""
        for each in self._filters:
            yield from each.check_shape(member.shape, EVERY_ROW)
        yield from self._pod_checks(member)

    def with_free_resources(self, shape: Shape) -> Mask:
        """The nodes with enough free resources for such a pod, whatever else rules them out."""
        mask = self._cluster.nodes.present.copy()
        for check in self._fit.check_shape(shape, EVERY_ROW):
            mask &= check.passes
        return mask

    def eligible(self, member: PodInfo) -> Mask:
        """The nodes that pass every check which no eviction could change."""
        mask = self._cluster.nodes.present.copy()
        for check in self.checks(member):
            if check.fixed:
                mask &= check.passes
        return mask

    def slots_if_empty(self, member: PodInfo) -> Ints:
        """At most how many such pods each node could take with nothing on it."""
        return self._cluster.copies(member.shape, empty=True) * self.eligible(member)

    def allowed_by_queue(self, member: PodInfo, rows: Ints) -> Mask:
        """Which of these nodes the pod's queue may use. Only for a pod without pod rules."""
        mask = np.ones(len(rows), np.bool_)
        for check in self._pod_checks(member):
            if check.fixed:
                mask &= check.passes[rows]
        return mask

    def _place_in_turn(self, batch: Sequence[PodInfo], within: Mask | None) -> bool:
        """A pod with required affinity is tried again last, as it may need one of the others."""
        group = batch[0].group
        limited = group and self.gpu_budgets.in_the_way(group, batch)
        rest = Counter(member.shape for member in batch) if limited else None
        while batch:
            left = []
            for member in batch:
                if rest:
                    rest[member.shape] -= 1
                if not self.place(member, within, rest):
                    if not _needs_other_pods(member):
                        return False
                    left.append(member)
            if len(left) == len(batch):
                return False
            batch = left
        return True

    def could_fit(self, batch: Sequence[PodInfo], within: Mask | None) -> bool:
        """A quick bound, which spares a large gang a long trial that must fail."""
        for shape, count in Counter(member.shape for member in batch).items():
            self._cluster.pacer.spend(0.5)
            feasible = self._rankings.of(shape).feasible
            if within is not None:
                feasible = feasible & within
            if np.count_nonzero(feasible) < count and (
                not feasible.any()
                or self._cluster.copies(shape, empty=False)[feasible].sum() < count
            ):
                return False
        return True

    def _free_slots(self, within: Mask | None, shape: Shape) -> Ints:
        slots = self._cluster.copies(shape, empty=False) * self._rankings.of(shape).feasible
        return slots if within is None else slots * within

    def _place_on_first(self, member: PodInfo, options: Iterator[tuple[int, Assignments]]) -> bool:
        if option := next(options, None):
            self._cluster.place(member, *option)
        return option is not None

    def _assignments(
        self, member: PodInfo, row: int, limit: int, budget: Budget | None
    ) -> list[Assignments]:
        failures = retries.failed_devices(member) if member.failed_on else None
        if budget is None and self._accept is None:
            return self._fit.assignments(member.shape, row, limit, failures)
        self._cluster.pacer.spend(0.3)
        cluster, accept = self._cluster, self._accept
        chooses = not cluster.choosing.keys().isdisjoint(member.shape.devices)
        many = chooses or cluster.gpu_types.mixed()[row]
        tried = _CHOICES_WITHIN_QUOTA if many else _DEVICE_CHOICES
        ways = iter(self._fit.assignments(member.shape, row, tried, failures))
        if accept:
            ways = filter(partial(accept, member), ways)
        return list(islice(filter(partial(budget.allows, row), ways) if budget else ways, limit))

    def _greedy_is_exact(self, batch: Sequence[PodInfo]) -> bool:
        """Whether a search is pointless: equal pods of one device each fit in any order."""
        shape = batch[0].shape
        one_each = all(kind.takes_one_device(request) for kind, request in shape.devices.items())
        return one_each and all(self.fit_key(member) is shape for member in batch)

    def _try(
        self, pods: Sequence[PodInfo], within: Mask | None, accept: Callable[[], bool]
    ) -> bool:
        if not pods:
            return accept()
        group = pods[0].group
        limited = group and group.gpu_models is not None
        rest = Counter(member.shape for member in pods[1:]) if limited else None
        budget = self.gpu_budgets.of(pods[0], rest)
        options = self._options(pods[0], within, _DEVICE_CHOICES, budget)
        for row, devices in islice(options, _SEARCH_STEPS):
            if self._steps_left <= 0:
                break
            self._steps_left -= 1
            with self._cluster.trial() as trial:
                self._cluster.place(pods[0], row, devices)
                if self.could_fit(pods[1:], within) and self._try(pods[1:], within, accept):
                    trial.keep()
                    return True
        return False

    def _options(
        self, member: PodInfo, within: Mask | None, per_node: int, budget: Budget | None
    ) -> Iterator[tuple[int, Assignments]]:
        """Places for the pod, best first. Undo any placement before asking for the next."""
        if budget:
            within = budget.nodes() if within is None else within & budget.nodes()
        scores = self._scores(member, within).copy()
        while len(scores) and scores[row := int(scores.argmax())] > -np.inf:
            scores[row] = -np.inf
            for devices in self._assignments(member, row, per_node, budget):
                yield row, devices

    def _scores(self, member: PodInfo, within: Mask | None) -> Scores:
        """The pod's score on each node. Do not change it: it may be the shape's cached array."""
        self._cluster.pacer.spend(0.6)
        scores, feasible = ranking = self._rankings.of(member.shape)
        if within is not None:
            feasible = feasible & within
        for check in self._pod_checks(member):
            feasible = feasible & check.passes
        if feasible is not ranking.feasible:
            scores = np.where(feasible, scores, -np.inf)
        for scorer in self._profile.pod_scorers:
            if (more := scorer.score_pod(member, feasible)) is not None:
                scores = scores + more
        if member.failed_on:
            scores = retries.away_from_failures(scores, member, self._cluster.nodes)
        return scores

    def _pod_checks(self, member: PodInfo) -> Iterator[Check]:
        if overlaps := self.overlaps(member):
            unquarantined, unmaintained = self._cluster.downtime.open_to(overlaps)
            yield CurableCheck("quarantined", unquarantined, Action.RELEASE_NODES)
            yield CurableCheck(
                "closed to it for maintenance", unmaintained, Action.CANCEL_MAINTENANCE
            )
        for queue_filter in self._profile.queue_filters:
            if member.group and member.group.queue:
                yield from queue_filter.check_queue(member.group.queue)
        for each in self._profile.pod_filters:
            if each.concerns(member):
                self._cluster.pacer.spend(1)
                yield from each.check_pod(member)


def _arranged(
    arranger: Arranger,
    group: PodGroupInfo,
    inner: Settle,
    cost: Cost | None,
    batch: Sequence[PodInfo],
    outer: Mask | None,
) -> bool:
    if outer is None:
        return arranger.arrange(group, batch, inner, cost)

    def settle(pods: Sequence[PodInfo], within: Mask | None) -> bool:
        return inner(pods, outer if within is None else within & outer)

    return arranger.arrange(group, batch, settle, cost)


def _needs_other_pods(member: PodInfo) -> bool:
    affinity = member.pod.spec.affinity
    return bool(affinity and affinity.pod_affinity and affinity.pod_affinity.required)
