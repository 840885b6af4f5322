"""Explains why a batch of pods does not fit: now, or even on an empty cluster."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from functools import cache
from itertools import chain

import numpy as np

from pyroclast.api.quantity import Amounts, add_amounts, format_amount
from pyroclast.api.waits import Cause, Wait
from scheduler.engine.placement.empty_slots import EmptySlots
from scheduler.engine.placement.in_the_way import InTheWay
from scheduler.engine.placement.placer import Placer
from scheduler.engine.profile import Profile
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodInfo, excess

_NEVER = "so it cannot fit on today's nodes"
_SMALLER = "ask for less, or add larger nodes."
_EXAMINED = 64
"""Of a large gang, only so many pods are tried against every node to explain its wait."""


class FitErrors:
    def __init__(self, cluster: Cluster, profile: Profile, placer: Placer) -> None:
        self._blockers = profile.blockers
        self._cluster = cluster
        self._placer = placer
        self._empty_slots = EmptySlots(cluster, placer)
        self._in_the_way = InTheWay(cluster, placer)

    def impossible(self, batch: Sequence[PodInfo]) -> Wait | None:
        """Why the batch would not fit even if every other pod were gone."""
        alike: defaultdict[Hashable, list[PodInfo]] = defaultdict(list)
        for member in batch:
            fit_key = self._placer.fit_key(member)
            if fit_key not in alike and (wait := self._blocked(member)):
                return wait
            if fit_key in alike or len(alike) < _EXAMINED:
                alike[fit_key].append(member)
        for member, *others in alike.values():
            if wait := self._too_large(member, 1 + len(others)):
                return wait
        if wait := self.beyond_capacity(len(batch), self._need(batch)):
            return wait
        return self._too_many(list(alike.values())) if len(alike) > 1 else None

    def beyond_capacity(self, pods: int, needs: Amounts) -> Wait | None:
        capacity = self._cluster.capacity()
        for resource, need in needs.items():
            if need > (have := capacity.get(resource, need)):
                summary = f"Its {pods} pods need {_some(resource, need)} together, and all "
                summary += f"nodes have {format_amount(resource, have)}, {_NEVER}."
                return _never(summary, resource, need - have, "ask for less, or add nodes.")
        return None

    def crowded_out(self, batch: Sequence[PodInfo]) -> Wait:
        """Why the batch does not fit beside the pods that are there now."""
        free, needs = self._cluster.free(), self._need(batch)
        short = next((name for name, need in needs.items() if need > free.get(name, need)), None)
        if short and len(batch) > _EXAMINED:
            opening = f"The {len(batch)} pods that must start together do not fit now"
            return _cluster_full(opening, short, needs[short], free[short], ())
        with self._cluster.trial():
            placed = 0
            while placed < len(batch) - 1 and self._placer.place(batch[placed]):
                placed += 1
            stuck = batch[placed]
            ruled_out = self._ruled_out(stuck)
            fragmented = None if short else self._fragmentation(stuck)
            in_the_way = "" if fragmented is None else self._in_the_way.describe(stuck)
        if len(batch) == 1:
            opening = f"Pod {stuck.pod.metadata.name} fits on no node now"
        else:
            opening = f"Only {placed} of the {len(batch)} pods that must start together fit now"
        if short:
            return _cluster_full(opening, short, needs[short], free[short], ruled_out)
        if fragmented is not None:
            summary = f"{opening}. Enough is free in total, but not in one place{fragmented}."
            advice = "wait for running work to end, or ask for smaller pods."
            if in_the_way:  # not in the summary, which other namespaces' reasons may quote
                advice += f" In its way: {in_the_way}. `pyroclast defrag` plans what to move."
            return Wait(Cause.FRAGMENTED, summary, advice, nodes=ruled_out)
        advice = "loosen the pods' constraints, or wait for the pods in their way to end."
        return Wait(Cause.CONSTRAINTS, f"{opening}.", advice, nodes=ruled_out)

    def _blocked(self, member: PodInfo) -> Wait | None:
        if member.shape.problem:
            summary = f"Pod {member.pod.metadata.name} cannot run: {member.shape.problem}."
            return Wait(Cause.UNSUPPORTED, summary, "change the pod's template.")
        return next(filter(None, (blocker.blocks(member) for blocker in self._blockers)), None)

    def _need(self, batch: Sequence[PodInfo]) -> dict[str, int]:
        need: dict[str, int] = {}
        for shape, count in Counter(member.shape for member in batch).items():
            add_amounts(need, self._cluster.least_charge(shape), count)
        return need

    def _too_large(self, member: PodInfo, count: int) -> Wait | None:
        nodes, shape = self._cluster.nodes, member.shape
        if self._empty_slots.surely_enough(member, count):
            return None
        if not nodes.present.any():
            return _never("The cluster has no nodes.", "", 0, "add nodes.")
        eligible = self._placer.eligible(member)
        if not eligible.any():
            summary = f"No node suits pod {member.pod.metadata.name}, {_NEVER}."
            advice = "loosen its selectors or tolerations, or add nodes that suit it."
            ruled_out = self._ruled_out(member, fixed_only=True)
            return Wait(Cause.NEVER_FITS, summary, advice, nodes=ruled_out)
        if (slots := self._empty_slots.count(member, eligible, count)) >= count:
            return None
        for kind, request in () if slots else shape.devices.items():
            if why := kind.too_large(request, eligible):
                return _never(f"{why.summary}, {_NEVER}.", why.resource, why.short_by, why.advice)
        for resource, need in shape.request.items():
            if need > (largest := int(nodes.allocatable[resource][eligible].max())):
                summary = f"It needs {_some(resource, need)} on one node and the largest has "
                summary += f"{format_amount(resource, largest)}, {_NEVER}."
                return _never(summary, resource, need - largest, _SMALLER)
        return _outnumbered(count, f"like {member.pod.metadata.name}", slots)

    def _too_many(self, alike: list[list[PodInfo]]) -> Wait | None:
        """Pods of different shapes compete: each uses up a slot of any pod that is no larger."""
        sizes: defaultdict[object, list[list[PodInfo]]] = defaultdict(list)
        for pods in alike:
            shape = pods[0].shape
            sizes[frozenset(shape.request.items()), tuple(shape.devices.items())].append(pods)
        eligible_for = cache(self._placer.eligible)
        for (member, *_), *_ in sizes.values():
            larger = (each for each in sizes.values() if _covers(each[0][0].shape, member.shape))
            rivals = list(chain(*larger))
            if self._empty_slots.surely_enough(member, count := sum(map(len, rivals))):
                continue
            eligible = np.logical_or.reduce([eligible_for(pods[0]) for pods in rivals])
            slots = int(self._cluster.copies(member.shape, empty=True)[eligible].sum())
            if slots < count:
                return _outnumbered(count, f"as large as {member.pod.metadata.name}", slots)
        return None

    def _fragmentation(self, member: PodInfo) -> str | None:
        """None if a node that suits the pod has enough free. Otherwise, any details on devices."""
        eligible, shape = self._placer.eligible(member), member.shape
        if (self._placer.with_free_resources(shape) & eligible).any():
            return None
        clauses = (kind.fragmentation(request, eligible) for kind, request in shape.devices.items())
        details = "; ".join(filter(None, clauses))
        return f": {details}" if details else ""

    def _ruled_out(
        self, member: PodInfo, *, fixed_only: bool = False
    ) -> tuple[tuple[str, int], ...]:
        """How many nodes fail each check. A node counts once, under a permanent check if any."""
        left = self._cluster.nodes.present.copy()
        counts: Counter[str] = Counter()
        for check in sorted(self._placer.checks(member), key=lambda check: not check.fixed):
            if (check.fixed or not fixed_only) and (failing := (left & ~check.passes).sum()):
                counts[check.why] += int(failing)
                left &= check.passes
        return tuple(counts.most_common(5))


def _cluster_full(
    opening: str, resource: str, need: int, free: int, ruled_out: tuple[tuple[str, int], ...]
) -> Wait:
    summary = f"{opening}: it needs {_some(resource, need)}, and "
    summary += f"{format_amount(resource, free)} is free."
    advice = "wait for running work to end, or add nodes."
    return Wait(Cause.CLUSTER_FULL, summary, advice, "", resource, need - free, ruled_out)


def _covers(large: Shape, small: Shape) -> bool:
    """Whether `large` asks for all that `small` does."""
    same_devices = small.devices.items() <= large.devices.items()
    return same_devices and not excess(small.request, large.request)


def _outnumbered(count: int, which: str, slots: int) -> Wait:
    summary = f"It needs {count} pods {which} at once, and the nodes "
    summary += f"could hold {slots} even if empty, {_NEVER}."
    return _never(summary, "", count - slots, "lower minAvailable, ask for less, or add nodes.")


def _some(resource: str, value: int) -> str:
    return f"{format_amount(resource, value)} {resource}"


def _never(summary: str, resource: str, short: int, advice: str) -> Wait:
    return Wait(Cause.NEVER_FITS, summary, advice, resource=resource, short_by=short)
