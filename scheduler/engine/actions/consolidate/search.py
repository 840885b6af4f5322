"""Plans for one waiting group, and carries the plan out. The action and `defrag` both use this."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pyroclast.api.scheduler_state import PlannedMove
from scheduler.engine.actions.consolidate.consolidations import Consolidations
from scheduler.engine.actions.consolidate.planner import Findings, Planner
from scheduler.engine.actions.moving.budget import MoveBudget
from scheduler.engine.actions.moving.movable import Movable
from scheduler.engine.actions.takeover import Takeover
from scheduler.engine.placement.placer import Placer
from scheduler.engine.quota.quota import Quota
from scheduler.engine.reservations.reservations import Reservations
from scheduler.engine.reservations.resources import Placement, placement_of, usage_of
from scheduler.engine.state import gangs
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import NO_NODES, PodGroupInfo, PodInfo, total

_PODS_NAMED = 3
_REFUSALS_SHOWN = 5


class Verdict(NamedTuple):
    """The fields of a `DefragRequest` that the scheduler fills in."""

    answer: str
    moves: Sequence[PlannedMove] = ()
    pod: str = ""
    needless: bool = False


@dataclass
class Search:
    cluster: Cluster
    placer: Placer
    quota: Quota
    reservations: Reservations
    takeover: Takeover
    movable: Movable
    budget: MoveBudget
    consolidations: Consolidations

    def ruled_out(self, group: PodGroupInfo) -> Verdict | None:
        """Why a search would be in vain. This is quick."""
        failure = group.failure
        if self.reservations.eviction_of(group):
            return Verdict("Pods are making way for it already.", needless=True)
        if gangs.is_ready(group) and not group.waiting:
            started = all(member.bound for member in group.placed.values())
            text = "None of its pods is waiting." if started else "It fits without moving anything."
            return Verdict(text, needless=True)
        if failure is None or not failure.batch or not gangs.still_waiting(group, failure.batch):
            why = f" {group.wait.summary}" if group.wait else ""
            return Verdict(f"It has too few pods to plan for.{why}")
        if failure.refusal is not NO_NODES or group.hopeless:
            return Verdict(f"Moving pods would not help. {(group.wait or failure.refusal).summary}")
        growth = self.quota.growth(group, failure.batch)
        own = self.takeover.own(group, failure.batch)
        free = total([self.cluster.free(), *(each.reserved.amounts(self.cluster) for each in own)])
        for name, need in total(self.cluster.least_charge(m.shape) for m in failure.batch).items():
            if need > (left := free.get(name, 0)) and name in self.cluster.free():
                unit = self.cluster.measure(name)
                text = f"it needs {unit.of(need)}, and {unit.state(left, 'free')} and unreserved"
                return Verdict(f"Moving pods would not help: {text} in the whole cluster.")
        if not own and (refusal := self.quota.over_limit(group, growth)):
            return Verdict(f"Moving pods would not help. {refusal.summary}")
        return None

    def run(self, group: PodGroupInfo, findings: Findings) -> Verdict:
        """Move pods for a group that is not `ruled_out`, if a plan is found."""
        batch, left = group.failure.batch if group.failure else (), self.budget.left()
        planner = Planner(
            self.cluster,
            self.placer,
            self.quota,
            self.reservations,
            self.movable,
            group,
            self.takeover.own(group, batch),
            left,
            findings,
        )
        if (found := planner.plan(batch)) is None:
            return Verdict(_no_plan(findings, left))
        if not found.relocations:
            return Verdict(
                "It will fit once the pods that are terminating are gone.", needless=True
            )
        moves = [self._describe(each.place.member, each.place) for each in found.relocations]
        self.consolidations.begin(group, found)
        return Verdict(f"It fits once {_pods(len(moves))} moved.", moves, batch[0].uid)

    def _describe(self, member: PodInfo, target: Placement) -> PlannedMove:
        source = self._place(placement_of(member))
        return PlannedMove(member.uid, member.pod.key, source, self._place(target))

    def _place(self, place: Placement) -> str:
        devices = dict.fromkeys(at[2] for at, _ in usage_of(place.row, place.devices))
        node = self.cluster.nodes.names[place.row]
        # A device's ID may hold its node's name, which need not be said twice.
        short = dict.fromkeys(each.rpartition(f"/{node}/")[2].partition("#")[0] for each in devices)
        return f"{node}/{','.join(short)}" if devices else node


def _no_plan(findings: Findings, budget_left: int) -> str:
    parts = ["No way was found to make it fit by moving pods."]
    if findings.over_budget:
        parts.append(f"The hourly budget, movesPerHour, has only {budget_left} left.")
    by_refusal: defaultdict[str, list[str]] = defaultdict(list)
    for pod, refusal in findings.refusals.items():
        by_refusal[refusal].append(pod)
    for refusal in sorted(by_refusal, key=lambda each: -len(by_refusal[each]))[:_REFUSALS_SHOWN]:
        first, *others = by_refusal[refusal]
        more = len(others) - _PODS_NAMED + 1
        named = ", ".join(others[: _PODS_NAMED - 1]) + (f" and {more} more" if more > 0 else "")
        parts.append(f"Pod {first} {refusal}{f' (also {named})' if others else ''}.")
    return "\n".join(parts)


def _pods(count: int) -> str:
    return "1 pod has" if count == 1 else f"{count} pods have"
