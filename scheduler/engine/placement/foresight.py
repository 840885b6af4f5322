"""Places a gang with each pod's devices chosen so that they leave room for the next pods."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from scheduler.devices.foresight import Foreseeing
from scheduler.devices.kind import AnyKind
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodInfo

_PODS_AHEAD = 64


def place_with_foresight(
    cluster: Cluster,
    pods: Sequence[PodInfo],
    place: Callable[[PodInfo], bool],
    accept: Callable[[], bool],
) -> bool:
    """Place them all in this order, or leave no trace. It fails at once if it cannot help."""
    asked = dict.fromkeys(kind for member in pods for kind in member.shape.devices)
    able = (kind for kind in asked if isinstance(kind, Foreseeing))
    kinds = [kind for kind in able if kind.choice_matters(_requests(kind, pods))]
    if not kinds:
        return False
    with cluster.trial() as trial:
        for following, member in enumerate(pods, 1):
            with ExitStack() as stack:
                for kind in kinds:
                    ahead = _requests(kind, pods[following : following + _PODS_AHEAD])
                    stack.enter_context(kind.leaving_room_for(ahead))
                if not place(member):
                    return False
        if accepted := accept():
            trial.keep()
        return accepted


def _requests(kind: AnyKind, pods: Sequence[PodInfo]) -> list[Any]:
    return [each.shape.devices[kind] for each in pods if kind in each.shape.devices]
