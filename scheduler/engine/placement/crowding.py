"""Explains why a batch of pods does not fit beside the pods that are there now."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pyroclast.api import wording
from pyroclast.api.quantity import Amounts, add_amounts
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait
from scheduler.arrays import Mask
from scheduler.devices.kind import Misfit
from scheduler.engine.placement.in_the_way import InTheWay
from scheduler.engine.placement.node_checks import OUT_OF_SERVICE, ChecksOf, NodeChecks, node_remedy
from scheduler.engine.placement.out_of_use import OutOfUse
from scheduler.engine.placement.placer import Placer
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.naming import pods_need, subject_of
from scheduler.engine.state.work import PodInfo

_SHAPES_EXAMINED = 4
_WAIT, _ADD = Remedy(Action.WAIT_FOR_WORK), Remedy(Action.ADD_NODES)


class Crowding:
    def __init__(self, cluster: Cluster, placer: Placer) -> None:
        self.in_the_way = InTheWay(cluster, placer)
        self._cluster = cluster
        self._placer = placer
        self._out_of_use = OutOfUse(cluster)

    def reason(self, batch: Sequence[PodInfo], checks: ChecksOf) -> Wait:
        cluster, counts = self._cluster, Counter(member.shape for member in batch)
        samples = {member.shape: member for member in reversed(batch)}
        needs: Amounts = {}
        for shape, count in counts.items():
            add_amounts(needs, shape.request, count)
        for shape, count in counts.most_common(_SHAPES_EXAMINED):
            member = samples[shape]
            if short := self._shortage(member, count, checks(member).eligible()):
                pods = batch if len(counts) == 1 else [m for m in batch if m.shape is shape]
                wait = _full(pods_need(pods, batch), count, short, checks(member))
                break
        else:
            member = batch[0]
            if len(counts) > 1 and (short := self._too_little(needs, cluster.free(), "")):
                wait = _full(pods_need(batch), len(batch), short, checks(member))
            else:
                wait, member = self._no_place(batch, checks(member) if len(batch) == 1 else None)
        if idle := self._out_of_service(member, counts[member.shape], checks(member)):
            wait = wait.advising(*wait.remedies[:1], *idle, *wait.remedies[1:])
        return self._out_of_use.besides(wait, batch, checks)

    def _shortage(self, member: PodInfo, count: int, eligible: Mask) -> Misfit | None:
        """What the nodes that suit the pod have too little of for so many, all together."""
        cluster, shape = self._cluster, member.shape
        for kind, request in shape.devices.items():
            if short := kind.shortage(request, self._with_all(member, eligible), count):
                return short
        needs = {resource: value * count for resource, value in shape.request.items()}
        if np.array_equal(eligible, cluster.nodes.schedulable):
            return self._too_little(needs, cluster.free(), "")
        free = {name: int(cluster.nodes.free[name][eligible].clip(0).sum()) for name in needs}
        return self._too_little(needs, free, " on the nodes that suit it")

    def _with_all(self, member: PodInfo, nodes: Mask) -> Mask:
        """Those of the nodes that have some of every resource that the pod asks for."""
        for resource in member.shape.request:
            nodes = nodes & (self._cluster.nodes.allocatable[resource] > 0)
        return nodes

    def _too_little(self, needs: Amounts, free: Amounts, where: str) -> Misfit | None:
        for resource, need in needs.items():
            if need > (left := free.get(resource, need)):
                unit = self._cluster.measure(resource)
                needs_text = unit.of(need)
                if resource == "pods":
                    needs_text = wording.count(need, "place") + " in nodes' limits on pods"
                return Misfit(needs_text, unit.state(left, "free") + where, resource, need - left)
        return None

    def _no_place(
        self, batch: Sequence[PodInfo], checks: NodeChecks | None
    ) -> tuple[Wait, PodInfo]:
        """Enough is free in total. Returns the reason, and the first pod that finds no node."""
        with self._cluster.trial():
            placed = 0
            while placed < len(batch) - 1 and self._placer.place(batch[placed]):
                placed += 1
            stuck = batch[placed]
            checks = checks or NodeChecks(self._cluster.nodes, self._placer.checks(stuck))
            ruled_out = checks.ruled_out()
            misfit = self._fragmentation(stuck, checks.eligible())
            move = self.in_the_way.remedies(stuck) if misfit else ()
        who, opening = subject_of(stuck, batch), ""
        if placed:
            fit = "fits" if placed == 1 else "fit"
            opening = f"Only {placed} of the {len(batch)} pods that must start together {fit} now. "
            who = "The next"
        elif len(batch) > 1 and all(member.shape is stuck.shape for member in batch):
            who = f"Each of its {len(batch)} pods"
        if misfit is None:
            summary = f"{opening}{who} is kept off the nodes that have room by its constraints."
            remedies = _WAIT, Remedy(Action.LOOSEN_CONSTRAINTS)
            return Wait(Cause.CONSTRAINTS, summary, nodes=ruled_out, remedies=remedies), stuck
        summary = f"{opening}{who} needs {misfit.needs}, and {misfit.but}. "
        summary += "Enough is free in total, but not in one place."
        return Wait(
            Cause.FRAGMENTED, summary, nodes=ruled_out, remedies=(_WAIT, *move, _ADD)
        ), stuck

    def _fragmentation(self, member: PodInfo, eligible: Mask) -> Misfit | None:
        """None if a node that suits the pod has enough free."""
        cluster, shape = self._cluster, member.shape
        if (self._placer.with_free_resources(shape) & eligible).any():
            return None
        for kind, request in shape.devices.items():
            if misfit := kind.fragmentation(request, self._with_all(member, eligible)):
                return misfit
        for resource, need in shape.request.items():
            if need > (most := int(cluster.nodes.free[resource][eligible].max(initial=0))):
                unit = cluster.measure(resource)
                but = f"the most free on one is {unit.bare(most)}" if most else "none has any free"
                return Misfit(f"{unit.of(need)} on one node", but)
        asked = [cluster.measure(r).of(v) for r, v in shape.request.items() if r != "pods"]
        return Misfit(f"{wording.listed(asked) or 'a place'} on one node", "none has all that free")

    def _out_of_service(self, member: PodInfo, count: int, checks: NodeChecks) -> list[Remedy]:
        """Remedies for the cordoned or unready nodes that would let so many such pods fit now."""
        remedies = []
        for action in filter(checks.remedies().__contains__, OUT_OF_SERVICE):
            slots = self._cluster.copies(member.shape, empty=False)
            usable = checks.eligible([action]) & (slots > 0)
            gained = usable & ~checks.eligible()
            if gained.any() and slots[usable].sum() >= count:
                remedies.append(node_remedy(action, self._cluster.nodes, gained, member))
        return remedies


def _full(who_needs: str, pods: int, short: Misfit, checks: NodeChecks) -> Wait:
    return Wait(
        Cause.CLUSTER_FULL,
        f"{who_needs} {short.needs}{' together' if pods > 1 else ''}, and {short.but}.",
        resource=short.resource,
        short_by=short.short_by,
        nodes=checks.ruled_out(fixed_only=True),
        remedies=(_WAIT, _ADD),
    )
