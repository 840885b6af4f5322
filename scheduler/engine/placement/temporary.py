"""Explains a wait for nodes that a plugin keeps pods off only for the time being."""

from collections.abc import Collection

import numpy as np
from msgspec.structs import replace

from pyroclast.api import wording
from pyroclast.api.references import named
from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause
from scheduler.arrays import Ints
from scheduler.engine.placement.node_checks import NodeChecks, node_remedy
from scheduler.engine.state.nodes import Nodes

CAUSES = {Action.WAIT_FOR_ZONE: Cause.ZONE_CLOSED, Action.WAIT_FOR_LOAD: Cause.OVERLOADED}


def awaited_nodes(
    nodes: Nodes, checks: NodeChecks, actions: Collection[Action], slots: Ints, count: int
) -> tuple[str, Remedy]:
    """The end of a sentence that names the nodes which so many pods wait for, and the remedy.

    Where it is known when they come back, these are the first to do so that are enough.
    """
    closed = checks.eligible(actions) & ~checks.eligible() & (slots > 0)
    missing = count - slots[checks.eligible()].sum()
    awaited, states, until = np.zeros_like(closed), [], 0.0
    temporary = sorted(checks.temporary(actions), key=lambda check: check.until)
    action = temporary[0].remedy
    for check in temporary:
        if (failing := closed & ~check.passes).any():
            awaited |= failing
            states.append(check.why)
            action, until = check.remedy, check.until
            if until and slots[awaited].sum() >= missing:
                break
    remedy = replace(node_remedy(action, nodes, awaited, None), until=int(until))
    which = f"{named(remedy.objects, more=remedy.more)}, which"
    verb = "is" if len(remedy.objects) == 1 else "are"
    return f"{which} {verb} {wording.listed(states, ' or ')}.", remedy
