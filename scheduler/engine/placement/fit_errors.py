"""Why a batch of pods finds no nodes, worked out only when somebody is to be told."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from pyroclast.api.quantity import Amounts, add_amounts, format_amount
from pyroclast.api.waits import Cause, Wait
from scheduler.arrays import EVERY_ROW, Mask
from scheduler.devices.vgpu.requests import GpuRequest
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
            on_cards = self._card_room(stuck)
            has_room = self._placer.has_room(stuck.shape) & self._placer.eligible(stuck)
        if len(batch) == 1:
            opening = f"Pod {stuck.pod.metadata.name} fits on no node now"
        else:
            opening = f"Only {placed} of the {len(batch)} pods that must start together fit now"
        if short:
            return _cluster_full(opening, short, needs[short], free[short], ruled_out)
        if not has_room.any():
            summary = f"{opening}. Enough is free in total, but not in one place{on_cards}."
            advice = "wait for running work to end, or ask for smaller pods."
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
        if not nodes.present.any():
            return _never("The cluster has no nodes.", "", 0, "add nodes.")
        eligible = self._placer.eligible(member)
        if not eligible.any():
            summary = f"No node suits pod {member.pod.metadata.name}, {_NEVER}."
            advice = "loosen its selectors or tolerations, or add nodes that suit it."
            ruled_out = self._ruled_out(member, fixed_only=True)
            return Wait(Cause.NEVER_FITS, summary, advice, nodes=ruled_out)
        room = int(self._cluster.copies(shape, empty=True)[eligible].sum())
        if room >= count:
            return None
        if not room and (wait := self._cards_too_small(shape.cards, eligible)):
            return wait
        for resource, need in shape.request.items():
            if need > (largest := int(nodes.allocatable[resource][eligible].max())):
                summary = f"It needs {_some(resource, need)} on one node and the largest has "
                summary += f"{format_amount(resource, largest)}, {_NEVER}."
                return _never(summary, resource, need - largest, _SMALLER)
        return _outnumbered(count, f"like {member.pod.metadata.name}", room)

    def _too_many(self, kinds: list[list[PodInfo]]) -> Wait | None:
        """Unlike pods compete too: each takes the place of any pod that asks for no more."""
        sizes: defaultdict[Hashable, list[PodInfo]] = defaultdict(list)
        suited: dict[Hashable, Mask] = {}
        for pods in kinds:
            size = (frozenset(pods[0].shape.request.items()), pods[0].shape.cards)
            sizes[size] += pods
            suited[size] = self._placer.eligible(pods[0]) | suited.get(size, False)
        for member, *_ in sizes.values():
            rivals = [size for size, pods in sizes.items() if _covers(pods[0].shape, member.shape)]
            eligible = np.logical_or.reduce([suited[size] for size in rivals])
            room = int(self._cluster.copies(member.shape, empty=True)[eligible].sum())
            if room < (count := sum(len(sizes[size]) for size in rivals)):
                return _outnumbered(count, f"as large as {member.pod.metadata.name}", room)
        return None

    def _cards_too_small(self, pod: GpuRequest | None, nodes: Mask) -> Wait | None:
        if pod is None or pod.plain:
            return None
        cards = self._cluster.cards
        sizes = (cards.memory * cards.eligible(pod, EVERY_ROW))[nodes]
        if not sizes.any():
            summary = f"No healthy card has the type, id and mode that it asks for, {_NEVER}."
            return _never(summary, "", 0, "change its card selectors, or add such cards.")
        for ask in pod.containers:
            if ask.memory > (largest := int(sizes.max())):
                summary = f"It needs {ask.memory} {pod.dialect.memory} on one card and the "
                summary += f"largest has {largest}, {_NEVER}."
                advice = f"ask for at most {largest} a card, or add larger cards."
                return _never(summary, pod.dialect.memory, ask.memory - largest, advice)
            if ask.number > (most := int((sizes >= max(1, ask.memory)).sum(axis=1).max())):
                summary = f"It needs {ask.number} such cards on one node and the most is {most}, "
                return _never(
                    f"{summary}{_NEVER}.", pod.dialect.number, ask.number - most, _SMALLER
                )
        return None

    def _card_room(self, member: PodInfo) -> str:
        if (pod := member.shape.cards) is None or pod.plain:
            return ""
        cards = self._cluster.cards
        room = np.where(cards.eligible(pod, EVERY_ROW), cards.room, 0)[
            self._placer.eligible(member)
        ]
        ask = pod.containers[0]
        need = ask.memory or f"{ask.percent}% of the"
        return (
            f": it needs {need} {pod.dialect.memory} on each of {ask.number} card(s), "
            f"and the most free on a card is {int(room.max(initial=0))}"
        )

    def _ruled_out(
        self, member: PodInfo, *, fixed_only: bool = False
    ) -> tuple[tuple[str, int], ...]:
        """Each node counts under the first condition that it fails, lasting ones first."""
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
    same_cards = small.cards is None or small.cards == large.cards
    return same_cards and not excess(small.request, large.request)


def _outnumbered(count: int, which: str, room: int) -> Wait:
    summary = f"It needs {count} pods {which} at once, and the nodes "
    summary += f"could hold {room} even if empty, {_NEVER}."
    return _never(summary, "", count - room, "lower minAvailable, ask for less, or add nodes.")


def _some(resource: str, value: int) -> str:
    return f"{format_amount(resource, value)} {resource}"


def _never(summary: str, resource: str, short: int, advice: str) -> Wait:
    return Wait(Cause.NEVER_FITS, summary, advice, resource=resource, short_by=short)
