"""Has each pod's devices chosen so that they leave room for the next pods of its gang."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any

from scheduler.devices.foresight import Foreseeing
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.work import PodInfo

_PODS_AHEAD = 64


def choosy_kinds(pods: Sequence[PodInfo]) -> list[Foreseeing]:
    """The kinds for which foresight could make these pods fit."""
    asked = dict.fromkeys(kind for member in pods for kind in member.shape.devices)
    able = (kind for kind in asked if len(pods) > 1 and isinstance(kind, Foreseeing))
    return [kind for kind in able if kind.choice_matters(_requests(kind, pods))]


@contextmanager
def leaving_room(kinds: Sequence[Foreseeing], following: Iterable[PodInfo]) -> Iterator[None]:
    pods = list(islice(following, _PODS_AHEAD)) if kinds else []
    with ExitStack() as stack:
        for kind in kinds:
            stack.enter_context(kind.leaving_room_for(_requests(kind, pods)))
        yield


def place_with_foresight(
    cluster: Cluster,
    pods: Sequence[PodInfo],
    place: Callable[[PodInfo], bool],
    accept: Callable[[], bool],
) -> bool:
    """Place them all in this order, or leave no trace. It fails at once if it cannot help."""
    if not (kinds := choosy_kinds(pods)):
        return False
    with cluster.trial() as trial:
        for following, member in enumerate(pods, 1):
            with leaving_room(kinds, pods[following : following + _PODS_AHEAD]):
                if not place(member):
                    return False
        if accepted := accept():
            trial.keep()
        return accepted


def _requests(kind: Any, pods: Sequence[PodInfo]) -> list[Any]:
    return [each.shape.devices[kind] for each in pods if kind in each.shape.devices]
