"""Explains why a batch of pods would not fit even on an empty cluster."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from pyroclast.api import wording
from pyroclast.api.quantity import Amounts
from pyroclast.api.references import named
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait
from scheduler.arrays import Mask
from scheduler.engine.placement.empty_slots import EmptySlots
from scheduler.engine.placement.node_checks import ChecksOf, checks_once, node_remedy
from scheduler.engine.placement.out_of_use import OutOfUse
from scheduler.engine.placement.placer import Placer
from scheduler.engine.placement.temporary import CAUSES, awaited_nodes
from scheduler.engine.profile import Profile
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.naming import pods_need, subject_of
from scheduler.engine.state.shapes import Shape
from scheduler.engine.state.work import PodInfo, excess, total

_EXAMINED = 64
"""Of a large gang, only so many pods are tried against every node to explain its wait."""
_ADD, _ADD_LARGER = Remedy(Action.ADD_NODES), Remedy(Action.ADD_LARGER_NODES)
_NODE_STATES = {
    Action.CANCEL_MAINTENANCE: "closed to it for maintenance",
    Action.RELEASE_NODES: "quarantined",
    Action.UNCORDON: "cordoned",
    Action.REPAIR_NODES: "not ready",
    Action.TOLERATE: "tainted",
}
_ORDER = (
    *CAUSES,
    *_NODE_STATES,
    Action.UNCORDON_GPUS,
    Action.ALLOW_NODE_GROUPS,
    Action.LOOSEN_SELECTOR,
)

_Alike = list[list[PodInfo]]
"""A batch, as lists of pods that fit on the same nodes."""
_Eligible = Callable[[PodInfo], Mask]


class FitErrors:
    def __init__(self, cluster: Cluster, profile: Profile, placer: Placer) -> None:
        self._blockers = profile.blockers
        self._cluster = cluster
        self._placer = placer
        self._out_of_use = OutOfUse(cluster)
        self._empty_slots = EmptySlots(cluster, placer)

    def impossible(self, batch: Sequence[PodInfo], checks: ChecksOf | None = None) -> Wait | None:
        """Why the batch would not fit even if every other pod were gone."""
        by_key: defaultdict[Hashable, list[PodInfo]] = defaultdict(list)
        for member in batch:
            fit_key = self._placer.fit_key(member)
            if fit_key not in by_key and (wait := self._blocked(member, batch)):
                return wait
            if fit_key in by_key or len(by_key) < _EXAMINED:
                by_key[fit_key].append(member)
        alike = list(by_key.values())
        if all(self._empty_slots.surely_enough(pods[0], len(batch)) for pods in alike):
            return None
        nodes = self._cluster.nodes
        if not nodes.present.any():
            return Wait(Cause.NEVER_FITS, "The cluster has no nodes.", remedies=(_ADD,))
        checks = checks or checks_once(nodes, self._placer)
        if all(self._empty_slots.enough(m, checks(m).eligible(), len(batch)) for m, *_ in alike):
            return None
        wait = self._misfit(batch, alike, lambda member: checks(member).eligible())
        return wait and self._with_other_nodes(wait, batch, alike, checks)

    def beyond_capacity(self, pods: int, needs: Amounts) -> Wait | None:
        """For a gang whose pods do not exist yet."""
        cluster, nodes = self._cluster, self._cluster.nodes
        wait = self._beyond(cluster.capacity(), needs, f"Its {pods} pods need")
        if wait is None or self._beyond(cluster.offered(nodes.present, free=False), needs, ""):
            return wait
        cordoned = nodes.present & ~nodes.schedulable
        remedy = node_remedy(Action.UNCORDON, nodes, cordoned, None)
        return _needs_nodes("It", remedy, [Action.UNCORDON]).advising(remedy, *wait.remedies)

    def _blocked(self, member: PodInfo, batch: Sequence[PodInfo]) -> Wait | None:
        if member.shape.problem:
            summary = f"{subject_of(member, batch)} cannot run: {member.shape.problem}."
            remedies = *member.shape.remedies, Remedy(Action.CORRECT_TEMPLATE)
            return Wait(Cause.UNSUPPORTED, summary, remedies=remedies)
        return next(filter(None, (blocker.blocks(member) for blocker in self._blockers)), None)

    def _with_other_nodes(
        self,
        wait: Wait,
        batch: Sequence[PodInfo],
        alike: _Alike,
        checks: ChecksOf,
    ) -> Wait:
        """Find out whether nodes that are ruled out would do, such as cordoned ones."""
        members = [pods[0] for pods in alike]
        known = set().union(*(checks(member).remedies() for member in members))
        if self._out_of_use.has_cordoned_devices and any(m.shape.devices for m in members):
            known.add(Action.UNCORDON_GPUS)
        actions = [action for action in _ORDER if action in known]

        def misfit(remedied: Collection[Action]) -> Wait | None:
            eligible = {member: checks(member).eligible(remedied) for member in members}
            with self._out_of_use.uncordoned(Action.UNCORDON_GPUS in remedied):
                return self._misfit(batch, alike, eligible.__getitem__)

        if stuck := next((m for m in members if not checks(m).eligible().any()), None):
            wait = replace(wait, nodes=checks(stuck).ruled_out(fixed_only=True))
        if not actions:
            return wait
        if even_then := misfit(actions):
            return (
                wait
                if wait.resource and len(wait.remedies) > 1
                else replace(even_then, nodes=wait.nodes)
            )
        if needed := [action for action in actions if not misfit([action])]:
            remedies = [self._remedy(action, [action], alike, checks) for action in needed]
            del needed[1:]
        else:
            needed = actions
            for action in reversed(actions):
                if not misfit(fewer := [each for each in needed if each is not action]):
                    needed = fewer
            remedies = [self._remedy(needed[-1], needed, alike, checks)]
        who, smaller = subject_of(batch[0], batch[:1]), [r for r in wait.remedies if r.amount]
        if (headline := self._headline(who, needed, remedies[0], alike, checks)) is None:
            return wait.advising(*remedies, *wait.remedies)
        remedies[:1] = headline.remedies or remedies[:1]
        return replace(headline, nodes=wait.nodes).advising(*remedies, *smaller, _ADD)

    def _headline(
        self, who: str, needed: list[Action], remedy: Remedy, alike: _Alike, checks: ChecksOf
    ) -> Wait | None:
        """It names the nodes or devices that are out of use, and may have better remedies."""
        temporary = CAUSES.keys() >= set(needed)
        if remedy.objects and (temporary or needed == [Action.CANCEL_MAINTENANCE]):
            member, *rest = self._gainer(needed[-1], needed, alike, checks)[0]
            if not temporary:
                return self._out_of_use.for_maintenance(who, member, 1 + len(rest), checks)
            nodes, slots = self._cluster.nodes, self._cluster.copies(member.shape, empty=True)
            words, waiting = awaited_nodes(nodes, checks(member), needed, slots, 1 + len(rest))
            summary = f"{who} cannot fit without {words}"
            return Wait(CAUSES[waiting.action], summary, remedies=(waiting,))
        if remedy.action is Action.UNCORDON_GPUS:
            summary = f"{who} cannot fit without {self._out_of_use.these_devices(remedy)}."
            return Wait(Cause.NEVER_FITS, summary)
        return _needs_nodes(who, remedy, needed) if remedy.action in _NODE_STATES else None

    def _remedy(
        self, action: Action, together: Collection[Action], alike: _Alike, checks: ChecksOf
    ) -> Remedy:
        """It names the nodes or the devices that the action adds."""
        if action is Action.UNCORDON_GPUS:
            members = [pods[0] for pods in alike]
            nodes = np.logical_or.reduce([checks(member).eligible(together) for member in members])
            return self._out_of_use.device_remedy(members, nodes, empty=True)
        pods, gain = self._gainer(action, together, alike, checks)
        return node_remedy(action, self._cluster.nodes, gain, pods[0])

    def _gainer(
        self, action: Action, together: Collection[Action], alike: _Alike, checks: ChecksOf
    ) -> tuple[list[PodInfo], Mask]:
        """Pods that the action gives more nodes, and those nodes. Pods with too few come first."""
        others, gains = [each for each in together if each is not action], []
        for pods in alike:
            before, after = checks(pods[0]).eligible(others), checks(pods[0]).eligible(together)
            with self._out_of_use.uncordoned(Action.UNCORDON_GPUS in together):
                slots = self._cluster.copies(pods[0].shape, empty=True)
            gain = after & ~before & (slots > 0)
            gains.append(((not gain.any(), bool(slots[before].sum() >= len(pods))), pods, gain))
        _, pods, gain = min(gains, key=lambda each: each[0])
        return pods, gain

    def _misfit(self, batch: Sequence[PodInfo], alike: _Alike, eligible: _Eligible) -> Wait | None:
        for member, *others in alike:
            if wait := self._too_large(batch, member, 1 + len(others), eligible(member)):
                return wait
        if len(alike) == 1:
            return None
        usable = np.logical_or.reduce([eligible(pods[0]) for pods in alike])
        if sum(map(len, alike)) < len(batch):
            usable = usable | self._cluster.nodes.schedulable  # not all the pods are examined
        needs = total(member.shape.request for member in batch)
        offered = self._cluster.offered(usable, free=False)
        return self._beyond(offered, needs, pods_need(batch)) or self._too_many(
            batch, alike, eligible
        )

    def _beyond(self, capacity: Amounts, needs: Amounts, who_needs: str) -> Wait | None:
        for resource, need in needs.items():
            if need > (have := capacity.get(resource, need)):
                unit = self._cluster.measure(resource)
                summary = f"{who_needs} {unit.of(need)} together, and all the nodes that "
                summary += f"they could use have {unit.bare(have)}"
                remedies = *unit.at_most(Action.ASK_LESS, have), _ADD
                return _never(summary, remedies, resource, need - have)
        return None

    def _too_large(
        self, batch: Sequence[PodInfo], member: PodInfo, count: int, eligible: Mask
    ) -> Wait | None:
        cluster, shape = self._cluster, member.shape
        if (slots := int(cluster.copies(shape, empty=True)[eligible].sum())) >= count:
            return None
        if slots:
            return _outnumbered(batch, count, f"like {member.pod.metadata.name}", slots)
        nodes, who = cluster.nodes, subject_of(member, batch)
        remedies: tuple[Remedy, ...]
        for resource, need in shape.request.items():
            if not (resource in nodes.allocatable and nodes.allocatable[resource].any()):
                summary = f"{who} needs {cluster.measure(resource).of(need)}, and no node has any"
                remedies = Remedy(Action.DROP_RESOURCE, resource=resource), _ADD
                return _never(summary, remedies, resource, need)
        if not eligible.any():
            return _never(f"No node suits {who[0].lower()}{who[1:]}", (_ADD,))
        for kind, request in shape.devices.items():
            if why := kind.too_large(request, eligible):
                remedies = *why.remedies, _ADD_LARGER if why.short_by else _ADD
                summary = f"{who} needs {why.needs}, and {why.but}"
                return _never(summary, remedies, why.resource, why.short_by)
        which = "" if np.array_equal(eligible, nodes.present) else " that suits it"
        for resource, need in shape.request.items():
            if need > (largest := int(nodes.allocatable[resource][eligible].max())):
                unit = cluster.measure(resource)
                summary = f"{who} needs {unit.of(need)} on one node, and the largest{which} "
                remedies = *unit.at_most(Action.ASK_LESS_PER_POD, largest), _ADD_LARGER
                return _never(
                    f"{summary}has {unit.bare(largest)}", remedies, resource, need - largest
                )
        return _never(f"{who} needs more than any one node{which} has", (_ADD_LARGER,))

    def _too_many(
        self, batch: Sequence[PodInfo], alike: _Alike, eligible: _Eligible
    ) -> Wait | None:
        """Pods of different shapes compete: each uses up a slot of any pod that is no larger."""
        sizes: defaultdict[object, _Alike] = defaultdict(list)
        for pods in alike:
            shape = pods[0].shape
            sizes[frozenset(shape.request.items()), tuple(shape.devices.items())].append(pods)
        for (member, *_), *_ in sizes.values():
            larger = (each for each in sizes.values() if _covers(each[0][0].shape, member.shape))
            rivals = list(chain(*larger))
            usable = np.logical_or.reduce([eligible(pods[0]) for pods in rivals])
            slots = int(self._cluster.copies(member.shape, empty=True)[usable].sum())
            if slots < (count := sum(map(len, rivals))):
                return _outnumbered(batch, count, f"as large as {member.pod.metadata.name}", slots)
        return None


def _needs_nodes(who: str, remedy: Remedy, states: Sequence[Action]) -> Wait:
    """As `It cannot fit without nodes a and b, which are cordoned.`"""
    nodes = [each for each in remedy.objects if each.kind == "Node"]
    state = wording.listed([_NODE_STATES[each] for each in states if each in _NODE_STATES], " or ")
    which = f"which {'is' if len(nodes) == 1 else 'are'} {state}"
    summary = f"{who} cannot fit without {named(nodes, more=remedy.more)}, {which}."
    return Wait(Cause.NEVER_FITS, summary)


def _covers(large: Shape, small: Shape) -> bool:
    """Whether `large` asks for all that `small` does."""
    same_devices = small.devices.items() <= large.devices.items()
    return same_devices and not excess(small.request, large.request)


def _outnumbered(batch: Sequence[PodInfo], count: int, which: str, slots: int) -> Wait:
    same = count == len(batch) and len({member.shape for member in batch}) == 1
    summary = f"It needs {count} pods{'' if same else f' {which}'} at once, and the nodes "
    summary += f"could hold {slots} even if empty"
    group = batch[0].group
    fewer = [Remedy(Action.FEWER_PODS, amount=group.ready + slots)] if same and group else []
    return _never(summary, (*fewer, _ADD), "", count - slots)


def _never(opening: str, remedies: tuple[Remedy, ...], resource: str = "", short: int = 0) -> Wait:
    summary = f"{opening}, so it cannot fit on today's nodes."
    return Wait(Cause.NEVER_FITS, summary, resource=resource, short_by=short, remedies=remedies)
