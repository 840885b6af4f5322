"""Which nodes a pod's checks rule out, and which of those a remedy would give back to it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable

import numpy as np

from pyroclast.api.references import MOST_NAMED, Ref
from pyroclast.api.remedies import Action, Remedy, for_taint
from scheduler.arrays import Mask
from scheduler.engine.placement.placer import Placer
from scheduler.engine.protocols import Check, CurableCheck, TemporaryCheck
from scheduler.engine.state.nodes import Nodes
from scheduler.engine.state.work import PodInfo

OUT_OF_SERVICE = (Action.UNCORDON, Action.REPAIR_NODES)
_STATES = (*OUT_OF_SERVICE, Action.RELEASE_NODES, Action.CANCEL_MAINTENANCE)


class NodeChecks:
    def __init__(self, nodes: Nodes, checks: Iterable[Check]) -> None:
        self._nodes = nodes
        self._checks = sorted(checks, key=lambda check: (not check.fixed, _is_state(check)))
        self._eligible: Mask | None = None

    def remedies(self) -> set[Action]:
        return {check.remedy for check in self._checks if isinstance(check, CurableCheck)}

    def temporary(self, remedies: Collection[Action]) -> list[TemporaryCheck]:
        return [c for c in self._checks if isinstance(c, TemporaryCheck) and c.remedy in remedies]

    def eligible(self, remedied: Collection[Action] = ()) -> Mask:
        """The nodes that pass every check which no eviction could change, after these remedies."""
        if self._eligible is not None and not remedied:
            return self._eligible
        mask = self._nodes.present.copy()
        for check in self._checks:
            if check.fixed and not (isinstance(check, CurableCheck) and check.remedy in remedied):
                mask &= check.passes
        if not remedied:
            self._eligible = mask
        return mask

    def ruled_out(self, *, fixed_only: bool = False) -> tuple[tuple[str, int], ...]:
        """How many nodes fail each check. A node counts once, under a permanent check if any."""
        left = self._nodes.present.copy()
        before, counts = int(np.count_nonzero(left)), Counter[str]()
        for check in self._checks:
            if check.fixed or not fixed_only:
                left &= check.passes
                if (after := int(np.count_nonzero(left))) < before:
                    counts[check.why] += before - after
                    before = after
        return tuple(counts.most_common(5))


def _is_state(check: Check) -> bool:
    """A cordon is blamed last, so that it is counted only for nodes that would otherwise suit."""
    return isinstance(check, CurableCheck) and (check.remedy in _STATES or check.remedy.is_waiting)


ChecksOf = Callable[[PodInfo], NodeChecks]


def checks_once(nodes: Nodes, placer: Placer) -> ChecksOf:
    """Checking every node is slow, so one reason does it once for each pod that it looks at."""
    known: dict[PodInfo, NodeChecks] = {}

    def checks(member: PodInfo) -> NodeChecks:
        if member not in known:
            known[member] = NodeChecks(nodes, placer.checks(member))
        return known[member]

    return checks


def node_remedy(action: Action, nodes: Nodes, mask: Mask, member: PodInfo | None) -> Remedy:
    """It names the first few of these nodes, and any of their taints that must be tolerated."""
    rows = sorted(np.flatnonzero(mask).tolist(), key=nodes.names.__getitem__)
    named = rows[:MOST_NAMED]
    tolerations = member.pod.spec.tolerations if member else []
    taints = dict.fromkeys(
        Ref("Taint", f"{taint.key}={taint.value}" if taint.value else taint.key)
        for row in (named if action is Action.TOLERATE else ())
        if (node := nodes.objects[row])
        for taint in node.spec.taints
        if taint.effect != "PreferNoSchedule"
        and for_taint(taint.key) is action
        and not taint.tolerated_by(tolerations)
    )
    objects = (*list(taints)[:MOST_NAMED], *(Ref("Node", nodes.names[row]) for row in named))
    return Remedy(action, objects, more=len(rows) > len(named))
