"""Keeps pods pending that ask for something that is not built or not configured."""

from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase

import numpy as np

from pyroclast.api.remedies import Action, Remedy
from pyroclast.api.waits import Cause, Wait
from scheduler.engine.protocols import Check
from scheduler.engine.state.cluster import Cluster
from scheduler.engine.state.naming import subject_of
from scheduler.engine.state.work import PodInfo

WAIVER = "pyroclast.waive"
HOW_TO_WAIVE = f"To schedule without it, remove it or give it the argument {WAIVER}: true"


class KeepPending:
    """Keeps some pods off every node, and tells them why."""

    def __init__(
        self,
        cluster: Cluster,
        concerns: Callable[[PodInfo], bool],
        why: str,
        actions: tuple[Action, ...] = (Action.CORRECT_TEMPLATE, Action.CHANGE_CONFIGURATION),
    ) -> None:
        self.concerns = concerns
        self._nodes = cluster.nodes
        self._why = why
        self._remedies = tuple(map(Remedy, actions))

    def check_pod(self, member: PodInfo) -> Iterable[Check]:
        return [Check(f"because {self._why}", np.zeros(self._nodes.size, np.bool_), fixed=True)]

    def blocks(self, member: PodInfo) -> Wait | None:
        if not self.concerns(member):
            return None
        summary = f"{subject_of(member)} cannot run: {self._why}."
        return Wait(Cause.UNSUPPORTED, summary, remedies=self._remedies)


def asks_for(patterns: Collection[str]) -> Callable[[PodInfo], bool]:
    """A test of whether any container of a pod names one of these resources."""

    def asks(member: PodInfo) -> bool:
        spec = member.pod.spec
        return any(
            fnmatchcase(name, pattern)
            for container in (*spec.init_containers, *spec.containers)
            for name in container.resources.limits | container.resources.requests
            for pattern in patterns
        )

    return asks


def without_allocate(cluster: Cluster, *, backfill: bool) -> KeepPending:
    """Volcano then binds nothing, apart from the best-effort pods that `backfill` places."""
    return KeepPending(
        cluster,
        lambda member: not backfill or member.shape.request.keys() != {"pods"},
        "the scheduler's configuration lacks the action allocate",
        (Action.CHANGE_CONFIGURATION,),
    )
