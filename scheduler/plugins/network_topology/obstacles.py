"""Pending reasons for pods that their network topology keeps waiting."""

from collections.abc import Sequence

from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait
from scheduler.engine.state.cluster import Cluster
from scheduler.plugins.network_topology.choice import Choice
from scheduler.plugins.network_topology.network import Network, TierError
from scheduler.plugins.network_topology.parts import Part

_LOOSEN = Remedy(Action.LOOSEN_TOPOLOGY)
_CORRECT = Remedy(Action.CORRECT_HYPERNODES), _LOOSEN


def permanent(cluster: Cluster, network: Network, parts: Sequence[Part]) -> Wait | None:
    """A reason that would remain even if all other work finished, if there is one."""
    for part in parts:
        try:
            choice = Choice(cluster, network, part, None)
        except TierError as error:
            owner = f"The networkTopology of {part.title}" if part.title else "Its networkTopology"
            remedies = Remedy(Action.NAME_A_TIER), _LOOSEN
            return Wait(Cause.UNSUPPORTED, f"{owner} {error}.", remedies=remedies)
        if choice.limit < network.top_tier and (wait := _no_domain(part, choice)):
            return wait
    return None


def temporary(cluster: Cluster, network: Network, parts: Sequence[Part]) -> Wait | None:
    """The temporary reason for pods that would fit now without their topology limit."""
    choices = [(part, Choice(cluster, network, part, None)) for part in parts]
    limited = [(part, choice) for part, choice in choices if choice.limit < network.top_tier]
    remedies = Remedy(Action.WAIT_FOR_WORK), _LOOSEN
    for part, choice in limited:
        if not choice.could_fit(empty=False).any():
            slots = choice.slots(empty=False) * choice.allowed
            name = network.domains[int((slots + choice.allowed).argmax())].name
            where = "where its other pods are" if part.anchors else "which has the most free"
            summary = f"{_rule(part, choice)}. {len(part.batch)} must fit there, and "
            summary += f"{name}, {where}, can take {int(slots.max())} now."
            return Wait(Cause.FRAGMENTED, summary, remedies=remedies)
    if not limited:
        return None
    summary = f"{_rule(*limited[0])}. Enough is free in the cluster, but not that close together."
    return Wait(Cause.FRAGMENTED, summary, remedies=remedies)


def _no_domain(part: Part, choice: Choice) -> Wait | None:
    rule = _rule(part, choice)
    if not choice.allowed.any() and part.anchors:
        summary = f"{rule}, and none contains all of those that are placed already."
        return Wait(Cause.CONSTRAINTS, summary, remedies=_CORRECT)
    if not choice.allowed.any():
        summary = f"{rule}, and no such HyperNode has any nodes."
        return Wait(Cause.NEVER_FITS, summary, remedies=_CORRECT)
    if not choice.could_fit(empty=True).any():
        summary = f"{rule}, and none could fit these {len(part.batch)} even if it were empty."
        return Wait(Cause.NEVER_FITS, summary, remedies=(_LOOSEN,))
    return None


def _rule(part: Part, choice: Choice) -> str:
    pods = f"The pods of {part.title}" if part.title else "Its pods"
    return f"{pods} must share a HyperNode of tier {choice.limit} or lower"
